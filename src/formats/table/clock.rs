//! Written dates to instants, through time zones, daylight saving and midnight.

use std::cmp::Ordering;

use jiff::SignedDuration;
use jiff::civil::{Date, date};
use jiff::tz::{AmbiguousOffset, TimeZone};

use super::date::{DAY, Day, Written, Zone};
use super::order::ambiguity;
use crate::formats::numbers::{EPOCH_UNITS, SECOND, decimal_time};
use crate::formats::options::{DateOrder, Options};
use crate::network::Quoted;
use crate::observation::Time;

const EPOCH: Date = date(1970, 1, 1);

/// One time on its own: a count since 1970, or a date.
pub fn parse_time(text: &str, options: &Options) -> Result<Time, String> {
    if let Some(time) = EPOCH_UNITS.iter().find_map(|&(_, unit)| decimal_time(text, unit)) {
        return Ok(time);
    }
    let not_a_time = || format!("{} is not a time such as 2026-01-31 12:00, or seconds since 1970", Quoted(text));
    let written = Written::read(text).ok_or_else(not_a_time)?;
    let day = written.day.ok_or_else(not_a_time)?;
    let order = match (options.date_order, day.resolve(DateOrder::Dmy), day.resolve(DateOrder::Mdy)) {
        (Some(order), ..) => order,
        (None, None, _) => DateOrder::Mdy,
        (None, Some(a), Some(b)) if a != b && !matches!(day, Day::Open { dotted: true, .. }) => {
            options.likely_date_order.ok_or_else(|| ambiguity(text))?
        }
        _ => DateOrder::Dmy,
    };
    Clock::new(options.timezone.clone(), order).time(written, text)?.ok_or_else(not_a_time)
}

/// Reads a column's times in turn. Each one can settle what the next leaves open.
#[derive(Clone)]
pub struct Clock {
    /// For dates that name no zone. `None` is UTC.
    pub zone: Option<TimeZone>,
    pub order: DateOrder,
    previous: Option<i64>,
    /// The last difference between two times that was not zero.
    step: i64,
    /// How many rows in a row have had the previous time, and the one before it.
    repeats: [u64; 2],
    /// The last date, and the seconds from 1970 to its start.
    midnight: (Date, i64),
}

impl Clock {
    pub fn new(zone: Option<TimeZone>, order: DateOrder) -> Self {
        Self { zone, order, previous: None, step: 0, repeats: [0; 2], midnight: (EPOCH, 0) }
    }

    /// `None` if there is no such date. An error if the way that the whole column is read must be wrong.
    #[inline(always)]
    pub fn time(&mut self, written: Written, text: &str) -> Result<Option<Time>, String> {
        let clock = written.clock.unwrap_or(0);
        let nanos = match written.day.map(|day| (day, day.resolve(self.order))) {
            None => Some(self.nearest_day(clock)),
            Some((_, Some(date))) => {
                if date != self.midnight.0 {
                    self.midnight = (date, date.duration_since(EPOCH).as_secs());
                }
                match (written.zone, &self.zone) {
                    (Some(Zone::Offset(seconds)), _) => self.instant(clock, seconds),
                    (_, Some(zone)) => self.local(zone, clock),
                    (None, None) => self.instant(clock, 0),
                    (Some(Zone::Unclear), None) => {
                        return Err(format!("the zone in {} could be one of several; give --timezone", Quoted(text)));
                    }
                }
            }
            Some((day, None)) if [DateOrder::Dmy, DateOrder::Mdy].iter().any(|&order| day.resolve(order).is_some()) => {
                let order = format!("{:?}", self.order).to_lowercase();
                return Err(format!(
                    "{} is no date in the order {order}; check --date-order and the file",
                    Quoted(text)
                ));
            }
            Some(_) => None,
        };
        let Some(nanos) = nanos else { return Ok(None) };
        match self.previous.replace(nanos).map_or(0, |previous| nanos.saturating_sub(previous)) {
            0 => self.repeats[0] += 1,
            step => (self.step, self.repeats) = (step, [1, self.repeats[0]]),
        }
        Ok(Some(Time(nanos)))
    }

