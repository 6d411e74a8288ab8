//! Grandstand beside what managed services and poolers really do.

mod authority;
#[path = "../common/mod.rs"]
mod common;
mod pooler;
mod postgres_tls;
mod publication;
mod redis_dialects;
mod redis_limits;
mod redis_tls;
#[path = "../redis/support/mod.rs"]
#[allow(dead_code, unused_imports)]
mod servers;
#[path = "../ledger/support/mod.rs"]
#[allow(dead_code, unused_imports, unused_macros)]
mod support;

use support::*;

/// Starts a process with these roles for the board `g1/m03`, which takes signed results.
fn leaderboard(roles: &str, postgres_url: &str, redis_url: &str) -> Service {
    Service::start(
        &format!("--roles {roles} --postgres {postgres_url} --redis {redis_url} --tick 200ms"),
        &format!("[signing_keys]\nk1 = '{SECRET}'\n[[board]]\nid = 'g1/m03'\nkeep = 'sum'"),
    )
}

/// Opens the ledger at `url` from the command line. `Err` has what the program said as it failed.
fn export(url: &str) -> Result<String, String> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(
        folder.path().join("grandstand.toml"),
        "[[board]]\nid = 'g1/m03'",
    )
    .unwrap();
    said(
        grandstand(&["export", "backup.jsonl", "--postgres", url])
            .current_dir(&folder)
            .output()
            .unwrap(),
    )
}
