//! The real server on a simulated disk that fills, tears writes, fails to sync and loses power.

use std::fs;
use std::process::Command;
use std::thread;
use std::time::Duration;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use reqwest::Method;
use rustix::process::Resource;

use super::senders::{Feed, Sender, assert_same_as_uninterrupted};
use super::{accepted, assert_refused, seed, size};
use crate::plant::{self, BROKEN, QUIET, pump};
use crate::server::{Server, Setup, eventually};

const OBSERVATIONS: &str = "/v1/networks/plant/observations";

/// Drives `faulty_disk.c`.
struct FaultyDisk(Setup);

impl FaultyDisk {
    fn under(setup: &Setup) -> Self {
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/binary/guarantees/faulty_disk.c");
        let flags = ["-shared", "-fPIC", "-pthread", "-Wall", "-Wextra", source, "-o"];
        assert!(Command::new("cc").args(flags).arg(setup.path("faulty_disk.so")).status().unwrap().success());
        Self(setup.clone())
    }

    fn command(&self, seed: u32) -> Command {
        let mut command = self.0.command();
        command.env("LD_PRELOAD", self.0.path("faulty_disk.so")).env("FAULTY_DISK", self.0.path(""));
        command.env("FAULTY_DISK_SEED", seed.to_string());
        command
    }

    fn with_plant(&self) -> Server {
        let server = self.0.run(self.command(0));
        plant::define(&server, "plant");
        server.observe("plant", pump(1, QUIET));
        server
    }

    fn set(&self, behaviour: &str, on: bool) {
        let switch = self.0.path(behaviour);
        if on { fs::write(switch, "") } else { fs::remove_file(switch) }.unwrap();
    }
}

#[test]
fn seeded_disk_faults_lose_nothing() {
    const FAULTS: [&str; 4] = ["failed write", "torn write", "failed sync", "power cut"];
    let setup = Setup::new().config("[limits]\nreplay_time = '2ms'");
    let (disk, mut random) = (FaultyDisk::under(&setup), Xoshiro256PlusPlus::seed_from_u64(seed()));
    let mut senders = Sender::define(&setup.start(), &[Feed::Coupled, Feed::Learned, Feed::Numbered]);
    let mut struck = [0; 4];
    while struck.iter().any(|&count| count < size(2, 25)) {
        let mut server = setup.run(disk.command(random.random()));
        senders.iter().for_each(|sender| sender.assert_kept(&server));
        disk.set("random", true);
        // A server that has lived through a fault is sometimes left to recover, and sometimes killed.
        while senders[random.random_range(..3_usize)].send(&server)
            || random.random_bool(0.3) && outlives_its_fault(&mut server)
        {}
        let log = eventually("the fault's cause", || Some(server.log()).filter(|log| log.contains("faulty disk")));
        struck
            .iter_mut()
            .zip(FAULTS)
            .for_each(|(count, fault)| *count += log.matches(&format!("disk: {fault}")).count());
        drop(server);
        // The next one meets faults as it recovers.
        super::crashes::kill_while_starting(disk.command(random.random()), &mut random);
        disk.set("random", false);
    }
    let server = setup.start();
    senders.iter_mut().for_each(|sender| assert!(sender.send(&server)));
    let events = assert_same_as_uninterrupted(&senders, &server);
    println!("{:?}; {events} alarm events", FAULTS.iter().zip(struck).collect::<Vec<_>>());
    assert!(events > 0);
}

fn outlives_its_fault(server: &mut Server) -> bool {
    const COOL_DOWN: Duration = Duration::from_millis(1100);
    (0..20).all(|_| {
        thread::sleep(COOL_DOWN / 20);
        server.child.try_wait().unwrap().is_none()
    })
}

#[test]
fn nothing_is_revealed_before_it_is_synced() {
    let disk = FaultyDisk::under(&Setup::new());
    let server = disk.with_plant();
    let mut subscriber = server.socket("/v1/events");
    disk.set("stalled", true);
    thread::scope(|scope| {
        let ack = scope.spawn(|| server.observe("plant", pump(2, BROKEN)));
        eventually("the sync", || server.log().contains("faulty disk: stalled").then_some(()));
        let (retry, read) =
            (scope.spawn(|| server.observe("plant", pump(2, BROKEN))), scope.spawn(|| accepted(&server, "plant")));
        let event = scope.spawn(|| subscriber.next("alarm"));
        thread::sleep(Duration::from_millis(300));
        let (listed, finished) = (server.alarms(""), [&ack, &retry, &event].map(|thread| thread.is_finished()));
        let was_read = read.is_finished();
        disk.set("stalled", false);
        assert_eq!((listed.len(), finished, was_read), (0, [false; 3], false));
        assert_eq!(ack.join().unwrap()["alarms"][0], event.join().unwrap()["alarm"]);
        assert_eq!((retry.join().unwrap()["stale"].as_u64(), read.join().unwrap()), (Some(1), 2));
    });
}

