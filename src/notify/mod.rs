//! Sends alarms to Alertmanager and to webhooks, in order and at least once.
//!
//! Each receiver has its own notifier, which follows the events from a bookmark in the store. So one that is
//! down holds no memory and delays no other.

mod alertmanager;
mod courier;
mod labels;
mod webhook;

use std::convert::Infallible;
use std::sync::Arc;

use anyhow::Context;
use prometheus::{IntCounter, IntCounterVec, Opts};

use self::courier::Courier;
use crate::config::{Config, Protocol, Receiver};
use crate::detector::Alarm;
use crate::service::{Backoff, Metrics, Service, Start, Subscription};
use crate::store::{self, Store};

pub struct Notifier {
    name: String,
    protocol: Protocol,
    courier: Courier,
    public_url: String,
    gaps: IntCounter,
}

impl Notifier {
    /// Links start with `own_url` unless the config has a public one.
    pub fn all(config: &Config, own_url: &str, metrics: &Metrics) -> anyhow::Result<Vec<Self>> {
        let counters = |name, help, labels| metrics.register(IntCounterVec::new(Opts::new(name, help), labels));
        let requests =
            counters("onset_notifications_total", "Requests to receivers of alarms.", &["notifier", "outcome"][..]);
        let gaps = counters("onset_notifier_gaps_total", "Times that events expired undelivered.", &["notifier"]);
        let notifier = |receiver: &Receiver| {
            Ok(Self {
                name: receiver.name.clone(),
                protocol: receiver.protocol.clone(),
                courier: Courier::new(receiver, &requests)
                    .with_context(|| format!("cannot use {}", receiver.address))?,
                public_url: config.public_url.as_deref().unwrap_or(own_url).into(),
                gaps: gaps.with_label_values(&[&receiver.name]),
            })
        };
        config.receivers.iter().map(notifier).collect()
    }

    /// Stable across restarts and instances, and made of letters, digits, `-` and `_`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Gives its bookmark, which for a new notifier is now.
    pub async fn enrol(&self, service: &Service) -> store::Result<u64> {
        let store = service.store();
        if let Some(cursor) = store.bookmark(&self.name).await? {
            return Ok(cursor);
        }
        let head = store.head().await?;
        store.set_bookmark(&self.name, head).await.map(|()| head)
    }

    /// Never ends. It may be dropped at any point and run again, here or on another instance.
    pub async fn run(&self, service: Arc<Service>) {
        tracing::info!(notifier = self.name, "sending alarms to {}", self.courier.address);
        let mut backoff = Backoff::default();
        loop {
            let Err(error) = self.follow(&service).await;
            if backoff.is_news() {
                tracing::warn!(notifier = self.name, %error, "cannot follow the alarms; trying again");
            }
            backoff.wait().await;
        }
    }

    async fn follow(&self, service: &Service) -> store::Result<Infallible> {
        let store = service.store();
        let from = |start| Subscription::new(store.clone(), start, None);
        let events = match from(Start::After(self.enrol(service).await?)).await {
            Err(store::Error::Expired) => {
                self.gaps.inc();
                tracing::error!(notifier = self.name, "some alarms expired unsent; going on from the oldest kept");
                from(Start::Oldest).await?
            }
            events => events?,
        };
        match &self.protocol {
            Protocol::Alertmanager => alertmanager::follow(self, &**store, events).await,
            Protocol::Webhook(key) => webhook::follow(self, &**store, events, key.as_ref()).await,
        }
    }

    /// A bookmark that cannot be written, as on a full disk, risks only repeats. So delivery goes on.
    async fn delivered_up_to(&self, store: &dyn Store, cursor: u64) {
        if let Err(error) = store.set_bookmark(&self.name, cursor).await {
            tracing::warn!(notifier = self.name, %error, "cannot record a delivery, so a restart may repeat it");
        }
    }

    /// An id needs no escaping.
    fn page_of(&self, alarm: &Alarm) -> String {
        format!("{}/#/alarms/{}", self.public_url, alarm.id)
    }
}
