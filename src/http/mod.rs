//! The HTTP and WebSocket API. It turns requests into calls on the service.

mod alarms;
mod bands;
mod body;
mod connection;
mod dashboard;
mod doors;
mod error;
mod events;
mod health;
mod incidents;
mod influx;
mod listener;
mod networks;
mod observations;
mod openapi;
mod otlp;
mod remote_write;
mod session;
mod socket;
mod stream;

use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::{DefaultBodyLimit, Query as Params};
use axum::http::header::{CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue, Method, Request, StatusCode};
use axum::response::{IntoResponse, Response};
use hyper::body::Incoming;
use serde::de::{DeserializeOwned, IntoDeserializer};
use serde::{Deserialize, Deserializer};
use tokio_util::sync::CancellationToken;
use tower::ServiceExt;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

pub use listener::{listen, load_tls};

use self::body::Bodies;
use self::connection::Seat;
use self::doors::Doors;
use self::error::{Error, Result};
use crate::config::{Config, Limits};
use crate::formats;
use crate::service::Service;

/// What handlers share.
pub struct App {
    service: Arc<Service>,
    limits: Limits,
    bodies: Bodies,
    /// What the protocols need remembered between requests.
    remote_writers: Arc<formats::remote_write::Senders>,
    otlp_streams: Arc<formats::otlp::Streams>,
    tls: bool,
    shutdown: CancellationToken,
}

/// The routes, behind their doors.
pub struct Site {
    app: Arc<App>,
    doors: Doors,
    routes: Router,
}

/// Each handler's attribute gives its method and path, to the router and to the OpenAPI document alike.
fn routes() -> OpenApiRouter<Arc<App>> {
    OpenApiRouter::new()
        .routes(routes!(networks::list))
        .routes(routes!(networks::status, networks::define, networks::delete))
        .routes(routes!(networks::definition))
        .routes(routes!(networks::nodes))
        .routes(routes!(networks::neighbourhood))
        .routes(routes!(networks::posterior))
        .routes(routes!(networks::history))
        .routes(routes!(bands::scrape))
        .routes(routes!(networks::mute))
        .routes(routes!(networks::unmute))
        .routes(routes!(observations::post))
        .routes(routes!(stream::open))
        .routes(routes!(alarms::list))
        .routes(routes!(alarms::show))
        .routes(routes!(alarms::excerpt))
        .routes(routes!(alarms::close))
        .routes(routes!(incidents::list))
        .routes(routes!(incidents::show))
        .routes(routes!(incidents::acknowledge))
        .routes(routes!(incidents::close))
        .routes(routes!(incidents::expect, incidents::unexpect))
        .routes(routes!(incidents::expectations))
        .routes(routes!(incidents::annotations, incidents::annotate))
        .routes(routes!(events::subscribe))
        .routes(routes!(session::show, session::sign_in, session::sign_out))
        .routes(routes!(remote_write::post))
        .routes(routes!(otlp::post))
        .routes(routes!(influx::v1))
        .routes(routes!(influx::v2))
        .routes(routes!(influx::v3))
        .routes(routes!(influx::query))
        .routes(routes!(influx::ping))
        .routes(routes!(influx::health))
        .routes(routes!(health::alive))
        .routes(routes!(health::ready))
        .routes(routes!(health::metrics))
        .routes(routes!(openapi::serve))
        .routes(routes!(dashboard::page))
}

/// Everything else needs a caller.
fn is_public(path: &str) -> bool {
    matches!(path, "/healthz" | "/readyz" | "/ping" | "/health") || dashboard::serves(path)
}

impl Site {
    pub fn new(service: Arc<Service>, config: &Config, tls: bool, shutdown: CancellationToken) -> Arc<Self> {
        let (remote_writers, otlp_streams) = Default::default();
        let app = Arc::new(App {
            service,
            limits: config.limits,
            bodies: Bodies::new(&config.limits),
            remote_writers,
            otlp_streams,
            tls,
            shutdown,
        });
        let routes = Router::from(routes()).merge(dashboard::files());
        // Bodies are bounded before they reach the router.
        let routes = routes.layer(DefaultBodyLimit::disable()).with_state(app.clone());
        Arc::new(Self { app, doors: Doors::new(config.tokens.clone()), routes })
    }

