//! Which columns hold a table's time, and how to read them.

use std::cmp::Reverse;
use std::collections::HashSet;

use jiff::tz::{Offset, TimeZone};

use super::cell::{self, DecimalMark, Kind};
use super::clock::Clock;
use super::date::{self, DAY, DateOrder, Day, Written, Zone};
use super::order::OrderEvidence;
use super::rows::Row;
use super::shape::Shape;
use super::words::{self, TIME_PARTS, Words};
use super::{column_named, label};
use crate::formats::Error;
use crate::formats::error::Quoted;
use crate::formats::file::{Options, Source};
use crate::formats::numbers::{SECOND, decimal_time, epoch_unit};
use crate::observation::Time;

/// A spreadsheet counts days, and has 1970 begin on this one.
const SPREADSHEET_1970: f64 = 25_569.0;
/// Its days from 1982 to 2064.
const SPREADSHEET_DAYS: std::ops::Range<f64> = 30_000.0..60_000.0;
/// Seconds from 1990 to 2050.
const LIKELY_EPOCH: std::ops::Range<f64> = 6.3e8..2.5e9;

#[derive(Clone, Copy, PartialEq)]
enum Spelling {
    /// There is no time, so rows are counted. This is the next.
    RowNumber(i64),
    /// A number of units, each this many nanoseconds.
    Count(i64),
    SpreadsheetDays,
    Written,
}

#[derive(Clone)]
pub struct Timeline {
    /// Each column, with what joins it to the one before.
    parts: Vec<(usize, &'static str)>,
    spelling: Spelling,
    clock: Clock,
    /// Other columns that only tell the time again.
    pub echoes: Vec<usize>,
    joined: String,
}

impl Timeline {
    pub fn find(source: &Source, shape: &Shape, options: &Options) -> Result<Self, Error> {
        let columns = Columns::new(shape);
        let mut candidates = match &options.time_column {
            Some(names) => vec![columns.named(names)?],
            None => columns.candidates(options),
        };
        let most = candidates.iter().map(|candidate| candidate.distinct(shape)).max().unwrap_or(0);
        candidates.sort_by_cached_key(|candidate| Reverse(columns.rank(candidate, most)));
        let mut candidates = candidates.into_iter();
        let Some(mut timeline) = candidates.next() else {
            columns.check_timeless()?;
            let times = if source.is_live() { "rows are timed as they arrive" } else { "times are row numbers" };
            source.note(format!("there is no time column, so {times}"));
            return Ok(Self::new(Vec::new(), Spelling::RowNumber(options.first_row_number)));
        };
        let echoes =
            candidates.filter(|other| other.spelling == Spelling::Written || columns.is_sorted(other.parts[0].0));
        timeline.echoes = echoes.flat_map(|other| other.parts).map(|(column, _)| column).collect();

        let first = timeline.parts[0].0;
        timeline.clock.zone = options.timezone.clone().or_else(|| zone_in_header(source, &shape.header[first]));
        if timeline.spelling == Spelling::Written && timeline.clock.order != DateOrder::Ymd {
            timeline.clock.order = timeline.date_order(source, shape, options)?;
        }
        if timeline.spelling == Spelling::Count(SECOND) && columns.may_be_spreadsheet_days(first) {
            let name = label(&shape.header, first);
            source.note(format!(
                "{} is read as seconds; if it holds a spreadsheet's dates, name it \"date\"",
                Quoted(&name)
            ));
        }
        Ok(timeline)
    }

