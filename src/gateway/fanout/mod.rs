//! Parked sockets, sharded over threads. A viewer has no task and no buffer, and costs one `send` per update.

mod pace;
mod shard;
mod socket;
mod viewer;

use std::{
    collections::HashSet,
    io,
    net::TcpStream,
    num::NonZeroUsize,
    sync::{
        Arc,
        atomic::{AtomicU64, AtomicUsize, Ordering},
    },
    time::Duration,
};

pub use pace::Timeouts;
use parking_lot::Mutex;
use shard::{Command, Mailbox, Shard};
use tokio::{
    sync::oneshot,
    time::{Instant, sleep},
};

use super::{
    TokenSlot,
    address_usage::AddressKey,
    around::{Pins, SweepContext},
    wire::{Encoding, Preamble, Update, tls::Session},
};

const DRAIN_STEP: Duration = Duration::from_millis(50);
/// For the last viewers to take their `bye`.
const DRAIN_GRACE: Duration = Duration::from_secs(2);

/// A newcomer's place.
pub struct Subscription {
    pub(super) audience: Arc<Audience>,
    pub(super) token_slot: Option<TokenSlot>,
    /// `None` for a token holder, who never gives way.
    pub(super) address: Option<AddressKey>,
    pub(super) pins: Option<Pins>,
}

/// What a view has for its viewers at one time.
#[derive(Clone)]
pub struct Broadcast {
    pub update: Arc<Update>,
    /// For those who follow players.
    pub context: Arc<SweepContext>,
}

/// A parked viewer without a token, and where it was found.
#[derive(Clone, Copy)]
pub struct ViewerHandle {
    pub address: AddressKey,
    shard: u32,
    group: u32,
    viewer: u32,
}

/// The occupants of one view on one shard.
pub struct ViewerList {
    pub audience: u64,
    pub viewers: Vec<ViewerHandle>,
}

/// A connection whose request has been read and not yet answered.
pub struct NewViewer {
    pub socket: TcpStream,
    pub tls: Option<Session>,
    pub subscription: Subscription,
    pub encoding: Encoding,
    pub preamble: Preamble,
    /// What the client sent right behind its request.
    pub early_input: Vec<u8>,
}

/// Dropping it closes every viewer's connection.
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
                audience: audience.id,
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

/// The viewers of one view, on whichever shards they are.
pub struct Audience {
    id: u64,
    /// Swept before all others.
    is_overlay: bool,
    /// How many of its viewers follow players.
    viewers_with_pins: AtomicUsize,
    /// One lock for both, so that a shard gets every update after the one that it subscribed at.
    latest_and_shards: Mutex<(Broadcast, Vec<Arc<Mailbox>>)>,
}

impl Audience {
    pub fn new(first: Broadcast, is_overlay: bool) -> Arc<Self> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
        Arc::new(Self {
            id,
            is_overlay,
            viewers_with_pins: AtomicUsize::new(0),
            latest_and_shards: Mutex::new((first, Vec::new())),
        })
    }

    pub fn id(&self) -> u64 {
        self.id
    }

    /// Returns true once every viewer has been offered the news, or false if there was nothing in it for any of them.
    pub async fn deliver(&self, broadcast: Broadcast) -> bool {
        let (done, all_done) = flume::bounded(0);
        {
            let (latest, shards) = &mut *self.latest_and_shards.lock();
            let has_update = !Arc::ptr_eq(&latest.update, &broadcast.update);
            *latest = broadcast;
            if !has_update && self.viewers_with_pins.load(Ordering::Relaxed) == 0 {
                return false;
            }
            for shard in shards {
                shard.post(Command::Sweep {
                    audience: self.id,
                    broadcast: latest.clone(),
                    done: done.clone(),
                });
            }
        }
        drop(done);
        all_done.recv_async().await.ok();
        true
    }

    /// The newest scene, unless it belongs to a later update than this one.
    fn context_for(&self, update: &Arc<Update>) -> Option<Arc<SweepContext>> {
        let (latest, _) = &*self.latest_and_shards.lock();
        Arc::ptr_eq(&latest.update, update).then(|| latest.context.clone())
    }

    fn subscribe(&self, shard: Arc<Mailbox>) -> Broadcast {
        let (latest, shards) = &mut *self.latest_and_shards.lock();
        shards.push(shard);
        latest.clone()
    }

    fn unsubscribe(&self, shard: &Arc<Mailbox>) {
        self.latest_and_shards
            .lock()
            .1
            .retain(|subscribed| !Arc::ptr_eq(subscribed, shard));
    }
}
