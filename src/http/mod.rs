//! The HTTP and WebSocket API. It turns requests into calls on the service, and holds no state of its own.

mod alarms;
mod body;
mod doors;
mod error;
mod events;
mod health;
mod influx;
mod listener;
mod networks;
mod observations;
mod remote_write;
mod session;
mod socket;
mod stream;

use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::DefaultBodyLimit;
use axum::http::header::{CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use axum::http::{HeaderMap, HeaderValue, Method, Request, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use hyper::body::Incoming;
use serde::de::IntoDeserializer;
use serde::{Deserialize, Deserializer};
use tokio_util::sync::CancellationToken;
use tower::ServiceExt;

pub use listener::{listen, load_tls, tls_provider};

use self::body::Bodies;
use self::doors::Doors;
use self::error::Result;
use self::listener::Seat;
use crate::config::{Config, Limits};
use crate::service::Service;

/// What handlers share.
pub struct App {
    service: Arc<Service>,
    limits: Limits,
    bodies: Bodies,
    tls: bool,
    shutdown: CancellationToken,
}

/// The routes, behind their doors.
pub struct Site {
    app: Arc<App>,
    doors: Doors,
    routes: Router,
}

fn routes() -> Router<Arc<App>> {
    Router::new()
        .route("/v1/networks", get(networks::list))
        .route("/v1/networks/{name}", get(networks::status).put(networks::define).delete(networks::delete))
        .route("/v1/networks/{name}/definition", get(networks::definition))
        .route("/v1/networks/{name}/nodes", get(networks::nodes))
        .route("/v1/networks/{name}/neighbourhood", get(networks::neighbourhood))
        .route("/v1/networks/{name}/posterior", get(networks::posterior))
        .route("/v1/networks/{name}/history", get(networks::history))
        .route("/v1/networks/{name}/mute", post(networks::mute))
        .route("/v1/networks/{name}/observations", post(observations::post))
        .route("/v1/networks/{name}/stream", get(stream::open))
        .route("/v1/alarms", get(alarms::list))
        .route("/v1/alarms/{id}", get(alarms::show))
        .route("/v1/alarms/{id}/excerpt", get(alarms::excerpt))
        .route("/v1/alarms/{id}/close", post(alarms::close))
        .route("/v1/events", get(events::subscribe))
        .route("/v1/session", get(session::show).post(session::sign_in).delete(session::sign_out))
        .route("/api/v1/write", post(remote_write::post))
        .route("/query", post(influx::query))
        .route("/ping", get(health::ping))
        .route("/healthz", get(health::alive))
        .route("/readyz", get(health::ready))
        .route("/metrics", get(health::metrics))
}

/// Everything else needs a caller.
fn is_public(path: &str) -> bool {
    matches!(path, "/healthz" | "/readyz" | "/ping")
}

impl Site {
    pub fn new(service: Arc<Service>, config: &Config, tls: bool, shutdown: CancellationToken) -> Arc<Self> {
        let app = Arc::new(App { service, limits: config.limits, bodies: Bodies::new(&config.limits), tls, shutdown });
        // Bodies are bounded before they reach the router.
        let routes = routes().layer(DefaultBodyLimit::disable()).with_state(app.clone());
        Arc::new(Self { app, doors: Doors::new(config.tokens.clone()), routes })
    }

    async fn answer(&self, request: Request<Incoming>, seat: &Seat) -> Response {
        let response = self.dispatch(request, seat).await.unwrap_or_else(IntoResponse::into_response);
        match response.status() {
            StatusCode::BAD_REQUEST => self.app.service.metrics().refused("invalid"),
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => self.app.service.metrics().refused("unauthorized"),
            StatusCode::PAYLOAD_TOO_LARGE => self.app.service.metrics().refused("too_large"),
            StatusCode::SERVICE_UNAVAILABLE => self.app.service.metrics().refused("unavailable"),
            _ => {}
        }
        response
    }

    async fn dispatch(&self, request: Request<Incoming>, seat: &Seat) -> Result<Response> {
        let (mut parts, body) = request.into_parts();
        if is_public(parts.uri.path()) {
            return Ok(self.route(Request::from_parts(parts, Body::empty())).await);
        }
        let caller = match self.doors.admit(&parts.headers) {
            Ok(caller) => caller,
            Err(refusal) => {
                body::discard(&parts.headers, body).await;
                return Err(refusal);
            }
        };
        let (body, _lease) = self.app.bodies.read(&parts.headers, body).await?;
        // Senders of one reading a request come this way, and the router would cost them as much as the reading.
        if parts.method == Method::POST && matches!(parts.uri.path(), "/write" | "/api/v2/write") {
            return influx::write(&self.app, &caller, parts, body).await;
        }
        parts.extensions.insert(caller);
        parts.extensions.insert(seat.clone());
        Ok(self.route(Request::from_parts(parts, body.into())).await)
    }

    async fn route(&self, request: Request<Body>) -> Response {
        let Ok(response) = Box::pin(self.routes.clone().oneshot(request)).await;
        let mut response = error::as_json(response).await;
        response.headers_mut().insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
        response
    }
}

/// JSON that a network's owner has written already.
fn json(text: String) -> Response {
    ([(CONTENT_TYPE, HeaderValue::from_static("application/json"))], text).into_response()
}

/// Whether a header such as `Content-Type` names a format, under any of the spellings in use.
fn names(headers: &HeaderMap, header: axum::http::HeaderName, format: &str) -> bool {
    headers
        .get(header)
        .and_then(|value| value.to_str().ok())
        .is_some_and(|value| value.to_ascii_lowercase().contains(format))
}

/// Reads `?state=` as if it were left out.
fn unless_empty<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    parameter: D,
) -> std::result::Result<Option<T>, D::Error> {
    let text = String::deserialize(parameter)?;
    (!text.is_empty()).then(|| T::deserialize(text.into_deserializer())).transpose()
}
