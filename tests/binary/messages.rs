//! Messages about incidents: to mocks of the chat services, and to a real SMTP server.

use std::fs;

use serde_json::{Value, json};

use crate::peer::{Peer, installed};
use crate::plant::BROKEN;
use crate::receiver::{Received, Receiver};
use crate::server::{Server, Setup, eventually, onset};

/// What a device could call itself, to ring a whole channel or to add a link or a header.
const NAME: &str = "<!channel> & [x](http://x) \"é\"\r\nBcc: x@example.org";

fn with_network(config: &str, name: &str) -> Server {
    let sensor = |node: &str| json!({"nodes": [node], "log_likelihood_ratio": true});
    let network = json!({
        "name": "shop", "change_probability": 0.001, "silent_after": "never",
        "nodes": {name: {}, "web": {"depends_on": [name]}},
        "sensors": {"queries": sensor(name), "latency": sensor("web")},
    });
    Setup::new().config(config).file("--network", "shop.json", &network.to_string()).start()
}

/// The symptom comes before the cause.
fn fail(server: &Server) {
    for sensor in ["latency", "queries"] {
        server.observe("shop", json!({"time": 1, "readings": {sensor: BROKEN}}));
    }
}

fn close(server: &Server) {
    assert_eq!(server.post("/v1/incidents/shop-i1/close", "").0, 200);
}

fn texts<'a>(items: &'a Value, pointer: &'a str) -> impl Iterator<Item = &'a str> {
    items.as_array().unwrap().iter().map(move |item| item.pointer(pointer).unwrap().as_str().unwrap())
}

/// Each holds a request to its service's documented shape and limits, and gives its title, text and link.
fn slack(request: &Received) -> [String; 3] {
    let body = request.json();
    let [header, section, link] = texts(&body["blocks"], "/text/text").collect::<Vec<_>>()[..] else {
        panic!("{body}")
    };
    assert!(header.chars().count() <= 150 && section.chars().count() <= 3000);
    assert!([body["text"].as_str().unwrap(), header, section].iter().all(|text| !text.contains(['<', '>'])), "{body}");
    assert!(texts(&body["blocks"], "/text/type").eq(["plain_text", "plain_text", "mrkdwn"]));
    [header, section, link[1..].split('|').next().unwrap()].map(Into::into)
}

fn teams(request: &Received) -> [String; 3] {
    let body = request.json();
    let (attachment, card) = (&body["attachments"][0], &body["attachments"][0]["content"]);
    assert!(request.text.len() < 28_000 && body["type"] == "message" && card["type"] == "AdaptiveCard");
    assert_eq!(attachment["contentType"], "application/vnd.microsoft.card.adaptive");
    assert!(texts(&card["body"], "/inlines/0/type").all(|kind| kind == "TextRun"));
    let lines: Vec<_> = texts(&card["body"], "/inlines/0/text").collect();
    [lines[0].into(), lines[1..].join("\n"), card["actions"][0]["url"].as_str().unwrap().into()]
}

fn ntfy(request: &Received) -> [String; 3] {
    let body = request.json();
    assert_eq!((&*request.path, &body["topic"], request.header("authorization")), ("/", &json!("ops"), "Bearer tk_1"));
    assert!(body["message"].as_str().unwrap().len() <= 4096 && (1..=5).contains(&body["priority"].as_u64().unwrap()));
    ["title", "message", "click"].map(|key| body[key].as_str().unwrap().into())
}

fn template(request: &Received) -> [String; 3] {
    assert_eq!(request.header("x-key"), "k");
    ["a", "b", "c"].map(|key| request.json()[key].as_str().unwrap().into())
}

fn config(receivers: &[Receiver; 4]) -> String {
    let [slack, teams, ntfy, hook] = receivers.each_ref().map(Receiver::url);
    let template = r#"'{"a": "{{ title }}", "b": "{{ text }}", "c": "{{ url }}"}'"#;
    format!(
        "[[notify]]\nslack = '{slack}'\n[[notify]]\nteams = '{teams}'\n[[notify]]\nntfy = '{ntfy}/ops'\ntoken = 'tk_1'\n\
         [[notify]]\nwebhook = '{hook}'\ntemplate = {template}\nheaders.x-key = 'k'\n"
    )
}

#[test]
fn one_fault_is_one_message_with_its_cause_and_one_at_its_end() {
    let receivers = [200; 4].map(Receiver::start);
    let server = with_network(&config(&receivers), &format!("db {NAME}{}", "&".repeat(3000)));
    fail(&server);
    receivers.iter().for_each(|receiver| drop(receiver.wait_for(1, 200)));
    close(&server);
    for (receiver, read) in receivers.iter().zip([slack, teams, ntfy, template]) {
        let messages: Vec<_> = receiver.wait_for(2, 200).iter().map(read).collect();
        let [[title, text, link], [last_title, ..]] = &messages[..] else { panic!("{messages:?}") };
        assert!(title.starts_with("Warning in shop: 2 alarms on 2 nodes, most likely from db "), "{title}");
        assert!(
            text.starts_with("Likely cause: db ") && text.contains("\nIncident shop-i1, since time 1.\n"),
            "{text}"
        );
        assert!(link.starts_with(&format!("{}/#/", server.url)));
        assert!(last_title.starts_with("Ended in shop: "));
    }
}

