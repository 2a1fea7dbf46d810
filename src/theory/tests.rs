use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use super::source::Source;
use super::*;
use crate::irf::{Filter, Graph, Inference, NodeId, Prior};
use crate::network::{Definition, Layout, Sensor};
use crate::observation::Time;
use crate::sensor::Distribution::{self, *};

/// The paper's star, with its sensors' means `shift` apart.
fn star(shift: f64) -> Definition {
    let mut star = Definition::from_toml(include_str!("../../examples/star.toml")).unwrap();
    star.sensors.values_mut().for_each(|sensor| sensor.before = Some(Gaussian { mean: shift, sd: 1.0 }));
    star
}

/// Nodes named by their numbers, a sensor with `keys` on each set, and the network's own `settings`.
fn network(nodes: usize, sets: &[Vec<usize>], keys: Value, mut settings: Value) -> Definition {
    let sensor = |(i, set): (usize, &Vec<usize>)| {
        let mut sensor = keys.clone();
        sensor["nodes"] = set.iter().map(usize::to_string).collect();
        (format!("s{i}"), sensor)
    };
    settings["name"] = "test".into();
    settings["nodes"] = (0..nodes).map(|node| (node.to_string(), json!({}))).collect();
    settings["sensors"] = sets.iter().enumerate().map(sensor).collect();
    Definition::from_json(&settings.to_string()).unwrap()
}

fn shifted(shift: f64) -> Value {
    json!({"before": Gaussian { mean: 0.0, sd: 1.0 }, "after": Gaussian { mean: shift, sd: 1.0 }})
}

fn plan(definition: &Definition, runs: u64) -> Plan {
    Plan::of(definition, Settings { runs: Some(runs), ..Settings::default() }, |_| ()).unwrap()
}

fn theorem(definition: &Definition) -> Theorem {
    let graph = Layout::of(definition).graph;
    Theorem::of(definition, &graph, &Filter::new(&graph, definition.inference(), usize::MAX).unwrap())
}

#[track_caller]
fn assert_near(found: Option<f64>, expected: f64, tolerance: f64) {
    assert!(found.is_some_and(|found| (found - expected).abs() <= tolerance), "{found:?} is not near {expected}");
}

#[test]
fn the_star_has_its_known_delays_and_slopes() {
    let table = [
        ("a", [7.4, 25.4, 48.0], 1.652),
        ("hub", [6.3, 22.6, 44.5], 1.652),
        ("a-or-hub", [3.8, 11.4, 19.9], 0.585),
        ("a-or-c", [5.7, 16.7, 28.2], 0.826),
    ];
    for (column, alpha) in [1e-2, 1e-7, 1e-13].into_iter().enumerate() {
        let plan = plan(&Definition { alarm_threshold: Some(1.0 - alpha), ..star(1.0) }, 600);
        for (name, delays, slope) in table {
            let outlook = plan.nodes.get(name).unwrap_or_else(|| &plan.groups[name]);
            assert_near(outlook.delay, delays[column], 4.0 * outlook.delay_error.unwrap());
            assert_near(outlook.delay_slope, slope, 5e-4);
            assert_near(outlook.false_alarm_probability, alpha / 2.0, alpha / 2.0);
        }
        assert!(plan.nodes["hub"].delay < plan.nodes["hub"].delay_alone);
    }
}

#[test]
fn the_theorem_applies_to_the_star_once_its_shift_is_large() {
    for (shift, information) in [(1.0, -0.80), (2.0, -0.15), (3.0, 1.39), (4.0, 3.88)] {
        let theorem = theorem(&star(shift));
        assert_near(theorem.information, information, 0.03);
        assert_near(Some(theorem.lipschitz.exact), 0.9999, 1e-12);
        assert_eq!(theorem.applies, information > 0.0);
    }
}

#[test]
fn each_broken_condition_is_named() {
    let lone = |keys| network(1, &[vec![0]], keys, json!({}));
    for (definition, obstacle) in [
        (Definition { recovery_probability: Some(0.1), ..star(4.0) }, "recover"),
        (Definition { inference: Some(Inference::MeanField), ..star(4.0) }, "mean-field"),
        (Definition { inference: Some(Inference::Pairwise), ..star(4.0) }, "pairwise"),
        (lone(json!({})), "`before` and `after`"),
        (lone(json!({"before": Exponential { rate: 9.0 }, "after": Exponential { rate: 1.0 }})), "tails"),
    ] {
        let theorem = theorem(&definition);
        assert!(!theorem.applies && matches!(theorem.obstacles[..], [why] if why.contains(obstacle)), "{theorem:?}");
    }
}

