//! Observations in JSON: one, an array of them, or one a line.

pub(super) mod lexer;
pub(super) mod tree;
mod write;

use std::borrow::Cow;
use std::collections::BTreeSet;

use lexer::{Lexer, Token};
pub use write::write;

use super::Error;
use super::limits::Budget;
use super::numbers::{EARLIEST_CLOCK, SECOND, decimal_time};
use super::stamp::{self, Builder};
use crate::network::{MAX_NAME_BYTES, Quoted, suggestion};
use crate::observation::{Batch, Stamp, StepInference, Time, When};

const KEYS: [&str; 7] = ["time", "readings", "age", "source", "sequence", "inference", "node"];

/// ```
/// let batch = onset::formats::json::parse(br#"{"time": 1767225600.5, "readings": {"flow": 12.1}}"#)?;
/// assert_eq!(batch.readings()[0].value, 12.1);
/// # Ok::<(), onset::formats::Error>(())
/// ```
pub fn parse(body: &[u8]) -> Result<Batch, Error> {
    let mut lexer = Lexer::new(utf8(body)?);
    if lexer.peek().is_none() {
        return Err(Error::Malformed(r#"the body is empty; send JSON such as {"readings": {"flow": 12.1}}"#.into()));
    }
    let mut parser = Parser::new(body.len(), &strict_time);
    while let Some(first) = lexer.peek() {
        match first {
            b'[' => lexer.array(|lexer| parser.observation(lexer))?,
            b'{' => parser.observation(&mut lexer)?,
            _ => return Err(lexer.expected("an observation, which starts with `{`")),
        }
    }
    Ok(parser.builder.batch)
}

/// Whether the first object in `text` has an object of readings.
pub(super) fn has_readings(text: &str) -> bool {
    let (mut lexer, mut found) = (Lexer::new(text), false);
    lexer.eat(b'[');
    if lexer.peek() == Some(b'{') {
        // Whoever reads it next reports broken JSON.
        _ = lexer.object(|lexer, key| {
            found |= key == "readings" && lexer.peek() == Some(b'{');
            lexer.skip().map(drop)
        });
    }
    found
}

pub(super) fn utf8(body: &[u8]) -> Result<&str, Error> {
    str::from_utf8(body).map_err(|error| Error::Line {
        line: 1 + memchr::memchr_iter(b'\n', &body[..error.valid_up_to()]).count() as u64,
        cause: "JSON must be UTF-8, and this is not".into(),
    })
}

/// Seconds since 1970, or RFC 3339.
fn strict_time(text: &str) -> Result<Time, String> {
    if let Some(time) = decimal_time(text, SECOND) {
        return Ok(time);
    }
    if let Ok(count) = fast_float2::parse(text) {
        return Err(stamp::bad_seconds(count));
    }
    let nanos = text.parse().ok().and_then(|time: jiff::Timestamp| time.as_nanosecond().try_into().ok());
    nanos.map(Time).ok_or_else(|| {
        format!("time is {}, must be seconds since 1970 or RFC 3339, as in 2026-01-01T12:00:00Z", Quoted(text))
    })
}

pub(super) struct Parser<'a> {
    pub builder: Builder,
    /// If this is set, keys that are clearly not onset's are listed in it, and their observations kept.
    pub foreign_keys: Option<BTreeSet<String>>,
    budget: Budget,
    /// Files may spell times in more ways than requests may.
    read_time: &'a dyn Fn(&str) -> Result<Time, String>,
}

/// An observation's keys, but for its readings.
#[derive(Default)]
struct Keys<'a> {
    stamp: Stamp,
    source: Option<Cow<'a, str>>,
    sequence: Option<u64>,
    node: Option<Cow<'a, str>>,
}

impl<'a> Parser<'a> {
    pub fn new(body_bytes: usize, read_time: &'a dyn Fn(&str) -> Result<Time, String>) -> Self {
        Self { builder: Builder::default(), foreign_keys: None, budget: Budget::for_body(body_bytes), read_time }
    }

