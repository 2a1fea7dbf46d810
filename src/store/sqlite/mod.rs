//! The embedded store: one SQLite file in the data directory.

mod backup;
mod database;
mod directory;
mod events;
mod file;
mod log;
mod trim;

use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use rusqlite::{OptionalExtension, params};
use tokio::sync::broadcast;

pub use backup::{backup, restore};
pub use directory::{DATABASE, Directory, TOKEN, private_file};

use self::database::Database;
use self::log::SqliteLog;
use super::{Event, Log, Page, Result, Selection, Store, Subject, Topic};
use crate::observation::Time;

pub struct Sqlite {
    database: Arc<Database>,
}

impl Sqlite {
    /// Creates the database if there is none. The caller holds its [`Directory`].
    pub fn open(path: &Path) -> Result<Self> {
        Ok(Self { database: Arc::new(Database::open(path)?) })
    }

    pub async fn bookmarks(&self) -> Result<Vec<(String, u64)>> {
        let read = self.database.read(|connection| {
            let mut select = connection.prepare("SELECT notifier, cursor FROM bookmarks")?;
            let rows = select.query_map([], |row| Ok((row.get(0)?, row.get::<_, i64>(1)? as u64)))?;
            Ok(rows.collect::<rusqlite::Result<_>>()?)
        });
        read.await
    }
}

#[async_trait]
impl Store for Sqlite {
    async fn networks(&self) -> Result<Vec<String>> {
        self.database.read(log::networks).await
    }

    async fn open(&self, network: &str) -> Result<Box<dyn Log>> {
        Ok(Box::new(SqliteLog::open(self.database.clone(), network).await?))
    }

    fn live(&self) -> broadcast::Receiver<Arc<Event>> {
        self.database.live.subscribe()
    }

    async fn head(&self) -> Result<u64> {
        self.database.read(events::head).await
    }

    async fn events(&self, after: Option<u64>) -> Result<Vec<Event>> {
        self.database.read(move |connection| events::after(connection, after)).await
    }

    async fn page(&self, topic: Topic, wanted: Selection) -> Result<Page<Subject>> {
        self.database.read(move |connection| events::page(connection, topic, &wanted)).await
    }

    async fn newest(&self, topic: Topic, id: &str) -> Result<Option<Subject>> {
        let id = id.to_owned();
        self.database.read(move |connection| events::newest(connection, topic, &id)).await
    }

    async fn excerpt(&self, id: &str) -> Result<Option<String>> {
        let id = id.to_owned();
        self.database.read(move |connection| events::excerpt(connection, &id)).await
    }

    async fn bookmark(&self, notifier: &str) -> Result<Option<u64>> {
        let (query, notifier) = ("SELECT cursor FROM bookmarks WHERE notifier = ?", notifier.to_owned());
        let read = self.database.read(move |connection| {
            Ok(connection.query_row(query, [notifier], |row| row.get::<_, i64>(0)).optional()?)
        });
        Ok(read.await?.map(|cursor| cursor as u64))
    }

    async fn set_bookmark(&self, notifier: &str, cursor: u64) -> Result<()> {
        let (insert, notifier) = ("INSERT OR REPLACE INTO bookmarks VALUES (?, ?)", notifier.to_owned());
        self.database
            .write(move |connection, _| Ok(connection.execute(insert, params![notifier, cursor as i64]).map(drop)?))
            .await
    }

    async fn expire(&self, before: Time) -> Result<()> {
        self.database.write(move |connection, _| events::expire(connection, before)).await?;
        log::sweep(&self.database).await
    }
}
