//! Posts to one receiver until it says yes.

use std::time::Duration;

use prometheus::{IntCounter, IntCounterVec};
use reqwest::header::{CONTENT_TYPE, RETRY_AFTER};
use reqwest::{Client, RequestBuilder, Response, redirect};
use tokio::time::sleep;

use crate::config::{Address, Receiver};
use crate::service::Backoff;

/// The shortest that Standard Webhooks advises.
const TIMEOUT: Duration = Duration::from_secs(15);
/// A receiver cannot put alarms off for longer than this at a time.
const MAX_RETRY_AFTER_SECONDS: u64 = 300;

pub struct Courier {
    pub address: Address,
    name: String,
    client: Client,
    delivered: IntCounter,
    failed: IntCounter,
}

impl Courier {
    pub fn new(receiver: &Receiver, requests: &IntCounterVec) -> reqwest::Result<Self> {
        let client = Client::builder()
            .user_agent(concat!("onset/", env!("CARGO_PKG_VERSION")))
            .tls_backend_preconfigured((*receiver.tls).clone())
            .redirect(redirect::Policy::none())
            .timeout(TIMEOUT);
        let count = |outcome| requests.with_label_values(&[&*receiver.name, outcome]);
        Ok(Self {
            address: receiver.address.clone(),
            name: receiver.name.clone(),
            client: if receiver.address.is_loopback() { client.no_proxy() } else { client }.build()?,
            delivered: count("delivered"),
            failed: count("failed"),
        })
    }

    /// `fill` makes each attempt afresh. Even a 4xx is retried: it is more often a wrong password or a receiver
    /// being deployed than a fault in one alarm, and giving up would lose the alarm.
    pub async fn deliver(&self, fill: impl Fn(RequestBuilder) -> RequestBuilder) {
        let mut backoff = Backoff::default();
        loop {
            let request = self.client.post(self.address.0.clone()).header(CONTENT_TYPE, "application/json");
            let (cause, pause) = match fill(request).send().await {
                Ok(response) if response.status().is_success() => break,
                Ok(response) => (format!("it answered {}", response.status()), retry_after(&response)),
                Err(error) => (format!("{:#}", anyhow::Error::new(error.without_url())), None),
            };
            self.failed.inc();
            if backoff.is_news() {
                tracing::warn!(notifier = self.name, cause, "cannot send alarms to {}; trying again", self.address);
            }
            tokio::join!(backoff.wait(), sleep(pause.unwrap_or_default()));
        }
        self.delivered.inc();
        if backoff.has_failed() {
            tracing::info!(notifier = self.name, "{} takes alarms again", self.address);
        }
    }
}

fn retry_after(response: &Response) -> Option<Duration> {
    let seconds: u64 = response.headers().get(RETRY_AFTER)?.to_str().ok()?.parse().ok()?;
    Some(Duration::from_secs(seconds.min(MAX_RETRY_AFTER_SECONDS)))
}
