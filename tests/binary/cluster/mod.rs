//! Several instances on the real NATS server.

mod access;
mod failover;
pub mod fleet;
mod load;
pub mod nats;
mod one_service;
mod restore;
mod room;
mod stores;
mod uncertainty;
mod wire;
