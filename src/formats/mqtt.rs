//! MQTT payloads: an observation, a bare number, or a device's own JSON.

use std::fmt::Write;
use std::sync::Arc;

use super::json::lexer::{Lexer, Token};
use super::limits::Budget;
use super::numbers::{EARLIEST_CLOCK, switch};
use super::{Error, json};
use crate::network::check_name;
use crate::observation::{Batch, Stamp};

/// Under these keys devices report their clocks, which are no measurements.
const CLOCK_KEYS: [&str; 4] = ["time", "timestamp", "ts", "last_seen"];

/// A bare value is a reading of the sensor `topic`. An object's values are readings of `topic/key.inner_key`, on the
/// node `topic`. A payload with no number in it, such as `Online`, gives an empty batch.
pub fn parse(topic: &str, payload: &[u8]) -> Result<Batch, Error> {
    let mut device = Device { batch: Batch::default(), name: topic.to_owned(), node: None };
    let budget = Budget::for_body(payload.len());
    match payload.trim_ascii() {
        [b'{' | b'[', ..] if json::has_readings(json::utf8(payload)?) => return json::parse(payload),
        [b'{', ..] => {
            let mut lexer = Lexer::new(json::utf8(payload)?);
            device.node = Some(topic.into());
            device.value(&mut lexer, '/', budget)?;
            if lexer.peek().is_some() {
                return Err(lexer.expected("the end"));
            }
        }
        bare => {
            let text = str::from_utf8(bare).unwrap_or_default().trim_matches('"');
            if let Some(value) = fast_float2::parse(text).ok().or_else(|| switch(text)) {
                device.push(value);
            }
        }
    }
    if !device.batch.readings().is_empty() {
        device.batch.finish(Stamp::default());
    }
    Ok(device.batch)
}

struct Device {
    batch: Batch,
    /// The path to the value being read.
    name: String,
    node: Option<Arc<str>>,
}

impl Device {
    fn value(&mut self, lexer: &mut Lexer, joint: char, budget: Budget) -> Result<(), Error> {
        let length = self.name.len();
        let mut inner = |lexer: &mut Lexer, key: &dyn std::fmt::Display| {
            _ = write!(self.name, "{joint}{key}");
            let read = self.value(lexer, '.', budget);
            self.name.truncate(length);
            read
        };
        match lexer.token()? {
            Token::Object => lexer.object(|lexer, key| inner(lexer, &key))?,
            Token::Array => {
                let mut indexes = 0u64..;
                lexer.array(|lexer| inner(lexer, &indexes.next().unwrap_or_default()))?;
            }
            Token::Number(value, _) if value >= EARLIEST_CLOCK && self.is_clock() => {}
            Token::Number(value, _) => self.push(value),
            Token::Bool(on) => self.push(f64::from(on)),
            Token::Text(text) => switch(&text).into_iter().for_each(|value| self.push(value)),
            Token::Null => {}
        }
        budget.check(&self.batch)
    }

    fn is_clock(&self) -> bool {
        let key = self.name.rsplit(['/', '.']).next().unwrap_or_default();
        CLOCK_KEYS.iter().any(|clock| key.eq_ignore_ascii_case(clock))
    }

    fn push(&mut self, value: f64) {
        if let Err(reason) = check_name(&self.name) {
            return self.batch.reject(None, reason);
        }
        let name = self.batch.add_name(&self.name);
        if let Some(node) = &self.node {
            self.batch.place(name, node);
        }
        self.batch.push(name, value);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::formats::testing::shown;
    use crate::observation::NameId;

    fn read(payload: &str) -> Vec<String> {
        shown(&parse("a/b", payload.as_bytes()).unwrap())
    }

    #[test]
    fn bare_values_and_observations() {
        assert_eq!(read(" 21.5\n"), ["now a/b=21.5"]);
        assert_eq!(read("OFF"), ["now a/b=0"]);
        assert_eq!(read(r#"{"time": 3, "readings": {"flow": 1}}"#), ["3 flow=1"]);
        for nothing in ["", "Online", r#"[{"ieee_address": "0x1"}]"#, r#"{"state": "online"}"#] {
            assert!(read(nothing).is_empty(), "{nothing}");
        }
    }

    #[test]
    fn tasmota_and_zigbee2mqtt() {
        let tasmota = r#"{"Time":"2026-01-01T12:00:00","ENERGY":{"Power":[40,7],"Voltage":231},"POWER":"ON"}"#;
        assert_eq!(
            read(tasmota),
            ["now a/b/ENERGY.Power.0=40 a/b/ENERGY.Power.1=7 a/b/ENERGY.Voltage=231 a/b/POWER=1"]
        );
        let zigbee = r#"{"action":null,"contact":false,"last_seen":1767225600000,"update":{"state":"idle"}}"#;
        assert_eq!(read(zigbee), ["now a/b/contact=0"]);
    }

    #[test]
    fn the_topic_is_the_node() {
        assert_eq!(parse("a/b", br#"{"l/s": 1}"#).unwrap().describe(NameId(0)).node, "a/b");
    }

    #[test]
    fn broken_json_is_an_error() {
        assert!(parse("a", br#"{"x": 1"#).is_err());
    }
}
