//! `onset plan`: what to expect of a network before deploying it.

use std::fmt::{self, Display};
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::anyhow;
use indexmap::IndexMap;
use indicatif::HumanCount;

use super::console::Console;
use super::input::{Overrides, read_network};
use super::simulate::Shift;
use super::text::{counted, span};
use crate::formats::file::Listener;
use crate::network::{Definition, Printable};
use crate::theory::{Outlook, Plan, Settings, Theorem};

/// A screenful. `--json` has them all.
const SHOWN_ROWS: usize = 30;
const SHOWN_NAMES: usize = 8;
/// More would take days and change nothing.
const MAX_RUNS: u64 = 100_000_000;
/// The length of the progress bar.
const TICKS: u64 = 1 << 40;

#[derive(clap::Args)]
pub struct Args {
    /// The network, in TOML or JSON
    #[arg(long, value_name = "FILE")]
    network: PathBuf,
    /// Print one JSON object, with every node
    #[arg(long)]
    json: bool,
    /// Simulated changes for each kind of node [default: as many as take a few seconds]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..=MAX_RUNS))]
    runs: Option<u64>,
    #[command(flatten)]
    shift: Shift,
    #[command(flatten)]
    overrides: Overrides,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let definition = args.overrides.apply(read_network(&args.network)?)?;
    let settings = Settings { runs: args.runs, shift: args.shift.deviations };
    let console = Console::new(true);
    console.expect(TICKS);
    let plan = Plan::of(&definition, settings, |share| console.advance((share * TICKS as f64) as u64));
    console.finish();
    let plan = plan.map_err(|error| anyhow!("{}: {error}", args.network.display()))?;
    let report = Report { definition: &definition, plan: &plan, shift: settings.shift };
    let text = if args.json { serde_json::to_string(&plan)? + "\n" } else { report.to_string() };
    Ok(io::stdout().write_all(text.as_bytes())?)
}

struct Report<'a> {
    definition: &'a Definition,
    plan: &'a Plan,
    shift: f64,
}

impl Display for Report<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { definition, plan, .. } = self;
        let (nodes, sensors) = (definition.nodes.len() as u64, definition.sensors.len() as u64);
        let (name, threshold) = (&definition.name, definition.threshold());
        writeln!(f, "{name}: {}, {}, threshold {threshold}\n", counted(nodes, "node"), counted(sensors, "sensor"))?;
        let step = definition.step().map_or_else(String::new, |step| format!(" of {}", span(step)));
        writeln!(f, "Mean delay after a change, in steps{step}:\n")?;
        let header = ["node", "alarm", "located", "located by own sensors", "false alarms", "limit slope"];
        table(f, header, &plan.nodes, |outlook| {
            [
                decimal(outlook.alarm_delay, 1),
                delay(outlook),
                decimal(outlook.delay_alone, 1),
                false_alarms(outlook),
                decimal(outlook.delay_slope, 3),
            ]
        })?;
        table(f, ["group", "alarm", "false alarms", "limit slope"], &plan.groups, |outlook| {
            [delay(outlook), false_alarms(outlook), decimal(outlook.delay_slope, 3)]
        })?;
        self.notes().iter().try_for_each(|note| writeln!(f, "{note}"))?;
        writeln!(f)?;
        theorem(f, &plan.theorem)
    }
}

impl Report<'_> {
    fn notes(&self) -> Vec<String> {
        let Self { definition, plan, shift } = self;
        let mut notes = Vec::new();
        let alike = plan.indistinguishable.iter().filter(|nodes| **nodes != plan.unwatched);
        notes.extend(alike.clone().take(SHOWN_NAMES).map(|nodes| {
            format!("No data can tell {} apart: the same sensors watch them. Add a sensor on just one.", list(nodes))
        }));
        if alike.clone().count() > SHOWN_NAMES {
            notes.push(format!("There are {} such sets of nodes.", HumanCount(alike.count() as u64)));
        }
        if !plan.unwatched.is_empty() {
            notes.push(format!("No sensor watches {}.", list(&plan.unwatched)));
        }
        let outlooks = || plan.nodes.values().chain(plan.groups.values());
        let skipped = outlooks().filter(|outlook| outlook.runs == 0).count().saturating_sub(plan.unwatched.len());
        let is_unknown = definition.sensors.values().any(|sensor| sensor.before.is_none());
        let is_learned = definition.sensors.values().any(|sensor| sensor.is_learned());
        let remarks = [
            (plan.false_alarms_per_step > 0.0, self.budget()),
            (
                is_learned,
                "For learned sensors that is a target and not a promise: backtest with `onset detect`.".into(),
            ),
            (is_unknown, format!("Sensors with no stated distributions are taken to move by {shift} sd (--shift).")),
            (outlooks().any(|o| o.planted), "Rare changes were simulated one at a time, in a quiet network.".into()),
            (
                outlooks().any(|o| o.neighbourhood_only),
                "Each node was simulated with its nearest neighbours only.".into(),
            ),
            (skipped > 0, format!("{} were not simulated: --runs takes them all.", HumanCount(skipped as u64))),
        ];
        notes.extend(remarks.into_iter().filter(|(applies, _)| *applies).map(|(_, remark)| remark));
        notes
    }

    fn budget(&self) -> String {
        let steps = self.plan.false_alarms_per_step.recip();
        let time = self.definition.step().and_then(|step| Duration::try_from_secs_f64(step.as_secs_f64() * steps).ok());
        let time = time.map_or_else(String::new, |time| format!(" ({})", span(time + Duration::from_micros(500))));
        format!(
            "The priors and the threshold allow one false alarm in {} steps{time}.",
            HumanCount(steps.round() as u64)
        )
    }
}

