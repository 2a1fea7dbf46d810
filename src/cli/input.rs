//! What the commands that read files share: their flags, the progress bar and notes.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use anyhow::Context;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use jiff::tz::TimeZone;

use super::text::counted;
use crate::formats::file::{self, Chunk, DateOrder, DecimalMark, Declared, FileError, Files, Listener, Options};
use crate::irf::Inference;
use crate::network::{Definition, Printable};
use crate::observation::Rejection;

/// A bar that is gone before it can be read is only a flicker.
const BAR_AFTER: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
#[command(next_help_heading = "What a file leaves open")]
pub struct FileFlags {
    /// The zone of dates that name none, such as Europe/Paris or +01:00 [default: UTC]
    #[arg(long, value_name = "ZONE", value_parser = time_zone, allow_hyphen_values = true)]
    timezone: Option<TimeZone>,
    /// What 01/02/2026 means
    #[arg(long, value_name = "ORDER", ignore_case = true)]
    date_order: Option<DateOrder>,
    /// What 1,234 and 1.234 mean
    #[arg(long, value_name = "MARK")]
    decimal: Option<DecimalMark>,
    /// The column of times, by name or number; or a date's and a time's, with a comma between
    #[arg(long, value_name = "COLUMN")]
    time_column: Option<String>,
    /// Read only these columns, by name or number
    #[arg(long, value_name = "COLUMN,…", value_delimiter = ',')]
    columns: Vec<String>,
    /// The columns that say which sensor a row belongs to
    #[arg(long, value_name = "COLUMN,…", value_delimiter = ',')]
    name_columns: Vec<String>,
}

impl FileFlags {
    pub fn options(self, network: Option<&Definition>) -> Options {
        let Self { timezone, date_order, decimal, time_column, columns, name_columns } = self;
        let declared =
            |network: &Definition| Declared::new(network.sensors.keys().map(String::as_str), network.discovers());
        let network = network.map(declared).map(Arc::new);
        Options { timezone, date_order, decimal, time_column, columns, name_columns, network, ..Options::default() }
    }
}

#[derive(clap::Args)]
pub struct Overrides {
    /// Overrides the network's: auto, exact, mean-field or pairwise
    #[arg(long, value_parser = inference)]
    inference: Option<Inference>,
    /// Overrides the network's alarm_threshold
    #[arg(long, value_name = "PROBABILITY")]
    threshold: Option<f64>,
}

impl Overrides {
    pub fn apply(&self, mut definition: Definition) -> anyhow::Result<Definition> {
        definition.inference = self.inference.or(definition.inference);
        definition.alarm_threshold = self.threshold.or(definition.alarm_threshold);
        definition.validate().context("with --inference and --threshold")?;
        Ok(definition)
    }
}

fn inference(name: &str) -> Result<Inference, serde_json::Error> {
    serde_json::from_value(name.into())
}

pub fn read_network(path: &Path) -> anyhow::Result<Definition> {
    let text = file::read_text(path).with_context(|| format!("cannot read {}", path.display()))?;
    Definition::from_text(&text).with_context(|| path.display().to_string())
}

fn time_zone(name: &str) -> Result<TimeZone, String> {
    let parser = jiff::fmt::temporal::DateTimeParser::new();
    parser.parse_time_zone(name).map_err(|_| "must be a name such as Europe/Paris, or an offset such as +01:00".into())
}

/// Standard error.
pub struct Console {
    /// It draws nothing unless standard error is a terminal.
    bar: ProgressBar,
    shows_bar: bool,
    started: Instant,
}

impl Console {
    pub fn new(shows_bar: bool) -> Arc<Self> {
        let style =
            ProgressStyle::with_template("{wide_bar} {percent:>3}%  {eta} left").expect("the template is valid");
        let bar = ProgressBar::with_draw_target(Some(0), ProgressDrawTarget::hidden()).with_style(style);
        Arc::new(Self { bar, shows_bar, started: Instant::now() })
    }

    pub fn open(self: &Arc<Self>, paths: &[PathBuf], options: Options) -> anyhow::Result<Files> {
        Ok(Files::open(paths, options, self.clone())?)
    }

