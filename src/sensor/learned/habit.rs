//! Tells changes that keep coming, such as those of a machine that switches on and off, from faults.

use serde::{Deserialize, Serialize};

/// Each change is a strike. With more than this many, changes are the stream's habit.
const HABIT: f32 = 2.8;
/// Readings over which strikes fade. Faults that are further apart than this never become a habit.
const HABIT_MEMORY: f32 = 1000.0;
/// Changes closer together than this many readings count for less: they are one incident that flaps.
const INCIDENT: f32 = 64.0;
/// A change that comes back is more like a habit, and one that does so within `BRIEF` readings more still.
const RETURN_STRIKES: f32 = 0.3;
const BRIEF_STRIKES: f32 = 0.6;
const BRIEF: u32 = 16;

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Habit {
    /// As of the last change, and the share of a strike that it counted for.
    strikes: f32,
    weight: f32,
    /// Readings since.
    pub elapsed: u32,
}

impl Habit {
    #[inline]
    pub fn tick(&mut self) {
        self.elapsed = self.elapsed.saturating_add(1);
    }

    /// Counts a change. True if they have become a habit.
    pub fn strike(&mut self) -> bool {
        let elapsed = std::mem::take(&mut self.elapsed) as f32;
        self.weight = (elapsed / INCIDENT).min(1.0);
        self.strikes = self.strikes * libm::expf(-elapsed / HABIT_MEMORY) + self.weight;
        self.strikes > HABIT
    }

    /// Counts a return. True if the change was brief.
    pub fn come_back(&mut self) -> bool {
        let is_brief = self.elapsed < BRIEF;
        self.strikes += self.weight * (RETURN_STRIKES + if is_brief { BRIEF_STRIKES } else { 0.0 });
        is_brief
    }
}
