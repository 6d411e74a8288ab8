//! Boards made from results, on both back ends: SQLite with memory, and real PostgreSQL with real Redis.

mod around;
mod board;
mod certificates;
mod clocks;
#[path = "../common/mod.rs"]
mod common;
mod failures;
mod history;
mod isolation;
mod manual;
mod migration;
mod model;
mod refusals;
mod regions;
mod rulings;
mod seasons;
#[path = "../redis/support/mod.rs"]
#[allow(dead_code, unused_imports)]
mod servers;
mod submit;
mod support;
mod thresholds;
mod tied_rows;
mod tiers;
mod transfer;
mod views;
mod withholding;
