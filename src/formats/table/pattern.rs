//! Tells rows of data, and their header, from the titles and notes around them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};

use super::cell::Kind;
use super::row::Row;
use super::words::{self, Words};

/// What most rows of data look like.
pub struct Pattern {
    /// The first column of times, or else of numbers.
    pub anchor: usize,
    kind: Kind,
    pub width: usize,
}

impl Pattern {
    pub fn commonest(rows: &[Row], kinds: &[Vec<Kind>]) -> Option<Self> {
        let mut weights = BTreeMap::new();
        for (_, kinds) in rows.iter().zip(kinds).filter(|(row, _)| !row.is_comment()) {
            let first = |wanted| kinds.iter().position(|&kind| kind == wanted);
            if let Some(anchor) = first(Kind::Time).or(first(Kind::Number)) {
                let values = kinds.iter().filter(|kind| matches!(kind, Kind::Number | Kind::Time)).count();
                *weights.entry((kinds[anchor] == Kind::Time, Reverse(anchor), kinds.len())).or_insert(0) += values;
            }
        }
        let ((timed, Reverse(anchor), width), _) = weights.into_iter().max_by_key(|&(_, weight)| weight)?;
        Some(Self { anchor, kind: if timed { Kind::Time } else { Kind::Number }, width })
    }

    /// Which rows are data. At least one is.
    pub fn select(&self, rows: &[Row], kinds: &[Vec<Kind>]) -> Vec<bool> {
        let fitting: Vec<bool> = rows.iter().zip(kinds).map(|(row, kinds)| self.fits(row, kinds)).collect();
        let anchored = || kinds.iter().map(|kinds| kinds.get(self.anchor) == Some(&self.kind)).collect();
        if fitting.contains(&true) { fitting } else { anchored() }
    }

    fn fits(&self, row: &Row, kinds: &[Kind]) -> bool {
        let count = |wanted| kinds.iter().filter(|&&kind| kind == wanted).count();
        let (filled, numbers) = (row.cells().filter(|cell| !cell.is_empty()).count(), count(Kind::Number));
        let fits = match kinds.get(self.anchor) {
            // `Exported,2026-01-31` above the table is no row of it.
            Some(&kind) if kind == self.kind && self.anchor > 0 => {
                kinds.len() >= self.width && (numbers > 0 || filled > 2 || self.width == 2)
            }
            Some(&kind) if kind == self.kind => kinds.len() > 1 || self.width == 1,
            // Without times, a row can start with a gap.
            Some(Kind::Missing) if self.kind == Kind::Number => {
                count(Kind::Text) == 0 && !row.cell(self.anchor).starts_with('-') && !is_numbered_header(row)
            }
            _ => false,
        };
        fits && !row.is_comment()
    }

    /// The index of the header, if there is one, and that of the first row of data.
    pub fn start(&self, rows: &[Row], kinds: &[Vec<Kind>], is_data: &[bool]) -> (Option<usize>, usize) {
        /// A date or a count among the titles can pass for data, but not this many.
        const SURELY_DATA: usize = 3;
        let data_from = |start: usize| (start..rows.len()).filter(|&i| is_data[i]);
        let first = data_from(0).next().expect("some row is always selected");
        let rank = |i: usize| {
            let heads_other_numbers =
                !is_data[i + 1] && kinds[i + 1].iter().filter(|&&kind| kind == Kind::Number).count() > 1;
            Some((self.header_rank(&rows[i], &kinds[i], heads_other_numbers)?, i))
        };
        let header = (0..first).filter_map(rank).max().map(|(_, i)| i);
        let is_all_names =
            |&i: &usize| kinds[i].len() >= self.width && kinds[i][..self.width].iter().all(|&kind| kind == Kind::Text);
        if self.width > 1 && !header.is_some_and(|i| self.is_full(&rows[i])) {
            let mut later = first..data_from(0).take(SURELY_DATA).last().unwrap_or(first);
            if let Some(header) = later.find(|i| is_all_names(i) && !rows[*i].is_comment()) {
                return (Some(header), data_from(header).next().unwrap_or(first));
            }
        }
        (header, first)
    }

    fn is_full(&self, row: &Row) -> bool {
        let names = row.cells().filter(|cell| !cell.is_empty()).count();
        2 * names > self.width || row.width() >= self.width && names > 1
    }

    /// How well a row above the data would do as its header. Of equals, the last is taken.
    fn header_rank(&self, row: &Row, kinds: &[Kind], heads_other_numbers: bool) -> Option<impl Ord + use<>> {
        let names: Vec<&str> = row.cells().filter(|cell| !cell.is_empty()).collect();
        let distinct = names.iter().collect::<HashSet<_>>().len();
        let is_full = self.is_full(row);
        let is_remark = row.is_comment() && row.cell(0) != "#";
        let is_wide = row.width() >= self.width;
        let is_varied = 3 * distinct > self.width;
        let names_time = Words::of(row.cell(self.anchor)).mentions_time();
        let is_units = 2 * names.iter().filter(|name| words::is_unit(name)).count() >= names.len();
        let is_numbers = 2 * kinds.iter().filter(|&&kind| kind == Kind::Number).count() >= names.len();
        let is_setting = matches!(kinds.iter().filter(|&&kind| kind == Kind::Time).count(), 1 | 2);
        // Names are longer than units. With two columns, though, any setting above the table looks like a header.
        let length = if self.width > 2 { row.text.len() - row.width() } else { 0 };
        let is_possible = kinds.get(self.anchor) != Some(&Kind::Time) && (is_full || !is_remark);
        let looks = [
            is_full,
            !is_remark,
            is_varied,
            !is_setting,
            is_wide,
            names_time,
            !is_units,
            !is_numbers,
            !heads_other_numbers,
        ];
        is_possible.then_some((looks, distinct, length))
    }
}

/// `,0,1,2`, as a data frame without names is saved.
fn is_numbered_header(row: &Row) -> bool {
    row.width() > 1 && row.cells().skip(1).enumerate().all(|(i, cell)| cell.parse() == Ok(i))
}
