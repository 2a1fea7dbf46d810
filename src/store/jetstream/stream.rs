//! A stream of typed records of any size, each under a key.
//!
//! A record too large for one message is written as parts, and then a message that lists them. Only that message
//! is compared and set, so the record appears whole or not at all.

use std::marker::PhantomData;
use std::sync::Arc;

use async_nats::jetstream::message::StreamMessage;
use bytes::Bytes;
use futures_util::future::try_join_all;
use futures_util::{StreamExt, TryStreamExt, stream};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::api::{Api, Span, Spec};
use super::connection::Nats;
use crate::store::{Error, Result, Unsealed, pass_over, seal, unseal};

/// The last byte of a record's message.
const WHOLE: u8 = 0;
const LIST_OF_PARTS: u8 = 1;
/// Messages of one record or one scan that are in flight together.
pub const LANES: usize = 16;
/// A reader that finds this many records in a row is far behind, and reads a [`STRIDE`] in lanes.
const FEW: usize = 8;
const STRIDE: u64 = 256;

/// Tokens of a subject.
#[derive(Clone)]
pub struct Key(String);

pub struct Stream<T> {
    api: Api,
    records: PhantomData<fn(T) -> T>,
}

pub struct Stored<T> {
    pub sequence: u64,
    /// Of the onset that wrote it.
    pub format: u32,
    pub record: T,
}

/// How a stream's records are encoded. The default is postcard, with which a record's shape can never change.
pub trait Payload: Serialize + DeserializeOwned {
    fn encode(&self) -> Vec<u8> {
        postcard::to_stdvec(self).expect("records are plain data")
    }

    fn decode(record: Unsealed) -> Result<Self> {
        from_postcard(record.bytes)
    }
}

impl Payload for Bytes {}
impl Payload for Vec<u64> {}

impl Key {
    /// A name may hold anything, but in a subject dots, stars and spaces have meanings.
    pub fn new(kind: &str, name: &str) -> Self {
        let escape = |byte: u8| match byte.is_ascii_alphanumeric() || b"_-".contains(&byte) {
            true => char::from(byte).to_string(),
            false => format!("~{byte:02x}"),
        };
        Self(format!("{kind}.{}", name.bytes().map(escape).collect::<String>()))
    }

    /// For reading the records of every name.
    pub fn any(kind: &str) -> Self {
        Self(format!("{kind}.*"))
    }
}

impl<T: Payload> Stream<T> {
    pub(super) fn new(nats: &Arc<Nats>, spec: Spec) -> Self {
        Self { api: Api::new(nats.clone(), spec), records: PhantomData }
    }

    pub async fn create(&self, replicas: usize) -> anyhow::Result<()> {
        self.api.create(replicas).await
    }

    /// After a lost answer it may be written twice.
    pub async fn put(&self, key: &Key, record: &T) -> Result<u64> {
        self.publish(&self.filter(Some(key)), self.encode(key, record).await?).await
    }

    /// Writes only if the key's last record is at `last`, where 0 means none. `None` if it is not.
    pub async fn put_after(&self, key: &Key, last: u64, record: &T) -> Result<Option<u64>> {
        self.api.publish(&self.filter(Some(key)), Some(last), self.encode(key, record).await?).await
    }

    pub async fn last(&self, key: &Key) -> Result<Option<Stored<T>>> {
        self.decode(self.api.last(&self.filter(Some(key))).await?).await
    }

    pub(super) async fn at(&self, sequence: u64) -> Result<T> {
        let stored = self.decode(self.api.at(sequence).await?).await?;
        stored.map(|stored| stored.record).ok_or_else(|| missing(sequence))
    }

    /// No key means the whole stream, which must then hold no parts.
    ///
    /// A damaged record is [passed over](pass_over). A log notices the gap.
    pub(super) async fn next(&self, key: Option<&Key>, mut after: u64) -> Result<Option<Stored<T>>> {
        let filter = self.filter(key);
        while let Some(message) = self.api.next(&filter, after).await? {
            after = message.sequence;
            match self.decode(Some(message)).await {
                Err(error) => pass_over(format_args!("record {after} of {filter}"), error)?,
                decoded => return decoded,
            }
        }
        Ok(None)
    }

