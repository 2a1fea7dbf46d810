//! An HTTP server that records what it is sent, and answers as a test tells it to.

use std::sync::{Arc, Mutex};

use axum::Router;
use axum::http::header::LOCATION;
use axum::http::{HeaderMap, StatusCode, Uri};
use serde_json::Value;
use tokio::runtime::{Builder, Runtime};

use crate::server::eventually;

#[derive(Clone, Debug)]
pub struct Received {
    pub path: String,
    pub headers: HeaderMap,
    pub text: String,
    /// What it was answered.
    pub status: u16,
}

impl Received {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.text).unwrap()
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers[name].to_str().unwrap()
    }
}

pub struct Receiver {
    pub address: String,
    state: Arc<Mutex<(u16, String, Vec<Received>)>>,
    _runtime: Runtime,
}

impl Receiver {
    pub fn start(status: u16) -> Self {
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let (address, state) = (listener.local_addr().unwrap(), Arc::new(Mutex::new((status, String::new(), vec![]))));
        let shared = state.clone();
        let record = async move |uri: Uri, headers: HeaderMap, text: String| {
            let (status, body, received) = &mut *shared.lock().unwrap();
            received.push(Received { path: uri.path().into(), headers, text, status: *status });
            (StatusCode::from_u16(*status).unwrap(), [(LOCATION, "/elsewhere")], body.clone())
        };
        runtime.spawn(axum::serve(listener, Router::new().fallback(record)).into_future());
        Self { address: address.to_string(), state, _runtime: runtime }
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub fn answer(&self, status: u16, body: &str) {
        let mut state = self.state.lock().unwrap();
        (state.0, state.1) = (status, body.into());
    }

    /// All the requests that were answered with `status`, once there are at least `count`.
    pub fn wait_for(&self, count: usize, status: u16) -> Vec<Received> {
        eventually("a request", || {
            let state = self.state.lock().unwrap();
            let answered: Vec<_> = state.2.iter().filter(|request| request.status == status).cloned().collect();
            (answered.len() >= count).then_some(answered)
        })
    }
}
