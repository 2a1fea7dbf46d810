//! A table of which node depends on which.

use super::row::Row;
use super::rows::Rows;
use super::shape::{DELIMITERS, head};
use crate::formats::Error;
use crate::formats::source::{Form, Source};

/// What headers call the node that depends, and the one that it depends on.
const DEPENDANTS: [&str; 9] =
    ["node", "client", "caller", "service", "dependant", "dependent", "source", "from", "name"];
const DEPENDENCIES: [&str; 8] =
    ["dependson", "server", "callee", "calls", "dependency", "dependencies", "target", "to"];

/// Each row's node, and the one that it depends on if the row names one.
pub fn read_dependencies(source: &Source) -> Result<Vec<(String, Option<String>)>, Error> {
    let (delimiter, header, [first, second]) = find_header(source)?;
    let (mut rows, mut row, mut pairs) = (Rows::new(source.peek()?, delimiter), Row::default(), Vec::new());
    while rows.next(&mut row)? {
        if row.line <= header.line || row.is_comment() || row.text == header.text {
            continue;
        }
        if row.cell(first).is_empty() {
            return Err(Error::Line { line: row.line, cause: "the node that depends on another is missing".into() });
        }
        pairs.push((row.cell(first).into(), Some(row.cell(second)).filter(|name| !name.is_empty()).map(Into::into)));
    }
    Ok(pairs)
}

/// The delimiter, and the header and its columns. Only a header can say which way the dependencies point.
fn find_header(source: &Source) -> Result<(Option<u8>, Row, [usize; 2]), Error> {
    let delimiters = if matches!(source.form, Form::Spooled { .. }) { vec![None] } else { DELIMITERS.map(Some).into() };
    let mut cause = Error::Malformed(
        "the table needs a header that says which column depends on which: `node,depends_on` or `client,server`".into(),
    );
    for delimiter in delimiters {
        match head(source, delimiter).map(|rows| rows.into_iter().find_map(|row| Some((columns(&row)?, row)))) {
            Ok(Some((columns, header))) => return Ok((delimiter, header, columns)),
            Ok(None) => {}
            Err(error) => cause = error,
        }
    }
    Err(cause)
}

fn columns(header: &Row) -> Option<[usize; 2]> {
    let letters = |cell: &str| cell.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
    let column = |names: &[&str]| names.iter().find_map(|name| header.cells().position(|cell| letters(cell) == *name));
    Some([column(&DEPENDANTS)?, column(&DEPENDENCIES)?])
}
