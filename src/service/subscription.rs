//! Events in order from a cursor, with none lost.

use std::collections::VecDeque;
use std::sync::Arc;

use tokio::sync::broadcast::{self, error::RecvError};

use crate::store::{Error, Event, Result, Store};

/// Where a subscription begins.
#[derive(Clone, Copy, Debug)]
pub enum Start {
    Oldest,
    After(u64),
    Now,
}

/// Follows the live events, and goes back to the store whenever it has fallen behind. So a stalled
/// subscriber holds no memory and delays nobody.
pub struct Subscription {
    store: Arc<dyn Store>,
    live: broadcast::Receiver<Arc<Event>>,
    /// `None` is every network.
    networks: Option<Vec<String>>,
    /// Of the last event taken.
    cursor: Option<u64>,
    backlog: VecDeque<Event>,
    behind: bool,
}

impl Subscription {
    /// Fails at once if the cursor has expired.
    pub async fn new(store: Arc<dyn Store>, start: Start, networks: Option<Vec<String>>) -> Result<Self> {
        // Listening before reading leaves no gap between the two.
        let live = store.live();
        let cursor = match start {
            Start::Oldest => None,
            Start::After(cursor) => Some(cursor),
            Start::Now => Some(store.head().await?),
        };
        let mut subscription = Self { store, live, networks, cursor, backlog: VecDeque::new(), behind: false };
        if !matches!(start, Start::Now) {
            subscription.read_store().await?;
        }
        Ok(subscription)
    }

    /// Where another subscription would carry on from. `None` is the oldest event.
    pub fn cursor(&self) -> Option<u64> {
        self.cursor
    }

    /// Safe to cancel, and to call again after an error.
    pub async fn next(&mut self) -> Result<Arc<Event>> {
        loop {
            let event = if let Some(event) = self.backlog.pop_front() {
                Arc::new(event)
            } else if self.behind {
                self.read_store().await?;
                continue;
            } else {
                match self.live.recv().await {
                    Ok(event) if Some(event.cursor) <= self.cursor => continue,
                    Ok(event) => event,
                    Err(RecvError::Lagged(_)) => {
                        self.behind = true;
                        continue;
                    }
                    Err(RecvError::Closed) => return Err(Error::Unavailable("it has been closed".into())),
                }
            };
            self.cursor = Some(event.cursor);
            if self.networks.as_ref().is_none_or(|names| names.iter().any(|name| name == event.subject.network())) {
                return Ok(event);
            }
        }
    }

    async fn read_store(&mut self) -> Result<()> {
        self.backlog = self.store.events(self.cursor).await?.into();
        self.behind = !self.backlog.is_empty();
        Ok(())
    }
}
