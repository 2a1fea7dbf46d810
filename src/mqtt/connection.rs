//! One MQTT 3.1.1 connection that only subscribes.
//!
//! It uses rumqttc's packets but not its event loop, which cannot be cancelled, writes each ack by itself, and would
//! send the acks of a lost connection over the next one.

use std::convert::Infallible;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use futures_util::{FutureExt, SinkExt, StreamExt};
use rumqttc::{
    Codec, Connect, ConnectReturnCode, Packet, PubAck, Publish, QoS, Subscribe, SubscribeFilter, SubscribeReasonCode,
};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::time::{Instant, Interval, MissedTickBehavior, interval_at, timeout};
use tokio_rustls::TlsConnector;
use tokio_util::codec::Framed;

use crate::config::{Feed, Secret};

const KEEP_ALIVE_SECONDS: u16 = 60;
const PING_PERIOD: Duration = Duration::from_secs(20);
/// A broker that has sent nothing for this long, though it was pinged, is gone.
const SILENCE: Duration = Duration::from_secs(45);
const WRITE_TIME: Duration = Duration::from_secs(15);
/// The protocol's own limit. Refusing a smaller packet would only have the broker send it again, for ever.
const MAX_PACKET_BYTES: usize = 256 << 20;
/// The most that one commit waits for, beyond its first message.
const MESSAGES_A_COMMIT: usize = 4096;
const BYTES_A_COMMIT: usize = 1 << 20;

trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

pub struct Connection {
    packets: Framed<Box<dyn Stream>, Codec>,
    pings: Interval,
    /// What ended the connection while messages were being gathered.
    failure: Option<anyhow::Error>,
}

impl Connection {
    /// Resumes the client's session and subscribes. Also gives the messages that the broker sent meanwhile.
    pub async fn open(feed: &Feed, client_id: &str) -> Result<(Self, Vec<Publish>)> {
        let stream = timeout(WRITE_TIME, dial(feed)).await.context("connecting timed out")??;
        let codec = Codec { max_incoming_size: MAX_PACKET_BYTES, max_outgoing_size: MAX_PACKET_BYTES };
        let mut pings = interval_at(Instant::now() + PING_PERIOD, PING_PERIOD);
        pings.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut connection = Self { packets: Framed::new(stream, codec), pings, failure: None };
        connection.log_in(feed, client_id).await?;
        let early = connection.subscribe(&feed.topics).await?;
        Ok((connection, early))
    }

    async fn log_in(&mut self, feed: &Feed, client_id: &str) -> Result<()> {
        let mut connect = Connect { keep_alive: KEEP_ALIVE_SECONDS, clean_session: false, ..Connect::new(client_id) };
        if let Some(username) = &feed.username {
            connect.set_login(username, feed.password.as_ref().map_or("", Secret::expose));
        }
        self.send([Packet::Connect(connect)]).await?;
        let Packet::ConnAck(answer) = self.next_packet().await? else { bail!("the broker did not answer in MQTT") };
        match answer.code {
            ConnectReturnCode::Success => Ok(()),
            ConnectReturnCode::BadUserNamePassword | ConnectReturnCode::NotAuthorized => {
                bail!("the broker refused the username and password")
            }
            other => bail!("the broker refused the connection: {other:?}"),
        }
    }

    async fn subscribe(&mut self, topics: &[String]) -> Result<Vec<Publish>> {
        let filters = topics.iter().map(|topic| SubscribeFilter::new(topic.clone(), QoS::AtLeastOnce)).collect();
        self.send([Packet::Subscribe(Subscribe { pkid: 1, filters })]).await?;
        let mut early = Vec::new();
        loop {
            match self.next_packet().await? {
                Packet::Publish(message) => early.push(message),
                Packet::SubAck(answer) => {
                    for (topic, code) in topics.iter().zip(answer.return_codes) {
                        ensure!(code != SubscribeReasonCode::Failure, "the broker refused the topic {topic:?}");
                    }
                    return Ok(early);
                }
                _ => {}
            }
        }
    }

    /// Waits for a message, and takes with it those that have arrived too.
    pub async fn receive(&mut self) -> Result<Vec<Publish>> {
        self.failure.take().map_or(Ok(()), Err)?;
        let first = loop {
            if let Packet::Publish(message) = self.next_packet().await? {
                break message;
            }
        };
        let (mut messages, mut bytes) = (vec![first], 0);
        while messages.len() < MESSAGES_A_COMMIT && bytes < BYTES_A_COMMIT && self.failure.is_none() {
            match self.packets.next().now_or_never().map(packet) {
                Some(Ok(Packet::Publish(message))) => {
                    bytes += message.size();
                    messages.push(message);
                }
                Some(Ok(_)) => {}
                // Those sent at most once will not come again, so the messages before it are still taken.
                Some(Err(error)) => self.failure = Some(error),
                None => break,
            }
        }
        Ok(messages)
    }

    /// In order and in one write.
    pub async fn acknowledge(&mut self, messages: &[Publish]) -> Result<()> {
        let owed = messages.iter().filter(|message| message.qos == QoS::AtLeastOnce);
        self.send(owed.map(|message| Packet::PubAck(PubAck::new(message.pkid))).collect::<Vec<_>>()).await
    }

    /// Keeps the broker from hanging up while nothing is read.
    pub async fn keep_alive(&mut self) -> Result<Infallible> {
        loop {
            self.pings.tick().await;
            self.send([Packet::PingReq]).await?;
        }
    }

    async fn next_packet(&mut self) -> Result<Packet> {
        let next = async {
            loop {
                tokio::select! {
                    biased;
                    _ = self.pings.tick() => self.send([Packet::PingReq]).await?,
                    next = self.packets.next() => return packet(next),
                }
            }
        };
        timeout(SILENCE, next).await.context("the broker has gone quiet")?
    }

    async fn send(&mut self, packets: impl IntoIterator<Item = Packet>) -> Result<()> {
        let write = async {
            for packet in packets {
                self.packets.feed(packet).await?;
            }
            self.packets.flush().await
        };
        Ok(timeout(WRITE_TIME, write).await.context("the broker takes no data")??)
    }
}

fn packet(next: Option<Result<Packet, rumqttc::Error>>) -> Result<Packet> {
    Ok(next.context("the broker closed the connection")??)
}

async fn dial(feed: &Feed) -> Result<Box<dyn Stream>> {
    let stream = TcpStream::connect((feed.address.host(), feed.port)).await?;
    stream.set_nodelay(true)?;
    let Some(tls) = &feed.tls else { return Ok(Box::new(stream)) };
    let host = feed.address.host().to_owned().try_into()?;
    Ok(Box::new(TlsConnector::from(tls.clone()).connect(host, stream).await.context("TLS")?))
}
