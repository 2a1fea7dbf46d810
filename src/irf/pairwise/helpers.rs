//! Rewrites factors so that no two share more than one variable.
//!
//! Belief propagation counts twice what two factors both say about the same two nodes. So the nodes that factors share
//! get a factor of their own, and the others watch a helper variable for "any of those" in their place.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

/// A factor's variables, and the helper that stands for them, if any.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Set {
    pub variables: Vec<u32>,
    pub helper: Option<u32>,
}

/// Helpers are numbered from `nodes` on, and the factors that are added for them come last.
pub(super) fn add_helpers(nodes: usize, sets: &mut Vec<Set>) {
    // Only a wide factor can share two nodes with another, so most edges need no look.
    let mut in_wide = vec![false; nodes];
    sets.iter().filter(|set| set.variables.len() > 2).flat_map(|set| &set.variables).for_each(|&node| {
        in_wide[node as usize] = true;
    });
    let mut candidates: Vec<_> =
        (0..sets.len()).filter(|&set| sets[set].variables.iter().all(|&node| in_wide[node as usize])).collect();
    if candidates.is_empty() {
        return;
    }
    candidates.sort_by_key(|&set| sets[set].variables.len());
    let mut index = Index { members: vec![BTreeSet::new(); sets.len()], sets_of: vec![BTreeSet::new(); nodes] };
    for &set in &candidates {
        sets[set].variables.iter().for_each(|&variable| index.insert(set, variable));
    }

    let mut unchecked = VecDeque::from(candidates);
    while let Some(set) = unchecked.pop_front() {
        let Some(shared) = index.largest_overlap(set) else { continue };
        let (same, larger): (Vec<_>, Vec<_>) =
            index.containing(&shared).partition(|&other| index.members[other].len() == shared.len());
        if larger.is_empty() {
            continue;
        }
        let inner = same.first().copied().unwrap_or_else(|| {
            sets.push(Set { variables: Vec::new(), helper: None });
            index.members.push(BTreeSet::new());
            shared.iter().for_each(|&variable| index.insert(sets.len() - 1, variable));
            sets.len() - 1
        });
        let helper = *sets[inner].helper.get_or_insert_with(|| {
            index.sets_of.push(BTreeSet::new());
            index.sets_of.len() as u32 - 1
        });
        for outer in larger {
            shared.iter().for_each(|&variable| index.remove(outer, variable));
            index.insert(outer, helper);
        }
        unchecked.push_front(set);
        unchecked.push_front(inner);
    }
    for (set, members) in sets.iter_mut().zip(index.members).filter(|(_, members)| !members.is_empty()) {
        set.variables = members.into_iter().collect();
    }
}

struct Index {
    members: Vec<BTreeSet<u32>>,
    sets_of: Vec<BTreeSet<usize>>,
}

impl Index {
    fn insert(&mut self, set: usize, variable: u32) {
        self.members[set].insert(variable);
        self.sets_of[variable as usize].insert(set);
    }

    fn remove(&mut self, set: usize, variable: u32) {
        self.members[set].remove(&variable);
        self.sets_of[variable as usize].remove(&set);
    }

    fn degree(&self, variable: u32) -> usize {
        self.sets_of[variable as usize].len()
    }

    /// The most variables that `set` shares with one other, if that is two or more.
    fn largest_overlap(&self, set: usize) -> Option<Vec<u32>> {
        let members = &self.members[set];
        // Any overlap of two has a variable other than the busiest, so a hub's sets need not be walked.
        let busiest = members.iter().copied().max_by_key(|&variable| self.degree(variable))?;
        let mut counts = BTreeMap::new();
        for &variable in members.iter().filter(|&&variable| variable != busiest) {
            for &other in self.sets_of[variable as usize].iter().filter(|&&other| other != set) {
                *counts.entry(other).or_insert_with(|| usize::from(self.members[other].contains(&busiest))) += 1;
            }
        }
        let (other, count) = counts.into_iter().max_by_key(|&(_, count)| count)?;
        (count > 1).then(|| members.intersection(&self.members[other]).copied().collect())
    }

    fn containing(&self, variables: &[u32]) -> impl Iterator<Item = usize> {
        let rarest = variables.iter().copied().min_by_key(|&variable| self.degree(variable));
        let sets = rarest.into_iter().flat_map(|variable| &self.sets_of[variable as usize]).copied();
        sets.filter(|&set| variables.iter().all(|variable| self.members[set].contains(variable)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rewritten(nodes: usize, sets: &[&[u32]]) -> Vec<(Vec<u32>, Option<u32>)> {
        let mut sets = sets.iter().map(|set| Set { variables: set.to_vec(), helper: None }).collect();
        add_helpers(nodes, &mut sets);
        sets.into_iter().map(|set| (set.variables, set.helper)).collect()
    }

    #[test]
    fn nested_sets_become_a_tree() {
        let sets = rewritten(5, &[&[0, 1, 2, 3, 4], &[0, 1], &[0, 1, 2]]);
        assert_eq!(sets, [(vec![3, 4, 6], None), (vec![0, 1], Some(5)), (vec![2, 5], Some(6))]);
    }

    #[test]
    fn an_overlap_gets_a_factor_of_its_own() {
        let sets = rewritten(4, &[&[0, 1, 2], &[1, 2, 3], &[0, 3]]);
        assert_eq!(sets, [(vec![0, 4], None), (vec![3, 4], None), (vec![0, 3], None), (vec![1, 2], Some(4))]);
    }
}
