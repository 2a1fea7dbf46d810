//! Whether a change in learned sensors merits a warning. Limits, silence, groups and known sensors always do.
//!
//! Each sensor says how much an operator would care, as log odds. An alarm pools those of its sensors, and must clear a
//! bar that rises with how often this network has come that far before. So a restless network pages for its worst
//! moments only, and a quiet one for anything real. The bar goes by how many such moments there were and not by their
//! sizes, so one huge fault does not hide the next.

use std::time::Duration;

use crate::detector::facts::Ranking;
use crate::observation::Time;

/// Twice as many sensors add this times `ln 2` to an alarm's score. At 1 they would be alternatives, and several that
/// agree would count for little more than one.
const BREADTH: f32 = 2.0;
/// A sensor whose concern is below this adds nothing.
const INDIFFERENT: f32 = -4.0;
/// Sensors on a node beyond this many no longer raise its bar, or one plain fault could never clear it.
const CROWD: usize = 40;
/// Scores above a bar become `e` times rarer for about this much more.
const RARITY: f32 = 1.0;
/// How often a network may page before its bar rises, unless it says otherwise.
const USUAL_INTERVAL: Duration = Duration::from_secs(7 * 86_400);
/// A new network is taken to have been quiet for this long.
const HEAD_START: Duration = Duration::from_secs(86_400);
/// How long the count of past scores lasts.
const MEMORY: Duration = Duration::from_secs(14 * 86_400);
/// The furthest that the past can move the bar, so that a plain, lasting fault always clears it.
const MOST: f32 = 8.0;

/// How far the concerns of some sensors on a node of `sensors_on_node` lie above the bar of a quiet network.
pub fn score(concerns: impl Iterator<Item = f32>, sensors_on_node: usize) -> f32 {
    let weights =
        concerns.filter(|&concern| concern > INDIFFERENT).map(|concern| libm::expf(concern.min(60.0) / BREADTH));
    BREADTH * libm::logf(weights.sum()) - for_crowd(sensors_on_node)
}

fn for_crowd(sensors_on_node: usize) -> f32 {
    libm::logf(sensors_on_node.clamp(1, CROWD) as f32) / 2.0
}

impl Ranking {
    /// Counts a score above 0. Those that come while the last `is_recent` are the same moment.
    pub(super) fn count(&mut self, time: Time, is_recent: impl FnOnce(Time) -> bool) {
        if !self.last.is_some_and(is_recent) {
            self.earlier = self.last.map_or(0.0, |last| (self.earlier + 1.0) * kept(time.since(last)));
            (self.first, self.last) = (self.first.or(Some(time)), Some(time));
        }
    }

    /// What a score must exceed at `time`, in a network of so many `sensors`, of which so many are `on_node`.
    pub(super) fn bar(&self, time: Time, sensors: usize, on_node: usize, interval: Option<Duration>) -> f32 {
        let watched =
            MEMORY.as_secs_f32() * (1.0 - kept(time.since(self.first.unwrap_or(time)))) + HEAD_START.as_secs_f32();
        let earlier = self.earlier * self.last.map_or(0.0, |last| kept(time.since(last)));
        let excess = |count: f32, interval: Duration| RARITY * libm::logf(count / watched * interval.as_secs_f32());
        match interval {
            Some(interval) => excess(earlier + 1.0, interval).clamp(-2.0 * RARITY, MOST),
            // A network cannot be noisier than its size accounts for, and `score` has allowed for the node's own size.
            None => excess(earlier, USUAL_INTERVAL)
                .clamp(0.0, (libm::logf(sensors.max(1) as f32) - 2.0 * for_crowd(on_node)).clamp(0.0, MOST)),
        }
    }
}

/// The share of a count that is left after so long.
fn kept(elapsed: Duration) -> f32 {
    libm::expf(-elapsed.div_duration_f32(MEMORY))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hours(count: u64) -> Time {
        Time(0).plus(Duration::from_secs(3600 * count))
    }

    fn bar_after(every: usize, sensors: usize, interval: Option<Duration>) -> f32 {
        let mut ranking = Ranking::default();
        (0..2000).step_by(every).for_each(|hour| ranking.count(hours(hour), |_| false));
        ranking.bar(hours(2000), sensors, 1, interval)
    }

    #[test]
    fn several_sensors_that_agree_outweigh_one() {
        let of = |concerns: &[f32]| score(concerns.iter().copied(), 20);
        assert!(of(&[0.5]) < 0.0 && of(&[-1.0; 6]) > 0.0 && of(&[5.0]) > 0.0);
        assert!(of(&[-5.0; 1000]) < 0.0 && of(&[]) < 0.0);
    }

    #[test]
    fn ten_times_the_restlessness_makes_a_page_ten_times_as_hard() {
        let rise = bar_after(1, 1000, None) - bar_after(10, 1000, None);
        assert!((rise - RARITY * 10f32.ln()).abs() < 0.1, "{rise}");
        assert_eq!([bar_after(400, 1000, None), bar_after(1, 1, None)], [0.0; 2]);
    }

    #[test]
    fn a_stated_interval_moves_the_bar() {
        let [hourly, daily, yearly] =
            [1, 24, 8760].map(|count| bar_after(24, 1, Some(Duration::from_secs(3600 * count))));
        assert!(hourly < -1.0 && daily.abs() < 0.2 && yearly > 5.0, "{hourly} {daily} {yearly}");
    }

    #[test]
    fn a_storm_counts_once() {
        let mut ranking = Ranking::default();
        (0..1000).for_each(|_| ranking.count(hours(5), |_| true));
        assert_eq!(ranking.bar(hours(5), 1000, 1, None), 0.0);
    }
}
