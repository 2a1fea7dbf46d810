//! Sensors that others explain, whether the user has said so or not.

use super::*;

impl Timeline {
    /// Three probes in air that wanders far. `fault` is added to the second, and each reports by itself.
    fn probes(&mut self, seconds: Range<i64>, fault: impl Fn(i64) -> f64) {
        for second in seconds {
            let air = 20.0 + 4.0 * (second as f64 / 7.0).sin() + 2.0 * self.draw();
            for (name, error) in [("m/a", 0.0), ("m/b", fault(second)), ("m/c", 0.0)] {
                let reading = air + error + 0.05 * self.draw();
                self.send(second, &[(name, reading)]);
            }
        }
    }

    /// A pump that changes speed every 30 s, or stops, and draws `wear` times too much at its lowest.
    fn pump(&mut self, seconds: Range<i64>, wear: f64) {
        for second in seconds {
            let speed = [0.6, 1.0, 0.0, 0.8][second as usize / 30 % 4];
            let flow = speed * (100.0 + self.draw());
            let kw = speed * speed * speed * (30.0 + 0.3 * self.draw()) * if speed == 0.6 { wear } else { 1.0 };
            self.send(second, &[("p/kw", kw)]);
            self.send(second, &[("p/flow", flow)]);
        }
    }

    fn warnings(&self) -> Vec<Alarm> {
        self.alarms().into_iter().filter(|alarm| alarm.warned_at.is_some()).collect()
    }
}

const PUMP: &str = "rules = [{ sensors = '*/kw', explained_by = ['flow'] }, { sensors = '*', watch = false }]";

#[test]
fn a_probe_that_leaves_its_twins_is_named_until_it_is_back() {
    let mut net = Timeline::new("");
    net.probes(0..1500, |_| 0.0);
    net.edit("alarm_threshold = 0.995\nsensors.first.nodes = ['other']\nnodes.other = {}\ndiscover = true");
    net.probes(1500..1800, |second| (second - 1500) as f64 / 300.0);
    let [alarm] = &net.warnings()[..] else { panic!("{:?}", net.story()) };
    assert!(alarm.summary.contains("above what m/a and m/c explain") && names(alarm) == ["m/b"], "{}", alarm.summary);
    assert_eq!(alarm.outcome, None);
    net.probes(1800..2100, |_| 0.0);
    assert_eq!(net.warnings().iter().map(|it| it.outcome).collect::<Vec<_>>(), [Some(Outcome::Recovered)]);
    net.probes(2100..2120, |_| -1.0);
    assert_eq!(net.warnings().len(), 2);
}

#[test]
fn a_loose_contact_is_one_warning_and_glitches_that_were_always_there_are_none() {
    let glitch = |second: i64, every: i64| f64::from(second % every == 0) * 2.0;
    let mut net = Timeline::new("");
    net.probes(0..2000, |second| glitch(second, 300));
    assert_eq!(net.warnings(), []);
    net.probes(2000..2600, |second| glitch(second, 9));
    let [alarm] = &net.warnings()[..] else { panic!("{:?}", net.story()) };
    assert!(names(alarm) == ["m/b"] && alarm.outcome.is_none(), "{}", alarm.summary);
    net.probes(2600..2800, |_| 0.0);
    assert_eq!(net.warnings().iter().map(|it| it.outcome).collect::<Vec<_>>(), [Some(Outcome::Recovered)]);

    let mut net = Timeline::new("");
    net.probes(0..4000, |second| glitch(second, 9));
    assert_eq!(net.warnings(), []);
}

#[test]
fn a_leak_shows_against_meters_on_nodes_that_nothing_links() {
    let names: Vec<_> = (0..40).map(|index| format!("n{}/s{index}", index / 2)).collect();
    let mut net = Timeline::new("");
    for second in 0..2100 {
        let mut readings: Vec<_> = names.iter().map(|name| (name.as_str(), 10.0 + net.draw())).collect();
        let leak = 0.7 * f64::from(second >= 2000);
        readings[0].1 = readings[11].1 + readings[24].1 + readings[37].1 + 0.05 * net.draw() + leak;
        net.send(second, &readings);
    }
    let [alarm] = &net.warnings()[..] else { panic!("{:?}", net.story()) };
    assert!(alarm.raised_at > at(2000) && alarm.sensors[0].inputs.len() >= 3, "{}", alarm.summary);
    assert!(["n0/s0", "n5/s11", "n12/s24", "n18/s37"].iter().all(|name| alarm.summary.contains(name)), "{alarm:?}");
}

