use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::Secret;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Scope {
    /// Sends readings, and gets only its own acks.
    Ingest,
    Read,
    /// Both, and changes networks and alarms.
    Admin,
}

#[derive(Clone, Debug)]
pub struct Token {
    pub secret: Secret,
    pub scope: Scope,
    /// `None` is every network.
    pub networks: Option<Vec<String>>,
}

/// A `[[tokens]]` table.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [[tokens]] table")]
pub struct TokenTable {
    token: Option<Secret>,
    token_file: Option<PathBuf>,
    scope: Scope,
    networks: Option<Vec<String>>,
}

impl Token {
    pub fn admin(secret: Secret) -> Result<Self> {
        Self::new(secret, Scope::Admin, None)
    }

    fn new(secret: Secret, scope: Scope, networks: Option<Vec<String>>) -> Result<Self> {
        let text = secret.expose();
        let sendable = !text.is_empty() && text.bytes().all(|byte| (b' '..=b'~').contains(&byte));
        ensure!(sendable, "a token must be printable ASCII, and not empty");
        Ok(Self { secret, scope, networks })
    }
}

impl TokenTable {
    pub fn resolve(self, folder: &Path) -> Result<Token> {
        let secret = Secret::from_either("token", self.token, self.token_file.as_deref(), folder)?;
        Token::new(secret.context("give token or token_file")?, self.scope, self.networks)
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