    /// Runs `print` with the bar out of its way.
    pub fn aside<T>(&self, print: impl FnOnce() -> T) -> T {
        self.bar.suspend(print)
    }

    pub fn finish(&self) {
        self.bar.finish_and_clear();
    }
}

impl Listener for Console {
    fn note(&self, note: &str) {
        // Nobody may be listening, and the work goes on.
        _ = self.aside(|| writeln!(io::stderr(), "note: {}", Printable(note)));
    }

    fn expect(&self, bytes: u64) {
        self.bar.inc_length(bytes);
    }

    fn advance(&self, bytes: u64) {
        if self.shows_bar && self.bar.is_hidden() && self.started.elapsed() > BAR_AFTER {
            self.bar.set_draw_target(ProgressDrawTarget::stderr());
        }
        self.bar.inc(bytes);
    }
}

/// What became of the readings.
pub struct Outcomes {
    pub accepted: u64,
    pub missing: u64,
    pub stale: u64,
    pub rejected: u64,
    console: Arc<Console>,
    files: Vec<String>,
    /// How many times each sensor's rejections were shown, so that one fault does not hide the rest.
    shown: BTreeMap<Option<String>, usize>,
}

impl Outcomes {
    pub fn new(paths: &[PathBuf], console: &Arc<Console>) -> Self {
        let files = paths.iter().map(|path| file::name_of(path)).collect();
        Self { accepted: 0, missing: 0, stale: 0, rejected: 0, console: console.clone(), files, shown: BTreeMap::new() }
    }

    pub fn reject(&mut self, chunk: &Chunk, rejections: &[Rejection]) {
        const SHOWN_SENSORS: usize = 10;
        const SHOWN_EACH: usize = 3;
        self.rejected += rejections.len() as u64;
        for rejection in rejections {
            if self.shown.len() == SHOWN_SENSORS && !self.shown.contains_key(&rejection.sensor) {
                continue;
            }
            let shown = self.shown.entry(rejection.sensor.clone()).or_default();
            *shown += 1;
            if let Some(place) = chunk.places.get(rejection.observation).filter(|_| *shown <= SHOWN_EACH) {
                let sensor = rejection.sensor.as_ref().filter(|&sensor| !rejection.reason.contains(sensor));
                let sensor = sensor.map_or_else(String::new, |sensor| format!("{sensor}: "));
                let (file, line) = (&self.files[place.file], place.line);
                self.console.note(&format!("{file}: line {line}: rejected: {sensor}{}", rejection.reason));
            }
        }
    }

    /// `1,200 readings (3 missing, 1 rejected)`
    pub fn summary(&self) -> String {
        let others = [(self.missing, "missing"), (self.stale, "stale"), (self.rejected, "rejected")];
        let others: Vec<String> = others
            .iter()
            .filter(|other| other.0 > 0)
            .map(|&(count, word)| format!("{} {word}", indicatif::HumanCount(count)))
            .collect();
        let others = if others.is_empty() { String::new() } else { format!(" (and {})", others.join(", ")) };
        counted(self.accepted, "reading") + &others
    }

    /// Ends the bar, and reports what was left out. It is an error if that is everything.
    pub fn finish(&self) -> anyhow::Result<()> {
        self.console.finish();
        if self.stale > 0 {
            let stale = counted(self.stale, "stale reading");
            self.console.note(&format!("left out {stale}: each was a repeat, or older than its sensor's newest"));
        }
        if self.accepted + self.stale == 0 && (self.rejected > 0 || self.missing == 0) {
            anyhow::bail!("{}: there is no reading that can be used", Printable(&self.files.join(", ")));
        }
        if self.rejected > 1 {
            self.console.note(&format!("{} were rejected in all", indicatif::HumanCount(self.rejected)));
        }
        Ok(())
    }
}

/// Reads on a thread of its own, up to this many chunks ahead of their use.
pub fn read_ahead(files: Files, chunks: usize) -> Receiver<Result<Chunk, FileError>> {
    let (sender, receiver) = mpsc::sync_channel(chunks);
    std::thread::spawn(move || files.into_iter().try_for_each(|chunk| sender.send(chunk).map_err(drop)));
    receiver
}
