//! The time of day, which does not follow the system's clock through a brief jump.

use std::sync::Mutex;
use std::time::{Duration, Instant, UNIX_EPOCH};

use crate::observation::Time;

/// A smaller correction to the system's clock is followed at once.
const JUMP: Duration = Duration::from_secs(2);
/// A larger one is followed once it has stood for this long.
const PATIENCE: Duration = Duration::from_secs(10);

static CLOCK: Mutex<Option<Clock>> = Mutex::new(None);

struct Clock {
    /// What it said last, and when.
    last: (Time, Instant),
    doubted_since: Option<Instant>,
    jumps: u64,
}

impl Clock {
    fn read(&mut self, system: Time, instant: Instant) -> Time {
        let steady = self.last.0.plus(instant - self.last.1);
        if system.since(steady).max(steady.since(system)) > JUMP {
            if instant - *self.doubted_since.get_or_insert(instant) < PATIENCE {
                return steady;
            }
            self.jumps += 1;
        }
        (self.last, self.doubted_since) = ((system, instant), None);
        system
    }
}

/// The time, and the number of jumps that have been followed so far. No time passes in a jump.
pub fn read() -> (Time, u64) {
    let mut clock = CLOCK.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
    let (system, instant) = (Time(0).plus(UNIX_EPOCH.elapsed().unwrap_or_default()), Instant::now());
    let clock = clock.get_or_insert(Clock { last: (system, instant), doubted_since: None, jumps: 0 });
    (clock.read(system, instant), clock.jumps)
}

pub fn now() -> Time {
    read().0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_brief_jump_is_ignored_and_a_lasting_one_is_counted() {
        let (start, at) = (Instant::now(), |second: i64| Time(second * 1_000_000_000));
        let mut clock = Clock { last: (at(10_000), start), doubted_since: None, jumps: 0 };
        let mut read = |elapsed, system| {
            let time = clock.read(at(system), start + Duration::from_secs(elapsed));
            (time.seconds(), clock.jumps)
        };
        assert_eq!([read(1, 701_201), read(3, 701_203), read(4, 10_004)], [(10_001., 0), (10_003., 0), (10_004., 0)]);
        assert_eq!([read(5, 6_405), read(14, 6_414), read(15, 6_415)], [(10_005., 0), (10_014., 0), (6_415., 1)]);
    }
}
