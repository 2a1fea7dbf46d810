//! Getting into NATS, and the starts that must be refused.

use base64::prelude::*;
use nkeys::KeyPair;
use serde_json::{Value, json};

use super::fleet::{instance, is_ready};
use super::nats::Nats;
use crate::mqtt::certify;
use crate::peer::installed;
use crate::server::{Setup, eventually, onset};

fn joins(setup: Setup, secret: &str) {
    let server = setup.env("ONSET_LOG", "trace").start();
    eventually("readiness", || is_ready(&server).then_some(()));
    assert!(!server.log().contains(secret));
    assert!(server.stop().success());
}

#[test]
fn passwords_and_tokens_let_an_instance_in_and_are_never_shown() {
    let Some(nats) = Nats::start(1, "authorization { user: onset, password: 'hunter/2' }") else { return };
    let with =
        |nats: &Nats, login: &str| instance(&Setup::new(), &nats.urls().replace("//", &format!("//{login}")), "a");
    joins(with(&nats, "onset:hunter%2F2@"), "hunter");
    joins(with(&nats, "").env("ONSET_NATS_USER", "onset").env("ONSET_NATS_PASSWORD", "hunter/2"), "hunter");
    for (login, cause) in [("onset:hunter3@", "does not accept"), ("", "does not accept"), ("onset:hunter/2@", "URL")] {
        let said = with(&nats, login).env("ONSET_LOG", "trace").refusal();
        assert!(said.contains(cause) && !said.contains("hunter"), "{said}");
    }

    let nats = Nats::start(1, "authorization { token: hunter2 }").unwrap();
    joins(with(&nats, "hunter2@"), "hunter");
    joins(with(&nats, "").env("ONSET_NATS_TOKEN", "hunter2"), "hunter");
    for command in ["serve", "restore"] {
        let help = onset().args([command, "--help"]).env("ONSET_NATS", "nats://hunter2@host").output().unwrap().stdout;
        let help = String::from_utf8(help).unwrap();
        assert!(help.contains("ONSET_NATS") && !help.contains("hunter"), "{help}");
    }
}

fn jwt(issuer: &KeyPair, subject: &KeyPair, mut claims: Value) -> String {
    claims["version"] = 2.into();
    let body = json!({"iss": issuer.public_key(), "sub": subject.public_key(), "iat": 1, "nats": claims});
    let parts = [json!({"typ": "JWT", "alg": "ed25519-nkey"}), body];
    let signed = parts.map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
    format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(issuer.sign(signed.as_bytes()).unwrap()))
}

#[test]
fn a_credentials_file_and_certificates_are_checked_both_ways() {
    let (operator, user) = (KeyPair::new_operator(), KeyPair::new_user());
    let (system, account) = (KeyPair::new_account(), KeyPair::new_account());
    let account_jwt = |key, storage: i64| {
        let limits =
            json!({"subs": -1, "data": -1, "payload": -1, "conn": -1, "disk_storage": storage, "streams": storage});
        jwt(&operator, key, json!({"type": "account", "limits": limits}))
    };
    let settings = format!(
        "operator: '{}'\nsystem_account: {system_key}\nresolver: MEMORY\n\
         resolver_preload {{ {system_key}: '{}', {}: '{}' }}\n\
         tls {{ cert_file: leaf.pem, key_file: leaf.key, ca_file: ca.pem, verify: true }}",
        jwt(&operator, &operator, json!({"type": "operator"})),
        account_jwt(&system, 0),
        account.public_key(),
        account_jwt(&account, -1),
        system_key = system.public_key(),
    );
    let Some(mut nats) = Nats::new(1, &settings).filter(|_| installed(&["openssl"])) else { return };
    let node = &mut nats.nodes[0];
    certify(node);
    node.start();

    let seed = user.seed().unwrap();
    let block = |name: &str, text: &str| format!("-----BEGIN {name}-----\n{text}\n------END {name}------\n");
    let user_jwt = jwt(&account, &user, json!({"type": "user", "subs": -1, "data": -1, "payload": -1}));
    let with = |credentials: &str, trusted: &str| {
        let setup = instance(&Setup::new(), &node.url("tls"), "a").file("--nats-creds", "user.creds", credentials);
        let setup = setup.arg("--nats-cert", node.path("leaf.pem")).arg("--nats-key", node.path("leaf.key"));
        setup.arg("--nats-ca", node.path(trusted))
    };
    let credentials = block("NATS USER JWT", &user_jwt) + &block("USER NKEY SEED", &seed);
    joins(with(&credentials, "ca.pem"), &seed);
    for (setup, cause) in [
        (with(&credentials, "leaf.pem"), "certificate"),
        (with(&credentials, "absent.pem"), "absent.pem"),
        (with(&seed, "ca.pem"), "not a NATS credentials file"),
    ] {
        let said = setup.refusal();
        assert!(said.contains(cause) && !said.contains(&seed), "{said}");
    }
}

#[test]
fn a_taken_name_too_few_replicas_and_no_token_are_refused() {
    let Some(nats) = Nats::start(1, "") else { return };
    let setup = instance(&Setup::new(), &nats.urls(), "a");
    let first = setup.start();
    for (setup, cause) in [
        (setup.clone(), r#"another process is running as the instance "a""#),
        (setup.clone().arg("--nats-replicas", "3"), "has 1 of the 3 replicas"),
        (setup.clone().env("ONSET_LISTEN", "0.0.0.0:0"), "set the same ONSET_TOKEN"),
    ] {
        let said = setup.refusal();
        assert!(said.contains(cause), "{said}");
    }
    eventually("the first to be ready", || is_ready(&first).then_some(()));
}
