//! One thread that owns many sockets. It sweeps each view's viewers in slices, and between slices attends to
//! input and newcomers, so a large crowd delays neither them nor a small view.

use std::{
    collections::{HashMap, HashSet, VecDeque},
    io,
    ops::ControlFlow,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering},
    },
    time::Duration,
};

use mio::{Events, Interest, Poll, Token, Waker, event::Event, net::TcpStream};
use slab::Slab;
use tokio::sync::oneshot;

use super::{
    Arrival, Audience, News, Occupant, RoomRoll, Seat,
    conduit::Conduit,
    pace::{Now, Patience},
    viewer::{self, Gone, Viewer},
};
use crate::gateway::{
    Busy, Pass,
    around::Followed,
    clock::{self, Millis},
    platform,
};

/// Viewers per turn of a sweep, and commands per turn of the inbox: a millisecond or two.
const SLICE: usize = 256;
/// Sending to this many costs more than encoding for them.
const CROWD: usize = 32;
/// While newcomers keep coming they are taken in this often. Waking the shard for each took a seventh of a connect's CPU.
const NAP: Duration = Duration::from_millis(2);
/// Newcomers' full frames are made on this thread and freed on another, and only this one can give their pages back.
const RETURN_MEMORY_EVERY: Millis = 2000;
const FIRST: usize = 0;
const WAKER: Token = Token(usize::MAX);
/// A token is a room's key above a viewer's.
const VIEWER_BITS: u32 = usize::BITS * 5 / 8;

pub enum Command {
    Park(Box<Arrival>),
    /// Dropping `done` tells the view that this shard has finished.
    Sweep {
        audience: u64,
        news: News,
        done: flume::Sender<()>,
    },
    /// Says `bye` to this many viewers, overlays excepted.
    Dismiss(usize),
    DismissAll,
    /// `shard` is this shard's own number.
    RollCall {
        shard: u32,
        audiences: Option<Arc<HashSet<u64>>>,
        reply: oneshot::Sender<Vec<RoomRoll>>,
    },
    Evict {
        occupant: Occupant,
        reply: oneshot::Sender<bool>,
    },
    EvictAll {
        audience: u64,
        reply: oneshot::Sender<usize>,
    },
    Stop,
}

/// How other threads reach a shard.
pub struct Mailbox {
    inbox: flume::Sender<Command>,
    waker: Waker,
    /// The shard will look at its inbox within a `NAP` by itself.
    is_napping: AtomicBool,
    /// Parked, or on the way in.
    pub viewers: AtomicUsize,
}

impl Mailbox {
    pub fn is_congested(&self) -> bool {
        self.inbox.len() > SLICE
    }

    pub fn post(&self, command: Command) {
        let can_wait = matches!(command, Command::Park(_));
        if self.inbox.send(command).is_ok() && !(can_wait && self.is_napping.load(Ordering::SeqCst))
        {
            self.waker.wake().expect("a live shard can be woken");
        }
    }
}

/// The viewers of one view on this shard.
struct Room {
    audience: Arc<Audience>,
    news: News,
    viewers: Slab<Viewer>,
    /// By viewer, and no longer than it has to be.
    followed: Vec<Option<Followed>>,
    /// By viewer. Kept here so that the many without a token do not pay for a field.
    passes: HashMap<usize, Pass>,
    /// The next viewer to visit, and the view's receipt, while a sweep is under way.
    sweep: Option<(usize, flume::Sender<()>)>,
}

impl Room {
    fn queue(&self) -> usize {
        if self.audience.goes_first {
            FIRST
        } else {
            1 + usize::from(self.viewers.len() < CROWD)
        }
    }
}

fn followed_by(followed: &mut [Option<Followed>], viewer_key: usize) -> Option<&mut Followed> {
    followed.get_mut(viewer_key)?.as_mut()
}

pub struct Shard {
    poll: Poll,
    inbox: flume::Receiver<Command>,
    mailbox: Arc<Mailbox>,
    patience: Patience,
    rooms: Slab<Room>,
    room_of_audience: HashMap<u64, usize>,
    /// Exactly the rooms that have a sweep, in turn order: overlays, crowds, and small rooms. Overlays go before all
    /// others. Crowds take turns with the small rooms, of which there may be thousands.
    sweeping: [VecDeque<usize>; 3],
    read_buffer: Box<[u8]>,
    last_arrival_at: Millis,
    returned_memory_at: Millis,
}

