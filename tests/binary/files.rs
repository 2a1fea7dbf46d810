//! `detect` and `convert`.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Command, Stdio};

use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::plant::{self, BROKEN, QUIET};
use crate::server::onset;

pub struct Outcome {
    pub succeeded: bool,
    pub out: String,
    pub notes: String,
}

impl Outcome {
    pub fn lines(&self) -> Vec<Value> {
        assert!(self.succeeded, "{}", self.notes);
        self.out.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

/// A folder of files to run commands in.
pub struct Folder(TempDir);

impl Folder {
    pub fn with(files: &[(&str, &str)]) -> Self {
        let folder = TempDir::new().unwrap();
        files.iter().for_each(|(name, text)| std::fs::write(folder.path().join(name), text).unwrap());
        Self(folder)
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn command(&self, words: &str) -> Command {
        let mut command = onset();
        command.current_dir(self.path()).args(words.split(' '));
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn run(&self, words: &str) -> Outcome {
        finish(self.command(words), "")
    }
}

pub fn finish(mut command: Command, input: &str) -> Outcome {
    let mut child = command.spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    let [out, notes] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Outcome { succeeded: output.status.success(), out, notes }
}

/// Three noisy columns, a row a second. Two of them rise by many times their noise at 600 s.
pub fn pump_table(times: impl Iterator<Item = u64>) -> String {
    let row = |time| {
        let [a, b, c] = Xoshiro256PlusPlus::seed_from_u64(time).random::<[f64; 3]>();
        let rise = if time < 600 { 0.0 } else { 5.0 };
        format!("{time},{:.3},{:.3},{c:.3}\n", a + rise, b + rise)
    };
    times.map(row).fold("time,flow l/s,current,voltage\n".to_owned(), |table, row| table + &row)
}

#[test]
fn one_fault_in_a_table_is_one_alarm() {
    let folder = Folder::with(&[("pump.csv", &pump_table(0..700))]);
    let alarms = folder.run("detect pump.csv --json").lines();
    assert_eq!(alarms.len(), 1);
    assert_eq!((&alarms[0]["id"], &alarms[0]["node"]), (&json!("pump-1"), &json!("system")));
    assert!((600..620).contains(&alarms[0]["raised_at"].as_u64().unwrap()), "{alarms:?}");

    let summary = folder.run("detect pump.csv").out;
    assert!(summary.starts_with("pump-1  ") && summary.contains("flow l/s rose"), "{summary}");
    assert!(summary.ends_with("1 alarm, 1 still open, in 2,100 readings from 0 to 699.\n"), "{summary}");
}

#[test]
fn the_alarms_do_not_depend_on_how_the_rows_arrive() {
    let (whole, reversed) = (pump_table(0..700), pump_table((0..700).rev()));
    let folder =
        Folder::with(&[("data.csv", &whole), ("data.1", &pump_table(300..700)), ("data.2", &pump_table(0..300))]);
    let expected = folder.run("detect data.csv --json").lines();
    assert_eq!(folder.run("detect data.1 data.2 --json").lines(), expected);
    for input in [reversed, folder.run("convert data.csv").out] {
        assert_eq!(finish(folder.command("detect - --json"), &input).lines(), expected);
    }
}

#[test]
fn a_backtest_learns_first_and_is_scored() {
    let incidents = "start,end\n10,20\n400,450\n590,650\n";
    let folder = Folder::with(&[("pump.csv", &pump_table(0..700)), ("known.csv", incidents)]);
    let report = folder.run("detect pump.csv --learn-until 300 --incidents known.csv").out;
    for part in
        ["missed  400 to 450", "found   590 to 650  by pump-1", "1 found, 1 missed; 0 false alarms", "Left out: 1"]
    {
        assert!(report.contains(part), "{report}");
    }
    assert_eq!(folder.run("detect pump.csv --learn-until 690 --json").lines(), [] as [Value; 0]);
}

#[test]
fn a_trace_has_a_posterior_for_each_observation() {
    let observations = format!("{}\n{}\n", plant::pump(1, QUIET), plant::pump(2, BROKEN));
    let folder = Folder::with(&[("plant.json", &plant::definition("plant").to_string()), ("in.ndjson", &observations)]);
    let trace = folder.run("detect in.ndjson --network plant.json --trace --inference pairwise").lines();
    let changed: Vec<bool> =
        trace.iter().map(|posterior| posterior["nodes"]["pump"].as_f64().unwrap() > 0.99).collect();
    assert_eq!(changed, [false, true]);
    assert!(folder.run("detect in.ndjson --network plant.json --json --threshold 0.999999999999").lines().is_empty());
}

#[test]
fn faults_are_named_by_file_and_line() {
    let observations = "{\"readings\": {\"flow\": 1}}\n{\"readings\": {\"flw\": 1}}\n";
    let network = plant::definition("plant").to_string();
    let folder =
        Folder::with(&[("plant.json", &network), ("in.ndjson", observations), ("bad.csv", "time,a\n01/02/2026,1\n")]);
    let partly = folder.run("detect in.ndjson --network plant.json");
    assert!(partly.succeeded && partly.notes.contains("in.ndjson: line 2: rejected: flw: unknown"), "{}", partly.notes);
    let refused = folder.run("convert bad.csv");
    assert!(!refused.succeeded && refused.notes.contains("bad.csv: line 2: \"01/02/2026\""), "{}", refused.notes);
    let settled = folder.run("convert bad.csv --date-order mdy --timezone -05:00").out;
    assert_eq!(settled, "{\"time\":1767330000,\"readings\":{\"a\":1.0},\"node\":\"system\"}\n");
}

#[test]
fn a_reader_may_leave_early() {
    let folder = Folder::with(&[("pump.csv", &pump_table(0..20_000))]);
    for words in ["convert pump.csv", "detect pump.csv --trace"] {
        let mut child = folder.command(words).spawn().unwrap();
        assert!(
            BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap().starts_with("{\"time\":0,")
        );
        assert!(child.wait().unwrap().success(), "{words}");
    }
}