    async fn answer(&self, request: Request<Incoming>, seat: &Seat) -> Response {
        // Each protocol's clients look for the cause in their own place.
        let refusal: fn(Error) -> Response = match request.uri().path() {
            otlp::PATH => otlp::refusal(request.headers()),
            path if influx::is_write(path) => influx::refusal,
            _ => IntoResponse::into_response,
        };
        let mut response = self.dispatch(request, seat).await.unwrap_or_else(refusal);
        match response.status() {
            StatusCode::BAD_REQUEST => self.app.service.metrics().refused("invalid"),
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => self.app.service.metrics().refused("unauthorized"),
            StatusCode::PAYLOAD_TOO_LARGE => self.app.service.metrics().refused("too_large"),
            StatusCode::SERVICE_UNAVAILABLE => self.app.service.metrics().refused("unavailable"),
            _ => {}
        }
        if response.status() != StatusCode::NO_CONTENT {
            response.headers_mut().insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
        }
        response
    }

    async fn dispatch(&self, request: Request<Incoming>, seat: &Seat) -> Result<Response> {
        let (mut parts, body) = request.into_parts();
        if is_public(parts.uri.path()) {
            return Ok(self.route(Request::from_parts(parts, Body::empty())).await);
        }
        let caller = match seat.check().and_then(|()| self.doors.admit(&parts.headers)) {
            Ok(caller) => caller,
            Err(refusal) => {
                self.app.bodies.discard(&parts.headers, body).await;
                return Err(refusal);
            }
        };
        let body = self.app.bodies.read(&parts.headers, body).await?;
        // Senders of one reading a request come this way, and the router would cost them as much as the reading.
        if parts.method == Method::POST {
            match parts.uri.path() {
                path if influx::is_write(path) => return influx::write(&self.app, &caller, &parts, body).await,
                otlp::PATH => return otlp::write(&self.app, &caller, &parts, body).await,
                "/api/v1/write" => return remote_write::write(&self.app, &caller, &parts, body).await,
                path if let Some(network) = observations::plain_network(path) => {
                    return observations::write(&self.app, &caller, network, &parts, body).await;
                }
                _ => {}
            }
        }
        parts.extensions.insert(caller);
        parts.extensions.insert(seat.clone());
        // The answer to a write is no larger than its request, and what it has done must be told.
        let reads = parts.method == Method::GET;
        let answer = self.route(Request::from_parts(parts, body.into())).await;
        if reads { self.app.bodies.charge(answer) } else { Ok(answer) }
    }

    async fn route(&self, request: Request<Body>) -> Response {
        let Ok(response) = Box::pin(self.routes.clone().oneshot(request)).await;
        error::as_json(response).await
    }
}

/// JSON that a network's owner has written already.
fn json(text: String) -> Response {
    ([(CONTENT_TYPE, HeaderValue::from_static("application/json"))], text).into_response()
}

/// Whether a header such as `Content-Type` names a format, under any of the spellings in use.
fn names(headers: &HeaderMap, header: axum::http::HeaderName, format: &str) -> bool {
    let is_format = |word: &[u8]| word.eq_ignore_ascii_case(format.as_bytes());
    headers.get(header).is_some_and(|value| value.as_bytes().windows(format.len()).any(is_format))
}

/// A request's query, for the doors that bypass the router and its extractors.
fn parameters<T: DeserializeOwned>(parts: &Parts) -> Result<T> {
    let Params(parameters) = Params::try_from_uri(&parts.uri).map_err(|refusal| Error::invalid(refusal.body_text()))?;
    Ok(parameters)
}

/// Reads `?state=` as if it were left out.
fn unless_empty<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    parameter: D,
) -> std::result::Result<Option<T>, D::Error> {
    let text = String::deserialize(parameter)?;
    (!text.is_empty()).then(|| T::deserialize(text.into_deserializer())).transpose()
}
