//! Alarms on their way to webhooks and Alertmanagers.

use std::net::TcpListener;

use base64::prelude::*;
use ring::hmac;
use serde_json::{Value, json};

use crate::plant::{self, BROKEN, pump};
use crate::receiver::{Received, Receiver};
use crate::server::{Server, Setup, eventually, onset};

const KEY: &[u8] = b"twenty-four bytes or more";

fn webhook(url: &str) -> String {
    format!("[[notify]]\nwebhook = '{url}'\nsecret = 'whsec_{}'\n", BASE64_STANDARD.encode(KEY))
}

fn with_plant(setup: Setup) -> Setup {
    setup.file("--network", "plant.json", &plant::definition("plant").to_string())
}

fn raise(server: &Server, time: u64) -> String {
    server.observe("plant", pump(time, BROKEN))["alarms"][0]["id"].as_str().unwrap().into()
}

fn close(server: &Server, id: &str) {
    assert_eq!(server.post(&format!("/v1/alarms/{id}/close"), "").0, 200);
}

/// Repeats are allowed, so they are left out.
fn story(requests: &[Received]) -> Vec<String> {
    let line = |body: Value| format!("{} {}", body["type"].as_str().unwrap(), body["data"]["id"].as_str().unwrap());
    let mut story: Vec<_> = requests.iter().map(|request| line(request.json())).collect();
    story.dedup();
    story
}

/// The sum of the series of a metric that mention `label`.
pub fn total(server: &Server, name: &str, label: &str) -> f64 {
    let text = server.get("/metrics");
    let lines = text.as_str().unwrap().lines().filter(|line| line.starts_with(name) && line.contains(label));
    lines.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
}

#[test]
fn a_webhook_is_signed_and_retried_with_its_id_and_follows_no_redirect() {
    let receiver = Receiver::start(307);
    let hook = webhook(&format!("http://me:hunter2@{}/hook/s3cret", receiver.address));
    let setup = with_plant(Setup::new().config(&format!("public_url = 'https://example.org/onset/'\n{hook}")));
    let server = setup.start();
    let id = raise(&server, 1);
    let refused = receiver.wait_for(2, 307);
    receiver.answer(204, "");
    let taken = &receiver.wait_for(1, 204)[0];

    assert!(refused.iter().all(|r| r.path == "/hook/s3cret" && r.header("webhook-id") == taken.header("webhook-id")));
    let signed = format!("{}.{}.{}", taken.header("webhook-id"), taken.header("webhook-timestamp"), taken.text);
    let signature = BASE64_STANDARD.decode(taken.header("webhook-signature").strip_prefix("v1,").unwrap()).unwrap();
    hmac::verify(&hmac::Key::new(hmac::HMAC_SHA256, KEY), signed.as_bytes(), &signature).unwrap();
    assert_eq!(taken.header("authorization"), format!("Basic {}", BASE64_STANDARD.encode("me:hunter2")));
    assert_eq!(taken.json()["url"], format!("https://example.org/onset/#/alarms/{id}"));
    assert_eq!(taken.json()["data"], server.get(&format!("/v1/alarms/{id}")));

    eventually("the count", || (total(&server, "onset_notifications_total", "delivered") == 1.0).then_some(()));
    assert!(total(&server, "onset_notifications_total", "failed") >= 2.0);
    let mut kept = server.log() + server.get("/metrics").as_str().unwrap();
    assert!(kept.contains("307 Temporary Redirect"));
    server.stop();
    for file in std::fs::read_dir(setup.path("data")).unwrap() {
        kept += &String::from_utf8_lossy(&std::fs::read(file.unwrap().path()).unwrap());
    }
    assert!(!kept.contains("hunter2") && !kept.contains("s3cret"));
}

#[test]
fn nothing_is_lost_to_an_outage_a_crash_or_a_reordered_config() {
    let (down, up, new) = (Receiver::start(500), Receiver::start(200), Receiver::start(200));
    // It takes connections and never answers.
    let stalled = TcpListener::bind("127.0.0.1:0").unwrap();
    let stalled = format!("http://{}", stalled.local_addr().unwrap());
    let setup = with_plant(Setup::new().config(&[stalled, down.url(), up.url()].map(|url| webhook(&url)).concat()));
    let server = setup.start();
    close(&server, &raise(&server, 1));
    let first = ["alarm.raised plant-1", "alarm.ended plant-1"];
    assert_eq!(story(&up.wait_for(2, 200)), first);
    down.wait_for(1, 500);
    drop(server);

    std::fs::write(setup.path("onset.toml"), [new.url(), up.url(), down.url()].map(|url| webhook(&url)).concat())
        .unwrap();
    down.answer(200, "");
    let server = setup.start();
    raise(&server, 2);
    let late = down.wait_for(3, 200);
    assert_eq!(story(&late), [first[0], first[1], "alarm.raised plant-2"]);
    assert_eq!(late[0].header("webhook-id"), down.wait_for(1, 500)[0].header("webhook-id"));
    assert_eq!(story(&new.wait_for(1, 200)), ["alarm.raised plant-2"]);
    eventually("the newest", || (story(&up.wait_for(3, 200)) == story(&late)).then_some(()));
}

