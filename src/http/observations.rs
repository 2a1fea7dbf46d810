//! Observations in onset's own formats, and the way in that all formats share.

use axum::Json;
use axum::extract::Query as Params;
use axum::http::header::{ACCEPT, CONTENT_TYPE};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use serde::Deserialize;
use utoipa::IntoParams;

use super::error::{Error, Result};
use super::networks::Target;
use super::openapi::{NetworkName, Observations, Protobuf};
use super::{App, names};
use crate::config::Scope;
use crate::formats::{json, proto, protobuf};
use crate::observation::Batch;
use crate::service::{Ack, Intake};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Options {
    /// A warm start: the sensors learn, and nothing is raised.
    #[serde(default)]
    history: bool,
}

/// Takes observations, and answers once they are on disk. A new name creates a discovering network.
#[utoipa::path(
    post, path = "/v1/networks/{name}/observations", operation_id = "observe", tag = "readings",
    security(("token" = ["ingest"])),
    params(NetworkName, Options),
    request_body(
        content((Observations = "application/json"), (Protobuf = "application/x-protobuf")),
        description = "JSON may also be one observation a line. Protobuf is `onset.v1.Observation` or `Observations`",
    ),
    responses(
        (status = 200, content((Ack = "application/json"), ("application/x-protobuf")), description = "All were good"),
        (status = 400, content((Error = "application/json"), ("application/x-protobuf")),
            description = "Nothing could be read, or else this is an `Ack` too, and the good readings were kept"),
    ),
)]
pub async fn post(target: Target, options: Params<Options>, headers: HeaderMap, body: Bytes) -> Result<Response> {
    target.require(Scope::Ingest)?;
    let binary = names(&headers, CONTENT_TYPE, "protobuf");
    let parse = if binary { protobuf::parse } else { json::parse };
    let batch = target.app.bodies.parse(&headers, body, move |body| Ok(parse(body)?)).await?;
    let ack = ingest(&target.app, &target.name, batch, Intake { history: options.history, detailed: true }).await?;
    let status = if ack.error.is_some() { StatusCode::BAD_REQUEST } else { StatusCode::OK };
    if names(&headers, ACCEPT, "protobuf") || binary && !names(&headers, ACCEPT, "json") {
        let body = as_protobuf(ack);
        return Ok((status, [(CONTENT_TYPE, "application/x-protobuf")], body).into_response());
    }
    Ok((status, Json(ack)).into_response())
}

pub async fn ingest(app: &App, network: &str, batch: Batch, intake: Intake) -> Result<Ack> {
    Ok(app.service.observe(network, vec![batch], intake).await?.pop().unwrap_or_default())
}

/// What senders of other protocols expect: 204, or 400 with JSON for what they must not retry.
pub fn terse(ack: Ack) -> Response {
    match ack.error {
        None => StatusCode::NO_CONTENT.into_response(),
        Some(_) => (StatusCode::BAD_REQUEST, Json(ack)).into_response(),
    }
}

pub fn as_protobuf(Ack { accepted, missing, stale, rejected, nodes, alarms, error }: Ack) -> Vec<u8> {
    let (rejected, alarms) = (rejected.into_iter().map(Into::into).collect(), alarms.iter().map(Into::into).collect());
    let rest = proto::Ack { accepted, missing, stale, rejected, alarms, error, ..Default::default() };
    protobuf::encode_ack(&rest, nodes.iter())
}
