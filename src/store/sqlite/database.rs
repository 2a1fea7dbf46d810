//! Connections: one writer that groups the commits of all networks, and a few readers.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::Duration;

use rusqlite::{Connection, ErrorCode, OpenFlags, TransactionBehavior, ffi};
use tokio::sync::{Semaphore, broadcast, oneshot};

use crate::store::{Error, Event, FORMAT, LIVE_EVENTS, Result};

/// "onst", so that another program's database is not taken for a store.
const APPLICATION_ID: u32 = 0x6f6e_7374;
const READERS: usize = 4;
/// Only a checkpoint or a backup can hold a lock that we need, and briefly.
const BUSY_TIMEOUT: Duration = Duration::from_secs(5);

/// Writes in the group's transaction, and adds the events to publish if that commits.
type Write = Box<dyn FnOnce(&Connection, &mut Vec<Event>) -> Result<()> + Send>;
type Job = (Write, oneshot::Sender<Result<()>>);

pub struct Database {
    path: PathBuf,
    /// Unbounded, but each sender waits for its answer.
    jobs: Option<mpsc::Sender<Job>>,
    writer: Option<thread::JoinHandle<()>>,
    idle_readers: Mutex<Vec<Connection>>,
    reading: Semaphore,
    pub live: broadcast::Sender<Arc<Event>>,
}

impl Database {
    pub fn open(path: &Path) -> Result<Self> {
        let connection = open_writer(path)?;
        let (jobs, queue) = mpsc::channel();
        let live = broadcast::Sender::new(LIVE_EVENTS);
        let publisher = live.clone();
        let writer = thread::Builder::new()
            .name("store".into())
            .spawn(move || write_groups(connection, &queue, &publisher))
            .map_err(|error| Error::Unavailable(error.to_string()))?;
        Ok(Self {
            path: path.into(),
            jobs: Some(jobs),
            writer: Some(writer),
            idle_readers: Mutex::default(),
            reading: Semaphore::new(READERS),
            live,
        })
    }

    pub async fn write(
        &self,
        write: impl FnOnce(&Connection, &mut Vec<Event>) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        let (reply, answer) = oneshot::channel();
        if let Some(jobs) = &self.jobs {
            let _ = jobs.send((Box::new(write), reply));
        }
        answer.await.map_err(|_| Error::SyncFailed("its writer has stopped".into()))?
    }

    /// Runs `read` on one consistent view of the store.
    pub async fn read<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let _turn = self.reading.acquire().await;
        let idle = self.idle_readers.lock().expect("nothing panics with it held").pop();
        let path = self.path.clone();
        let (connection, value) = tokio::task::spawn_blocking(move || {
            let mut connection = idle.map_or_else(|| open_reader(&path), Ok)?;
            let value = read(&*connection.transaction()?);
            Ok::<_, Error>((connection, value))
        })
        .await
        .map_err(|error| Error::Unavailable(error.to_string()))??;
        self.idle_readers.lock().expect("nothing panics with it held").push(connection);
        value
    }
}

/// The writer closes last, which folds the write-ahead log into the database file.
impl Drop for Database {
    fn drop(&mut self) {
        self.idle_readers = Mutex::default();
        self.jobs = None;
        if let Some(writer) = self.writer.take() {
            let _ = writer.join();
        }
    }
}

/// Whatever queued during one sync shares the next.
fn write_groups(mut connection: Connection, queue: &mpsc::Receiver<Job>, live: &broadcast::Sender<Arc<Event>>) {
    while let Ok(first) = queue.recv() {
        let (writes, replies): (Vec<_>, Vec<_>) = [first].into_iter().chain(queue.try_iter()).unzip();
        let outcome = commit(&mut connection, writes).map(|events| {
            for event in events {
                let _ = live.send(Arc::new(event));
            }
        });
        for reply in replies {
            let _ = reply.send(outcome.clone());
        }
        if matches!(outcome, Err(Error::SyncFailed(_))) {
            return;
        }
    }
}

fn commit(connection: &mut Connection, writes: Vec<Write>) -> Result<Vec<Event>> {
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let mut events = Vec::new();
    writes.into_iter().try_for_each(|write| write(&transaction, &mut events))?;
    transaction.commit()?;
    Ok(events)
}

fn open_writer(path: &Path) -> Result<Connection> {
    let connection = Connection::open(path)?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    let tables: u32 = connection.query_row("SELECT count(*) FROM sqlite_schema", [], |row| row.get(0))?;
    if tables > 0 {
        check_format(&connection)?;
    }
    connection.execute_batch(
        "PRAGMA page_size = 8192; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON;
         PRAGMA journal_size_limit = 67108864;",
    )?;
    if tables == 0 {
        let schema = include_str!("schema.sql");
        connection.execute_batch(&format!(
            "BEGIN; {schema} PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {FORMAT}; COMMIT;"
        ))?;
    }
    Ok(connection)
}

pub fn open_reader(path: &Path) -> Result<Connection> {
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let connection = Connection::open_with_flags(path, flags)?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    check_format(&connection)?;
    Ok(connection)
}

fn check_format(connection: &Connection) -> Result<()> {
    let pragma = |name| connection.pragma_query_value(None, name, |row| row.get::<_, u32>(0));
    match (pragma("application_id")?, pragma("user_version")?) {
        (APPLICATION_ID, FORMAT) => Ok(()),
        (APPLICATION_ID, newer) if newer > FORMAT => Err(Error::Newer(newer)),
        _ => Err(Error::Damaged("the database was not written by onset".into())),
    }
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        let cause = error.to_string();
        match error.sqlite_error() {
            Some(e) if matches!(e.extended_code.get(), ffi::SQLITE_IOERR_FSYNC | ffi::SQLITE_IOERR_DIR_FSYNC) => {
                Self::SyncFailed(cause)
            }
            Some(e) if !matches!(e.code, ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => {
                Self::Unavailable(cause)
            }
            // Without a code from SQLite, a row was missing or had the wrong type.
            _ => Self::Damaged(cause),
        }
    }
}
