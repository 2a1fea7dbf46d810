use std::fmt;

use super::Printable;

/// What is wrong with a definition, and where.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct Error {
    /// The keys that lead to the fault, outermost first. A list's items count from 0.
    pub path: Vec<String>,
    pub line: Option<usize>,
    pub cause: String,
}

impl Error {
    pub(super) fn at(path: &[&str], cause: impl Into<String>) -> Self {
        Self { path: path.iter().map(|&key| key.to_owned()).collect(), line: None, cause: cause.into() }
    }

    pub(super) fn within(mut self, path: &[&str]) -> Self {
        self.path.splice(..0, path.iter().map(|&key| key.to_owned()));
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(line) = self.line {
            write!(f, "line {line}: ")?;
        }
        if !self.path.is_empty() {
            write!(f, "{}: ", Printable(&self.path.join(".")))?;
        }
        Printable(&self.cause).fmt(f)
    }
}
