use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use serde::de::{self, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::sensor::learned;

/// Largest first, each with its length in nanoseconds. Months have no fixed length; a year is 365 days.
const UNITS: [(&[&str], u64); 9] = [
    (&["y", "year", "years"], 365 * 86_400_000_000_000),
    (&["w", "week", "weeks"], 7 * 86_400_000_000_000),
    (&["d", "day", "days"], 86_400_000_000_000),
    (&["h", "hr", "hour", "hours"], 3_600_000_000_000),
    (&["m", "min", "mins", "minute", "minutes"], 60_000_000_000),
    (&["s", "sec", "secs", "second", "seconds"], 1_000_000_000),
    (&["ms"], 1_000_000),
    (&["us", "µs"], 1_000),
    (&["ns"], 1),
];

/// A positive length of time, written like `30s`, `1h30m` or `1.5d`, or as a number of seconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span(pub Duration);

impl FromStr for Span {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let nanos = text.trim().parse().map(|seconds: f64| seconds * 1e9).ok().or_else(|| sum_of_parts(text));
        match nanos.map(f64::round) {
            Some(nanos) if (1.0..i64::MAX as f64).contains(&nanos) => Ok(Self(Duration::from_nanos(nanos as u64))),
            Some(_) => Err(format!("{text:?} must be longer than zero and shorter than 292 years")),
            None => {
                Err(format!("{text:?} is not a length of time such as \"500ms\", \"30s\", \"5m\", \"1h30m\" or \"7d\""))
            }
        }
    }
}

fn sum_of_parts(text: &str) -> Option<f64> {
    let (mut rest, mut nanos) = (text.trim(), 0.0);
    loop {
        let (number, after) = rest.split_at(rest.find(char::is_alphabetic)?);
        let (unit, after) = after.split_at(after.find(|c: char| !c.is_alphabetic()).unwrap_or(after.len()));
        let (_, length) = UNITS.iter().find(|(names, _)| names.contains(&unit))?;
        nanos += number.trim().parse::<f64>().ok().filter(|count| *count >= 0.0)? * *length as f64;
        rest = after;
        if rest.is_empty() {
            return Some(nanos);
        }
    }
}

/// In the largest unit that divides it.
impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let nanos = self.0.as_nanos();
        let (names, length) = UNITS.iter().find(|unit| nanos.is_multiple_of(unit.1.into())).ok_or(fmt::Error)?;
        write!(f, "{}{}", nanos / u128::from(*length), names[0])
    }
}

/// How long a sensor may be quiet before it gets a silence alarm.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Silence {
    After(Span),
    Never,
}

impl FromStr for Silence {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.trim().eq_ignore_ascii_case("never") {
            return Ok(Self::Never);
        }
        text.parse().map(Self::After).map_err(|cause| format!("{cause}, or else \"never\""))
    }
}

impl fmt::Display for Silence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::After(span) => span.fmt(f),
            Self::Never => f.write_str("never"),
        }
    }
}

/// Which cycle a learned sensor looks for: `auto`, `off`, or its length.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Season(pub learned::Season);

impl FromStr for Season {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Ok(Self(match text.trim().to_ascii_lowercase().as_str() {
            "auto" => learned::Season::Auto,
            "off" => learned::Season::Off,
            _ => learned::Season::Every(
                text.parse::<Span>().map_err(|cause| format!("{cause}, or else \"auto\" or \"off\""))?.0,
            ),
        }))
    }
}

impl fmt::Display for Season {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            learned::Season::Auto => f.write_str("auto"),
            learned::Season::Off => f.write_str("off"),
            learned::Season::Every(period) => Span(period).fmt(f),
        }
    }
}

struct TextOrSeconds;

impl Visitor<'_> for TextOrSeconds {
    type Value = String;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a length of time such as \"30s\"")
    }

    fn visit_str<E>(self, text: &str) -> Result<String, E> {
        Ok(text.to_owned())
    }

    fn visit_f64<E>(self, seconds: f64) -> Result<String, E> {
        Ok(seconds.to_string())
    }

    fn visit_i64<E>(self, seconds: i64) -> Result<String, E> {
        Ok(seconds.to_string())
    }

    fn visit_u64<E>(self, seconds: u64) -> Result<String, E> {
        Ok(seconds.to_string())
    }
}

macro_rules! serde_as_text {
    ($($name:ty),*) => {$(
        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let text = match deserializer.is_human_readable() {
                    true => deserializer.deserialize_any(TextOrSeconds)?,
                    false => String::deserialize(deserializer)?,
                };
                text.parse().map_err(de::Error::custom)
            }
        }
    )*};
}

serde_as_text!(Span, Silence, Season);
