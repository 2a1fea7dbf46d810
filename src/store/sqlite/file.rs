//! A database file: making it whole, opening it, and refusing one that is damaged.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, OpenFlags, ffi};

use super::directory::private_file;
use crate::store::{Error, FORMAT, Result, format1, unseal};

/// "onst", so that another program's database is not taken for a store.
const APPLICATION_ID: u32 = 0x6f6e_7374;
/// Only a checkpoint or a backup can hold a lock that we need, and briefly.
const BUSY_TIMEOUT: Duration = Duration::from_secs(5);

/// The file appears only once it is whole and on disk, so an empty one is damage and never a new store.
pub fn create(path: &Path, fill: impl FnOnce(&mut Connection) -> Result<()>) -> Result<()> {
    let partial = beside(path, ".partial");
    let write = || {
        let file = private_file().truncate(true).open(&partial)?;
        let mut connection = connect(&partial, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
        connection.execute_batch("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")?;
        fill(&mut connection)?;
        drop(connection);
        file.sync_all()?;
        // A stray write-ahead log would be replayed over the new pages.
        let _ = fs::remove_file(beside(path, "-wal"));
        fs::rename(&partial, path)?;
        #[cfg(unix)]
        File::open(std::path::absolute(path)?.parent().unwrap_or(path))?.sync_all()?;
        Ok(())
    };
    write().inspect_err(|_| drop(fs::remove_file(&partial)))
}

/// Makes an empty store if there is no file.
pub fn open_writer(path: &Path) -> Result<Connection> {
    if !path.try_exists()? {
        create(path, |connection| {
            let schema = include_str!("schema.sql");
            Ok(connection.execute_batch(&format!(
                "PRAGMA page_size = 8192; {schema}
                 PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {FORMAT};"
            ))?)
        })?;
    }
    let connection = connect(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    let format = check_format(&connection)?;
    verify(&connection)?;
    // On macOS a plain fsync stops at the drive's cache.
    connection.execute_batch(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA foreign_keys = ON;
         PRAGMA journal_size_limit = 67108864; PRAGMA wal_autocheckpoint = 0;",
    )?;
    if format == format1::FORMAT {
        let upgrade = format1::UPGRADE_TABLES;
        connection.execute_batch(&format!("BEGIN; {upgrade} PRAGMA user_version = {FORMAT}; COMMIT"))?;
        tracing::info!("the store is upgraded from format {format} to {FORMAT}");
    }
    // The last process may have left a commit that only the kernel's cache holds.
    checkpoint(&connection, 1)?;
    Ok(connection)
}

/// Copies the write-ahead log into the database, if it has this many pages.
///
/// SQLite's own checkpoints hide a failed sync, and would later drop the only good copy of those pages.
pub fn checkpoint(connection: &Connection, pages: u32) -> Result<()> {
    let run = || {
        let logged: i64 = connection.prepare_cached("PRAGMA wal_checkpoint(NOOP)")?.query_row([], |row| row.get(1))?;
        if logged >= pages.into() { Ok(connection.execute_batch("PRAGMA wal_checkpoint")?) } else { Ok(()) }
    };
    match run() {
        // A full disk may still be read, and the log keeps the pages until there is room.
        Err(Error::Unavailable(_)) => Ok(()),
        outcome => outcome.inspect_err(|_| keep_log(connection)),
    }
}

/// Closing would otherwise delete the write-ahead log, from which the next start must recover.
pub fn keep_log(connection: &Connection) {
    let _ = connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true);
}

pub fn open_reader(path: &Path) -> Result<Connection> {
    let connection = connect(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
    check_format(&connection)?;
    Ok(connection)
}

/// Reads what loading the networks would not. Damage there would otherwise show only when an alarm is needed.
pub fn verify(connection: &Connection) -> Result<()> {
    let mut tables = connection
        .prepare("SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT IN ('log', 'chunks', 'excerpts')")?;
    for table in tables.query_map([], |row| row.get::<_, String>(0))? {
        let table = table?;
        let verdict: String =
            connection.query_row("SELECT * FROM pragma_quick_check(?)", [&table], |row| row.get(0))?;
        if verdict != "ok" {
            return Err(Error::Damaged(format!("its table of {table}: {}", verdict.replace('\n', " "))));
        }
        if let "events" | "alarms" | "incidents" = &*table {
            let mut select = connection.prepare(&format!("SELECT * FROM {table}"))?;
            // By position, as its name differs between formats.
            let column = if table == "events" { 2 } else { 5 };
            let mut rows = select.query([])?;
            while let Some(row) = rows.next()? {
                if unseal(row.get_ref(column)?.as_blob().unwrap_or_default()).is_err() {
                    return Err(Error::Damaged(format!("one of its {table} does not match its checksum")));
                }
            }
        }
    }
    Ok(())
}

fn connect(path: &Path, access: OpenFlags) -> Result<Connection> {
    // An absolute path cannot be taken for a `file:` URI.
    let connection = Connection::open_with_flags(std::path::absolute(path)?, access | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    Ok(connection)
}

fn check_format(connection: &Connection) -> Result<u32> {
    let pragma = |name| connection.pragma_query_value(None, name, |row| row.get::<_, i64>(0).map(|value| value as u32));
    match (pragma("application_id")?, pragma("user_version")?) {
        (APPLICATION_ID, format @ 1..=FORMAT) => Ok(format),
        (APPLICATION_ID, newer) if newer > FORMAT => Err(Error::Newer(newer)),
        _ => Err(Error::Damaged("the database is empty, or was not written by onset".into())),
    }
}

fn beside(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::Unavailable(error.to_string())
    }
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        let cause = error.to_string();
        match error.sqlite_error() {
            Some(e) if matches!(e.extended_code.get(), ffi::SQLITE_IOERR_FSYNC | ffi::SQLITE_IOERR_DIR_FSYNC) => {
                Self::SyncFailed(cause)
            }
            // SQLite says only "disk I/O error" for a quota, or for no room to open its log.
            Some(e) if matches!(e.extended_code.get(), ffi::SQLITE_IOERR_WRITE | ffi::SQLITE_IOERR_SHMSIZE) => {
                Self::Unavailable(format!("{cause}: the disk may be full"))
            }
            Some(e) if !matches!(e.code, ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => {
                Self::Unavailable(cause)
            }
            // Without a code from SQLite, a row was missing or had the wrong type.
            _ => Self::Damaged(cause),
        }
    }
}
