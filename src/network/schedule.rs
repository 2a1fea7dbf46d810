//! Mutes that recur, or that are planned for given dates.

use std::time::Duration;

use jiff::ToSpan;
use jiff::civil::{self, Date};
use jiff::tz::TimeZone;
use serde::{Deserialize, Deserializer, Serialize};

use super::{Error, Span};
use crate::observation::Time;

/// A mute that begins by the clock, in the network's time zone.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table of a mute's settings")]
#[cfg_attr(feature = "cli", derive(utoipa::ToSchema))]
pub struct Schedule {
    /// With no `nodes` and no `sensors`, it mutes the whole network.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub nodes: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sensors: Vec<String>,
    /// With no `days` and no `dates`, it is for every day.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub days: Vec<Day>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[cfg_attr(feature = "cli", schema(value_type = Vec<String>))]
    pub dates: Vec<Civil<Date>>,
    /// Midnight if it is left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "cli", schema(value_type = Option<String>))]
    pub at: Option<Civil<civil::Time>>,
    /// The rest of the day if it is left out.
    #[serde(rename = "for", skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "cli", schema(value_type = Option<String>))]
    pub span: Option<Span>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[cfg_attr(feature = "cli", derive(utoipa::ToSchema))]
pub enum Day {
    #[serde(alias = "monday")]
    Mon,
    #[serde(alias = "tuesday")]
    Tue,
    #[serde(alias = "wednesday")]
    Wed,
    #[serde(alias = "thursday")]
    Thu,
    #[serde(alias = "friday")]
    Fri,
    #[serde(alias = "saturday")]
    Sat,
    #[serde(alias = "sunday")]
    Sun,
}

/// A date or a time of day, in quotes or as TOML writes them without.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Civil<T>(pub T);

impl<T: ToString> Serialize for Civil<T> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.0.to_string())
    }
}

impl<'de, T: std::str::FromStr> Deserialize<'de> for Civil<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        const LONGEST: usize = "2027-12-24".len();
        let text = match toml::Value::deserialize(deserializer)? {
            toml::Value::String(text) => text,
            toml::Value::Datetime(written) => written.to_string(),
            other => other.to_string(),
        };
        // The parser would take a date with its time, and drop one of them.
        let parsed = text.parse().ok().filter(|_| text.len() <= LONGEST);
        let rule = r#"a date is like "2027-12-24", and a time of day like "02:30""#;
        parsed.map(Self).ok_or_else(|| serde::de::Error::custom(format!("cannot read {text:?}: {rule}")))
    }
}

impl Schedule {
    pub(super) fn check(&self) -> Result<(), Error> {
        const DAY: Duration = Duration::from_secs(86_400);
        let is_all_day = self.span.map_or(self.at.is_none(), |span| span.0 >= DAY);
        if self.days.is_empty() && self.dates.is_empty() && is_all_day {
            return Err(Error::at(&[], "would never end: give `days` or `dates`, or `at` and a `for` of under a day"));
        }
        Ok(())
    }

    /// The start and the end of the first mute that ends after `time`.
    pub fn next(&self, time: Time, zone: &TimeZone) -> Option<(Time, Time)> {
        let earliest = zone.to_datetime(time.minus(self.span.map_or(Duration::ZERO, |span| span.0)).timestamp()).date();
        let is_chosen = |date: &Date| match &self.days[..] {
            [] => self.dates.is_empty(),
            days => days.iter().any(|&day| day as i8 == date.weekday().to_monday_zero_offset()),
        };
        let recurring = earliest.series(1.day()).take(9).filter(is_chosen);
        let dates = recurring.chain(self.dates.iter().map(|date| date.0));
        dates.filter_map(|date| self.on(date, zone)).filter(|&(_, end)| end > time).min()
    }

    fn on(&self, date: Date, zone: &TimeZone) -> Option<(Time, Time)> {
        let time = |local| Some(Time(zone.to_timestamp(local).ok()?.as_nanosecond().try_into().ok()?));
        let start = time(date.to_datetime(self.at.map_or(civil::Time::midnight(), |at| at.0)))?;
        let end = self.span.map_or_else(|| time(date.tomorrow().ok()?.into()), |span| Some(start.plus(span.0)))?;
        Some((start, end))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::network::parse_toml;

    #[test]
    fn mutes_keep_to_local_time() {
        // Clocks go forward on Sunday 28 March 2027.
        let zone = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
        for (schedule, now, expected) in [
            ("at = '23:00'\nfor = '2h'", "03-26T23:30", Some(["03-26T22:00", "03-27T00:00"])),
            ("at = 23:00:00\nfor = '2h'", "03-28T12:00", Some(["03-28T21:00", "03-28T23:00"])),
            ("days = ['sunday']", "03-22T12:00", Some(["03-27T23:00", "03-28T22:00"])),
            ("days = ['fri']\nat = '18:00'\nfor = '3d'", "03-22T12:00", Some(["03-19T17:00", "03-22T17:00"])),
            ("dates = [2027-12-25, '2027-05-01']", "03-22T12:00", Some(["04-30T22:00", "05-01T22:00"])),
            ("dates = ['2027-01-01']", "03-22T12:00", None),
        ] {
            let at =
                |text: &str| Time(format!("2027-{text}Z").parse::<jiff::Timestamp>().unwrap().as_nanosecond() as i64);
            let next = parse_toml::<Schedule>(schedule).unwrap().next(at(now), &zone);
            assert_eq!(next, expected.map(|[start, end]| (at(start), at(end))), "{schedule}");
        }
    }
}
