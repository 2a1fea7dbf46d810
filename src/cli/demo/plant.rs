//! A simulated cooling loop whose parts break in turn and are repaired.
//!
//! The detector is told only which parts each sensor watches. It learns the rest from the readings.

use std::time::Duration;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;

use crate::network::{Definition, Sensor, Silence};
use crate::observation::{Batch, Time};

pub const NAME: &str = "cooling-loop";
/// Fast enough for the charts to move while one watches.
pub const STEP: Duration = Duration::from_millis(250);
/// Five minutes of normal running, so that the sensors have learned before anyone looks.
const HISTORY_STEPS: u32 = 1200;
const FIRST_FAULT_STEP: u64 = 10;
/// Half a minute: time to open the dashboard and look around.
const BROKEN_STEPS: u64 = 120;
const CALM_STEPS: u64 = 60;
/// The share of its noise that a sensor keeps from one reading to the next.
const NOISE_MEMORY: f64 = 0.3;

struct Gauge {
    name: &'static str,
    nodes: &'static [&'static str],
    normal: f64,
    noise: f64,
}

const fn gauge(name: &'static str, nodes: &'static [&'static str], normal: f64, noise: f64) -> Gauge {
    Gauge { name, nodes, normal, noise }
}

/// The valve has no sensor of its own: its faults are located from the pipes on either side.
const GAUGES: [Gauge; 16] = [
    gauge("reservoir level (m)", &["reservoir"], 3.4, 0.02),
    gauge("filter pressure drop (kPa)", &["filter"], 18.0, 0.5),
    gauge("pump-a vibration (mm/s)", &["pump-a"], 2.1, 0.14),
    gauge("pump-a current (A)", &["pump-a"], 14.2, 0.16),
    gauge("pump-b vibration (mm/s)", &["pump-b"], 1.8, 0.12),
    gauge("pump-b current (A)", &["pump-b"], 13.9, 0.16),
    gauge("chiller power (kW)", &["chiller"], 86.0, 0.9),
    gauge("tower fan (rpm)", &["tower"], 740.0, 5.0),
    gauge("intake (m³/h)", &["reservoir", "filter"], 96.0, 0.8),
    gauge("suction A (kPa)", &["filter", "pump-a"], 142.0, 1.1),
    gauge("suction B (kPa)", &["filter", "pump-b"], 140.0, 1.1),
    gauge("flow A (m³/h)", &["pump-a", "chiller"], 48.5, 0.6),
    gauge("flow B (m³/h)", &["pump-b", "chiller"], 47.5, 0.6),
    gauge("outlet (kPa)", &["chiller", "valve"], 310.0, 2.4),
    gauge("riser (m³/h)", &["valve", "tower"], 95.0, 0.9),
    gauge("return (°C)", &["tower", "reservoir"], 24.6, 0.15),
];

pub struct Fault {
    pub node: &'static str,
    pub cause: &'static str,
    /// The sensors that it moves, and where to.
    levels: &'static [(&'static str, f64)],
}

const FAULTS: [Fault; 4] = [
    Fault {
        node: "pump-a",
        cause: "a bearing wears",
        levels: &[("pump-a vibration (mm/s)", 3.4), ("pump-a current (A)", 15.4), ("flow A (m³/h)", 43.5)],
    },
    Fault { node: "valve", cause: "it sticks half shut", levels: &[("outlet (kPa)", 334.0), ("riser (m³/h)", 86.0)] },
    Fault {
        node: "filter",
        cause: "it clogs",
        levels: &[("filter pressure drop (kPa)", 23.0), ("suction A (kPa)", 134.0), ("suction B (kPa)", 132.0)],
    },
    Fault {
        node: "tower",
        cause: "its spray nozzles clog",
        levels: &[("tower fan (rpm)", 790.0), ("return (°C)", 25.8), ("riser (m³/h)", 88.0)],
    },
];

