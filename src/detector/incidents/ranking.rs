//! Where a fault began. A node is a likely cause if it changed much, and if what depends on it changed too.

use std::collections::BinaryHeap;
use std::time::Duration;

use hashbrown::HashMap;

use super::graph::Graph;
use crate::observation::Time;

/// How much of a dependant's change counts for the node that explains it.
const EXPLAINED: f64 = 0.7;
/// The share of that which is left if the dependant changed first.
const OUT_OF_ORDER: f64 = 0.3;
/// How much a node loses to a changed dependency of its own.
const EXCUSED: f64 = 0.25;
/// Where no graph speaks, how much of a later change counts for an earlier one.
const EARLIER: f64 = 0.5;
/// A fault on the way to a healthy node shows only in its dependants. This share of their change counts for it.
const UNREACHABLE: f64 = 0.25;
/// The factors for a node with no sensor, and for one that somebody had just worked on.
const UNWATCHED: f64 = 0.8;
const ANNOTATED: f64 = 1.25;
/// Probabilities go as this power of the scores.
const SHARPNESS: i32 = 4;
/// The probability that the cause is none of the nodes that are ranked.
const ELSEWHERE: f64 = 0.1;
/// What a node explains takes a search of the graph. So many are searched from each kind of promising node, which
/// keeps a ranking near-linear.
const SEARCHES: usize = 24;

/// A node that has been looked at.
pub struct Candidate<'a> {
    pub node: &'a str,
    /// Zero if it has not changed, and `None` if no sensor watches it.
    pub size: Option<f64>,
    pub since: Option<Time>,
    pub is_annotated: bool,
}

#[derive(Debug, Default)]
pub struct Ranked {
    /// Its place among the candidates.
    pub index: usize,
    pub probability: f64,
    /// How many changed nodes depend on it, directly or through others.
    pub explains: usize,
    /// A changed node that it depends on.
    pub excuse: Option<usize>,
    /// It changed before every other node.
    pub is_first: bool,
    score: f64,
}

/// Likeliest first. Changes within one `pace` of each other count as simultaneous.
pub fn rank(candidates: &[Candidate], graph: &Graph, pace: Duration) -> Vec<Ranked> {
    let field = Field::new(candidates, graph, pace);
    let explained = field.search_the_promising();
    let timeline = field.timeline();
    let mut ranked: Vec<_> =
        (0..candidates.len()).map(|index| field.score(index, explained[index], &timeline)).collect();
    ranked.retain(|ranked| ranked.score > 0.0);
    ranked.sort_by(|a, b| b.score.total_cmp(&a.score));

    let best = ranked.first().map_or(1.0, |first| first.score);
    let weight = |ranked: &Ranked| (ranked.score / best).powi(SHARPNESS);
    let total: f64 = ranked.iter().map(weight).sum();
    ranked.iter_mut().for_each(|ranked| ranked.probability = (1.0 - ELSEWHERE) * weight(ranked) / total);
    ranked
}

/// The candidates, with the dependencies among them by index.
struct Field<'a> {
    candidates: &'a [Candidate<'a>],
    dependencies: Vec<Vec<usize>>,
    dependants: Vec<Vec<usize>>,
    is_placed: Vec<bool>,
    pace: Duration,
}

/// What a node would explain as the cause.
#[derive(Clone, Copy, Default)]
struct Explained {
    size: f64,
    nodes: usize,
}

/// When each changed node did so, earliest first, with the largest size from there on.
type Timeline = Vec<(Time, f64)>;

