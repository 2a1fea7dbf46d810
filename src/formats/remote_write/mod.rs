//! Prometheus remote write, 1.0 and 2.0.
//!
//! A series is the sensor `instance/metric{label="value",…}`. Samples with the same time make one observation.

mod name;

use foldhash::HashMap;
use name::spell_name;

use super::Error;
use super::limits::Budget;
use super::protobuf::wire::{Fields, Value, invalid};
use crate::network::{MAX_NAME_BYTES, Quoted};
use crate::observation::{Batch, NameId, Naming, Time};

/// The NaN that says that a series has ended.
const STALE_MARKER: u64 = 0x7ff0_0000_0000_0002;

// The fields of 1.0's `WriteRequest` and 2.0's `Request`, and of the `TimeSeries` in either.
const V1_SERIES: u64 = 1;
const V2_SYMBOLS: u64 = 4;
const V2_SERIES: u64 = 5;
const LABELS: u64 = 1;
const SAMPLES: u64 = 2;
const V2_METADATA: u64 = 5;
// Values of 2.0's `MetricType`.
const COUNTER: u64 = 1;
const GAUGE: u64 = 2;

/// No real series has this many labels, and they could not fit in a name.
const MAX_LABELS: usize = MAX_NAME_BYTES / 4;
/// Prometheus sends 2,000 samples a request by default.
const MAX_SAMPLES: usize = 2_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Version {
    V1,
    V2,
}

impl Version {
    /// `None` for a type that is not remote write. The body cannot tell: 2.0 decodes as an empty 1.0 message.
    pub fn from_content_type(content_type: &str) -> Option<Self> {
        let mut parts = content_type.split(';').map(str::trim);
        parts.next().filter(|media| media.is_empty() || media.eq_ignore_ascii_case("application/x-protobuf"))?;
        let proto = parts.filter_map(|part| part.split_once('=')).find(|(key, _)| key.eq_ignore_ascii_case("proto"));
        match proto.map(|(_, message)| message.trim_matches('"')) {
            None | Some("prometheus.WriteRequest") => Some(Self::V1),
            Some("io.prometheus.write.v2.Request") => Some(Self::V2),
            Some(_) => None,
        }
    }
}

#[derive(Debug)]
pub struct Write {
    pub batch: Batch,
    /// For `X-Prometheus-Remote-Write-Samples-Written`. It counts buckets and end markers, so that the sender does
    /// not report them lost. Native histograms and exemplars are never written.
    pub samples: usize,
}

/// `body` is in snappy's block format, and may hold up to `max_bytes`.
pub fn parse(body: &[u8], version: Version, max_bytes: usize) -> Result<Write, Error> {
    let message = decompress(body, max_bytes)?;
    let mut reader = Reader { batch: Batch::new(Naming::Prometheus), ..Reader::default() };
    let budget = Budget::for_body(message.len());

    let mut fields = Fields(&message);
    while let Some((number, value)) = if version == Version::V2 { fields.next()? } else { None } {
        if number == V2_SYMBOLS {
            reader.symbols.push(value.message()?.0);
            check_count(reader.symbols.len(), "symbols")?;
        }
    }
    let mut fields = Fields(&message);
    while let Some((number, value)) = fields.next()? {
        if let (Version::V1, V1_SERIES) | (Version::V2, V2_SERIES) = (version, number) {
            reader.series(value.message()?, version)?;
            budget.check(&reader.batch)?;
        }
    }
    Ok(reader.finish())
}

fn decompress(body: &[u8], max_bytes: usize) -> Result<Vec<u8>, Error> {
    let not_snappy = |error| Error::Malformed(format!("the body must be in snappy's block format ({error})"));
    match snap::raw::decompress_len(body).map_err(not_snappy)? {
        bytes if bytes > max_bytes => {
            Err(Error::TooLarge(format!("the body holds {bytes} bytes when decompressed; the limit is {max_bytes}")))
        }
        _ => snap::raw::Decoder::new().decompress_vec(body).map_err(not_snappy),
    }
}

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

