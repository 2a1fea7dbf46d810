//! InfluxDB's write routes, v1 and v2.

use std::borrow::Cow;
use std::sync::Arc;

use axum::extract::State;
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use bytes::Bytes;
use serde::Deserialize;
use serde_json::{Value, json};
use utoipa::ToSchema;

use super::App;
use super::doors::Caller;
use super::error::{Error, Result};
use super::observations::ingest;
use crate::config::Scope;
use crate::formats::influx::{self, Precision};
use crate::service::{Ack, Intake};

#[derive(Deserialize)]
struct Params<'a> {
    #[serde(borrow, alias = "bucket")]
    db: Option<Cow<'a, str>>,
    precision: Option<String>,
}

#[derive(Deserialize, ToSchema)]
struct Statement {
    #[schema(example = "CREATE DATABASE telegraf")]
    q: String,
}

/// Influx line protocol, as InfluxDB 1 takes it.
#[utoipa::path(
    post, path = "/write", operation_id = "influx_write_v1", tag = "readings", security(("token" = ["ingest"])),
    params(
        ("db" = String, Query, description = "The network", example = "telegraf"),
        ("precision" = Option<String>, Query, description = "`n` (the default), `u`, `ms`, `s`, `m` or `h`"),
    ),
    request_body(content = Option<String>, content_type = "text/plain", example = "pipe,site=north flow=12.1"),
    responses((status = 204, description = "On disk")),
)]
pub async fn v1(State(app): State<Arc<App>>, caller: Extension<Caller>, parts: Parts, body: Bytes) -> Response {
    write(&app, &caller, &parts, body).await
}

/// Influx line protocol, as InfluxDB 2 takes it.
#[utoipa::path(
    post, path = "/api/v2/write", operation_id = "influx_write_v2", tag = "readings", security(("token" = ["ingest"])),
    params(
        ("bucket" = String, Query, description = "The network", example = "telegraf"),
        ("precision" = Option<String>, Query, description = "`ns` (the default), `us`, `ms` or `s`"),
    ),
    request_body(content = Option<String>, content_type = "text/plain", example = "pipe,site=north flow=12.1"),
    responses((status = 204, description = "On disk")),
)]
pub async fn v2(State(app): State<Arc<App>>, caller: Extension<Caller>, parts: Parts, body: Bytes) -> Response {
    write(&app, &caller, &parts, body).await
}

pub async fn write(app: &App, caller: &Caller, parts: &Parts, body: Bytes) -> Response {
    let ack = match take(app, caller, parts, body).await {
        Ok(ack) if ack.error.is_none() => return StatusCode::NO_CONTENT.into_response(),
        Ok(partial) => partial,
        Err(Error { status: StatusCode::BAD_REQUEST, error }) => Ack::refusal(error),
        Err(error) => return error.into_response(),
    };
    // A v1 client shows `error`, and a v2 client these two.
    let mut body = json!(ack);
    (body["code"], body["message"]) = (json!("invalid"), json!(ack.error));
    (StatusCode::BAD_REQUEST, Json(body)).into_response()
}

async fn take(app: &App, caller: &Caller, parts: &Parts, body: Bytes) -> Result<Ack> {
    let params: Params = serde_urlencoded::from_str(parts.uri.query().unwrap_or_default()).map_err(Error::invalid)?;
    let database = params.db.ok_or_else(|| Error::invalid("name the network with ?db= or ?bucket="))?;
    // A v2 client writes to a v1 database as "database/retention policy".
    let network = database.split_once('/').map_or(&*database, |(name, _)| name);
    caller.require_on(Scope::Ingest, network)?;
    let precision = params.precision.map_or(Ok(Precision::default()), |text| text.parse())?;
    let batch = app.bodies.parse(&parts.headers, body, move |body| Ok(influx::parse(body, precision)?)).await?;
    ingest(app, network, batch, Intake::default()).await
}

/// Telegraf starts with `CREATE DATABASE`. A network is made by its first write, so there is nothing to do.
#[utoipa::path(
    post, path = "/query", operation_id = "influx_query", tag = "readings", security(("token" = ["ingest"])),
    request_body(content = inline(Statement), content_type = "application/x-www-form-urlencoded"),
    responses((status = 200, body = Object, description = "An empty result")),
)]
pub async fn query(Extension(caller): Extension<Caller>, parts: Parts, form: Bytes) -> Result<Json<Value>> {
    caller.require(Scope::Ingest)?;
    let places = [&form[..], parts.uri.query().unwrap_or_default().as_bytes()];
    match places.into_iter().find_map(|place| serde_urlencoded::from_bytes(place).ok()) {
        Some(Statement { q }) if q.trim_start().to_ascii_uppercase().starts_with("CREATE DATABASE") => {
            Ok(Json(json!({"results": [{"statement_id": 0}]})))
        }
        _ => Err(Error::invalid("q must be CREATE DATABASE: onset answers no other InfluxQL")),
    }
}
