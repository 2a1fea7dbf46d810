//! One reading in, one log-likelihood ratio out. Knows nothing of graphs.

pub mod learned;
