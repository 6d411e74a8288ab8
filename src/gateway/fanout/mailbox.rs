//! How other threads give commands to a shard.

use std::{
    collections::HashSet,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering},
    },
};

use mio::Waker;
use tokio::sync::oneshot;

use super::{
    audience::{Sweep, Sweeper},
    new_viewer::NewViewer,
};
use crate::gateway::address_usage::AddressKey;

/// A shard takes this many commands before it attends to its sockets again. With more waiting, it is congested.
pub const COMMANDS_PER_BATCH: usize = 256;

/// Identifies a viewer without a token, so that it can be evicted.
#[derive(Clone, Copy)]
pub struct ViewerHandle {
    pub address: AddressKey,
    pub(super) shard: u32,
    pub(super) group: u32,
    pub(super) viewer: u32,
}

/// The viewers without a token that one view has on one shard.
pub struct ViewerList {
    pub audience: u64,
    pub viewers: Vec<ViewerHandle>,
}

pub enum Command {
    Park(Box<NewViewer>),
    Sweep(Sweep),
    /// Says `bye` to this many viewers, but not to overlays.
    Dismiss(usize),
    DismissAll,
    /// Lists the viewers without a token. `shard` is the number of the shard that gets this command.
    ListViewers {
        shard: u32,
        audiences: Option<Arc<HashSet<u64>>>,
        reply: oneshot::Sender<Vec<ViewerList>>,
    },
    Evict {
        handle: ViewerHandle,
        reply: oneshot::Sender<bool>,
    },
    EvictAll {
        audience: u64,
        reply: oneshot::Sender<usize>,
    },
    Stop,
}

/// A shard's queue of commands, and the means to wake it.
pub struct Mailbox {
    inbox: flume::Sender<Command>,
    waker: Waker,
    /// While this is set, the shard will check its inbox within milliseconds, so a new viewer need not wake it.
    pub is_batching_new_viewers: AtomicBool,
    /// How many viewers the shard has, including those that are still in its inbox.
    pub viewers: AtomicUsize,
}

impl Mailbox {
    pub fn new(inbox: flume::Sender<Command>, waker: Waker) -> Self {
        Self {
            inbox,
            waker,
            is_batching_new_viewers: AtomicBool::new(false),
            viewers: AtomicUsize::new(0),
        }
    }

    pub fn is_congested(&self) -> bool {
        self.inbox.len() > COMMANDS_PER_BATCH
    }

    pub fn post(&self, command: Command) {
        let is_new_viewer = matches!(command, Command::Park(_));
        if self.inbox.send(command).is_err() {
            return;
        }
        let can_wait = is_new_viewer && self.is_batching_new_viewers.load(Ordering::SeqCst);
        if !can_wait {
            self.waker.wake().expect("a live shard can be woken");
        }
    }
}

impl Sweeper for Mailbox {
    fn request_sweep(&self, sweep: Sweep) {
        self.post(Command::Sweep(sweep));
    }
}