#[test]
fn events_that_expire_unsent_are_counted_and_delivery_goes_on() {
    let receiver = Receiver::start(500);
    let setup =
        with_plant(Setup::new().config(&format!("[limits]\nkeep_alarms = '100ms'\n{}", webhook(&receiver.url()))));
    let server = setup.start();
    close(&server, &raise(&server, 1));
    eventually("expiry", || server.alarms("").is_empty().then_some(()));
    drop(server);

    receiver.answer(200, "");
    std::fs::write(setup.path("onset.toml"), webhook(&receiver.url())).unwrap();
    let server = setup.start();
    raise(&server, 2);
    assert_eq!(story(&receiver.wait_for(1, 200)), ["alarm.raised plant-2"]);
    assert_eq!(total(&server, "onset_notifier_gaps_total", ""), 1.0);
    assert!(server.log().contains("expired unsent"));
}

#[test]
fn each_alertmanager_gets_open_alarms_and_their_ends_by_itself() {
    let setup = with_plant(Setup::new());
    let id = raise(&setup.start(), 1);
    let (dead, alive) = (Receiver::start(503), Receiver::start(200));
    let config =
        format!("[[notify]]\nalertmanager = ['{}', '{}/prefix/']\nmin_firing = '1ms'", dead.url(), alive.url());
    let server = setup.config(&config).start();

    let request = &alive.wait_for(1, 200)[0];
    let firing = &request.json()[0];
    assert_eq!(request.path, "/prefix/api/v2/alerts");
    let labels = json!({"alertname": "OnsetChange", "network": "plant", "kind": "change", "alarm_id": id, "incident": "plant-i1", "severity": "warning", "site": "north"});
    assert_eq!(firing["labels"], labels);
    assert_eq!(firing["annotations"]["node"], "pump");
    assert_eq!(firing["generatorURL"], format!("{}/#/alarms/{id}", server.url));

    close(&server, &id);
    dead.answer(200, "");
    let has_ended = |request: &Received| {
        request.json()[0]["endsAt"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap() < jiff::Timestamp::now()
    };
    for receiver in [alive, dead] {
        let end = eventually("the end", || receiver.wait_for(2, 200).pop().filter(has_ended));
        assert!(!has_ended(&receiver.wait_for(1, 200)[0]));
        assert_eq!(end.json()[0]["labels"], labels);
    }
}

#[test]
fn a_refused_event_is_set_aside_and_a_receiver_that_is_gone_gets_no_more() {
    let (picky, gone) = (Receiver::start(400), Receiver::start(410));
    let server = with_plant(Setup::new().config(&(webhook(&picky.url()) + &webhook(&gone.url())))).start();
    let id = raise(&server, 1);
    picky.wait_for(1, 400);
    eventually("the stop", || (total(&server, "onset_notifier_stopped", "") == 1.0).then_some(()));
    picky.answer(200, "");
    close(&server, &id);

    assert_eq!(story(&picky.wait_for(1, 200)), ["alarm.ended plant-1"]);
    assert_eq!((gone.wait_for(1, 410).len(), total(&server, "onset_notifications_total", "set_aside")), (1, 2.0));
    assert!(server.log().contains("the notification of plant-1 to"));
}

#[test]
fn each_receiver_hears_only_what_it_asks_for() {
    let receiver = Receiver::start(200);
    let hook = |(path, keys): (&str, &str)| webhook(&format!("{}/{path}", receiver.url())) + keys + "\n";
    let hooks = [
        ("south", "labels.site = 'south'"),
        ("elsewhere", "networks = ['mill']"),
        ("critical", "min_severity = 'critical'"),
        ("north", "labels.site = ['north', 'east']\nnetworks = 'plant'\nevents = ['alarms', 'incidents']"),
    ];
    let server = with_plant(Setup::new().config(&hooks.map(hook).concat())).start();
    close(&server, &raise(&server, 1));
    let requests = receiver.wait_for(4, 200);
    let expected =
        ["alarm.raised plant-1", "incident.raised plant-i1", "alarm.ended plant-1", "incident.ended plant-i1"];
    assert_eq!(story(&requests), expected);
    assert!(requests.iter().all(|request| request.path == "/north"));
}

#[test]
fn check_reads_configs_and_health_asks_the_server() {
    let setup = Setup::new().config(&webhook("http://127.0.0.1:1/"));
    let check = || onset().arg("check").arg(setup.path("onset.toml")).output().unwrap();
    assert!(String::from_utf8(check().stdout).unwrap().contains("the config is valid (0 tokens, 1 receiver,"));

    let server = setup.start();
    let listen = server.address().replace("127.0.0.1", "0.0.0.0");
    let healthy = || onset().arg("health").env("ONSET_LISTEN", &listen).output().unwrap().status.success();
    assert!(healthy());
    drop(server);
    assert!(!healthy());

    std::fs::write(setup.path("onset.toml"), "[[notify]]\nwebhok = 'x'").unwrap();
    assert!(String::from_utf8(check().stderr).unwrap().contains("line 2: notify.0.webhok: unknown key"));
}
