//! The example clients do what they say.

use std::process::Command;

use crate::peer::installed;
use crate::server::Setup;

#[test]
fn the_shell_and_python_examples_raise_an_alarm() {
    if !installed(&["curl", "python3"]) {
        return;
    }
    let server = Setup::new().env("ONSET_TOKEN", "t0ken").start();
    for (program, script) in [("sh", "send.sh"), ("python3", "send.py")] {
        let mut command = Command::new(program);
        command.arg(format!("{}/examples/clients/{script}", env!("CARGO_MANIFEST_DIR")));
        let output = command.env("ONSET_URL", &server.url).env("ONSET_TOKEN", "t0ken").env("no_proxy", "*").output();
        let output = output.unwrap();
        assert!(String::from_utf8_lossy(&output.stdout).contains("pump/flow fell from 1"), "{output:?}");
    }
}
