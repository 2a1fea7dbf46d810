//! A table of spans of time, such as known incidents.

use std::ops::RangeInclusive;

use super::cell::{self, Kind};
use super::clock::parse_time;
use super::date::{DAY, Written};
use super::order::OrderEvidence;
use super::row::Row;
use super::shape::{Shape, head};
use super::words::Words;
use crate::formats::Error;
use crate::formats::options::Options;
use crate::formats::source::{Form, Source};
use crate::observation::Time;

const STARTS: &str = "start started begin from";

/// In the order of their starts. With no end, a span is an instant. An end with no time of day takes in that day.
pub fn read_intervals(source: &Source, options: &Options) -> Result<Vec<RangeInclusive<Time>>, Error> {
    // A header alone says that there were none.
    let shape = match Shape::find(source) {
        Err(_) if is_only_header(source)? => return Ok(Vec::new()),
        shape => shape?,
    };
    let (start, end) = columns(&shape)?;
    let (mut body, mut row, mut rows) = (shape.body(source.peek()?), Row::default(), Vec::new());
    let mut evidence = OrderEvidence::default();
    while body.next(&mut row)? {
        for text in [Some(start), end].into_iter().flatten().map(|column| row.cell(column)) {
            Written::read(text).into_iter().for_each(|written| evidence.add(written, row.line, text));
        }
        rows.extend((!row.is_comment()).then(|| row.clone()));
    }
    let order =
        options.date_order.map_or_else(|| evidence.decide(options.likely_date_order).map(|found| found.0), Ok)?;
    let options = Options { date_order: Some(order), ..options.clone() };

    let interval = |row: &Row| {
        let from = parse_time(row.cell(start), &options)?;
        let Some(text) = end.map(|end| row.cell(end)).filter(|text| !cell::is_missing(text)) else {
            return Ok(from..=from);
        };
        let is_whole_day =
            cell::kind(text) == Kind::Time && Written::read(text).is_some_and(|time| time.clock.is_none());
        let to = Time(parse_time(text, &options)?.0.saturating_add(if is_whole_day { DAY - 1 } else { 0 }));
        if from <= to { Ok(from..=to) } else { Err(format!("it ends at {to}, before its start at {from}")) }
    };
    let intervals = rows.iter().map(|row| interval(row).map_err(|cause| Error::Line { line: row.line, cause }));
    let mut intervals = intervals.collect::<Result<Vec<_>, _>>()?;
    intervals.sort_by_key(|interval| *interval.start());
    Ok(intervals)
}

fn is_only_header(source: &Source) -> Result<bool, Error> {
    let mut rows = head(source, (!matches!(source.form, Form::Spooled { .. })).then_some(b','))?;
    rows.retain(|row| !row.is_comment());
    Ok(matches!(&rows[..], [header] if Words::of(&header.text).any(STARTS)))
}

/// By their names, or else the first two that hold times.
fn columns(shape: &Shape) -> Result<(usize, Option<usize>), Error> {
    let named = |names| shape.header.iter().position(|name| Words::of(name).any(names));
    if let Some(start) = named(STARTS) {
        return Ok((start, named("end ended stop to until")));
    }
    let holding =
        |kind| (0..shape.head[0].width()).filter(|&c| cell::kind(shape.head[0].cell(c)) == kind).collect::<Vec<_>>();
    match (&holding(Kind::Time)[..], &holding(Kind::Number)[..]) {
        (&[start, end], _) | (&[], &[start, end]) => Ok((start, Some(end))),
        (&[start], _) | (&[], &[start]) => Ok((start, None)),
        _ => Err(Error::Malformed("the table needs columns named start and end".into())),
    }
}
