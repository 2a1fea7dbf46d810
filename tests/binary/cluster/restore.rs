//! From one server to a cluster.

use std::process::Output;

use reqwest::Method;

use super::fleet::{Fleet, alarms, ask, events, get, observe};
use super::nats::Nats;
use crate::plant::{self, BROKEN, noisy, pump};
use crate::receiver::Receiver;
use crate::server::{Setup, onset};

fn refusal(output: Output) -> String {
    assert!(!output.status.success());
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn a_backup_of_one_server_becomes_a_cluster() {
    let Some(nats) = Nats::start(1, "") else { return };
    let webhook = Receiver::start(200);
    let setup = Setup::new().config(&format!("[[notify]]\nwebhook = '{}'", webhook.url()));
    let single = setup.start();
    plant::define(&single, "plant");
    single.observe("plant", pump(1, BROKEN));
    single.post("/v1/alarms/plant-1/close", "");
    single.observe("learned", noisy("pump/flow", 0..400, 500));
    // Once the third event has been refused, the first two are known to have been delivered.
    webhook.wait_for(2, 200);
    webhook.answer(503, "");
    single.observe("plant", pump(2, BROKEN));
    webhook.wait_for(1, 503);
    assert!(single.stop().success());
    let single = setup.start();
    single.observe("learned", noisy("pump/flow", 400..500, 500));
    let paths = ["/v1/networks/learned/posterior", "/v1/networks/plant/definition", "/v1/alarms/plant-1/excerpt"];
    let (views, listed) = (paths.map(|path| single.get(path)), alarms(&single, ""));
    let (file, data) = (setup.path("backup"), setup.path("data"));
    assert!(onset().arg("backup").arg(&file).arg("--data").arg(data).output().unwrap().status.success());
    drop(single);
    webhook.answer(204, "");

    let restore = || onset().arg("restore").arg(&file).args(["--nats", &nats.urls()]).output().unwrap();
    let restored = restore();
    assert!(restored.status.success(), "{restored:?}");
    assert!(refusal(restore()).contains("has networks or alarms already"));
    let fleet = Fleet::start(&setup, &vec![nats.urls(); 2]);
    fleet.settle(2);
    for server in fleet.servers() {
        assert_eq!((&paths.map(|path| get(server, path)), &alarms(server, "")), (&views, &listed));
        assert_eq!(events(server).len(), 3);
    }
    assert!(webhook.wait_for(1, 204)[0].text.contains("plant-2"));
    let ack = observe(&fleet[0], "learned", noisy("pump/flow", 500..520, 500));
    assert_eq!(ack["alarms"][0]["changed_at"], 500);
    assert_eq!(ask(&fleet[1], Method::POST, "/v1/alarms/plant-2/close", "").1["outcome"], "closed");
    // The old server may have gone on to give out plant-3.
    assert_ne!(observe(&fleet[1], "plant", pump(3, BROKEN))["alarms"][0]["id"].as_str().unwrap(), "plant-3");
    assert!(refusal(restore()).contains("is running"));
}
