//! What an organiser has ordered for attached boards, which have no ledger: who is hidden, and which are held.
//!
//! The orders are one document in the frame log's store. A process that finds it older than its own copy, as after a
//! flush, writes that copy back. Publishers keep a backup too, from which they start.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};
use tokio::{sync::Mutex, time::Instant};

use super::{Fault, OrdersBackup, Recorded, orders_backup::Revision};
use crate::{
    board::{BoardId, SeasonId},
    frame::Rows,
    store::{StoreError, control::ControlStore, frame_log::FrameLog},
};

const MOST_BYTES: usize = 4 << 20;
const ATTEMPTS: usize = 5;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Orders {
    /// Each is a text that finds the player at any rank, which may not be the id that viewers see.
    pub hidden: Vec<String>,
    pub held: Option<Held>,
    /// The last rulings, the newest first.
    pub log: Vec<Recorded>,
}

/// A board as it was when it was held.
#[derive(Clone, Serialize, Deserialize)]
pub struct Held {
    pub since_ms: i64,
    pub season: SeasonId,
    pub rows: Rows,
}

pub type Document = BTreeMap<BoardId, Arc<Orders>>;

#[derive(Default)]
struct Copy {
    orders: Revision,
    /// When the last reading began, and why there has been none that worked, if so.
    read: Option<(Instant, Result<(), StoreError>)>,
}

/// What a process does about the backup. Each saves the orders that it gives itself.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum BackupDuty {
    OwnOrders,
    /// A publisher also saves the orders that it hears of, and starts from the backup.
    AllOrders,
    /// The frame log is in this process's memory, so an order that cannot be saved is refused.
    OnlyCopy,
}

pub struct Controls {
    /// Only its clock is used.
    pub(super) log: Arc<dyn FrameLog>,
    control: Arc<dyn ControlStore>,
    backup: Option<(Arc<OrdersBackup>, BackupDuty)>,
    copy: Mutex<Copy>,
}

/// Redis has the order and it is in force, so a backup that fails is no reason to refuse it.
async fn save_or_complain(backup: Arc<OrdersBackup>, orders: Revision) {
    if let Err(error) = backup.save(&orders).await {
        tracing::error!(
            "this process keeps no backup of the bans and freezes of attached boards: {error}"
        );
    }
}

impl Controls {
    /// For the demo, which stores nothing.
    pub fn without_backup(log: Arc<dyn FrameLog>, control: Arc<dyn ControlStore>) -> Arc<Self> {
        Arc::new(Self {
            log,
            control,
            backup: None,
            copy: Mutex::default(),
        })
    }

    pub async fn start(
        log: Arc<dyn FrameLog>,
        control: Arc<dyn ControlStore>,
        backup: OrdersBackup,
        duty: BackupDuty,
    ) -> Result<Arc<Self>, StoreError> {
        let orders = if duty == BackupDuty::OwnOrders {
            Revision::default()
        } else {
            backup.load().await?
        };
        Ok(Arc::new(Self {
            log,
            control,
            backup: Some((Arc::new(backup), duty)),
            copy: Mutex::new(Copy { orders, read: None }),
        }))
    }

    /// No older than `age` while the store answers, and else the last that was read.
    pub(super) async fn orders(
        &self,
        board: &BoardId,
        age: Duration,
    ) -> Result<Arc<Orders>, StoreError> {
        let (asked_at, mut copy) = (Instant::now(), self.copy.lock().await);
        if copy
            .read
            .as_ref()
            .is_none_or(|(at, _)| asked_at.saturating_duration_since(*at) > age)
        {
            let outcome = self.refresh(&mut copy).await.map(drop);
            // From its end after a failure, so that those who waited do not each wait again.
            let at = if outcome.is_ok() {
                asked_at
            } else {
                Instant::now()
            };
            copy.read = Some((
                at,
                copy.read
                    .take()
                    .map_or(outcome.clone(), |(_, before)| before.or(outcome)),
            ));
        }
        copy.read
            .as_ref()
            .map_or(Ok(()), |(_, outcome)| outcome.clone())?;
        Ok(copy.orders.boards.get(board).cloned().unwrap_or_default())
    }

    /// Returns the store's revision.
    async fn refresh(&self, copy: &mut Copy) -> Result<u64, StoreError> {
        let (stored, text) = self.control.orders(copy.orders.revision).await?;
        if let Some(text) = text {
            let unreadable = |error| {
                StoreError::Refused(format!(
                    "the orders for attached boards cannot be read: {error}"
                ))
            };
            copy.orders = Revision {
                revision: stored,
                boards: serde_json::from_slice(&text).map_err(unreadable)?,
            };
            if let Some((backup, BackupDuty::AllOrders)) = &self.backup {
                // A tick must not wait for a disk.
                tokio::spawn(save_or_complain(backup.clone(), copy.orders.clone()));
            }
        } else if stored < copy.orders.revision
            && self
                .control
                .set_orders(stored, copy.orders.revision, json(&copy.orders.boards))
                .await
                == Ok(true)
        {
            return Ok(copy.orders.revision);
        }
        Ok(stored)
    }

    /// `change` says whether it changed anything, and may be called again if another process was quicker.
    pub(super) async fn change(
        &self,
        board: &BoardId,
        now_ms: i64,
        mut change: impl FnMut(&mut Orders) -> Result<bool, Fault>,
    ) -> Result<bool, Fault> {
        let mut copy = self.copy.lock().await;
        for _ in 0..ATTEMPTS {
            let stored = self.refresh(&mut copy).await?;
            let mut document = copy.orders.boards.clone();
            if !change(Arc::make_mut(document.entry(board.clone()).or_default()))? {
                return Ok(false);
            }
            let (text, revision) = (
                json(&document),
                now_ms.cast_unsigned().max(copy.orders.revision + 1),
            );
            if text.len() > MOST_BYTES && text.len() > json(&copy.orders.boards).len() {
                return Err(Fault::Impossible(
                    "too many boards are held at once; reveal some".into(),
                ));
            }
            let orders = Revision {
                revision,
                boards: document,
            };
            if let Some((backup, BackupDuty::OnlyCopy)) = &self.backup {
                backup.save(&orders).await?;
            }
            if self.control.set_orders(stored, revision, text).await? {
                copy.orders = orders.clone();
                drop(copy);
                if let Some((backup, _)) = &self.backup {
                    save_or_complain(backup.clone(), orders).await;
                }
                return Ok(true);
            }
        }
        Err(Fault::Conflict(
            "other rulings kept coming first; try again".into(),
        ))
    }
}

fn json(document: &Document) -> bytes::Bytes {
    serde_json::to_vec(document)
        .expect("a board's id is text")
        .into()
}
