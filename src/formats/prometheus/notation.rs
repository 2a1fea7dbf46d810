//! Series as Prometheus and Grafana print them: `metric{label="value"}`.

use super::{Labels, is_ignored, metric_of};
use crate::observation::{Batch, Naming};

pub struct Series<'a> {
    /// The metric's name is the label `__name__`.
    labels: Vec<(&'a str, String)>,
    pub has_braces: bool,
}

impl<'a> Series<'a> {
    /// The series that `text` starts with, and the rest.
    pub fn read(text: &'a str) -> Option<(Self, &'a str)> {
        let end = text.find(|c: char| !c.is_ascii_alphanumeric() && !"_:.".contains(c)).unwrap_or(text.len());
        let (metric, rest) = text.split_at(end);
        let mut labels = vec![("__name__", metric.to_owned())];
        let Some(mut inside) = rest.trim_start().strip_prefix('{') else {
            return metric
                .starts_with(|c: char| !c.is_ascii_digit())
                .then_some((Self { labels, has_braces: false }, rest));
        };
        loop {
            inside = inside.trim_start_matches([' ', ',']);
            if let Some(rest) = inside.strip_prefix('}') {
                return Some((Self { labels, has_braces: true }, rest));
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
            labels.push((key.trim().trim_matches('"'), value));
            inside = chars.as_str();
        }
    }

    /// What remote write would call it.
    pub fn name(&self) -> Result<String, String> {
        let mut labels = Labels::default();
        let added = self.labels.iter().try_for_each(|(key, value)| labels.add(key.as_bytes(), value.as_bytes()));
        added.map_err(|error| error.to_string())?;
        labels.name().map(str::to_owned)
    }
}

/// The sensor for a column that is headed by a series, or by a sensor's name from `onset convert`.
fn sensor(header: &str) -> Option<String> {
    let start = header[..header.find('{')?].rfind('/').map_or(0, |slash| slash + 1);
    let (series, "") = Series::read(&header[start..])? else { return None };
    series.name().ok().map(|name| if start > 0 { header.to_owned() } else { name })
}

/// Whether a file's names are those of exported series.
pub fn is_export(batch: &Batch) -> bool {
    let mut braced = batch.names().filter(|name| name.contains('{')).peekable();
    batch.naming == Naming::Plain && braced.peek().is_some() && braced.all(|name| sensor(name).is_some())
}

/// The same readings, with the names, nodes and counters that remote write would give them.
pub fn as_series(export: &Batch) -> Batch {
    let mut batch = Batch::new(Naming::Prometheus);
    let mut rename = |name: &str| {
        let name = sensor(name).unwrap_or_else(|| name.to_owned());
        (!is_ignored(metric_of(&name).as_bytes())).then(|| batch.add_name(&name))
    };
    let names: Vec<_> = export.names().map(&mut rename).collect();
    for (stamp, readings) in export.observations() {
        for reading in readings {
            names[reading.name.0 as usize].into_iter().for_each(|name| batch.push(name, reading.value));
        }
        batch.finish(stamp.clone());
    }
    batch.rejected.clone_from(&export.rejected);
    batch
}
