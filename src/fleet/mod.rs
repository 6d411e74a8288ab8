//! Which boards exist, which processes are up, and the canary that checks the whole path.

pub mod announcement;
pub mod canary;
pub mod catalog;
pub mod directory;
mod report;
pub mod shed_level;
pub mod status;

pub use report::Report;
