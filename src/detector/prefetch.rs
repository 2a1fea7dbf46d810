//! Asks for a sensor's memory a few readings before its turn. Sensors report in rounds, so in all but small networks
//! a sensor has left the cache by the time that it reports again, and waiting for it would take longer than the work.

use super::parts::SensorId;
use super::{Detector, Resolved};

/// Readings between asking for a sensor's state, asking for what that state points to, and using both.
const LEAD: usize = 4;
const CACHE_LINE: usize = 64;
/// The part of a learned sensor that most readings touch.
const HOT_BYTES: usize = 15 * CACHE_LINE;

/// Runs ahead of the readings being applied. It changes nothing.
pub struct Scout<S> {
    far: S,
    near: S,
}

pub fn scout(resolved: &Resolved) -> Scout<impl Iterator<Item = usize>> {
    Scout { far: resolved.slots().skip(2 * LEAD), near: resolved.slots().skip(LEAD) }
}

impl<S: Iterator<Item = usize>> Scout<S> {
    /// Call it once for each reading.
    #[inline]
    pub fn advance(&mut self, detector: &Detector) {
        let sensors = &detector.sensors;
        let known = |slot: Option<usize>| Some(&sensors[SensorId(slot.filter(|&slot| slot < sensors.slots())? as u32)]);
        if let Some(sensor) = known(self.far.next())
            && let Some(learner) = sensor.learner()
        {
            let start = std::ptr::from_ref(learner);
            (0..HOT_BYTES).step_by(CACHE_LINE).for_each(|offset| prefetch(start.wrapping_byte_add(offset)));
            sensor.history.iter().for_each(|history| prefetch(&raw const **history));
        }
        if let Some(history) = known(self.near.next()).and_then(|sensor| sensor.history.as_ref()) {
            history.prefetch_next();
        }
    }
}

#[inline(always)]
pub fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has SSE, and a prefetch never faults, whatever the address.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}