    /// A time of day with no date starts again at midnight.
    fn nearest_day(&self, clock: i64) -> i64 {
        match self.previous {
            Some(previous) if clock < DAY => clock.saturating_add(
                previous.saturating_sub(clock).saturating_add(DAY / 2).div_euclid(DAY).saturating_mul(DAY),
            ),
            _ => clock,
        }
    }

    /// On the last date. `None` outside the years 1678 to 2262.
    #[inline]
    fn instant(&self, clock: i64, offset_seconds: i32) -> Option<i64> {
        (self.midnight.1 - i64::from(offset_seconds)).checked_mul(SECOND)?.checked_add(clock)
    }

    fn local(&self, zone: &TimeZone, clock: i64) -> Option<i64> {
        let civil = self.midnight.0.at(0, 0, 0, 0).checked_add(SignedDuration::from_nanos(clock)).ok()?;
        match zone.to_ambiguous_timestamp(civil).offset() {
            AmbiguousOffset::Unambiguous { offset } | AmbiguousOffset::Gap { before: offset, .. } => {
                self.instant(clock, offset.seconds())
            }
            AmbiguousOffset::Fold { before, after } => Some(
                self.in_repeated_hour(self.instant(clock, before.seconds())?, self.instant(clock, after.seconds())?),
            ),
        }
    }

    /// When the clocks go back, the rows keep going the way that they were.
    fn in_repeated_hour(&self, earlier: i64, later: i64) -> i64 {
        let Some(previous) = self.previous else { return earlier };
        let is_backward = self.step < 0 && previous >= earlier || self.step == 0 && previous > later;
        let (first, second) = if is_backward { (later, earlier) } else { (earlier, later) };
        let has_passed = match first.cmp(&previous) {
            // Hourly rows never go back: they give one time to twice the usual number of rows.
            Ordering::Equal => self.repeats[0] >= self.repeats[1] && self.step.saturating_abs() >= later - earlier,
            order => {
                (order == Ordering::Greater) == is_backward
                    && second.abs_diff(previous) <= first.abs_diff(previous).max((later - earlier) as u64)
            }
        };
        if has_passed { second } else { first }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Minutes between the rows, on the night that the clocks go back from 03:00 to 02:00.
    fn steps(times: &str) -> Vec<i64> {
        let mut clock = Clock::new(TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").ok(), DateOrder::Dmy);
        let read = |time| clock.time(Written::read(&format!("2026-10-25 {time}")).unwrap(), "").unwrap().unwrap().0;
        let times: Vec<i64> = times.split(' ').map(read).collect();
        times.windows(2).map(|pair| (pair[1] - pair[0]) / (60 * SECOND)).collect()
    }

    #[test]
    fn the_repeated_hour_is_told_by_the_rows_around_it() {
        assert_eq!(steps("1:30 2:00 2:30 2:00 2:30 3:00"), [30; 5]);
        assert_eq!(steps("3:00 2:30 2:00 2:30 2:00 1:30"), [-30; 5]);
        assert_eq!(steps("0:00 1:00 2:00 2:00 3:00"), [60; 4]);
        assert_eq!(steps("1:00 1:00 2:00 2:00 2:00 2:00 3:00"), [0, 60, 0, 60, 0, 60]);
    }

    #[test]
    fn a_time_on_its_own() {
        let read = |text| parse_time(text, &Options::default()).map(Time::seconds);
        for text in ["1767225600", "1767225600000", "2026-01-01", "1/1/2026", "2026-01-01T01:00+01:00"] {
            assert_eq!(read(text), Ok(1_767_225_600.0), "{text}");
        }
        assert!(read("1/2/2026").unwrap_err().contains("--date-order"));
    }
}
