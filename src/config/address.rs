use std::fmt;
use std::net::IpAddr;

use anyhow::{Result, anyhow, ensure};
use reqwest::Url;
use ring::digest::{SHA256, digest};

use super::Secret;

/// Another program's URL. Any part after the host may be a secret, so it shows only the host and port.
#[derive(Clone)]
pub struct Address(pub Url);

/// Whether a name, or an address without brackets, can only mean this machine.
pub fn is_loopback(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost") || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}

impl Address {
    pub(super) fn parse(key: &str, text: &Secret, schemes: &[&str]) -> Result<Self> {
        let rule = format!("{key} must be a URL that starts with {}://", schemes.join(":// or "));
        let url = Url::parse(text.expose()).map_err(|error| anyhow!("{rule} ({error})"))?;
        ensure!(schemes.contains(&url.scheme()) && url.has_host(), rule);
        Ok(Self(url))
    }

    /// Without an IPv6 address's brackets.
    pub fn host(&self) -> &str {
        self.0.host_str().unwrap_or_default().trim_matches(['[', ']'])
    }

    pub fn is_loopback(&self) -> bool {
        is_loopback(self.host())
    }

    /// A name that is safe to store and to show, such as `webhook-example_org-5d41402a`. It tells apart URLs that
    /// differ in anything but their user and password, and those with other `details`.
    pub(super) fn name(&self, kind: &str, details: &[&str]) -> String {
        let identity =
            [&[&*self.to_string(), self.0.path(), self.0.query().unwrap_or_default()], details].concat().join("\n");
        let hash = digest(&SHA256, identity.as_bytes());
        let hash: String = hash.as_ref()[..4].iter().map(|byte| format!("{byte:02x}")).collect();
        format!("{kind}-{}-{hash}", self.host().replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_"))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}", self.0.scheme(), self.0.host_str().unwrap_or_default())?;
        self.0.port().map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