pub fn definition() -> Definition {
    // A laptop that has slept is no incident.
    let mut definition = Definition { silent_after: Some(Silence::Never), ..Definition::named(NAME) };
    for gauge in &GAUGES {
        let nodes: Vec<String> = gauge.nodes.iter().map(|&node| node.into()).collect();
        definition.nodes.extend(nodes.iter().map(|node| (node.clone(), Default::default())));
        definition.sensors.insert(gauge.name.into(), Sensor { nodes, ..Sensor::default() });
    }
    definition
}

pub struct Plant {
    random: Xoshiro256PlusPlus,
    steps: u64,
    /// Each gauge's, in standard deviations.
    noises: [f64; GAUGES.len()],
}

impl Plant {
    pub fn new(seed: u64) -> Self {
        Self { random: Xoshiro256PlusPlus::seed_from_u64(seed), steps: 0, noises: [0.0; GAUGES.len()] }
    }

    /// Normal running up to `now`.
    pub fn history(&mut self, now: Time) -> Batch {
        self.read((1..=HISTORY_STEPS).rev().map(|ago| now.minus(STEP * ago)))
    }

    /// Runs for one more step.
    pub fn step(&mut self, now: Time) -> Batch {
        self.steps += 1;
        self.read([now])
    }

    /// What is broken now.
    pub fn fault(&self) -> Option<&'static Fault> {
        let (steps, period) = (self.steps.checked_sub(FIRST_FAULT_STEP)?, BROKEN_STEPS + CALM_STEPS);
        (steps % period < BROKEN_STEPS).then(|| &FAULTS[(steps / period) as usize % FAULTS.len()])
    }

    fn read(&mut self, times: impl IntoIterator<Item = Time>) -> Batch {
        let mut batch = Batch::default();
        let names = GAUGES.map(|gauge| batch.add_name(gauge.name));
        let moved = self.fault().map_or(&[][..], |fault| fault.levels);
        for time in times {
            for ((gauge, name), noise) in GAUGES.iter().zip(names).zip(&mut self.noises) {
                let level = moved.iter().find(|(name, _)| *name == gauge.name).map_or(gauge.normal, |&(_, to)| to);
                let fresh: f64 = self.random.sample(StandardNormal);
                *noise = NOISE_MEMORY * *noise + (1.0 - NOISE_MEMORY.powi(2)).sqrt() * fresh;
                batch.push(name, level + gauge.noise * *noise);
            }
            batch.finish(time.into());
        }
        batch
    }
}

#[cfg(test)]
mod tests {
    use indexmap::IndexMap;

    use super::*;
    use crate::detector::{Detector, Limits, Outcome};

    #[test]
    fn each_fault_is_one_alarm_that_is_soon_located_and_then_recovers() {
        const ROUNDS: usize = 2;
        const SOON: Duration = Duration::from_secs(5);
        for seed in 0..5 {
            let mut now = Time::from_seconds(1.8e9).unwrap();
            let (mut plant, mut detector) =
                (Plant::new(seed), Detector::new(definition(), Limits::default(), 0).unwrap());
            detector.observe(&plant.history(now), None, true);
            let (mut alarms, mut faults) = (IndexMap::new(), Vec::new());
            for _ in 0..(ROUNDS * FAULTS.len()) as u64 * (BROKEN_STEPS + CALM_STEPS) {
                now = now.plus(STEP);
                let was_sound = plant.fault().is_none();
                let (receipt, _) = detector.observe(&plant.step(now), None, false);
                faults.extend(plant.fault().filter(|_| was_sound).map(|fault| (fault.node, now)));
                alarms.extend(receipt.events.into_iter().map(|alarm| (alarm.id.clone(), alarm)));
            }
            assert_eq!(alarms.len(), faults.len(), "seed {seed}: {alarms:#?}");
            for (alarm, (node, broke_at)) in alarms.values().zip(faults) {
                assert_eq!(alarm.node.as_deref(), Some(node), "seed {seed}: {alarm:#?}");
                assert!(alarm.located_at.unwrap().since(broke_at) < SOON, "seed {seed}: {alarm:#?}");
                assert_eq!(alarm.outcome, Some(Outcome::Recovered), "seed {seed}: {alarm:#?}");
            }
        }
    }
}
