//! Finds the table in a file: its separator, its header, and where its data starts.

use std::collections::{HashMap, HashSet};

use super::body::Body;
use super::cell::{self, Kind};
use super::pattern::Pattern;
use super::row::Row;
use super::rows::Rows;
use super::words::Words;
use crate::formats::Error;
use crate::formats::source::{Form, Source};
use crate::formats::text::Text;

/// Far more than any title or preamble takes.
const HEAD_ROWS: usize = 500;
const HEAD_CELLS: usize = 100_000;
/// However wide they are.
const FEWEST_HEAD_ROWS: usize = 16;
/// Commas come last, since they also stand inside numbers.
pub const DELIMITERS: [u8; 4] = *b"\t;|,";

pub struct Shape {
    /// `None` if the rows come split into cells.
    pub delimiter: Option<u8>,
    /// A name for each column: empty if the file has none for it, and otherwise distinct.
    pub header: Vec<String>,
    pub has_header: bool,
    /// The lines above the data that are neither the header nor comments.
    pub skipped_lines: Vec<u64>,
    /// The first rows of data.
    pub head: Vec<Row>,
    anchor: Option<usize>,
}

impl Shape {
    pub fn find(source: &Source) -> Result<Self, Error> {
        let delimiter = match &source.form {
            Form::Spooled { header: Some(header), .. } => return Self::known(source, header),
            Form::Spooled { .. } => None,
            _ => Some(delimiter(source)?),
        };
        let shape = Self::with(source, delimiter)?;
        // One name above pairs of whole numbers: those are decimal commas.
        let is_pair = |row: &Row| row.width() <= 2 && row.cells().all(|cell| cell.parse::<i64>().is_ok());
        if delimiter == Some(b',') && shape.has_header && shape.header.len() == 1 && shape.head.iter().all(is_pair) {
            return Self::with(source, Some(b';'));
        }
        Ok(shape)
    }

    pub fn body(&self, text: Text) -> Body {
        Body::new(Rows::new(text, self.delimiter), self.header.clone(), self.head[0].line, self.anchor)
    }

    fn known(source: &Source, header: &[String]) -> Result<Self, Error> {
        let head = head(source, None)?;
        if head.is_empty() {
            return Err(Error::Malformed("there are no rows of data".into()));
        }
        let header = names(&Row::of(0, header.iter().map(String::as_str)), None);
        Ok(Self { delimiter: None, header, has_header: true, skipped_lines: Vec::new(), head, anchor: None })
    }

    fn with(source: &Source, delimiter: Option<u8>) -> Result<Self, Error> {
        let mut above = head(source, delimiter)?;
        let kinds: Vec<Vec<Kind>> = above.iter().map(|row| row.cells().map(cell::kind).collect()).collect();
        let pattern = Pattern::commonest(&above, &kinds).ok_or_else(|| {
            let cause = if above.len() > 1 { "no row holds a number" } else { "there are no rows of data" };
            Error::Malformed(cause.into())
        })?;
        let is_data = pattern.select(&above, &kinds);
        let (header_index, first) = pattern.start(&above, &kinds, &is_data);
        let head: Vec<Row> =
            above.drain(first..).zip(&is_data[first..]).filter_map(|(row, keep)| keep.then_some(row)).collect();

        let mut header = match header_index {
            Some(i) => names(&above[i], i.checked_sub(1).map(|group| &above[group])),
            None => vec![String::new(); pattern.width],
        };
        if delimiter == Some(b' ') {
            align(&mut header, &kinds[first]);
        }
        if lacks_first_name(&header, &head) {
            header.insert(0, String::new());
        }
        header.resize(header.len().max(pattern.anchor + 1), String::new());
        let header_line = header_index.map(|i| above[i].line);
        let skipped = above.iter().filter(|row| Some(row.line) != header_line && !row.is_comment());
        let skipped_lines = skipped.map(|row| row.line).collect();
        Ok(Self {
            delimiter,
            header,
            has_header: header_line.is_some(),
            skipped_lines,
            head,
            anchor: Some(pattern.anchor),
        })
    }
}

