//! A process that holds part of the crowd on one thread, with no task, buffer or decompressor per viewer.

mod decoder;
mod disruptions;
mod framing;
mod socket;
mod stream;
mod viewer;

use std::{
    cmp::Reverse,
    collections::{BinaryHeap, HashMap},
    io::{self, ErrorKind, Write},
    rc::Rc,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::Context;
use disruptions::{DisruptionSchedule, is_among};
use flume::TryRecvError;
use framing::StreamEnded;
use grandstand::{cli::raise_descriptor_limit, gateway::clock::unix_ms};
use mio::{Events, Interest, Poll, Token};
use rustls::{ClientConfig, ClientConnection};
use socket::ViewerSocket;
use stream::Stream;
use viewer::{Role, Shared, Viewer};

use crate::{
    endpoint::ViewerOptions,
    http::tls_settings,
    messages::{Assignment, WorkerReport},
    plan::{Phase, Plan},
    report::count,
};

const EVENTS_PER_TURN: usize = 512;
const DIALS_PER_TURN: usize = 64;
const LONGEST_SLEEP: Duration = Duration::from_millis(20);
/// A worker that waits on its sockets is woken for each frame, at a cost to it and to a server on the same machine.
/// So it lets frames gather, for this long for each worker that shares its core.
const BATCH_FOR: Duration = Duration::from_millis(1);
const CHECK_EVERY_SECONDS: u64 = 3;

struct Worker {
    plan: Plan,
    /// The number, in the whole crowd, of the first of `viewers`. The reference viewers come last.
    first_number: usize,
    viewers: Vec<Viewer>,
    streams: Vec<Stream>,
    dials: BinaryHeap<Reverse<(Instant, usize)>>,
    poll: Poll,
    tls: Option<Arc<ClientConfig>>,
    shared: Shared,
    schedule: DisruptionSchedule,
    batch_for: Duration,
    started_at: Instant,
    phase: (Phase, Instant),
}

pub fn run() -> anyhow::Result<()> {
    raise_descriptor_limit()?;
    let (sender, commands) = flume::unbounded();
    std::thread::spawn(move || {
        io::stdin()
            .lines()
            .map_while(Result::ok)
            .try_for_each(|line| sender.send(line))
    });
    let mut worker = Worker::new(serde_json::from_str(
        &commands.recv().context("no plan was given")?,
    )?)?;
    let (mut events, mut second) = (Events::with_capacity(EVENTS_PER_TURN), unix_ms() / 1000);
    loop {
        worker.take_turn(&mut events)?;
        if unix_ms() / 1000 != second {
            if worker.plan.disruptions.slow > 0.0 || second % CHECK_EVERY_SECONDS == 0 {
                worker.check_idle_viewers();
            }
            worker.report(std::mem::replace(&mut second, unix_ms() / 1000), 0)?;
        }
        match commands.try_recv() {
            Ok(order) => {
                worker.report(second, 0)?;
                worker.phase = (serde_json::from_str(&order)?, Instant::now());
            }
            Err(TryRecvError::Disconnected) => return worker.report_last(second),
            Err(TryRecvError::Empty) => {}
        }
    }
}

impl Worker {
    fn new(
        Assignment {
            plan,
            viewers: numbers,
        }: Assignment,
    ) -> anyhow::Result<Self> {
        let (mut streams, mut stream_of, mut viewers) = (Vec::new(), HashMap::new(), Vec::new());
        let mut places = HashMap::new();
        for number in numbers.clone() {
            let (stream, gateway) =
                *places
                    .entry(plan.endpoint_of(number))
                    .or_insert_with_key(|&endpoint| {
                        let name = plan.endpoints[endpoint].stream();
                        let stream = *stream_of.entry(name).or_insert_with(|| {
                            streams.push(Stream::new(
                                plan.endpoints
                                    .iter()
                                    .filter(|other| other.stream() == name)
                                    .cloned()
                                    .collect(),
                            ));
                            streams.len() - 1
                        });
                        (
                            stream,
                            plan.endpoints[..endpoint]
                                .iter()
                                .filter(|other| other.stream() == name)
                                .count(),
                        )
                    });
            streams[stream].decoder.viewers += 1;
            viewers.push(Viewer::new(
                if is_among(number, plan.disruptions.slow) {
                    Role::Slow
                } else {
                    Role::Plain
                },
                stream,
                gateway,
                plan.viewer_options(number),
            ));
        }

        let now = Instant::now();
        let mut order: Vec<usize> = (0..viewers.len()).collect();
        fastrand::shuffle(&mut order);
        let due = |turn: usize| now + plan.ramp.mul_f64(turn as f64 / numbers.len() as f64);
        let mut dials: BinaryHeap<_> = order
            .into_iter()
            .enumerate()
            .map(|(turn, viewer)| Reverse((due(turn), viewer)))
            .collect();
        for (number, stream) in streams.iter_mut().enumerate() {
            dials.push(Reverse((now, viewers.len())));
            viewers.push(Viewer::new(
                Role::Reference,
                number,
                stream.next_gateway(now),
                ViewerOptions::default(),
            ));
        }

        let has_tls = plan.endpoints.iter().any(|endpoint| endpoint.has_tls());
        let cores = std::thread::available_parallelism()?.get();
        let buffer = vec![0; 64 << 10].into();
        Ok(Self {
            first_number: numbers.start,
            viewers,
            streams,
            dials,
            poll: Poll::new()?,
            tls: has_tls
                .then(|| tls_settings(plan.authority.as_deref()))
                .transpose()?,
            shared: Shared {
                tally: Default::default(),
                buffer,
                held_count: Rc::default(),
                scores_are_times: plan.scores_are_times,
                caught_up_at: now,
            },
            schedule: DisruptionSchedule::new(
                plan.disruptions,
                numbers.len() as f64 / plan.viewers as f64,
            ),
            batch_for: (BATCH_FOR * (plan.viewers / numbers.len()).div_ceil(cores) as u32)
                .min(LONGEST_SLEEP),
            started_at: now,
            phase: (Phase::default(), now),
            plan,
        })
    }

    fn take_turn(&mut self, events: &mut Events) -> io::Result<()> {
        let before = Instant::now();
        let until_dial = self
            .dials
            .peek()
            .map_or(Duration::MAX, |Reverse((due, _))| {
                due.duration_since(before)
            });
        let timeout = until_dial.min(LONGEST_SLEEP);
        self.poll.poll(events, Some(timeout)).or_else(|error| {
            if error.kind() == ErrorKind::Interrupted {
                Ok(())
            } else {
                Err(error)
            }
        })?;
        let polled_at = Instant::now();
        // Time spent asleep delayed no frame, but time past the timeout was spent waiting for a core.
        self.shared.caught_up_at += (polled_at - before).min(timeout);

        let mut count = 0;
        for event in events.iter() {
            count += 1;
            if !self.is_stalled(event.token().0, polled_at) {
                self.read(event.token().0, event.is_read_closed());
            }
        }
        if count < EVENTS_PER_TURN {
            self.shared.caught_up_at = polled_at;
        }
        let now = Instant::now();
        self.disrupt(now);
        let mut dialled = 0;
        while let Some(&Reverse((due, viewer))) = self
            .dials
            .peek()
            .filter(|Reverse((due, _))| *due <= now && dialled < DIALS_PER_TURN)
        {
            self.dials.pop();
            self.shared.tally.dial_delay_ms.record(now - due);
            let outcome = self.dial(viewer);
            self.retry_if_failed(viewer, outcome);
            dialled += 1;
        }
        if (1..EVENTS_PER_TURN).contains(&count) && dialled < DIALS_PER_TURN {
            std::thread::sleep(self.batch_for.saturating_sub(polled_at.elapsed()));
        }
        Ok(())
    }

    fn dial(&mut self, index: usize) -> anyhow::Result<()> {
        let (viewer, now) = (&mut self.viewers[index], Instant::now());
        let stream = &mut self.streams[viewer.stream];
        let gateway = *viewer
            .gateway
            .get_or_insert_with(|| stream.next_gateway(now));
        let endpoint = &stream.gateways[gateway].endpoint;
        let sources = &self.plan.sources;
        let source = (self.first_number + index)
            .checked_rem(sources.len())
            .map(|turn| sources[turn]);
        let tls = match &self.tls {
            Some(settings) if endpoint.has_tls() => Some(ClientConnection::new(
                settings.clone(),
                endpoint.server_name()?,
            )?),
            _ => None,
        };
        let mut socket =
            ViewerSocket::dial(endpoint.address, source, viewer.role == Role::Slow, tls)?;
        socket.send(&if viewer.role == Role::Reference {
            endpoint.with_full_frames().request()
        } else {
            endpoint.with_viewer_options(&viewer.options).request()
        })?;
        self.poll.registry().register(
            &mut socket.tcp,
            Token(index),
            Interest::READABLE | Interest::WRITABLE,
        )?;
        viewer.begin(socket, stream, now);
        Ok(())
    }

    fn is_stalled(&self, index: usize, now: Instant) -> bool {
        let viewer = &self.viewers[index];
        viewer.role == Role::Slow
            && viewer.is_held()
            && self.schedule.is_stalled(index, now - self.started_at)
    }

    fn read(&mut self, index: usize, has_ended: bool) {
        let viewer = &mut self.viewers[index];
        let mut read = || viewer.read_and_reply(&mut self.streams[viewer.stream], &mut self.shared);
        // The first read may stop at the last data, and the second then finds the end.
        let outcome = read().and_then(|()| if has_ended { read() } else { Ok(()) });
        self.retry_if_failed(index, outcome);
    }

    fn retry_if_failed(&mut self, index: usize, outcome: anyhow::Result<()>) {
        let Err(error) = outcome else { return };
        let (viewer, now) = (&mut self.viewers[index], Instant::now());
        let wait = viewer.fail(
            &error,
            &mut self.streams[viewer.stream],
            &mut self.shared.tally,
            now,
        );
        self.dials
            .push(Reverse((now + wait.min(Duration::from_hours(24)), index)));
    }

    fn disrupt(&mut self, now: Instant) {
        let (Phase::Measuring, since) = self.phase else {
            return;
        };
        for _ in 0..self
            .schedule
            .leavers(now - since)
            .min(self.viewers.len() as u64)
        {
            let index = fastrand::usize(..self.viewers.len() - self.streams.len());
            if self.viewers[index].is_held() {
                self.viewers[index].leave();
                self.dials.push(Reverse((now, index)));
            }
        }
        if let Some(share) = self.schedule.storm(now - since) {
            let first = fastrand::usize(..1000);
            let held = self
                .viewers
                .iter_mut()
                .enumerate()
                .filter(|(index, viewer)| viewer.is_held() && is_among(first + index, share));
            self.dials
                .extend(held.map(|(index, viewer)| Reverse((now + viewer.cut_off(now), index))));
        }
    }

    /// Wakes slow viewers, and gives up on silent connections. Those are read first, in case the delay is ours.
    fn check_idle_viewers(&mut self) {
        let now = Instant::now();
        for index in 0..self.viewers.len() {
            let viewer = &self.viewers[index];
            if (viewer.role == Role::Slow || viewer.has_gone_silent(now))
                && !self.is_stalled(index, now)
            {
                self.read(index, true);
                if self.viewers[index].has_gone_silent(now) {
                    self.retry_if_failed(
                        index,
                        Err(StreamEnded("the server went silent".into()).into()),
                    );
                }
            }
        }
    }

    /// A stalled viewer has not noticed if its connection has ended, so each reads once more.
    fn report_last(&mut self, second: u64) -> anyhow::Result<()> {
        for index in 0..self.viewers.len() {
            if self.viewers[index].role == Role::Slow {
                self.read(index, true);
            }
        }
        for state in self.viewers.iter().filter_map(Viewer::state_of_pin) {
            count(&mut self.shared.tally.pins, &state, 1);
        }
        self.shared.tally.unchecked_streams = self
            .streams
            .iter()
            .filter(|stream| !stream.is_checked)
            .count() as u64;
        self.report(
            second,
            self.viewers
                .iter()
                .filter(|viewer| viewer.is_behind(&self.streams[viewer.stream]))
                .count(),
        )
    }

    fn report(&mut self, second: u64, behind: usize) -> anyhow::Result<()> {
        let held = Rc::strong_count(&self.shared.held_count) - 1;
        let report = WorkerReport {
            second,
            phase: self.phase.0,
            held,
            behind,
            tally: std::mem::take(&mut self.shared.tally),
        };
        Ok(writeln!(
            io::stdout(),
            "{}",
            serde_json::to_string(&report)?
        )?)
    }
}
