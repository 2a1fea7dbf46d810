//! The real binary as a server, and a client for it.

use std::io::{BufRead, BufReader};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use reqwest::Method;
use reqwest::blocking::{Client, RequestBuilder};
use serde_json::Value;
use tempfile::TempDir;
use tungstenite::client::ClientRequestBuilder;
use tungstenite::{Message, WebSocket};

/// Nothing should take this long. It only keeps a broken test from hanging.
pub const PATIENCE: Duration = Duration::from_secs(60);

pub fn onset() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_onset"));
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("ONSET_")) {
        command.env_remove(name);
    }
    command
}

pub fn client() -> reqwest::blocking::ClientBuilder {
    onset::config::tls::provider();
    Client::builder().no_proxy().timeout(PATIENCE)
}

/// Asks until there is an answer.
pub fn eventually<T>(what: &str, mut ask: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(answer) = ask() {
            return answer;
        }
        assert!(start.elapsed() < PATIENCE, "gave up waiting for {what}");
        thread::sleep(Duration::from_millis(20));
    }
}

/// How to start a server. Servers started from one setup share its data directory.
#[derive(Clone)]
pub struct Setup {
    folder: Arc<TempDir>,
    args: Vec<String>,
    env: Vec<(String, String)>,
}

impl Setup {
    pub fn new() -> Self {
        let env = vec![("ONSET_LISTEN".into(), "127.0.0.1:0".into())];
        Self { folder: Arc::new(TempDir::new().unwrap()), args: Vec::new(), env }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn arg(mut self, flag: &str, value: impl AsRef<Path>) -> Self {
        self.args.extend([flag.into(), value.as_ref().to_str().unwrap().into()]);
        self
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.env.push((name.into(), value.into()));
        self
    }

    /// Passes `flag` a new file that holds `text`.
    pub fn file(self, flag: &str, name: &str, text: &str) -> Self {
        let path = self.path(name);
        std::fs::write(&path, text).unwrap();
        self.arg(flag, path)
    }

    pub fn config(self, text: &str) -> Self {
        self.file("--config", "onset.toml", text)
    }

    pub fn command(&self) -> Command {
        let mut command = onset();
        command.arg("serve").arg("--data").arg(self.path("data")).args(&self.args).envs(self.env.clone());
        command
    }

    pub fn start(&self) -> Server {
        self.run(self.command())
    }

    /// Starts a command that serves, and returns once it is ready.
    pub fn run(&self, mut command: Command) -> Server {
        let mut child = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        let (log, (found, address)) = (Arc::new(Mutex::new(String::new())), mpsc::channel());
        let (lines, writer) = (BufReader::new(child.stderr.take().unwrap()).lines(), log.clone());
        thread::spawn(move || {
            for line in lines.map_while(Result::ok) {
                writer.lock().unwrap().push_str(&format!("{line}\n"));
                if let Some((_, url)) = line.split_once("ready at ") {
                    let _ = found.send(url.split(['"', ' ']).next().unwrap().to_owned());
                }
            }
        });
        let client = client().build().unwrap();
        let mut server = Server { child, url: String::new(), token: None, client, log, _setup: self.clone() };
        server.url = address.recv_timeout(PATIENCE).unwrap_or_else(|_| panic!("no server:\n{}", server.log()));
        server
    }

    /// What a server that refuses to start says.
    pub fn refusal(&self) -> String {
        let mut child = self.command().stderr(Stdio::piped()).spawn().unwrap();
        let lines = BufReader::new(child.stderr.take().unwrap()).lines().map_while(Result::ok);
        let said: String = lines.take_while(|line| !line.contains("ready at ")).map(|line| line + "\n").collect();
        // If it did start, it would never exit.
        let _ = child.kill();
        assert_eq!(child.wait().unwrap().code(), Some(1), "it was not refused:\n{said}");
        said
    }
}

/// Killed when dropped.
pub struct Server {
    pub child: Child,
    pub url: String,
    /// Sent with each request.
    pub token: Option<String>,
    pub client: Client,
    log: Arc<Mutex<String>>,
    _setup: Setup,
}

impl Server {
    pub fn address(&self) -> &str {
        self.url.split_once("://").unwrap().1
    }

