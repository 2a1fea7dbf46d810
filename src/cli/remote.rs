//! A server that a command talks to, with retries.

use std::io::Read;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, ensure};
use reqwest::blocking::{Client, RequestBuilder};
use reqwest::header::RETRY_AFTER;
use reqwest::{Method, StatusCode, Url};

use super::console::Console;
use super::text::span;
use crate::config::is_loopback;
use crate::formats::file::Listener;
use crate::network::Printable;
use crate::service::Backoff;

/// Long enough for a server that is starting, and short enough to show a wrong address.
const FIRST_PATIENCE: Duration = Duration::from_secs(15);
/// Long enough for a restart or an upgrade.
const PATIENCE: Duration = Duration::from_secs(600);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// An exact network of 24 nodes takes minutes over one request.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(600);

pub struct Remote {
    /// For messages: the URL may hold a password.
    pub server: String,
    pub retry_for: Option<Duration>,
    /// A longer answer is cut short.
    pub max_answer_bytes: u64,
    http: Client,
    url: String,
    token: Option<String>,
    token_variable: &'static str,
    /// The statuses that mean "try again".
    retried: &'static [u16],
    has_answered: bool,
    console: Arc<Console>,
}

impl Remote {
    pub fn new(
        url: &str,
        token_variable: &'static str,
        retried: &'static [u16],
        console: &Arc<Console>,
    ) -> anyhow::Result<Self> {
        let base = Url::parse(&if url.contains("://") { url.to_owned() } else { format!("http://{url}") })?;
        ensure!(matches!(base.scheme(), "http" | "https"), "it must start with http:// or https://");
        let mut http = Client::builder().redirect(reqwest::redirect::Policy::none());
        http = http.connect_timeout(CONNECT_TIMEOUT).timeout(REQUEST_TIMEOUT);
        if base.scheme() == "http" {
            // Loading the system's certificates is slow, and fails where there are none.
            http = http.tls_certs_only([]);
        }
        let host = base.host_str().unwrap_or_default().trim_matches(['[', ']']);
        if is_loopback(host) {
            http = http.no_proxy();
        }
        let token = std::env::var(token_variable).ok().map(|token| token.trim().to_owned());
        Ok(Self {
            server: base.origin().ascii_serialization(),
            retry_for: None,
            max_answer_bytes: u64::MAX,
            http: http.build()?,
            url: base.as_str().trim_end_matches('/').to_owned(),
            token: token.filter(|token| !token.is_empty()),
            token_variable,
            retried,
            has_answered: false,
            console: console.clone(),
        })
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.http.request(method, format!("{}{path}", self.url))
    }

    pub fn get(&mut self, path: &str, query: &[(&str, &str)]) -> anyhow::Result<(StatusCode, Vec<u8>)> {
        self.ask(self.request(Method::GET, path).query(query))
    }

    /// The first answer that does not mean "try again".
    pub fn ask(&mut self, mut request: RequestBuilder) -> anyhow::Result<(StatusCode, Vec<u8>)> {
        if let Some(token) = &self.token {
            request = request.bearer_auth(token);
        }
        let (started, mut backoff) = (Instant::now(), Backoff::default());
        loop {
            let attempt = request
                .try_clone()
                .with_context(|| format!("{} has characters that no token can have", self.token_variable))?;
            let answer = attempt.send().map_err(|error| anyhow!(error.without_url())).and_then(|response| {
                let seconds = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
                let (status, mut body) = (response.status(), Vec::new());
                response.take(self.max_answer_bytes).read_to_end(&mut body)?;
                Ok((status, seconds.map(Duration::from_secs), body))
            });
            self.has_answered |= answer.is_ok();
            let (trouble, asked_pause) = match answer {
                Ok((status, pause, body)) if self.retried.contains(&status.as_u16()) => {
                    (self.complaint(status, &body), pause)
                }
                Ok((status, _, body)) => return Ok((status, body)),
                Err(error) => (format!("cannot reach {}: {}", self.server, error.root_cause()), None),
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

    pub fn complaint(&self, status: StatusCode, body: &[u8]) -> String {
        let body: serde_json::Value = serde_json::from_slice(body).unwrap_or_default();
        let reason = body["error"].as_str().map_or_else(String::new, |error| format!(": {}", Printable(error)));
        let hint = format!(" (the token comes from {})", self.token_variable);
        format!(
            "{} answered {status}{reason}{}",
            self.server,
            if status == StatusCode::UNAUTHORIZED { &hint } else { "" }
        )
    }
}
