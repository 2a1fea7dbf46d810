//! Prometheus's and OpenMetrics's text format: `metric{label="value"} 1.5 1767225600`.

use std::io::{BufRead, BufReader, Read};

use crate::formats::Error;
use crate::formats::prometheus::{Labels, is_ignored};
use crate::formats::source::Source;
use crate::formats::table::Spool;
use crate::network::{MAX_NAME_BYTES, Quoted};
use crate::observation::Naming;

/// Without a type or labels, the lines are just as well a table with no header.
pub fn is_exposition(start: &str) -> bool {
    let mut lines = start.lines().map(str::trim);
    let first = lines.clone().find(|line| !line.is_empty() && !line.starts_with('#')).and_then(Sample::read);
    first.is_some_and(|sample| {
        !sample.labels.is_empty() || lines.any(|line| line.starts_with("# TYPE ") || line == "# EOF")
    })
}

/// The format keeps each series together, so it is sorted by time as a long table would be.
pub fn spool(mut source: Source) -> Result<Source, Error> {
    const MAX_LINE_BYTES: u64 = 16 * MAX_NAME_BYTES as u64;
    let (mut lines, mut text, mut spool) = (BufReader::new(source.read()?), String::new(), Spool::new()?);
    for line in 1.. {
        text.clear();
        if lines.by_ref().take(MAX_LINE_BYTES).read_line(&mut text)? == 0 {
            break;
        }
        let (text, fault) = (text.trim(), |cause| Error::Line { line, cause });
        if text.is_empty() || text.starts_with('#') {
            continue;
        }
        let sample = Sample::read(text).ok_or_else(|| fault(format!("{} is not a sample", Quoted(text))))?;
        let time =
            sample.time.ok_or_else(|| fault("the sample has no timestamp, and one scrape is no recording".into()))?;
        if is_ignored(sample.metric.as_bytes()) || sample.metric.ends_with("_created") {
            continue;
        }
        let mut labels = Labels::default();
        labels.add(b"__name__", sample.metric.as_bytes())?;
        sample.labels.iter().try_for_each(|(key, value)| labels.add(key.as_bytes(), value.as_bytes()))?;
        spool.cell(time);
        spool.cell(labels.name().map_err(fault)?);
        spool.cell(format_args!("{:?}", if sample.value.is_finite() { sample.value } else { f64::NAN }));
        spool.end_row(line)?;
    }
    let header = ["time", "series", "value"].map(String::from).into();
    Ok(spool.finish(&source, Some(header), Naming::Prometheus)?)
}

struct Sample<'a> {
    metric: &'a str,
    labels: Vec<(&'a str, String)>,
    value: f64,
    time: Option<&'a str>,
}

impl<'a> Sample<'a> {
    fn read(line: &'a str) -> Option<Self> {
        let (metric, mut rest) = line.split_at(line.find(|c: char| !c.is_ascii_alphanumeric() && !"_:".contains(c))?);
        let mut labels = Vec::new();
        if let Some(mut inside) = rest.trim_start().strip_prefix('{') {
            rest = loop {
                inside = inside.trim_start_matches([' ', ',']);
                if let Some(rest) = inside.strip_prefix('}') {
                    break rest;
                }
                let (key, quoted) = inside.split_once('=')?;
                let (mut chars, mut value) = (quoted.trim_start().strip_prefix('"')?.chars(), String::new());
                loop {
                    match chars.next()? {
                        '"' => break,
                        '\\' => value.push(chars.next().map(|c| if c == 'n' { '\n' } else { c })?),
                        c => value.push(c),
                    }
                }
                labels.push((key.trim(), value));
                inside = chars.as_str();
            };
        }
        // An exemplar may follow.
        let mut words = rest.split('#').next()?.split_whitespace();
        let (value, time) = (words.next()?.parse().ok()?, words.next());
        let is_whole = words.next().is_none() && time.is_none_or(|time| time.parse::<f64>().is_ok());
        (is_whole && metric.starts_with(|c: char| !c.is_ascii_digit())).then_some(Self { metric, labels, value, time })
    }
}