#[test]
fn many_incidents_at_once_are_one_digest() {
    let receiver = Receiver::start(200);
    let server = Setup::new().config(&format!("[[notify]]\nslack = '{}'", receiver.url())).start();
    let names = || (0..40).map(|number| format!("n{number}"));
    let nodes = names()
        .flat_map(|name| [(format!("{name}-db"), json!({})), (name.clone(), json!({"depends_on": [name + "-db"]}))]);
    let sensors = names().map(|name| (name.clone(), json!({"nodes": [name], "log_likelihood_ratio": true})));
    let network = json!({"nodes": nodes.collect::<Value>(), "sensors": sensors.collect::<Value>()});
    assert_eq!(server.put("/v1/networks/fleet", &network).0, 201);
    server.observe("fleet", json!({"readings": names().map(|name| (name, BROKEN)).collect::<Value>()}));
    let [title, text, _] = slack(&receiver.wait_for(1, 200)[0]);
    assert!(title.starts_with("40 messages") && text.ends_with("And 30 more."), "{title} {text}");
}

#[test]
fn a_trial_says_which_receivers_took_it() {
    let receivers = [200, 202, 200, 404].map(Receiver::start);
    let setup = Setup::new().config(&config(&receivers));
    let output = onset().args(["notify", "--test", "--config"]).arg(setup.path("onset.toml")).output().unwrap();
    let printed = String::from_utf8(output.stdout).unwrap();
    let outcomes: Vec<_> = printed.lines().map(|line| line.split_once(": ").unwrap().1).collect();
    assert_eq!(outcomes, ["sent", "sent", "sent", "failed: it answered 404 Not Found"]);
    assert!(!output.status.success());
    assert!(slack(&receivers[0].wait_for(1, 200)[0])[0].starts_with("Test in onset"));
}

/// It keeps what it is sent in a maildir, and has a certificate if `tls` gives the flags for one.
fn mail_server(tls: &[&str]) -> Peer {
    let args = [&["-n", "-l", "127.0.0.1:{port}"], tls, &["-c", "aiosmtpd.handlers.Mailbox", "mail"]].concat();
    let mut peer = Peer::new("aiosmtpd", &args);
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    peer.write("cert.pem", &made.cert.pem());
    peer.write("key.pem", &made.signing_key.serialize_pem());
    peer.start();
    peer
}

fn mail_config(url: &str, ca_of: &Peer) -> String {
    let ca_file = ca_of.path("cert.pem");
    format!(
        "[[notify]]\nemail = ['a@example.org', 'B <b@example.org>']\nfrom = 'onset@example.org'\nsmtp = '{url}'\nca_file = {ca_file:?}\n"
    )
}

fn mails(server: &Peer) -> Vec<String> {
    let files = fs::read_dir(server.path("mail/new")).into_iter().flatten();
    files.map(|file| fs::read_to_string(file.unwrap().path()).unwrap()).collect()
}

#[test]
fn email_goes_over_tls_and_never_without() {
    if !installed(&["aiosmtpd"]) {
        return;
    }
    let starttls = mail_server(&["--tlscert", "cert.pem", "--tlskey", "key.pem"]);
    let wrapped = mail_server(&["--smtpscert", "cert.pem", "--smtpskey", "key.pem"]);
    let server = with_network(
        &(mail_config(&starttls.url("smtp"), &starttls) + &mail_config(&wrapped.url("smtps"), &wrapped)),
        NAME,
    );
    fail(&server);
    for peer in [&starttls, &wrapped] {
        let mail = eventually("a mail", || mails(peer).pop());
        let (head, body) = mail.split_once("\n\n").unwrap();
        assert!(head.contains("X-RcptTo: a@example.org, b@example.org\n") || head.ends_with("b@example.org"), "{head}");
        assert!(head.contains("\nSubject: Warning in shop: 2 alarms") && !head.contains("\nBcc"), "{head}");
        assert!(body.contains("Likely cause: <!channel>"), "{body}");
    }

    // One offers no TLS, and the other has a certificate that is not trusted.
    let plain = mail_server(&[]);
    let setup =
        Setup::new().config(&(mail_config(&plain.url("smtp"), &plain) + &mail_config(&starttls.url("smtp"), &plain)));
    let output = onset().args(["notify", "--test", "--config"]).arg(setup.path("onset.toml")).output().unwrap();
    assert_eq!(String::from_utf8(output.stdout).unwrap().matches(": failed: ").count(), 2);
    assert_eq!([mails(&plain).len(), mails(&starttls).len()], [0, 1]);
}
