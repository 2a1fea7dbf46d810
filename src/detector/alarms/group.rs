//! Alarms for named sets of nodes.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Key, MAX_LISTED};
use crate::detector::{Detector, Kind, Outcome};
use crate::irf::NodeId;
use crate::network::Definition;
use crate::observation::Time;

/// Room for rounding in a group's running sum.
const SUM_SLACK: f64 = 1e-6;

#[derive(Serialize, Deserialize)]
pub struct Group {
    pub name: String,
    pub needs_all: bool,
    pub nodes: Vec<NodeId>,
    pub alarm: Option<Key>,
    /// Of its nodes' standings. It bounds the group's probability, so that a reading seldom has to work that out.
    sum: f64,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Groups {
    pub all: Vec<Group>,
    /// For each node in any group: its standing as last summed, and its groups.
    members: BTreeMap<NodeId, (f64, Vec<usize>)>,
    /// Members whose standing may have changed.
    stirred: Vec<NodeId>,
    /// Their groups.
    #[serde(skip)]
    touched: Vec<usize>,
}

impl Groups {
    pub fn new(definition: &Definition) -> Self {
        let mut groups = Self::default();
        for (index, (name, group)) in definition.groups.iter().enumerate() {
            let nodes = definition.node_ids(group.nodes());
            nodes.iter().for_each(|&node| groups.members.entry(node).or_default().1.push(index));
            groups.stirred.extend(&nodes);
            groups.all.push(Group { name: name.clone(), needs_all: group.needs_all(), nodes, alarm: None, sum: 0.0 });
        }
        groups
    }

    #[inline]
    pub(super) fn stir<'a>(&mut self, nodes: impl IntoIterator<Item = &'a NodeId>) {
        if !self.all.is_empty() {
            self.stirred.extend(nodes.into_iter().filter(|node| self.members.contains_key(node)));
        }
    }
}

impl Detector {
    /// A node's probability, or 1 while an alarm is located on it: having re-armed does not make it well.
    pub(super) fn standing(&self, node: NodeId) -> f64 {
        if self.nodes[node].located.is_some() { 1.0 } else { self.filter.node(node) }
    }

    /// As the filter has it.
    pub(in crate::detector) fn group_probability(&self, group: &Group) -> f64 {
        if group.needs_all { self.filter.all(&group.nodes) } else { self.filter.any(&group.nodes) }
    }

    /// With nodes that have re-armed under an open alarm counted as changed.
    fn group_standing(&self, group: &Group) -> f64 {
        let has_rearmed = |node: NodeId| self.nodes[node].located.is_some() && !self.nodes[node].latched;
        let rest: Vec<_> = group.nodes.iter().copied().filter(|&node| !has_rearmed(node)).collect();
        match group.needs_all {
            true => self.filter.all(&rest),
            false if rest.len() < group.nodes.len() => 1.0,
            false => self.filter.any(&rest),
        }
    }

    /// Raises and ends the alarms of groups whose nodes have been stirred.
    #[inline]
    pub(in crate::detector) fn review_groups(&mut self, outcome: Outcome, time: Time) {
        if !self.groups.stirred.is_empty() {
            self.update_sums();
            self.review_touched_groups(outcome, time);
        }
    }

    fn update_sums(&mut self) {
        while let Some(node) = self.groups.stirred.pop() {
            let standing = self.standing(node);
            let Some((last, groups)) = self.groups.members.get_mut(&node) else { continue };
            let rise = standing - std::mem::replace(last, standing);
            groups.iter().for_each(|&index| self.groups.all[index].sum += rise);
            self.groups.touched.extend(&*groups);
        }
        self.groups.touched.sort_unstable_by(|a, b| b.cmp(a));
        self.groups.touched.dedup();
    }

    fn review_touched_groups(&mut self, outcome: Outcome, time: Time) {
        while let Some(index) = self.groups.touched.pop() {
            let group = &self.groups.all[index];
            let (sum, count) = (group.sum + SUM_SLACK, group.nodes.len() as f64);
            match group.alarm {
                None if sum >= self.threshold * if group.needs_all { count } else { 1.0 } => {
                    self.cross_group(index, time)
                }
                // Above these sums some node, or every node, is as good as certain.
                Some(key) if sum < if group.needs_all { count - 0.5 } else { 0.5 } && self.has_cleared(group) => {
                    self.groups.all[index].alarm = None;
                    self.end(key, outcome, time);
                }
                _ => {}
            }
        }
    }

    fn has_cleared(&self, group: &Group) -> bool {
        let is_suspect = |&node: &NodeId| self.unlocated_alarm_on(node).is_some();
        (group.needs_all || !group.nodes.iter().any(is_suspect)) && self.group_standing(group) < 1.0 - self.threshold
    }

    pub(in crate::detector) fn unlocated_alarm_on(&self, node: NodeId) -> Option<Key> {
        self.nodes[node]
            .suspected
            .filter(|key| self.alarms.open.get(key).is_some_and(|incident| incident.node.is_none()))
    }

    fn cross_group(&mut self, index: usize, time: Time) {
        let group = &self.groups.all[index];
        let probability = self.group_standing(group);
        if probability >= self.threshold && !group.nodes.iter().all(|&node| self.is_muted(node)) {
            let key = self.raise_group(index, time);
            self.alarms[key].alarm.probability = probability;
        }
    }

    /// It takes its date, sensors and excerpt from the change alarms on its nodes.
    pub(in crate::detector) fn raise_group(&mut self, index: usize, time: Time) -> Key {
        let key = self.raise(Kind::Group, time);
        let group = &mut self.groups.all[index];
        group.alarm = Some(key);
        let (name, needs_all, nodes) = (group.name.clone(), group.needs_all, group.nodes.clone());
        let causes: BTreeSet<_> =
            nodes.iter().filter_map(|&node| self.nodes[node].located.or(self.unlocated_alarm_on(node))).collect();
        let dates = causes.iter().map(|&cause| self.alarms[cause].alarm.changed_at);
        let changed_at = if needs_all { dates.max() } else { dates.min() };
        let movements = causes.iter().flat_map(|&cause| &self.alarms[cause].alarm.sensors);
        for movement in movements.take(MAX_LISTED).cloned().collect::<Vec<_>>() {
            self.list(key, movement);
        }
        let draft = causes.iter().find_map(|&cause| self.alarms[cause].draft.clone());
        let incident = &mut self.alarms[key];
        (incident.alarm.group, incident.alarm.changed_at) = (Some(name), changed_at.unwrap_or(time).min(time));
        incident.nodes.extend(nodes);
        incident.draft = draft;
        key
    }

    /// Closing it re-arms its nodes, and so closes their alarms too.
    pub(super) fn close_group(&mut self, key: Key, at: Time) {
        let mut nodes = Vec::new();
        if let Some(group) = self.groups.all.iter_mut().find(|group| group.alarm == Some(key)) {
            nodes.clone_from(&group.nodes);
        }
        let unlocated: Vec<_> = nodes.iter().filter_map(|&node| self.unlocated_alarm_on(node)).collect();
        unlocated.into_iter().for_each(|cause| self.close(cause, at));
        self.close_nodes(&nodes, at);
        if self.alarms.open.contains_key(&key) {
            self.groups.all.iter_mut().for_each(|group| group.alarm = group.alarm.filter(|&other| other != key));
            self.end(key, Outcome::Closed, at);
        }
    }
}
