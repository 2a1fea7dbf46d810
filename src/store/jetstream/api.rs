//! The few calls of JetStream's API that onset makes, on one stream.
//!
//! There are no consumers: a stream's leader answers each read, so nothing has to be rebuilt when a server fails.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::ensure;
use async_nats::header::NATS_EXPECTED_LAST_SUBJECT_SEQUENCE;
use async_nats::{HeaderMap, Request, RequestErrorKind};
use base64::prelude::*;
use bytes::Bytes;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use super::connection::Nats;
use crate::store::{Error, Result};

const UNAVAILABLE: u32 = 10008;
const NO_MESSAGE: u32 = 10037;
const NO_STREAM: u32 = 10059;
const WRONG_LAST_SEQUENCE: u32 = 10071;
const WRITE_IN_FLIGHT: u32 = 10164;

/// Bytes in flight to or from one stream. A server drops a client that falls 64 MiB behind.
const WINDOW_BYTES: usize = 16 << 20;
/// What a read is assumed to bring back, and the least that a write counts for.
const READ_BYTES: usize = 512 << 10;
const WRITE_BYTES: usize = 32 << 10;
const RETRY: Duration = Duration::from_millis(100);

#[derive(Clone, Copy)]
pub struct Spec {
    pub name: &'static str,
    /// Whether a key's new record replaces its old one.
    pub newest_only: bool,
    /// Zero is for ever.
    pub max_age: Duration,
    /// For one answer.
    pub timeout: Duration,
    /// How long a write is sent again for.
    pub patience: Duration,
}

pub struct Api {
    pub nats: Arc<Nats>,
    spec: Spec,
    stream: String,
    window: Semaphore,
}

pub struct Message {
    pub sequence: u64,
    pub bytes: Vec<u8>,
}

#[derive(Clone, Copy, Default, Deserialize)]
pub struct Span {
    #[serde(rename = "first_seq")]
    first: u64,
    #[serde(rename = "last_seq")]
    pub last: u64,
}

/// The fields of any answer.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Answer {
    error: Option<Refusal>,
    seq: u64,
    message: Option<Encoded>,
    state: Span,
    config: Config,
}

#[derive(Deserialize)]
struct Refusal {
    #[serde(default)]
    err_code: u32,
    description: String,
}

#[derive(Deserialize)]
struct Encoded {
    seq: u64,
    data: String,
}

#[derive(Default, Deserialize)]
struct Config {
    num_replicas: usize,
}

impl Span {
    /// The newest sequence that has been purged from the front.
    pub fn purged(self) -> u64 {
        self.first.saturating_sub(1)
    }
}

impl Answer {
    fn code(&self) -> Option<u32> {
        self.error.as_ref().map(|refusal| refusal.err_code)
    }
}

impl Api {
    pub fn new(nats: Arc<Nats>, spec: Spec) -> Self {
        Self { nats, spec, stream: format!("ONSET_{}", spec.name.to_uppercase()), window: Semaphore::new(WINDOW_BYTES) }
    }

    pub fn subject(&self, rest: &str) -> String {
        format!("onset.{}.{rest}", self.spec.name)
    }

    /// Makes the stream unless it is there. One that is keeps whatever its operator has set.
    pub async fn create(&self, replicas: usize) -> anyhow::Result<()> {
        let mut answer = self.call("INFO", json!({})).await?;
        if answer.code() == Some(NO_STREAM) {
            let config = json!({
                "name": self.stream,
                "subjects": [self.subject(">")],
                "storage": "file",
                "num_replicas": replicas,
                "max_msgs_per_subject": if self.spec.newest_only { 1 } else { -1 },
                "max_age": self.spec.max_age.as_nanos() as u64,
            });
            answer = self.call("CREATE", config).await?;
            if let Some(Refusal { description, .. }) = &answer.error {
                Err(self.unavailable(format!("it cannot be made with --nats-replicas {replicas}: {description}")))?;
            }
        }
        let found = self.accepted(answer)?.config.num_replicas;
        ensure!(
            found >= replicas,
            "the stream {} has {found} of the {replicas} replicas wanted: raise it with `nats stream edit`, \
             or give --nats-replicas {found}",
            self.stream
        );
        Ok(())
    }

