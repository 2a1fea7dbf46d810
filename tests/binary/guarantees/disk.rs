//! Damaged stores, the data directory, and backups.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;

use serde_json::Value;

use super::accepted;
use super::senders::{Feed, Sender, assert_same_as_uninterrupted};
use crate::plant::{self, BROKEN, noisy, pump};
use crate::server::{Server, Setup, onset};

/// Runs `onset backup` or `onset restore` on a setup's data directory, and gives what it says if it fails.
pub fn run(command: &str, file: &Path, setup: &Setup) -> Result<(), String> {
    let output = onset().arg(command).arg(file).arg("--data").arg(setup.path("data")).output().unwrap();
    if output.status.success() { Ok(()) } else { Err(String::from_utf8(output.stderr).unwrap()) }
}

fn feed(server: &Server, round: u64) {
    let sensors =
        (0..60).map(|n| noisy(&format!("unit{n}/x"), round * 100..round * 100 + 100, if n == 0 { 180 } else { 999 }));
    server.observe("plant", sensors.collect::<String>());
}

fn state(server: &Server) -> (Value, Vec<Value>) {
    (server.get("/v1/networks/plant/posterior"), server.alarms(""))
}

/// A store with two snapshots, an alarm and a commit after them, and what it holds.
fn intact() -> (Setup, (Value, Vec<Value>)) {
    let setup = Setup::new();
    for round in 0..2 {
        let server = setup.start();
        feed(&server, round);
        assert!(server.stop().success());
    }
    let server = setup.start();
    feed(&server, 2);
    let state = state(&server);
    assert!(!state.1.is_empty());
    drop(server);
    setup.database().execute_batch("PRAGMA wal_checkpoint(TRUNCATE)").unwrap();
    (setup, state)
}

