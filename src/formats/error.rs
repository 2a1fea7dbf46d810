use std::fmt;

/// Why a body or a file cannot be read.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("line {line}: {cause}")]
    Line { line: u64, cause: String },
    #[error("{0}")]
    Malformed(String),
    #[error("{0}")]
    TooLarge(String),
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

impl Error {
    /// Whether it would do to send the same in smaller pieces.
    pub fn is_too_large(&self) -> bool {
        matches!(self, Self::TooLarge(_))
    }
}

/// The user's text in a message: in quotes, cut short, and with control characters spelled out.
pub(super) struct Quoted<'a>(pub &'a str);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN_BYTES: usize = 60;
        let shown = &self.0[..self.0.floor_char_boundary(SHOWN_BYTES)];
        write!(f, "{shown:?}{}", if shown.len() < self.0.len() { "…" } else { "" })
    }
}

/// "; did you mean `time`?", if one of the choices is close.
pub(super) fn suggestion<'a>(word: &str, choices: impl IntoIterator<Item = &'a str>) -> Option<String> {
    let printable = choices.into_iter().filter(|choice| !choice.contains(char::is_control));
    Some(crate::network::suggestion(word, printable)).filter(|hint| !hint.is_empty())
}

/// The first few names, each in quotes, and how many more there are.
pub(super) fn listed(names: impl Iterator<Item = impl AsRef<str>>) -> String {
    const SHOWN: usize = 8;
    let mut names = names.fuse();
    let shown: Vec<String> = names.by_ref().take(SHOWN).map(|name| Quoted(name.as_ref()).to_string()).collect();
    match names.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}