#[test]
fn closing_the_alarm_makes_the_new_relation_normal() {
    let mut net = Timeline::new("");
    net.probes(0..1520, |second| f64::from(second >= 1500));
    net.close(&net.warnings()[0].id, 1520);
    net.probes(1520..3200, |_| 1.0);
    assert_eq!(net.warnings().len(), 1);
    net.probes(3200..3220, |_| 2.0);
    assert_eq!(net.warnings().iter().map(names).collect::<Vec<_>>(), [["m/b"]; 2]);
}

#[test]
fn settings_apply_to_a_departure() {
    let rule = |keys| format!("rules = [{{ sensors = '*', {keys} }}]");
    for toml in [rule("direction = 'down'"), rule("min_change = '20%'"), rule("for = '1m'"), "relations = false".into()]
    {
        let mut net = Timeline::new(&toml);
        net.probes(0..1540, |second| f64::from(second >= 1500));
        assert_eq!(net.warnings(), [], "{toml}");
    }
}

#[test]
fn sensors_that_only_wander_together_earn_no_relation() {
    let (mut net, mut levels) = (Timeline::new(""), [0.0; 6]);
    for second in 0..2500 {
        levels.iter_mut().for_each(|level| *level += 0.05 + net.draw());
        let readings: Vec<_> = ["m/a", "m/b", "m/c", "m/d", "m/e", "m/f"].into_iter().zip(levels).collect();
        net.send(second, &readings);
    }
    assert!(net.events.iter().flat_map(|alarm| &alarm.sensors).all(|sensor| sensor.inputs.is_empty()));
}

#[test]
fn a_restart_changes_nothing_and_the_memory_is_counted() {
    let run = |restarts: bool| {
        let mut net = Timeline::new(&PUMP.replace("sensors = '*',", "sensors = 'p/*',"));
        for start in (0..1700).step_by(100) {
            net.probes(start..start + 100, |second| f64::from(second >= 1590));
            net.pump(start..start + 100, if start >= 1400 { 1.2 } else { 1.0 });
            net.detector = if restarts { restored(&net.detector) } else { net.detector };
        }
        assert!(net.warnings().len() >= 2 && net.detector.models.bytes() > 20_000);
        (net.events, net.detector.bytes())
    };
    assert_eq!(run(true), run(false));
}

#[test]
fn wear_at_one_speed_is_told_in_the_users_terms_and_never_becomes_normal() {
    let mut net = Timeline::new(PUMP);
    net.pump(0..2400, 1.0);
    assert_eq!(net.warnings(), []);
    net.pump(2400..2430, 1.15);
    let [alarm] = &net.warnings()[..] else { panic!("{:?}", net.story()) };
    let Movement { before: Some(before), after: Some(after), .. } = alarm.sensors[0] else { panic!() };
    assert!((before - 6.48).abs() < 0.1 && (after / before - 1.15).abs() < 0.03, "{}", alarm.summary);
    assert!(alarm.summary.contains("% above what p/flow explains ("), "{}", alarm.summary);
    net.pump(2430..6030, 1.15);
    let open = net.open();
    assert!(open.iter().any(|alarm| alarm.severity >= Severity::Warning), "{:?}", net.story());
}

#[test]
fn a_new_operating_point_is_learned_in_silence() {
    let mut net = Timeline::new(PUMP);
    net.pump(0..1200, 1.0);
    for second in 1200..1600 {
        let readings =
            [("p/flow", 130.0 + net.draw()), ("p/kw", if second < 1580 { 50.0 } else { 58.0 } + 0.5 * net.draw())];
        net.send(second, &readings);
    }
    assert_eq!(net.warnings().iter().map(|alarm| alarm.changed_at).collect::<Vec<_>>(), [at(1580)]);
}
