//! A recording that a Prometheus server holds, read a window of time at a time.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use reqwest::StatusCode;

use super::console::Console;
use super::remote::Remote;
use crate::formats::file::{Chunk, Listener, Options, Place, parse_time};
use crate::formats::prometheus::query::{Page, Reader};
use crate::network::Span;
use crate::observation::Time;
use crate::store::now;

/// Windows are sized to hold about this many, which is 0.5% of what Prometheus allows a query by default.
const PAGE_SAMPLES: usize = 250_000;
const MAX_PAGE_BYTES: u64 = 128 << 20;
const FIRST_WINDOW: Duration = Duration::from_secs(300);
/// Until some samples have been seen, nothing is known of how many a longer one would hold.
const BLIND_WINDOW: Duration = Duration::from_secs(3600);
const WINDOWS: Range<Duration> = Duration::from_secs(1)..Duration::from_secs(86_400);
const MILLISECOND: i64 = 1_000_000;

#[derive(clap::Args)]
#[command(next_help_heading = "Prometheus's past, in place of files")]
#[group(id = "past")]
pub struct PastFlags {
    /// A server with Prometheus's query API. If it needs a token, put that in PROMETHEUS_TOKEN
    #[arg(long, value_name = "URL", requires_all = ["query", "since"], conflicts_with = "files")]
    pub prometheus: Option<String>,
    /// The series to read, such as '{job="node"}'
    #[arg(long, value_name = "SELECTOR", requires = "prometheus")]
    query: Option<String>,
    /// How long ago to start, such as 14d; or when
    #[arg(long, value_name = "SPAN|TIME", requires = "prometheus")]
    since: Option<String>,
    /// How long ago to end, or when [default: now]
    #[arg(long, value_name = "SPAN|TIME", requires = "prometheus")]
    until: Option<String>,
    /// A label that tells replicas apart, as given to remote write
    #[arg(long, value_name = "LABEL", requires = "prometheus")]
    replica_label: Option<String>,
}

pub struct Past {
    remote: Remote,
    reader: Reader,
    selector: String,
    /// What is still to be read.
    period: Range<Time>,
    window: Duration,
    /// Below any that the server has found too much.
    longest_window: Duration,
    has_samples: bool,
    warnings: HashSet<String>,
    console: Arc<Console>,
}

impl PastFlags {
    /// `None` unless a server is named.
    pub fn open(self, options: &Options, console: &Arc<Console>) -> anyhow::Result<Option<Past>> {
        let (Some(url), Some(selector), Some(since)) = (self.prometheus, self.query, self.since) else {
            return Ok(None);
        };
        let now = now();
        let moment = |flag: &str, text: &str| {
            let time = match text.parse::<Span>() {
                Ok(ago) if text.parse::<f64>().is_err() => now.minus(ago.0),
                _ => parse_time(text, options).map_err(|cause| anyhow!("{flag}: {cause}, or a span such as 14d"))?,
            };
            anyhow::Ok(time.min(now))
        };
        let whole = |time: Time| Time(time.0 / MILLISECOND * MILLISECOND);
        let period =
            whole(moment("--since", &since)?)..whole(self.until.map_or(Ok(now), |until| moment("--until", &until))?);
        ensure!(!period.is_empty(), "--since is {}, must be before {}", period.start, period.end);

        let mut remote = Remote::new(&url, "PROMETHEUS_TOKEN", &[429, 502], console).context("--prometheus")?;
        remote.max_answer_bytes = MAX_PAGE_BYTES;
        let mut reader = Reader::default();
        reader.replica_label = self.replica_label.unwrap_or_default();
        // Servers that only store series have neither route, and nothing to add.
        _ = reader.learn_config(&remote.get("/api/v1/status/config", &[])?.1);
        _ = reader.learn_types(&remote.get("/api/v1/metadata", &[])?.1);
        console.expect(period.end.since(period.start).as_millis() as u64);
        let (window, longest_window, warnings) = (FIRST_WINDOW, WINDOWS.end, HashSet::new());
        let console = console.clone();
        Ok(Some(Past {
            remote,
            reader,
            selector,
            period,
            window,
            longest_window,
            has_samples: false,
            warnings,
            console,
        }))
    }
}

impl Past {
    pub fn server(&self) -> &str {
        &self.remote.server
    }

    fn next_chunk(&mut self) -> anyhow::Result<Option<Chunk>> {
        while !self.period.is_empty() {
            let whole_millis = Duration::from_millis(self.window.as_millis() as u64);
            let part = self.period.start..self.period.start.plus(whole_millis).min(self.period.end);
            let Some(Page { batch, samples, warnings }) = self.page(part.clone())? else { continue };
            self.console.advance(part.end.since(part.start).as_millis() as u64);
            self.period.start = part.end;
            let longest = if samples == 0 { self.window.max(BLIND_WINDOW) } else { WINDOWS.end };
            let growth = (PAGE_SAMPLES as f64 / samples as f64).min(2.0);
            self.window = self.window.mul_f64(growth).min(longest).clamp(WINDOWS.start, self.longest_window);
            for warning in warnings.into_iter().filter(|warning| self.warnings.insert(warning.clone())) {
                self.console.note(&format!("{} warns: {warning}", self.remote.server));
            }
            if !batch.readings().is_empty() || !batch.rejected.is_empty() {
                self.has_samples = true;
                let places = vec![Place { file: 0, line: 0 }; batch.observations().len()];
                return Ok(Some(Chunk { batch, places }));
            }
        }
        ensure!(self.has_samples, "{} has no samples of {} in that time", self.remote.server, self.selector);
        Ok(None)
    }

    /// The raw samples. `None` if they are too many, and the window has been made shorter.
    fn page(&mut self, part: Range<Time>) -> anyhow::Result<Option<Page>> {
        // Servers differ in whether a range takes in its start, so it starts a little early.
        let query = format!("{}[{}ms]", self.selector, part.end.since(part.start).as_millis() + 1);
        let (status, body) = self.remote.get("/api/v1/query", &[("query", &query), ("time", &part.end.to_string())])?;
        let complaint = match status {
            StatusCode::OK if (body.len() as u64) < MAX_PAGE_BYTES => {
                return self.reader.page(&body, part).map(Some).with_context(|| self.remote.server.clone());
            }
            StatusCode::OK => format!("{} has too many such series; narrow --query", self.remote.server),
            _ => self.remote.complaint(status, &body),
        };
        if ["parse error", "cannot parse", "unparsed"].iter().any(|words| complaint.contains(words)) {
            bail!("{complaint}; --query must be a selector, such as 'node_load1{{job=\"node\"}}'");
        }
        // Servers refuse what is over their limits in all these ways.
        let may_be_too_much = matches!(status.as_u16(), 200 | 400 | 413 | 422 | 500 | 503 | 504);
        ensure!(may_be_too_much && self.window > WINDOWS.start, complaint);
        self.longest_window = (self.window / 2).max(WINDOWS.start);
        self.window = (self.window / 4).max(WINDOWS.start);
        Ok(None)
    }
}

impl Iterator for Past {
    type Item = anyhow::Result<Chunk>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_chunk().transpose()
    }
}
