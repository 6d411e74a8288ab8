//! Chooses where the bans and freezes of attached boards are backed up.

use std::sync::Arc;

use anyhow::Context;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::stores::Stores;
use crate::{
    board::Definition,
    cli::{
        config::{Config, LedgerPlace},
        leaderboards::Leaderboards,
    },
    leaderboard::moderation::{BackupDuty, OverrideStore, OverridesBackup},
};

pub async fn start_overrides(
    config: &Config,
    stores: &Stores,
    leaderboards: &Leaderboards,
) -> anyhow::Result<Arc<OverrideStore>> {
    let publishes_attached =
        config.is_publisher && !config.boards.iter().all(Definition::has_ledger);
    let duty = match (publishes_attached, &config.redis) {
        (false, _) => BackupDuty::OwnRulings,
        (true, Some(_)) => BackupDuty::AllRulings,
        (true, None) => BackupDuty::OnlyCopy,
    };
    // Without Redis there is only one process, so its bans and freezes go in its data folder even
    // if its ledger is in PostgreSQL.
    let backup = match (&config.ledger, &config.redis) {
        (LedgerPlace::Postgres(_), Some(_)) => {
            OverridesBackup::in_ledger(leaderboards.ledger.clone(), &config.key_prefix)
        }
        _ => OverridesBackup::in_file(config.data.join(file_name(config))),
    };
    OverrideStore::start(stores.log.clone(), stores.control.clone(), backup, duty)
        .await
        .context("the bans and freezes of attached boards")
}

/// Fleets that share a folder are told apart by their `key_prefix`, as they are in Redis.
fn file_name(config: &Config) -> String {
    if config.redis.is_none() || config.key_prefix == "grandstand:" {
        return "orders.json".to_owned();
    }
    format!(
        "orders-{}.json",
        utf8_percent_encode(&config.key_prefix, NON_ALPHANUMERIC)
    )
}
