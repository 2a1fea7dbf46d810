//! The rules for an observation's keys, which JSON and protobuf share.

use std::sync::Arc;
use std::time::Duration;

use super::numbers::epoch_unit;
use crate::network::check_name;
use crate::observation::{Batch, NameId, Origin, Stamp, When};

/// Why `count` is no time in seconds.
pub(super) fn bad_seconds(count: f64) -> String {
    match epoch_unit(count) {
        Some((unit, _)) => format!("time is {count}, which looks like {unit}; it must be seconds since 1970"),
        None => format!("time is {count:e}, must be seconds since 1970"),
    }
}

pub(super) fn ago(seconds: f64) -> Result<When, String> {
    Duration::try_from_secs_f64(seconds)
        .map(When::Ago)
        .map_err(|_| format!("age is {seconds:?}, must be a number of seconds, 0 or more"))
}

pub(super) fn origin(source: &str, sequence: u64) -> Result<Box<Origin>, String> {
    check_name(source).map_err(|cause| format!("source: {cause}"))?;
    Ok(Box::new(Origin { source: source.to_owned(), sequence }))
}

/// Adds observations whose readings come with their names.
#[derive(Default)]
pub(super) struct Builder {
    pub batch: Batch,
    /// The names in the observation before. Senders keep to one order, so each name is stored once, with no hashing.
    usual: Vec<NameId>,
    position: usize,
    /// How many names there were before this observation.
    old_names: u32,
    node: Option<Arc<str>>,
}

impl Builder {
    /// The name that the next reading most likely has.
    #[inline]
    fn expected(&self) -> Option<&str> {
        self.usual.get(self.position).map(|&id| self.batch.name(id))
    }

    #[inline]
    pub fn push(&mut self, name: &str, value: f64) {
        if self.expected() != Some(name) {
            if let Err(reason) = check_name(name) {
                return self.batch.reject(None, reason);
            }
            let id = self.batch.add_name(name);
            match self.usual.get_mut(self.position) {
                Some(usual) => *usual = id,
                None => self.usual.push(id),
            }
        }
        self.batch.push(self.usual[self.position], value);
        self.position += 1;
    }

    /// Ends the observation, or refuses it whole.
    #[inline(always)]
    pub fn finish(&mut self, stamp: Result<Stamp, String>, node: Option<&str>) {
        match (stamp, node.map_or(Ok(()), |node| self.place(node))) {
            (Ok(stamp), Ok(())) => self.batch.finish(stamp),
            (Err(reason), _) | (_, Err(reason)) => self.batch.refuse(reason),
        }
        (self.position, self.old_names) = (0, self.batch.names().len() as u32);
    }

    fn place(&mut self, node: &str) -> Result<(), String> {
        check_name(node).map_err(|cause| format!("node: {cause}"))?;
        self.node.take_if(|last| **last != *node);
        let node = self.node.get_or_insert_with(|| node.into());
        let new_names = self.old_names..self.batch.names().len() as u32;
        new_names.for_each(|id| self.batch.place(NameId(id), node));
        Ok(())
    }
}
