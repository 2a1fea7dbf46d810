//! Reads what onset 0.1 stored, and converts it. Nothing here writes that format.

mod alarm;

pub(super) use alarm::Alarm;

pub const FORMAT: u32 = 1;
/// Brings SQLite's tables up to date. Their rows are converted as they are read.
pub(super) const UPGRADE_TABLES: &str = include_str!("upgrade.sql");
