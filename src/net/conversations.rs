//! The connections that are still speaking HTTP, and which of them is closed when descriptors or memory run short.

use std::{
    collections::{BTreeSet, HashMap},
    future::poll_fn,
    net::IpAddr,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{
    task::JoinHandle,
    time::{Instant, sleep},
};

/// A client has this long to send its request before its connection can be closed for another.
const GRACE: Duration = Duration::from_secs(1);
const LOOK_AGAIN_AFTER: Duration = Duration::from_millis(2);
/// How many connections with large buffers may be waiting for strangers, and how many for proven clients. Each takes
/// up to about 100 KB.
const MOST_LARGE: usize = 512;

/// What a connection is doing, which decides whether it can be closed for another.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Claim {
    /// It has had its last answer, and goes first.
    Parting,
    /// It is waiting for a stranger.
    Ordinary,
    /// A body is arriving that may yet prove to be signed.
    Uploading,
    /// It is idle after a request with a valid token or signature.
    Proven,
    /// What it has sent has not been read yet. It is never closed.
    Unread,
    /// A request with a valid token or signature is in progress. It is never closed.
    Working,
}

/// When a connection made its claim, and its number.
type Turn = (Instant, u64);

struct Conversation {
    task: JoinHandle<()>,
    claim: Claim,
    since: Instant,
    is_large: bool,
}

#[derive(Default)]
struct Table {
    open: HashMap<u64, Conversation, foldhash::fast::RandomState>,
    /// One for each of the first four claims, which allow closing. The oldest is first.
    queues: [BTreeSet<Turn>; 4],
    /// The large ones that are waiting for a request. They are kept apart, so that strangers close only each other's.
    large_of_strangers: BTreeSet<Turn>,
    large_of_proven: BTreeSet<Turn>,
}

impl Table {
    fn large(&mut self, claim: Claim) -> &mut BTreeSet<Turn> {
        if claim == Claim::Proven {
            &mut self.large_of_proven
        } else {
            &mut self.large_of_strangers
        }
    }

    fn insert(&mut self, number: u64, conversation: Conversation) {
        let Conversation {
            claim,
            since,
            is_large,
            ..
        } = conversation;
        self.open.insert(number, conversation);
        if matches!(claim, Claim::Unread | Claim::Working) {
            return;
        }
        self.queues[claim as usize].insert((since, number));
        // The budget for bodies accounts for an upload.
        if !is_large || claim == Claim::Uploading {
            return;
        }
        let large = self.large(claim);
        large.insert((since, number));
        if large.len() > MOST_LARGE
            && let Some((_, oldest)) = large.pop_first()
            && let Some(oldest) = self.remove(oldest)
        {
            oldest.task.abort();
        }
    }

    fn remove(&mut self, number: u64) -> Option<Conversation> {
        let conversation = self.open.remove(&number)?;
        let turn = (conversation.since, number);
        if let Some(queue) = self.queues.get_mut(conversation.claim as usize) {
            queue.remove(&turn);
        }
        self.large(conversation.claim).remove(&turn);
        Some(conversation)
    }

    /// After those that are parting comes the oldest of the most numerous kind, so that no kind crowds out another.
    fn next_to_close(&self, now: Instant) -> Option<u64> {
        let [parting, waiting @ ..] = &self.queues;
        if let Some(&(_, number)) = parting.first() {
            return Some(number);
        }
        let &(since, number) = waiting
            .iter()
            .rev()
            .max_by_key(|queue| queue.len())?
            .first()?;
        (now >= since + GRACE).then_some(number)
    }
}

#[derive(Default)]
pub struct Conversations {
    table: Mutex<Table>,
    begun: AtomicU64,
    /// How many accepted connections are waiting for room.
    waiting: AtomicU64,
}

#[derive(Clone)]
pub struct Ticket {
    conversations: Arc<Conversations>,
    number: u64,
    /// The other end of the connection, or the client that its PROXY header names.
    pub address: IpAddr,
}

/// Marks its connection as idle when it is dropped, unless another request has begun.
pub struct Answering {
    ticket: Ticket,
    since: Instant,
}

