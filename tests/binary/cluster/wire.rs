//! A TCP proxy between one instance and NATS, which a test can cut.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex, Weak};
use std::thread;

use crate::server::eventually;

pub struct Wire {
    port: u16,
    shared: Arc<Shared>,
}

type Shared = (Mutex<State>, Condvar);

#[derive(Default)]
struct State {
    /// Nothing passes, and nothing is lost: it all arrives once the wire is mended.
    cut: bool,
    trap: Option<(String, Fate)>,
}

/// Of the first message to NATS that holds some text.
#[derive(Clone, Copy, PartialEq)]
pub enum Fate {
    /// The wire is cut just before it.
    Held,
    /// It arrives, and the connection breaks before the answer.
    Unanswered,
}

impl Wire {
    pub fn to(port: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let wire = Self { port: listener.local_addr().unwrap().port(), shared: Arc::default() };
        let shared = Arc::downgrade(&wire.shared);
        thread::spawn(move || {
            for near in listener.incoming().map_while(Result::ok).take_while(|_| shared.strong_count() > 0) {
                let Ok(far) = TcpStream::connect(("127.0.0.1", port)) else { continue };
                for (from, to) in [(&near, &far), (&far, &near)] {
                    let (from, to, shared) = (from.try_clone().unwrap(), to.try_clone().unwrap(), shared.clone());
                    thread::spawn(move || {
                        carry(&from, &to, &shared);
                        let _ = to.shutdown(Shutdown::Write);
                    });
                }
            }
        });
        wire
    }

    pub fn url(&self) -> String {
        format!("nats://127.0.0.1:{}", self.port)
    }

    pub fn cut(&self) {
        self.shared.0.lock().unwrap().cut = true;
    }

    pub fn mend(&self) {
        self.shared.0.lock().unwrap().cut = false;
        self.shared.1.notify_all();
    }

    pub fn trap(&self, text: &str, fate: Fate) {
        self.shared.0.lock().unwrap().trap = Some((text.into(), fate));
    }

    pub fn wait_until_sprung(&self) {
        eventually("the trap", || self.shared.0.lock().unwrap().trap.is_none().then_some(()));
    }
}

impl Drop for Wire {
    fn drop(&mut self) {
        self.mend();
    }
}

fn carry(mut from: &TcpStream, mut to: &TcpStream, shared: &Weak<Shared>) -> Option<()> {
    let mut buffer = vec![0; 1 << 16];
    to.set_nodelay(true).ok()?;
    loop {
        let count = from.read(&mut buffer).ok().filter(|&count| count > 0)?;
        let (bytes, shared) = (&buffer[..count], shared.upgrade()?);
        let mut state = shared.0.lock().unwrap();
        let fate = state.trap.take_if(|(text, _)| String::from_utf8_lossy(bytes).contains(&**text)).map(|trap| trap.1);
        state.cut |= fate == Some(Fate::Held);
        drop(shared.1.wait_while(state, |state| state.cut));
        if fate == Some(Fate::Unanswered) {
            from.shutdown(Shutdown::Both).ok()?;
        }
        to.write_all(bytes).ok()?;
    }
}
