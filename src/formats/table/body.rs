//! The rows below a table's header.

use indexmap::IndexSet;

use super::row::Row;
use super::rows::Rows;
use crate::formats::Error;

/// Each row of each table in a file gets a cell for all of these.
const MAX_JOINED_COLUMNS: usize = 2000;

/// A file may hold several tables, each under its own header: their columns are matched by name.
pub struct Body {
    rows: Rows,
    /// It grows if a later table has more columns.
    pub header: Vec<String>,
    first_line: u64,
    /// The column that is filled in every row, such as the time. `None` if there can be only one header.
    anchor: Option<usize>,
    /// For each column of `header`, its place in the current table. Empty while they agree.
    places: Vec<Option<usize>>,
}

impl Body {
    pub fn new(rows: Rows, header: Vec<String>, first_line: u64, anchor: Option<usize>) -> Self {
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
        let Some(anchor) = self.anchor else { return false };
        let name = &self.header[anchor];
        !row.starts_with_digit(anchor)
            && !name.is_empty()
            && !row.cell(anchor).starts_with(|c: char| c.is_ascii_digit())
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
