//! The connections that are still speaking HTTP, and which of them is closed when descriptors or
//! memory run short.
//!
//! A request is authenticated if it has a valid token or signature. A connection is large once its
//! buffers have grown.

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
const GRACE_PERIOD: Duration = Duration::from_secs(1);
const RECHECK_EVERY: Duration = Duration::from_millis(2);
/// How many large connections may be waiting for a request. Anonymous and authenticated clients
/// each have this many, and each takes up to about 100 KB.
const MAX_LARGE: usize = 512;

/// What a connection is doing, which decides whether it may be closed to make room for another.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Activity {
    /// Its last response has been written, so it is the first to be closed.
    Closing,
    /// It is waiting for, or serving, a request that is not authenticated.
    Anonymous,
    /// A body is arriving, whose signature cannot be checked until it is complete.
    Uploading,
    /// It is idle after an authenticated request.
    AuthenticatedIdle,
    /// What it has sent has not been read yet. It is never closed.
    Unread,
    /// An authenticated request is in progress. It is never closed.
    AuthenticatedBusy,
}

/// When a connection began its activity, and its number. These sort from the oldest to the newest.
type QueueKey = (Instant, u64);

struct Entry {
    task: JoinHandle<()>,
    activity: Activity,
    since: Instant,
    is_large: bool,
}

#[derive(Default)]
struct Table {
    open: HashMap<u64, Entry, foldhash::fast::RandomState>,
    /// A queue for each of the first four activities, which are those that allow closing.
    queues: [BTreeSet<QueueKey>; 4],
    /// The large connections that are waiting for a request. There are two sets, so that anonymous
    /// clients cannot push out authenticated ones.
    large_anonymous: BTreeSet<QueueKey>,
    large_authenticated: BTreeSet<QueueKey>,
}

impl Table {
    fn large(&mut self, activity: Activity) -> &mut BTreeSet<QueueKey> {
        if activity == Activity::AuthenticatedIdle {
            &mut self.large_authenticated
        } else {
            &mut self.large_anonymous
        }
    }

    fn insert(&mut self, number: u64, entry: Entry) {
        let Entry {
            activity,
            since,
            is_large,
            ..
        } = entry;
        self.open.insert(number, entry);
        if matches!(activity, Activity::Unread | Activity::AuthenticatedBusy) {
            return;
        }
        self.queues[activity as usize].insert((since, number));
        // The memory of an upload is counted in the budget for bodies instead.
        if !is_large || activity == Activity::Uploading {
            return;
        }
        let large = self.large(activity);
        large.insert((since, number));
        if large.len() > MAX_LARGE
            && let Some((_, oldest)) = large.pop_first()
            && let Some(oldest) = self.remove(oldest)
        {
            oldest.task.abort();
        }
    }

    fn remove(&mut self, number: u64) -> Option<Entry> {
        let entry = self.open.remove(&number)?;
        let key = (entry.since, number);
        if let Some(queue) = self.queues.get_mut(entry.activity as usize) {
            queue.remove(&key);
        }
        self.large(entry.activity).remove(&key);
        Some(entry)
    }

    /// Returns a connection that is closing anyway, or else the oldest in the longest queue, so
    /// that no activity crowds out another.
    fn next_to_close(&self, now: Instant) -> Option<u64> {
        let [closing, waiting @ ..] = &self.queues;
        if let Some(&(_, number)) = closing.first() {
            return Some(number);
        }
        let &(since, number) = waiting
            .iter()
            .rev()
            .max_by_key(|queue| queue.len())?
            .first()?;
        (now >= since + GRACE_PERIOD).then_some(number)
    }
}

#[derive(Default)]
pub struct HttpConnections {
    table: Mutex<Table>,
    next_number: AtomicU64,
    /// How many accepted connections are waiting for room.
    waiting: AtomicU64,
}

/// Lets a connection's task and handlers report what it is doing.
#[derive(Clone)]
pub struct ConnectionHandle {
    connections: Arc<HttpConnections>,
    number: u64,
    /// The other end of the connection, or the client that its PROXY header names.
    pub address: IpAddr,
}

/// When this is dropped, it marks its connection as idle, unless another request has begun.
pub struct BusyGuard {
    connection: ConnectionHandle,
    since: Instant,
}

