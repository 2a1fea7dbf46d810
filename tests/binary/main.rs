//! Tests of the real binary. They are one program, so that they link once.

#![cfg(feature = "cli")]

mod peer;
mod plant;
mod server;
mod service;
