//! One reading in, one log-likelihood ratio out. Knows nothing of graphs.

mod counter;
mod dating;
mod known;
pub mod learned;
mod limits;
mod season;
mod watcher;

pub use dating::Dating;
pub use known::{Distribution, Known};
pub use limits::Range;
pub use season::Zone;
pub use watcher::{Account, Recipe, Watcher, Weighed};
