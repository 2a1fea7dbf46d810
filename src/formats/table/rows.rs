//! A table's text as rows of cells.

use std::io::{self, Read};

use csv::StringRecord;
use indexmap::IndexSet;

use crate::formats::Error;
use crate::formats::file::Text;

/// A row of a million columns fits.
const MAX_ROW_BYTES: usize = 32 << 20;
/// Each row of each table in a file gets a cell for all of these.
const MAX_JOINED_COLUMNS: usize = 2000;

#[derive(Clone, Debug, Default)]
pub struct Row {
    pub line: u64,
    record: StringRecord,
}

impl Row {
    /// Without padding, or the quotes that padding hid from the CSV reader. Empty past the end of the row.
    #[inline(always)]
    pub fn cell(&self, column: usize) -> &str {
        let cell = self.record.get(column).unwrap_or_default();
        let is_plain = |byte: &u8| matches!(byte, b'#'..=b'~') && *byte != b'=';
        if cell.as_bytes().first().is_none_or(is_plain) && cell.as_bytes().last().is_none_or(is_plain) {
            return cell;
        }
        unpadded(cell)
    }

    #[inline]
    pub fn width(&self) -> usize {
        self.record.len()
    }

    /// Its cells run together.
    pub fn text(&self) -> &str {
        self.record.as_slice()
    }

    pub fn cells(&self) -> impl DoubleEndedIterator<Item = &str> + ExactSizeIterator {
        (0..self.width()).map(|column| self.cell(column))
    }

    pub fn is_comment(&self) -> bool {
        let first = self.cell(0);
        match first.strip_prefix('#') {
            // `#2` is a name, and `#DIV/0!` and `#N/A` are a spreadsheet's errors.
            Some(rest) => {
                !(rest.starts_with(|c: char| c.is_ascii_digit())
                    || rest.ends_with(['!', '?']) && !rest.contains(' ')
                    || rest == "N/A")
            }
            None => first.starts_with("//") || first.starts_with("```"),
        }
    }
}

fn unpadded(cell: &str) -> &str {
    let cell = cell.trim();
    let quoted = cell.strip_prefix('=').unwrap_or(cell).strip_prefix('"');
    quoted.and_then(|rest| rest.strip_suffix('"')).map_or(cell, str::trim)
}

/// The rows that are not blank.
pub struct Rows {
    csv: csv::Reader<LineEnds>,
    delimiter: u8,
}

impl Rows {
    pub fn new(text: Text, delimiter: u8) -> Self {
        let text = LineEnds { text: text.chain(b"\n"), after_return: false, row_bytes: 0 };
        let mut builder = csv::ReaderBuilder::new();
        builder.delimiter(delimiter).has_headers(false).flexible(true).buffer_capacity(64 << 10);
        Self { csv: builder.from_reader(text), delimiter }
    }

    pub fn next(&mut self, row: &mut Row) -> Result<bool, Error> {
        loop {
            let first_line = self.csv.position().line();
            self.csv.get_mut().row_bytes = 0;
            let found = self.csv.read_record(&mut row.record);
            if !found.map_err(|error| Error::Line { line: first_line, cause: error.to_string() })? {
                return Ok(false);
            }
            row.line = self.csv.position().line() - 1;
            if row.line > first_line {
                self.check_quotes(row)?;
            }
            if self.delimiter == b' ' {
                row.record =
                    row.record.iter().flat_map(|cell| cell.split('\t')).filter(|cell| !cell.is_empty()).collect();
            }
            if row.cells().any(|cell| !cell.is_empty()) {
                return Ok(true);
            }
        }
    }

