//! Takes a daily, weekly or other fixed cycle out of a sensor's readings.

use std::time::Duration;

use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use crate::observation::Time;

const DAY: i64 = 86_400_000_000_000;
/// The median of five outvotes faults in any two of them.
const CYCLES_KEPT: usize = 5;
/// A minute of a day, or seven of a week. It bounds a sensor's memory at about 80 KB.
const MAX_BINS: i64 = 1440;
/// Readings that show how often the sensor reports, and so how many bins it can fill.
const READINGS_TO_SIZE: usize = 8;
/// Differences under this many typical steps between bins are put down to noise.
const NOISE_STEPS: f64 = 6.0;

/// An IANA time zone, stored by name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Option<String>", into = "Option<String>")]
pub struct Zone(TimeZone);

impl Zone {
    /// UTC if there is no name.
    pub fn named(name: Option<&str>) -> Result<Self, String> {
        let Some(name) = name else { return Ok(Self(TimeZone::UTC)) };
        let known = TimeZone::get(name).map(Self);
        known.map_err(|_| format!("{name:?} is not in the time zone database, whose names are like \"Europe/Paris\""))
    }

    fn local(&self, time: Time) -> i64 {
        time.0.saturating_add(i64::from(self.0.to_offset(time.timestamp()).seconds()) * 1_000_000_000)
    }
}

impl TryFrom<Option<String>> for Zone {
    type Error = String;

    fn try_from(name: Option<String>) -> Result<Self, String> {
        Self::named(name.as_deref())
    }
}

impl From<Zone> for Option<String> {
    fn from(zone: Zone) -> Self {
        zone.0.iana_name().filter(|&name| name != "UTC").map(str::to_owned)
    }
}

/// One slice of the cycle.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Bin {
    /// Its mean in the latest cycles, less each cycle's level. Oldest first.
    past: Vec<f64>,
    sum: f64,
    count: u32,
}

impl Bin {
    fn mean(&self) -> Option<f64> {
        Some(self.sum / f64::from(self.count)).filter(|mean| mean.is_finite())
    }

    fn usual(&self) -> Option<f64> {
        let mut past = [0.0; CYCLES_KEPT];
        let past = &mut past[..self.past.len()];
        past.copy_from_slice(&self.past);
        median(past)
    }
}

fn median(values: &mut [f64]) -> Option<f64> {
    values.sort_unstable_by(f64::total_cmp);
    Some(values.get(values.len() / 2)?.midpoint(values[(values.len() - 1) / 2]))
}

/// The cycle's shape. It leaves out each cycle's level, so a lasting shift is never absorbed and taken for a recovery.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Season {
    period: i64,
    zone: Zone,
    /// Kept until there are enough to size the bins.
    first: Vec<(i64, f64)>,
    bins: Vec<Bin>,
    /// In local time. Cycles count from the first reading, so that one period is enough to learn.
    cycle_start: i64,
    /// The median difference between neighbouring bins: noise, and the slope of a smooth cycle.
    typical_step: f64,
    expected: Option<f64>,
    filled: u32,
}

impl Season {
    /// Only cycles of whole days follow the clocks when they change.
    pub fn new(period: Duration, zone: &Zone) -> Self {
        let period = i64::try_from(period.as_nanos()).unwrap_or(i64::MAX).max(1);
        let zone = if period % DAY == 0 { zone.clone() } else { Zone(TimeZone::UTC) };
        let (first, bins) = (Vec::new(), Vec::new());
        Self { period, zone, first, bins, cycle_start: 0, typical_step: 0.0, expected: None, filled: 0 }
    }

    /// How far `x` is from what is usual at this point of the cycle, if that is known.
    pub fn residual(&mut self, time: Time, x: f64) -> Option<f64> {
        let local = self.zone.local(time);
        if self.bins.is_empty() {
            self.size_bins(local, x);
            return None;
        }
        let index = self.record(local, x);
        let expected = self.expect(index, x)?;
        self.expected = Some(expected);
        Some(x - expected).filter(|residual| residual.is_finite() && !self.is_on_edge(index, x, expected))
    }

    /// What the latest reading was expected to be.
    pub fn expected(&self) -> f64 {
        self.expected.unwrap_or(0.0)
    }

    /// Bins filled, and bins in all, during the first cycle.
    pub fn progress(&self) -> Option<(u32, u32)> {
        let bins = if self.bins.is_empty() { MAX_BINS as u32 } else { self.bins.len() as u32 };
        self.expected.is_none().then_some((self.filled.min(bins), bins))
    }

    fn size_bins(&mut self, local: i64, x: f64) {
        if self.first.last().is_none_or(|&(last, _)| local > last) {
            self.first.push((local, x));
        }
        if self.first.len() < READINGS_TO_SIZE {
            return;
        }
        let first = std::mem::take(&mut self.first);
        let mut gaps: Vec<_> = first.windows(2).map(|pair| pair[1].0.abs_diff(pair[0].0) as f64).collect();
        let readings = median(&mut gaps).map_or(1.0, |gap| self.period as f64 / gap);
        self.bins = vec![Bin::default(); (readings.round() as i64).clamp(1, MAX_BINS) as usize];
        self.cycle_start = first[0].0;
        for (local, x) in first {
            self.record(local, x);
        }
    }

