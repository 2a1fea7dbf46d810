//! One network on a server, with retries.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, bail, ensure};
use bytes::Bytes;
use reqwest::blocking::RequestBuilder;
use reqwest::header::{ACCEPT, CONTENT_TYPE, RETRY_AFTER};
use reqwest::{StatusCode, Url};
use serde::Deserialize;

use crate::cli::console::Console;
use crate::cli::text::span;
use crate::config::is_loopback;
use crate::detector::Alarm;
use crate::formats::file::Listener;
use crate::network::{Definition, Printable};
use crate::observation::Rejection;
use crate::service::Backoff;

/// Long enough for a server that is starting, and short enough to show a wrong address.
const FIRST_PATIENCE: Duration = Duration::from_secs(15);
/// Long enough for a restart or an upgrade.
const PATIENCE: Duration = Duration::from_secs(600);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// An exact network of 24 nodes takes minutes over one request.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(600);

#[derive(Deserialize)]
pub struct Ack {
    pub accepted: u64,
    pub missing: u64,
    pub stale: u64,
    pub rejected: Vec<Rejection>,
    #[serde(default)]
    pub unlisted: u64,
    #[serde(default)]
    pub unlisted_alarms: u64,
    pub alarms: Vec<Alarm>,
}

pub struct Client {
    http: reqwest::blocking::Client,
    /// The network's.
    url: String,
    /// For messages: the URL may hold a password.
    server: String,
    token: Option<String>,
    retry_for: Option<Duration>,
    has_answered: bool,
    console: Arc<Console>,
}

impl Client {
    pub fn new(to: &str, network: &str, retry_for: Option<Duration>, console: &Arc<Console>) -> anyhow::Result<Self> {
        let base =
            Url::parse(&if to.contains("://") { to.to_owned() } else { format!("http://{to}") }).context("--to")?;
        ensure!(matches!(base.scheme(), "http" | "https"), "--to must start with http:// or https://");
        let mut http = reqwest::blocking::Client::builder().redirect(reqwest::redirect::Policy::none());
        http = http.connect_timeout(CONNECT_TIMEOUT).timeout(REQUEST_TIMEOUT);
        if base.scheme() == "http" {
            // Loading the system's certificates is slow, and fails where there are none.
            http = http.tls_certs_only([]);
        }
        let host = base.host_str().unwrap_or_default().trim_matches(['[', ']']);
        if is_loopback(host) {
            http = http.no_proxy();
        }
        Ok(Self {
            http: http.build()?,
            url: format!("{}/v1/networks/{network}", base.as_str().trim_end_matches('/')),
            server: base.origin().ascii_serialization(),
            token: std::env::var("ONSET_TOKEN")
                .ok()
                .map(|token| token.trim().to_owned())
                .filter(|token| !token.is_empty()),
            retry_for,
            has_answered: false,
            console: console.clone(),
        })
    }

    /// `None` if there is no such network yet, or the token may only send.
    pub fn definition(&mut self) -> anyhow::Result<Option<Definition>> {
        let (status, body) = self.ask(self.http.get(format!("{}/definition", self.url)))?;
        Ok(serde_json::from_slice(&body).ok().filter(|_| status.is_success()))
    }

    /// Where a table without times carries on, if such tables are what the network has had.
    pub fn next_row_number(&mut self) -> anyhow::Result<i64> {
        const EARLIEST_DATE: f64 = 1e9;
        let (_, body) = self.ask(self.http.get(format!("{}/posterior?limit=1", self.url)))?;
        let posterior: serde_json::Value = serde_json::from_slice(&body).unwrap_or_default();
        let newest =
            posterior["time"].as_f64().filter(|time| posterior["accepted"] != 0 && (0.0..EARLIEST_DATE).contains(time));
        Ok(newest.map_or(0, |time| time as i64 + 1))
    }

    /// `None` if the body is too large.
    pub fn post(&mut self, body: Vec<u8>, history: bool) -> anyhow::Result<Option<Ack>> {
        let url = format!("{}/observations{}", self.url, if history { "?history=true" } else { "" });
        let request =
            self.http.post(url).header(CONTENT_TYPE, "application/x-protobuf").header(ACCEPT, "application/json");
        let (status, body) = self.ask(request.body(body))?;
        match (status, serde_json::from_slice::<Ack>(&body)) {
            (StatusCode::OK, Ok(ack)) => Ok(Some(ack)),
            (StatusCode::BAD_REQUEST, Ok(ack)) if !ack.rejected.is_empty() => Ok(Some(ack)),
            (StatusCode::PAYLOAD_TOO_LARGE, _) => Ok(None),
            (StatusCode::OK, Err(_)) => bail!("{} does not answer as an onset server does", self.server),
            (StatusCode::UNAUTHORIZED, _) => {
                bail!("{} (the token comes from ONSET_TOKEN)", self.complaint(status, &body))
            }
            _ => bail!(self.complaint(status, &body)),
        }
    }

    /// The first answer that does not mean "try again".
    fn ask(&mut self, mut request: RequestBuilder) -> anyhow::Result<(StatusCode, Bytes)> {
        if let Some(token) = &self.token {
            request = request.bearer_auth(token);
        }
        let (started, mut backoff) = (Instant::now(), Backoff::default());
        loop {
            let attempt = request.try_clone().context("ONSET_TOKEN has characters that no token can have")?.send();
            let answer = attempt.and_then(|response| {
                let seconds = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
                Ok((response.status(), seconds.map(Duration::from_secs), response.bytes()?))
            });
            self.has_answered |= answer.is_ok();
            let (trouble, asked_pause) = match answer {
                Ok((status, pause, body)) if matches!(status.as_u16(), 408 | 429 | 500 | 502..=504) => {
                    (self.complaint(status, &body), pause)
                }
                Ok((status, _, body)) => return Ok((status, body)),
                Err(error) => {
                    (format!("cannot reach {}: {}", self.server, anyhow!(error.without_url()).root_cause()), None)
                }
            };
            let patience = self.retry_for.unwrap_or(if self.has_answered { PATIENCE } else { FIRST_PATIENCE });
            let left = patience.saturating_sub(started.elapsed());
            ensure!(!left.is_zero(), "{trouble}; gave up after {}", span(patience));
            if !backoff.has_failed() {
                self.console.note(&format!("{trouble}; trying again for up to {}", span(patience)));
            }
            std::thread::sleep((asked_pause.unwrap_or_default() + backoff.next_pause()).min(left));
        }
    }

    fn complaint(&self, status: StatusCode, body: &[u8]) -> String {
        let body: serde_json::Value = serde_json::from_slice(body).unwrap_or_default();
        let reason = body["error"].as_str().map_or_else(String::new, |error| format!(": {}", Printable(error)));
        format!("{} answered {status}{reason}", self.server)
    }
}