impl<'a> Field<'a> {
    fn new(candidates: &'a [Candidate<'a>], graph: &Graph, pace: Duration) -> Self {
        let indices: HashMap<_, _> = candidates.iter().enumerate().map(|(index, one)| (one.node, index)).collect();
        let (mut dependencies, mut dependants) = (vec![Vec::new(); indices.len()], vec![Vec::new(); indices.len()]);
        for (index, candidate) in candidates.iter().enumerate() {
            for &other in graph.dependencies(candidate.node).filter_map(|node| indices.get(node)) {
                dependencies[index].push(other);
                dependants[other].push(index);
            }
        }
        let is_placed = candidates.iter().map(|candidate| graph.part(candidate.node).is_some()).collect();
        Self { candidates, dependencies, dependants, is_placed, pace }
    }

    fn size(&self, index: usize) -> f64 {
        self.candidates[index].size.unwrap_or(0.0)
    }

    /// The most that it can pass on to its dependants.
    fn capacity(&self, index: usize) -> f64 {
        self.candidates[index].size.unwrap_or(f64::MAX)
    }

    fn precedes(&self, early: usize, late: usize) -> bool {
        let times = self.candidates[early].since.zip(self.candidates[late].since);
        times.is_some_and(|(early, late)| late.since(early) > self.pace.mul_f64(1.5))
    }

    /// Searches from the largest, from those with no changed dependency, and then upstream of the best so far.
    fn search_the_promising(&self) -> Vec<Option<Explained>> {
        let mut explained = vec![None; self.candidates.len()];
        let mut open: Vec<_> = (0..explained.len()).filter(|&index| self.capacity(index) > 0.0).collect();
        open.retain(|&index| !self.dependants[index].is_empty());
        let promise = |index: usize| {
            let direct = self.dependants[index].iter().map(|&other| self.size(other).min(self.capacity(index)));
            self.size(index) + EXPLAINED * direct.sum::<f64>()
        };
        open.sort_by_cached_key(|&index| std::cmp::Reverse(promise(index).to_bits()));
        let is_source = |&&index: &&usize| self.dependencies[index].iter().all(|&other| self.capacity(other) == 0.0);
        let mut waiting: Vec<_> =
            open.iter().take(SEARCHES).chain(open.iter().filter(is_source).take(SEARCHES)).collect();

        let mut searched = BinaryHeap::new();
        for _ in 0..4 * SEARCHES {
            while waiting.is_empty()
                && let Some((_, best)) = searched.pop()
            {
                let upstream: &Vec<usize> = &self.dependencies[best];
                waiting
                    .extend(upstream.iter().filter(|&&other| explained[other].is_none() && self.capacity(other) > 0.0));
            }
            let Some(&index) = waiting.pop() else { break };
            let found: &mut Explained = explained[index].get_or_insert_with(|| self.search(index));
            searched.push(((self.size(index) + EXPLAINED * found.size).to_bits(), index));
        }
        explained
    }

    /// A cause explains a dependant's change up to the smallest change on the best path to it.
    fn search(&self, cause: usize) -> Explained {
        let (mut explained, mut is_reached) = (Explained::default(), vec![false; self.candidates.len()]);
        // Numbers that are not negative order as their bits do.
        let mut paths = BinaryHeap::from([(self.capacity(cause).to_bits(), cause)]);
        is_reached[cause] = true;
        while let Some((width, index)) = paths.pop() {
            for &next in &self.dependants[index] {
                let width = f64::from_bits(width).min(self.capacity(next));
                if width > 0.0 && !std::mem::replace(&mut is_reached[next], true) {
                    let share = if self.precedes(next, cause) { OUT_OF_ORDER } else { 1.0 };
                    explained.size += share * width.min(self.size(next));
                    explained.nodes += usize::from(self.size(next) > 0.0);
                    paths.push((width.to_bits(), next));
                }
            }
        }
        explained
    }

    fn timeline(&self) -> Timeline {
        let changes = self.candidates.iter().filter_map(|one| one.since.zip(one.size.filter(|&size| size > 0.0)));
        let mut timeline: Timeline = changes.collect();
        timeline.sort_by_key(|&(since, _)| since);
        timeline.iter_mut().rev().fold(0.0, |largest, (_, size)| {
            *size = size.max(largest);
            *size
        });
        timeline
    }

    fn score(&self, index: usize, explained: Option<Explained>, timeline: &Timeline) -> Ranked {
        let Candidate { size, since, is_annotated, .. } = self.candidates[index];
        let Explained { size: downstream, nodes: mut explains } = explained.unwrap_or_default();
        let upstream = self.dependencies[index].iter().copied();
        let upstream = upstream.filter(|&other| self.size(other) > 0.0 && !self.precedes(index, other));
        let excuse = upstream.max_by(|&a, &b| self.size(a).total_cmp(&self.size(b)));
        let later = since.map(|since| timeline.partition_point(|&(time, _)| time <= since.plus(self.pace / 2)));
        let score = match size {
            None => UNWATCHED * EXPLAINED * downstream,
            Some(0.0) => {
                let changed = || self.dependants[index].iter().filter(|&&other| self.size(other) > 0.0);
                explains = changed().count();
                let blame = |&other: &usize| self.size(other) / (self.dependencies[other].len() as f64).sqrt();
                UNREACHABLE * changed().map(blame).sum::<f64>()
            }
            Some(size) => {
                let followed = later.and_then(|later| timeline.get(later)).filter(|_| !self.is_placed[index]);
                size + EXPLAINED * downstream + followed.map_or(0.0, |&(_, largest)| EARLIER * largest.min(size))
                    - excuse.map_or(0.0, |other| EXCUSED * self.size(other).min(size))
            }
        };
        let is_first = later == Some(1) && timeline.len() > 1 && self.size(index) > 0.0;
        let score = if is_annotated { ANNOTATED * score } else { score };
        Ranked { index, probability: 0.0, explains, excuse, is_first, score }
    }
}