impl Shard {
    pub fn spawn(name: String, patience: Patience) -> io::Result<Arc<Mailbox>> {
        let mut shard = Self::new(patience)?;
        let mailbox = shard.mailbox.clone();
        std::thread::Builder::new().name(name).spawn(move || {
            let mut events = Events::with_capacity(1024);
            while shard.take_turn(&mut events).is_continue() {}
        })?;
        Ok(mailbox)
    }

    fn new(patience: Patience) -> io::Result<Self> {
        let poll = Poll::new()?;
        let (sender, inbox) = flume::unbounded();
        let waker = Waker::new(poll.registry(), WAKER)?;
        Ok(Self {
            poll,
            inbox,
            mailbox: Arc::new(Mailbox {
                inbox: sender,
                waker,
                is_napping: false.into(),
                viewers: AtomicUsize::new(0),
            }),
            patience,
            rooms: Slab::new(),
            room_of_audience: HashMap::new(),
            sweeping: Default::default(),
            read_buffer: vec![0; 8192].into(),
            last_arrival_at: Millis::MIN,
            returned_memory_at: 0,
        })
    }

    fn take_turn(&mut self, events: &mut Events) -> ControlFlow<()> {
        let is_napping = clock::now() <= self.last_arrival_at + clock::millis(NAP);
        // Before the look at the inbox, so that a newcomer is either seen there or wakes the shard.
        self.mailbox.is_napping.store(is_napping, Ordering::SeqCst);
        let has_work =
            self.sweeping.iter().any(|queue| !queue.is_empty()) || !self.inbox.is_empty();
        if let Err(error) = self.poll.poll(
            events,
            has_work
                .then_some(Duration::ZERO)
                .or(is_napping.then_some(NAP)),
        ) {
            assert_eq!(
                error.kind(),
                io::ErrorKind::Interrupted,
                "polling the viewers' sockets failed: {error}"
            );
        }
        let time = clock::now();
        let now = Now::new(time, &self.patience);
        for event in events.iter().filter(|event| event.token() != WAKER) {
            self.attend(event, now);
        }
        for _ in 0..SLICE {
            match self.inbox.try_recv() {
                Ok(Command::Park(arrival)) => {
                    self.last_arrival_at = time;
                    self.park(*arrival, now);
                }
                Ok(Command::Sweep {
                    audience,
                    news,
                    done,
                }) => self.begin_sweep(audience, news, done),
                Ok(Command::Dismiss(count)) => self.dismiss(count, false, now),
                Ok(Command::DismissAll) => self.dismiss(usize::MAX, true, now),
                Ok(Command::RollCall {
                    shard,
                    audiences,
                    reply,
                }) => {
                    reply.send(self.roll_call(shard, audiences.as_deref())).ok();
                }
                Ok(Command::Evict { occupant, reply }) => {
                    reply.send(self.evict_occupant(occupant, now)).ok();
                }
                Ok(Command::EvictAll { audience, reply }) => {
                    reply.send(self.evict_audience(audience, now)).ok();
                }
                Ok(Command::Stop) => return ControlFlow::Break(()),
                Err(_) => break,
            }
        }
        let queues = if self.sweeping[FIRST].is_empty() {
            self.sweeping.len()
        } else {
            1
        };
        for queue in 0..queues {
            if let Some(room_key) = self.sweeping[queue].pop_front() {
                self.sweep_slice(room_key, now);
            }
        }
        viewer::report_traffic();
        if time - self.returned_memory_at >= RETURN_MEMORY_EVERY {
            self.returned_memory_at = time;
            mimalloc::collect(false);
        }
        ControlFlow::Continue(())
    }

    fn attend(&mut self, event: &Event, now: Now) {
        let Token(token) = event.token();
        let (room_key, viewer_key) = (token >> VIEWER_BITS, token & ((1 << VIEWER_BITS) - 1));
        let Some(room) = self.rooms.get_mut(room_key) else {
            return;
        };
        let Some(viewer) = room.viewers.get_mut(viewer_key) else {
            return;
        };
        let was_blocked = viewer.is_blocked();
        let has_hung_up = event.is_read_closed() || event.is_error();
        let read = if event.is_readable() || has_hung_up {
            viewer.read(&mut self.read_buffer, has_hung_up, now)
        } else {
            Ok(())
        };
        // Followed players wait for the tick's one send, unless that was refused.
        let followed = if was_blocked {
            followed_by(&mut room.followed, viewer_key)
        } else {
            None
        };
        if read
            .and_then(|()| viewer.write(&room.news, followed, now))
            .is_err()
        {
            self.remove(room_key, viewer_key);
        }
    }

