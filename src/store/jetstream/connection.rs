//! The connection to NATS, which comes back by itself once it has been made.

use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use async_nats::connection::State;
use async_nats::jetstream::{self, Context as JetStream};
use async_nats::{Client, ConnectError, ConnectErrorKind, ConnectOptions, Event, ServerAddr, Subscriber};
use futures_util::{FutureExt, StreamExt};
use percent_encoding::percent_decode_str;

use crate::store::{Error, Result};

/// Three of these unanswered show that a server has vanished without closing the connection.
const PING: Duration = Duration::from_secs(2);
/// Short beside a lease, so that after an outage no instance comes back late enough to be taken for dead.
const RECONNECT: Duration = Duration::from_millis(100);
const HANDSHAKE: Duration = Duration::from_secs(3);
/// What a message may hold beside its share of a record or request.
const FRAMING_BYTES: usize = 1024;
/// Servers may allow more, but lease renewals wait behind each message.
const MESSAGE_BYTES: usize = 1 << 20;

/// Where NATS is, and what lets us in. It holds secrets, so it is not `Debug`.
#[derive(Clone, Default)]
pub struct Access {
    /// Separated by commas. They may hold `user:password@` or `token@`.
    pub urls: String,
    pub login: Option<Login>,
    pub credentials: Option<PathBuf>,
    pub authority: Option<PathBuf>,
    pub certificate_and_key: Option<(PathBuf, PathBuf)>,
}

#[derive(Clone, PartialEq)]
pub enum Login {
    Password { user: String, password: String },
    Token(String),
}

pub struct Nats {
    access: Access,
    /// Without logins, because the client logs its addresses.
    servers: Vec<ServerAddr>,
    client: OnceLock<(Client, JetStream)>,
}

/// Hints that a stream has news. They can be lost, so whoever waits for one also looks from time to time.
pub struct Nudges(Subscriber);

impl Nats {
    pub fn new(mut access: Access) -> anyhow::Result<Self> {
        let mut servers = Vec::new();
        for (number, url) in (1..).zip(access.urls.split(',')) {
            let (server, login) = split_login(url.trim()).with_context(|| format!("NATS URL number {number}"))?;
            if let Some(login) = login {
                ensure!(*access.login.get_or_insert(login.clone()) == login, "NATS is given two different logins");
            }
            servers.push(server);
        }
        Ok(Self { access, servers, client: OnceLock::new() })
    }

    /// One attempt. Only after [`Error::Unavailable`] is another worth making.
    pub(super) async fn connect(&self) -> anyhow::Result<&Client> {
        if let Some((client, _)) = self.client.get() {
            return Ok(client);
        }
        let place = self.servers.iter().map(ServerAddr::as_url_str).collect::<Vec<_>>().join(", ");
        match self.options().await?.connect(&self.servers).await {
            Ok(client) => Ok(&self.client.get_or_init(|| (client.clone(), jetstream::new(client))).0),
            Err(error) => match error.kind() {
                ConnectErrorKind::Dns | ConnectErrorKind::Io | ConnectErrorKind::TimedOut if !is_tls(&error) => {
                    Err(Error::Unavailable(format!("cannot reach {place}: {error}")).into())
                }
                ConnectErrorKind::AuthorizationViolation => bail!("NATS at {place} does not accept these credentials"),
                _ => bail!("cannot connect to NATS at {place}: {error}"),
            },
        }
    }

    async fn options(&self) -> anyhow::Result<ConnectOptions> {
        let mut options = ConnectOptions::new()
            .name("onset")
            .ping_interval(PING)
            .connection_timeout(HANDSHAKE)
            .reconnect_delay_callback(|attempts| if attempts > 1 { RECONNECT } else { Duration::ZERO })
            .event_callback(report);
        let Access { login, credentials, authority, certificate_and_key, .. } = self.access.clone();
        let certificates = certificate_and_key.iter().flat_map(|(certificate, key)| [certificate, key]);
        for path in certificates.chain(&authority).chain(&credentials) {
            std::fs::File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
        }
        options = match login {
            Some(Login::Password { user, password }) => options.user_and_password(user, password),
            Some(Login::Token(token)) => options.token(token),
            None => options,
        };
        if let Some(path) = credentials {
            // The parser's own error might quote the file.
            let unreadable = |_| anyhow!("{} is not a NATS credentials file", path.display());
            options = options.credentials_file(&path).await.map_err(unreadable)?;
        }
        if let Some(path) = authority {
            options = options.add_root_certificates(path);
        }
        if let Some((certificate, key)) = certificate_and_key {
            options = options.add_client_certificate(certificate, key);
        }
        Ok(options)
    }

