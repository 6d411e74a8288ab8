//! Chooses where the bans and freezes of attached boards are backed up.

use std::sync::Arc;

use anyhow::Context;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::stores::Stores;
use crate::{
    board::Definition,
    cli::{
        books::Books,
        config::{Config, LedgerPlace},
    },
    ingest::{BackupDuty, Controls, OrdersBackup},
};

pub async fn start_controls(
    config: &Config,
    stores: &Stores,
    books: &Books,
) -> anyhow::Result<Arc<Controls>> {
    let publishes_attached =
        config.is_publisher && !config.boards.iter().all(Definition::has_ledger);
    let duty = match (publishes_attached, &config.redis) {
        (false, _) => BackupDuty::OwnOrders,
        (true, Some(_)) => BackupDuty::AllOrders,
        (true, None) => BackupDuty::OnlyCopy,
    };
    // Without Redis there is only one process, so its bans and freezes go in its data folder even
    // if its ledger is in PostgreSQL.
    let backup = match (&config.ledger, &config.redis) {
        (LedgerPlace::Postgres(_), Some(_)) => {
            OrdersBackup::in_ledger(books.ledger.clone(), &config.key_prefix)
        }
        _ => OrdersBackup::in_file(config.data.join(file_name(config))),
    };
    Controls::start(stores.log.clone(), stores.control.clone(), backup, duty)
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
