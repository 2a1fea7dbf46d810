//! Instances that keep their names and ports through restarts, and a client that retries as it is told to.

use std::thread;

use reqwest::Method;
use serde_json::Value;

use crate::peer::free_port;
use crate::server::{Server, Setup, answer, eventually};

pub struct Fleet {
    setups: Vec<Setup>,
    running: Vec<Option<Server>>,
    pub urls: Vec<String>,
}

pub fn instance(setup: &Setup, nats: &str, name: &str) -> Setup {
    setup.clone().arg("--nats", nats).arg("--instance", name)
}

impl Fleet {
    /// One instance for each way to NATS. None is started.
    pub fn new(setup: &Setup, nats: &[String]) -> Self {
        let addresses: Vec<_> = nats.iter().map(|_| format!("127.0.0.1:{}", free_port())).collect();
        let setup = |i: usize| instance(setup, &nats[i], &format!("i{i}")).env("ONSET_LISTEN", &addresses[i]);
        Self {
            setups: (0..nats.len()).map(setup).collect(),
            running: nats.iter().map(|_| None).collect(),
            urls: addresses.iter().map(|address| format!("http://{address}")).collect(),
        }
    }

    pub fn start(setup: &Setup, nats: &[String]) -> Self {
        let mut fleet = Self::new(setup, nats);
        fleet.fill();
        fleet
    }

    /// Starts those that are not running, all at once.
    pub fn fill(&mut self) {
        thread::scope(|scope| {
            for (setup, place) in self.setups.iter().zip(&mut self.running).filter(|(_, place)| place.is_none()) {
                scope.spawn(|| *place = Some(setup.start()));
            }
        });
    }

    /// Dropping it kills it.
    pub fn remove(&mut self, index: usize) -> Server {
        self.running[index].take().unwrap()
    }

    pub fn servers(&self) -> impl Iterator<Item = &Server> {
        self.running.iter().flatten()
    }

    /// The one instance that exports the network's metrics.
    pub fn owner(&self, network: &str) -> usize {
        let series = format!("onset_network_up{{network=\"{network}\"}}");
        let owns = |i: &usize| self.running[*i].as_ref().is_some_and(|server| server.metric(&series).is_some());
        eventually("one owner", || {
            let [owner] = (0..self.running.len()).filter(owns).collect::<Vec<_>>()[..] else { return None };
            Some(owner)
        })
    }

    /// Waits until all know each other, and hold this many networks in shares that differ by one at most.
    pub fn settle(&self, networks: usize) {
        let count = self.servers().count();
        let share = |server: &Server| {
            let united = server.metric("onset_cluster_instances") == Some(count as f64);
            let share = server.metric("onset_cluster_networks")? as usize;
            (united && (networks / count..=networks.div_ceil(count)).contains(&share)).then_some(share)
        };
        eventually("even shares", || self.servers().map(share).sum::<Option<usize>>().filter(|&sum| sum == networks));
    }
}

impl std::ops::Index<usize> for Fleet {
    type Output = Server;

    fn index(&self, index: usize) -> &Server {
        self.running[index].as_ref().unwrap()
    }
}

/// The first answer that is not 503.
pub fn ask(server: &Server, method: Method, path: &str, body: impl ToString) -> (u16, Value) {
    let send = || answer(server.request(method.clone(), path).body(body.to_string()));
    eventually(path, || Some(send()).filter(|(status, _)| *status != 503))
}

pub fn get(server: &Server, path: &str) -> Value {
    let (status, body) = ask(server, Method::GET, path, "");
    assert_eq!(status, 200, "{path}: {body}");
    body
}

pub fn observe(server: &Server, network: &str, observations: impl ToString) -> Value {
    let (status, ack) = ask(server, Method::POST, &format!("/v1/networks/{network}/observations"), observations);
    assert_eq!(status, 200, "{ack}");
    ack
}

/// Oldest first.
pub fn alarms(server: &Server, query: &str) -> Vec<Value> {
    get(server, &format!("/v1/alarms?{query}"))["alarms"].as_array().unwrap().iter().rev().cloned().collect()
}

/// Every event so far, as a subscriber gets them from the start.
pub fn events(server: &Server) -> Vec<Value> {
    let count: u64 = alarms(server, "").iter().map(|alarm| alarm["revision"].as_u64().unwrap()).sum();
    let mut socket = server.socket("/v1/events?after=start");
    let events: Vec<_> = (0..count).map(|_| socket.next("alarm")).collect();
    let mut revisions = std::collections::HashMap::new();
    for event in &events {
        let revision = revisions.entry(event["alarm"]["id"].clone()).or_insert(0);
        *revision += 1;
        assert_eq!(event["alarm"]["revision"], *revision, "an event is repeated, lost or out of order: {event}");
    }
    events
}

pub fn is_ready(server: &Server) -> bool {
    answer(server.request(Method::GET, "/readyz")).0 == 200
}
