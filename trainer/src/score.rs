//! Scores the product's pages on recordings: does a page mean a fault, and a fault one page?

use std::collections::BTreeMap;

use anyhow::Result;
use onset::detector::{Detector, Limits};
use onset::network::{Definition, Sensor};
use onset::observation::{Batch, Time};

use crate::labels::{Concern, Labelled};
use crate::recordings::{EARLY, Recording, Set};

#[derive(Debug, Default, PartialEq)]
struct Tally {
    faults: usize,
    found: usize,
    false_pages: usize,
    /// Further pages for a fault that has had one.
    repeats: usize,
}

impl Tally {
    fn add(&mut self, recording: &Recording, pages: &[usize]) {
        let mut pages: Vec<_> = pages.iter().copied().filter(|&row| row >= recording.scored_from).collect();
        for fault in &recording.data.faults {
            let inside = pages.extract_if(.., |row| (fault.start..=fault.last).contains(row)).count();
            if fault.concern == Concern::Labelled && fault.start + EARLY >= recording.scored_from {
                self.faults += 1;
                self.found += inside.min(1);
                self.repeats += inside.saturating_sub(1);
            }
        }
        self.false_pages += pages.len();
    }

    fn f1(&self) -> f64 {
        2.0 * self.found as f64 / (self.faults + self.found + self.false_pages + self.repeats).max(1) as f64
    }
}

/// The rows at which somebody would be called: once for each incident, when its first alarm becomes a warning.
fn pages(data: &Labelled) -> Result<Vec<usize>> {
    let mut network = Definition::named("recording");
    network.nodes.insert("system".into(), Default::default());
    let sensor = Sensor { nodes: vec!["system".into()], ..Sensor::default() };
    network.sensors.extend((0..data.columns.len()).map(|index| (index.to_string(), sensor.clone())));
    let mut batch = Batch::default();
    let names: Vec<_> = network.sensors.keys().map(|name| batch.add_name(name)).collect();
    let times: Vec<_> = data.times.iter().map(|&seconds| Time::from_seconds(seconds).unwrap_or_default()).collect();
    for (row, &time) in times.iter().enumerate() {
        names.iter().zip(&data.columns).for_each(|(&name, column)| batch.push(name, column[row]));
        batch.finish(time.into());
    }
    let mut first = BTreeMap::new();
    for alarm in Detector::new(network, Limits::default(), 0)?.observe(&batch, None, false).0.events {
        if let Some(warned_at) = alarm.warned_at {
            first.entry(alarm.incident.unwrap_or(alarm.id)).or_insert(times.partition_point(|&time| time < warned_at));
        }
    }
    Ok(first.into_values().collect())
}

pub fn print(sets: &[Set]) -> Result<()> {
    for set in sets {
        let mut tally = Tally::default();
        for recording in &set.recordings {
            tally.add(recording, &pages(&recording.data)?);
        }
        let (Tally { faults, found, false_pages, repeats }, f1) = (&tally, tally.f1());
        println!(
            "{}: F1 {f1:.2}; found {found} of {faults}, with {false_pages} false pages and {repeats} repeats",
            set.name
        );
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::fmt::Write;

    use super::*;
    use crate::simulate::Dice;

    #[test]
    fn a_recording_is_read_and_its_faults_are_scored() {
        let (folder, mut dice) = (tempfile::tempdir().unwrap(), Dice::new(1));
        let recording = folder.path().join("pump");
        std::fs::create_dir(&recording).unwrap();
        let mut readings = "time,flow\n".to_owned();
        for row in 0..3000 {
            let fault = 100.0 * f64::from((1000..1020).contains(&row) || (2000..2020).contains(&row));
            writeln!(readings, "{},{}", 60 * row, dice.normal() + fault).unwrap();
        }
        std::fs::write(recording.join("readings.csv"), readings).unwrap();
        // The first two labels are one fault, the last has nothing to find, and the second fault has no label.
        std::fs::write(recording.join("incidents.csv"), "start,end\n60000,60300\n60600,61140\n150000,150600\n")
            .unwrap();

        let set = Set::read(folder.path(), |_| true).unwrap();
        let mut tally = Tally::default();
        tally.add(&set.recordings[0], &pages(&set.recordings[0].data).unwrap());
        assert_eq!(tally, Tally { faults: 2, found: 1, false_pages: 1, repeats: 0 });

        std::fs::write(recording.join("readings.csv"), "time,flow\n0,1\n60,high\n").unwrap();
        let error = format!("{:#}", Set::read(folder.path(), |_| true).err().unwrap());
        assert!(error.contains("pump") && error.contains("line 3: \"high\" is not a number"), "{error}");
    }
}
