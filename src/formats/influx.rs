//! Influx line protocol: `measurement,tag=value field=1.5,other=2i 1767225600000000000`.
//!
//! Each line is an observation. Each number or boolean in it is a reading of `measurement,tag=value/field`.

use std::borrow::Cow;
use std::str::FromStr;

use super::Error;
use super::limits::Budget;
use super::numbers::{SECOND, epoch_unit, leading_digits};
use super::scan::first_of;
use crate::network::{Quoted, check_longer_name};
use crate::observation::{Batch, Naming, Stamp, Time};

const WORD_ENDS: [u8; 3] = *b", \n";
const KEY_ENDS: [u8; 4] = *b", \n=";

/// The unit of the timestamps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Precision {
    /// `None` to go by each timestamp's size.
    nanos: Option<i64>,
}

impl Precision {
    /// For files, which do not say.
    pub const BY_SIZE: Self = Self { nanos: None };
}

impl Default for Precision {
    fn default() -> Self {
        Self { nanos: Some(1) }
    }
}

/// The `precision` parameter, as any version of the write API spells it.
impl FromStr for Precision {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let nanos = match text {
            "auto" => return Ok(Self::BY_SIZE),
            "" | "n" | "ns" | "nanosecond" => 1,
            "u" | "us" | "µ" | "microsecond" => 1_000,
            "ms" | "millisecond" => 1_000_000,
            "s" | "second" => SECOND,
            "m" => 60 * SECOND,
            "h" => 3600 * SECOND,
            _ => return Err(Error::Malformed(format!("precision is {}, must be ns, us, ms, s, m or h", Quoted(text)))),
        };
        Ok(Self { nanos: Some(nanos) })
    }
}

pub fn parse(body: &[u8], precision: Precision) -> Result<Batch, Error> {
    // A stray byte, most often in a string field, must not cost the whole body.
    let text = str::from_utf8(body).map_or_else(|_| String::from_utf8_lossy(body), Cow::Borrowed);
    let mut parser = Parser::new(text.trim_start_matches('\u{feff}'), precision);
    while parser.find_point() {
        if let Err(cause) = parser.point()? {
            parser.batch.refuse(format!("line {}: {cause}", parser.line));
        }
    }
    Ok(parser.batch)
}

pub(super) struct Parser<'a> {
    pub batch: Batch,
    /// The line on which the current point starts, from 1.
    pub line: u64,
    pub position: usize,
    /// Whether the text ended inside the current point's string.
    pub is_in_string: bool,
    /// Line breaks inside the current point's strings.
    inner_lines: u64,
    text: &'a str,
    precision: Precision,
    budget: Budget,
    /// Each tag of the current point: its key, and the whole of it with its comma.
    tags: Vec<(&'a str, &'a str)>,
    sorted_series: String,
    /// What followed the last point's fields, and the time that it gave.
    last_ending: (&'a [u8], Option<Time>),
}

impl<'a> Parser<'a> {
    pub fn new(text: &'a str, precision: Precision) -> Self {
        const SHORT_LINE_BYTES: usize = 48;
        const MOST_RESERVED_BYTES: usize = 1 << 20;
        let mut batch = Batch::new(Naming::Influx);
        let bytes = text.len().min(MOST_RESERVED_BYTES);
        batch.reserve(bytes / SHORT_LINE_BYTES + 1, bytes);
        let budget = Budget::for_body(text.len());
        let (tags, sorted_series, last_ending) = Default::default();
        Self {
            batch,
            line: 1,
            position: 0,
            is_in_string: false,
            inner_lines: 0,
            text,
            precision,
            budget,
            tags,
            sorted_series,
            last_ending,
        }
    }

    /// Passes over blank lines and comments. False at the end.
    #[inline]
    pub fn find_point(&mut self) -> bool {
        self.line += std::mem::take(&mut self.inner_lines);
        self.is_in_string = false;
        loop {
            match self.peek() {
                Some(b'\n') => (self.position, self.line) = (self.position + 1, self.line + 1),
                Some(b' ' | b'\t' | b'\r') => self.position += 1,
                Some(b'#') => self.skip_line(),
                next => return next.is_some(),
            }
        }
    }

    /// Adds the point's observation, or gives the reason to refuse it, and stops at the end of its line.
    #[inline(always)]
    pub fn point(&mut self) -> Result<Result<(), String>, Error> {
        let read = self.series().and_then(|series| self.fields(series)).and_then(|()| self.timestamp());
        self.budget.check(&self.batch)?;
        Ok(read
            .map(|time| self.batch.finish(time.map_or_else(Stamp::default, Stamp::from)))
            .inspect_err(|_| self.skip_line()))
    }

