//! The server's clock, and its uptime: that clock less the time that the server was down, or that the clock skipped.

use crate::detector::facts::Clock;
use crate::observation::Time;

/// Enough to date a silence through a string of restarts.
const OUTAGES_KEPT: usize = 32;

impl Clock {
    #[inline]
    pub(super) fn uptime(&self, now: Time) -> Time {
        Time(now.0.saturating_sub(self.downtime))
    }

    /// No uptime passes between the last entry and `now`, whichever is the later.
    pub(super) fn resume(&mut self, now: Time) {
        let Some(then) = self.now.replace(now) else { return };
        if self.outages.len() == OUTAGES_KEPT {
            self.outages.pop_front();
        }
        let length = now.0.saturating_sub(then.0);
        self.outages.push_back((self.uptime(then), length));
        self.downtime = self.downtime.saturating_add(length);
    }

    /// What the server's clock said at that uptime.
    pub(super) fn time_at(&self, uptime: Time) -> Time {
        let later = self.outages.iter().filter(|&&(start, _)| start >= uptime);
        Time(uptime.0.saturating_add(later.fold(self.downtime, |rest, &(_, length)| rest.saturating_sub(length))))
    }
}
