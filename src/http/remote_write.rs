//! Prometheus remote write, 1.0 and 2.0.

use std::sync::Arc;

use axum::Extension;
use axum::extract::{Query as Params, State};
use axum::http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use serde::Deserialize;

use super::App;
use super::doors::Caller;
use super::error::{Error, Result};
use super::observations::{ingest, terse};
use crate::config::Scope;
use crate::formats::remote_write::{self, Version};
use crate::service::Intake;

const DEFAULT_NETWORK: &str = "prometheus";
/// Snappy shrinks nothing further than this.
const MAX_RATIO: usize = 22;

#[derive(Deserialize)]
pub struct Destination {
    network: Option<String>,
}

pub async fn post(
    State(app): State<Arc<App>>,
    Extension(caller): Extension<Caller>,
    Params(destination): Params<Destination>,
    headers: HeaderMap,
    body: Bytes,
) -> Result<Response> {
    let network = destination.network.as_deref().unwrap_or(DEFAULT_NETWORK);
    caller.require_on(Scope::Ingest, network)?;
    let text = |name| headers.get(name).map(|value| value.to_str().unwrap_or("?"));
    let snappy = text(CONTENT_ENCODING).is_none_or(|encoding| encoding.eq_ignore_ascii_case("snappy"));
    let version =
        Version::from_content_type(text(CONTENT_TYPE).unwrap_or_default()).filter(|_| snappy).ok_or_else(|| {
            let rule = "remote write must be application/x-protobuf, version 1.0 or 2.0, encoded with snappy";
            Error::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, rule)
        })?;
    let (bytes, limit) = (body.len() * MAX_RATIO, app.bodies.limit());
    let write = app.bodies.compute(bytes, move || Ok(remote_write::parse(&body, version, limit)?)).await?;
    let ack = ingest(&app, network, write.batch, Intake::default()).await?;
    let written = [
        ("x-prometheus-remote-write-samples-written", write.samples.saturating_sub(ack.rejected.len())),
        ("x-prometheus-remote-write-histograms-written", 0),
        ("x-prometheus-remote-write-exemplars-written", 0),
    ];
    Ok((written, terse(ack)).into_response())
}
