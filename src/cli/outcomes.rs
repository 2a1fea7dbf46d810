//! What became of the readings in a command's files.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::console::Console;
use super::text::counted;
use crate::formats::file::{Chunk, Listener, Place};
use crate::network::Printable;
use crate::observation::Rejection;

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
    pub fn new(files: &[String], console: &Arc<Console>) -> Self {
        let files = files.to_vec();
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
            if *shown <= SHOWN_EACH {
                let place = chunk.places.get(rejection.observation).unwrap_or(&Place { file: 0, line: 0 });
                let sensor = rejection.sensor.as_ref().filter(|&sensor| !rejection.reason.contains(sensor));
                let sensor = sensor.map_or_else(String::new, |sensor| format!("{sensor}: "));
                let (file, line) = (&self.files[place.file], place.line);
                let line = if line > 0 { format!(" line {line}:") } else { String::new() };
                self.console.note(&format!("{file}:{line} rejected: {sensor}{}", rejection.reason));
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