    pub fn observation(&mut self, lexer: &mut Lexer) -> Result<(), Error> {
        let (mut keys, mut fault, mut has_readings) = (Keys::default(), None, false);
        if lexer.peek() == Some(b'{') {
            lexer.object(|lexer, key| {
                if key == "readings" && lexer.peek() == Some(b'{') {
                    has_readings = true;
                    return lexer.object(|lexer, name| self.reading(name, lexer.skip()?));
                }
                // The usual time is not first read as a double, which would take as long again.
                if key == "time"
                    && keys.stamp.when == When::Now
                    && let Some(text) = lexer.digits()
                {
                    match decimal_time(text, SECOND).map_or_else(|| (self.read_time)(text), Ok) {
                        Ok(time) => keys.stamp.when = When::At(time),
                        Err(reason) => fault = Some(reason),
                    }
                    return Ok(());
                }
                let value = lexer.skip()?;
                if fault.is_none() {
                    fault = self.key(&mut keys, key, value).err();
                }
                Ok(())
            })?;
        } else {
            fault = Some(format!("an observation must be an object, not {}", lexer.skip()?.shown()));
        }
        let Keys { stamp, source, sequence, node } = keys;
        let stamp = match (fault, source, sequence) {
            (Some(fault), ..) => Err(fault),
            _ if !has_readings => Err(r#"an observation needs readings, as in {"readings": {"flow": 12.1}}"#.into()),
            (_, None, None) => Ok(stamp),
            (_, Some(source), Some(n)) => stamp::origin(&source, n).map(|o| Stamp { origin: Some(o), ..stamp }),
            _ => Err("source and sequence go together: give both or neither".into()),
        };
        self.builder.finish(stamp, node.as_deref());
        self.budget.check(&self.builder.batch)
    }

    #[inline(always)]
    fn reading(&mut self, name: &str, value: Token) -> Result<(), Error> {
        let number = match &value {
            Token::Number(number, _) => Some(*number),
            Token::Null => Some(f64::NAN),
            Token::Bool(on) => Some(f64::from(*on)),
            Token::Text(text) => fast_float2::parse(text.trim()).ok(),
            Token::Object | Token::Array => None,
        };
        match number {
            Some(number) => self.builder.push(name, number),
            None => {
                let reason = format!("{} is {}, must be a number or null", Quoted(name), value.shown());
                self.builder.batch.reject(Some(&name[..name.floor_char_boundary(MAX_NAME_BYTES)]), reason);
            }
        }
        self.budget.check(&self.builder.batch)
    }

    #[inline(never)]
    fn key<'t>(&mut self, keys: &mut Keys<'t>, key: &str, value: Token<'t>) -> Result<(), String> {
        match (key, value) {
            (_, Token::Null) if key != "readings" && KEYS.contains(&key) => {}
            ("time" | "age", _) if keys.stamp.when != When::Now => return Err("give one time or one age".into()),
            ("time", Token::Number(_, text)) => keys.stamp.when = When::At((self.read_time)(text)?),
            ("time", Token::Text(text)) => keys.stamp.when = When::At((self.read_time)(text.trim())?),
            ("age", Token::Number(seconds, _)) => keys.stamp.when = stamp::ago(seconds)?,
            ("source", Token::Text(text)) => keys.source = Some(text),
            ("sequence", Token::Number(_, text)) if let Ok(number) = text.parse() => keys.sequence = Some(number),
            ("inference", Token::Text(text)) if text == "exact" => keys.stamp.inference = Some(StepInference::Exact),
            ("inference", Token::Text(text)) if text == "mean-field" => {
                keys.stamp.inference = Some(StepInference::MeanField);
            }
            ("node", Token::Text(text)) => keys.node = Some(text),
            (_, value) => return self.other_key(key, &value, keys.stamp.when != When::Now),
        }
        Ok(())
    }

    #[cold]
    fn other_key(&mut self, key: &str, value: &Token, has_time: bool) -> Result<(), String> {
        const MOST_LISTED: usize = 8;
        let Some(foreign) = &mut self.foreign_keys else { return Err(bad_key(key, value)) };
        if foreign.contains(key) {
            return Ok(());
        }
        let may_be_time = match value {
            Token::Number(number, _) => *number > EARLIEST_CLOCK,
            Token::Text(text) => text.len() > 8 && (self.read_time)(text).is_ok(),
            _ => false,
        };
        if may_be_time && !has_time || !suggestion(key, KEYS).is_empty() {
            return Err(bad_key(key, value));
        }
        foreign.extend((foreign.len() < MOST_LISTED).then(|| key.to_owned()));
        Ok(())
    }
}