    fn new(parts: Vec<(usize, &'static str)>, spelling: Spelling) -> Self {
        Self { parts, spelling, clock: Clock::new(None, DateOrder::Dmy), echoes: Vec::new(), joined: String::new() }
    }

    pub fn columns(&self) -> impl Iterator<Item = usize> {
        self.parts.iter().map(|&(column, _)| column)
    }

    /// The order that the dates were found to have, if they could have had another.
    pub fn open_date_order(&self, shape: &Shape) -> Option<DateOrder> {
        let is_open = |row| {
            matches!(
                Written::read(join(&self.parts, row, &mut String::new())),
                Some(Written { day: Some(Day::Open { .. }), .. })
            )
        };
        (self.spelling == Spelling::Written && shape.head.iter().any(is_open)).then_some(self.clock.order)
    }

    /// The number of the next row, if rows are being counted.
    pub fn next_row_number(&self) -> Option<i64> {
        if let Spelling::RowNumber(next) = self.spelling { Some(next) } else { None }
    }

    /// The row's time as it is written.
    pub fn text(&self, row: &Row) -> String {
        join(&self.parts, row, &mut String::new()).to_owned()
    }

    /// `None` for a row that is not data, or whose time cannot be read. Rows must be given in turn.
    #[inline]
    pub fn time(&mut self, row: &Row) -> Result<Option<Time>, Error> {
        let text = join(&self.parts, row, &mut self.joined);
        let loosely = || cell::number(text, DecimalMark::Point).map(|number| number.value);
        let written = match self.spelling {
            Spelling::RowNumber(_) if row.is_comment() || words::is_summary(row.cell(0)) => return Ok(None),
            Spelling::RowNumber(next) => {
                self.spelling = Spelling::RowNumber(next + 1);
                return Ok(next.checked_mul(SECOND).map(Time));
            }
            Spelling::Count(unit) => {
                // No time has thousands separators and nothing after them, so a lone comma is a decimal one.
                let with_comma = || decimal_time(&text.replacen(',', ".", 1), unit);
                return Ok(decimal_time(text, unit)
                    .or_else(with_comma)
                    .or_else(|| decimal_time(&loosely()?.to_string(), unit)));
            }
            Spelling::SpreadsheetDays => {
                cell::number(text, DecimalMark::Comma).and_then(|days| spreadsheet_date(days.value))
            }
            Spelling::Written => Written::read(text),
        };
        let Some(written) = written else { return Ok(None) };
        self.clock.time(written, text).map_err(|cause| Error::Line { line: row.line, cause })
    }

    fn distinct(&self, shape: &Shape) -> usize {
        shape.head.iter().map(|row| self.text(row)).collect::<HashSet<_>>().len()
    }

    /// Reads as far into the file as it takes to tell.
    fn date_order(&mut self, source: &Source, shape: &Shape, options: &Options) -> Result<DateOrder, Error> {
        if options.date_order.is_some() || self.open_date_order(shape).is_none() {
            return Ok(options.date_order.or(options.likely_date_order).unwrap_or(DateOrder::Dmy));
        }
        let (mut body, mut row, mut evidence) = (shape.body(source.peek()?), Row::default(), OrderEvidence::default());
        while !evidence.is_enough() && body.next(&mut row)? {
            let text = join(&self.parts, &row, &mut self.joined);
            Written::read(text).into_iter().for_each(|written| evidence.add(written, row.line, text));
        }
        let (order, reason) = evidence.decide(options.likely_date_order)?;
        if let Some(reason) = reason {
            let first = ["day", "month", "year"][order as usize];
            source.note(format!("dates are read {first} first, {reason}; --date-order overrides that"));
        }
        Ok(order)
    }
}

#[inline]
fn join<'a>(parts: &[(usize, &str)], row: &'a Row, joined: &'a mut String) -> &'a str {
    if let [(column, "")] = parts {
        return row.cell(*column);
    }
    joined.clear();
    for &(column, joint) in parts {
        let mut cell = row.cell(column);
        if joined.is_empty() && parts.len() > 1 {
            // A spreadsheet gives a date the time 00:00 even when the next column has the real one.
            cell = cell.trim_end_matches(" 00:00:00").trim_end_matches(" 00:00").trim_end_matches(" 0:00");
        } else if joint == " " && cell.len() > 5 && cell.contains(':') && cell.matches(':').count() == 2 {
            cell = cell.split_once('-').filter(|(start, _)| start.len() <= 5).map_or(cell, |(start, _)| start);
        }
        joined.extend([joint, cell]);
    }
    joined
}

/// Rounded to the millisecond, which is all that a spreadsheet keeps.
fn spreadsheet_date(days: f64) -> Option<Written> {
    let millis = ((days - SPREADSHEET_1970) * 86_400_000.0).round() as i64;
    let midnight = jiff::Timestamp::from_millisecond(millis).ok()?;
    let day = Day::Known(Offset::UTC.to_datetime(midnight).date());
    Some(Written { day: Some(day), clock: Some(millis.rem_euclid(DAY / 1_000_000) * 1_000_000), zone: None })
}

/// As in `Date Time, GMT-05:00`.
fn zone_in_header(source: &Source, header: &str) -> Option<TimeZone> {
    let start = header.find("GMT").or(header.find("UTC"))?;
    let name = header[start..].split([')', ']']).next()?;
    let Zone::Offset(seconds) = date::zone(name).filter(|&zone| zone != Zone::Offset(0))? else { return None };
    source.note(format!("times are read in {}, as their header says", Quoted(name)));
    Offset::from_seconds(seconds).ok().map(TimeZone::fixed)
}

/// The first rows, column by column.
struct Columns<'a> {
    shape: &'a Shape,
    words: Vec<Words>,
    /// The kind of most of each column's cells.
    kinds: Vec<Kind>,
}

impl<'a> Columns<'a> {
    fn new(shape: &'a Shape) -> Self {
        const ROWS_JUDGED: usize = 50;
        let kind = |column| {
            let rows = shape.head.iter().step_by(shape.head.len() / ROWS_JUDGED + 1);
            let kinds: Vec<Kind> = rows.map(|row| cell::kind(row.cell(column))).collect();
            let is_most = |wanted: &Kind| 2 * kinds.iter().filter(|&kind| kind == wanted).count() > kinds.len();
            [Kind::Time, Kind::Number, Kind::Missing].into_iter().find(is_most).unwrap_or(Kind::Text)
        };
        let words = shape.header.iter().map(|name| Words::of(name)).collect();
        Self { shape, words, kinds: (0..shape.header.len()).map(kind).collect() }
    }

