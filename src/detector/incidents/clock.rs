//! The time by which alarms count as close together.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::observation::Time;

/// A pause in the readings that is shorter than this changes nothing, so a server groups alarms as a backtest does.
const PATIENCE: Duration = Duration::from_secs(60);

/// Runs with the network's newest reading, and with the server's clock when readings stop. So it suits recordings,
/// devices whose clocks disagree, and silence alike. Only its differences mean anything.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Clock {
    now: Time,
    newest: Option<Time>,
    /// This clock and the server's when the newest reading came.
    anchor: (Time, Option<Time>),
}

impl Clock {
    #[inline]
    pub fn now(&self) -> Time {
        self.now
    }

    /// What it will show at this time on the server, if no reading comes.
    #[inline]
    pub fn at(&self, server: Option<Time>) -> Time {
        let idle = server.zip(self.anchor.1).map_or(Duration::ZERO, |(now, then)| now.since(then));
        self.now.max(self.anchor.0.plus(idle.saturating_sub(PATIENCE)))
    }

    #[inline]
    pub fn advance(&mut self, newest: Option<Time>, server: Option<Time>) {
        self.now = self.at(server);
        if newest > self.newest {
            let passed = newest.zip(self.newest).map_or(Duration::ZERO, |(new, old)| new.since(old));
            self.now = self.now.max(self.anchor.0.plus(passed));
            (self.newest, self.anchor) = (newest, (self.now, server));
        }
    }
}
