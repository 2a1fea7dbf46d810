//! One request for each event, signed as Standard Webhooks describes.

use std::convert::Infallible;

use base64::prelude::*;
use ring::digest::{SHA256, digest};
use ring::hmac;
use serde::Serialize;

use super::Notifier;
use crate::detector::{Alarm, State};
use crate::service::Subscription;
use crate::store::{self, Store, now};

#[derive(Serialize)]
struct Payload<'a> {
    r#type: &'static str,
    /// Of the newest thing that has happened to the alarm.
    timestamp: String,
    url: String,
    data: &'a Alarm,
}

pub async fn follow(
    notifier: &Notifier,
    store: &dyn Store,
    mut events: Subscription,
    key: Option<&hmac::Key>,
) -> store::Result<Infallible> {
    loop {
        let event = events.next().await?;
        let Some(alarm) = event.subject.alarm() else { continue };
        let (id, body) = (message_id(alarm), body(alarm, notifier.page_of(alarm)));
        let attempt = |request: reqwest::RequestBuilder| {
            let timestamp = now().timestamp().as_second();
            let request = request.header("webhook-id", &id).header("webhook-timestamp", timestamp).body(body.clone());
            match key {
                Some(key) => request.header("webhook-signature", signature(key, &id, timestamp, &body)),
                None => request,
            }
        };
        notifier.courier.deliver(attempt).await;
        notifier.delivered_up_to(store, event.cursor).await;
    }
}

fn body(alarm: &Alarm, url: String) -> String {
    let r#type = match alarm.state {
        State::Ended => "alarm.ended",
        State::Open if alarm.is_new() => "alarm.raised",
        State::Open => "alarm.updated",
    };
    let timestamp = alarm.ended_at.or(alarm.located_at).unwrap_or(alarm.raised_at).to_string();
    serde_json::to_string(&Payload { r#type, timestamp, url, data: alarm }).expect("alarms are plain data")
}

/// The same on every retry. It is a hash because it must have no full stop, and a network's name may; the time
/// keeps it apart from another server's `plant-1`.
fn message_id(alarm: &Alarm) -> String {
    let identity = format!("{} {} {}", alarm.id, alarm.revision, alarm.raised_at.seconds().floor());
    format!("msg_{}", BASE64_URL_SAFE_NO_PAD.encode(&digest(&SHA256, identity.as_bytes()).as_ref()[..18]))
}

fn signature(key: &hmac::Key, id: &str, timestamp: i64, body: &str) -> String {
    format!("v1,{}", BASE64_STANDARD.encode(hmac::sign(key, format!("{id}.{timestamp}.{body}").as_bytes())))
}