#[cold]
fn bad_key(key: &str, value: &Token) -> String {
    let rule = match key {
        "time" => "seconds since 1970 or an RFC 3339 string",
        "readings" => "an object of sensors and their values",
        "age" => "a number of seconds",
        "source" | "node" => "a string",
        "sequence" => "a whole number, 0 or more",
        "inference" => r#""exact" or "mean-field""#,
        _ => {
            let hint = suggestion(key, KEYS);
            let hint = if hint.is_empty() { r#"; sensors go inside "readings""# } else { &hint };
            return format!("unknown key {}{hint}", Quoted(key));
        }
    };
    format!("{key} is {}, must be {rule}", value.shown())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::formats::testing::{refused, shown};
    use crate::observation::NameId;

    fn read(text: &str) -> Batch {
        parse(text.as_bytes()).unwrap()
    }

    #[test]
    fn one_an_array_or_lines() {
        let (a, b) = (r#"{"time": 1, "readings": {"x": 2, "\u00e9": -3e1}}"#, r#"{"readings":{"x":true},"age":2}"#);
        for text in [format!("[{a},\n {b}]"), format!("\u{feff}{a}\r\n\r\n{b}\r\n")] {
            assert_eq!(shown(&read(&text)), ["1 x=2 é=-30", "2s ago x=1"]);
            assert_eq!(read(&text).names().len(), 2);
        }
    }

    #[test]
    fn times_are_exact() {
        for time in ["1767225600.123456789", r#""2026-01-01T01:00:00.123456789+01:00""#] {
            let batch = read(&format!(r#"{{"time": {time}, "readings": {{}}}}"#));
            assert_eq!(batch.observations().next().unwrap().0.when, When::At(Time(1_767_225_600_123_456_789)));
        }
    }

    #[test]
    fn a_bad_value_loses_only_itself() {
        let batch =
            read(r#"{"readings": {"a": null, "b": NaN, "c": "hot", "d": [1, {}], "e": "4.5", "f": -Infinity}}"#);
        assert_eq!(shown(&batch), ["now a=NaN b=NaN e=4.5 f=-inf"]);
        let reasons =
            [r#"0 c: "c" is "hot", must be a number or null"#, r#"0 d: "d" is an array, must be a number or null"#];
        assert_eq!(refused(&batch), reasons);
    }

    #[test]
    fn a_bad_key_loses_only_its_observation() {
        for (keys, reason) in [
            (r#""timestamp": 1"#, r#"unknown key "timestamp"; did you mean `time`?"#),
            (r#""time": 1767225600000"#, "looks like milliseconds"),
            (r#""time": "2026-01-01 12:00""#, "RFC 3339"),
            (r#""time": 1, "age": 1"#, "one time or one age"),
            (r#""age": -1"#, "0 or more"),
            (r#""sequence": 1"#, "go together"),
            (r#""source": "a", "sequence": 1.5"#, "sequence is 1.5, must be a whole number"),
            (r#""inference": "pairwise""#, r#"must be "exact" or "mean-field""#),
        ] {
            let batch = read(&format!(r#"[{{"readings": {{"x": 1}}}}, {{"readings": {{"x": 2}}, {keys}}}]"#));
            assert_eq!(shown(&batch), ["now x=1"]);
            assert!(
                matches!(&refused(&batch)[..], [only] if only.starts_with("1 *") && only.contains(reason)),
                "{keys}"
            );
        }
    }

    #[test]
    fn node_places_discovered_sensors() {
        let batch = read(r#"{"readings": {"l/s": 1}, "node": "pump"} {"readings": {"l/s": 1, "a/b": 2}}"#);
        assert_eq!([0, 1].map(|id| batch.describe(NameId(id)).node), ["pump", "a"]);
    }

    #[test]
    fn broken_json_names_its_line() {
        let error = |text: &str| parse(text.as_bytes()).unwrap_err().to_string();
        let second = r#"line 2: invalid JSON: expected `:`, found "1}}""#;
        assert_eq!(error("{\"readings\": {}}\n{\"readings\": {\"x\" 1}}\n"), second);
        assert_eq!(error("{\"readings\": {}\n"), "line 1: invalid JSON: expected `,` or `}`, but the text ends");
        assert_eq!(error(&"[".repeat(100_000)), "line 1: JSON may nest only 32 deep");
    }
}
