use super::oracle::{Oracle, compare, mask};
use super::*;
use crate::observation::StepInference;

/// Sums the prior times the likelihood over every combination of change times. `steps` stands for "not yet".
#[test]
fn matches_enumeration_of_change_times() {
    let (nodes, steps, rng) = (4, 6usize, &mut rng(1));
    let mut graph = graph(nodes, 0.0, &[vec![0, 1], vec![1, 2], vec![0, 2, 3]]);
    graph.priors.iter_mut().for_each(|prior| prior.change = rng.random_range(0.02..0.3));
    let observations = stream(&graph, steps, 1.0, 1.0, rng);

    let (mut total, mut expected) = (0.0, vec![0.0; graph.factors.len()]);
    for code in 0..(steps + 1).pow(nodes) {
        let time = |node: &NodeId| code / (steps + 1).pow(node.0) % (steps + 1);
        let has_changed = |factor: usize, step| graph.factors[factor].iter().any(|node| time(node) <= step);
        let mut weight = 1.0;
        for (node, prior) in (0..).map(NodeId).zip(&graph.priors) {
            weight *=
                (1.0 - prior.change).powi(time(&node) as i32) * if time(&node) < steps { prior.change } else { 1.0 };
        }
        for (step, observation) in observations.iter().enumerate() {
            let seen = observation.evidence.iter().filter(|(factor, _)| has_changed(factor.index(), step));
            weight *= seen.map(|(_, log_ratio)| log_ratio).sum::<f64>().exp();
        }
        total += weight;
        (0..expected.len()).filter(|&f| has_changed(f, steps - 1)).for_each(|factor| expected[factor] += weight);
    }
    expected.iter_mut().for_each(|weight| *weight /= total);

    let mut filter = filter(&graph, Inference::Auto);
    observations.iter().for_each(|observation| observation.feed(&mut filter));
    assert_within(&probabilities(&filter, &graph), &expected, 1e-13);
}

#[test]
fn matches_the_full_table_with_gaps_and_recovery() {
    let rng = &mut rng(2);
    for nodes in [1, 2, 3, 4, 5, 6, 8, 9, 10, 12] {
        let mut graph = graph(nodes, 0.02, &tangle(nodes, rng));
        graph.priors.iter_mut().skip(nodes as usize % 2).step_by(3).for_each(|prior| prior.recovery = 0.05);
        let mut observations = stream(&graph, 40, 0.5, 1.5, rng);
        let ages = observations.iter_mut().flat_map(|observation| &mut observation.ages);
        ages.for_each(|(_, steps)| *steps = [0.25, 1.0, 1.0, 3.5, 100.0][rng.random_range(0..5)]);
        compare(&graph, Inference::Exact, Inference::Exact, &observations, 1e-11);
    }
}

#[test]
fn conditioning_twice_is_conditioning_on_the_product() {
    let rng = &mut rng(3);
    let graph = graph(9, 0.1, &tangle(9, rng));
    let [first, second] = stream(&graph, 2, 1.0, 2.0, rng).try_into().unwrap();
    let (mut apart, mut together) = (filter(&graph, Inference::Exact), filter(&graph, Inference::Exact));
    first.feed(&mut apart);
    apart.step(&[], &second.evidence, None);
    together.step(&first.ages, &[first.evidence.clone(), second.evidence].concat(), None);
    assert_within(&probabilities(&apart, &graph), &probabilities(&together, &graph), 1e-13);

    let [q, a, b]: [Vec<f64>; 3] = [(); 3].map(|()| (0..7).map(|_| rng.random()).collect());
    let (mut apart, mut together) = (Posterior::new(q.clone()).unwrap(), Posterior::new(q).unwrap());
    let log_evidence = apart.condition_on(&a).unwrap() + apart.condition_on(&b).unwrap();
    let product: Vec<_> = a.iter().zip(&b).map(|(a, b)| a * b).collect();
    assert_within(&[together.condition_on(&product).unwrap()], &[log_evidence], 1e-14);
    assert_within(apart.probabilities(), together.probabilities(), 1e-15);
}

#[test]
fn an_observation_can_pick_mean_field() {
    let rng = &mut rng(4);
    let graph = graph(6, 0.02, &tangle(6, rng));
    let (mut filter, mut oracle) = (filter(&graph, Inference::Exact), Oracle::new(&graph, Inference::Exact));
    for observation in stream(&graph, 80, 1.0, 1.0, rng) {
        let inference = rng.random_bool(0.5).then_some(StepInference::MeanField);
        filter.step(&observation.ages, &observation.evidence, inference);
        if inference.is_some() {
            oracle.project(false);
        }
        oracle.observe(&observation);
        assert_within(&probabilities(&filter, &graph), &oracle.probabilities(), 1e-11);
    }
}

