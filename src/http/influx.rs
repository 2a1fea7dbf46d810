//! InfluxDB's write routes, v1 and v2.

use std::borrow::Cow;

use axum::http::request::Parts;
use axum::response::Response;
use axum::{Extension, Json};
use bytes::Bytes;
use serde::Deserialize;
use serde_json::{Value, json};

use super::App;
use super::doors::Caller;
use super::error::{Error, Result};
use super::observations::{ingest, terse};
use crate::config::Scope;
use crate::formats::influx::{self, Precision};
use crate::service::Intake;

#[derive(Deserialize)]
struct Params<'a> {
    #[serde(borrow, alias = "bucket")]
    db: Option<Cow<'a, str>>,
    precision: Option<String>,
}

pub async fn write(app: &App, caller: &Caller, parts: Parts, body: Bytes) -> Result<Response> {
    let params: Params = serde_urlencoded::from_str(parts.uri.query().unwrap_or_default()).map_err(Error::invalid)?;
    let database = params.db.ok_or_else(|| Error::invalid("name the network with ?db= or ?bucket="))?;
    // A v2 client writes to a v1 database as "database/retention policy".
    let network = database.split_once('/').map_or(&*database, |(name, _)| name);
    caller.require_on(Scope::Ingest, network)?;
    let precision = params.precision.filter(|text| !text.is_empty());
    let precision = precision.map_or(Ok(Precision::default()), |text| text.parse()).map_err(Error::invalid)?;
    let batch = app.bodies.parse(&parts.headers, body, move |body| Ok(influx::parse(body, precision)?)).await?;
    Ok(terse(ingest(app, network, batch, Intake::default()).await?))
}

/// Telegraf starts with `CREATE DATABASE`. A network is made by its first write, so there is nothing to do.
pub async fn query(Extension(caller): Extension<Caller>, parts: Parts, form: Bytes) -> Result<Json<Value>> {
    #[derive(Deserialize)]
    struct Statement {
        q: String,
    }
    caller.require(Scope::Ingest)?;
    let places = [&form[..], parts.uri.query().unwrap_or_default().as_bytes()];
    match places.into_iter().find_map(|place| serde_urlencoded::from_bytes(place).ok()) {
        Some(Statement { q }) if q.trim_start().to_ascii_uppercase().starts_with("CREATE DATABASE") => {
            Ok(Json(json!({"results": [{"statement_id": 0}]})))
        }
        _ => Err(Error::invalid("q must be CREATE DATABASE: onset answers no other InfluxQL")),
    }
}
