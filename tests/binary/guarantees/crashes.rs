//! `kill -9` at random moments, under load.

use std::collections::BTreeSet;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::{Duration, Instant};

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use rusqlite::{Connection, OpenFlags};
use rustix::process::{Pid, Signal, kill_process};

use super::process::MIB;
use super::senders::{Feed, Sender, assert_same_as_uninterrupted};
use super::{accepted, is_full_size, seed, size};
use crate::server::{Setup, eventually};

#[test]
fn kills_lose_nothing_and_double_nothing() {
    let setup = Setup::new().config("[limits]\nreplay_time = '10ms'");
    let mut random = Xoshiro256PlusPlus::seed_from_u64(seed());
    let mut senders = Sender::define(&setup.start(), &[Feed::Coupled, Feed::Learned, Feed::Wide, Feed::Numbered]);
    let (mut kills, mut cut_short) = (0, BTreeSet::new());
    while kills < size(8, 200) || cut_short.len() < size(2, 20) || senders.iter().any(|sender| sender.acknowledged < 8)
    {
        assert!(kills < 2000, "only {} kills came during a snapshot", cut_short.len());
        let (server, is_over) = (setup.start(), AtomicBool::new(false));
        senders.iter().for_each(|sender| sender.assert_kept(&server));
        thread::scope(|scope| {
            for sender in &mut senders {
                scope.spawn(|| sender.send_until(&is_over, &server));
            }
            thread::sleep(Duration::from_micros(random.random_range(..150_000)));
            // Chance alone seldom lands in a snapshot, so every other kill waits a while for one to be under way.
            let patience = Instant::now() + Duration::from_millis(if kills % 2 == 0 { 1000 } else { 0 });
            while Instant::now() < patience && unfinished_snapshots(&setup).is_subset(&cut_short) {
                thread::sleep(Duration::from_micros(300));
            }
            is_over.store(true, SeqCst);
            kill_process(Pid::from_child(&server.child), Signal::KILL).unwrap();
        });
        drop(server);
        kills += 1;
        cut_short.extend(unfinished_snapshots(&setup));
        if kills % 4 == 0 {
            kill_while_starting(setup.command(), &mut random);
        }
    }
    let server = setup.start();
    senders.iter_mut().for_each(|sender| assert!(sender.send(&server)));
    let events = assert_same_as_uninterrupted(&senders, &server);
    let (requests, snapshots) = (senders.iter().map(|sender| sender.acknowledged).sum::<u64>(), cut_short.len());
    println!("{kills} kills cut short {snapshots} snapshots; {requests} requests, {events} alarm events");
    assert!(events > 0);
}

pub fn kill_while_starting(mut command: Command, random: &mut Xoshiro256PlusPlus) {
    let mut child = command.stderr(Stdio::null()).spawn().unwrap();
    thread::sleep(Duration::from_micros(random.random_range(..30_000)));
    child.kill().unwrap();
    child.wait().unwrap();
}

/// Those that have chunks and no row. It only reads, so recovery is left to the server.
fn unfinished_snapshots(setup: &Setup) -> BTreeSet<i64> {
    let database = Connection::open_with_flags(setup.path("data/onset.db"), OpenFlags::SQLITE_OPEN_READ_ONLY).unwrap();
    let query = "SELECT DISTINCT snapshot FROM chunks
                 WHERE NOT EXISTS (SELECT 1 FROM snapshots WHERE key >= snapshot AND key >> 40 = snapshot >> 40)";
    database.prepare(query).unwrap().query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
}

#[test]
fn a_large_network_restarts_quickly() {
    let (sensors, steps, setup) = (size(2000, 100_000), size(10, 600), Setup::new());
    let mut random = Xoshiro256PlusPlus::seed_from_u64(seed());
    // Without times, the same few bodies can be sent again and again.
    let mut body =
        || (0..sensors).map(|n| format!("unit,id={n} x={:.3}\n", random.random::<f64>())).collect::<String>();
    let bodies: Vec<_> = (0..size(10, 50)).map(|_| body()).collect();
    let mut server = setup.start();
    for _ in 0..steps {
        let body = &bodies[random.random_range(..bodies.len())];
        eventually("an ack", || (server.post("/write?db=fleet", body).0 == 204).then_some(()));
    }
    println!("{sensors} sensors hold {} MiB, and {} MiB of disk", server.memory() / MIB, setup.disk_use() / MIB);
    let posterior = server.get("/v1/networks/fleet/posterior");
    for ending in ["kill", "shutdown"] {
        match ending {
            "kill" => drop(server),
            _ => assert!(server.stop().success()),
        }
        let started = Instant::now();
        server = setup.start();
        let time = started.elapsed();
        println!("after a {ending}, ready in {time:.1?}, of which {:.1?} of CPU", server.cpu_time());
        assert!(!is_full_size() || server.cpu_time() < Duration::from_secs(10));
        assert_eq!(
            (accepted(&server, "fleet"), server.get("/v1/networks/fleet/posterior")),
            (sensors * steps, posterior.clone())
        );
    }
}