    fn park(&mut self, arrival: Arrival, now: Now) {
        let Arrival {
            socket,
            tls,
            seat:
                Seat {
                    audience,
                    pass,
                    address,
                    followed,
                },
            encoding,
            greeting,
            early_input,
        } = arrival;
        let room_key = *self.room_of_audience.entry(audience.id).or_insert_with(|| {
            let news = audience.subscribe(self.mailbox.clone());
            let (viewers, followed, passes) = Default::default();
            self.rooms.insert(Room {
                audience,
                news,
                viewers,
                followed,
                passes,
                sweep: None,
            })
        });
        let room = &mut self.rooms[room_key];
        let viewer_key = room.viewers.vacant_key();
        room.passes.extend(pass.map(|pass| (viewer_key, pass)));
        if followed.is_some() {
            room.followed
                .resize_with(room.followed.len().max(viewer_key + 1), || None);
            room.followed[viewer_key] = followed;
            room.audience.followers.fetch_add(1, Ordering::Relaxed);
            // A room without such viewers has not been told of ticks that left its board as it was.
            if let Some(scene) = room.audience.scene_for(&room.news.update) {
                room.news.scene = scene;
            }
        }

        // Readiness is edge-triggered, so a socket that never fills never reports that it is writable again.
        let (mut socket, token) = (
            TcpStream::from_std(socket),
            Token(room_key << VIEWER_BITS | viewer_key),
        );
        let registered = platform::expose_lag(&socket).and_then(|()| {
            self.poll.registry().register(
                &mut socket,
                token,
                Interest::READABLE | Interest::WRITABLE,
            )
        });
        room.viewers.insert(Viewer::new(
            Conduit::new(socket, tls, encoding),
            address,
            &greeting,
            &room.news.update,
            now,
        ));
        let viewer = &mut room.viewers[viewer_key];
        let started = registered
            .map_err(|_| Gone)
            .and_then(|()| {
                viewer.write(&room.news, followed_by(&mut room.followed, viewer_key), now)
            })
            .and_then(|()| viewer.take_input(&early_input, now));
        if started.is_err() {
            self.remove(room_key, viewer_key);
        }
    }

    fn dismiss(&mut self, count: usize, overlays_too: bool, now: Now) {
        let rooms = self
            .rooms
            .iter_mut()
            .filter(|(_, room)| overlays_too || !room.audience.goes_first);
        let viewers = rooms.flat_map(|(room_key, room)| {
            room.viewers
                .iter_mut()
                .map(move |viewer| (room_key, viewer))
        });
        let staying = viewers.filter(|(_, (_, viewer))| !viewer.is_closing());
        let gone: Vec<_> = staying
            .take(count)
            .filter_map(|(room_key, (key, viewer))| {
                viewer
                    .dismiss(Busy::Draining, now)
                    .err()
                    .map(|Gone| (room_key, key))
            })
            .collect();
        gone.into_iter()
            .for_each(|(room_key, viewer_key)| self.remove(room_key, viewer_key));
    }

    fn roll_call(&self, shard: u32, audiences: Option<&HashSet<u64>>) -> Vec<RoomRoll> {
        let wanted = self
            .rooms
            .iter()
            .filter(|(_, room)| audiences.is_none_or(|ids| ids.contains(&room.audience.id)));
        let roll = |(room_key, room): (usize, &Room)| {
            let occupants = room.viewers.iter().filter_map(|(viewer_key, viewer)| {
                Some(Occupant {
                    address: viewer.address?,
                    shard,
                    room: room_key as u32,
                    viewer: viewer_key as u32,
                })
            });
            RoomRoll {
                audience: room.audience.id,
                occupants: occupants.collect(),
            }
        };
        wanted.map(roll).collect()
    }

    fn evict_occupant(&mut self, occupant: Occupant, now: Now) -> bool {
        let (room_key, viewer_key) = (occupant.room as usize, occupant.viewer as usize);
        let viewer = self
            .rooms
            .get(room_key)
            .and_then(|room| room.viewers.get(viewer_key));
        let is_there = viewer.is_some_and(|viewer| viewer.address == Some(occupant.address));
        if is_there {
            self.evict(room_key, viewer_key, Busy::TooManyViewers, now);
        }
        is_there
    }

    fn evict_audience(&mut self, audience: u64, now: Now) -> usize {
        let Some(&room_key) = self.room_of_audience.get(&audience) else {
            return 0;
        };
        let viewer_keys: Vec<usize> = self.rooms[room_key]
            .viewers
            .iter()
            .map(|(key, _)| key)
            .collect();
        for &viewer_key in &viewer_keys {
            self.evict(room_key, viewer_key, Busy::TooManyViews, now);
        }
        viewer_keys.len()
    }