/// Names to the left, figures to the right. A long table shows its slowest rows.
fn table<const COLUMNS: usize, const FIGURES: usize>(
    f: &mut fmt::Formatter<'_>,
    header: [&str; COLUMNS],
    outlooks: &IndexMap<String, Outlook>,
    figures: impl Fn(&Outlook) -> [String; FIGURES],
) -> fmt::Result {
    if outlooks.is_empty() {
        return Ok(());
    }
    let mut shown: Vec<_> = outlooks.iter().collect();
    if shown.len() > SHOWN_ROWS {
        let slowness = |outlook: &Outlook| outlook.delay.unwrap_or(if outlook.runs > 0 { f64::MAX } else { -1.0 });
        shown.sort_by(|a, b| slowness(b.1).total_cmp(&slowness(a.1)));
        shown.truncate(SHOWN_ROWS);
    }
    let rows = shown.iter().map(|(name, outlook)| [&[Printable(name).to_string()], &figures(outlook)[..]].concat());
    let rows: Vec<_> = [header.map(str::to_owned).to_vec()].into_iter().chain(rows).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    for row in &rows {
        write!(f, "  {:<1$}", row[0], width(0))?;
        (1..COLUMNS).try_for_each(|column| write!(f, "   {:>1$}", row[column], width(column)))?;
        writeln!(f)?;
    }
    if shown.len() < outlooks.len() {
        writeln!(f, "  These are the slowest of {}. --json lists them all.", HumanCount(outlooks.len() as u64))?;
    }
    writeln!(f)
}

fn theorem(f: &mut fmt::Formatter<'_>, theorem: &Theorem) -> fmt::Result {
    let Theorem { lipschitz, information, rate, obstacles, .. } = theorem;
    // The exact constant is often within rounding of 1, and how far below it is the point.
    let gap = 1.0 - lipschitz.exact;
    let exact = if gap > 0.0 && gap < 5e-5 { format!("1 - {gap:.1e}") } else { format!("{:.4}", lipschitz.exact) };
    write!(f, "Convergence theorem: L = {exact} for exact")?;
    lipschitz.mean_field.iter().try_for_each(|bound| write!(f, " and at most {bound:.2} for mean-field"))?;
    let relation = if theorem.information_is_lower_bound { "≥" } else { "=" };
    information.iter().try_for_each(|information| write!(f, "; I* {relation} {information:.2}"))?;
    match rate {
        Some(rate) => writeln!(f, ".\nIt applies: once every node has changed, the doubt left falls as {rate:.3}^n."),
        None => writeln!(f, ".\nIt does not apply: {}.\nThe delays above do not depend on it.", obstacles.join("; ")),
    }
}

fn decimal(value: Option<f64>, digits: usize) -> String {
    value.map_or_else(|| "-".to_owned(), |value| format!("{value:.digits$}"))
}

fn delay(outlook: &Outlook) -> String {
    match (outlook.delay, outlook.found) {
        (Some(delay), Some(found)) if found < 0.99 => format!("{delay:.1} in {:.0}% of runs", 100.0 * found),
        (None, Some(found)) => if found > 0.0 { "seldom" } else { "never" }.to_owned(),
        (delay, _) => decimal(delay, 1),
    }
}

fn false_alarms(outlook: &Outlook) -> String {
    match outlook.false_alarm_probability {
        Some(p) if p > 0.0 && p < 1e-4 => format!("{p:.0e}"),
        Some(p) => format!("{:.2}%", 100.0 * p),
        None => "-".to_owned(),
    }
}

/// `a, b and c`
fn list(names: &[String]) -> String {
    let mut shown: Vec<_> = names.iter().take(SHOWN_NAMES).map(|name| Printable(name).to_string()).collect();
    if names.len() > SHOWN_NAMES {
        shown.push(format!("{} more", HumanCount((names.len() - SHOWN_NAMES) as u64)));
    }
    let last = shown.pop().unwrap_or_default();
    if shown.is_empty() { last } else { format!("{} and {last}", shown.join(", ")) }
}
