//! A view is one way of watching a board. All of its viewers get the same updates, each encoded once.
//!
//! A view moves on only when its last update has been offered to everyone, so an overloaded gateway sends fewer,
//! merged diffs and never builds a backlog.

mod key;
mod projection;
mod views;

pub use key::{Pool, ViewKey};
pub use projection::Projection;
pub use views::Views;
