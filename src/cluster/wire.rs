//! A question and its answer between two instances, of any size and however long it takes.
//!
//! It is a run of NATS requests, each answered at once or within [`HEARTBEAT`]. They carry the pieces of the question,
//! and their replies the pieces of the answer. A reply that is not the last says where to send the next request.

use std::pin::pin;
use std::time::Duration;

use async_nats::{Client, Message, Request, RequestErrorKind, Subject, Subscriber};
use bytes::Bytes;
use futures_util::StreamExt;
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use crate::service::Lease;
use crate::store::jetstream::Nats;

const HEARTBEAT: Duration = Duration::from_secs(1);
/// Either side gives up after this long without a message.
pub const SILENCE: Duration = Duration::from_secs(3);

#[derive(Serialize, Deserialize)]
struct Piece<'a> {
    /// The newest reading of the receiver's own clock that the sender has seen. The piece was sent after it.
    clock: Duration,
    more: bool,
    bytes: &'a [u8],
}

pub enum Failure {
    /// The whole question has not reached anyone, and never will.
    Undelivered,
    Unanswered,
}

pub async fn ask(
    nats: &Nats,
    subject: String,
    mut question: &[u8],
    clock: impl Fn() -> Duration,
) -> Result<Vec<u8>, Failure> {
    let client = nats.client().map_err(|_| Failure::Undelivered)?;
    let (mut subject, mut answer) = (Subject::from(subject), Vec::new());
    loop {
        let bytes;
        (bytes, question) = question.split_at(question.len().min(nats.piece_bytes()));
        let piece = Piece { clock: clock(), more: !question.is_empty(), bytes };
        let request = Request::new().payload(postcard::to_stdvec(&piece).expect("it is plain data").into());
        let reply = client.send_request(subject, request.timeout(Some(SILENCE))).await.map_err(|error| {
            let unheard = error.kind() == RequestErrorKind::NoResponders && !bytes.is_empty();
            if piece.more || unheard { Failure::Undelivered } else { Failure::Unanswered }
        })?;
        answer.extend_from_slice(&reply.payload);
        match reply.reply {
            Some(next) => subject = next,
            None => return Ok(answer),
        }
    }
}

/// The answering side. Each step gives `None` if the asker has gone.
pub struct Conversation {
    client: Client,
    piece_bytes: usize,
    /// The request that has yet to be replied to.
    request: Message,
    /// Made only if one reply is not enough.
    inbox: Option<(String, Subscriber)>,
}

pub enum Heard {
    /// With the clock of its last piece.
    Question(Vec<u8>, Duration),
    TooMuch,
}

impl Conversation {
    pub fn new(nats: &Nats, request: Message) -> Option<Self> {
        Some(Self { client: nats.client().ok()?.clone(), piece_bytes: nats.piece_bytes(), request, inbox: None })
    }

    pub async fn listen(&mut self, room: &mut Lease) -> Option<Heard> {
        let mut question = Vec::new();
        loop {
            let payload = std::mem::take(&mut self.request.payload);
            let Piece { clock, more, bytes } = postcard::from_bytes(&payload).ok()?;
            if !room.grow_to(question.len() + bytes.len()) {
                return Some(Heard::TooMuch);
            }
            question.extend_from_slice(bytes);
            if !more {
                return Some(Heard::Question(question, clock));
            }
            self.go_on(Bytes::new()).await?;
        }
    }

    pub async fn answer(mut self, answer: impl Future<Output = Vec<u8>>) -> Option<()> {
        let mut answer = pin!(answer);
        let mut rest = loop {
            match timeout(HEARTBEAT, &mut answer).await {
                Ok(answer) => break Bytes::from(answer),
                Err(_) => self.go_on(Bytes::new()).await?,
            }
        };
        while rest.len() > self.piece_bytes {
            self.go_on(rest.split_to(self.piece_bytes)).await?;
        }
        self.client.publish(self.request.reply?, rest).await.ok()
    }

    /// Replies, and waits for the next request.
    async fn go_on(&mut self, piece: Bytes) -> Option<()> {
        if self.inbox.is_none() {
            let subject = self.client.new_inbox();
            self.inbox = Some((subject.clone(), self.client.subscribe(subject).await.ok()?));
        }
        let (subject, requests) = self.inbox.as_mut()?;
        self.client.publish_with_reply(self.request.reply.take()?, subject.clone(), piece).await.ok()?;
        self.request = timeout(SILENCE, requests.next()).await.ok()??;
        Some(())
    }
}
