use std::fmt;

/// Names less alike than this are not typing mistakes for each other.
const MIN_LIKENESS: f64 = 0.8;
/// Keeps an error about a huge network quick.
const MAX_COMPARISONS: usize = 100_000;
/// Nobody types a longer name, and comparing two takes the square of their length.
const MAX_TYPED_BYTES: usize = 200;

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
            write!(f, "{}: ", printable(&self.path.join(".")))?;
        }
        f.write_str(&printable(&self.cause))
    }
}

/// Errors quote the user's text, which must not act on a terminal.
fn printable(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { c.escape_default().to_string() } else { c.to_string() }).collect()
}

/// "; did you mean `x`?" if one of `known` is close to `word`, and otherwise nothing.
pub fn suggestion<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let word = word.trim().to_lowercase();
    known
        .into_iter()
        .take(MAX_COMPARISONS)
        .filter(|name| word.len().max(name.len()) <= MAX_TYPED_BYTES)
        .map(|name| (strsim::jaro_winkler(&word, &name.to_lowercase()), name))
        .filter(|&(likeness, _)| likeness >= MIN_LIKENESS)
        .min_by(|a, b| b.0.total_cmp(&a.0))
        .map_or_else(String::new, |(_, name)| format!("; did you mean `{name}`?"))
}
