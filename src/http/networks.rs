//! Defining networks and looking at them.

use std::sync::Arc;

use axum::extract::{FromRequestParts, Path, Query as Params, State};
use axum::http::header::CONTENT_TYPE;
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::doors::Caller;
use super::error::{Error, Result};
use super::{App, json, names};
use crate::config::Scope;
use crate::detector::Entry;
use crate::detector::view::Page;
use crate::network::{Definition, Span};
use crate::observation::Time;
use crate::service::{Query, Request};
use crate::store::now;

const PAGE: usize = 1000;
const MAX_PAGE: usize = 100_000;
/// As many nodes as a drawing can show.
const NEIGHBOURHOOD: usize = 60;

/// The network or alarm that the path names, and who is asking.
pub struct Target {
    pub app: Arc<App>,
    pub caller: Caller,
    pub name: String,
}

impl FromRequestParts<Arc<App>> for Target {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self> {
        let Path(name) = Path::from_request_parts(parts, app).await.map_err(Error::invalid)?;
        let caller = parts.extensions.remove().ok_or_else(|| Error::forbidden("this route is not public"))?;
        Ok(Self { app: app.clone(), caller, name })
    }
}

impl Target {
    pub fn require(&self, scope: Scope) -> Result<()> {
        self.caller.require_on(scope, &self.name)
    }

    async fn read(&self, query: Query) -> Result<Response> {
        self.require(Scope::Read)?;
        Ok(json(self.app.service.read(&self.name, query).await?))
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Paging {
    offset: usize,
    limit: Option<usize>,
    /// Only names that contain this.
    search: String,
    suspects_first: bool,
}

impl From<Paging> for Page {
    fn from(Paging { offset, limit, search, suspects_first }: Paging) -> Self {
        Self { offset, limit: limit.unwrap_or(PAGE).min(MAX_PAGE), search, suspects_first }
    }
}

#[derive(Deserialize)]
pub struct Joint {
    /// Adds the most probable joint states.
    #[serde(default)]
    joint: bool,
}

#[derive(Deserialize)]
pub struct Reach {
    limit: Option<usize>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Mute {
    /// All of them if none is given.
    #[serde(default)]
    nodes: Vec<String>,
    #[serde(rename = "for")]
    span: Span,
}

#[derive(Serialize)]
pub struct Muted {
    until: Time,
}

pub async fn list(State(app): State<Arc<App>>, Extension(caller): Extension<Caller>) -> Result<Response> {
    caller.require(Scope::Read)?;
    let summaries = app.service.summaries().await?.into_iter().filter(|(name, _)| caller.sees(name));
    let summaries: Vec<String> = summaries.map(|(_, summary)| summary).collect();
    Ok(json(format!(r#"{{"networks":[{}]}}"#, summaries.join(","))))
}

pub async fn define(target: Target, headers: HeaderMap, body: Bytes) -> Result<impl IntoResponse> {
    target.require(Scope::Admin)?;
    let (name, toml) = (target.name.clone(), names(&headers, CONTENT_TYPE, "toml"));
    let read = if toml { Definition::read_toml } else { Definition::read_json };
    let parse = move |body: &[u8]| {
        let text = str::from_utf8(body).map_err(|error| Error::invalid(format!("the body is not text: {error}")))?;
        read(text, Some(&name)).map_err(Error::invalid)
    };
    let definition = target.app.bodies.parse(&headers, body, parse).await?;
    let created = target.app.service.define(definition).await?.created;
    let summary = target.app.service.read(&target.name, Query::Summary).await?;
    Ok((if created { StatusCode::CREATED } else { StatusCode::OK }, json(summary)))
}

pub async fn delete(target: Target) -> Result<StatusCode> {
    target.require(Scope::Admin)?;
    target.app.service.call(&target.name, Request::Delete).await?;
    Ok(StatusCode::NO_CONTENT)
}

pub async fn mute(target: Target, headers: HeaderMap, body: Bytes) -> Result<Json<Muted>> {
    target.require(Scope::Admin)?;
    let parse = |body: &[u8]| {
        serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_slice(body)).map_err(Error::invalid)
    };
    let Mute { nodes, span } = target.app.bodies.parse(&headers, body, parse).await?;
    let at = now();
    let until = at.plus(span.0);
    target.app.service.apply(&target.name, Entry::Mute { nodes, until, at }).await?;
    Ok(Json(Muted { until }))
}

pub async fn status(target: Target, Params(paging): Params<Paging>) -> Result<Response> {
    target.read(Query::Status(paging.into())).await
}

pub async fn definition(target: Target) -> Result<Response> {
    target.read(Query::Definition).await
}

pub async fn nodes(target: Target, Params(paging): Params<Paging>) -> Result<Response> {
    target.read(Query::Nodes(paging.into())).await
}

pub async fn posterior(target: Target, Params(paging): Params<Paging>, joint: Params<Joint>) -> Result<Response> {
    target.read(Query::Posterior { page: paging.into(), joint: joint.joint }).await
}

pub async fn neighbourhood(target: Target, Params(pairs): Params<Pairs>, reach: Params<Reach>) -> Result<Response> {
    let limit = reach.limit.unwrap_or(NEIGHBOURHOOD).min(PAGE);
    target.read(Query::Neighbourhood { nodes: values(&pairs, "node"), limit }).await
}

pub async fn history(target: Target, Params(pairs): Params<Pairs>) -> Result<Response> {
    target.read(Query::History { sensors: values(&pairs, "sensor"), node: values(&pairs, "node").pop() }).await
}

/// Names can hold commas, so a list repeats its parameter.
type Pairs = Vec<(String, String)>;

fn values(pairs: &Pairs, key: &str) -> Vec<String> {
    pairs.iter().filter(|(name, _)| name == key).map(|(_, value)| value.clone()).collect()
}
