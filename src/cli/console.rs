//! Notes and the progress bar.

use std::io::{self, Write};
use std::sync::Arc;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use crate::formats::file::Listener;
use crate::network::Printable;

/// A bar that is gone before it can be read is only a flicker.
const BAR_AFTER: Duration = Duration::from_millis(500);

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
