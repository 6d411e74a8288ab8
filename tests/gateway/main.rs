//! The gateway and its publishers behind real sockets, on a board that each test controls.

#[path = "../common/mod.rs"]
mod common;
mod compression;
mod conformance;
mod http;
mod lag;
mod stream;
mod support;
