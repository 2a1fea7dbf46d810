//! A first pass over the whole table, for what its first rows cannot show.

use std::cmp::Ordering;

use super::cell::{self, Kind};
use super::row::Row;
use super::shape::Shape;
use super::timeline::Timeline;
use crate::formats::Error;
use crate::formats::source::Source;
use crate::network::Quoted;
use crate::observation::Time;

/// Each kind of sample holds about this many cells.
const SAMPLE_CELLS: usize = 20_000;
/// Footers and a few damaged rows are skipped. More than this means that the table is misunderstood.
const MOST_BAD_SHARE: f64 = 0.1;
const BAD_ROWS_ALWAYS_ALLOWED: u64 = 12;

pub struct Survey {
    /// With the columns of later tables in the file.
    pub header: Vec<String>,
    pub rows: u64,
    pub in_order: bool,
    /// Rows from all over the table, among them the first in which each column changes.
    pub sample: Vec<Row>,
    /// Neighbouring rows with the same time but different cells, and how many such pairs there are.
    pub ties: Pairs,
    /// Neighbouring rows between which the time runs against its usual direction.
    pub reversals: Pairs,
    /// The columns that hold the same in every row, in order.
    pub constant: Vec<usize>,
}

#[derive(Default)]
pub struct Pairs {
    pub count: u64,
    pub first: Vec<[Row; 2]>,
}

/// Why a row is left out.
#[derive(Clone, Copy)]
pub enum Fault {
    NoTime,
    /// Its numbers are not under their headers.
    TooWide,
}

/// The time of a row that can be used. `Ok(Err(None))` is a comment.
#[inline]
pub fn check_row(row: &Row, timeline: &mut Timeline, width: usize) -> Result<Result<Time, Option<Fault>>, Error> {
    Ok(match timeline.time(row)? {
        None => Err((!row.is_comment()).then_some(Fault::NoTime)),
        Some(_) if (width..row.width()).any(|extra| cell::kind(row.cell(extra)) == Kind::Number) => {
            Err(Some(Fault::TooWide))
        }
        Some(time) => Ok(time),
    })
}

impl Fault {
    pub fn explain(self, row: &Row, timeline: &Timeline, width: usize) -> String {
        match self {
            Self::NoTime if timeline.next_row_number().is_some() => format!("{} is not data", Quoted(row.cell(0))),
            Self::NoTime => format!("{} is not a time", Quoted(&timeline.text(row))),
            Self::TooWide => format!("the row has {} cells, but the header has {width}", row.width()),
        }
    }
}

impl Survey {
    pub fn take(source: &Source, shape: &Shape, mut timeline: Timeline) -> Result<Self, Error> {
        let capacity = (SAMPLE_CELLS / shape.header.len()).clamp(8, 500);
        let mut body = shape.body(source.survey()?);
        let (mut row, mut previous, mut previous_time) = (Row::default(), Row::default(), None);
        let mut sampler = Sampler::new(capacity, shape);
        let [mut back, mut ties, mut forward] = [(); 3].map(|()| Pairs::default());
        let (mut bad, mut first_fault) = (0, None);

        while body.next(&mut row)? {
            let time = match check_row(&row, &mut timeline, body.header.len())? {
                Ok(time) => time,
                Err(None) => continue,
                Err(Some(fault)) => {
                    bad += 1;
                    first_fault.get_or_insert_with(|| (row.line, fault.explain(&row, &timeline, body.header.len())));
                    continue;
                }
            };
            sampler.add(&row, body.header.len());
            let pairs = match previous_time.replace(time).map(|previous| time.cmp(&previous)) {
                Some(Ordering::Less) => Some(&mut back),
                Some(Ordering::Greater) => Some(&mut forward),
                Some(Ordering::Equal) if row.text != previous.text => Some(&mut ties),
                _ => None,
            };
            if let Some(pairs) = pairs {
                pairs.count += 1;
                pairs.first.extend((pairs.first.len() < capacity / 2).then(|| [previous.clone(), row.clone()]));
            }
            std::mem::swap(&mut row, &mut previous);
        }

        let rows = sampler.rows;
        let is_too_many = bad > rows || bad > BAD_ROWS_ALWAYS_ALLOWED && bad as f64 > MOST_BAD_SHARE * rows as f64;
        if let Some((line, cause)) = first_fault.filter(|_| is_too_many) {
            return Err(Error::Line { line, cause: format!("{cause}; {bad} of {} rows cannot be read", bad + rows) });
        }
        let in_order = back.count == 0;
        let reversals = if back.count <= forward.count { back } else { forward };
        Ok(Self {
            header: body.header,
            rows,
            in_order,
            constant: std::mem::take(&mut sampler.constant),
            sample: sampler.finish(),
            ties,
            reversals,
        })
    }
}

struct Sampler<'a> {
    rows: u64,
    /// Every `stride`th row. The stride doubles whenever there are too many.
    spread: Vec<Row>,
    stride: u64,
    capacity: usize,
    first: &'a Row,
    /// The columns that have so far held only what they hold in the first row.
    constant: Vec<usize>,
    width: usize,
    changes: Vec<Row>,
}

impl<'a> Sampler<'a> {
    fn new(capacity: usize, shape: &'a Shape) -> Self {
        let (spread, constant, changes) = Default::default();
        Self { rows: 0, spread, stride: 1, capacity, first: &shape.head[0], constant, width: 0, changes }
    }

    #[inline]
    fn add(&mut self, row: &Row, width: usize) {
        if self.rows & (self.stride - 1) == 0 {
            self.spread.push(row.clone());
            if self.spread.len() > self.capacity {
                self.spread = std::mem::take(&mut self.spread).into_iter().step_by(2).collect();
                self.stride *= 2;
            }
        }
        self.rows += 1;

        self.constant.extend(std::mem::replace(&mut self.width, width)..width);
        let is_same = |&column: &usize| column >= row.width() || row.cell(column) == self.first.cell(column);
        if !self.constant.iter().take_while(|&&column| column < row.width()).all(is_same) {
            self.constant.retain(is_same);
            self.changes.extend((self.changes.len() < self.capacity).then(|| row.clone()));
        }
    }

    fn finish(mut self) -> Vec<Row> {
        self.spread.append(&mut self.changes);
        self.spread.sort_by_key(|row| row.line);
        self.spread.dedup_by_key(|row| row.line);
        self.spread
    }
}
