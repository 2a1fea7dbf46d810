//! The leases and claims in JetStream, and this instance's [`Roster`] of them.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use super::lease::Lease;
use super::roster::{Claim, Roster, Term};
use crate::store::Result;
use crate::store::jetstream::{JetStream, Key, Payload, Stored, Stream};

pub const NUDGE: &str = "claims";

pub struct Board {
    pub store: Arc<JetStream>,
    pub leases: Stream<Lease>,
    pub claims: Stream<Record>,
    pub roster: watch::Sender<Roster>,
}

#[derive(Serialize, Deserialize)]
pub struct Record {
    work: Work,
    holder: Option<Term>,
}

impl Payload for Record {}

/// What one instance at a time does.
#[derive(Serialize, Deserialize)]
pub enum Work {
    Network(String),
    Duty(String),
}

impl Board {
    pub fn new(store: Arc<JetStream>) -> Self {
        let (leases, claims) = store.leases_and_claims();
        Self { store, leases, claims, roster: watch::Sender::default() }
    }

    /// One attempt to reach NATS and make the streams. Says how many replicas they have.
    pub async fn connect(&self) -> anyhow::Result<usize> {
        let replicas = self.store.connect().await?;
        tokio::try_join!(self.leases.create(replicas), self.claims.create(replicas))?;
        Ok(replicas)
    }

    /// Do not keep it across an await.
    pub fn roster(&self) -> watch::Ref<'_, Roster> {
        self.roster.borrow()
    }

    pub async fn read_claims(&self) -> Result<()> {
        let after = self.roster().claims_through;
        let note = |Stored { sequence, record, .. }| {
            self.roster.send_modify(|roster| {
                roster.claims_through = roster.claims_through.max(sequence);
                note(roster, record, sequence);
            });
        };
        self.claims.read(None, after, note).await
    }

    /// Replaces a claim unless someone else has. Either way, the roster then shows what came of it.
    pub async fn assign(&self, work: Work, old: Claim, holder: Option<Term>) -> Result<()> {
        let key = match &work {
            Work::Network(name) => Key::new("network", name),
            Work::Duty(name) => Key::new("duty", name),
        };
        let record = Record { work, holder };
        let Some(sequence) = self.claims.put_after(&key, old.sequence, &record).await? else {
            return self.read_claims().await;
        };
        self.roster.send_modify(|roster| note(roster, record, sequence));
        self.store.nats().nudge(NUDGE).await;
        Ok(())
    }
}

fn note(roster: &mut Roster, Record { work, holder }: Record, sequence: u64) {
    match work {
        Work::Network(name) => roster.note_network(name, Claim { holder, sequence }),
        Work::Duty(name) => roster.note_duty(name, Claim { holder, sequence }),
    }
}