    pub fn log(&self) -> String {
        self.log.lock().unwrap().clone()
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let request = self.client.request(method, format!("{}{path}", self.url));
        self.token.iter().fold(request, |request, token| request.bearer_auth(token))
    }

    /// The body of an answer that must be 200.
    pub fn get(&self, path: &str) -> Value {
        let (status, body) = answer(self.request(Method::GET, path));
        assert_eq!(status, 200, "{path}: {body}");
        body
    }

    pub fn post(&self, path: &str, body: impl ToString) -> (u16, Value) {
        answer(self.request(Method::POST, path).body(body.to_string()))
    }

    pub fn put(&self, path: &str, body: &Value) -> (u16, Value) {
        answer(self.request(Method::PUT, path).json(body))
    }

    /// The ack of observations that must all be good.
    pub fn observe(&self, network: &str, observations: impl ToString) -> Value {
        let (status, ack) = self.post(&format!("/v1/networks/{network}/observations"), observations);
        assert_eq!(status, 200, "{ack}");
        ack
    }

    /// Newest first.
    pub fn alarms(&self, query: &str) -> Vec<Value> {
        self.get(&format!("/v1/alarms?{query}"))["alarms"].as_array().unwrap().clone()
    }

    pub fn metric(&self, series: &str) -> Option<f64> {
        let text = self.get("/metrics");
        text.as_str()?.lines().find_map(|line| line.strip_prefix(series)?.trim().parse().ok())
    }

    pub fn socket(&self, path: &str) -> Socket {
        let request = ClientRequestBuilder::new(format!("ws://{}{path}", self.address()).parse().unwrap());
        let request =
            self.token.iter().fold(request, |r, token| r.with_header("Authorization", format!("Bearer {token}")));
        let stream = TcpStream::connect(self.address()).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        let config = tungstenite::protocol::WebSocketConfig::default().read_buffer_size(4096);
        Socket(tungstenite::client::client_with_config(request, stream, Some(config)).unwrap().0)
    }

    pub fn signal(&self, name: &str) {
        let script = format!("kill -s {name} {}", self.child.id());
        assert!(Command::new("sh").args(["-c", &script]).status().unwrap().success());
    }

    /// Shuts it down gracefully.
    pub fn stop(mut self) -> ExitStatus {
        self.signal("TERM");
        eventually("the server to exit", || self.child.try_wait().unwrap())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if thread::panicking() {
            eprintln!("the log of {}:\n{}", self.url, self.log());
        }
    }
}

/// The status and the body, which is a string unless it is JSON.
pub fn answer(request: RequestBuilder) -> (u16, Value) {
    let response = request.send().unwrap();
    let (status, text) = (response.status().as_u16(), response.text().unwrap());
    (status, serde_json::from_str(&text).unwrap_or(Value::String(text)))
}

pub struct Socket(pub WebSocket<TcpStream>);

impl Socket {
    pub fn send(&mut self, text: impl ToString) {
        self.0.send(Message::text(text.to_string())).unwrap();
    }

    /// The code with which the server closes it. It must acknowledge nothing first.
    pub fn close_code(&mut self) -> u16 {
        loop {
            match self.0.read().unwrap() {
                Message::Close(frame) => return frame.unwrap().code.into(),
                message => assert!(message.is_ping(), "{message}"),
            }
        }
    }

    /// The next message of this type.
    pub fn next(&mut self, kind: &str) -> Value {
        loop {
            if let Message::Text(text) = self.0.read().unwrap() {
                let message: Value = serde_json::from_str(&text).unwrap();
                if message["type"] == kind {
                    return message;
                }
            }
        }
    }
}