    /// Says `bye` and closes without waiting for the viewer to hang up, since a newcomer needs the descriptor now.
    fn evict(&mut self, room_key: usize, viewer_key: usize, busy: Busy, now: Now) {
        let viewer = &mut self.rooms[room_key].viewers[viewer_key];
        if !viewer.is_closing() {
            viewer.dismiss(busy, now).ok();
        }
        self.remove(room_key, viewer_key);
    }

    fn begin_sweep(&mut self, audience: u64, news: News, done: flume::Sender<()>) {
        let Some(&room_key) = self.room_of_audience.get(&audience) else {
            return;
        };
        let room = &mut self.rooms[room_key];
        room.news = news;
        if room.sweep.replace((0, done)).is_none() {
            self.sweeping[room.queue()].push_back(room_key);
        }
    }

    fn sweep_slice(&mut self, room_key: usize, now: Now) {
        let room = &mut self.rooms[room_key];
        let (start, done) = room
            .sweep
            .take()
            .expect("only rooms with a sweep take turns");
        let mut gone = Vec::new();
        let (mut next, mut visited) = (start, 0);
        while visited < SLICE && next < room.viewers.capacity() {
            if let Some(viewer) = room.viewers.get_mut(next) {
                visited += 1;
                if viewer
                    .visit(&room.news, followed_by(&mut room.followed, next), now)
                    .is_err()
                {
                    gone.push(next);
                }
            }
            next += 1;
        }
        if next < room.viewers.capacity() {
            room.sweep = Some((next, done));
            self.sweeping[room.queue()].push_back(room_key);
        }
        for viewer_key in gone {
            self.remove(room_key, viewer_key);
        }
    }

    /// Dropping the socket also takes it out of the poll.
    fn remove(&mut self, room_key: usize, viewer_key: usize) {
        let Room {
            audience,
            viewers,
            followed,
            passes,
            ..
        } = &mut self.rooms[room_key];
        viewers.remove(viewer_key);
        passes.remove(&viewer_key);
        if followed
            .get_mut(viewer_key)
            .and_then(Option::take)
            .is_some()
        {
            audience.followers.fetch_sub(1, Ordering::Relaxed);
        }
        self.mailbox.viewers.fetch_sub(1, Ordering::Relaxed);
        if viewers.is_empty() {
            let room = self.rooms.remove(room_key);
            self.room_of_audience.remove(&room.audience.id);
            self.sweeping
                .iter_mut()
                .for_each(|queue| queue.retain(|&key| key != room_key));
            room.audience.unsubscribe(&self.mailbox);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::net;

    use super::*;
    use crate::{
        frame::State,
        gateway::{Moment, Projection, ViewOptions, around::Scene, wire::Encoding},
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
        let scene = Arc::new(Scene::new(moment(1000, "a1"), ViewOptions::default(), None));
        let news = |update: &Arc<crate::gateway::wire::Update>| News {
            update: update.clone(),
            scene: scene.clone(),
        };
        let audiences = [false, true, true]
            .map(|goes_first| Audience::new(news(projection.latest()), goes_first));
        let (mut shard, mut events) = (
            Shard::new(Patience::default()).unwrap(),
            Events::with_capacity(8),
        );
        let listener = net::TcpListener::bind("127.0.0.1:0").unwrap();
        let _clients = audiences.clone().map(|audience| {
            let client = net::TcpStream::connect(listener.local_addr().unwrap()).unwrap();
            let (socket, seat) = (
                listener.accept().unwrap().0,
                Seat {
                    audience,
                    pass: None,
                    address: None,
                    followed: None,
                },
            );
            socket.set_nonblocking(true).unwrap();
            let encoding = Encoding::Sse {
                gzip: false,
                chunked: false,
            };
            shard.mailbox.post(Command::Park(Box::new(Arrival {
                socket,
                tls: None,
                seat,
                encoding,
                greeting: Default::default(),
                early_input: vec![],
            })));
            client
        });

        let update = projection.advance(&moment(2000, "a2"), true, 0).unwrap();
        let receipts = audiences.map(|audience| {
            let (done, receipt) = flume::bounded(0);
            shard.mailbox.post(Command::Sweep {
                audience: audience.id,
                news: news(&update),
                done,
            });
            receipt
        });
        let swept_after_each_turn = [(); 3].map(|()| {
            assert!(shard.take_turn(&mut events).is_continue());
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
