//! The messages of `proto/onset/v1/onset.proto`.

#![allow(clippy::large_enum_variant, reason = "generated")]

include!(concat!(env!("OUT_DIR"), "/onset.v1.rs"));
