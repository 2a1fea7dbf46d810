//! Senders that go on through every fault, and the comparison of what came of it with `onset detect`.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};
use serde_json::{Value, json};

use super::fleet::{self, Fleet};
use crate::receiver::Receiver;
use crate::server::{Setup, client, eventually, onset};

pub const NETWORKS: usize = 6;
const BATCH: u64 = 40;
const PACE: Duration = Duration::from_millis(100);
/// The level is up for the last third of each of these, so a takeover has to keep what was learned.
const CYCLE: u64 = 600;

/// The networks, as files for every instance, and a webhook.
pub struct Plant {
    pub setup: Setup,
    webhook: Receiver,
}

pub struct Load {
    /// Of each network, how many observations have been acknowledged.
    acked: Arc<[AtomicU64; NETWORKS]>,
    stop: Arc<AtomicBool>,
    senders: Vec<JoinHandle<()>>,
}

pub fn name(network: usize) -> String {
    format!("line.{network}")
}

fn observations(network: usize, times: std::ops::Range<u64>) -> String {
    let line = |time: u64| {
        let noise = Xoshiro256PlusPlus::seed_from_u64(time << 8 | network as u64).random::<f64>();
        let level = if time % CYCLE < 2 * CYCLE / 3 { 0.0 } else { 5.0 };
        format!("{}\n", json!({"time": time, "readings": {"flow": level + noise}}))
    };
    times.map(line).collect()
}

impl Plant {
    pub fn new() -> Self {
        let webhook = Receiver::start(200);
        let mut setup =
            Setup::new().config(&format!("[[notify]]\nmin_severity = 'info'\nwebhook = '{}'", webhook.url()));
        for name in (0..NETWORKS).map(name) {
            let text =
                format!("name = '{name}'\nsilent_after = 'never'\n[nodes.pump]\n[sensors.flow]\nnodes = ['pump']");
            setup = setup.file("--network", &format!("{name}.toml"), &text);
        }
        Self { setup, webhook }
    }

    /// Stops the load. Every instance must show what `onset detect` finds, and the webhook must have had each event.
    pub fn check(&self, fleet: &Fleet, load: Load) {
        for (network, count) in load.finish().into_iter().enumerate() {
            let (name, expected) = (name(network), self.detect(network, count));
            assert!(!expected.is_empty());
            for server in fleet.servers() {
                assert_eq!(fleet::get(server, &format!("/v1/networks/{name}/posterior"))["accepted"], count);
                let found: Vec<_> = fleet::alarms(server, &format!("network={name}")).iter().map(facts).collect();
                assert_eq!(found, expected);
            }
        }
        let histories: Vec<_> = fleet.servers().map(fleet::events).collect();
        assert!(histories.iter().all(|events| *events == histories[0]));
        eventually("every event at the webhook", || {
            let received = self.webhook.wait_for(1, 200);
            let ids: HashSet<_> = received.iter().map(|request| request.header("webhook-id")).collect();
            (ids.len() == histories[0].len()).then_some(())
        });
    }

    fn detect(&self, network: usize, count: u64) -> Vec<Value> {
        let [input, definition] = ["ndjson", "toml"].map(|kind| self.setup.path(&format!("{}.{kind}", name(network))));
        std::fs::write(&input, observations(network, 0..count)).unwrap();
        let output = onset().args(["detect", "--json", "--network"]).args([definition, input]).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let lines = String::from_utf8(output.stdout).unwrap();
        let mut alarms: Vec<Value> = lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        alarms.sort_by_key(|alarm| alarm["raised_at"].as_u64());
        alarms.iter().map(facts).collect()
    }
}

fn facts(alarm: &Value) -> Value {
    let keys = ["id", "kind", "node", "changed_at", "raised_at", "ended_at", "outcome", "recovered_at"];
    keys.iter().map(|key| alarm[key].clone()).collect()
}

impl Load {
    /// A sender turns to the next instance with each request, and sends again only what was not acknowledged.
    pub fn start(urls: &[String]) -> Self {
        let (acked, stop) = (Arc::<[AtomicU64; NETWORKS]>::default(), Arc::new(AtomicBool::new(false)));
        let sender = |network: usize| {
            let (urls, acked, stop) = (urls.to_vec(), acked.clone(), stop.clone());
            thread::spawn(move || {
                let client = client().timeout(Duration::from_secs(2)).build().unwrap();
                let mut urls = urls.iter().cycle().skip(network);
                while !stop.load(Relaxed) {
                    let from = acked[network].load(Relaxed);
                    let body = observations(network, from..from + BATCH);
                    eventually("an ack", || {
                        let url = format!("{}/v1/networks/{}/observations", urls.next()?, name(network));
                        let response = client.post(url).body(body.clone()).send().ok()?;
                        assert!(matches!(response.status().as_u16(), 200 | 503), "{:?}", response.text());
                        response.status().is_success().then_some(())
                    });
                    acked[network].fetch_add(BATCH, Relaxed);
                    thread::sleep(PACE);
                }
            })
        };
        Self { senders: (0..NETWORKS).map(sender).collect(), acked, stop }
    }

    pub fn acked(&self, network: usize) -> u64 {
        self.acked[network].load(Relaxed)
    }

    /// Waits until every network has taken readings that were sent from now on.
    pub fn advance(&self) {
        let start: Vec<_> = (0..NETWORKS).map(|network| self.acked(network)).collect();
        self.wait_until(|network| start[network] + 2 * BATCH);
    }

    fn wait_until(&self, goal: impl Fn(usize) -> u64) {
        eventually("acks", || (0..NETWORKS).all(|network| self.acked(network) >= goal(network)).then_some(()));
    }

    fn finish(mut self) -> Vec<u64> {
        self.wait_until(|_| CYCLE);
        self.stop.store(true, Relaxed);
        self.senders.drain(..).for_each(|sender| sender.join().unwrap());
        (0..NETWORKS).map(|network| self.acked(network)).collect()
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        self.stop.store(true, Relaxed);
    }
}