    /// The records in `after + 1..=through`, in order. Each of `lanes` walks one stretch of that.
    pub(super) async fn scan(
        &self,
        key: Option<&Key>,
        after: u64,
        through: u64,
        lanes: usize,
    ) -> Result<Vec<Stored<T>>> {
        let stretch = through.saturating_sub(after).div_ceil(lanes as u64).max(1);
        let walks = (after..through).step_by(stretch as usize).map(|mut after| async move {
            let (end, mut found) = (through.min(after + stretch), Vec::new());
            while after < end
                && let Some(stored) = self.next(key, after).await?.filter(|stored| stored.sequence <= end)
            {
                after = stored.sequence;
                found.push(stored);
            }
            Ok::<_, Error>(found)
        });
        Ok(try_join_all(walks).await?.into_iter().flatten().collect())
    }

    /// Gives `take` each record after a sequence, in order, to the stream's end. One read if there is none.
    pub async fn read(&self, key: Option<&Key>, mut after: u64, mut take: impl FnMut(Stored<T>)) -> Result<()> {
        loop {
            for _ in 0..FEW {
                let Some(stored) = self.next(key, after).await? else { return Ok(()) };
                after = stored.sequence;
                take(stored);
            }
            let through = self.span().await?.last.min(after + STRIDE);
            for stored in self.scan(key, after, through, LANES).await? {
                after = stored.sequence;
                take(stored);
            }
        }
    }

    pub(super) async fn span(&self) -> Result<Span> {
        self.api.span().await
    }

    /// Removes records, and parts, up to a sequence.
    pub(super) async fn purge(&self, key: Option<&Key>, through: u64) -> Result<()> {
        self.api.purge(key.map(|Key(key)| self.api.subject(&format!("{key}.*"))), through).await
    }

    pub async fn clear(&self) -> Result<()> {
        self.purge(None, self.span().await?.last).await
    }

    fn filter(&self, key: Option<&Key>) -> String {
        key.map_or_else(|| ">".into(), |Key(key)| self.api.subject(&format!("{key}.record")))
    }

    async fn publish(&self, subject: &str, bytes: Bytes) -> Result<u64> {
        let sequence = self.api.publish(subject, None, bytes).await?;
        sequence.ok_or_else(|| Error::Unavailable("NATS refused a write that had no condition".into()))
    }

    async fn encode(&self, Key(key): &Key, record: &T) -> Result<Bytes> {
        let (mut bytes, mut form) = (seal(record.encode()), WHOLE);
        let size = self.api.nats.piece_bytes();
        if bytes.len() > size {
            let (whole, subject) = (Bytes::from(bytes), self.api.subject(&format!("{key}.part")));
            let writes: Vec<_> = whole.chunks(size).map(|part| self.publish(&subject, whole.slice_ref(part))).collect();
            let parts: Vec<u64> = stream::iter(writes).buffered(LANES).try_collect().await?;
            (bytes, form) = (seal(parts.encode()), LIST_OF_PARTS);
        }
        bytes.push(form);
        Ok(bytes.into())
    }

    async fn decode(&self, message: Option<StreamMessage>) -> Result<Option<Stored<T>>> {
        let Some(StreamMessage { sequence, payload, .. }) = message else { return Ok(None) };
        let mut bytes = Vec::from(payload);
        if bytes.pop() == Some(LIST_OF_PARTS) {
            let parts = Vec::decode(unseal(&std::mem::take(&mut bytes))?)?;
            let mut parts = stream::iter(parts).map(|part| self.api.at(part)).buffered(LANES);
            while let Some(part) = parts.try_next().await? {
                bytes.extend_from_slice(&part.ok_or_else(|| missing(sequence))?.payload);
            }
        }
        let record = unseal(&bytes)?;
        Ok(Some(Stored { sequence, format: record.format, record: T::decode(record)? }))
    }
}

pub(super) fn from_postcard<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    postcard::from_bytes(bytes).map_err(|error| Error::Unreadable(format!("a record: {error}")))
}

fn missing(sequence: u64) -> Error {
    Error::Damaged(format!("the record at sequence {sequence}, or a part of it, is missing"))
}
