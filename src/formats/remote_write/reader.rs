//! A decompressed request's series, as one batch.

use foldhash::HashMap;

use super::{Version, Write};
use crate::formats::Error;
use crate::formats::limits::Budget;
use crate::formats::prometheus::{Labels, is_ignored};
use crate::formats::protobuf::wire::{Fields, Value, invalid};
use crate::network::Quoted;
use crate::observation::{Batch, NameId, Naming, Time};

/// The NaN that says that a series has ended.
pub const STALE_MARKER: u64 = 0x7ff0_0000_0000_0002;

// The fields of 1.0's `WriteRequest` and 2.0's `Request`, and of the `TimeSeries` in either.
const V1_SERIES: u64 = 1;
const V2_SYMBOLS: u64 = 4;
const V2_SERIES: u64 = 5;
const LABELS: u64 = 1;
const SAMPLES: u64 = 2;
const V2_METADATA: u64 = 5;
// Values of 2.0's `MetricType`.
pub const COUNTER: u64 = 1;
pub const GAUGE: u64 = 2;

/// Prometheus sends 2,000 samples a request by default.
const MAX_SAMPLES: usize = 2_000_000;
/// No usual request has room for this many series twice.
const MAX_KNOWN: usize = 10_000;
const SHORT_SERIES_BYTES: usize = 64;

#[inline]
fn check_count(count: usize, what: &str) -> Result<(), Error> {
    match count {
        ..=MAX_SAMPLES => Ok(()),
        _ => Err(Error::TooLarge(format!("a request may hold {MAX_SAMPLES} {what} at most"))),
    }
}

struct Sample {
    time: Time,
    name: NameId,
    value: f64,
}

/// A series that the request has had already.
#[derive(Clone, Copy)]
struct Known<'a> {
    /// Its labels, as they were sent.
    start: &'a [u8],
    /// `None` if it is ignored.
    name: Option<NameId>,
}

/// What a series holds, beside its labels and samples.
#[derive(Default)]
struct Contents {
    /// The bytes up to the end of its last label.
    label_bytes: usize,
    has_labels_after_samples: bool,
    has_lone_key: bool,
    metric_type: u64,
    bad_time: Option<i64>,
}

#[derive(Default)]
pub struct Reader<'a> {
    batch: Batch,
    symbols: Vec<&'a [u8]>,
    samples: Vec<Sample>,
    ignored: usize,
    /// The current series's.
    labels: Labels<'a>,
    /// A request with several scrapes has their series in one order, so each name is spelled once, with no hashing.
    known: Vec<Known<'a>>,
    expected: usize,
}

impl<'a> Reader<'a> {
    pub fn read_request(message: &'a [u8], version: Version) -> Result<Write, Error> {
        let mut reader = Self { batch: Batch::new(Naming::Prometheus), ..Self::default() };
        let expected = (message.len() / SHORT_SERIES_BYTES).min(MAX_KNOWN);
        reader.samples.reserve(expected);
        reader.known.reserve(expected);
        reader.batch.reserve(expected, expected * SHORT_SERIES_BYTES);
        let budget = Budget::for_body(message.len());

        let mut fields = Fields(message);
        while let Some((number, value)) = if version == Version::V2 { fields.next()? } else { None } {
            if number == V2_SYMBOLS {
                reader.symbols.push(value.message()?.0);
                check_count(reader.symbols.len(), "symbols")?;
            }
        }
        let mut fields = Fields(message);
        while let Some((number, value)) = fields.next()? {
            if let (Version::V1, V1_SERIES) | (Version::V2, V2_SERIES) = (version, number) {
                reader.series(value.message()?.0, version)?;
                budget.check(&reader.batch)?;
            }
        }
        Ok(reader.finish())
    }

    #[inline(always)]
    fn series(&mut self, series: &'a [u8], version: Version) -> Result<(), Error> {
        let first = self.samples.len();
        if let Some(&Known { start, name }) = self.known.get(self.expected)
            && let Some(rest) = series.strip_prefix(start)
        {
            let contents = self.read(rest, name.unwrap_or(NameId(0)), version)?;
            if contents.label_bytes == 0 && contents.bad_time.is_none() {
                self.expected = if self.expected + 1 < self.known.len() { self.expected + 1 } else { 0 };
                if name.is_none() {
                    self.ignored += self.samples.drain(first..).len();
                }
                return Ok(());
            }
            self.samples.truncate(first);
        }

        let id = NameId(self.batch.names().len() as u32);
        let contents = self.read(series, id, version)?;
        let name = if is_ignored(self.labels.metric()) {
            self.ignored += self.samples.drain(first..).len();
            None
        } else if let Err(reason) = self.add_name(&contents) {
            self.samples.truncate(first);
            self.batch.reject(None, reason);
            return Ok(());
        } else {
            Some(id)
        };
        if !contents.has_labels_after_samples && self.known.len() < MAX_KNOWN {
            self.known.push(Known { start: &series[..contents.label_bytes], name });
        }
        Ok(())
    }

