//! All the shards of a gateway, and the operations that concern every one of them.

use std::{
    collections::HashSet,
    io,
    num::NonZeroUsize,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use tokio::{
    sync::oneshot,
    time::{Instant, sleep},
};

use super::{
    audience::Audience,
    mailbox::{Command, Mailbox, ViewerHandle, ViewerList},
    new_viewer::NewViewer,
    shard::Shard,
};
use crate::gateway::limits::Timeouts;

const DRAIN_STEP: Duration = Duration::from_millis(50);
/// After a drain, the last viewers have this long to receive their `bye`.
const DRAIN_GRACE: Duration = Duration::from_secs(2);

/// The shards of a gateway. Dropping it closes every viewer's connection.
pub struct Fanout {
    shards: Vec<Arc<Mailbox>>,
}

impl Fanout {
    pub fn start(shards: NonZeroUsize, timeouts: Timeouts) -> io::Result<Self> {
        let shards =
            (0..shards.get()).map(|number| Shard::spawn(format!("fanout-{number}"), timeouts));
        Ok(Self {
            shards: shards.collect::<io::Result<_>>()?,
        })
    }

    pub fn viewers(&self) -> usize {
        self.shards
            .iter()
            .map(|shard| shard.viewers.load(Ordering::Relaxed))
            .sum()
    }

    pub fn is_congested(&self) -> bool {
        self.shards.iter().any(|shard| shard.is_congested())
    }

    pub fn park(&self, viewer: NewViewer) {
        let emptiest = self
            .shards
            .iter()
            .min_by_key(|shard| shard.viewers.load(Ordering::Relaxed));
        let shard = emptiest.expect("there is at least one shard");
        shard.viewers.fetch_add(1, Ordering::Relaxed);
        shard.post(Command::Park(Box::new(viewer)));
    }

    /// Lists the viewers of these audiences, or else of all.
    pub async fn list_viewers(&self, audiences: Option<Arc<HashSet<u64>>>) -> Vec<ViewerList> {
        let mut lists = Vec::new();
        for (mailbox, shard) in self.shards.iter().zip(0..) {
            let (reply, answer) = oneshot::channel();
            mailbox.post(Command::ListViewers {
                shard,
                audiences: audiences.clone(),
                reply,
            });
            lists.extend(answer.await.unwrap_or_default());
        }
        lists
    }

    /// Returns true if the viewer was still there, and has now been sent away.
    pub async fn evict(&self, handle: ViewerHandle) -> bool {
        let (reply, answer) = oneshot::channel();
        self.shards[handle.shard as usize].post(Command::Evict { handle, reply });
        answer.await.unwrap_or(false)
    }

    /// Sends all viewers of a view away, and returns how many there were.
    pub async fn evict_all(&self, audience: &Audience) -> usize {
        let mut count = 0;
        for mailbox in &self.shards {
            let (reply, answer) = oneshot::channel();
            mailbox.post(Command::EvictAll {
                audience: audience.id(),
                reply,
            });
            count += answer.await.unwrap_or(0);
        }
        count
    }

    pub async fn drain(&self, window: Duration) {
        let start = Instant::now();
        let mut plans: Vec<_> = self
            .shards
            .iter()
            .map(|shard| (shard, shard.viewers.load(Ordering::Relaxed), 0))
            .collect();
        while self.viewers() > 0 && start.elapsed() < window + DRAIN_GRACE {
            for (shard, total, dismissed) in &mut plans {
                let due =
                    (*total as f64 * start.elapsed().div_duration_f64(window)).ceil() as usize;
                let count = due.saturating_sub(std::mem::replace(dismissed, due));
                shard.post(if start.elapsed() < window {
                    Command::Dismiss(count)
                } else {
                    Command::DismissAll
                });
            }
            sleep(DRAIN_STEP).await;
        }
    }
}

impl Drop for Fanout {
    fn drop(&mut self) {
        self.shards
            .iter()
            .for_each(|shard| shard.post(Command::Stop));
    }
}
