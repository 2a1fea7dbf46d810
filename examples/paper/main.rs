//! Reproduces the experiment of Amini and Nguyen (NIPS 2013) on their star, as the figures in `docs/figures`.
//!
//!     cargo run --release --example paper

mod plot;

use std::error::Error;
use std::path::Path;

use onset::irf::{Inference, NodeId};
use onset::network::{Definition, Layout};
use onset::sensor::Distribution;
use onset::theory::{DEFAULT_SHIFT, Experiment, Plan, Rivals, Settings, Theorem};
use plot::{Axis, BLACK, BLUE, Figure, GREY, ORANGE, Panel, Pen};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const SEED: u64 = 1;
const STEPS: u32 = 40;
/// For each point of the figure of delays.
const RUNS: u64 = 4000;
/// The `ε` of the theorem's bound.
const SLACK: f64 = 0.3;

fn main() -> Result<()> {
    let star = Definition::from_toml(include_str!("../star.toml"))?;
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/figures");
    std::fs::create_dir_all(&folder)?;
    for (name, figure) in [("paths", paths(&star)?), ("delay", delays(&star)?), ("convergence", convergence(&star)?)] {
        let path = folder.join(name).with_extension("svg");
        std::fs::write(&path, figure.to_svg())?;
        println!("wrote {}", path.display());
    }
    Ok(())
}

fn steps(label: &'static str) -> Axis {
    Axis { label, ticks: (0..=STEPS).step_by(10).map(f64::from).collect() }
}

/// The same readings under each `T`.
fn paths(star: &Definition) -> Result<Figure> {
    const CHANGES: [u32; 4] = [8, 22, 14, 28];
    let mut panels: Vec<_> = (star.nodes.keys().zip(CHANGES))
        .map(|(name, at)| Panel { title: name.clone(), lines: vec![(3, vec![(at.into(), 0.0), (at.into(), 1.0)])] })
        .collect();
    for (entry, inference) in [Inference::Exact, Inference::MeanField, Inference::Pairwise].into_iter().enumerate() {
        let network = Definition { inference: Some(inference), ..star.clone() };
        let mut experiment = Experiment::new(&network, DEFAULT_SHIFT, SEED)?;
        let mut paths = CHANGES.map(|_| vec![(0.0, 0.0)]);
        for step in 1..=STEPS {
            (0..).map(NodeId).zip(CHANGES).for_each(|(node, at)| experiment.simulator.set_changed(node, step >= at));
            experiment.observe();
            (0..).map(NodeId).zip(&mut paths).for_each(|(n, path)| path.push((step.into(), experiment.filter.node(n))));
        }
        panels.iter_mut().zip(paths).for_each(|(panel, path)| panel.lines.push((entry, path)));
    }
    let broad = Pen { colour: "#8ecaec", width: 4.5, ..BLUE };
    Ok(Figure {
        title: "Each node's posterior on one set of readings",
        legend: vec![("exact", broad), ("mean-field", ORANGE), ("pairwise", BLACK), ("the change", GREY)],
        x: steps("step"),
        y: Axis { label: "P(changed)", ticks: vec![0.0, 0.25, 0.5, 0.75, 1.0] },
        panels,
    })
}

fn delays(star: &Definition) -> Result<Figure> {
    let sets = ["a", "hub", "a-or-hub", "a-or-c"];
    let mut lines = sets.map(|_| [Vec::new(), Vec::new(), Vec::new()]);
    for digits in 1..=13 {
        let alpha = 10f64.powi(-digits);
        let network = Definition { alarm_threshold: Some(1.0 - alpha), ..star.clone() };
        let plan = Plan::of(&network, Settings { runs: Some(RUNS), ..Settings::default() }, |_| ())?;
        for (name, lines) in sets.into_iter().zip(&mut lines) {
            let outlook = plan.nodes.get(name).unwrap_or_else(|| &plan.groups[name]);
            let delays = [outlook.delay, outlook.delay_alone, outlook.delay_slope.map(|slope| slope * -alpha.ln())];
            lines.iter_mut().zip(delays).for_each(|(line, delay)| line.extend(delay.map(|delay| (-alpha.ln(), delay))));
        }
    }
    let panel =
        |(name, lines): (&str, [_; 3])| Panel { title: name.replace('-', " "), lines: (0..).zip(lines).collect() };
    Ok(Figure {
        title: "Mean delay of the exact filter against the chance of a false alarm",
        legend: vec![("the network", BLUE), ("the node's own sensor", ORANGE), ("limit: |log α| / (q + I)", BLACK)],
        x: Axis { label: "|log α|", ticks: vec![0.0, 10.0, 20.0, 30.0] },
        y: Axis { label: "delay in steps", ticks: vec![0.0, 10.0, 20.0, 30.0, 40.0, 50.0] },
        panels: sets.into_iter().zip(lines).map(panel).collect(),
    })
}

fn convergence(star: &Definition) -> Result<Figure> {
    Ok(Figure {
        title: "Distance from e once every node has changed",
        legend: vec![
            ("‖Q − e‖ on 5 paths", BLUE),
            ("their bounds, Π L θ*", ORANGE),
            ("the theorem's bound, ε = 0.3", BLACK),
        ],
        x: steps("steps since the changes"),
        y: Axis { label: "log₁₀ of the ℓ1 distance", ticks: vec![-80.0, -60.0, -40.0, -20.0, 0.0, 20.0] },
        panels: vec![distances(star, 1.0)?, distances(star, 3.0)?],
    })
}

/// With the sensors' means `shift` apart.
fn distances(star: &Definition, shift: f64) -> Result<Panel> {
    let mut star = star.clone();
    star.sensors.values_mut().for_each(|sensor| sensor.before = Some(Distribution::Gaussian { mean: shift, sd: 1.0 }));
    let (graph, mut start) = (Layout::of(&star).graph, Experiment::new(&star, DEFAULT_SHIFT, SEED)?);
    let (theorem, rivals) = (Theorem::of(&star, &graph, &start.filter), Rivals::new(&graph));
    let information = theorem.information.ok_or("the star's sensors have known distributions")?;

    // Q_0 is the prior after one step, so that Q_0(e) > 0.
    let nodes: Vec<_> = (0..graph.priors.len() as u32).map(NodeId).collect();
    nodes.iter().for_each(|&node| start.simulator.set_changed(node, true));
    start.filter.step(&nodes.iter().map(|&node| (node, 1.0)).collect::<Vec<_>>(), &[], None);
    let (log_start, log_lipschitz) = ((2.0 / start.filter.all(&nodes) - 2.0).ln(), theorem.lipschitz.exact.ln());

    let point = |step: u32, log: f64| (f64::from(step), log / std::f64::consts::LN_10);
    let mut lines = Vec::new();
    for _ in 0..5 {
        let (mut experiment, mut log_bound) = (start.fork(), log_start);
        let (mut path, mut bound) = (Vec::new(), Vec::new());
        for step in 0..=STEPS {
            path.push(point(step, experiment.distance_from_all_changed().ln()));
            bound.push(point(step, log_bound));
            experiment.observe();
            log_bound += log_lipschitz + rivals.log_theta_star(experiment.evidence.iter().copied());
        }
        lines.extend([(0, path), (1, bound)]);
    }
    let bound = |step| point(step, log_start + f64::from(step) * (log_lipschitz - information + SLACK));
    lines.extend(theorem.applies.then(|| (2, vec![bound(0), bound(STEPS)])));
    let verdict = if theorem.applies { "the theorem applies" } else { "the theorem promises nothing" };
    Ok(Panel { title: format!("shift of {shift} sd, I* = {information:.2}: {verdict}"), lines })
}
