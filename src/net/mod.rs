//! Listeners, TLS and HTTP connections. It knows no routes: `api` supplies them.

mod certificates;
mod connection;
mod handlers;
mod http_connections;
mod lazy_socket;
mod listener;
mod peer;
mod proxy_protocol;
mod record_tracker;
mod response;

pub use certificates::Certificates;
pub use handlers::{FastPath, Handlers};
pub use http_connections::{Activity, ConnectionHandle};
pub use listener::{Site, bind};
pub use peer::{Handover, Origin, Peer};
pub use proxy_protocol::ProxyHeader;
pub use response::KeptUntilSent;
