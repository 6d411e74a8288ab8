//! From the frame log to the viewers: a feed for each board, a view for each way of watching it, and the fan-out.
//!
//! A gateway keeps nothing that it cannot read again, so any gateway can serve any viewer.

mod address_usage;
mod admission;
pub mod around;
mod board;
pub mod clock;
mod eviction;
mod fanout;
mod feed;
mod join;
mod limits;
pub mod platform;
mod read_cache;
mod reads;
mod recent_players;
mod refusal;
mod service;
mod shed;
mod store_clock;
mod timeline;
mod tracker_task;
mod view;
mod view_options;
pub mod wire;

pub use admission::{Admission, Caller, GatewayStatus};
pub use fanout::{NewViewer, Subscription};
pub use limits::{Limits, Timeouts};
pub use reads::{Excerpt, PlayerPosition};
pub use refusal::{Busy, Refusal};
pub use service::{Gateway, Target};
pub use shed::{AutomaticLevel, HIGHEST_LEVEL, Levels, Load, SAMPLE_EVERY};
pub use timeline::Moment;
pub use view::Projection;
pub use view_options::ViewOptions;