#[test]
fn a_failed_sync_stops_the_server_without_an_ack() {
    let setup = Setup::new();
    let disk = FaultyDisk::under(&setup);
    let mut server = disk.with_plant();
    disk.set("broken", true);
    let answer = server.request(Method::POST, OBSERVATIONS).body(pump(2, BROKEN).to_string()).send();
    assert!(answer.ok().is_none_or(|answer| answer.status() == 503));
    assert_eq!(eventually("the server to exit", || server.child.try_wait().unwrap()).code(), Some(1));
    eventually("its last words", || server.log().contains("the disk failed to sync").then_some(()));

    let server = setup.start();
    server.observe("plant", pump(2, BROKEN));
    assert_eq!((accepted(&server, "plant"), server.alarms("").len()), (2, 1));
}

#[test]
fn so_does_a_failed_sync_in_a_checkpoint() {
    let setup = Setup::new();
    let disk = FaultyDisk::under(&setup);
    let mut server = disk.with_plant();
    disk.set("worn", true);
    // Enough of the log for a checkpoint to follow it.
    let sensors: serde_json::Map<_, _> = (0..2500).map(|n| (format!("node/{n:04000}"), 1.into())).collect();
    server.observe("wordy", serde_json::json!({"readings": sensors}));
    let answer = server.request(Method::POST, OBSERVATIONS).body(pump(2, QUIET).to_string()).send();
    assert!(answer.ok().is_none_or(|answer| answer.status() == 503));
    assert_eq!(eventually("the server to exit", || server.child.try_wait().unwrap()).code(), Some(1));
    assert_eq!(accepted(&setup.start(), "wordy"), 2500);
}

#[test]
fn a_full_disk_gives_503_answers_reads_and_recovers() {
    let disk = FaultyDisk::under(&Setup::new());
    rides_out(&disk.with_plant(), |_, is_full| disk.set("full", is_full));
}

/// The kernel's own refusal, with its signal, and nothing simulated.
#[test]
fn a_limit_on_file_size_is_a_full_disk() {
    let server = Setup::new().start();
    plant::define(&server, "plant");
    server.observe("plant", pump(1, QUIET));
    rides_out(&server, |server, is_full| server.cap(Resource::Fsize, is_full.then_some(0)));
}

fn rides_out(server: &Server, set_full: impl Fn(&Server, bool)) {
    let mut sensor = server.socket("/v1/networks/plant/stream");
    set_full(server, true);
    let refusal = server.request(Method::POST, OBSERVATIONS).body(pump(2, BROKEN).to_string()).send().unwrap();
    assert!(refusal.status() == 503 && refusal.headers().contains_key("retry-after"));
    assert_refused(server.post("/write?db=new", "room heat=1 1"), 503, "store is unavailable");
    // Were the socket to go on, its second reading could overtake the first, and make the retry stale.
    sensor.send(pump(2, BROKEN));
    sensor.send(pump(3, QUIET));
    assert_eq!(sensor.close_code(), 1013);

    thread::scope(|scope| {
        let writer = scope.spawn(|| {
            for _ in 0..130 {
                assert_eq!(server.post(OBSERVATIONS, pump(2, BROKEN)).0, 503);
                thread::sleep(Duration::from_millis(10));
            }
        });
        while !writer.is_finished() {
            assert_eq!((accepted(server, "plant"), server.alarms("").len()), (1, 0));
            thread::sleep(Duration::from_millis(5));
        }
    });
    assert_eq!(server.metric(r#"onset_network_up{network="plant"}"#), Some(0.0));

    set_full(server, false);
    let (_, ack) =
        eventually("recovery", || Some(server.post(OBSERVATIONS, pump(2, BROKEN))).filter(|ack| ack.0 == 200));
    assert_eq!((ack["accepted"].as_u64(), ack["alarms"][0]["id"].as_str()), (Some(1), Some("plant-1")));
    assert_eq!(server.metric(r#"onset_network_up{network="plant"}"#), Some(1.0));
}