#[test]
fn a_transition_matrix_is_a_hidden_markov_model() {
    let rng = &mut rng(5);
    let rows = (0..4).map(|_| Posterior::new((0..4).map(|_| rng.random()).collect()).unwrap());
    let entries: Vec<f64> = rows.flat_map(|row| row.probabilities().to_vec()).collect();
    let graph = Graph { transition: Some((ids(&[1, 0]), entries.clone())), ..graph(2, 0.0, &[]) };
    let (mut filter, matrix) = (filter(&graph, Inference::Pairwise), Matrix::new(4, entries).unwrap());
    let mut q = Posterior::new(vec![1.0, 0.0, 0.0, 0.0]).unwrap();
    for _ in 0..30 {
        let ratio: f64 = rng.random_range(0.1..5.0);
        Observation::of(&graph, &[(0, ratio.ln())]).feed(&mut filter);
        q.predict(&matrix).condition_on(&[1.0, 1.0, ratio, ratio]).unwrap();
        let q = q.probabilities();
        assert_within(&probabilities(&filter, &graph), &[q[2] + q[3], q[1] + q[3]], 1e-13);
    }
}

#[test]
fn groups_joint_states_and_crossings_span_components() {
    let rng = &mut rng(6);
    let graph = graph(8, 0.05, &[vec![0, 1], vec![1, 2], vec![3, 4, 5]]);
    let (mut filter, mut oracle) = (filter(&graph, Inference::Auto), Oracle::new(&graph, Inference::Exact));
    let group = ids(&[0, 2, 4, 7]);
    for observation in stream(&graph, 40, 1.0, 0.7, rng) {
        observation.feed(&mut filter);
        oracle.observe(&observation);
        let (any, all) = (|z| z & mask(&group) != 0, |z| z & mask(&group) == mask(&group));
        let expected = [oracle.probability(any), oracle.probability(all)];
        assert_within(&[filter.any(&group), filter.all(&group)], &expected, 1e-12);

        let (likeliest, mut expected) = (filter.most_probable(5), oracle.q.clone());
        expected.sort_by(|a, b| b.total_cmp(a));
        assert_within(&likeliest.iter().map(|(_, p)| *p).collect::<Vec<_>>(), &expected[..5], 1e-12);
        assert_within(&likeliest.iter().map(|(z, _)| oracle.q[mask(z)]).collect::<Vec<_>>(), &expected[..5], 1e-12);

        let mut crossed = filter.crossed(0.6).factors;
        crossed.sort();
        let above = (0..).map(FactorId).zip(oracle.probabilities()).filter(|(_, p)| *p >= 0.6);
        assert_eq!(crossed, above.map(|(factor, _)| factor).collect::<Vec<_>>());
    }
}

#[test]
fn results_do_not_depend_on_the_number_of_threads() {
    let chain = |start: u32, len: u32| (start + 1..start + len).map(|node| vec![node - 1, node]);
    let graph = graph(38, 0.05, &chain(0, 21).chain(chain(21, 17)).collect::<Vec<_>>());
    let observations = stream(&graph, 3, 1.0, 1.0, &mut rng(7));
    let run = |threads| {
        let mut filter = filter(&graph, Inference::Exact);
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| observations.iter().for_each(|observation| observation.feed(&mut filter)));
        probabilities(&filter, &graph)
    };
    assert_eq!(run(1), run(3));
}

#[test]
fn what_cannot_be_built_is_refused() {
    let error = |graph: &Graph, bytes| Filter::new(graph, Inference::Exact, bytes).unwrap_err();
    let wide = |nodes| graph(nodes, 0.1, &[(0..nodes).collect()]);
    assert_eq!(error(&wide(25), usize::MAX), Error::TooLargeForExact { nodes: 25 });
    assert_eq!(error(&wide(10), 8000), Error::TableBytes { needed: 8192, limit: 8000 });
    assert!(!Filter::new(&wide(10), Inference::Auto, 8000).unwrap().is_exact(NodeId(0)));
    assert_eq!(error(&graph(2, 0.1, &[vec![0, 2]]), 0), Error::Factor { factor: 2 });
    assert!(matches!(error(&graph(1, 1.0, &[]), 0), Error::Prior { node: 0, .. }));
    let with_matrix = |graph, entries: [f64; 4]| Graph { transition: Some((ids(&[0]), entries.to_vec())), ..graph };
    assert_eq!(error(&with_matrix(wide(2), [1.0, 0.0, 0.0, 1.0]), 99), Error::TransitionNodes);
    assert_eq!(error(&with_matrix(graph(1, 0.1, &[]), [1.0, 0.0, 0.5, 1.0]), 99), Error::MatrixRow { row: 1 });
    assert_eq!(Posterior::new(vec![1.0, 0.0]).unwrap().condition_on(&[0.0, 1.0]), Err(Error::Weights));
}
