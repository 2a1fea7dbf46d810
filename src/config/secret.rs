use std::fmt;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Deserializer};

/// Text that must not reach a log, an error or the API.
#[derive(Clone)]
pub struct Secret(String);

impl Secret {
    pub fn new(text: &str) -> Self {
        Self(text.trim().to_owned())
    }

    pub fn read(path: &Path) -> Result<Self> {
        let text = std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
        let secret = Self::new(text.trim_start_matches('\u{feff}'));
        ensure!(!secret.0.is_empty(), "{} is empty", path.display());
        Ok(secret)
    }

    /// The secret that a config gives as `key`, or as `key_file` relative to its own folder.
    pub fn from_either(key: &str, inline: Option<Self>, file: Option<&Path>, folder: &Path) -> Result<Option<Self>> {
        match (inline, file) {
            (Some(_), Some(_)) => bail!("give {key} or {key}_file, not both"),
            (None, Some(file)) => Self::read(&folder.join(file)).map(Some),
            (inline, None) => Ok(inline),
        }
    }

    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<secret>")
    }
}

impl<'de> Deserialize<'de> for Secret {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // The usual error would quote the value.
        let text = String::deserialize(deserializer).ok().map(|text| Self::new(&text)).filter(|s| !s.0.is_empty());
        text.ok_or_else(|| serde::de::Error::custom("a secret must be text in quotes, and not empty"))
    }
}