impl HttpConnections {
    /// Waits until fewer than `room()` connections are open, closing one if it may. Returns true if
    /// there was no room at first.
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
            if let Some(Entry { task, .. }) = closed {
                task.abort();
                // Its descriptor is free only once it has ended.
                task.await.ok();
                return true;
            }
            self.waiting.fetch_add(1, Ordering::Relaxed);
            sleep(RECHECK_EVERY).await;
            self.waiting.fetch_sub(1, Ordering::Relaxed);
        }
    }

    pub fn close_all(&self) {
        let table = std::mem::take(&mut *self.table.lock());
        table.open.values().for_each(|entry| entry.task.abort());
    }

    /// Starts the task that serves a connection which was made `age` ago. The time in the kernel's
    /// backlog counts towards its grace period. Otherwise each idle connection in the backlog would
    /// delay those behind it by a whole grace period.
    pub fn begin<F: Future<Output = ()> + Send + 'static>(
        self: &Arc<Self>,
        address: IpAddr,
        age: Duration,
        serve: impl FnOnce(ConnectionHandle) -> F,
    ) {
        let number = self.next_number.fetch_add(1, Ordering::Relaxed);
        let connection = ConnectionHandle {
            connections: self.clone(),
            number,
            address,
        };
        // Without the box, the task would contain two copies of the future.
        let mut serving = Box::pin(serve(connection.clone()));
        let now = Instant::now();
        let since = now.checked_sub(age).unwrap_or(now);
        // The table is locked first, so that the task cannot end before it has been inserted.
        let mut table = self.table.lock();
        let task = tokio::spawn(async move {
            let mut is_unread = true;
            let run = poll_fn(|context| {
                let poll = serving.as_mut().poll(context);
                if std::mem::take(&mut is_unread) && poll.is_pending() {
                    connection.replace_activity(Activity::Unread, Activity::Anonymous);
                }
                poll
            });
            run.await;
            connection.connections.table.lock().remove(number);
        });
        table.insert(
            number,
            Entry {
                task,
                activity: Activity::Unread,
                since,
                is_large: false,
            },
        );
    }
}

impl ConnectionHandle {
    /// Returns false if the connection has already been chosen to close.
    pub fn set_activity(&self, activity: Activity) -> bool {
        self.change(|entry| {
            entry.activity = activity;
            entry.since = Instant::now();
        })
    }

    /// Marks an authenticated request as begun. If the connection is being closed this never
    /// returns, so that no work starts whose response could not be sent.
    pub async fn begin_work(&self) {
        if !self.set_activity(Activity::AuthenticatedBusy) {
            std::future::pending().await
        }
    }

    pub fn replace_activity(&self, old: Activity, new: Activity) {
        self.change(|entry| {
            if entry.activity == old {
                entry.activity = new;
            }
        });
    }

    /// The mark is never removed, because buffers do not shrink again.
    pub fn mark_large(&self) {
        self.change(|entry| {
            entry.is_large = true;
            // It is in the middle of a request. With its old time it could be the next large
            // connection to close.
            if matches!(
                entry.activity,
                Activity::Anonymous | Activity::AuthenticatedIdle
            ) {
                entry.since = Instant::now();
            }
        });
    }

    /// Returns `None` unless an authenticated request is in progress.
    pub fn busy_guard(&self) -> Option<BusyGuard> {
        let table = self.connections.table.lock();
        let entry = table.open.get(&self.number)?;
        (entry.activity == Activity::AuthenticatedBusy).then(|| BusyGuard {
            connection: self.clone(),
            since: entry.since,
        })
    }

    pub fn are_others_waiting(&self) -> bool {
        self.connections.waiting.load(Ordering::Relaxed) > 0
    }

    fn change(&self, change: impl FnOnce(&mut Entry)) -> bool {
        let mut table = self.connections.table.lock();
        let Some(mut entry) = table.remove(self.number) else {
            return false;
        };
        change(&mut entry);
        table.insert(self.number, entry);
        true
    }
}

impl Drop for BusyGuard {
    fn drop(&mut self) {
        self.connection.change(|entry| {
            if entry.activity == Activity::AuthenticatedBusy && entry.since == self.since {
                entry.activity = Activity::AuthenticatedIdle;
                entry.since = Instant::now();
            }
        });
    }
}
