//! A table's text as rows of cells.

use std::io::{self, BufRead, BufReader, Read};

use csv_core::ReadRecordResult;
use indexmap::IndexSet;

use crate::formats::Error;
use crate::formats::scan::first_of;
use crate::formats::source::Text;

/// A row of a million columns fits.
const MAX_ROW_BYTES: usize = 32 << 20;
/// Each row of each table in a file gets a cell for all of these.
const MAX_JOINED_COLUMNS: usize = 2000;

#[derive(Clone, Debug, Default)]
pub struct Row {
    pub line: u64,
    text: String,
    ends: Vec<usize>,
}

impl Row {
    fn of<'a>(line: u64, cells: impl Iterator<Item = &'a str>) -> Self {
        let mut row = Self { line, ..Self::default() };
        cells.for_each(|cell| row.push(cell, b'\t'));
        row
    }

    fn push(&mut self, cell: &str, delimiter: u8) {
        if !self.ends.is_empty() {
            self.text.push(delimiter.into());
        }
        self.text.push_str(cell);
        self.ends.push(self.text.len());
    }

    #[inline(always)]
    fn padded_cell(&self, column: usize) -> &str {
        let Some(&end) = self.ends.get(column) else { return "" };
        &self.text[self.start(column)..end]
    }

    #[inline(always)]
    fn start(&self, column: usize) -> usize {
        column.checked_sub(1).map_or(0, |before| self.ends[before] + 1)
    }

    /// True of most rows' times, and quick to see.
    #[inline(always)]
    fn starts_with_digit(&self, column: usize) -> bool {
        column < self.width() && self.text.as_bytes().get(self.start(column)).is_some_and(u8::is_ascii_digit)
    }

    fn padded_cells(&self) -> impl Iterator<Item = &str> {
        (0..self.width()).map(|column| self.padded_cell(column))
    }

    /// Without padding, or the quotes that padding hid from the CSV reader. Empty past the end of the row.
    #[inline(always)]
    pub fn cell(&self, column: usize) -> &str {
        let cell = self.padded_cell(column);
        let is_plain = |byte: &u8| matches!(byte, b'#'..=b'~') && *byte != b'=';
        if cell.as_bytes().first().is_none_or(is_plain) && cell.as_bytes().last().is_none_or(is_plain) {
            return cell;
        }
        unpadded(cell)
    }

    #[inline]
    pub fn width(&self) -> usize {
        self.ends.len()
    }

    /// Its cells, with a byte between each and the next.
    pub fn text(&self) -> &str {
        &self.text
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
    text: BufReader<LineEnds>,
    delimiter: u8,
    /// It counts the lines, and reads those that have quotes or straddle two blocks.
    csv: csv_core::Reader,
    /// Its output: a row's cells run together, and where each ends.
    cells: Vec<u8>,
    ends: Vec<usize>,
}

impl Rows {
    pub fn new(text: Text, delimiter: u8) -> Self {
        let text = LineEnds { text: text.chain(b"\n"), after_return: false, row_bytes: 0 };
        let csv = csv_core::ReaderBuilder::new().delimiter(delimiter).build();
        Self { text: BufReader::with_capacity(64 << 10, text), delimiter, csv, cells: vec![0], ends: vec![0] }
    }

    #[inline]
    pub fn next(&mut self, row: &mut Row) -> Result<bool, Error> {
        loop {
            if self.split_plain_line(row).is_none() && !self.read_any_row(row)? {
                return Ok(false);
            }
            if self.delimiter == b' ' {
                let words = row.padded_cells().flat_map(|cell| cell.split('\t')).filter(|cell| !cell.is_empty());
                *row = Row::of(row.line, words);
            }
            if row.starts_with_digit(0) || row.cells().any(|cell| !cell.is_empty()) {
                return Ok(true);
            }
        }
    }

    /// Takes the next line if it is all at hand and has no quote. That is several times quicker than parsing it.
    #[inline(always)]
    fn split_plain_line(&mut self, row: &mut Row) -> Option<()> {
        let block = self.text.buffer();
        let (line, mut end) = (block.strip_prefix(b"\r").unwrap_or(block), 0);
        row.ends.clear();
        loop {
            end += first_of(&line[end..], [self.delimiter, b'\n', b'"']);
            row.ends.push(end);
            match line.get(end)? {
                b'\n' => break,
                b'"' => return None,
                _ => end += 1,
            }
        }
        row.text.clear();
        row.text.push_str(str::from_utf8(&line[..end]).ok()?);
        row.line = self.csv.line();
        self.csv.set_line(row.line + 1);
        self.text.consume(block.len() - line.len() + end + 1);
        Some(())
    }

    #[inline(never)]
    fn read_any_row(&mut self, row: &mut Row) -> Result<bool, Error> {
        let first_line = self.csv.line();
        let fault = |cause: &dyn ToString| Error::Line { line: first_line, cause: cause.to_string() };
        let (mut length, mut width) = (0, 0);
        self.text.get_mut().row_bytes = 0;
        loop {
            let block = self.text.fill_buf().map_err(|error| fault(&error))?;
            let (outcome, used, bytes, cells) =
                self.csv.read_record(block, &mut self.cells[length..], &mut self.ends[width..]);
            self.text.consume(used);
            (length, width) = (length + bytes, width + cells);
            match outcome {
                ReadRecordResult::InputEmpty => {}
                ReadRecordResult::OutputFull => self.cells.resize(2 * length, 0),
                ReadRecordResult::OutputEndsFull => self.ends.resize(2 * width, 0),
                ReadRecordResult::Record => break,
                ReadRecordResult::End => return Ok(false),
            }
        }
        // The text is UTF-8 and was cut only at ASCII bytes, so each cell is UTF-8 too.
        let (cells, mut start) = (str::from_utf8(&self.cells[..length]).map_err(|error| fault(&error))?, 0);
        row.text.clear();
        row.ends.clear();
        for &end in &self.ends[..width] {
            row.push(&cells[std::mem::replace(&mut start, end)..end], self.delimiter);
        }
        row.line = self.csv.line() - 1;
        if row.line > first_line {
            self.check_quotes(row)?;
        }
        Ok(true)
    }

    /// A cell may hold line breaks, but one that holds rows has swallowed them.
    fn check_quotes(&self, row: &mut Row) -> Result<(), Error> {
        let breaks = row.text.matches('\n').count() as u64;
        // Only a quote that is still open takes in the line end that was put after the text.
        let is_open = self.text.get_ref().text.get_ref().1.is_empty() && row.text.ends_with('\n');
        row.line = (row.line + u64::from(is_open)).saturating_sub(breaks);
        let is_row = |line: &&str| {
            line.matches(self.delimiter as char).count() + 1 >= row.width().max(2)
                && line.contains(|c: char| c.is_ascii_digit())
        };
        if is_open || row.padded_cells().any(|cell| cell.lines().skip(1).filter(is_row).nth(1).is_some()) {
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

    #[inline]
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
                *row = Row::of(row.line, self.places.iter().map(|place| place.map_or("", |place| row.cell(place))));
            }
            return Ok(true);
        }
        Ok(false)
    }

    fn is_header(&self, row: &Row) -> bool {
        let name = &self.header[self.anchor];
        !row.starts_with_digit(self.anchor)
            && !name.is_empty()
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
