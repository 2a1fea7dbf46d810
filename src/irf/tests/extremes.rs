use super::oracle::compare;
use super::*;

#[test]
fn no_evidence_makes_a_probability_that_is_not_one() {
    let sizes = [0.0, 1e-300, 0.5, 3.0, 40.0, 200.0, 1e4, f64::MAX, f64::INFINITY, f64::NAN];
    let priors = [(0.0, 0.0), (1e-300, 0.0), (1e-9, 0.0), (0.01, 0.0), (0.999_999, 0.0), (1e-9, 0.9), (0.3, 0.3)];
    for seed in 0..40 {
        let rng = &mut rng(seed);
        let nodes = rng.random_range(1..8);
        let mut graph = graph(nodes, 0.0, &tangle(nodes, rng));
        for prior in &mut graph.priors {
            (prior.change, prior.recovery) = priors[rng.random_range(0..priors.len())];
        }
        let mut observations = stream(&graph, 60, 0.6, 1.0, rng);
        for Observation { ages, evidence } in &mut observations {
            ages.iter_mut().for_each(|(_, steps)| *steps = [1e-12, 1.0, 1.0, 100.0][rng.random_range(0..4)]);
            evidence.iter_mut().for_each(|(_, x)| *x = sizes[rng.random_range(0..sizes.len())].copysign(*x));
        }
        let everything = ids(&(0..nodes).collect::<Vec<_>>());
        for inference in SOLVERS {
            let mut filter = filter(&graph, inference);
            for observation in &observations {
                observation.feed(&mut filter);
                if rng.random_bool(0.1) {
                    filter.rearm(NodeId(rng.random_range(0..nodes)));
                }
                let mut all = probabilities(&filter, &graph);
                all.extend([filter.any(&everything), filter.all(&everything)]);
                assert!(all.iter().all(|p| (0.0..=1.0).contains(p)), "seed {seed}, {inference:?}: {all:?}");
                assert!(everything.iter().all(|&node| filter.odds(node).is_normal()), "seed {seed}, {inference:?}");
            }
            assert!(filter.most_probable(3).iter().all(|(_, p)| (0.0..=1.0).contains(p)));
        }
    }
}

#[test]
fn a_wild_reading_is_outweighed_and_leaves_the_neighbours_innocent() {
    let graph = graph(4, 1e-3, &[vec![0, 1], vec![1, 2, 3]]);
    for inference in SOLVERS {
        let mut filter = filter(&graph, inference);
        Observation::of(&graph, &[(0, 1e4), (4, 0.0), (5, 0.0)]).feed(&mut filter);
        assert_eq!(filter.node(NodeId(0)), 1.0);
        for _ in 0..8 {
            Observation::of(&graph, &[(0, -50.0), (4, 0.0), (5, 0.0)]).feed(&mut filter);
            assert!((1..4).all(|node| filter.node(NodeId(node)) < 0.03), "{inference:?}");
        }
        assert!(filter.node(NodeId(0)) < 1e-20, "{inference:?}");
    }
}

#[test]
fn evidence_too_strong_for_one_sweep_is_still_exact() {
    let graph = graph(3, 0.01, &[vec![0, 1], vec![1, 2]]);
    let observation = Observation::of(&graph, &[(0, -300.0), (1, -301.0), (2, -250.0), (3, 303.0), (4, 1.0)]);
    compare(&graph, Inference::Exact, Inference::Exact, &[observation], 1e-10);
}

#[test]
fn sharp_sensors_and_rare_changes_are_tracked() {
    let rng = &mut rng(1);
    let nested = graph(6, 1e-9, &[vec![0, 1], vec![0, 1, 2], vec![2, 3, 4, 5]]);
    let observations = stream(&nested, 400, 1.0, 6.0, rng);
    compare(&nested, Inference::Exact, Inference::Exact, &observations, 1e-10);
    compare(&nested, Inference::Pairwise, Inference::Exact, &observations, 0.01);
}