    /// The series key, or `None` if its tags were out of order and it is in `sorted_series`.
    #[inline(always)]
    fn series(&mut self) -> Result<Option<&'a str>, String> {
        let start = self.position;
        let measurement = self.word(WORD_ENDS);
        if measurement.is_empty() {
            return Err("the measurement is missing".into());
        }
        self.tags.clear();
        while self.peek() == Some(b',') {
            let comma = self.position;
            self.position += 1;
            let key = self.word(KEY_ENDS);
            if key.is_empty() || !self.eat(b'=') || self.word(WORD_ENDS).is_empty() {
                return Err(format!(
                    "tag {} must have the form key=value",
                    Quoted(&self.text[comma + 1..self.position])
                ));
            }
            self.tags.push((key, &self.text[comma..self.position]));
        }
        if self.tags.is_sorted_by(|a, b| a.0 < b.0) {
            return Ok(Some(&self.text[start..self.position]));
        }
        self.tags.sort_unstable();
        if let Some(pair) = self.tags.windows(2).find(|pair| pair[0].0 == pair[1].0) {
            return Err(format!("tag {} is given twice", Quoted(pair[0].0)));
        }
        measurement.clone_into(&mut self.sorted_series);
        self.sorted_series.extend(self.tags.iter().map(|(_, tag)| *tag));
        Ok(None)
    }

    #[inline(always)]
    fn fields(&mut self, series: Option<&str>) -> Result<(), String> {
        self.skip_spaces();
        loop {
            let key = self.word(KEY_ENDS);
            if key.is_empty() || !self.eat(b'=') {
                return Err(format!("expected a field such as value=1.5, found {}", Quoted(key)));
            }
            if let Some(value) = self.value(key)? {
                let series = series.unwrap_or(&self.sorted_series);
                check_longer_name(series, 1 + key.len())?;
                let name = match first_of(key.as_bytes(), *b"/") < key.len() {
                    false => self.batch.add_name_parts(&[series, "/", key]),
                    true => self.batch.add_name_parts(&[series, "/", &key.replace('/', "\\/")]),
                };
                self.batch.push(name, value);
            }
            // `point` makes an error of a spent budget.
            if !self.eat(b',') || self.budget.check(&self.batch).is_err() {
                return Ok(());
            }
        }
    }

    /// `None` for a string.
    #[inline(always)]
    fn value(&mut self, key: &str) -> Result<Option<f64>, String> {
        let rest = &self.text.as_bytes()[self.position..];
        let ends = |at: usize| matches!(rest.get(at), None | Some(b',' | b' ' | b'\n' | b'\r' | b'\t'));
        if let Ok((value, length)) = fast_float2::parse_partial(rest) {
            let digits = |from: usize| rest[from..length].iter().all(u8::is_ascii_digit);
            let suffix = match rest.get(length) {
                Some(b'i') => digits(usize::from(rest[0] == b'-')),
                Some(b'u') => digits(0),
                _ => false,
            };
            if ends(length + usize::from(suffix)) {
                self.position += length + usize::from(suffix);
                return Ok(Some(value));
            }
        }
        if self.eat(b'"') {
            return self.string(key).map(|()| None);
        }
        match self.word(WORD_ENDS).trim_end() {
            "t" | "T" | "true" | "True" | "TRUE" => Ok(Some(1.0)),
            "f" | "F" | "false" | "False" | "FALSE" => Ok(Some(0.0)),
            other => {
                Err(format!("field {} is {}, must be a number, a boolean or in quotes", Quoted(key), Quoted(other)))
            }
        }
    }

    /// Passes over a string, which may hold line breaks.
    fn string(&mut self, key: &str) -> Result<(), String> {
        let rest = &self.text.as_bytes()[self.position..];
        let escaped = |quote: &usize| rest[..*quote].iter().rev().take_while(|&&byte| byte == b'\\').count() % 2 == 1;
        // A quote that nothing sensible follows opens a string on a later line, which is then still read.
        let closes = |&quote: &usize| matches!(rest.get(quote + 1), None | Some(b',' | b' ' | b'\n' | b'\r'));
        let end = memchr::memchr_iter(b'"', rest).find(|quote| !escaped(quote));
        self.is_in_string = end.is_none();
        let end =
            end.filter(closes).ok_or_else(|| format!("the string in field {} has no closing quote", Quoted(key)))?;
        self.inner_lines += memchr::memchr_iter(b'\n', &rest[..end]).count() as u64;
        self.position += end + 1;
        Ok(())
    }

    #[inline(always)]
    fn timestamp(&mut self) -> Result<Option<Time>, String> {
        // Lines that were gathered together end alike.
        let (rest, (ending, time)) = (&self.text.as_bytes()[self.position..], self.last_ending);
        if rest.starts_with(ending) && rest.get(ending.len()) == Some(&b'\n') {
            self.position += ending.len();
            return Ok(time);
        }
        let start = self.position;
        let time = self.new_timestamp()?;
        self.last_ending = (&rest[..self.position - start], time);
        Ok(time)
    }

    fn new_timestamp(&mut self) -> Result<Option<Time>, String> {
        self.skip_spaces();
        if matches!(self.peek(), None | Some(b'\n')) {
            return Ok(None);
        }
        let start = self.position;
        let sign = if self.eat(b'-') { -1 } else { 1 };
        let (count, digits) = leading_digits(&self.text.as_bytes()[self.position..]);
        self.position += digits;
        self.skip_spaces();
        let Some(count) = count.filter(|_| digits > 0 && matches!(self.peek(), None | Some(b'\n'))) else {
            self.skip_line();
            return Err(format!(
                "the timestamp is {}, must be a whole number",
                Quoted(&self.text[start..self.position])
            ));
        };
        let by_size = || epoch_unit(count as f64);
        let unit = self.precision.nanos.or_else(|| Some(by_size()?.1));
        match unit.and_then(|unit| i64::try_from(count).ok()?.checked_mul(sign * unit)) {
            Some(nanos) => Ok(Some(Time(nanos))),
            None => Err(match by_size() {
                Some((unit, _)) => format!("the timestamp {count} looks like {unit}; check the precision"),
                None => format!("the timestamp {count} is after the year 2262"),
            }),
        }
    }

    /// Up to the first of `ends` that has no backslash before it. Nothing escapes a line break.
    #[inline(always)]
    fn word<const N: usize>(&mut self, ends: [u8; N]) -> &'a str {
        let (bytes, start) = (self.text.as_bytes(), self.position);
        let mut end = start;
        loop {
            end += first_of(&bytes[end..], ends);
            if end == start || bytes[end - 1] != b'\\' || bytes.get(end).is_none_or(|&byte| byte == b'\n') {
                self.position = end;
                return &self.text[start..end];
            }
            end += 1;
        }
    }

    #[inline]
    fn peek(&self) -> Option<u8> {
        self.text.as_bytes().get(self.position).copied()
    }

    #[inline]
    fn eat(&mut self, byte: u8) -> bool {
        let found = self.peek() == Some(byte);
        self.position += usize::from(found);
        found
    }

    #[inline]
    fn skip_spaces(&mut self) {
        while self.peek().is_some_and(|byte| byte <= b' ' && byte != b'\n') {
            self.position += 1;
        }
    }

    fn skip_line(&mut self) {
        let rest = &self.text.as_bytes()[self.position..];
        self.position += memchr::memchr(b'\n', rest).unwrap_or(rest.len());
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::formats::testing::{refused, shown};

    fn read(text: &str) -> Batch {
        parse(text.as_bytes(), "s".parse().unwrap()).unwrap()
    }

    #[test]
    fn every_type_of_field() {
        let batch =
            read("# comment\r\n\r\nm a=1.5,b=-2i,c=3u,d=t,e=FALSE,s=\"x, y=\\\"1\n\\\\\",f=-1.e+2 7\r\nm a=t\r\n");
        assert_eq!(shown(&batch), ["7 m/a=1.5 m/b=-2 m/c=3 m/d=1 m/e=0 m/f=-100", "now m/a=1"]);
        assert!(batch.rejected.is_empty());
    }

    #[test]
    fn tags_are_sorted_and_escapes_kept() {
        let batch = read("a\\ b=,z=\\,\\ 1,ab=\"q,a=C:\\x r/s\\==1 -1");
        assert_eq!(shown(&batch), [r#"-1 a\ b=,a=C:\x,ab="q,z=\,\ 1/r\/s\==1"#]);
    }

    #[test]
    fn bad_lines_are_refused_by_number() {
        for (line, reason) in [
            ("m", "expected a field"),
            ("m a=1,", "expected a field"),
            (",t=1 a=1", "measurement is missing"),
            ("m,t= a=1", "key=value"),
            ("m,t=1,t=2 a=1", "twice"),
            ("m b=1,a=1.5i", r#"field "a" is "1.5i""#),
            ("m a=-1u", r#"field "a" is "-1u""#),
            ("m a=", r#"field "a" is """#),
            ("m a=\"open", "no closing quote"),
            ("m a=1 12:00", r#"the timestamp is "12:00""#),
            ("m a=1 1767225600000", "looks like milliseconds"),
        ] {
            let batch = read(&format!("m s=\"two\nlines\",a=1 1\n{line}\nm s=\"x\",a=2 2"));
            assert_eq!(shown(&batch), ["1 m/a=1", "2 m/a=2"], "{line}");
            let refused = refused(&batch);
            assert!(matches!(&refused[..], [r] if r.starts_with("1 *: line 3: ") && r.contains(reason)), "{refused:?}");
        }
    }

    #[test]
    fn precisions() {
        for (precision, count) in [("", "7200000000000"), ("u", "7200000000"), ("ms", "7200000"), ("h", "2")] {
            let batch = parse(format!("m a=1 {count}").as_bytes(), precision.parse().unwrap()).unwrap();
            assert_eq!(shown(&batch), ["7200 m/a=1"]);
        }
        assert!("d".parse::<Precision>().is_err());
    }

    #[test]
    fn a_long_key_cannot_fill_memory() {
        let line = format!("{} a=1{}", "m".repeat(4000), ",a=1".repeat(100_000));
        assert!(parse(line.as_bytes(), Precision::default()).unwrap_err().is_too_large());
    }
}