#[derive(Debug)]
enum Damage {
    Sql(&'static str),
    /// Overwrites the page whose number this query gives.
    Page(&'static str),
    /// Cuts the file to this share of its length.
    Cut(f64),
}

impl Damage {
    fn done_to(&self, intact: &Setup) -> Setup {
        let setup = Setup::new();
        fs::create_dir(setup.path("data")).unwrap();
        let length = fs::copy(intact.path("data/onset.db"), setup.path("data/onset.db")).unwrap();
        let file = || File::options().write(true).open(setup.path("data/onset.db")).unwrap();
        let number = |query| setup.database().query_row(query, [], |row| row.get::<_, u32>(0)).unwrap();
        match *self {
            Self::Sql(statement) => setup.database().execute_batch(statement).unwrap(),
            Self::Page(query) => {
                let (page, size) = (number(query), number("PRAGMA page_size"));
                file().write_all_at(&vec![0xa5; size as usize], u64::from((page - 1) * size)).unwrap();
            }
            Self::Cut(share) => file().set_len((length as f64 * share) as u64).unwrap(),
        }
        setup
    }
}

#[test]
fn a_damaged_snapshot_falls_back_to_the_older_one() {
    let (intact, expected) = intact();
    for damage in [
        Damage::Sql(
            "UPDATE chunks SET bytes = zeroblob(length(bytes)) WHERE snapshot = (SELECT max(key) FROM snapshots)",
        ),
        Damage::Sql("DELETE FROM chunks WHERE snapshot = (SELECT max(key) FROM snapshots)"),
        Damage::Page(
            "SELECT pageno FROM dbstat WHERE name = 'chunks' AND pagetype = 'overflow' ORDER BY path DESC LIMIT 1, 1",
        ),
    ] {
        let setup = damage.done_to(&intact);
        let mut server = setup.start();
        assert_eq!(state(&server), expected, "{damage:?}");
        assert!(server.log().contains("a snapshot is damaged"), "{damage:?}");
        // The store goes on past the damage: new snapshots, a trimmed log, and backups.
        for round in 3..5 {
            feed(&server, round);
            assert!(server.stop().success());
            server = setup.start();
            assert!(!server.log().contains("damaged"), "{damage:?}");
        }
        run("backup", &setup.path("backup"), &setup).unwrap();
        drop(server);
        // Only the last run's commits are left: its readings, and perhaps a tick for the open incident.
        let commits = setup.database().query_row("SELECT count(*) FROM log", [], |row| row.get(0));
        assert!(matches!(commits, Ok(1_u32..=2)), "{damage:?}: {commits:?}");
    }
}

#[test]
fn a_damaged_store_or_a_newer_format_is_refused() {
    let (intact, _) = intact();
    for (damage, words) in [
        (Damage::Sql("PRAGMA user_version = 1000"), "has format 1000"),
        (Damage::Sql("PRAGMA application_id = 7"), "not written by onset"),
        (Damage::Sql("UPDATE chunks SET bytes = zeroblob(100)"), "commit 1 is missing"),
        (Damage::Sql("UPDATE log SET record = zeroblob(100)"), "checksum"),
        (Damage::Sql("UPDATE events SET subject = CAST(replace(subject, 'plant-1', 'plant-7') AS BLOB)"), "events"),
        (Damage::Sql("UPDATE alarms SET subject = substr(subject, 2)"), "alarms"),
        (Damage::Page("SELECT rootpage FROM sqlite_schema WHERE name = 'events'"), "is damaged"),
        (Damage::Page("SELECT rootpage FROM sqlite_schema WHERE name = 'alarms_by_state'"), "is damaged"),
        (Damage::Page("SELECT rootpage FROM sqlite_schema WHERE name = 'log'"), "is damaged"),
        (Damage::Page("SELECT 1"), "is damaged"),
        (Damage::Cut(0.5), "is damaged"),
        (Damage::Cut(0.0), "is damaged"),
    ] {
        let setup = damage.done_to(&intact);
        let before = fs::read(setup.path("data/onset.db")).unwrap();
        let refusal = setup.refusal();
        let names_the_place = refusal.contains(setup.path("data").to_str().unwrap());
        assert!(refusal.contains(words) && names_the_place, "{damage:?}: {refusal}");
        assert!(fs::read(setup.path("data/onset.db")).unwrap() == before, "{damage:?} was written to");
    }
}

#[test]
fn a_second_server_is_refused() {
    let setup = Setup::new();
    let server = setup.start();
    assert!(setup.refusal().contains("another onset server is using it"));
    assert!(run("restore", Path::new("backup"), &setup).unwrap_err().contains("another onset server"));
    plant::define(&server, "plant");
}

#[test]
fn the_data_directory_is_private() {
    let setup = Setup::new();
    let mode = |name| fs::metadata(setup.path(name)).unwrap().permissions().mode() & 0o777;
    let open_up = |name| fs::set_permissions(setup.path(name), Permissions::from_mode(0o755)).unwrap();
    let modes_once_started = || {
        let server = setup.start();
        server.observe("plant", noisy("x", 0..1, 1));
        ["data", "data/onset.db", "data/onset.db-wal", "data/onset.db-shm"].map(mode)
    };
    assert_eq!(modes_once_started(), [0o700, 0o600, 0o600, 0o600]);
    ["data", "data/onset.db", "data/onset.db-wal"].into_iter().for_each(open_up);
    assert_eq!(modes_once_started(), [0o700, 0o600, 0o600, 0o600]);

    run("backup", &setup.path("data/backup"), &setup).unwrap();
    assert_eq!(mode("data/backup"), 0o600);
    open_up("data");
    assert_eq!(modes_once_started(), [0o755, 0o600, 0o600, 0o600], "a directory with other files is not ours to close");
}

#[test]
fn a_backup_of_a_busy_server_restores() {
    let (setup, restored) = (Setup::new().config("[limits]\nreplay_time = '10ms'"), Setup::new());
    let (server, backup, is_over) = (setup.start(), setup.path("backup"), AtomicBool::new(false));
    let mut senders = Sender::define(&server, &[Feed::Coupled, Feed::Learned]);
    senders.iter_mut().for_each(|sender| (0..10).for_each(|_| assert!(sender.send(&server))));
    let backed_up = thread::scope(|scope| {
        for sender in &mut senders {
            scope.spawn(|| sender.send_until(&is_over, &server));
        }
        (run("backup", &backup, &setup), is_over.store(true, SeqCst)).0
    });
    backed_up.unwrap();
    run("restore", &backup, &restored).unwrap();

    // It holds a whole number of requests, and they gave the alarms that they would anywhere.
    let copy = restored.start();
    senders.iter_mut().for_each(|sender| sender.rewind_to(&copy));
    assert!(senders.iter().all(|sender| sender.acknowledged >= 10));
    assert!(assert_same_as_uninterrupted(&senders, &copy) > 0);

    assert!(run("backup", &backup, &setup).unwrap_err().contains("exists already"));
    drop(copy);
    assert!(run("restore", &backup, &restored).unwrap_err().contains("exists already"));
    File::options().write(true).open(&backup).unwrap().set_len(20_000).unwrap();
    assert!(run("restore", &backup, &Setup::new()).unwrap_err().contains("damaged"));
}

#[test]
fn a_restored_server_reuses_no_alarm_id_or_cursor() {
    let setup = Setup::new();
    let (original, backup) = (setup.start(), setup.path("backup"));
    plant::define(&original, "plant");
    run("backup", &backup, &setup).unwrap();
    let raise = |server: &Server| {
        plant::define(server, "later");
        let ids = ["plant", "later"].map(|network| server.observe(network, pump(1, BROKEN))["alarms"][0]["id"].take());
        [ids[0].to_string(), ids[1].to_string(), server.get("/v1/alarms")["cursor"].to_string()]
    };
    let mut seen = raise(&original).to_vec();
    for _ in 0..2 {
        let restored = Setup::new();
        run("restore", &backup, &restored).unwrap();
        let fresh = raise(&restored.start());
        assert!(fresh.iter().all(|name| !seen.contains(name)), "{fresh:?} after {seen:?}");
        let restarted = restored.start();
        assert_eq!((restarted.alarms("state=open").len(), accepted(&restarted, "plant")), (2, 1));
        assert_eq!(
            restarted.post(&format!("/v1/alarms/{}/close", fresh[0].trim_matches('"')), "").1["outcome"],
            "closed"
        );
        seen.extend(fresh);
    }
}
