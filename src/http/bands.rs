//! Sensors' bands for Prometheus to scrape, under the labels of the sensors' own series.

use std::fmt::Write;

use axum::extract::Query as Params;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use serde::Deserialize;
use utoipa::IntoParams;

use super::error::{Error, Result};
use super::networks::{Pairs, Target, values};
use super::openapi::NetworkName;
use crate::config::Scope;
use crate::detector::view::{Band, Bands, LabelledBand};
use crate::formats::prometheus::with_users;
use crate::service::Query;

const DEFAULT_SENSORS: usize = 1000;
const MAX_SENSORS: usize = 10_000;
/// Each is tried on every sensor, while the network's readings wait.
const MAX_PATTERNS: usize = 32;

/// Each metric's name after `onset_band_`, its help, and its value.
type Metric = (&'static str, &'static str, fn(&Band) -> Option<f64>);
const METRICS: [Metric; 5] = [
    ("value", "The newest reading, or a counter's rate per second.", |band| band.value),
    ("expected", "The middle of the normal band.", |band| band.normal.map(|[low, high]| low.midpoint(high))),
    ("low", "The lowest of most normal readings.", |band| band.normal.map(|[low, _]| low)),
    ("high", "The highest of most normal readings.", |band| band.normal.map(|[_, high]| high)),
    ("score", "The probability that the sensor has changed, which is 1 under an open alarm.", |band| Some(band.score)),
];

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Bound {
    /// Of sensors: 1,000 by default, and 10,000 at most.
    limit: Option<usize>,
}

/// Sensors' values, normal bands and scores, for Prometheus to scrape with `honor_labels`.
#[utoipa::path(
    get, path = "/v1/networks/{name}/bands", operation_id = "get_bands", tag = "networks", security(("token" = ["read"])),
    params(
        NetworkName, Bound,
        ("sensors" = Option<Vec<String>>, Query, description = "Patterns for names, with `*` and `?`. By default, all"),
    ),
    responses((status = 200, body = String, description = "In Prometheus's text format")),
)]
pub async fn scrape(target: Target, Params(pairs): Params<Pairs>, bound: Params<Bound>) -> Result<impl IntoResponse> {
    target.require(Scope::Read)?;
    let (patterns, limit) = (values(&pairs, "sensors"), bound.limit.unwrap_or(DEFAULT_SENSORS).min(MAX_SENSORS));
    if patterns.len() > MAX_PATTERNS {
        return Err(Error::invalid(format!("there are {} patterns, must be {MAX_PATTERNS} at most", patterns.len())));
    }
    let Target { app, name, .. } = target;
    let json = app.service.read(&name, Query::Bands { patterns, limit }).await?;
    let text = app.bodies.compute(json.len(), move || {
        let bands =
            serde_json::from_str(&json).map_err(|error| Error::new(StatusCode::INTERNAL_SERVER_ERROR, error))?;
        Ok(exposition(&name, &bands))
    });
    Ok(([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text.await?))
}

fn exposition(network: &str, Bands { bands, omitted }: &Bands) -> String {
    let (mut text, labels): (_, Vec<_>) = (String::new(), bands.iter().map(|band| labels(network, band)).collect());
    let mut family = |name: &str, help: &str, samples: &mut dyn Iterator<Item = (&str, f64)>| {
        _ = writeln!(text, "# HELP onset_band_{name} {help}\n# TYPE onset_band_{name} gauge");
        samples.for_each(|(labels, value)| _ = writeln!(text, "onset_band_{name}{{{labels}}} {value:?}"));
    };
    for (name, help, value) in METRICS {
        family(
            name,
            help,
            &mut labels.iter().zip(bands).filter_map(|(labels, one)| Some((&**labels, value(&one.band)?))),
        );
    }
    let help = "How many more sensors were chosen than the limit allows.";
    family("omitted_sensors", help, &mut [(&*format!("network=\"{network}\""), *omitted as f64)].into_iter());
    text
}

/// The sensor's own, spelled as Prometheus needs them, and those that say which sensor it is.
fn labels(network: &str, LabelledBand { sensor, labels, .. }: &LabelledBand) -> String {
    let all = with_users([("network".into(), network.into()), ("sensor".into(), sensor.clone())].into(), labels);
    let escaped = |value: &str| value.replace('\\', r"\\").replace('"', r#"\""#).replace('\n', r"\n");
    all.iter().map(|(key, value)| format!("{key}=\"{}\"", escaped(value))).collect::<Vec<_>>().join(",")
}
