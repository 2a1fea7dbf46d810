//! `onset simulate`: observations drawn from a network's own model.

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use serde::Serialize;

use super::console::Console;
use super::input::read_network;
use crate::formats::file::Listener;
use crate::formats::json;
use crate::irf::NodeId;
use crate::network::{Definition, suggestion};
use crate::observation::Time;
use crate::theory::{DEFAULT_SHIFT, Simulator};

/// Readings that are written at a time.
const CHUNK_READINGS: usize = 1 << 14;
/// Beyond this a shift is no easier to see, and its square still has all its digits.
const MAX_SHIFT: f64 = 1e6;

#[derive(clap::Args)]
pub struct Args {
    /// The network, in TOML or JSON
    #[arg(long, value_name = "FILE")]
    network: PathBuf,
    /// How many observations. Step n, from 0, has the time n × the network's step, or n seconds
    #[arg(long, value_name = "N", default_value_t = 1000)]
    steps: u64,
    /// The same seed gives the same observations
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Change a node at a step, and with NODE@STEP..END let it recover. Without any, nodes change as their priors say
    #[arg(long, value_name = "NODE@STEP")]
    change: Vec<String>,
    /// Write each change's start, end and node here: a table for `detect --incidents`, or JSON if it is named .json
    #[arg(long, value_name = "OUT")]
    truth: Option<PathBuf>,
    #[command(flatten)]
    shift: Shift,
}

#[derive(clap::Args)]
pub struct Shift {
    /// How far a sensor with no `before` and `after` moves, in standard deviations of its noise
    #[arg(long = "shift", value_name = "SD", default_value_t = DEFAULT_SHIFT, allow_negative_numbers = true)]
    #[arg(value_parser = shift)]
    pub deviations: f64,
}

fn shift(text: &str) -> Result<f64, String> {
    let shift = text.parse().ok().filter(|shift: &f64| shift.abs() <= MAX_SHIFT);
    shift.ok_or_else(|| format!("must be a number from -{MAX_SHIFT} to {MAX_SHIFT}"))
}

/// A node that is changed from one step until just before another.
struct Scripted {
    node: NodeId,
    steps: std::ops::Range<u64>,
}

impl Scripted {
    fn parse(text: &str, definition: &Definition, all_steps: u64) -> anyhow::Result<Self> {
        const FORM: &str = "must be NODE@STEP or NODE@STEP..END, with whole numbers of steps";
        let (name, steps) = text.rsplit_once('@').context(FORM)?;
        let (start, end) = steps.split_once("..").map_or((steps, None), |(start, end)| (start, Some(end)));
        let steps = start.parse().ok().zip(end.map_or(Ok(u64::MAX), str::parse).ok()).context(FORM)?;
        let Some(node) = definition.nodes.get_index_of(name) else {
            bail!("the network has no node {name:?}{}", suggestion(name, definition.nodes.keys().map(String::as_str)));
        };
        ensure!(steps.0 < all_steps, "step {} is past the end: there are {all_steps} steps, from 0", steps.0);
        ensure!(steps.0 < steps.1, "it must end after it starts");
        Ok(Self { node: NodeId(node as u32), steps: steps.0..steps.1 })
    }
}

/// The first and the last observation in which a node was changed.
#[derive(Serialize)]
struct Incident<'a> {
    start: Time,
    end: Time,
    node: &'a str,
}

/// What really happened.
struct Truth<'a> {
    definition: &'a Definition,
    incidents: Vec<Incident<'a>>,
    /// For each node, its incident if it is changed.
    open: Vec<Option<usize>>,
}

impl Truth<'_> {
    fn note(&mut self, changed: &[bool], time: Time) {
        for ((open, &has_changed), node) in self.open.iter_mut().zip(changed).zip(self.definition.nodes.keys()) {
            match (*open, has_changed) {
                (_, false) => *open = None,
                (Some(incident), true) => self.incidents[incident].end = time,
                (None, true) => {
                    *open = Some(self.incidents.len());
                    self.incidents.push(Incident { start: time, end: time, node });
                }
            }
        }
    }

    fn write(&self, path: &Path, file: File) -> anyhow::Result<()> {
        if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json")) {
            return Ok(writeln!(&file, "{}", serde_json::to_string(&self.incidents)?)?);
        }
        let mut table = csv::Writer::from_writer(file);
        table.write_record(["start", "end", "node"])?;
        for Incident { start, end, node } in &self.incidents {
            // A spreadsheet would take these for the start of a formula.
            let guard = if node.starts_with(['=', '+', '-', '@']) { "'" } else { "" };
            table.write_record([start.seconds().to_string(), end.seconds().to_string(), format!("{guard}{node}")])?;
        }
        Ok(table.flush()?)
    }
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let definition = read_network(&args.network)?;
    ensure!(!definition.sensors.is_empty(), "{}: it declares no sensor to simulate", args.network.display());
    let parse = |text: &String| Scripted::parse(text, &definition, args.steps).context(format!("--change {text:?}"));
    let script = args.change.iter().map(parse).collect::<anyhow::Result<Vec<_>>>()?;
    let interval = definition.step().unwrap_or(Duration::from_secs(1));
    let fits = interval.as_nanos().saturating_mul(args.steps.into()) <= i64::MAX as u128;
    ensure!(fits, "--steps {} at {interval:?} each is too long: times end in the year 2262", args.steps);
    let cannot_write = |path: &Path| format!("cannot write {}", path.display());
    let truth_file = args.truth.as_deref().map(|path| File::create(path).with_context(|| cannot_write(path)));
    let truth_file = truth_file.transpose()?;

    let mut simulator = Simulator::new(&definition, args.shift.deviations, args.seed);
    let mut truth = Truth { definition: &definition, incidents: Vec::new(), open: vec![None; definition.nodes.len()] };
    let (mut batch, mut text) = (simulator.batch(), Vec::new());
    let console = Console::new(!io::stdout().is_terminal());
    console.expect(args.steps);
    for step in 0..args.steps {
        if script.is_empty() {
            simulator.evolve();
        }
        script.iter().for_each(|change| simulator.set_changed(change.node, false));
        script.iter().filter(|change| change.steps.contains(&step)).for_each(|c| simulator.set_changed(c.node, true));
        let time = Time(step as i64 * interval.as_nanos() as i64);
        simulator.observe(&mut batch, time);
        if truth_file.is_some() {
            truth.note(simulator.changed(), time);
        }
        if batch.readings().len() >= CHUNK_READINGS || step + 1 == args.steps {
            text.clear();
            json::write(&batch, &mut text)?;
            io::stdout().write_all(&text)?;
            console.advance(batch.observations().len() as u64);
            batch = simulator.batch();
        }
    }
    console.finish();
    args.truth.zip(truth_file).map_or(Ok(()), |(path, file)| truth.write(&path, file).context(cannot_write(&path)))
}