    fn cells(&self, column: usize) -> impl Iterator<Item = &'a str> + use<'a> {
        self.shape.head.iter().map(move |row| row.cell(column)).filter(|cell| !cell.is_empty())
    }

    fn numbers(&self, column: usize) -> impl Iterator<Item = f64> + use<'a> {
        self.cells(column).filter_map(|cell| Some(cell::number(cell, DecimalMark::Point)?.value))
    }

    fn written(&self, column: usize) -> impl Iterator<Item = Written> + use<'a> {
        self.cells(column).filter_map(Written::read)
    }

    fn is_sorted(&self, column: usize) -> bool {
        self.numbers(column).is_sorted() || self.numbers(column).is_sorted_by(|a, b| a >= b)
    }

    fn is_epoch(&self, column: usize) -> bool {
        self.numbers(column)
            .all(|n| epoch_unit(n).is_some_and(|(_, unit)| LIKELY_EPOCH.contains(&(n * unit as f64 / 1e9))))
    }

    fn may_be_spreadsheet_days(&self, column: usize) -> bool {
        let days = || self.cells(column).filter_map(|cell| Some(cell::number(cell, DecimalMark::Comma)?.value));
        days().all(|days| SPREADSHEET_DAYS.contains(&days)) && self.words[column].time_unit().is_none()
    }

    /// `20260131` or `202601311200`.
    fn is_packed_date(&self, column: usize) -> bool {
        let is_date = |cell: &str| {
            let is_recent = cell.starts_with("19") || cell.starts_with("20");
            is_recent && cell.bytes().all(|byte| byte.is_ascii_digit()) && Written::read(cell).is_some()
        };
        self.cells(column).all(|cell| is_date(cell) && (cell.len() > 8 || !self.words[column].only("time t")))
    }

    /// What `--time-column` names: one column, or several with commas between them.
    fn named(&self, names: &str) -> Result<Timeline, Error> {
        let header = &self.shape.header;
        let columns = match column_named(header, names) {
            Err(_) if names.contains(',') => names.split(',').map(|name| column_named(header, name)).collect(),
            whole => whole.map(|column| vec![column]),
        }?;
        Ok(match columns[..] {
            [column] if self.kinds[column] == Kind::Number && !self.is_packed_date(column) => self.counted(column),
            [column] => self.dated(column),
            [date, clock] => Timeline::new(vec![(date, ""), (clock, " ")], Spelling::Written),
            _ => spread(&columns),
        })
    }

    fn candidates(&self, options: &Options) -> Vec<Timeline> {
        /// A table with more columns of times than this holds times as its data.
        const MOST: usize = 16;
        let is_free = |&column: &usize| !options.is_declared(&self.shape.header[column]);
        let candidate = |column: usize| {
            let words = &self.words[column];
            let is_named = words.mentions_time() || words.may_name_time() || words.names_index();
            match self.kinds[column] {
                Kind::Time if self.written(column).any(|time| time.day.is_some()) || is_named || column == 0 => {
                    Some(self.dated(column))
                }
                Kind::Number if (is_named || words.only("day")) && self.is_packed_date(column) => {
                    Some(self.dated(column))
                }
                Kind::Number if words.names_time() || is_named && self.is_epoch(column) => Some(self.counted(column)),
                Kind::Number if words.may_name_time() && column == 0 && self.is_sorted(column) => {
                    Some(self.counted(column))
                }
                _ => None,
            }
        };
        (0..self.kinds.len()).filter(is_free).filter_map(candidate).take(MOST).chain(self.in_parts()).collect()
    }

    fn counted(&self, column: usize) -> Timeline {
        let words = &self.words[column];
        let mut sizes: Vec<f64> = self.numbers(column).map(f64::abs).collect();
        sizes.sort_by(f64::total_cmp);
        let by_size =
            sizes.get(sizes.len() / 2).and_then(|&median| epoch_unit(median)).map_or(SECOND, |(_, unit)| unit);
        let spelling = match words.time_unit() {
            _ if words.mentions_date() && self.may_be_spreadsheet_days(column) => Spelling::SpreadsheetDays,
            Some(unit) if !self.is_epoch(column) => Spelling::Count(unit),
            _ => Spelling::Count(by_size),
        };
        Timeline::new(vec![(column, "")], spelling)
    }

    /// A column of dates, with the columns that complete it: a time of day, AM or PM, a zone.
    fn dated(&self, column: usize) -> Timeline {
        let mut parts = vec![(column, "")];
        let mut nearest = (column + 1..self.kinds.len()).chain((0..column).rev());
        if self.written(column).all(|time| time.day.is_some() && time.clock.unwrap_or(0) == 0) {
            let is_clock =
                |&other: &usize| self.kinds[other] == Kind::Time && self.written(other).all(|time| time.day.is_none());
            let is_hour = |&other: &usize| {
                let is_named = self.words[other].only(TIME_PARTS[3]) || self.words[other].only("time");
                is_named
                    && self.cells(other).all(|cell| {
                        cell.len() <= 6
                            && cell.parse::<u32>().is_ok()
                            && Written::read(&format!("2000-01-01 {cell}")).is_some()
                    })
            };
            if let Some(clock) = nearest.clone().find(is_clock).or_else(|| nearest.find(is_hour)) {
                parts.push((clock, " "));
                let has_minutes = self.kinds[clock] == Kind::Number
                    && self.words.get(clock + 1).is_some_and(|next| next.only(TIME_PARTS[4]));
                parts.extend(has_minutes.then_some((clock + 1, ":")));
            }
        }
        let is_ending = |cell: &str| {
            cell.starts_with(char::is_alphabetic) && date::zone(cell).is_some() || matches!(cell, "AM" | "PM")
        };
        let after = parts[parts.len() - 1].0 + 1..self.kinds.len();
        let endings = after.take_while(|&next| self.kinds[next] == Kind::Text && self.cells(next).all(is_ending));
        parts.extend(endings.map(|next| (next, " ")));
        Timeline::new(parts, Spelling::Written)
    }

    /// A year, a month and so on, each in its own column.
    fn in_parts(&self) -> Option<Timeline> {
        let mut columns = Vec::new();
        for names in TIME_PARTS {
            let found =
                (0..self.kinds.len()).find(|column| self.words[*column].only(names) && !columns.contains(column));
            let Some(column) = found else { break };
            columns.push(column);
        }
        (columns.len() >= 2).then(|| spread(&columns))
    }

    /// The finest times are best, then those with a date, a plain name and a known zone.
    fn rank(&self, candidate: &Timeline, most_distinct: usize) -> impl Ord + use<> {
        let column = candidate.parts[0].0;
        let (is_dated, is_zoned) = match candidate.spelling {
            Spelling::Count(_) => (self.is_epoch(column), false),
            Spelling::Written => match Written::read(&candidate.text(&self.shape.head[0])) {
                Some(time) => (time.day.is_some(), time.zone.is_some() || self.words[column].mentions_utc()),
                None => (false, false),
            },
            _ => (true, false),
        };
        let is_zoned = is_zoned || is_dated && matches!(candidate.spelling, Spelling::Count(_));
        let is_plain = self.words[column].names_time() && !self.words[column].only("start");
        (2 * candidate.distinct(self.shape) > most_distinct, is_dated, is_zoned, is_plain)
    }

    /// Counting rows would hide that the times were not understood.
    fn check_timeless(&self) -> Result<(), Error> {
        let Some(column) = (0..self.kinds.len()).find(|&c| self.words[c].names_time() && self.kinds[c] == Kind::Text)
        else {
            return Ok(());
        };
        let row = &self.shape.head[0];
        let (name, value) = (Quoted(&self.shape.header[column]), Quoted(row.cell(column)));
        let cause = format!("{name} is {value}, must be a time such as 2026-01-31 12:00:00, or seconds since 1970");
        Err(Error::Line { line: row.line, cause })
    }
}

/// From the year down.
fn spread(columns: &[usize]) -> Timeline {
    let parts = columns.iter().copied().zip(["", "-", "-", " ", ":", ":"]).collect();
    let mut timeline = Timeline::new(parts, Spelling::Written);
    timeline.clock.order = DateOrder::Ymd;
    timeline
}