pub fn head(source: &Source, delimiter: Option<u8>) -> Result<Vec<Row>, Error> {
    let (mut rows, mut row) = (Rows::new(source.peek()?, delimiter), Row::default());
    let (mut head, mut cells) = (Vec::new(), 0);
    while head.len() < HEAD_ROWS && (cells < HEAD_CELLS || head.len() < FEWEST_HEAD_ROWS) {
        match rows.next(&mut row) {
            Ok(true) => {}
            // Reading the body meets the fault again, and by then the separator is known.
            Err(_) if head.len() > 1 => break,
            other => return other.map(|_| head),
        }
        cells += row.width();
        head.push(row.clone());
    }
    Ok(head)
}

/// The separator that yields the most numbers and times.
fn delimiter(source: &Source) -> Result<u8, Error> {
    const ROWS_SCORED: usize = 40;
    let score = |delimiter| {
        let rows = head(source, Some(delimiter)).unwrap_or_default();
        let scored = rows.iter().rev().step_by(rows.len() / ROWS_SCORED + 1).filter(|row| row.width() > 1);
        scored.flat_map(Row::cells).filter(|cell| matches!(cell::kind(cell), Kind::Number | Kind::Time)).count()
    };
    let scores = DELIMITERS.map(score);
    let best = scores.into_iter().max().unwrap_or_default();
    if let Some(index) = scores.iter().position(|&score| 2 * score > best) {
        return Ok(DELIMITERS[index]);
    }
    // Spaces part columns only if whole lines are not values themselves, as `21.5 °C` is.
    let lines = head(source, Some(b'\t'))?;
    let values = lines.iter().filter(|line| cell::kind(line.cell(0)) == Kind::Number).count();
    Ok(if 2 * values < lines.len() && score(b' ') > 0 { b' ' } else { b',' })
}

/// Repeated names are told apart by the row of group names above them, or else by a count.
fn names(row: &Row, groups: Option<&Row>) -> Vec<String> {
    let tidy = |cell: &str| cell.split_whitespace().collect::<Vec<_>>().join(" ");
    let mut names: Vec<String> = row.cells().map(tidy).collect();
    if names[0].len() > 1 {
        names[0] = names[0].trim_start_matches(['#', ' ']).to_owned();
    }
    let mut counts = HashMap::new();
    names.iter().for_each(|name| *counts.entry(name.clone()).or_insert(0) += 1);

    let groups = groups.filter(|groups| groups.cells().skip(1).any(|cell| !cell.is_empty()));
    let (mut group, mut taken) = ("", HashSet::new());
    for (column, name) in names.iter_mut().enumerate().filter(|(_, name)| !name.is_empty()) {
        group = groups.map(|row| row.cell(column)).filter(|cell| !cell.is_empty()).unwrap_or(group);
        if counts[name] > 1 && !group.is_empty() {
            *name = format!("{} {name}", tidy(group));
        }
        while !taken.insert(name.clone()) {
            *name = format!("{name} (column {})", column + 1);
        }
    }
    names
}

/// Where spaces part the columns, they also part a `#` from the first name, and a date from its time.
fn align(header: &mut Vec<String>, kinds: &[Kind]) {
    if header[0] == "#" && header.len() > 1 && (header.len() > kinds.len() || kinds[0] == Kind::Time) {
        header.remove(0);
    }
    if let Some(date) = kinds.windows(2).position(|pair| pair == [Kind::Time; 2])
        && header.len() + 1 == kinds.len()
    {
        header.insert(date + 1, String::new());
    }
}

/// Statistics programs write each row's name or number before its cells, and no header for those.
fn lacks_first_name(header: &[String], head: &[Row]) -> bool {
    const EPOCH_DIGITS: usize = 10;
    let is_time = |column: usize| {
        let text = head[0].cell(column);
        cell::kind(text) == Kind::Time || text.bytes().take_while(u8::is_ascii_digit).count() >= EPOCH_DIGITS
    };
    let is_one_wider = |row: &Row| row.width() == header.len() + 1 && !row.cell(header.len()).is_empty();
    head.iter().all(is_one_wider)
        && match header.iter().position(|name| Words::of(name).names_time()) {
            Some(time) => !is_time(time) && is_time(time + 1),
            None => head.len() > 2 && (1..).zip(head).all(|(number, row)| row.cell(0).parse() == Ok(number)),
        }
}
