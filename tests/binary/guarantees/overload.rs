//! More than the server can take, and neighbours that misbehave.

use std::net::TcpListener;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use bytes::Bytes;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::{Map, json};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

use super::limits::{exact, status_of};
use super::process::MIB;
use super::{accepted, assert_refused, seed, size};
use crate::plant::{self, BROKEN, QUIET, pump};
use crate::server::{Server, Setup, eventually};

fn percentiles(mut times: Vec<Duration>) -> String {
    times.sort();
    let at = |percent: usize| times[(times.len() - 1) * percent / 100];
    format!("median {:.1?}, 99th percentile {:.1?}", at(50), at(99))
}

/// Posts for a while, one request each `period` as long as fewer than `at_once` are unanswered.
/// Gives how long each took that was acknowledged, and each that was refused.
async fn offer(
    server: &Server,
    bodies: &[Bytes],
    time: Duration,
    period: Duration,
    at_once: usize,
) -> [Vec<Duration>; 2] {
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    let (turns, mut requests, mut clock) =
        (Arc::new(Semaphore::new(at_once)), JoinSet::new(), tokio::time::interval(period));
    let (started, mut random) = (Instant::now(), Xoshiro256PlusPlus::seed_from_u64(seed()));
    while started.elapsed() < time {
        clock.tick().await;
        let turn = turns.clone().acquire_owned().await;
        let post = client
            .post(format!("{}/write?db=flood", server.url))
            .body(bodies[random.random_range(..bodies.len())].clone());
        requests.spawn(async move {
            let sent = Instant::now();
            let response = post.send().await.unwrap();
            let is_refused = response.status() == 503 && response.headers().contains_key("retry-after");
            assert!(is_refused || response.status() == 204, "{response:?}");
            response.bytes().await.unwrap();
            drop(turn);
            (is_refused, sent.elapsed())
        });
    }
    let mut times = [Vec::new(), Vec::new()];
    requests.join_all().await.into_iter().for_each(|(is_refused, time)| times[usize::from(is_refused)].push(time));
    times
}

#[test]
fn twice_its_capacity_gets_503_in_bounded_memory() {
    const READINGS: u64 = 5000;
    let queue_bytes = size(2, 256) * MIB;
    let setup = Setup::new().config(&format!("[limits]\nqueue_bytes = {queue_bytes}"));
    let (server, mut random) = (setup.start(), Xoshiro256PlusPlus::seed_from_u64(seed()));
    // Without times every reading counts, so the total shows what became of each request.
    let mut body = || {
        (0..READINGS).map(|n| format!("cpu,host=server-{n} load={:.3}\n", random.random::<f64>())).collect::<String>()
    };
    let bodies: Vec<Bytes> = (0..size(4, 50)).map(|_| body().into()).collect();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let offer = |time, period, at_once| runtime.block_on(offer(&server, &bodies, time, period, at_once));

    let (time, started) = (Duration::from_millis(size(400, 10_000)), Instant::now());
    let mut acknowledged = offer(time, Duration::from_micros(1), 4)[0].len();
    let (mut period, calm) = (started.elapsed() / acknowledged as u32, server.peak_memory());
    println!("it takes {:.0} readings a second in {} MiB", READINGS as f64 / period.as_secs_f64(), calm / MIB);
    // On a busy machine its capacity may have been measured low.
    let [taken, refused] = loop {
        period /= 2;
        let times = offer(2 * time, period, size(100, 5000));
        acknowledged += times[0].len();
        if !times[1].is_empty() {
            break times;
        }
    };
    let memory = server.peak_memory();
    println!("offered {:.0} a second, in {} MiB", READINGS as f64 / period.as_secs_f64(), memory / MIB);
    println!("{} refused: {}", refused.len(), percentiles(refused));
    println!("{} acknowledged: {}", taken.len(), percentiles(taken));
    assert!(memory < calm + 4 * queue_bytes + 96 * MIB);
    drop(server);
    assert_eq!(accepted(&setup.start(), "flood"), acknowledged as u64 * READINGS);
}

/// Times the acks of an ordinary network, and sees its alarm through to a subscriber.
fn assert_unhindered(server: &Server, beside: &str) {
    plant::define(server, "plant");
    let mut subscriber = server.socket("/v1/events?network=plant");
    let timed = |time| {
        let sent = Instant::now();
        server.observe("plant", pump(time, QUIET));
        sent.elapsed()
    };
    println!("acks beside {beside}: {}", percentiles((0..size(20, 1000)).map(timed).collect()));
    server.observe("plant", pump(1000, BROKEN));
    assert_eq!(subscriber.next("alarm")["alarm"]["id"], "plant-1");
    for path in ["/metrics", "/v1/networks", "/readyz"] {
        server.get(path);
    }
}

