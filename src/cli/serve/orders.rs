//! Chooses where the bans and freezes of attached boards are backed up.

use std::sync::Arc;

use anyhow::Context;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use crate::{
    cli::{
        books::Books,
        config::{BoardConfig, Config, LedgerPlace},
    },
    ingest::{BackupDuty, Controls, OrdersBackup},
    store::{control::ControlStore, frame_log::FrameLog},
};

pub async fn start_controls(
    config: &Config,
    log: &Arc<dyn FrameLog>,
    control: &Arc<dyn ControlStore>,
    books: &Books,
) -> anyhow::Result<Arc<Controls>> {
    let publishes_attached =
        config.is_publisher && !config.boards.iter().all(BoardConfig::has_ledger);
    let duty = match (publishes_attached, &config.redis) {
        (false, _) => BackupDuty::OwnOrders,
        (true, Some(_)) => BackupDuty::AllOrders,
        (true, None) => BackupDuty::OnlyCopy,
    };
    // Without Redis there is one process, and its orders are in its folder wherever its ledger is.
    let backup = match (&config.ledger, &config.redis) {
        (LedgerPlace::Postgres(_), Some(_)) => {
            OrdersBackup::in_ledger(books.ledger.clone(), &config.key_prefix)
        }
        _ => OrdersBackup::in_file(config.data.join(file_name(config))),
    };
    Controls::start(log.clone(), control.clone(), backup, duty)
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
