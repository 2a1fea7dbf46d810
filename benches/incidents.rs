//! CPU time to group a storm and rank its causes: ten alarms on each node of a dependency graph, which come in one
//! step or one in each. Smaller storms show whether the cost stays in proportion.

mod support;

use std::time::Duration;

use onset::detector::incidents::{Habit, Incidents, Readings, Series};
use onset::detector::{Alarm, Movement, Severity};
use onset::observation::Time;
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};
use support::cpu_seconds;

const SENSORS_A_NODE: usize = 10;
const DEPENDENCIES: usize = 3;
const NOW: Time = Time(23_000_000_000);

/// Every sensor has the 24 readings that a large network keeps, and has jumped at the last two.
struct Jumped(Vec<(Time, f64)>);

impl Readings for Jumped {
    fn on_node(&self, node: &str, visit: &mut dyn FnMut(Series)) -> bool {
        (0..SENSORS_A_NODE).for_each(|_| visit(Series { sensor: node, is_rate: false, readings: &self.0 }));
        true
    }

    fn habit(&self, _: &str) -> Option<Habit> {
        Some(Habit { pace: Duration::from_secs(1), is_learned: true })
    }
}

fn time(nodes: usize, alarms_a_step: usize) {
    let (mut rng, mut incidents) = (Xoshiro256PlusPlus::seed_from_u64(0), Incidents::default());
    // Each node depends on a few earlier ones, so all depend on the first. Its alarms come last.
    for node in (1..nodes).flat_map(|node| [node; DEPENDENCIES]) {
        incidents.add_dependency(&format!("n{node}"), &format!("n{}", rng.random_range(0..node)));
    }
    let reading =
        |second: i64| (Time(second * 1_000_000_000), rng.random::<f64>() + if second < 22 { 10.0 } else { 30.0 });
    let readings = Jumped((0..24).map(reading).collect());
    let alarm = |number: usize| Alarm {
        id: format!("bench-{}", number + 1),
        revision: 1,
        severity: Severity::Warning,
        changed_at: NOW,
        raised_at: NOW,
        node: Some(format!("n{}", nodes - 1 - number / SENSORS_A_NODE)),
        sensors: vec![Movement::default()],
        ..Alarm::default()
    };
    let (mut alarms, mut events) = ((0..nodes * SENSORS_A_NODE).map(alarm).collect::<Vec<_>>(), Vec::new());

    let start = cpu_seconds();
    alarms.chunks_mut(alarms_a_step).for_each(|step| incidents.step(step, NOW, &readings, &mut events));
    incidents.tick(NOW, &readings, &mut events);
    let (spent, last) = (cpu_seconds() - start, events.last().expect("a storm has events"));
    assert_eq!((last.alarm_count as usize, &*last.causes[0].node), (alarms.len(), "n0"));
    let (count, steps) = (alarms.len(), alarms.len().div_ceil(alarms_a_step));
    println!("{count:6} alarms on {nodes:5} nodes in {steps:6} steps: {:5.0} ms, {} events", spent * 1e3, events.len());
}

fn main() {
    for nodes in [100, 1000, 10_000] {
        time(nodes, usize::MAX);
        time(nodes, 1);
    }
}
