//! Bytes to observations.
//!
//! Each wire format has a `parse` that makes a [`Batch`](crate::observation::Batch) of one body. A bad reading
//! becomes a rejection in the batch, beside the good ones. An [`Error`] means that nothing can be taken.

mod error;
pub mod file;
pub mod influx;
pub mod json;
mod limits;
pub mod mqtt;
mod numbers;
pub mod proto;
pub mod protobuf;
pub mod remote_write;
mod stamp;
mod table;
#[cfg(test)]
mod testing;

pub use error::Error;
pub use limits::MAX_NAME_BYTES;
