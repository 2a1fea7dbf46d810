//! Copying a live store to one file, and back.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rusqlite::Connection;

use super::database::open_reader;
use super::directory::{DATABASE, Directory, private_file};
use crate::store::now;

/// Writes the store in `directory`, as of one commit, to a new file. Its server may be running.
pub fn backup(directory: &Path, to: &Path) -> Result<()> {
    let database = directory.join(DATABASE);
    ensure!(database.exists(), "{} holds no store", directory.display());
    ensure!(!to.exists(), "{} exists already", to.display());
    copy(&open_reader(&database)?, to, |_| Ok(()))
}

/// Makes a backup the store of a directory that has none.
pub fn restore(from: &Path, directory: &Directory) -> Result<()> {
    let database = directory.join(DATABASE);
    ensure!(!database.exists(), "{} exists already: move it away, or restore elsewhere", database.display());
    let backup = open_reader(from).with_context(|| format!("cannot read {}", from.display()))?;
    // A stray write-ahead log would be replayed over the restored pages.
    let _ = fs::remove_file(directory.join(&format!("{DATABASE}-wal")));
    copy(&backup, &database, |restored| {
        // Subscribers may hold cursors from after the backup. Leaping ahead keeps those from being given out again.
        let leap = now().0 / 1000;
        restored.execute("DELETE FROM sqlite_sequence WHERE name = 'events' AND seq < ?", [leap])?;
        let insert = "INSERT INTO sqlite_sequence SELECT 'events', ? WHERE NOT EXISTS (SELECT 1 FROM sqlite_sequence)";
        restored.execute(insert, [leap]).map(drop)
    })
}

/// `to` appears only once it is whole and on disk.
fn copy(from: &Connection, to: &Path, adjust: impl FnOnce(&Connection) -> rusqlite::Result<()>) -> Result<()> {
    let partial = PathBuf::from(format!("{}.partial", to.display()));
    let write = || -> Result<()> {
        let file = private_file().truncate(true).open(&partial)?;
        // An absolute path cannot be taken for a `file:` URI.
        from.execute("VACUUM INTO ?", [std::path::absolute(&partial)?.to_string_lossy()])?;
        adjust(&Connection::open(&partial)?)?;
        file.sync_all()?;
        fs::rename(&partial, to)?;
        #[cfg(unix)]
        File::open(std::path::absolute(to)?.parent().unwrap_or(to))?.sync_all()?;
        Ok(())
    };
    write().with_context(|| format!("cannot write {}", to.display())).inspect_err(|_| drop(fs::remove_file(&partial)))
}
