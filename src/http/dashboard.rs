//! The dashboard's files, built into the binary. They hold no data, so they are public.

use std::sync::Arc;

use axum::Router;
use axum::http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY};
use axum::http::{StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::routing::get;

use super::App;

/// The page runs only its own files, talks only to its own server, and cannot turn a string into markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

const PAGE: &str = include_str!("../../web/src/index.html");

macro_rules! files {
    ($($name:literal,)*) => { &[$((concat!("/static/", $name), include_str!(concat!("../../web/src/", $name)))),*] };
}

const FILES: &[(&str, &str)] = files![
    "actions.js",
    "api.js",
    "dashboard.css",
    "feed.js",
    "frame.js",
    "graph.css",
    "graph.js",
    "icon.svg",
    "layout.js",
    "main.js",
    "pages/alarms.js",
    "pages/common.js",
    "pages/incident.js",
    "pages/network.js",
    "pages/overview.js",
    "pages/part.js",
    "pages/tables.js",
    "routes.js",
    "shared/alarm.js",
    "shared/axis.js",
    "shared/charts.css",
    "shared/charts.js",
    "shared/dom.js",
    "shared/format.js",
    "shared/page.css",
    "shared/parts.css",
    "shared/parts.js",
    "shared/tracks.js",
    "standing.js",
];

pub fn serves(path: &str) -> bool {
    path == "/" || path.starts_with("/static/")
}

/// The dashboard. Its scripts and styles are under `/static/`.
#[utoipa::path(
    get, path = "/", operation_id = "dashboard", tag = "server",
    responses((status = 200, body = String, content_type = "text/html", description = "The page")),
)]
pub async fn page() -> Response {
    answer("text/html; charset=utf-8", PAGE)
}

/// No part of the API, and OpenAPI has no way to write a path of any depth.
pub fn files() -> Router<Arc<App>> {
    Router::new().route("/static/{*path}", get(file))
}

async fn file(uri: Uri) -> Response {
    let Some((path, text)) = FILES.iter().find(|(path, _)| *path == uri.path()) else {
        return StatusCode::NOT_FOUND.into_response();
    };
    let kind = match path.rsplit('.').next() {
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    answer(kind, text)
}

/// The files are small, and a cache could mix those of two versions after an upgrade.
fn answer(kind: &'static str, text: &'static str) -> Response {
    let headers = [
        (CONTENT_TYPE, kind),
        (CONTENT_SECURITY_POLICY, POLICY),
        (CACHE_CONTROL, "no-cache"),
        (REFERRER_POLICY, "same-origin"),
    ];
    (headers, text).into_response()
}
