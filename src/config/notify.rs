use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::*;
use reqwest::Url;
use ring::hmac;
use rustls::ClientConfig;
use serde::Deserialize;

use super::{Address, Secret, Several, tls};

/// One place that alarms are sent to.
#[derive(Clone, Debug)]
pub struct Receiver {
    /// The same for as long as its address is, credentials aside.
    pub name: String,
    pub address: Address,
    pub protocol: Protocol,
    pub tls: Arc<ClientConfig>,
}

#[derive(Clone, Debug)]
pub enum Protocol {
    Alertmanager,
    /// With the key that signs it.
    Webhook(Option<hmac::Key>),
}

/// A `[[notify]]` table.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NotifyTable {
    alertmanager: Option<Several<Secret>>,
    webhook: Option<Secret>,
    secret: Option<Secret>,
    secret_file: Option<PathBuf>,
    ca_file: Option<PathBuf>,
}

impl NotifyTable {
    /// Each replica of an Alertmanager is a receiver of its own.
    pub fn resolve(self, folder: &Path) -> Result<Vec<Receiver>> {
        let secret = Secret::from_either("secret", self.secret, self.secret_file.as_deref(), folder)?;
        let (key, urls, protocol) = match (self.alertmanager, self.webhook) {
            (Some(replicas), None) => {
                ensure!(secret.is_none(), "a secret signs webhooks; put Alertmanager's user and password in its URL");
                ("alertmanager", replicas.into_list("alertmanager")?, Protocol::Alertmanager)
            }
            (None, Some(url)) => ("webhook", vec![url], Protocol::Webhook(secret.map(signing_key).transpose()?)),
            (None, None) => bail!("give alertmanager or webhook"),
            (Some(_), Some(_)) => bail!("give alertmanager and webhook a [[notify]] each"),
        };
        let ca_file = self.ca_file.map(|file| folder.join(file));
        let receiver = |url: Secret| {
            let mut address = Address::parse(key, &url, &["http", "https"])?;
            if let Protocol::Alertmanager = protocol {
                add_alerts_path(&mut address.0);
            }
            let tls = tls::client(address.0.scheme() == "https", ca_file.as_deref(), None)?;
            Ok(Receiver { name: address.name(key, &[]), address, protocol: protocol.clone(), tls })
        };
        urls.into_iter().map(receiver).collect()
    }
}

/// People give Alertmanager's own address, or the whole route.
fn add_alerts_path(url: &mut Url) {
    const ALERTS: &str = "/api/v2/alerts";
    url.set_path(&format!("{}{ALERTS}", url.path().trim_end_matches('/').trim_end_matches(ALERTS)));
}

fn signing_key(secret: Secret) -> Result<hmac::Key> {
    let text = secret.expose().trim_start_matches("whsec_").trim_end_matches('=');
    let bytes = BASE64_STANDARD_NO_PAD.decode(text).ok().filter(|bytes| !bytes.is_empty());
    let bytes = bytes.context("the secret must be whsec_ and then base64, as from `openssl rand -base64 32`")?;
    Ok(hmac::Key::new(hmac::HMAC_SHA256, &bytes))
}
