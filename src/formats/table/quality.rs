//! Columns that say whether a reading is good.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use super::column::Column;
use super::row::Row;
use super::words::{Words, among};
use crate::formats::Error;
use crate::formats::error::listed;
use crate::formats::numbers::state;
use crate::formats::options::Options;
use crate::formats::quality::{UNIFIED_UNCERTAIN, is_bad_word, is_good_classic, is_good_word};
use crate::network::Quoted;

// The words that head such a column, and those that may stand beside them without naming a sensor.
const QUALITY: &str = "quality qual q qc qualität qualitaet qualité calidad kwaliteit";
const VALID: &str = "valid validity";
const INVALID: &str = "invalid questionable";
const FLAG: &str = "flag flags";
const STATUS: &str = "status statuscode";
const FILLER: &str = "data opc value reading sample tag code is column";

/// Whether a word in a header may mark a column of qualities.
pub fn is_marker(word: &str) -> bool {
    [QUALITY, VALID, INVALID, FLAG, STATUS].iter().any(|list| among(word, list))
}

/// How a column spells what is good.
#[derive(Clone)]
enum Code {
    Listed(Arc<[String]>),
    GoodWords,
    /// `Bad` is bad, but `Fault` may be just what the readings are there to show.
    BadWords,
    /// OPC DA: 192 to 255 is good.
    Classic,
    /// OPC UA: the two highest of 32 bits are clear.
    Unified,
    /// This one of 1 and 0 is good.
    Switch(f64),
}

#[derive(Clone)]
pub struct Quality {
    pub column: usize,
    code: Code,
}

impl Quality {
    /// An empty cell says nothing against the reading.
    pub fn is_good(&self, row: &Row) -> bool {
        let text = row.cell(self.column);
        text.is_empty()
            || match &self.code {
                Code::Listed(good) => good.iter().any(|code| code.trim().eq_ignore_ascii_case(text)),
                Code::GoodWords => is_good_word(text),
                Code::BadWords => !is_bad_word(text),
                Code::Classic => number(text).is_some_and(is_good_classic),
                Code::Unified => number(text).is_some_and(|code| (0.0..UNIFIED_UNCERTAIN).contains(&code)),
                Code::Switch(good) => number(text) == Some(*good),
            }
    }
}

fn number(text: &str) -> Option<f64> {
    let hexadecimal = || u32::from_str_radix(text.strip_prefix("0x")?, 16).ok().map(f64::from);
    fast_float2::parse(text).ok().or_else(hexadecimal).or_else(|| state(text))
}

/// A table's columns of qualities.
#[derive(Default)]
pub struct Qualities {
    /// By the column whose readings they judge.
    own: BTreeMap<usize, Quality>,
    whole_row: Option<Quality>,
    columns: BTreeSet<usize>,
}

impl Qualities {
    /// Looks among the `free` columns. `has_one_value` is true of a long table.
    pub fn find(
        header: &[String],
        columns: &[Column],
        free: &[usize],
        sample: &[&Row],
        has_one_value: bool,
        options: &Options,
    ) -> Result<Self, Error> {
        let (marked, others): (Vec<usize>, Vec<usize>) =
            (0..columns.len()).partition(|&index| columns[index].words.iter().any(is_marker));
        let marked: Vec<usize> = marked.into_iter().filter(|index| free.binary_search(index).is_ok()).collect();
        let subject = |index: usize| -> Vec<&str> {
            columns[index].words.iter().filter(|word| !is_marker(word) && !among(word, FILLER)).collect()
        };
        let is_general = |&index: &usize| subject(index).iter().all(|word| word.bytes().all(|b| b.is_ascii_digit()));
        let generals = marked.iter().filter(|index| is_general(index)).count();
        let by_name: HashMap<Vec<&str>, usize> =
            others.iter().filter(|_| !marked.is_empty()).map(|&index| (subject(index), index)).collect();

        let mut all = Self::default();
        for &column in &marked {
            let before = others[..others.partition_point(|&other| other < column)].last().copied();
            let judged = match is_general(&column) {
                true if generals == 1 || has_one_value => None,
                true => before,
                // `flow quality` judges `flow` or `flow (l/s)`, but `air quality` is a sensor.
                false => match by_name.get(&subject(column)).copied() {
                    None => match before.filter(|&before| subject(before).starts_with(&subject(column))) {
                        None => continue,
                        before => before,
                    },
                    named => named,
                },
            };
            let is_attached = judged.is_some() || has_one_value;
            let words = &columns[column].words;
            let cells = sample.iter().map(|row| row.cell(column));
            let distinct: BTreeSet<&str> = cells.clone().filter(|cell| !cell.is_empty()).collect();
            let is_mostly_clear =
                2 * cells.filter(|&cell| cell.is_empty() || number(cell) == Some(0.0)).count() > sample.len();
            let code = match code(words, &distinct) {
                _ if !options.good_quality.is_empty() && (is_attached || !words.any(STATUS)) => {
                    Code::Listed(options.good_quality.as_slice().into())
                }
                Some(code) => code,
                None if words.any(FLAG) && judged.is_some() && is_mostly_clear => Code::Switch(0.0),
                None if words.any(QUALITY) && is_attached && (2..=MOST_CODES).contains(&distinct.len()) => {
                    let (name, codes) = (Quoted(&header[column]), listed(distinct.iter()));
                    let advice = "give those of good readings to --good-quality";
                    return Err(Error::Malformed(format!("{name} has the codes {codes}; {advice}")));
                }
                None => continue,
            };
            all.columns.insert(column);
            match judged {
                Some(judged) => _ = all.own.entry(judged).or_insert(Quality { column, code }),
                None => _ = all.whole_row.get_or_insert(Quality { column, code }),
            }
        }
        Ok(all)
    }

    pub fn includes(&self, column: usize) -> bool {
        self.columns.contains(&column)
    }

    /// What judges the readings in `column`.
    pub fn of(&self, column: usize) -> Option<Quality> {
        self.own.get(&column).or(self.whole_row.as_ref()).cloned()
    }
}

/// A column with more values than this measures something.
const MOST_CODES: usize = 12;

/// The code, if the header and the cells show it.
fn code(words: &Words, cells: &BTreeSet<&str>) -> Option<Code> {
    let any = |is: fn(&str) -> bool| cells.iter().any(|cell| is(cell));
    let numbers: Option<Vec<f64>> = cells.iter().map(|cell| number(cell)).collect();
    let Some(numbers) = numbers else {
        let is_strict = (words.any(QUALITY) || words.any(VALID)) && any(is_good_word);
        return if is_strict { Some(Code::GoodWords) } else { any(is_bad_word).then_some(Code::BadWords) };
    };
    let is_switch = numbers.iter().all(|&code| code == 0.0 || code == 1.0);
    let is_unified = |&code: &f64| code.abs() >= UNIFIED_UNCERTAIN;
    match () {
        () if numbers.is_empty() || numbers.len() > MOST_CODES => None,
        () if is_switch && words.any(INVALID) => Some(Code::Switch(0.0)),
        () if is_switch && (words.any(VALID) || words.any(QUALITY) && any(|cell| state(cell).is_some())) => {
            Some(Code::Switch(1.0))
        }
        () if numbers.contains(&192.0) && numbers.iter().all(|&code| code.fract() == 0.0 && code < 256.0) => {
            Some(Code::Classic)
        }
        () if numbers.contains(&0.0) && numbers.iter().any(is_unified) => Some(Code::Unified),
        () => None,
    }
}
