//! Listeners, TLS and HTTP connections.

pub(crate) mod connection;
pub(crate) mod conversations;
mod listener;
mod proxy_protocol;
mod record_tracker;
mod socket;
mod tls;

pub use listener::{Site, bind};
pub use proxy_protocol::Preamble;
pub use tls::Certificates;
