//! Readings from the real mosquitto.

use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::notify::total;
use crate::peer::{Peer, find, installed};
use crate::server::{Server, Setup, eventually};
use crate::telegraf::values;

pub const PROGRAMS: [&str; 2] = ["mosquitto", "mosquitto_pub"];

/// Not yet started.
pub fn broker(settings: &str) -> Peer {
    let peer = Peer::new("mosquitto", &["-c", "mosquitto.conf"]);
    // Started as root, it would become a user who cannot read its folder.
    peer.write("mosquitto.conf", &format!("user root\nlog_type all\nlistener {{port}} 127.0.0.1\n{settings}"));
    peer
}

/// Runs a command in the broker's folder.
fn run(broker: &Peer, command: &str, input: &str) {
    let words: Vec<_> = command.split_whitespace().collect();
    let mut command = Command::new(find(words[0]).unwrap());
    command.args(&words[1..]).current_dir(broker.path("")).stdin(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success(), "{words:?}: {}", String::from_utf8_lossy(&output.stderr));
}

/// Puts `ca.pem` in a program's folder, and `leaf.pem` and `leaf.key` for loopback.
pub fn certify(peer: &Peer) {
    let new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes";
    run(peer, &format!("{new} -subj /CN=ca -keyout ca.key -out ca.pem"), "");
    let leaf = "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE -CA ca.pem -CAkey ca.key";
    run(peer, &format!("{new} -subj /CN=leaf -keyout leaf.key -out leaf.pem {leaf}"), "");
}

/// `-s` sends the input whole, and `-l` line by line.
pub fn publish(broker: &Peer, flags: &str, input: &str) {
    run(broker, &format!("mosquitto_pub -h 127.0.0.1 -p {} -q 1 {flags}", broker.port), input);
}

pub fn reading(url: &str, settings: &str) -> Setup {
    Setup::new().config(&format!("[[mqtt]]\nurl = '{url}'\ntopic = ['tele/#', 'z/+']\nnetwork = 'home'\n{settings}"))
}

fn subscribed(server: &Server, times: usize) {
    eventually("a subscription", || (server.log().matches("subscribed at").count() >= times).then_some(()));
}

fn shows(server: &Server, expected: Value) {
    eventually(&expected.to_string(), || (values(server, "home") == expected).then_some(()));
}

#[test]
fn devices_payloads_are_read_and_a_lost_broker_is_found_again() {
    if !installed(&PROGRAMS) {
        return;
    }
    let mut broker = broker("allow_anonymous true");
    broker.start();
    publish(&broker, "-s -r -t z/retained", "1");
    let server = reading(&broker.url("mqtt"), "[limits]\nbody_bytes = 300_000").start();
    subscribed(&server, 1);
    let padded = |bytes| json!({"padding": "x".repeat(bytes), "size": bytes}).to_string();
    for (topic, payload) in [
        ("tele/plug/LWT", "Online"),
        ("z/broken", "{\"x\": "),
        ("z/large", &padded(200_000)),
        ("z/too-large", &padded(400_000)),
        ("tele/plug/SENSOR", r#"{"Time":"2026-01-01T12:00:00","ENERGY":{"Power":40}}"#),
        ("z/door", r#"{"contact":true,"update":{"state":"available"}}"#),
    ] {
        publish(&broker, &format!("-s -t {topic}"), payload);
    }
    let mut expected = json!({"z/large/size": 2e5, "tele/plug/SENSOR/ENERGY.Power": 40.0, "z/door/contact": 1.0});
    shows(&server, expected.clone());
    let counts = || ["read", "skipped", "invalid"].map(|outcome| total(&server, "onset_mqtt_messages_total", outcome));
    eventually("the counts", || (counts() == [3.0, 2.0, 2.0]).then_some(()));
    assert!(server.log().contains("z/broken") && server.log().contains("tele/plug/LWT"));

    broker.kill();
    eventually("the loss to show", || (total(&server, "onset_mqtt_connected", "") == 0.0).then_some(()));
    broker.start();
    subscribed(&server, 2);
    publish(&broker, "-s -q 0 -t z/bare", "21.5");
    expected["z/bare"] = json!(21.5);
    shows(&server, expected);
}

#[test]
fn messages_wait_at_the_broker_until_they_are_on_disk() {
    if !installed(&PROGRAMS) {
        return;
    }
    let mut broker = broker("allow_anonymous true");
    broker.start();
    let setup = reading(&broker.url("mqtt"), "");
    // A server with the same config and its own store must not take the other's session.
    let full = reading(&broker.url("mqtt"), "[limits]\nnetworks = 1");
    let (server, twin) = (setup.start(), full.start());
    twin.observe("other", json!({"readings": {"x": 1}}));
    [&server, &twin].into_iter().for_each(|server| subscribed(server, 1));
    let lines = |times: std::ops::Range<u32>| -> String {
        times.map(|time| format!("{}\n", json!({"time": time, "readings": {"count": time}}))).collect()
    };
    publish(&broker, "-l -t z/meter", &lines(0..300));
    drop(server);
    publish(&broker, "-l -t z/meter", &lines(300..600));

    let server = setup.start();
    shows(&server, json!({"count": 599.0}));
    // One that came out of order would be stale.
    assert_eq!(server.get("/v1/networks/home")["accepted"], 600);

    // The twin has had no room for the network, so it must have acknowledged nothing.
    let is_stuck = |twin: &Server| twin.log().contains("cannot take messages").then_some(());
    eventually("the twin to try", || is_stuck(&twin));
    drop(twin);
    let twin = full.start();
    eventually("the twin to try again", || is_stuck(&twin));
    assert_eq!(twin.request(reqwest::Method::DELETE, "/v1/networks/other").send().unwrap().status(), 204);
    shows(&twin, json!({"count": 599.0}));
    assert_eq!(twin.get("/v1/networks/home")["accepted"], 600);
    eventually("every ack", || (broker.log().matches("Received PUBACK from onset").count() >= 1200).then_some(()));
}

#[test]
fn credentials_and_certificates_are_checked_both_ways() {
    if !installed(&[&PROGRAMS[..], &["mosquitto_passwd", "openssl"]].concat()) {
        return;
    }
    let tls = "cafile ca.pem\ncertfile leaf.pem\nkeyfile leaf.key\nrequire_certificate true";
    let mut broker = broker(&format!("{tls}\npassword_file passwords"));
    certify(&broker);
    run(&broker, "mosquitto_passwd -c -b passwords onset hunter2", "");
    broker.start();

    let start = |password: &str, trusted: &str| {
        let [ca, cert, key] = [trusted, "leaf.pem", "leaf.key"].map(|file| broker.path(file));
        let files = format!("ca_file = {ca:?}\ncert_file = {cert:?}\nkey_file = {key:?}");
        let setup = reading(&broker.url("mqtts"), &format!("username = 'onset'\npassword_file = 'password'\n{files}"));
        std::fs::write(setup.path("password"), password).unwrap();
        setup.start()
    };
    for (server, cause) in [(start("hunter3", "ca.pem"), "refused the username"), (start("hunter2", "leaf.pem"), "TLS")]
    {
        eventually(cause, || server.log().contains(cause).then_some(()));
        assert!(!server.log().contains("hunter"));
    }
    let server = start("hunter2\n", "ca.pem");
    subscribed(&server, 1);
    publish(&broker, "-s -t z/safe --cafile ca.pem --cert leaf.pem --key leaf.key -u onset -P hunter2", "7");
    shows(&server, json!({"z/safe": 7.0}));
}