    pub fn client(&self) -> Result<&Client> {
        Ok(&self.connected()?.0)
    }

    pub(super) fn jetstream(&self, timeout: Duration) -> Result<JetStream> {
        let mut jetstream = self.connected()?.1.clone();
        jetstream.set_timeout(timeout);
        Ok(jetstream)
    }

    /// Fails while the connection is down: the client would keep a message and send it long after.
    fn connected(&self) -> Result<&(Client, JetStream)> {
        let connected = self.client.get().filter(|(client, _)| client.connection_state() == State::Connected);
        connected.ok_or_else(|| Error::Unavailable("there is no connection to NATS".into()))
    }

    /// How much of a record or request goes in one message.
    pub fn piece_bytes(&self) -> usize {
        let most = self.client.get().map_or(MESSAGE_BYTES, |(client, _)| client.max_payload());
        most.clamp(2 * FRAMING_BYTES, MESSAGE_BYTES) - FRAMING_BYTES
    }

    /// The subscription outlives reconnections.
    pub async fn subscribe(&self, subject: String) -> Result<Subscriber> {
        self.client()?.subscribe(subject).await.map_err(|error| Error::Unavailable(error.to_string()))
    }

    pub async fn nudge(&self, topic: &str) {
        if let Ok(client) = self.client() {
            let _ = client.publish(format!("onset.nudge.{topic}"), Default::default()).await;
        }
    }

    pub async fn nudges(&self, topic: &str) -> Result<Nudges> {
        self.subscribe(format!("onset.nudge.{topic}")).await.map(Nudges)
    }
}

impl Nudges {
    /// Returns at the next nudge, or after `longest`. Those that have piled up count as one.
    pub async fn wait(&mut self, longest: Duration) {
        tokio::select! {
            Some(_) = self.0.next() => {}
            () = tokio::time::sleep(longest) => {}
        }
        while let Some(Some(_)) = self.0.next().now_or_never() {}
    }
}

/// The client reports a certificate that it does not trust as a failure of I/O.
fn is_tls(error: &ConnectError) -> bool {
    let io = std::error::Error::source(error).and_then(|source| source.downcast_ref::<std::io::Error>());
    io.and_then(std::io::Error::get_ref).is_some_and(|cause| cause.is::<rustls::Error>())
}

async fn report(event: Event) {
    match event {
        Event::Connected => tracing::info!("connected to NATS"),
        Event::Disconnected => tracing::warn!("the connection to NATS is lost"),
        Event::ServerError(error) => tracing::warn!(%error, "NATS reports an error"),
        _ => {}
    }
}

/// No error quotes the URL.
fn split_login(url: &str) -> anyhow::Result<(ServerAddr, Option<Login>)> {
    let invalid = || {
        anyhow!("it must be nats://HOST:PORT or tls://HOST:PORT; percent-encode any `/`, `#`, `?` or `,` of a password")
    };
    let mut url = url.parse::<ServerAddr>().map_err(|_| invalid())?.into_inner();
    let plain = matches!(url.path(), "" | "/") && url.query().is_none() && url.fragment().is_none();
    if !(plain && url.has_host() && matches!(url.scheme(), "nats" | "tls")) {
        return Err(invalid());
    }
    let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let login = match (url.username(), url.password()) {
        ("", None) => None,
        (token, None) => Some(Login::Token(decode(token))),
        (user, Some(password)) => Some(Login::Password { user: decode(user), password: decode(password) }),
    };
    url.set_password(None).and_then(|()| url.set_username("")).map_err(|()| invalid())?;
    Ok((ServerAddr::from_url(url)?, login))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn nats(urls: &str) -> anyhow::Result<Nats> {
        Nats::new(Access { urls: urls.into(), ..Access::default() })
    }

    #[test]
    fn logins_leave_the_addresses() {
        let nats = nats("tls://me:p%2Fw@a:4222, b").unwrap();
        assert_eq!(nats.servers.iter().map(ServerAddr::as_url_str).collect::<Vec<_>>(), ["tls://a:4222", "nats://b"]);
        assert!(nats.access.login == Some(Login::Password { user: "me".into(), password: "p/w".into() }));
    }

    #[test]
    fn errors_never_quote_a_secret() {
        for urls in ["nats://me:8675309/x@a", "nats://8675309#@a", "ws://8675309@a", "8675309@a,other@b", "8675309@a,"]
        {
            let error = format!("{:#}", nats(urls).err().unwrap());
            assert!(error.contains("NATS") && !error.contains("8675309"), "{error}");
        }
    }
}
