//! The flags that make a server one instance of a cluster.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, bail};

use crate::store::jetstream::{Access, JetStream, Login};

#[derive(clap::Args, Default)]
#[command(next_help_heading = "Cluster")]
#[group(id = "cluster")]
pub struct Args {
    /// Keep the store in NATS JetStream, and not in a directory. Separate servers with commas. A login goes in the
    /// URL, in ONSET_NATS_USER and ONSET_NATS_PASSWORD, or in ONSET_NATS_TOKEN
    #[arg(long, env = "ONSET_NATS", hide_env_values = true, value_name = "URL")]
    nats: Option<String>,
    /// A NATS credentials file
    #[arg(long, env = "ONSET_NATS_CREDS", value_name = "FILE", requires = "nats")]
    nats_creds: Option<PathBuf>,
    /// PEM certificates to trust for NATS, in place of the system's
    #[arg(long, env = "ONSET_NATS_CA", value_name = "FILE", requires = "nats")]
    nats_ca: Option<PathBuf>,
    /// A PEM certificate chain to show to NATS
    #[arg(long, env = "ONSET_NATS_CERT", value_name = "FILE", requires_all = ["nats", "nats_key"])]
    nats_cert: Option<PathBuf>,
    /// Its PEM private key
    #[arg(long, env = "ONSET_NATS_KEY", value_name = "FILE", requires = "nats_cert")]
    nats_key: Option<PathBuf>,
    /// Copies of each stream [default: 3 if NATS is clustered, or else 1]
    #[arg(long, env = "ONSET_NATS_REPLICAS", value_name = "N", requires = "nats")]
    #[arg(value_parser = clap::value_parser!(u8).range(1..=5))]
    nats_replicas: Option<u8>,
    /// The max_file_store of each NATS server. Readings are refused before NATS is so full that it stops all else
    #[arg(long, env = "ONSET_NATS_MAX_BYTES", value_name = "BYTES", requires = "nats")]
    #[arg(value_parser = clap::value_parser!(u64).range(1 << 20..))]
    nats_max_bytes: Option<u64>,
}

impl Args {
    /// `None` without `--nats`. It is not connected yet.
    pub fn store(self) -> Result<Option<Arc<JetStream>>> {
        let Some(urls) = self.nats else { return Ok(None) };
        let access = Access {
            urls,
            login: login()?,
            credentials: self.nats_creds,
            authority: self.nats_ca,
            certificate_and_key: self.nats_cert.zip(self.nats_key),
        };
        JetStream::new(access, self.nats_replicas.map(usize::from), self.nats_max_bytes).map(Some)
    }
}

/// These have no flags, because any user of a machine can read a command line.
fn login() -> Result<Option<Login>> {
    let read = |name| std::env::var(name).ok().map(|text| text.trim().to_owned()).filter(|text| !text.is_empty());
    Ok(match ["ONSET_NATS_USER", "ONSET_NATS_PASSWORD", "ONSET_NATS_TOKEN"].map(read) {
        [None, None, token] => token.map(Login::Token),
        [Some(user), Some(password), None] => Some(Login::Password { user, password }),
        _ => bail!("set both ONSET_NATS_USER and ONSET_NATS_PASSWORD, or else only ONSET_NATS_TOKEN"),
    })
}