    /// Reads the labels, and adds the samples under `name`.
    #[inline(always)]
    fn read(&mut self, series: &'a [u8], name: NameId, version: Version) -> Result<Contents, Error> {
        let (mut fields, mut contents, mut key, mut has_samples) = (Fields(series), Contents::default(), None, false);
        self.labels.clear();
        while let Some((number, value)) = fields.next()? {
            if number == LABELS {
                match version {
                    Version::V1 => self.label(value.message()?)?,
                    Version::V2 => self.label_references(value, &mut key)?,
                }
                (contents.label_bytes, contents.has_labels_after_samples) =
                    (series.len() - fields.0.len(), has_samples);
            } else if number == SAMPLES {
                let (value, millis) = sample(value.message()?)?;
                match millis.checked_mul(1_000_000) {
                    Some(nanos) => self.samples.push(Sample { time: Time(nanos), name, value }),
                    None => contents.bad_time = Some(millis),
                }
                has_samples = true;
                check_count(self.samples.len(), "samples")?;
            } else if number == V2_METADATA && version == Version::V2 {
                let mut metadata = value.message()?;
                while let Some((number, value)) = metadata.next()? {
                    contents.metric_type = if number == 1 { value.integer()? } else { contents.metric_type };
                }
            }
        }
        Ok(Contents { has_lone_key: key.is_some(), ..contents })
    }

    #[inline(always)]
    fn add_name(&mut self, &Contents { has_lone_key, metric_type, bad_time, .. }: &Contents) -> Result<(), String> {
        if has_lone_key {
            return Err("a label has no value".into());
        }
        let (metric, name) = (self.labels.metric(), self.labels.name()?);
        let metric = || String::from_utf8_lossy(metric);
        self.batch.add_name(name);
        let is_counter = metric_type == COUNTER;
        if matches!(metric_type, COUNTER | GAUGE) && is_counter != Naming::is_counter_metric(&metric()) {
            self.batch.mark_counter(is_counter);
        }
        if let Some(millis) = bad_time {
            let reason = format!("{} has the time {millis}, must be milliseconds since 1970", Quoted(&metric()));
            self.batch.reject(Some(name), reason);
        }
        Ok(())
    }

    #[inline(always)]
    fn label(&mut self, mut fields: Fields<'a>) -> Result<(), Error> {
        let (mut key, mut text): (&[u8], &[u8]) = Default::default();
        while let Some((number, value)) = fields.next()? {
            match number {
                1 => key = value.message()?.0,
                2 => text = value.message()?.0,
                _ => {}
            }
        }
        self.labels.add(key, text)
    }

    /// Keys and values in turn. Repeated integers may come packed or one by one.
    fn label_references(&mut self, value: Value, key: &mut Option<&'a [u8]>) -> Result<(), Error> {
        let mut add = |reference: u64| {
            let symbol = self.symbols.get(reference as usize).ok_or_else(|| invalid("a label refers to no symbol"))?;
            match key.take() {
                Some(key) => self.labels.add(key, symbol)?,
                None => *key = Some(symbol),
            }
            Ok(())
        };
        let Value::Bytes(packed) = value else { return add(value.integer()?) };
        let mut packed = Fields(packed);
        while !packed.0.is_empty() {
            add(packed.varint()?)?;
        }
        Ok(())
    }

    /// Order holds only within a series, and the detector wants it across them.
    fn finish(mut self) -> Write {
        let (batch, samples) = (&mut self.batch, &mut self.samples);
        let count = samples.len() + self.ignored;
        samples.sort_by_key(|sample| sample.time);
        batch.ended = ended(batch, samples);
        samples.retain(|sample| sample.value.to_bits() != STALE_MARKER);
        for together in samples.chunk_by(|a, b| a.time == b.time) {
            for sample in together {
                // Infinity is an ordinary value to Prometheus, so it must not fail the request.
                batch.push(sample.name, if sample.value.is_finite() { sample.value } else { f64::NAN });
            }
            batch.finish(together[0].time.into());
        }
        Write { batch: self.batch, samples: count }
    }
}

/// The value and the milliseconds.
#[inline(always)]
fn sample(mut fields: Fields) -> Result<(f64, i64), Error> {
    let mut sample = (0.0, 0);
    while let Some((number, value)) = fields.next()? {
        match number {
            1 => sample.0 = value.double()?,
            2 => sample.1 = value.integer()? as i64,
            _ => {}
        }
    }
    Ok(sample)
}

/// The series whose last sample is a marker. One series can appear many times in a request, under different ids.
fn ended(batch: &Batch, samples: &[Sample]) -> Vec<NameId> {
    let mut ended = HashMap::default();
    for sample in samples {
        if sample.value.to_bits() == STALE_MARKER {
            ended.insert(batch.name(sample.name), sample.name);
        } else if !ended.is_empty() {
            ended.remove(batch.name(sample.name));
        }
    }
    let mut ended: Vec<_> = ended.into_values().collect();
    ended.sort_unstable_by_key(|name| name.0);
    ended
}
