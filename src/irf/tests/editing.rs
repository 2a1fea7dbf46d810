use super::oracle::Oracle;
use super::*;

fn nested() -> Graph {
    graph(8, 0.02, &[vec![0, 1], vec![0, 1, 2, 3], vec![3, 4], vec![4, 5, 6]])
}

#[test]
fn a_snapshot_changes_nothing() {
    let graph = nested();
    for inference in SOLVERS {
        let (mut unbroken, mut restored) = (filter(&graph, inference), filter(&graph, inference));
        for observation in stream(&graph, 100, 0.4, 1.0, &mut rng(1)) {
            restored = postcard::from_bytes(&postcard::to_stdvec(&restored).unwrap()).unwrap();
            observation.feed(&mut unbroken);
            observation.feed(&mut restored);
            assert_eq!(probabilities(&restored, &graph), probabilities(&unbroken, &graph));
            assert_eq!((restored.moved(), restored.crossed(0.5)), (unbroken.moved(), unbroken.crossed(0.5)));
        }
    }
}

#[test]
fn rearming_moves_mass_and_leaves_the_other_nodes() {
    let graph = nested();
    let observation = Observation::of(&graph, &[(0, 4.0), (7, 9.0), (8, 5.0), (9, 2.0), (10, 1.0), (11, 0.0)]);
    for inference in [Inference::Exact, Inference::Pairwise] {
        let (mut filter, mut oracle) = (filter(&graph, inference), Oracle::new(&graph, Inference::Exact));
        observation.feed(&mut filter);
        oracle.observe(&observation);
        for node in ids(&[0, 7]) {
            filter.rearm(node);
            oracle.flip(node, 0.0, 1.0);
            assert!(filter.moved().contains(&node));
            assert_within(&probabilities(&filter, &graph), &oracle.probabilities(), 2e-3);
        }
    }
}

#[test]
fn an_edited_network_carries_on_as_the_old_one_would() {
    let old_graph = nested();
    // The same factors with the nodes numbered backwards, and a new node on a new edge.
    let mirrored = |set: &Vec<NodeId>| set.iter().rev().map(|node| NodeId(7 - node.0)).collect();
    let mut new_graph = graph(9, 0.02, &[]);
    new_graph.factors = old_graph.factors.iter().map(mirrored).chain([ids(&[0, 8])]).collect();
    for (inference, tolerance) in [(Inference::Exact, 1e-12), (Inference::Pairwise, 2e-3), (Inference::MeanField, 2e-3)]
    {
        let (mut old, mut new) = (filter(&old_graph, inference), filter(&new_graph, inference));
        let observations = stream(&old_graph, 60, 1.0, 0.6, &mut rng(2));
        observations[..30].iter().for_each(|observation| observation.feed(&mut old));
        new.inherit(&old, |node| 7u32.checked_sub(node.0).map(NodeId));
        for observation in &observations[30..] {
            assert_within(&probabilities(&new, &old_graph), &probabilities(&old, &old_graph), tolerance);
            observation.feed(&mut old);
            let ages: Vec<_> = observation.ages.iter().map(|&(node, steps)| (NodeId(7 - node.0), steps)).collect();
            new.step(&ages, &observation.evidence, None);
        }
        assert!(new.node(NodeId(8)) < 1e-90);
    }
}

#[test]
fn marginals_survive_a_change_of_inference() {
    let graph = nested();
    for (from, to) in SOLVERS.into_iter().flat_map(|from| SOLVERS.map(|to| (from, to))) {
        let (mut old, mut new) = (filter(&graph, from), filter(&graph, to));
        stream(&graph, 20, 1.0, 0.6, &mut rng(3)).iter().for_each(|observation| observation.feed(&mut old));
        new.inherit(&old, Some);
        assert_within(&probabilities(&new, &graph)[..8], &probabilities(&old, &graph)[..8], 1e-12);
    }
}

#[test]
fn a_new_lone_node_reuses_a_slot_and_starts_afresh() {
    let (mut filter, prior) = (filter(&Graph::default(), Inference::Auto), Prior { change: 0.2, recovery: 0.0 });
    let (node, factor) = filter.add_lone_node(prior);
    filter.step(&[(node, 1.0)], &[(factor, 4f64.ln())], None);
    assert_within(&[filter.node(node)], &[0.5], 1e-15);
    assert_eq!((filter.moved(), filter.crossed(0.4).factors), (&[node][..], vec![factor]));
    filter.remove_lone_node(node);
    assert_eq!(filter.add_lone_node(prior), (node, factor));
    assert!(filter.node(node) < 1e-90);
    assert_ne!(filter.add_lone_node(prior).0, node);
}
