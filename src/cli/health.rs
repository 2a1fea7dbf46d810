//! `onset health`: a readiness probe for images that have no shell and no curl. It reads the server's own variables.

use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};

use super::serve::DEFAULT_LISTEN;

/// Less than a container's health check waits.
const TIMEOUT: Duration = Duration::from_secs(4);

#[derive(clap::Args)]
pub struct Args {
    /// The address that the server listens on
    #[arg(long, env = "ONSET_LISTEN", default_value = DEFAULT_LISTEN, value_name = "ADDR")]
    listen: String,
    /// The server's certificate, if it serves HTTPS
    #[arg(long, env = "ONSET_TLS_CERT", value_name = "FILE")]
    tls_cert: Option<PathBuf>,
}

pub fn run(args: Args) -> Result<()> {
    let address = match args.listen.rsplit_once(':') {
        Some(("" | "0.0.0.0", port)) => format!("127.0.0.1:{port}"),
        Some(("[::]", port)) => format!("[::1]:{port}"),
        _ => args.listen,
    };
    let url = format!("{}://{address}/readyz", if args.tls_cert.is_some() { "https" } else { "http" });
    // The certificate is for the name that others use, and this request holds no secret.
    let client = reqwest::blocking::Client::builder().no_proxy().timeout(TIMEOUT).tls_danger_accept_invalid_certs(true);
    client.build()?.get(url).send()?.error_for_status().context("the server is not ready")?;
    Ok(writeln!(io::stdout(), "ready")?)
}
