//! What must hold over any interleaving of faults, edits, mutes, closings, gaps and restarts.

use rand::RngExt;
use rand::seq::IndexedRandom;

use super::*;

const SENSORS: [&str; 7] = ["lone", "p/a", "p/b", "p/c", "q/limited", "q/other", "edge"];
const NETWORKS: [&str; 3] = [
    "nodes = { p = {}, q = {} }\nrules = [{ sensors = '*/limited', limits = { max = 50 } }]",
    "nodes = { r = {}, q = {}, p = {} }\nrules = [{ sensors = '*/limited', limits = { max = 50 }, min_change = 2 }]",
    "nodes = { q = {}, p = {} }\ngroups.g.any = ['p', 'q']\nrules = [{ sensors = '*/limited', limits = { max = 50 } }]",
];
/// Readings that are ample to see a large fault, or its end.
const AMPLE: u32 = 40;
const SEEDS: u64 = 40;

fn network(index: usize) -> String {
    format!("discover = true\nsensors.edge.nodes = ['p', 'q']\n{}", NETWORKS[index])
}

/// What is really going on with a sensor. Its normal level is 0.
#[derive(Clone, Copy, Default)]
struct Truth {
    level: f64,
    /// Readings at that level.
    age: u32,
    /// A person has closed its alarm since it was last healthy.
    is_closed: bool,
    away_until: i64,
    least: f64,
    greatest: f64,
}

struct World {
    net: Timeline,
    truths: [Truth; SENSORS.len()],
    muted_until: i64,
}

impl World {
    fn disturb(&mut self, second: i64) {
        let net = &mut self.net;
        let (truth, open) = (&mut self.truths[net.rng.random_range(0..SENSORS.len())], net.open());
        match net.rng.random_range(0..600) {
            // A sensor's normal is what it read just before a fault, so it is left to read that for a while.
            0..6 if truth.level != 0.0 || truth.age > 3 * AMPLE => {
                // Large, that is, beside all that the sensor has read.
                let size = 30.0 + 2.0 * truth.greatest.max(-truth.least);
                (truth.level, truth.age) = (if net.rng.random() { size } else { -size }, 0);
            }
            6 if truth.level != 0.0 => (truth.level, truth.age) = (0.7 * truth.level + 10f64.copysign(truth.level), 0),
            7..12 if truth.level != 0.0 => (truth.level, truth.age) = (0.0, 0),
            12..14 => truth.away_until = second + net.rng.random_range(1..200),
            14 => {
                let index = net.rng.random_range(0..NETWORKS.len());
                net.edit(&network(index));
            }
            15 => {
                self.muted_until = self.muted_until.max(second + 80);
                let nodes = *[&[][..], &["p"], &["lone", "q"]].choose(&mut net.rng).unwrap();
                net.mute(nodes, second..second + 80);
            }
            16 if !open.is_empty() => {
                let id = open.choose(&mut net.rng).unwrap().id.clone();
                let had: Vec<_> =
                    SENSORS.map(|name| net.detector.alarms.on_sensor(id_of(net, name))[0].is_some()).into();
                net.close(&id, second);
                for ((name, truth), had) in SENSORS.iter().zip(&mut self.truths).zip(had) {
                    // Closing also accepts what is only beginning to show beside it.
                    let has = net.detector.alarms.on_sensor(id_of(net, name))[0].is_some();
                    truth.is_closed |= !has && (had || truth.level != 0.0);
                }
            }
            17..19 => {
                net.detector = restored(&net.detector);
                net.apply(Entry::Resume { now: at(second) });
            }
            _ => {}
        }
    }

    fn read(&mut self, second: i64) {
        let mut readings = Vec::new();
        for (name, truth) in SENSORS.iter().zip(&mut self.truths).filter(|(_, truth)| truth.away_until <= second) {
            let value = truth.level + self.net.draw();
            (truth.least, truth.greatest, truth.age) =
                (truth.least.min(value), truth.greatest.max(value), truth.age + 1);
            truth.is_closed &= truth.level != 0.0 || truth.age < AMPLE;
            readings.push((*name, value));
        }
        self.net.send(second, &readings);
        self.net.wait(second..second + 1);
    }
}

fn id_of(net: &Timeline, name: &str) -> facts::SensorId {
    net.detector.topology.sensors().find(name).unwrap()
}

#[test]
fn a_lasting_fault_has_an_open_alarm_a_healthy_stream_has_none_and_quoted_values_were_read() {
    let mut faulty_seconds = 0;
    for seed in 0..SEEDS {
        let net = Timeline { rng: Xoshiro256PlusPlus::seed_from_u64(seed), ..Timeline::new(&network(0)) };
        let mut world = World { net, truths: Default::default(), muted_until: 0 };
        for second in 0..2600 {
            match second {
                300..2100 => world.disturb(second),
                2100 => world.truths.iter_mut().for_each(|truth| truth.level = 0.0),
                _ => {}
            }
            world.read(second);
            for (name, truth) in SENSORS.iter().zip(world.truths) {
                if truth.level != 0.0 && truth.age >= AMPLE && !truth.is_closed && second > world.muted_until {
                    faulty_seconds += 1;
                    let [alarm, _] = world.net.detector.alarms.on_sensor(id_of(&world.net, name));
                    assert!(alarm.is_some(), "seed {seed}, second {second}: {name}\n{}", world.net.about(name));
                }
            }
        }
        // A false alarm that begins afterwards is a matter of the sensor's accuracy.
        let mut open = world.net.open();
        open.retain(|alarm| alarm.changed_at < at(2100 + i64::from(AMPLE)));
        assert!(open.is_empty(), "seed {seed}: {open:?}\n{}", world.net.about(&open[0].sensors[0].name));
        for moved in world.net.events.iter().flat_map(|alarm| &alarm.sensors).filter(|moved| !moved.is_of_spread()) {
            let truth = world.truths[SENSORS.iter().position(|name| *name == moved.name).unwrap()];
            let was_read = |value: &f64| (truth.least..=truth.greatest).contains(value);
            assert!(moved.before.iter().chain(&moved.after).all(was_read), "seed {seed}: {moved:?}");
        }
    }
    assert!(faulty_seconds > 1000 * SEEDS, "{faulty_seconds}");
}
