//! Senders that retry until they are acknowledged, and the checks that nothing was lost or doubled meanwhile.

use std::io::{BufRead, BufReader};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use reqwest::Method;
use serde_json::{Map, Value, json};

use super::accepted;
use crate::server::{Server, Setup};

/// A network and an endless series of requests to it, each the same every time that it is made.
#[derive(Clone, Copy, Debug)]
pub enum Feed {
    /// Coupled nodes that break and recover.
    Coupled,
    /// Discovered sensors that shift and return.
    Learned,
    /// Enough sensors that a snapshot takes several chunks.
    Wide,
    /// A device with no clock, which numbers its observations.
    Numbered,
}

pub struct Sender {
    feed: Feed,
    pub acknowledged: u64,
}

impl Feed {
    fn network(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    fn definition(self) -> Value {
        match self {
            Self::Coupled => {
                let mut plant = crate::plant::definition("coupled");
                plant["recovery_probability"] = json!(0.01);
                plant
            }
            _ => json!({"name": self.network(), "silent_after": "never"}),
        }
    }

    /// The observations in a request, and the sensors in each.
    fn shape(self) -> (u64, u64) {
        match self {
            Self::Coupled => (20, 3),
            Self::Learned => (100, 4),
            Self::Wide => (1, 1000),
            Self::Numbered => (3, 2),
        }
    }

    fn request(self, number: u64) -> String {
        let (observations, sensors) = self.shape();
        let mut random = Xoshiro256PlusPlus::seed_from_u64(number);
        let mut observation = |time: u64| {
            let reading = |sensor: u64| match self {
                Self::Coupled => {
                    let ratio = if (time + 40 * sensor) % 120 > 100 { 4.0 } else { -4.0 };
                    (["vibration", "position", "flow"][sensor as usize].into(), json!(ratio + random.random::<f64>()))
                }
                _ => {
                    let shift = if sensor < 3 && (time + 100 * sensor) % 700 > 500 { 5.0 } else { 0.0 };
                    (format!("unit{}/s{sensor}", sensor / 2), json!(shift + random.random::<f64>()))
                }
            };
            let readings: Map<_, _> = (0..sensors).map(reading).collect();
            match self {
                Self::Numbered => json!({"source": "device", "sequence": time, "readings": readings}),
                _ => json!({"time": time, "readings": readings}),
            }
        };
        (number * observations..).take(observations as usize).map(|time| format!("{}\n", observation(time))).collect()
    }
}

impl Sender {
    pub fn define(server: &Server, feeds: &[Feed]) -> Vec<Self> {
        let define = |&feed: &Feed| {
            assert_eq!(server.put(&format!("/v1/networks/{}", feed.network()), &feed.definition()).0, 201);
            Self { feed, acknowledged: 0 }
        };
        feeds.iter().map(define).collect()
    }

    /// Sends its first unacknowledged request. False if the server is gone or says to try again.
    pub fn send(&mut self, server: &Server) -> bool {
        let request = server.request(Method::POST, &format!("/v1/networks/{}/observations", self.feed.network()));
        let Ok(response) = request.body(self.feed.request(self.acknowledged)).send() else { return false };
        assert!(matches!(response.status().as_u16(), 200 | 503), "{:?}: {:?}", self.feed, response.text());
        let is_acknowledged = response.status() == 200;
        self.acknowledged += u64::from(is_acknowledged);
        is_acknowledged
    }

    pub fn send_until(&mut self, is_over: &AtomicBool, server: &Server) {
        while !is_over.load(SeqCst) {
            self.send(server);
        }
    }

    pub fn rewind_to(&mut self, server: &Server) {
        let (observations, sensors) = self.feed.shape();
        self.acknowledged = accepted(server, &self.feed.network()) / (observations * sensors);
    }

    /// The server has every acknowledged request, and either all or none of the next.
    pub fn assert_kept(&self, server: &Server) {
        let (observations, sensors) = self.feed.shape();
        let allowed = [self.acknowledged, self.acknowledged + 1].map(|requests| requests * observations * sensors);
        let kept = accepted(server, &self.feed.network());
        assert!(allowed.contains(&kept), "{:?} has {kept} readings, not one of {allowed:?}", self.feed);
    }
}

/// Sends the acknowledged requests to a server that nothing happens to, and compares the two. Gives the alarm events.
pub fn assert_same_as_uninterrupted(senders: &[Sender], server: &Server) -> usize {
    let calm = Setup::new().start();
    let mut count = 0;
    for sender in senders {
        let mut twin = Sender::define(&calm, &[sender.feed]).remove(0);
        (0..sender.acknowledged).for_each(|_| assert!(twin.send(&calm)));
        let network = sender.feed.network();
        assert_eq!(accepted(server, &network), accepted(&calm, &network), "{network}");
        // Untimed readings take the server's clock, which no two runs share.
        if !matches!(sender.feed, Feed::Numbered) {
            let posterior = format!("/v1/networks/{network}/posterior");
            assert_eq!(server.get(&posterior), calm.get(&posterior), "{network}");
            let (events, expected) = (events(server, &network), events(&calm, &network));
            assert_eq!(events.len(), expected.len(), "{network}");
            events.iter().zip(&expected).for_each(|(event, expected)| assert_eq!(event, expected));
            count += events.len();
        }
    }
    count
}

/// Each state that the network's alarms have been in, in order.
fn events(server: &Server, network: &str) -> Vec<Value> {
    let count: u64 = server.all_alarms(network).iter().map(|alarm| alarm["revision"].as_u64().unwrap()).sum();
    let stream = server.request(Method::GET, &format!("/v1/events?network={network}&after=start")).send().unwrap();
    let data =
        BufReader::new(stream).lines().filter_map(|line| line.unwrap().strip_prefix("data:")?.parse::<Value>().ok());
    data.filter(|event| event["type"] == "alarm").take(count as usize).map(|mut event| event["alarm"].take()).collect()
}

impl Server {
    /// From every page.
    fn all_alarms(&self, network: &str) -> Vec<Value> {
        let get = |page: &str| self.get(&format!("/v1/alarms?network={network}{page}"));
        let pages =
            std::iter::successors(Some(get("")), |last| Some(get(&format!("&page={}", last["next"].as_str()?))));
        pages.flat_map(|page| page["alarms"].as_array().unwrap().clone()).collect()
    }
}