impl Conversations {
    /// Returns once there are fewer than `room`, or one has been closed. Returns true if there was no room at first.
    pub async fn make_room(&self, room: impl Fn() -> usize) -> bool {
        let mut was_full = false;
        loop {
            let closed = {
                let mut table = self.table.lock();
                if table.open.len() < room().max(1) {
                    return was_full;
                }
                table
                    .next_to_close(Instant::now())
                    .and_then(|number| table.remove(number))
            };
            was_full = true;
            if let Some(Conversation { task, .. }) = closed {
                task.abort();
                // Its descriptor is free only once it has ended.
                task.await.ok();
                return true;
            }
            self.waiting.fetch_add(1, Ordering::Relaxed);
            sleep(LOOK_AGAIN_AFTER).await;
            self.waiting.fetch_sub(1, Ordering::Relaxed);
        }
    }

    pub fn end_all(&self) {
        let table = std::mem::take(&mut *self.table.lock());
        table
            .open
            .values()
            .for_each(|conversation| conversation.task.abort());
    }

    /// The connection was made `age` ago. Its wait in the kernel counts towards its grace, or else a queue of idle
    /// connections would hold up those behind it for one grace after another.
    pub fn begin<F: Future<Output = ()> + Send + 'static>(
        self: &Arc<Self>,
        address: IpAddr,
        age: Duration,
        converse: impl FnOnce(Ticket) -> F,
    ) {
        let number = self.begun.fetch_add(1, Ordering::Relaxed);
        let ticket = Ticket {
            conversations: self.clone(),
            number,
            address,
        };
        // Boxed apart, or the task would hold the future twice.
        let mut conversation = Box::pin(converse(ticket.clone()));
        let now = Instant::now();
        let since = now.checked_sub(age).unwrap_or(now);
        // Locked first, so that the task cannot end before it is filed.
        let mut table = self.table.lock();
        let task = tokio::spawn(async move {
            let mut is_unread = true;
            let run = poll_fn(|context| {
                let poll = conversation.as_mut().poll(context);
                if std::mem::take(&mut is_unread) && poll.is_pending() {
                    ticket.replace_claim(Claim::Unread, Claim::Ordinary);
                }
                poll
            });
            run.await;
            ticket.conversations.table.lock().remove(number);
        });
        table.insert(
            number,
            Conversation {
                task,
                claim: Claim::Unread,
                since,
                is_large: false,
            },
        );
    }
}

impl Ticket {
    /// Returns false if the connection has already been chosen to close.
    pub fn claim(&self, claim: Claim) -> bool {
        self.change(|conversation| {
            conversation.claim = claim;
            conversation.since = Instant::now();
        })
    }

    /// Marks a proven request as begun. If the connection is being closed, it never returns, so that no work starts
    /// whose answer could not be sent.
    pub async fn begin_work(&self) {
        if !self.claim(Claim::Working) {
            std::future::pending().await
        }
    }

    pub fn replace_claim(&self, old: Claim, new: Claim) {
        self.change(|conversation| {
            if conversation.claim == old {
                conversation.claim = new;
            }
        });
    }

    /// Buffers that have grown stay so for as long as the connection lasts.
    pub fn mark_large(&self) {
        self.change(|conversation| {
            conversation.is_large = true;
            // It is sending a request just now, and as the oldest of the large ones it would be the next to close.
            if matches!(conversation.claim, Claim::Ordinary | Claim::Proven) {
                conversation.since = Instant::now();
            }
        });
    }

    /// `None` unless a proven request is in progress.
    pub fn answering(&self) -> Option<Answering> {
        let table = self.conversations.table.lock();
        let conversation = table.open.get(&self.number)?;
        (conversation.claim == Claim::Working).then(|| Answering {
            ticket: self.clone(),
            since: conversation.since,
        })
    }

    pub fn are_others_waiting(&self) -> bool {
        self.conversations.waiting.load(Ordering::Relaxed) > 0
    }

    fn change(&self, change: impl FnOnce(&mut Conversation)) -> bool {
        let mut table = self.conversations.table.lock();
        let Some(mut conversation) = table.remove(self.number) else {
            return false;
        };
        change(&mut conversation);
        table.insert(self.number, conversation);
        true
    }
}

impl Drop for Answering {
    fn drop(&mut self) {
        self.ticket.change(|conversation| {
            if conversation.claim == Claim::Working && conversation.since == self.since {
                conversation.claim = Claim::Proven;
                conversation.since = Instant::now();
            }
        });
    }
}
