//! Reads what onset 0.1 stored, and converts it. Nothing here writes that format.
//!
//! Most of it is postcard, which names no fields, so the types here repeat the old ones field for field. A snapshot
//! becomes facts, from which the detector builds new models, and the log after it is replayed into those.

mod alarm;
mod log;
mod sensor;
mod slots;
mod snapshot;

pub(super) use alarm::Alarm;
pub use log::Conversion;
pub use snapshot::{is_snapshot, load};

use super::Error;

pub const FORMAT: u32 = 1;
/// Brings SQLite's tables up to date. Their rows are converted as they are read.
pub(super) const UPGRADE_TABLES: &str = include_str!("upgrade.sql");

fn unreadable(cause: impl std::fmt::Display) -> Error {
    Error::Unreadable(format!("a record of format {FORMAT}: {cause}"))
}