    /// The message's sequence, or `None` if the last on its subject is not `expected`, where 0 means none.
    pub async fn publish(&self, subject: &str, expected: Option<u64>, bytes: Bytes) -> Result<Option<u64>> {
        let request = || {
            let mut request = Request::new().payload(bytes.clone());
            if let Some(sequence) = expected {
                let mut headers = HeaderMap::new();
                headers.insert(NATS_EXPECTED_LAST_SUBJECT_SEQUENCE, sequence.to_string());
                request = request.headers(headers);
            }
            request
        };
        let (deadline, mut first) = (Instant::now() + self.spec.patience, true);
        loop {
            let error = match self.ask(subject.into(), request(), bytes.len().max(WRITE_BYTES)).await {
                Ok(answer) => match answer.code() {
                    Some(WRONG_LAST_SEQUENCE) if first => return Ok(None),
                    // It may be an earlier attempt that got there, and only its answer was lost.
                    Some(WRONG_LAST_SEQUENCE) => match self.next(subject, expected.unwrap_or(0)).await {
                        Ok(next) => return Ok(next.filter(|next| next.bytes == bytes).map(|next| next.sequence)),
                        Err(error) => error,
                    },
                    Some(UNAVAILABLE | WRITE_IN_FLIGHT) => self.unavailable("it is busy"),
                    _ => return Ok(Some(self.accepted(answer)?.seq)),
                },
                Err(error) => error,
            };
            if Instant::now() >= deadline {
                return Err(error);
            }
            first = false;
            tokio::time::sleep(RETRY).await;
        }
    }

    pub async fn at(&self, sequence: u64) -> Result<Option<Message>> {
        self.message(json!({"seq": sequence})).await
    }

    pub async fn next(&self, filter: &str, after: u64) -> Result<Option<Message>> {
        self.message(json!({"seq": after + 1, "next_by_subj": filter})).await
    }

    pub async fn last(&self, subject: &str) -> Result<Option<Message>> {
        self.message(json!({"last_by_subj": subject})).await
    }

    pub async fn span(&self) -> Result<Span> {
        Ok(self.accepted(self.call("INFO", json!({})).await?)?.state)
    }

    /// Always bounded by a sequence, so that a purge which arrives late cannot take newer messages.
    pub async fn purge(&self, filter: Option<String>, through: u64) -> Result<()> {
        // To the server, "before 1" means everything.
        if through > 0 {
            self.accepted(self.call("PURGE", json!({"seq": through + 1, "filter": filter})).await?)?;
        }
        Ok(())
    }

    async fn message(&self, which: Value) -> Result<Option<Message>> {
        let answer = self.call("MSG.GET", which).await?;
        if answer.code() == Some(NO_MESSAGE) {
            return Ok(None);
        }
        let Encoded { seq, data } = self.accepted(answer)?.message.ok_or_else(|| self.unavailable("no message"))?;
        Ok(Some(Message { sequence: seq, bytes: BASE64_STANDARD.decode(data).map_err(|e| self.unavailable(e))? }))
    }

    async fn call(&self, operation: &str, body: Value) -> Result<Answer> {
        let subject = format!("$JS.API.STREAM.{operation}.{}", self.stream);
        self.ask(subject, Request::new().payload(body.to_string().into()), READ_BYTES).await
    }

    async fn ask(&self, subject: String, request: Request, bytes: usize) -> Result<Answer> {
        let _room = self.window.acquire_many(bytes as u32).await;
        let answer = self.nats.client()?.send_request(subject, request.timeout(Some(self.spec.timeout))).await;
        let answer = answer.map_err(|error| match error.kind() {
            RequestErrorKind::NoResponders => self.unavailable("it has no leader, or it is gone, or JetStream is off"),
            kind => self.unavailable(kind),
        })?;
        serde_json::from_slice(&answer.payload).map_err(|error| self.unavailable(error))
    }

    fn accepted(&self, answer: Answer) -> Result<Answer> {
        match answer.error {
            Some(refusal) => Err(self.unavailable(refusal.description)),
            None => Ok(answer),
        }
    }

    fn unavailable(&self, cause: impl std::fmt::Display) -> Error {
        Error::Unavailable(format!("NATS stream {}: {cause}", self.stream))
    }
}
