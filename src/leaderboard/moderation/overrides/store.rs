//! Where the overrides of all boards are kept: one document in the control store, which every process reads.
//!
//! A process that finds the document older than its own copy, as after a flush, writes that copy back. Publishers keep
//! a backup too, from which they start.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use tokio::{sync::Mutex, time::Instant};

use super::backup::OverridesBackup;
use crate::{
    board::BoardId,
    leaderboard::rules::{
        fault::Fault,
        overrides::{AllOverrides, Overrides},
    },
    store::{StoreError, control::ControlStore, frame_log::FrameLog},
};

const MOST_BYTES: usize = 4 << 20;
const ATTEMPTS: usize = 5;

#[derive(Default)]
struct LocalCopy {
    all: AllOverrides,
    read_at: Option<Instant>,
    has_been_read: bool,
    /// Why the document could not be read. It matters only until a reading has worked once.
    error: Option<StoreError>,
}

/// What a process does about the backup. Every process saves the rulings that it takes itself.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum BackupDuty {
    OwnRulings,
    /// A publisher also saves the rulings that it hears of, and starts from the backup.
    AllRulings,
    /// The control store is in this process's memory, so a ruling that cannot be saved is refused.
    OnlyCopy,
}

pub struct OverrideStore {
    /// Only its clock is used.
    log: Arc<dyn FrameLog>,
    control: Arc<dyn ControlStore>,
    backup: Option<(Arc<OverridesBackup>, BackupDuty)>,
    copy: Mutex<LocalCopy>,
}

/// Redis has the ruling and it is in force, so a backup that fails is no reason to refuse it.
async fn save_or_log(backup: Arc<OverridesBackup>, all: AllOverrides) {
    if let Err(error) = backup.save(&all).await {
        tracing::error!(
            "this process keeps no backup of the bans and freezes of attached boards: {error}"
        );
    }
}

fn document(all: &AllOverrides) -> Bytes {
    serde_json::to_vec(&all.boards)
        .expect("a board's id is text")
        .into()
}

impl OverrideStore {
    /// This is for the demo, which stores nothing.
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
        backup: OverridesBackup,
        duty: BackupDuty,
    ) -> Result<Arc<Self>, StoreError> {
        let all = if duty == BackupDuty::OwnRulings {
            AllOverrides::default()
        } else {
            backup.load().await?
        };
        let copy = Mutex::new(LocalCopy {
            all,
            ..LocalCopy::default()
        });
        Ok(Arc::new(Self {
            log,
            control,
            backup: Some((Arc::new(backup), duty)),
            copy,
        }))
    }

    pub(super) async fn now_ms(&self) -> Result<u64, StoreError> {
        self.log.now_ms().await
    }

    /// Returns overrides that are no older than `age` while the store answers, and otherwise the last that were read.
    pub(super) async fn get(
        &self,
        board: &BoardId,
        age: Duration,
    ) -> Result<Arc<Overrides>, StoreError> {
        let asked_at = Instant::now();
        let mut copy = self.copy.lock().await;
        if copy
            .read_at
            .is_none_or(|read_at| asked_at.saturating_duration_since(read_at) > age)
        {
            copy.error = self.refresh(&mut copy).await.err();
            copy.has_been_read |= copy.error.is_none();
            // A failure counts from its end, so that those who waited for it do not each wait again.
            copy.read_at = Some(if copy.error.is_none() {
                asked_at
            } else {
                Instant::now()
            });
        }
        match &copy.error {
            Some(error) if !copy.has_been_read => Err(error.clone()),
            _ => Ok(copy.all.boards.get(board).cloned().unwrap_or_default()),
        }
    }

    /// Returns the store's revision.
    async fn refresh(&self, copy: &mut LocalCopy) -> Result<u64, StoreError> {
        let own = copy.all.revision;
        let (stored, text) = self.control.overrides(own).await?;
        if let Some(text) = text {
            let unreadable = |error| {
                StoreError::Refused(format!(
                    "the bans and freezes of attached boards cannot be read: {error}"
                ))
            };
            copy.all = AllOverrides {
                revision: stored,
                boards: serde_json::from_slice(&text).map_err(unreadable)?,
            };
            if let Some((backup, BackupDuty::AllRulings)) = &self.backup {
                // A tick must not wait for a disk.
                tokio::spawn(save_or_log(backup.clone(), copy.all.clone()));
            }
        } else if stored < own
            && self
                .control
                .set_overrides(stored, own, document(&copy.all))
                .await
                == Ok(true)
        {
            return Ok(own);
        }
        Ok(stored)
    }

    /// Stores a change if `change` returns true, and then returns true. It calls `change` again if another process was
    /// quicker.
    pub(super) async fn change(
        &self,
        board: &BoardId,
        now_ms: i64,
        mut change: impl FnMut(&mut Overrides) -> Result<bool, Fault>,
    ) -> Result<bool, Fault> {
        let mut copy = self.copy.lock().await;
        for _ in 0..ATTEMPTS {
            let stored = self.refresh(&mut copy).await?;
            let mut all = copy.all.clone();
            if !change(Arc::make_mut(all.boards.entry(board.clone()).or_default()))? {
                return Ok(false);
            }
            all.revision = now_ms.cast_unsigned().max(all.revision + 1);
            let text = document(&all);
            if text.len() > MOST_BYTES && text.len() > document(&copy.all).len() {
                return Err(Fault::Impossible(
                    "too many boards are frozen at once; reveal some".into(),
                ));
            }
            if let Some((backup, BackupDuty::OnlyCopy)) = &self.backup {
                backup.save(&all).await?;
            }
            if self
                .control
                .set_overrides(stored, all.revision, text)
                .await?
            {
                copy.all = all.clone();
                drop(copy);
                if let Some((backup, _)) = &self.backup {
                    save_or_log(backup.clone(), all).await;
                }
                return Ok(true);
            }
        }
        Err(Fault::Conflict(
            "other rulings kept coming first; try again".into(),
        ))
    }
}