#[test]
fn a_slow_network_delays_no_other_nor_a_shutdown() {
    let setup = Setup::new();
    let server = setup.start();
    if super::is_full_size() {
        assert_unhindered(&Setup::new().start(), "nothing");
    }
    assert_eq!(server.put("/v1/networks/slow", &exact("slow", size(20, 24))).0, 201);
    // Many minutes of work in one request. Whatever is answered while it is not has not waited for it.
    let body = "{\"readings\":{\"x\":-1}}\n".repeat(1_000_000);
    let head =
        format!("POST /v1/networks/slow/observations HTTP/1.1\r\nHost: localhost\r\nContent-Length: {}", body.len());
    let long = server.raw(format!("{head}\r\n\r\n{body}").as_bytes());
    let impatient = || server.request(reqwest::Method::GET, "/v1/networks/slow").timeout(Duration::from_secs(1));
    eventually("the long request to begin", || impatient().send().is_err().then_some(()));
    assert_unhindered(&server, "an exact network");

    if super::is_full_size() {
        assert_refused(server.post("/v1/networks/slow/observations", "{}"), 503, "overloaded");
    }
    drop(long);
    let started = Instant::now();
    assert!(server.stop().success());
    println!("it stopped in {:.1?}", started.elapsed());
    assert_eq!(accepted(&setup.start(), "slow"), 0);
}

#[test]
fn stalled_subscribers_and_a_dead_webhook_delay_nobody() {
    // More alarms than the server keeps at hand, and more bytes than the kernel's buffers hold.
    const ALARMS: usize = 1500;
    let webhook = TcpListener::bind("127.0.0.1:0").unwrap();
    let server =
        Setup::new().config(&format!("[[notify]]\nwebhook = 'http://{}/'", webhook.local_addr().unwrap())).start();
    let table = |entry: &dyn Fn(&str) -> serde_json::Value| {
        (0..ALARMS).map(|n| (format!("n{n}"), entry(&format!("n{n}")))).collect::<Map<_, _>>()
    };
    let nodes = table(&|_| json!({"labels": {"note": "x".repeat(3000)}}));
    let sensors = table(&|node| json!({"nodes": [node], "log_likelihood_ratio": true}));
    assert_eq!(server.put("/v1/networks/storm", &json!({"nodes": nodes, "sensors": sensors})).0, 201);

    let mut stalled = server.socket("/v1/events?network=storm");
    let mut never_reads = server.raw(b"GET /v1/events HTTP/1.1\r\nHost: localhost\r\n\r\n");
    assert_eq!(status_of(&mut never_reads), 200);
    server.observe("storm", json!({"readings": table(&|_| json!(2.0 * BROKEN))}));
    let _unanswered = webhook.accept().unwrap();
    assert_unhindered(&server, "stalled subscribers and a dead webhook");
    (1..=ALARMS).for_each(|n| assert_eq!(stalled.next("alarm")["alarm"]["id"], format!("storm-{n}")));
}

#[test]
fn it_holds_a_fleet_of_websockets() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).unwrap();
    let (count, rounds, server) = (size(200, 10_000), size(3, 30), Setup::new().start());
    let before = server.memory();
    let mut sockets: Vec<_> = (0..count).map(|_| server.socket("/v1/networks/fleet/stream")).collect();
    let mut times = Vec::new();
    for time in 0..rounds {
        let sent = Instant::now();
        for (n, socket) in sockets.iter_mut().enumerate() {
            socket.send(json!({"time": time, "readings": {format!("device{n}"): 1}}));
        }
        sockets.iter_mut().for_each(|socket| assert_eq!(socket.next("ack")["accepted"], 1));
        times.push(sent.elapsed());
        thread::sleep(size(Duration::ZERO, Duration::from_secs(1)).saturating_sub(sent.elapsed()));
    }
    let memory = server.peak_memory();
    println!(
        "{count} sockets in {} MiB and {:.1?} of CPU; a round of acks: {}",
        memory / MIB,
        server.cpu_time(),
        percentiles(times)
    );
    assert_eq!(accepted(&server, "fleet"), count * rounds);
    assert!(memory < before + 32 * MIB + count * (48 << 10));
}
