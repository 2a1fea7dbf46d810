use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use crate::observation::Time;

/// An IANA time zone, stored by name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Option<String>", into = "Option<String>")]
pub struct Zone(TimeZone);

impl Zone {
    /// UTC if there is no name.
    pub fn named(name: Option<&str>) -> Result<Self, String> {
        let Some(name) = name else { return Ok(Self::default()) };
        let known = TimeZone::get(name).map(Self);
        known.map_err(|_| format!("{name:?} is not in the time zone database, whose names are like \"Europe/Paris\""))
    }

    /// Nanoseconds since 1970 began on this zone's clocks.
    pub fn local(&self, time: Time) -> i64 {
        time.0.saturating_add(i64::from(self.0.to_offset(time.timestamp()).seconds()) * 1_000_000_000)
    }
}

impl Default for Zone {
    fn default() -> Self {
        Self(TimeZone::UTC)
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
