//! One thread that owns many sockets. It sweeps each view's viewers in batches, and handles input and new viewers
//! between batches, so a large crowd delays neither those nor a small view.

use std::{
    collections::{HashMap, HashSet, VecDeque},
    io,
    ops::ControlFlow,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use mio::{Events, Interest, Poll, Token, Waker, event::Event, net::TcpStream};
use slab::Slab;

use super::{
    audience::{Audience, Broadcast, Sweep},
    mailbox::{COMMANDS_PER_BATCH, Command, Mailbox, ViewerHandle, ViewerList},
    new_viewer::{NewViewer, Subscription},
    pace::Now,
    socket::ViewerSocket,
    viewer::{self, Disconnected, Viewer},
};
use crate::gateway::{
    admission::TokenSlot,
    around::Pins,
    clock::{self, Millis},
    limits::Timeouts,
    platform,
    refusal::Busy,
};

/// A batch of this many viewers takes a millisecond or two.
const VIEWERS_PER_BATCH: usize = 256;
/// From this size on, sending to a group costs more than encoding for it.
const LARGE_GROUP: usize = 32;
/// While new viewers keep coming, they are taken from the inbox this often. Waking the shard for each one took a
/// seventh of a connect's CPU.
const NEW_VIEWER_BATCH_TIME: Duration = Duration::from_millis(2);
/// Full frames for new viewers are allocated on this thread and freed on another. Only this thread can return that
/// memory to the system.
const RETURN_MEMORY_EVERY: Millis = 2000;
const OVERLAY_QUEUE: usize = 0;
const LARGE_GROUP_QUEUE: usize = 1;
const SMALL_GROUP_QUEUE: usize = 2;
const WAKER: Token = Token(usize::MAX);
/// A poll token has the viewer's key in this many low bits, and the group's key above them.
const VIEWER_BITS: u32 = usize::BITS * 5 / 8;

/// The viewers of one view on this shard.
struct ViewerGroup {
    audience: Arc<Audience>,
    broadcast: Broadcast,
    viewers: Slab<Viewer>,
    /// The pins are indexed by the viewer's key. The list ends after the last viewer that has any.
    pins: Vec<Option<Pins>>,
    /// The token slots are indexed by the viewer's key. They are kept here so that the many viewers without a token do
    /// not pay for a field.
    token_slots: HashMap<usize, TokenSlot>,
    /// While a sweep is under way, this is the key of the next viewer to visit, and the sweep's `done`.
    sweep: Option<(usize, flume::Sender<()>)>,
}

impl ViewerGroup {
    fn queue(&self) -> usize {
        if self.audience.is_overlay {
            OVERLAY_QUEUE
        } else if self.viewers.len() >= LARGE_GROUP {
            LARGE_GROUP_QUEUE
        } else {
            SMALL_GROUP_QUEUE
        }
    }
}

fn pins_of(pins: &mut [Option<Pins>], viewer_key: usize) -> Option<&mut Pins> {
    pins.get_mut(viewer_key)?.as_mut()
}

pub struct Shard {
    poll: Poll,
    inbox: flume::Receiver<Command>,
    mailbox: Arc<Mailbox>,
    timeouts: Timeouts,
    groups: Slab<ViewerGroup>,
    group_of_audience: HashMap<u64, usize>,
    /// The groups with a sweep under way, in three queues: overlays, large groups and small groups. Overlays go before
    /// all others. The other two queues take turns, so that thousands of small groups cannot delay a large one.
    sweeping: [VecDeque<usize>; 3],
    read_buffer: Box<[u8]>,
    last_new_viewer_at: Millis,
    returned_memory_at: Millis,
}

impl Shard {
    pub fn spawn(name: String, timeouts: Timeouts) -> io::Result<Arc<Mailbox>> {
        let mut shard = Self::new(timeouts)?;
        let mailbox = shard.mailbox.clone();
        std::thread::Builder::new().name(name).spawn(move || {
            let mut events = Events::with_capacity(1024);
            while shard.run_once(&mut events).is_continue() {}
        })?;
        Ok(mailbox)
    }

    fn new(timeouts: Timeouts) -> io::Result<Self> {
        let poll = Poll::new()?;
        let (sender, inbox) = flume::unbounded();
        let waker = Waker::new(poll.registry(), WAKER)?;
        Ok(Self {
            poll,
            inbox,
            mailbox: Arc::new(Mailbox::new(sender, waker)),
            timeouts,
            groups: Slab::new(),
            group_of_audience: HashMap::new(),
            sweeping: Default::default(),
            read_buffer: vec![0; 8192].into(),
            last_new_viewer_at: Millis::MIN,
            returned_memory_at: 0,
        })
    }

    fn run_once(&mut self, events: &mut Events) -> ControlFlow<()> {
        let is_batching_new_viewers =
            clock::now() <= self.last_new_viewer_at + clock::millis(NEW_VIEWER_BATCH_TIME);
        // This is set before the inbox is checked, so that a new viewer is either seen there or wakes the shard.
        self.mailbox
            .is_batching_new_viewers
            .store(is_batching_new_viewers, Ordering::SeqCst);
        let has_work =
            self.sweeping.iter().any(|queue| !queue.is_empty()) || !self.inbox.is_empty();
        let timeout = if has_work {
            Some(Duration::ZERO)
        } else if is_batching_new_viewers {
            Some(NEW_VIEWER_BATCH_TIME)
        } else {
            None
        };
        if let Err(error) = self.poll.poll(events, timeout) {
            assert_eq!(
                error.kind(),
                io::ErrorKind::Interrupted,
                "polling the viewers' sockets failed: {error}"
            );
        }
        let time = clock::now();
        let now = Now::new(time, &self.timeouts);
        for event in events.iter().filter(|event| event.token() != WAKER) {
            self.handle_event(event, now);
        }
        for _ in 0..COMMANDS_PER_BATCH {
            match self.inbox.try_recv() {
                Ok(Command::Park(viewer)) => {
                    self.last_new_viewer_at = time;
                    self.park(*viewer, now);
                }
                Ok(Command::Sweep(sweep)) => self.begin_sweep(sweep),
                Ok(Command::Dismiss(count)) => self.dismiss(count, false, now),
                Ok(Command::DismissAll) => self.dismiss(usize::MAX, true, now),
                Ok(Command::ListViewers {
                    shard,
                    audiences,
                    reply,
                }) => {
                    reply
                        .send(self.list_viewers(shard, audiences.as_deref()))
                        .ok();
                }
                Ok(Command::Evict { handle, reply }) => {
                    reply.send(self.evict_viewer(handle, now)).ok();
                }
                Ok(Command::EvictAll { audience, reply }) => {
                    reply.send(self.evict_audience(audience, now)).ok();
                }
                Ok(Command::Stop) => return ControlFlow::Break(()),
                Err(_) => break,
            }
        }
        let queues = if self.sweeping[OVERLAY_QUEUE].is_empty() {
            self.sweeping.len()
        } else {
            1
        };
        for queue in 0..queues {
            if let Some(group_key) = self.sweeping[queue].pop_front() {
                self.sweep_batch(group_key, now);
            }
        }
        viewer::report_traffic();
        if time - self.returned_memory_at >= RETURN_MEMORY_EVERY {
            self.returned_memory_at = time;
            mimalloc::collect(false);
        }
        ControlFlow::Continue(())
    }

    fn handle_event(&mut self, event: &Event, now: Now) {
        let Token(token) = event.token();
        let group_key = token >> VIEWER_BITS;
        let viewer_key = token & ((1 << VIEWER_BITS) - 1);
        let Some(group) = self.groups.get_mut(group_key) else {
            return;
        };
        let Some(viewer) = group.viewers.get_mut(viewer_key) else {
            return;
        };
        let was_blocked = viewer.is_blocked();
        let has_hung_up = event.is_read_closed() || event.is_error();
        let read = if event.is_readable() || has_hung_up {
            viewer.read(&mut self.read_buffer, has_hung_up, now)
        } else {
            Ok(())
        };
        // Frames about pins wait for the tick's one send, unless the socket was full then.
        let pins = if was_blocked {
            pins_of(&mut group.pins, viewer_key)
        } else {
            None
        };
        if read
            .and_then(|()| viewer.write(&group.broadcast, pins, now))
            .is_err()
        {
            self.remove(group_key, viewer_key);
        }
    }

    fn park(&mut self, viewer: NewViewer, now: Now) {
        let NewViewer {
            socket,
            tls,
            subscription:
                Subscription {
                    audience,
                    token_slot,
                    address,
                    pins,
                },
            encoding,
            preamble,
            early_input,
        } = viewer;
        let group_key = *self
            .group_of_audience
            .entry(audience.id())
            .or_insert_with(|| {
                let broadcast = audience.subscribe(self.mailbox.clone());

                self.groups.insert(ViewerGroup {
                    audience,
                    broadcast,
                    viewers: Slab::new(),
                    pins: Vec::new(),
                    token_slots: HashMap::new(),
                    sweep: None,
                })
            });
        let group = &mut self.groups[group_key];
        let viewer_key = group.viewers.vacant_key();
        group
            .token_slots
            .extend(token_slot.map(|token_slot| (viewer_key, token_slot)));
        if pins.is_some() {
            group
                .pins
                .resize_with(group.pins.len().max(viewer_key + 1), || None);
            group.pins[viewer_key] = pins;
            group
                .audience
                .viewers_with_pins
                .fetch_add(1, Ordering::Relaxed);
            // A group without pins is not told of ticks that leave its board unchanged, so its context may be old.
            if let Some(context) = group.audience.context_for(&group.broadcast.update) {
                group.broadcast.context = context;
            }
        }

        // Readiness is edge-triggered, so a socket that never fills never reports that it is writable again.
        let mut socket = TcpStream::from_std(socket);
        let token = Token(group_key << VIEWER_BITS | viewer_key);
        let registered = platform::expose_lag(&socket).and_then(|()| {
            self.poll.registry().register(
                &mut socket,
                token,
                Interest::READABLE | Interest::WRITABLE,
            )
        });
        group.viewers.insert(Viewer::new(
            ViewerSocket::new(socket, tls, encoding),
            address,
            &preamble,
            &group.broadcast.update,
            now,
        ));
        let viewer = &mut group.viewers[viewer_key];
        let started = registered
            .map_err(|_| Disconnected)
            .and_then(|()| {
                viewer.write(&group.broadcast, pins_of(&mut group.pins, viewer_key), now)
            })
            .and_then(|()| viewer.take_input(&early_input, now));
        if started.is_err() {
            self.remove(group_key, viewer_key);
        }
    }

    fn dismiss(&mut self, count: usize, overlays_too: bool, now: Now) {
        let groups = self
            .groups
            .iter_mut()
            .filter(|(_, group)| overlays_too || !group.audience.is_overlay);
        let viewers = groups.flat_map(|(group_key, group)| {
            group
                .viewers
                .iter_mut()
                .map(move |viewer| (group_key, viewer))
        });
        let staying = viewers.filter(|(_, (_, viewer))| !viewer.is_closing());
        let disconnected: Vec<_> = staying
            .take(count)
            .filter_map(|(group_key, (key, viewer))| {
                viewer
                    .dismiss(Busy::Draining, now)
                    .err()
                    .map(|Disconnected| (group_key, key))
            })
            .collect();
        disconnected
            .into_iter()
            .for_each(|(group_key, viewer_key)| self.remove(group_key, viewer_key));
    }

    fn list_viewers(&self, shard: u32, audiences: Option<&HashSet<u64>>) -> Vec<ViewerList> {
        let wanted = self
            .groups
            .iter()
            .filter(|(_, group)| audiences.is_none_or(|ids| ids.contains(&group.audience.id())));
        let list = |(group_key, group): (usize, &ViewerGroup)| {
            let viewers = group.viewers.iter().filter_map(|(viewer_key, viewer)| {
                Some(ViewerHandle {
                    address: viewer.address?,
                    shard,
                    group: group_key as u32,
                    viewer: viewer_key as u32,
                })
            });
            ViewerList {
                audience: group.audience.id(),
                viewers: viewers.collect(),
            }
        };
        wanted.map(list).collect()
    }

    fn evict_viewer(&mut self, handle: ViewerHandle, now: Now) -> bool {
        let group_key = handle.group as usize;
        let viewer_key = handle.viewer as usize;
        let viewer = self
            .groups
            .get(group_key)
            .and_then(|group| group.viewers.get(viewer_key));
        let is_there = viewer.is_some_and(|viewer| viewer.address == Some(handle.address));
        if is_there {
            self.evict(group_key, viewer_key, Busy::TooManyViewers, now);
        }
        is_there
    }

    fn evict_audience(&mut self, audience: u64, now: Now) -> usize {
        let Some(&group_key) = self.group_of_audience.get(&audience) else {
            return 0;
        };
        let viewer_keys: Vec<usize> = self.groups[group_key]
            .viewers
            .iter()
            .map(|(key, _)| key)
            .collect();
        for &viewer_key in &viewer_keys {
            self.evict(group_key, viewer_key, Busy::TooManyViews, now);
        }
        viewer_keys.len()
    }

    /// Says `bye` and closes without waiting for the viewer to hang up, since a newcomer needs the file descriptor now.
    fn evict(&mut self, group_key: usize, viewer_key: usize, busy: Busy, now: Now) {
        let viewer = &mut self.groups[group_key].viewers[viewer_key];
        if !viewer.is_closing() {
            viewer.dismiss(busy, now).ok();
        }
        self.remove(group_key, viewer_key);
    }

    fn begin_sweep(&mut self, sweep: Sweep) {
        let Sweep {
            audience,
            broadcast,
            done,
        } = sweep;
        let Some(&group_key) = self.group_of_audience.get(&audience) else {
            return;
        };
        let group = &mut self.groups[group_key];
        group.broadcast = broadcast;
        if group.sweep.replace((0, done)).is_none() {
            self.sweeping[group.queue()].push_back(group_key);
        }
    }

    fn sweep_batch(&mut self, group_key: usize, now: Now) {
        let group = &mut self.groups[group_key];
        let (start, done) = group
            .sweep
            .take()
            .expect("only groups with a sweep take turns");
        let mut disconnected = Vec::new();
        let mut next = start;
        let mut visited = 0;
        while visited < VIEWERS_PER_BATCH && next < group.viewers.capacity() {
            if let Some(viewer) = group.viewers.get_mut(next) {
                visited += 1;
                if viewer
                    .visit(&group.broadcast, pins_of(&mut group.pins, next), now)
                    .is_err()
                {
                    disconnected.push(next);
                }
            }
            next += 1;
        }
        if next < group.viewers.capacity() {
            group.sweep = Some((next, done));
            self.sweeping[group.queue()].push_back(group_key);
        }
        for viewer_key in disconnected {
            self.remove(group_key, viewer_key);
        }
    }

    /// Removes a viewer. Dropping its socket also removes it from the poll.
    fn remove(&mut self, group_key: usize, viewer_key: usize) {
        let ViewerGroup {
            audience,
            viewers,
            pins,
            token_slots,
            ..
        } = &mut self.groups[group_key];
        viewers.remove(viewer_key);
        token_slots.remove(&viewer_key);
        if pins.get_mut(viewer_key).and_then(Option::take).is_some() {
            audience.viewers_with_pins.fetch_sub(1, Ordering::Relaxed);
        }
        self.mailbox.viewers.fetch_sub(1, Ordering::Relaxed);
        if viewers.is_empty() {
            let group = self.groups.remove(group_key);
            self.group_of_audience.remove(&group.audience.id());
            self.sweeping
                .iter_mut()
                .for_each(|queue| queue.retain(|&key| key != group_key));
            group.audience.unsubscribe(&*self.mailbox);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::net;

    use super::{super::audience::Sweeper, *};
    use crate::{
        frame::State,
        gateway::{
            around::SweepContext, timeline::Moment, view::Projection, view_options::ViewOptions,
            wire::Encoding,
        },
        testing::head,
    };

    #[test]
    fn overlays_are_swept_before_viewers_whose_update_came_first() {
        let moment = |now_ms, rows| Moment {
            snapshot: head(now_ms, rows).snapshot,
            as_of: 0,
            state: State::Live,
            tick_ms: 1000,
            until: None,
        };
        let mut projection = Projection::new(ViewOptions::default(), &moment(1000, "a1"), true, 0);
        let context = Arc::new(SweepContext::new(
            moment(1000, "a1"),
            ViewOptions::default(),
            None,
        ));
        let broadcast = |update: &Arc<crate::gateway::wire::Update>| Broadcast {
            update: update.clone(),
            context: context.clone(),
        };
        let audiences = [false, true, true]
            .map(|is_overlay| Audience::new(broadcast(projection.latest()), is_overlay));
        let mut shard = Shard::new(Timeouts::default()).unwrap();
        let mut events = Events::with_capacity(8);
        let listener = net::TcpListener::bind("127.0.0.1:0").unwrap();
        let _clients = audiences.clone().map(|audience| {
            let client = net::TcpStream::connect(listener.local_addr().unwrap()).unwrap();
            let socket = listener.accept().unwrap().0;
            let subscription = Subscription {
                audience,
                token_slot: None,
                address: None,
                pins: None,
            };
            socket.set_nonblocking(true).unwrap();
            let encoding = Encoding::Sse {
                gzip: false,
                chunked: false,
            };
            shard.mailbox.post(Command::Park(Box::new(NewViewer {
                socket,
                tls: None,
                subscription,
                encoding,
                preamble: Default::default(),
                early_input: vec![],
            })));
            client
        });

        let update = projection.advance(&moment(2000, "a2"), true, 0).unwrap();
        let receipts = audiences.map(|audience| {
            let (done, receipt) = flume::bounded(0);
            shard.mailbox.request_sweep(Sweep {
                audience: audience.id(),
                broadcast: broadcast(&update),
                done,
            });
            receipt
        });
        let swept_after_each_turn = [(); 3].map(|()| {
            assert!(shard.run_once(&mut events).is_continue());
            receipts.each_ref().map(flume::Receiver::is_disconnected)
        });
        assert_eq!(
            swept_after_each_turn,
            [
                [false, true, false],
                [false, true, true],
                [true, true, true]
            ]
        );
    }
}