#[derive(Default)]
struct Reader<'a> {
    batch: Batch,
    symbols: Vec<&'a [u8]>,
    samples: Vec<Sample>,
    ignored: usize,
    /// The current series's labels: a key, its value, the next key, and so on.
    words: Vec<&'a [u8]>,
    name: Vec<u8>,
}

impl<'a> Reader<'a> {
    fn series(&mut self, mut fields: Fields<'a>, version: Version) -> Result<(), Error> {
        let (first, mut metric_type, mut bad_time) = (self.samples.len(), 0, None);
        let name = NameId(self.batch.names().len() as u32);
        self.words.clear();
        while let Some((number, value)) = fields.next()? {
            match (number, version) {
                (LABELS, Version::V1) => self.label(value.message()?)?,
                (LABELS, Version::V2) => self.label_references(value)?,
                (SAMPLES, _) => {
                    let (value, millis) = sample(value.message()?)?;
                    match millis.checked_mul(1_000_000) {
                        Some(nanos) => self.samples.push(Sample { time: Time(nanos), name, value }),
                        None => bad_time = Some(millis),
                    }
                    check_count(self.samples.len(), "samples")?;
                }
                (V2_METADATA, Version::V2) => {
                    let mut metadata = value.message()?;
                    while let Some((number, value)) = metadata.next()? {
                        metric_type = if number == 1 { value.integer()? } else { metric_type };
                    }
                }
                _ => {}
            }
        }
        match spell_name(&mut self.words, &mut self.name) {
            Err(reason) => self.batch.reject(None, reason),
            Ok((metric, _)) if metric.ends_with("_bucket") => self.ignored += self.samples.len() - first,
            Ok((metric, name)) => {
                self.batch.add_name(name);
                let is_counter = metric_type == COUNTER;
                if matches!(metric_type, COUNTER | GAUGE) && is_counter != Naming::is_counter_metric(metric) {
                    self.batch.mark_counter(is_counter);
                }
                if let Some(millis) = bad_time {
                    let reason = format!("{} has the time {millis}, must be milliseconds since 1970", Quoted(metric));
                    self.batch.reject(Some(name), reason);
                }
                return Ok(());
            }
        }
        self.samples.truncate(first);
        Ok(())
    }

    #[inline]
    fn label(&mut self, mut fields: Fields<'a>) -> Result<(), Error> {
        let mut pair: [&[u8]; 2] = [&[], &[]];
        while let Some((number, value)) = fields.next()? {
            if let 1 | 2 = number {
                pair[number as usize - 1] = value.message()?.0;
            }
        }
        pair.into_iter().try_for_each(|word| self.add_word(word))
    }

    /// Repeated integers may come packed or one by one.
    fn label_references(&mut self, value: Value) -> Result<(), Error> {
        let mut add = |reference: u64| {
            let symbol = self.symbols.get(reference as usize).ok_or_else(|| invalid("a label refers to no symbol"))?;
            self.add_word(symbol)
        };
        let Value::Bytes(packed) = value else { return add(value.integer()?) };
        let mut packed = Fields(packed);
        while !packed.0.is_empty() {
            add(packed.varint()?)?;
        }
        Ok(())
    }

