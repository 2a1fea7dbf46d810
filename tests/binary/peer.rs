//! Other programs, such as Prometheus or mosquitto, started on loopback for one test.

use std::fs::{self, File};
use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU16, Ordering};
use std::{env, thread};

use tempfile::TempDir;

use crate::server::eventually;

/// Whether all of these are installed. If not, the test should return, unless `ONSET_TEST_PEERS=required` fails it.
pub fn installed(programs: &[&str]) -> bool {
    let Some(missing) = programs.iter().find(|program| find(program).is_none()) else { return true };
    assert!(env::var("ONSET_TEST_PEERS").as_deref() != Ok("required"), "{missing} is not installed");
    let test = thread::current();
    // Unlike `eprintln!`, this is not captured.
    let _ = writeln!(std::io::stderr(), "skipping {}: {missing} is not installed", test.name().unwrap_or("a test"));
    false
}

/// Debian keeps some servers in `/usr/sbin`, which only root has on its path.
pub fn find(program: &str) -> Option<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    env::split_paths(&path).chain(["/usr/sbin".into()]).map(|folder| folder.join(program)).find(|file| file.is_file())
}

/// A port for a program that must be told one. It lies below those that the kernel hands out, so that it stays free.
pub fn free_port() -> u16 {
    const FIRST: u16 = 12_000;
    const COUNT: u16 = 20_000;
    static TAKEN: AtomicU16 = AtomicU16::new(0);
    // Each test process starts somewhere else.
    let start = (std::process::id() % 200) as u16 * (COUNT / 200);
    let next = || FIRST + (start + TAKEN.fetch_add(1, Ordering::Relaxed)) % COUNT;
    std::iter::repeat_with(next).find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok()).unwrap()
}

/// Runs in a folder of its own. Killed when dropped.
pub struct Peer {
    pub port: u16,
    program: &'static str,
    args: Vec<String>,
    folder: TempDir,
    child: Option<Child>,
}

impl Peer {
    /// `{port}` in an argument stands for its port.
    pub fn new(program: &'static str, args: &[&str]) -> Self {
        let port = free_port();
        let args = args.iter().map(|arg| arg.replace("{port}", &port.to_string())).collect();
        Self { port, program, args, folder: TempDir::new().unwrap(), child: None }
    }

    /// Puts a file in its folder. `{port}` stands for its port here too.
    pub fn write(&self, name: &str, text: &str) {
        fs::write(self.path(name), text.replace("{port}", &self.port.to_string())).unwrap();
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn url(&self, scheme: &str) -> String {
        format!("{scheme}://127.0.0.1:{}", self.port)
    }

    /// Returns once its port is open. It can be started again after it has been stopped.
    pub fn start(&mut self) {
        let log = File::options().create(true).append(true).open(self.path("log")).unwrap();
        let mut command = Command::new(find(self.program).expect("ask `installed` first"));
        command.args(&self.args).current_dir(&self.folder).stdin(Stdio::null());
        let child = self.child.insert(command.stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap());
        eventually(self.program, || {
            assert_eq!(child.try_wait().unwrap(), None, "{} has exited", self.program);
            TcpStream::connect(("127.0.0.1", self.port)).ok()
        });
    }

    #[allow(dead_code, reason = "the benchmarks use it")]
    pub fn id(&self) -> u32 {
        self.child.as_ref().expect("it is running").id()
    }

    pub fn kill(&mut self) {
        if let Some(mut child) = self.child.take() {
            let _ = child.kill();
            let _ = child.wait();
        }
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.path("log")).unwrap_or_default()
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        self.kill();
        if thread::panicking() {
            eprintln!("the log of {} on port {}:\n{}", self.program, self.port, self.log());
        }
    }
}
