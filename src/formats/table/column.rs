//! What a column holds, judged from a sample of its cells.

use std::collections::HashSet;

use super::cell::{self, Sign};
use super::row::Row;
use super::words::Words;
use crate::formats::Error;
use crate::formats::options::DecimalMark;
use crate::network::Quoted;

/// A column of numbers may hold any amount of this many different words, such as `Bad Input` and `Shutdown`.
const MOST_STATUS_WORDS: usize = 4;

pub struct Column {
    pub words: Words,
    pub numbers: usize,
    pub texts: usize,
    /// How many of the texts are words such as `Running` and `Stopped`.
    pub states: usize,
    /// How many different cells it has, leaving out empty ones.
    pub distinct: usize,
    pub is_whole: bool,
    /// Beside these, `1.2 K` is thousands and not kelvin.
    pub has_bare_numbers: bool,
    /// Whether it has a number other than 0 and 1.
    has_amounts: bool,
    distinct_texts: usize,
    /// How many numbers show a decimal point, and a decimal comma.
    shown: [usize; 2],
    has_plain_integers: bool,
    /// The first number such as `1,234`, with its line and its mark.
    open: Option<(u64, String, DecimalMark)>,
}

impl Column {
    pub fn judge(name: &str, index: usize, rows: &[&Row]) -> Self {
        let (mut cells, mut texts, mut unit) = (HashSet::new(), HashSet::new(), None);
        let mut column = Self {
            words: Words::of(name),
            numbers: 0,
            texts: 0,
            states: 0,
            distinct: 0,
            is_whole: true,
            has_bare_numbers: false,
            has_amounts: false,
            distinct_texts: 0,
            shown: [0; 2],
            has_plain_integers: false,
            open: None,
        };
        for (row, text) in rows.iter().map(|row| (row, row.cell(index))).filter(|(_, text)| !cell::is_missing(text)) {
            cells.insert(text);
            // `1A` and `2B` are names, not amounts in two units.
            let number = cell::number(text, DecimalMark::Point)
                .filter(|n| n.unit.is_empty() || cell::conversion(n.unit, unit.get_or_insert(n.unit)).is_some());
            let Some(number) = number else {
                column.texts += 1;
                column.states += usize::from(cell::any_state(text).is_some_and(|state| state >= 0.0));
                texts.insert(text);
                continue;
            };
            column.numbers += 1;
            column.has_amounts |= number.value != 0.0 && number.value != 1.0;
            column.has_bare_numbers |= number.unit.is_empty() && number.value != 0.0;
            column.is_whole &= number.sign == Sign::Whole;
            match number.sign {
                Sign::Whole => column.has_plain_integers |= number.value.abs() >= 10.0,
                Sign::Shows(mark) => column.shown[mark as usize] += 1,
                Sign::Either(mark) => _ = column.open.get_or_insert_with(|| (row.line, text.to_owned(), mark)),
            }
        }
        Self { distinct: cells.len(), distinct_texts: texts.len(), ..column }
    }

    pub fn is_numeric(&self) -> bool {
        let has_status_words = self.distinct_texts <= MOST_STATUS_WORDS && self.distinct > 2 * self.distinct_texts;
        self.numbers > 0 && (self.numbers >= self.texts || has_status_words)
    }

    pub fn holds_states(&self) -> bool {
        self.states > 0 && !self.has_amounts && 2 * (self.states + self.numbers) > self.texts + self.numbers
    }

    pub fn holds_readings(&self) -> bool {
        self.is_numeric() || self.holds_states()
    }

    /// Whether its header suggests the names of sensors, or of what they belong to.
    pub fn names_something(&self) -> bool {
        self.words.names_sensor() || self.words.names_owner()
    }

    pub fn is_empty(&self) -> bool {
        self.distinct == 0
    }

    /// The mark that most of these columns' numbers show.
    pub fn shown_mark<'a>(columns: impl IntoIterator<Item = &'a Self>) -> Option<DecimalMark> {
        match columns.into_iter().fold((0, 0), |sum, column| (sum.0 + column.shown[0], sum.1 + column.shown[1])) {
            (0, 0) => None,
            (points, commas) => Some(if commas > points { DecimalMark::Comma } else { DecimalMark::Point }),
        }
    }

    /// The column's own numbers decide, then the rest of the table's, then the custom that goes with the separator.
    pub fn decimal_mark(&self, of_table: Option<DecimalMark>, delimiter: Option<u8>) -> Result<DecimalMark, Error> {
        let (None, Some((line, text, written))) = (Self::shown_mark([self]).or(of_table), &self.open) else {
            return Ok(Self::shown_mark([self]).or(of_table).unwrap_or(DecimalMark::Point));
        };
        // `987` beside `1,012` suggests thousands: a column with three decimals would say `987,000`.
        match (written, delimiter.unwrap_or(b','), self.has_plain_integers) {
            (DecimalMark::Comma, b';', false) => Ok(DecimalMark::Comma),
            (DecimalMark::Comma, b',' | b'\t', true)
            | (DecimalMark::Point, b',', _)
            | (DecimalMark::Point, _, false) => Ok(DecimalMark::Point),
            _ => Err(Error::Line {
                line: *line,
                cause: format!(
                    "{} could be a fraction or thousands; give --decimal point or --decimal comma",
                    Quoted(text)
                ),
            }),
        }
    }
}