    /// A cell may hold line breaks, but one that holds rows has swallowed them.
    fn check_quotes(&self, row: &mut Row) -> Result<(), Error> {
        let breaks = row.record.as_slice().matches('\n').count() as u64;
        // Only a quote that is still open takes in the line end that was put after the text.
        let is_open = self.csv.get_ref().text.get_ref().1.is_empty() && row.record.as_slice().ends_with('\n');
        row.line = (row.line + u64::from(is_open)).saturating_sub(breaks);
        let is_row = |line: &&str| {
            line.matches(self.delimiter as char).count() + 1 >= row.width().max(2)
                && line.contains(|c: char| c.is_ascii_digit())
        };
        if is_open || row.record.iter().any(|cell| cell.lines().skip(1).filter(is_row).nth(1).is_some()) {
            return Err(Error::Line { line: row.line, cause: "a quote opens here and is not closed".into() });
        }
        Ok(())
    }
}

/// Makes each line end start with `\n`, since the CSV reader counts only those, and limits the length of a row.
struct LineEnds {
    text: io::Chain<Text, &'static [u8]>,
    after_return: bool,
    row_bytes: usize,
}

impl Read for LineEnds {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.row_bytes > MAX_ROW_BYTES {
            let cause = format!("a row is longer than {} MiB; is a quote left open?", MAX_ROW_BYTES >> 20);
            return Err(io::Error::other(cause));
        }
        let length = self.text.read(buffer)?;
        self.row_bytes += length;
        let bytes = &mut buffer[..length];
        let mut start = 0;
        loop {
            if self.after_return && bytes.get(start) == Some(&b'\n') {
                (bytes[start], start) = (b'\r', start + 1);
                self.after_return = false;
            }
            self.after_return &= start == length;
            let Some(found) = memchr::memchr(b'\r', &bytes[start..]) else { return Ok(length) };
            (bytes[start + found], start) = (b'\n', start + found + 1);
            self.after_return = true;
        }
    }
}

/// The rows below the header. A file may hold several tables, each under its own header: their columns are
/// matched by name.
pub struct Body {
    rows: Rows,
    /// It grows if a later table has more columns.
    pub header: Vec<String>,
    first_line: u64,
    /// The column that is filled in every row, such as the time.
    anchor: usize,
    /// For each column of `header`, its place in the current table. Empty while they agree.
    places: Vec<Option<usize>>,
}

impl Body {
    pub fn new(rows: Rows, header: Vec<String>, first_line: u64, anchor: usize) -> Self {
        Self { rows, header, first_line, anchor, places: Vec::new() }
    }

    pub fn next(&mut self, row: &mut Row) -> Result<bool, Error> {
        while self.rows.next(row)? {
            if row.line < self.first_line {
                continue;
            }
            if self.is_header(row) {
                self.start_table(row)?;
                continue;
            }
            if !self.places.is_empty() && !row.is_comment() {
                row.record = self.places.iter().map(|place| place.map_or("", |place| row.cell(place))).collect();
            }
            return Ok(true);
        }
        Ok(false)
    }

    fn is_header(&self, row: &Row) -> bool {
        let name = &self.header[self.anchor];
        !name.is_empty()
            && !row.cell(self.anchor).starts_with(|c: char| c.is_ascii_digit())
            && row.cells().any(|cell| cell == name)
    }

    fn start_table(&mut self, row: &Row) -> Result<(), Error> {
        self.places.clear();
        let names: IndexSet<&str> = row.cells().collect();
        let is_same = row.width() <= self.header.len() && row.cells().zip(&self.header).all(|(new, old)| new == old);
        // Repeated names cannot be matched, so such a header is taken for the first one again.
        if is_same || names.len() < row.width() {
            return Ok(());
        }
        let known: IndexSet<&str> = self.header.iter().map(String::as_str).collect();
        let new: Vec<String> = names.difference(&known).map(|&name| name.to_owned()).collect();
        self.header.extend(new);
        if self.header.len() > MAX_JOINED_COLUMNS {
            let cause = format!("the tables in one file may have {MAX_JOINED_COLUMNS} different columns at most");
            return Err(Error::Line { line: row.line, cause });
        }
        self.places.extend(self.header.iter().map(|name| names.get_index_of(name.as_str())));
        Ok(())
    }
}
