//! Deleting commits and chunks a slice to a transaction, so that other networks never wait long for the writer.

use rusqlite::Connection;

use super::database::Database;
use crate::store::{Error, Result, unseal};

const SLICE_BYTES: usize = 1 << 20;
/// Each row costs something to delete, however short it is.
const ROW_BYTES: usize = 1024;

/// A table of sealed records.
#[derive(Clone, Copy)]
pub struct Records {
    table: &'static str,
    key: &'static str,
    blob: &'static str,
}

pub const COMMITS: Records = Records { table: "log", key: "key", blob: "record" };
pub const CHUNKS: Records = Records { table: "chunks", key: "snapshot", blob: "bytes" };

impl Records {
    /// Deletes those whose key lies in the range `keys` and is not one of `except`.
    pub async fn trim(self, database: &Database, keys: [i64; 2], except: [i64; 2]) -> Result<()> {
        let Self { table, key, .. } = self;
        let chosen =
            format!("{key} BETWEEN {} AND {} AND {key} NOT IN ({}, {})", keys[0], keys[1], except[0], except[1]);
        let select = format!("SELECT rowid FROM {table} WHERE {chosen} ORDER BY {key} DESC");
        let list = move |connection: &Connection| {
            Ok(connection.prepare(&select)?.query_map([], |row| row.get(0))?.collect::<rusqlite::Result<Vec<i64>>>()?)
        };
        let mut doomed = database.read(list).await?;
        while !doomed.is_empty() {
            let slice;
            (slice, doomed) =
                database.read(move |connection| Ok((self.slice(connection, &mut doomed)?, doomed))).await?;
            // A row's id may have been given to another since it was listed.
            let delete = format!("DELETE FROM {table} WHERE rowid = ? AND {chosen}");
            let deleted = database.write(move |connection, _| {
                let mut delete = connection.prepare(&delete)?;
                Ok(slice.into_iter().try_for_each(|row| delete.execute([row]).map(drop))?)
            });
            deleted.await?;
        }
        Ok(())
    }

    /// Takes the next rows to delete. A damaged one stays: deleting it would fail, or free another row's pages.
    fn slice(self, connection: &Connection, doomed: &mut Vec<i64>) -> Result<Vec<i64>> {
        let Self { table, blob, .. } = self;
        let mut select = connection.prepare_cached(&format!("SELECT {blob} FROM {table} WHERE rowid = ?"))?;
        let mut length = |row: i64| match select.query([row])?.next()? {
            Some(found) => unseal(found.get_ref(0)?.as_blob().unwrap_or_default()).map(|record| record.bytes.len()),
            None => Ok(0),
        };
        let (mut slice, mut bytes) = (Vec::new(), 0);
        while bytes < SLICE_BYTES
            && let Some(row) = doomed.pop()
        {
            match length(row) {
                Ok(length) => {
                    slice.push(row);
                    bytes += length + ROW_BYTES;
                }
                Err(Error::Damaged(cause)) => tracing::warn!(table, row, cause, "leaving a damaged row in the store"),
                Err(error) => return Err(error),
            }
        }
        Ok(slice)
    }
}
