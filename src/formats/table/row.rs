//! One row of a table.

#[derive(Clone, Debug, Default)]
pub struct Row {
    pub line: u64,
    /// Its cells, with a byte between each and the next.
    pub text: String,
    /// Where each cell ends in the text.
    pub ends: Vec<usize>,
}

impl Row {
    pub fn of<'a>(line: u64, cells: impl Iterator<Item = &'a str>) -> Self {
        let mut row = Self { line, ..Self::default() };
        cells.for_each(|cell| row.push(cell, b'\t'));
        row
    }

    pub fn push(&mut self, cell: &str, delimiter: u8) {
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
    pub fn starts_with_digit(&self, column: usize) -> bool {
        column < self.width() && self.text.as_bytes().get(self.start(column)).is_some_and(u8::is_ascii_digit)
    }

    pub fn padded_cells(&self) -> impl Iterator<Item = &str> {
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

    pub fn clear(&mut self) {
        self.text.clear();
        self.ends.clear();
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