/// `‖Q_n − e‖₁ ≤ 2 (1 − Q_0(e)) / Q_0(e) · Π L θ*_k`, whether or not the nodes have really changed.
#[test]
fn the_bound_holds_on_every_path() {
    for seed in 0..100 {
        let star = Definition { change_probability: Some([0.1, 0.6][seed % 2]), ..star(0.5 + (seed % 4) as f64) };
        let (graph, nodes) = (Layout::of(&star).graph, [0, 1, 2, 3].map(NodeId));
        let (lipschitz, rivals) = (Lipschitz::of(&graph).exact, Rivals::new(&graph));
        let mut experiment = Experiment::new(&star, DEFAULT_SHIFT, seed as u64).unwrap();
        nodes.iter().for_each(|&node| experiment.simulator.set_changed(node, seed % 5 > 0));
        experiment.observe();
        let mut bound = experiment.distance_from_all_changed() / experiment.filter.all(&nodes);
        for _ in 0..15 {
            experiment.simulator.evolve();
            experiment.observe();
            bound *= lipschitz * rivals.log_theta_star(experiment.evidence.iter().copied()).exp();
            assert!(experiment.distance_from_all_changed() <= bound * (1.0 + 1e-9) + 1e-90, "seed {seed}");
        }
    }
}

#[test]
fn no_two_distributions_move_apart_faster_than_the_lipschitz_constants() {
    let priors = [0.9, 0.5, 0.8].map(|change| Prior { change, recovery: 0.0 });
    let constants = Lipschitz::of(&Graph { priors: priors.to_vec(), ..Graph::default() });
    let product = |changed: [f64; 3]| -> [f64; 8] {
        std::array::from_fn(|z| (0..3).map(|j| if z >> j & 1 == 1 { changed[j] } else { 1.0 - changed[j] }).product())
    };
    let row = |from: usize| product([0, 1, 2].map(|j| if from >> j & 1 == 1 { 1.0 } else { priors[j].change }));
    let exact = |q: [f64; 8]| std::array::from_fn(|to| (0..8).map(|from| q[from] * row(from)[to]).sum());
    let marginals = |q: [f64; 8]| [0, 1, 2].map(|j| (0..8).filter(|z| z >> j & 1 == 1).map(|z| q[z]).sum());
    let mean_field = |q| product(marginals(exact(q)));
    let distance = |p: [f64; 8], q: [f64; 8]| p.iter().zip(q).map(|(p, q)| (p - q).abs()).sum::<f64>();

    let (none, all) = (product([0.0; 3]), product([1.0; 3]));
    assert_near(Some(distance(exact(none), exact(all)) / 2.0), constants.exact, 1e-15);
    assert_near(constants.mean_field, 0.8, 1e-15);
    let mut rng = Rng::seed_from_u64(1);
    for _ in 0..2000 {
        let weights = [(); 2].map(|()| [(); 8].map(|()| rng.random::<f64>().powi(12)));
        let [p, q] = weights.map(|weights| weights.map(|weight| weight / weights.iter().sum::<f64>()));
        assert!(distance(exact(p), exact(q)) <= constants.exact * distance(p, q) + 1e-15);
        assert!(
            Some(distance(mean_field(p), mean_field(q))) <= constants.mean_field.map(|l| l * distance(p, q) + 1e-15)
        );
    }

    let matrix = Some(([0, 1, 2].map(NodeId).to_vec(), (0..8).flat_map(row).collect()));
    let as_matrix = Lipschitz::of(&Graph { priors: priors.to_vec(), factors: Vec::new(), transition: matrix });
    assert_near(Some(as_matrix.exact), constants.exact, 1e-15);
}