    fn record(&mut self, local: i64, x: f64) -> usize {
        let cycles = local.saturating_sub(self.cycle_start) / self.period;
        if cycles > 0 {
            self.cycle_start += cycles * self.period;
            self.end_cycle();
        }
        let phase = i128::from(local.rem_euclid(self.period));
        let index = (phase * self.bins.len() as i128 / i128::from(self.period)) as usize;
        let bin = &mut self.bins[index];
        self.filled = self.filled.saturating_add((bin.count == 0).into());
        bin.sum += x;
        bin.count = bin.count.saturating_add(1);
        index
    }

    fn end_cycle(&mut self) {
        let mut offsets: Vec<_> = self.bins.iter().filter_map(|bin| Some(bin.mean()? - bin.usual()?)).collect();
        let level = median(&mut offsets).unwrap_or(0.0);
        for bin in &mut self.bins {
            if let Some(shape) = bin.mean().map(|mean| mean - level).filter(|shape| shape.is_finite()) {
                if bin.past.len() == CYCLES_KEPT {
                    bin.past.remove(0);
                }
                bin.past.reserve_exact(1);
                bin.past.push(shape);
            }
            (bin.sum, bin.count) = (0.0, 0);
        }
        let usual: Vec<_> = self.bins.iter().filter_map(Bin::usual).collect();
        let mut steps: Vec<_> = usual.windows(2).map(|pair| (pair[1] - pair[0]).abs()).collect();
        self.typical_step = median(&mut steps).unwrap_or(0.0);
    }

    /// Two cycles that disagree cannot outvote each other, so the one nearer to the reading stands.
    fn expect(&self, index: usize, x: f64) -> Option<f64> {
        match self.bins[index].past[..] {
            [a, b] if (a - b).abs() > NOISE_STEPS * self.typical_step => {
                Some(if (x - a).abs() <= (x - b).abs() { a } else { b })
            }
            _ => self.bins[index].usual(),
        }
    }

    /// A switch seldom falls on a bin's boundary, or at the same second each day. Beside one, a reading from
    /// the other side of it is no surprise.
    fn is_on_edge(&self, index: usize, x: f64, expected: f64) -> bool {
        let noise = NOISE_STEPS * self.typical_step;
        if (x - expected).abs() <= noise / 2.0 {
            return false;
        }
        let count = self.bins.len();
        let neighbours = [index + count - 1, index + 1].into_iter().filter_map(|i| self.bins[i % count].usual());
        let (low, high) = neighbours.fold((expected, expected), |(low, high), y| (low.min(y), high.max(y)));
        high - low > noise && (low - noise..=high + noise).contains(&x)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: i64 = DAY / 24;

    /// The residuals of hourly readings from the start of March 2026, given the day and the local hour.
    fn residuals(zone: &str, days: i64, reading: impl Fn(i64, i64) -> f64) -> Vec<Option<f64>> {
        let zone = Zone::named(Some(zone)).unwrap();
        let mut season = Season::new(Duration::from_secs(86_400), &zone);
        let hours = (0..24 * days).map(|hour| (hour / 24, Time(20_513 * DAY + hour * HOUR)));
        hours.map(|(day, time)| season.residual(time, reading(day, zone.local(time) % DAY / HOUR))).collect()
    }

    fn shifts(hour: i64) -> f64 {
        if (8..18).contains(&hour) { 100.0 } else { 20.0 }
    }

    #[test]
    fn a_day_follows_local_clocks_into_summer_time() {
        let got = residuals("Europe/Paris", 40, |_, hour| shifts(hour));
        assert!(got[..24].iter().all(Option::is_none));
        assert!(got[24..].iter().all(|&residual| residual == Some(0.0)));
    }

    #[test]
    fn a_fault_leaves_no_echo_in_later_cycles() {
        for faulty in 1..5 {
            let fault = |day, hour| if day == faulty && (10..14).contains(&hour) { 500.0 } else { 0.0 };
            let got = residuals("UTC", 10, |day, hour| shifts(hour) + fault(day, hour));
            let expected: Vec<_> = (24..240).map(|hour| Some(fault(hour / 24, hour % 24))).collect();
            assert_eq!(got[24..], expected);
        }
    }

    #[test]
    fn a_lasting_shift_is_never_absorbed() {
        let got = residuals("UTC", 30, |day, hour| shifts(hour) + if day >= 6 { 7.0 } else { 0.0 });
        assert_eq!(got[24 * 29 + 12], Some(7.0));
    }

    #[test]
    fn a_switch_that_comes_late_is_no_surprise() {
        let got = residuals("UTC", 8, |day, hour| shifts(if day == 7 { hour - 1 } else { hour }));
        assert!(got[24 * 7..].iter().flatten().all(|&residual| residual == 0.0));
    }
}
