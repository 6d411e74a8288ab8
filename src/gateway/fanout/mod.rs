//! Writes each update to all of its viewers. A viewer has no task and no buffer, and costs one `send` per update.
//!
//! Once its request has been read, a viewer's socket is *parked*: handed to a *shard*, which is a thread that owns many
//! sockets. A *sweep* is one pass in which a shard offers a view's newest update to each of that view's viewers.

mod audience;
mod mailbox;
mod new_viewer;
mod pace;
mod shard;
mod shards;
mod socket;
mod viewer;

pub use audience::{Audience, Broadcast};
pub use mailbox::{ViewerHandle, ViewerList};
pub use new_viewer::{NewViewer, Subscription};
pub use shards::Fanout;
