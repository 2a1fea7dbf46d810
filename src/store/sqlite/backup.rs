//! Copying a live store to one file, and back.

use std::path::Path;

use anyhow::{Context, ensure};
use rusqlite::Connection;
use rusqlite::backup::{Backup, StepResult};

use super::directory::{DATABASE, Directory};
use super::file;
use crate::store::{Error, Result, now};

/// Writes the store in `directory`, as of one commit, to a new file. Its server may be running.
pub fn backup(directory: &Path, to: &Path) -> anyhow::Result<()> {
    let database = directory.join(DATABASE);
    ensure!(database.exists(), "{} holds no store", directory.display());
    ensure!(!to.exists(), "{} exists already", to.display());
    copy(&database, to, |_| Ok(()))
}

/// Makes a backup the store of a directory that has none.
pub fn restore(from: &Path, directory: &Directory) -> anyhow::Result<()> {
    let database = directory.join(DATABASE);
    ensure!(!database.exists(), "{} exists already: move it away, or restore elsewhere", database.display());
    copy(from, &database, leap_ahead)
}

/// Others may hold cursors and alarm ids from after the backup. Counting on from the clock gives none out again.
fn leap_ahead(restored: &Connection) -> Result<()> {
    let (microseconds, milliseconds) = (now().0 / 1000, now().0 / 1_000_000);
    restored.execute("DELETE FROM sqlite_sequence WHERE name = 'events' AND seq < ?", [microseconds])?;
    let insert = "INSERT INTO sqlite_sequence SELECT 'events', ? WHERE NOT EXISTS (SELECT 1 FROM sqlite_sequence)";
    restored.execute(insert, [microseconds])?;
    restored.execute("UPDATE floors SET alarms_before = max(alarms_before, ?)", [milliseconds])?;
    Ok(())
}

/// Page by page, so that damage which the store has worked around does not stand in the way.
fn copy(from: &Path, to: &Path, adjust: impl FnOnce(&Connection) -> Result<()>) -> anyhow::Result<()> {
    let source = file::open_reader(from).with_context(|| format!("cannot read {}", from.display()))?;
    let copied = file::create(to, |copy| {
        // One step is one view of the store, however busy its server is.
        if Backup::new(&source, copy)?.step(-1)? != StepResult::Done {
            return Err(Error::Unavailable("it is locked".into()));
        }
        copy.execute_batch("PRAGMA journal_mode = DELETE")?;
        file::verify(copy)?;
        adjust(copy)
    });
    copied.with_context(|| format!("cannot copy {} to {}", from.display(), to.display()))
}
