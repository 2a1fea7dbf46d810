use super::oracle::{Oracle, compare, mask};
use super::*;

#[test]
fn on_trees_they_match_their_projections() {
    let rng = &mut rng(1);
    let cases = [(2, 1.0, 0.0), (5, 0.3, 0.0), (7, 1.0, 0.0), (7, 0.2, 0.0), (6, 0.4, 0.05)];
    for ((nodes, share, recovery), change) in cases.into_iter().flat_map(|case| [(case, 0.02), (case, 1e-4)]) {
        let mut graph = graph(nodes, change, &tree(nodes, rng));
        graph.priors.iter_mut().step_by(2).for_each(|prior| prior.recovery = recovery);
        let observations = stream(&graph, 150, share, 1.0, rng);
        for inference in APPROXIMATIONS {
            compare(&graph, inference, inference, &observations, 1e-3);
        }
    }
}

/// No reading of the hub's own sensor moves it enough to be sent, so its edges must catch up by themselves.
#[test]
fn edges_catch_up_with_a_hub_that_aged_without_them() {
    let graph = graph(4, 1e-6, &[vec![0, 1], vec![0, 2], vec![0, 3]]);
    let quiet = std::iter::repeat_n(vec![(0, -0.05)], 5);
    let readings = [vec![(4, 2.0)], vec![(5, 1.0)]].into_iter().chain(quiet).chain([vec![(0, 12.0)], vec![(1, 12.0)]]);
    let observations: Vec<_> = readings.map(|evidence| Observation::of(&graph, &evidence)).collect();
    compare(&graph, Inference::Pairwise, Inference::Pairwise, &observations, 3e-4);
}

#[test]
fn a_reading_at_a_hub_updates_few_of_its_edges() {
    let leaves = 2000;
    let graph = graph(leaves + 1, 1e-3, &(1..=leaves).map(|leaf| vec![0, leaf]).collect::<Vec<_>>());
    for hub_has_changed in [false, true] {
        let (mut filter, rng, mut moved) = (filter(&graph, Inference::Auto), &mut rng(2), 0);
        for _ in 0..3 * leaves {
            let log_ratio = rng.sample::<f64, _>(StandardNormal) + if hub_has_changed { 0.5 } else { -0.5 };
            Observation::of(&graph, &[(leaves + rng.random_range(1..=leaves), log_ratio)]).feed(&mut filter);
            moved += filter.moved().len() as u32;
        }
        assert_eq!(filter.node(NodeId(0)) > 0.99, hub_has_changed);
        assert!(moved < 3 * leaves * 50, "{moved} moves");
    }
}

#[test]
fn wide_and_nested_sensors_stay_close_to_exact() {
    let nested = vec![vec![0, 1], vec![0, 1, 2, 3], (0..8).collect(), vec![4, 5, 6, 7]];
    let overlapping = vec![vec![0, 1, 2, 3], vec![2, 3, 4, 5, 6, 7]];
    for (sets, recovery) in [(vec![(0..8).collect()], 0.0), (nested.clone(), 0.0), (nested, 0.02), (overlapping, 0.0)] {
        let mut graph = graph(8, 0.005, &sets);
        graph.priors.iter_mut().for_each(|prior| prior.recovery = recovery);
        let (rng, mut errors) = (&mut rng(3), Vec::new());
        for share in [1.0, 0.3, 1.0, 0.3] {
            let (mut pairwise, mut exact) = (filter(&graph, Inference::Pairwise), filter(&graph, Inference::Exact));
            for observation in stream(&graph, 150, share, 1.0, rng) {
                observation.feed(&mut pairwise);
                observation.feed(&mut exact);
                let pairs = probabilities(&pairwise, &graph).into_iter().zip(probabilities(&exact, &graph));
                errors.extend(pairs.map(|(ours, theirs)| (ours - theirs).abs()));
            }
        }
        let mean = errors.iter().sum::<f64>() / errors.len() as f64;
        assert!(mean < 2e-3, "{sets:?}: mean error {mean}");
    }
}

/// One step from independence leaves nothing to project away, and helpers make these sets a tree.
#[test]
fn the_first_step_on_nested_sets_is_exact_for_groups_too() {
    let graph = graph(6, 0.1, &[vec![0, 1], vec![0, 1, 2, 3], vec![3, 4, 5]]);
    let observation = Observation::of(&graph, &[(0, 0.5), (6, 1.0), (7, 3.0), (8, -1.0), (4, 2.0)]);
    let (mut filter, mut oracle) = (filter(&graph, Inference::Pairwise), Oracle::new(&graph, Inference::Exact));
    observation.feed(&mut filter);
    oracle.observe(&observation);
    assert_within(&probabilities(&filter, &graph), &oracle.probabilities(), 3e-4);
    for group in [ids(&[0, 1]), ids(&[0, 1, 2]), ids(&[2, 3, 4]), ids(&[0, 1, 2, 3, 4, 5])] {
        let (any, all) = (|z| z & mask(&group) != 0, |z| z & mask(&group) == mask(&group));
        let expected = [oracle.probability(any), oracle.probability(all)];
        assert_within(&[filter.any(&group), filter.all(&group)], &expected, 3e-4);
    }
    for (changed, p) in filter.most_probable(4) {
        assert_within(&[p], &[oracle.q[mask(&changed)]], 3e-4);
    }
}

#[test]
fn only_mean_field_blames_both_ends_of_an_edge() {
    let graph = graph(2, 1e-3, &[vec![0, 1]]);
    let blame = |inference| {
        let mut filter = filter(&graph, inference);
        (0..50).for_each(|_| Observation::of(&graph, &[(2, 2.0)]).feed(&mut filter));
        assert_eq!(filter.crossed(0.99).factors.last(), Some(&FactorId(2)));
        filter.node(NodeId(0))
    };
    assert_within(&[blame(Inference::Pairwise)], &[blame(Inference::Exact)], 1e-9);
    assert!(blame(Inference::Exact) < 0.55 && blame(Inference::MeanField) > 0.9);
}
