//! JSON records such as `{"time": 1, "flow": 2}`. They are a table's rows, so they are rewritten as one.

use std::io::{self, BufWriter, Seek, Write};

use indexmap::IndexSet;

use super::Source;
use super::stream::Stream;
use crate::formats::Error;
use crate::formats::json::lexer::{Lexer, Token};
use crate::network::check_longer_name;

/// Every row has a cell for each key, so keys that never repeat must not go on for ever.
const MAX_KEYS: usize = 10_000;

/// Nested keys join with dots. Each record keeps its line, but for the header above it.
pub fn as_table(mut source: Source) -> Result<Source, Error> {
    let mut stream = Stream::new(source.read()?);
    let mut rows = csv::WriterBuilder::new().flexible(true).delimiter(b'\t').from_writer(tempfile::tempfile()?);
    let mut record = Record::default();
    while stream.json_objects(|lexer, line| {
        record.cells.iter_mut().for_each(String::clear);
        record.path.clear();
        record.read(lexer)?;
        record.check().map_err(|cause| Error::Malformed(format!("line {line}: {cause}")))?;
        Ok(rows.write_record(&record.cells).map_err(io::Error::from)?)
    })? {}

    let mut rows = rows.into_inner().map_err(|error| error.into_error())?;
    let mut header = csv::WriterBuilder::new().delimiter(b'\t').from_writer(BufWriter::new(tempfile::tempfile()?));
    header.write_record(&record.keys).map_err(io::Error::from)?;
    let mut table = header.into_inner().map_err(|error| error.into_error())?;
    rows.rewind()?;
    io::copy(&mut rows, &mut table)?;
    table.flush()?;
    source.name += " (as a table, with a header on line 1)";
    Ok(source.replaced(table.into_inner().map_err(|error| error.into_error())?)?)
}

#[derive(Default)]
struct Record {
    keys: IndexSet<String>,
    cells: Vec<String>,
    path: String,
}

impl Record {
    fn read(&mut self, lexer: &mut Lexer) -> Result<(), Error> {
        let length = self.path.len();
        lexer.object(|lexer, key| {
            self.path.truncate(length);
            self.path.extend([if length > 0 { "." } else { "" }, key]);
            if lexer.peek() == Some(b'{') {
                return self.read(lexer);
            }
            match lexer.skip()? {
                Token::Number(_, text) => self.set(text),
                Token::Text(text) => self.set(&text),
                Token::Null => self.set(""),
                other => self.set(&other.shown()),
            }
            self.check().map_err(Error::Malformed)
        })
    }

    fn set(&mut self, value: &str) {
        let column = self.keys.get_index_of(&self.path).unwrap_or_else(|| self.keys.insert_full(self.path.clone()).0);
        self.cells.resize(self.keys.len(), String::new());
        value.clone_into(&mut self.cells[column]);
    }

    fn check(&self) -> Result<(), String> {
        if self.keys.len() > MAX_KEYS {
            return Err(format!("the records have more than {MAX_KEYS} different keys"));
        }
        check_longer_name(&self.path, 1)
    }
}
