//! `detect --report`: one page that holds its own code, style and data, and draws the dashboard's charts.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use base64::prelude::*;
use indexmap::IndexSet;
use jiff::tz::TimeZone;
use ring::digest::{SHA256, digest};
use serde::Serialize;

use crate::detector::view::{Page, Summary};
use crate::detector::{Alarm, Detector, Excerpt, Track};

/// An alarm's charts take up to 100 KB, and a report should still fit in an email.
const CHARTED_ALARMS: usize = 200;
/// As many charts as anyone scrolls through.
const CHARTED_SENSORS: usize = 24;

const PAGE: &str = include_str!("../../web/src/report.html");
const STYLES: [&str; 3] = [
    include_str!("../../web/src/shared/page.css"),
    include_str!("../../web/src/shared/parts.css"),
    include_str!("../../web/src/shared/charts.css"),
];
/// Each comes after those that it imports.
const MODULES: [&str; 8] = [
    include_str!("../../web/src/shared/dom.js"),
    include_str!("../../web/src/shared/format.js"),
    include_str!("../../web/src/shared/axis.js"),
    include_str!("../../web/src/shared/parts.js"),
    include_str!("../../web/src/shared/charts.js"),
    include_str!("../../web/src/shared/tracks.js"),
    include_str!("../../web/src/shared/alarm.js"),
    include_str!("../../web/src/report.js"),
];

pub struct Report {
    path: PathBuf,
    source: String,
    /// By alarm id.
    excerpts: BTreeMap<String, Excerpt>,
}

/// What `report.js` reads.
#[derive(Serialize)]
struct Data<'a> {
    source: String,
    timezone: String,
    summary: Summary,
    alarms: &'a [&'a Alarm],
    excerpts: BTreeMap<String, Excerpt>,
    history: Vec<Track>,
}

impl Report {
    /// Refuses a bad path now, not after a long run.
    pub fn new(path: &Path, inputs: &[PathBuf]) -> Result<Self> {
        let (name, folder) = (path.display(), path.parent().filter(|folder| !folder.as_os_str().is_empty()));
        ensure!(folder.is_none_or(Path::is_dir), "--report {name}: there is no such directory");
        ensure!(!path.is_dir(), "--report {name}: it is a directory, and must be a file such as report.html");
        // `--report a.csv b.csv` must not cost anyone their recording.
        let is_page = path.extension().is_some_and(|end| end.eq_ignore_ascii_case("html") || end == "htm");
        let holds_data = path.metadata().is_ok_and(|file| file.len() > 0);
        ensure!(is_page || !holds_data, "--report {name}: it exists, and only a file ending in .html is replaced");
        // A report gets passed around, and needs no directories.
        let names = inputs.iter().map(|input| match input.file_name().filter(|&name| name != "-") {
            Some(name) => name.to_string_lossy(),
            None => "standard input".into(),
        });
        let source = if inputs.is_empty() { "Prometheus".into() } else { names.collect::<Vec<_>>().join(", ") };
        Ok(Self { path: path.into(), source, excerpts: BTreeMap::new() })
    }

    pub fn keep(&mut self, excerpts: impl IntoIterator<Item = (String, Excerpt)>) {
        let room = CHARTED_ALARMS - self.excerpts.len();
        self.excerpts.extend(excerpts.into_iter().take(room));
    }

    pub fn write(mut self, detector: &Detector, alarms: &[&Alarm], zone: &TimeZone) -> Result<()> {
        self.keep(alarms.iter().filter_map(|alarm| Some((alarm.id.clone(), detector.excerpt(&alarm.id)?))));
        let Self { path, source, excerpts } = self;
        let (summary, history) = (detector.summary(), history(detector, alarms));
        let data = Data { source, timezone: zone_name(zone), summary, alarms, excerpts, history };
        std::fs::write(&path, page(&data)?).with_context(|| format!("cannot write {}", path.display()))
    }
}

/// Of the sensors that raised alarms, and then of any.
fn history(detector: &Detector, alarms: &[&Alarm]) -> Vec<Track> {
    let first = detector.status(&Page { limit: CHARTED_SENSORS, ..Page::default() }).sensors;
    let alarmed = alarms.iter().flat_map(|alarm| &alarm.sensors).map(|sensor| &sensor.name);
    let names: IndexSet<_> = alarmed.chain(first.iter().map(|sensor| &sensor.name)).collect();
    // A sensor may have retired since its alarm.
    let tracks = names.into_iter().filter_map(|name| detector.history(std::slice::from_ref(name), None).ok());
    tracks.flatten().take(CHARTED_SENSORS).collect()
}

/// As browsers know it.
fn zone_name(zone: &TimeZone) -> String {
    match (zone.iana_name(), zone.to_fixed_offset()) {
        (Some(name), _) => name.into(),
        (None, Ok(offset)) => {
            let (sign, minutes) = (if offset.seconds() < 0 { '-' } else { '+' }, offset.seconds().abs() / 60);
            format!("{sign}{:02}:{:02}", minutes / 60, minutes % 60)
        }
        (None, Err(_)) => "UTC".into(),
    }
}

fn page(data: &Data) -> Result<String> {
    // Without their imports, which take a line each, the modules are one module.
    let script = joined(MODULES.iter().flat_map(|module| module.lines()).filter(|line| !line.starts_with("import ")));
    let style = joined(STYLES.iter().flat_map(|style| style.lines()));
    let policy = format!(
        "default-src 'none'; script-src '{}'; style-src '{}'; base-uri 'none'; form-action 'none'",
        hash(&script),
        hash(&style)
    );
    // In JSON a `<` can only be inside a string, and escaped it cannot end the element that holds it.
    let data = serde_json::to_string(data)?.replace('<', "\\u003c");
    // The data goes in last, so that no name is taken for a placeholder.
    let parts = [("%POLICY%", policy), ("%STYLE%", style), ("%SCRIPT%", script), ("%DATA%", data)];
    Ok(parts.iter().fold(PAGE.into(), |page: String, (placeholder, text)| page.replacen(placeholder, text, 1)))
}

/// With the line ends that a browser hashes, whichever the checkout has.
fn joined<'a>(lines: impl Iterator<Item = &'a str>) -> String {
    lines.collect::<Vec<_>>().join("\n")
}

fn hash(text: &str) -> String {
    format!("sha256-{}", BASE64_STANDARD.encode(digest(&SHA256, text.as_bytes())))
}
