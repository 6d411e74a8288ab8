//! Which boards exist, which processes are up, and the canary that checks the whole path.

pub mod canary;
pub mod catalog;
pub mod directory;
mod report;

pub use report::Report;
