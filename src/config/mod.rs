//! The server's config file.

mod limits;
mod secret;
mod tokens;

use std::path::Path;

use anyhow::{Context, Result};
use serde::Deserialize;

pub use limits::Limits;
pub use secret::Secret;
pub use tokens::{Scope, Token};

use self::tokens::TokenTable;
use crate::network::parse_toml;

/// A config, checked, with the files that it names read in.
#[derive(Clone, Debug, Default)]
pub struct Config {
    pub limits: Limits,
    pub tokens: Vec<Token>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a config")]
struct File {
    limits: Limits,
    tokens: Vec<TokenTable>,
}

impl Config {
    pub fn read(path: &Path) -> Result<Self> {
        let text = std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
        Self::parse(&text, path.parent().unwrap_or(path)).with_context(|| path.display().to_string())
    }

    /// Relative paths start from `folder`.
    fn parse(text: &str, folder: &Path) -> Result<Self> {
        let file: File = parse_toml(text)?;
        file.limits.validate()?;
        Ok(Self { limits: file.limits, tokens: each("tokens", file.tokens, |table| table.resolve(folder))? })
    }
}

fn each<T, U>(key: &str, tables: Vec<T>, resolve: impl Fn(T) -> Result<U>) -> Result<Vec<U>> {
    let numbered = (1..).zip(tables);
    numbered.map(|(number, table)| resolve(table).with_context(|| format!("[[{key}]] number {number}"))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn errors_name_the_place_and_never_the_secret() {
        for (text, expected) in [
            ("[limits]\nnetwroks = 3", "line 2: limits.netwroks: unknown key `netwroks`; did you mean `networks`?"),
            ("[limits]\nconnections = 0", "limits.connections is 0"),
            ("[[tokens]]\nscope = 'read'", "[[tokens]] number 1: give token or token_file"),
            ("[[tokens]]\nscope = 'read'\ntoken = 8675309", "line 3"),
            ("[[tokens]]\nscope = 'read'\ntoken = \"8675309", "line 3"),
            ("[[tokens]]\nscope = 'read'\ntoken = '8675309'\ntoken_file = 'x'", "not both"),
        ] {
            let error = format!("{:#}", Config::parse(text, Path::new("")).unwrap_err());
            assert!(error.contains(expected) && !error.contains("8675309"), "{error}");
        }
    }
}
