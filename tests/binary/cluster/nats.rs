//! NATS servers with JetStream, alone or three together.

use serde_json::Value;

use crate::peer::{Peer, free_port, installed};
use crate::server::{client, eventually};

pub struct Nats {
    pub nodes: Vec<Peer>,
    monitors: Vec<u16>,
}

impl Nats {
    /// Not yet started. `None` if NATS is not installed.
    pub fn new(count: usize, settings: &str) -> Option<Self> {
        let (routes, monitors): (Vec<_>, Vec<_>) = (0..count).map(|_| (free_port(), free_port())).unzip();
        let node = |i: usize| {
            let mut config = format!(
                "server_name: n{i}\nlisten: '127.0.0.1:{{port}}'\nhttp: '127.0.0.1:{}'\njetstream {{ store_dir: data }}\n",
                monitors[i]
            );
            if count > 1 {
                let urls: Vec<_> = routes.iter().map(|port| format!("nats://127.0.0.1:{port}")).collect();
                config += &format!("cluster {{ name: test, listen: '127.0.0.1:{}', routes: {urls:?} }}\n", routes[i]);
            }
            let peer = Peer::new("nats-server", &["-c", "nats.conf"]);
            peer.write("nats.conf", &(config + settings));
            peer
        };
        installed(&["nats-server"]).then(|| (0..count).map(node).collect()).map(|nodes| Self { nodes, monitors })
    }

    pub fn start(count: usize, settings: &str) -> Option<Self> {
        let mut nats = Self::new(count, settings)?;
        nats.nodes.iter_mut().for_each(Peer::start);
        Some(nats)
    }

    pub fn urls(&self) -> String {
        self.nodes.iter().map(|node| node.url("nats")).collect::<Vec<_>>().join(",")
    }

    /// What a node says of each of its streams.
    pub fn streams(&self, node: usize) -> Vec<Value> {
        let url = format!("http://127.0.0.1:{}/jsz?streams=true&config=true", self.monitors[node]);
        let report: Value = client().build().unwrap().get(url).send().unwrap().json().unwrap();
        report["account_details"][0]["stream_detail"].as_array().cloned().unwrap_or_default()
    }

    pub fn stream(&self, node: usize, name: &str) -> Value {
        eventually(name, || self.streams(node).into_iter().find(|stream| stream["name"] == name))
    }

    pub fn leader_of(&self, stream: &str) -> usize {
        eventually("a leader", || self.stream(0, stream)["cluster"]["leader"].as_str()?[1..].parse().ok())
    }
}
