//! `onset demo`, as the terminal shows it. The browser tests in `web/` look at its dashboard.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::process::{Command, Stdio};

use tempfile::TempDir;

use crate::server::onset;

#[test]
fn it_prints_its_address_and_an_alarm_and_leaves_nothing_behind() {
    let temporary = TempDir::new().unwrap();
    let mut command = onset();
    command.args(["demo", "--listen", "127.0.0.1:0"]).env("TMPDIR", temporary.path()).current_dir(&temporary);
    let mut demo = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut lines = BufReader::new(demo.stdout.take().unwrap()).lines().map(Result::unwrap);
    let [address, alarm, link] =
        ["The dashboard is at ", "ALARM ", "  see "].map(|start| lines.find(|line| line.starts_with(start)));
    assert!(Command::new("sh").args(["-c", &format!("kill {}", demo.id())]).status().unwrap().success());
    assert!(demo.wait().unwrap().success());

    let url = address.unwrap().rsplit(' ').next().unwrap().to_owned();
    assert!(alarm.unwrap().contains("cooling-loop-1"));
    assert!(link.unwrap().ends_with(&format!(" {url}#/alarms/cooling-loop-1")));
    assert_eq!(temporary.path().read_dir().unwrap().count(), 0);
}

#[test]
fn with_its_port_taken_it_says_what_to_do() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let output = onset().args(["demo", "--listen", &taken.local_addr().unwrap().to_string()]).output().unwrap();
    let message = String::from_utf8(output.stderr).unwrap();
    assert!(!output.status.success() && message.contains("onset demo --listen 127.0.0.1:0"), "{message}");
}
