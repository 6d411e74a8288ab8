//! Grandstand pushes a live leaderboard to a very large audience.
//!
//! The supported interfaces are the command line and the HTTP API. This library exists for the load tester and
//! the tests, and changes freely. `docs/architecture.md` shows how the modules fit together.

pub mod api;
pub mod board;
pub mod certificate;
pub mod cli;
pub mod client;
pub mod fleet;
pub mod frame;
pub mod gateway;
pub mod leaderboard;
pub mod metrics;
pub mod net;
pub mod publisher;
pub mod source;
pub mod store;
pub mod tls;
pub mod token;

// Here, so that the benchmark measures what the binary runs. With many boards, glibc's took a third of the CPU.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[cfg(test)]
mod testing;
