//! The connections that are still speaking HTTP, in the order in which they make way when descriptors run short.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use parking_lot::Mutex;
use tokio::task::JoinHandle;

/// The least goes first, and within each the oldest: it is idle or slow, where the newest may be a probe.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Claim {
    /// It has had its `bye`.
    Parting,
    Ordinary,
    /// It has shown a valid token.
    Proven,
}

#[derive(Default)]
pub struct Conversations {
    open: Mutex<BTreeMap<(Claim, u64), JoinHandle<()>>>,
    begun: AtomicU64,
}

#[derive(Clone)]
pub struct Ticket {
    conversations: Arc<Conversations>,
    number: u64,
}

impl Conversations {
    /// Ends one conversation if there are `room` or more.
    pub async fn make_room(&self, room: usize) {
        let least = {
            let mut open = self.open.lock();
            if open.len() >= room { open.pop_first() } else { None }
        };
        if let Some((_, task)) = least {
            task.abort();
            // Its descriptor is free only once it has ended.
            task.await.ok();
        }
    }

    pub fn end_all(&self) {
        std::mem::take(&mut *self.open.lock()).values().for_each(JoinHandle::abort);
    }

    pub fn begin<F: Future<Output = ()> + Send + 'static>(self: &Arc<Self>, converse: impl FnOnce(Ticket) -> F) {
        let number = self.begun.fetch_add(1, Ordering::Relaxed);
        let ticket = Ticket { conversations: self.clone(), number };
        // Boxed apart, or the task would hold the future twice.
        let conversation = Box::pin(converse(ticket.clone()));
        // Locked first, so that the task cannot end before it is filed.
        let mut open = self.open.lock();
        let task = tokio::spawn(async move {
            conversation.await;
            ticket.refile(None);
        });
        open.insert((Claim::Ordinary, number), task);
    }
}

impl Ticket {
    pub fn claim(&self, claim: Claim) {
        self.refile(Some(claim));
    }

    fn refile(&self, claim: Option<Claim>) {
        let mut open = self.conversations.open.lock();
        let task = [Claim::Ordinary, Claim::Parting, Claim::Proven]
            .into_iter()
            .find_map(|old| open.remove(&(old, self.number)));
        open.extend(claim.map(|claim| (claim, self.number)).zip(task));
    }
}
