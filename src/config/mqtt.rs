use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, anyhow, ensure};
use rustls::ClientConfig;
use serde::Deserialize;

use super::{Address, Secret, Several, tls};
use crate::network::check_network_name;

/// Topics on one broker that feed one network.
#[derive(Clone, Debug)]
pub struct Feed {
    /// The same for as long as its broker, topics and network are.
    pub name: String,
    pub address: Address,
    pub port: u16,
    pub tls: Option<Arc<ClientConfig>>,
    pub topics: Vec<String>,
    pub network: String,
    pub client_id: Option<String>,
    pub username: Option<String>,
    pub password: Option<Secret>,
}

/// An `[[mqtt]]` table.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MqttTable {
    url: Secret,
    topic: Several<String>,
    network: String,
    client_id: Option<String>,
    username: Option<String>,
    password: Option<Secret>,
    password_file: Option<PathBuf>,
    ca_file: Option<PathBuf>,
    cert_file: Option<PathBuf>,
    key_file: Option<PathBuf>,
}

impl MqttTable {
    pub fn resolve(self, folder: &Path) -> Result<Feed> {
        let address = Address::parse("url", &self.url, &["mqtt", "mqtts"])?;
        let url = &address.0;
        ensure!(url.username().is_empty() && url.password().is_none(), "give username and password apart from the url");
        ensure!(matches!(url.path(), "" | "/"), "the url must end after the host and port; give the topic apart");
        check_network_name(&self.network).map_err(|cause| anyhow!("network: {cause}"))?;

        let mut topics = self.topic.into_list("topic")?;
        topics.sort();
        topics.dedup();
        for topic in &topics {
            let rule = "+ and # must each be a whole level, and # the last";
            ensure!(rumqttc::valid_filter(topic), "topic is {topic:?}: it must not be empty, {rule}");
        }
        let password = Secret::from_either("password", self.password, self.password_file.as_deref(), folder)?;
        ensure!(password.is_none() || self.username.is_some(), "a password needs a username");
        ensure!(self.client_id.as_deref() != Some(""), "client_id is empty");

        let [ca, cert, key] = [self.ca_file, self.cert_file, self.key_file].map(|file| Some(folder.join(file?)));
        ensure!(cert.is_some() == key.is_some(), "cert_file and key_file go together");
        let encrypted = url.scheme() == "mqtts";
        let tls = tls::client(encrypted, ca.as_deref(), cert.as_deref().zip(key.as_deref()))?;
        let details: Vec<&str> = topics.iter().chain([&self.network]).map(String::as_str).collect();
        Ok(Feed {
            name: address.name("mqtt", &details),
            port: url.port().unwrap_or(if encrypted { 8883 } else { 1883 }),
            address,
            tls: encrypted.then_some(tls),
            topics,
            network: self.network,
            client_id: self.client_id,
            username: self.username,
            password,
        })
    }
}