#[test]
fn divergences_are_the_means_of_the_ratios_drawn() {
    let (unit, heavy) = (Gaussian { mean: 0.0, sd: 1.0 }, StudentT { mean: 1.0, scale: 2.0, dof: 6.0 });
    let pairs: [[Distribution; 2]; 6] = [
        [unit, Gaussian { mean: 1.0, sd: 1.5 }],
        [heavy, unit],
        [StudentT { mean: 0.0, scale: 1.0, dof: 3.0 }, heavy],
        [Poisson { rate: 3.0 }, Poisson { rate: 5.0 }],
        [Exponential { rate: 1.0 }, Exponential { rate: 0.4 }],
        [Bernoulli { p: 0.1 }, Bernoulli { p: 0.5 }],
    ];
    let mut rng = Rng::seed_from_u64(1);
    for [before, after] in pairs {
        let source = Source::new(&Sensor { before: Some(before), after: Some(after), ..Sensor::default() }, 0.0);
        let mean = (0..50_000).map(|_| source.log_ratio(source.draw(true, &mut rng))).sum::<f64>() / 50_000.0;
        assert_near(Some(source.divergence()), mean, 0.03);
    }
}

#[test]
fn nodes_that_share_all_their_sensors_are_alarmed_but_never_located() {
    let plan = plan(&network(4, &[vec![0, 1], vec![2]], shifted(3.0), json!({})), 32);
    assert_eq!((&plan.indistinguishable, &plan.unwatched), (&vec![vec!["0".into(), "1".into()]], &vec!["3".into()]));
    let (twin, lone) = (&plan.nodes["0"], &plan.nodes["2"]);
    assert_eq!((twin.delay, twin.found, twin.planted), (None, Some(0.0), true));
    assert_near(twin.alarm_delay, 3.0, 1.5);
    assert_near(lone.delay, 3.0, 1.0);
    assert_eq!(plan.nodes["3"], Outlook::default());
}

#[test]
fn a_long_chain_is_planned_from_a_few_neighbourhoods() {
    let sets: Vec<_> = (0..300).map(|node| vec![node]).chain((1..300).map(|node| vec![node - 1, node])).collect();
    let plan = plan(&network(300, &sets, shifted(2.0), json!({})), 8);
    let middle = &plan.nodes["150"];
    assert!(middle.neighbourhood_only && middle.delay < middle.delay_alone && plan.theorem.information_is_lower_bound);
    assert_eq!(middle, &plan.nodes["160"]);
}

#[test]
fn learned_sensors_are_planned_through_the_detector() {
    let definition = network(2, &[vec![0], vec![1], vec![0, 1]], json!({"direction": "down"}), json!({}));
    let plan = Plan::of(&definition, Settings { runs: Some(8), shift: 8.0 }, |_| ()).unwrap();
    let outlook = &plan.nodes["0"];
    assert!(outlook.delay.is_some_and(|delay| delay < 100.0), "{outlook:?}");
    assert_eq!((outlook.delay_slope, outlook.false_alarm_probability, plan.theorem.information), (None, None, None));
}

#[test]
fn a_matrix_moves_the_simulated_nodes_together() {
    let matrix = [[0.9, 0.0, 0.0, 0.1], [1.0, 0.0, 0.0, 0.0], [1.0, 0.0, 0.0, 0.0], [0.3, 0.0, 0.0, 0.7]];
    let settings = json!({"transition": {"nodes": ["1", "0"], "matrix": matrix}});
    let definition = network(2, &[vec![0], vec![1]], shifted(3.0), settings);
    let (mut simulator, mut changed_steps) = (Simulator::new(&definition, DEFAULT_SHIFT, 1), 0);
    for _ in 0..10_000 {
        simulator.evolve();
        assert_eq!(simulator.changed()[0], simulator.changed()[1]);
        changed_steps += u32::from(simulator.changed()[0]);
    }
    assert_near(Some(f64::from(changed_steps)), 2500.0, 300.0);
    assert_near(plan(&definition, 200).nodes["0"].delay, 0.3, 0.3);
}

#[test]
fn a_simulated_counter_rises_and_a_limited_sensor_stays_inside() {
    let readings = |keys| {
        let mut simulator = Simulator::new(&network(1, &[vec![0]], keys, json!({})), DEFAULT_SHIFT, 1);
        let mut batch = simulator.batch();
        (0..100).for_each(|step| simulator.observe(&mut batch, Time(step)));
        batch.readings().iter().map(|reading| reading.value).collect::<Vec<_>>()
    };
    assert!(readings(json!({"counter": true})).is_sorted());
    assert!(readings(json!({"limits": {"min": 50}})).iter().all(|&value| value > 50.0));
}
