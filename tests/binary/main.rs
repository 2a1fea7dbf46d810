//! Tests of the real binary. They are one program, so that they link once.

#![cfg(feature = "cli")]

mod plant;
mod server;
mod service;