    #[inline]
    fn add_word(&mut self, word: &'a [u8]) -> Result<(), Error> {
        if self.words.len() == 2 * MAX_LABELS {
            return Err(Error::Malformed(format!("a series may have {MAX_LABELS} labels at most")));
        }
        self.words.push(word);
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
#[inline]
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

#[cfg(test)]
pub(super) mod tests {
    use super::*;
    use crate::formats::protobuf::wire::{put_bytes, put_double, put_integer};
    use crate::formats::testing::shown;

    /// Labels as `key=value` words, a metric type, and samples.
    type Series<'a> = (&'a str, u64, &'a [(i64, f64)]);

    pub fn message(version: Version, all: &[Series]) -> Vec<u8> {
        let (mut request, mut symbols) = (Vec::new(), vec![""]);
        for &(labels, metric_type, samples) in all {
            let mut series = Vec::new();
            for (key, value) in labels.split(' ').filter_map(|label| label.split_once('=')) {
                let mut label = Vec::new();
                if version == Version::V1 {
                    put_bytes(&mut label, 1, key.as_bytes());
                    put_bytes(&mut label, 2, value.as_bytes());
                } else {
                    label.extend([symbols.len() as u8, symbols.len() as u8 + 1]);
                    symbols.extend([key, value]);
                }
                put_bytes(&mut series, 1, &label);
            }
            for &(seconds, value) in samples {
                let mut sample = Vec::new();
                put_double(&mut sample, 1, value);
                put_integer(&mut sample, 2, seconds as u64 * 1000);
                put_bytes(&mut series, 2, &sample);
            }
            put_bytes(&mut series, 5, &[8, metric_type as u8]);
            put_bytes(&mut request, if version == Version::V1 { 1 } else { 5 }, &series);
        }
        symbols.iter().for_each(|symbol| put_bytes(&mut request, 4, symbol.as_bytes()));
        request
    }

    fn read(version: Version, all: &[Series]) -> Write {
        parse(&snap::raw::Encoder::new().compress_vec(&message(version, all)).unwrap(), version, 1 << 20).unwrap()
    }

    #[test]
    fn samples_are_ordered_and_merged() {
        for version in [Version::V1, Version::V2] {
            let all: [Series; 4] = [
                ("job=j __name__=up instance=h:1 a=b empty=", 0, &[(2, 1.0), (3, f64::INFINITY)]),
                ("__name__=x_bucket le=1", 0, &[(1, 9.0)]),
                ("job=nameless", 0, &[(1, 9.0)]),
                ("__name__=load", 0, &[(1, 5.0), (2, 6.0)]),
            ];
            let Write { batch, samples } = read(version, &all);
            let up = r#"h:1/up{a="b",job="j"}"#;
            assert_eq!(shown(&batch), ["1 load=5".to_owned(), format!("2 {up}=1 load=6"), format!("3 {up}=NaN")]);
            assert_eq!((samples, batch.rejected.len()), (5, 1));
        }
    }

    #[test]
    fn a_series_ends_only_if_the_marker_is_last() {
        let end = f64::from_bits(STALE_MARKER);
        let all: [Series; 3] =
            [("__name__=a", 0, &[(1, end)]), ("__name__=b", 0, &[(1, 1.0), (2, end)]), ("__name__=a", 0, &[(2, 2.0)])];
        let batch = read(Version::V1, &all).batch;
        assert_eq!(shown(&batch), ["1 b=1", "2 a=2"]);
        assert_eq!(batch.ended, [NameId(1)]);
    }

    #[test]
    fn metadata_outranks_the_suffix() {
        let all: [Series; 3] =
            [("__name__=a", COUNTER, &[]), ("__name__=b_count", GAUGE, &[]), ("__name__=c_sum", 3, &[])];
        let counters = |version| [0, 1, 2].map(|id| read(version, &all).batch.describe(NameId(id)).counter);
        assert_eq!(counters(Version::V1), [false, true, true]);
        assert_eq!(counters(Version::V2), [true, false, true]);
    }

    #[test]
    fn odd_labels_survive_the_name() {
        let series = read(Version::V1, &[(r#"__name__=a/b{ instance=http://h/{x} p=C:\",q="#, 0, &[])])
            .batch
            .describe(NameId(0));
        let values: Vec<_> = series.labels.iter().map(|(_, value)| value).collect();
        assert_eq!(values, ["a/b{", "http://h/{x}", r#"C:\",q="#]);
    }

    #[test]
    fn content_types() {
        let version = |parameters| Version::from_content_type(&format!("application/x-protobuf{parameters}"));
        assert_eq!(version(""), Some(Version::V1));
        assert_eq!(version("; proto=io.prometheus.write.v2.Request"), Some(Version::V2));
        assert_eq!(version(";proto=other"), None);
        assert_eq!(Version::from_content_type("text/plain"), None);
    }

    #[test]
    fn the_decompressed_size_is_capped() {
        let body = snap::raw::Encoder::new().compress_vec(&[0; 2000]).unwrap();
        assert!(parse(&body, Version::V1, 1000).unwrap_err().is_too_large());
    }
}
