//! One gateway in virtual time. Its admission and its shed level are the product's own code; its CPU is a model.

use std::{
    collections::VecDeque,
    net::Ipv4Addr,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use grandstand::{
    client::{Backoff, FIRST_FRAME_WAIT},
    gateway::{
        Admission, AutomaticLevel, Caller, GatewayStatus, Load, SAMPLE_EVERY, clock::millis,
    },
};

use super::fleet::Fleet;

pub const STEP: Duration = Duration::from_millis(10);
/// The page asks for a pinned player this often.
const READ_EVERY: Duration = Duration::from_millis(6250);
/// Each viewer has an address of its own, so the limits on one address are left out by using an exempt one.
const VIEWER: Caller = Caller {
    address: std::net::IpAddr::V4(Ipv4Addr::LOCALHOST),
    holder: None,
};

#[derive(Clone, Default)]
pub struct VirtualClock(Arc<AtomicU64>);

impl VirtualClock {
    pub fn set(&self, now: Duration) {
        self.0.store(now.as_millis() as u64, Ordering::Relaxed);
    }
}

impl governor::clock::Clock for VirtualClock {
    type Instant = Duration;

    fn now(&self) -> Duration {
        Duration::from_millis(self.0.load(Ordering::Relaxed))
    }
}

/// What all gateways did in one step.
#[derive(Default)]
pub struct Work {
    pub admitted: usize,
    pub frames: f64,
    pub merged_ticks: usize,
    /// Each viewer's state and the gateway's hint, if it got one.
    pub sent_away: Vec<(Backoff, Option<u64>)>,
}

pub struct Gateway {
    pub viewers: usize,
    pub level: u8,
    /// Connections that wait to be accepted, with the time at which each was dialled.
    pub backlog: VecDeque<(Duration, Backoff)>,
    admission: Admission<VirtualClock>,
    automatic: AutomaticLevel,
    /// When the sweep under way began, and how many viewers it has left.
    sweep: Option<(Duration, f64)>,
    owes_diff: bool,
    /// Every viewer is told when "around me" goes off or on, which takes a sweep of its own.
    owes_status: bool,
    last_sweeps: [Duration; 2],
    /// CPU that a connect has begun to use and could not finish within a step.
    connect_credit_us: f64,
}

impl Gateway {
    pub fn new(fleet: &Fleet, viewers: usize, clock: VirtualClock) -> Self {
        Self {
            viewers,
            level: 0,
            backlog: VecDeque::new(),
            admission: Admission::new(fleet.limits.clone(), clock),
            automatic: AutomaticLevel::default(),
            sweep: None,
            owes_diff: false,
            owes_status: false,
            last_sweeps: Default::default(),
            connect_credit_us: 0.0,
        }
    }

    pub fn step(&mut self, fleet: &Fleet, now: Duration, work: &mut Work) {
        let is_due = |every: Duration| now.as_millis() % every.as_millis() < STEP.as_millis();
        if is_due(fleet.tick) {
            work.merged_ticks += usize::from(std::mem::replace(&mut self.owes_diff, true));
        }
        if self.sweep.is_none()
            && (std::mem::take(&mut self.owes_status) || std::mem::take(&mut self.owes_diff))
        {
            self.sweep = Some((now, self.viewers as f64));
        }
        while let Some((_, backoff)) = self
            .backlog
            .pop_front_if(|(dialled, _)| now - *dialled > FIRST_FRAME_WAIT)
        {
            work.sent_away.push((backoff, None));
        }

        // The kernel gives the fan-out's threads and the accepting threads equal shares, and each what the other leaves.
        let cpu_us = fleet.cores * STEP.as_micros() as f64;
        let wanted_by_connects = self.backlog.len() as f64 * fleet.costs.cpu_us_per_connect;
        let swept_us = self.go_on_sweeping(
            fleet,
            (cpu_us - wanted_by_connects).max(cpu_us / 2.0),
            now,
            work,
        );
        self.accept(fleet, cpu_us - swept_us, work);
        if is_due(SAMPLE_EVERY) {
            let (level, _) = self.automatic.observe(self.load(fleet), millis(now));
            self.owes_status ^= (level == 0) != (self.level == 0);
            self.level = level;
        }
    }

    /// Returns the CPU that it used.
    fn go_on_sweeping(
        &mut self,
        fleet: &Fleet,
        cpu_us: f64,
        now: Duration,
        work: &mut Work,
    ) -> f64 {
        let Some((began, left)) = self.sweep else {
            return 0.0;
        };
        let frames = left.min(cpu_us / fleet.costs.cpu_us_per_frame);
        work.frames += frames;
        self.sweep = (frames < left).then_some((began, left - frames));
        if self.sweep.is_none() {
            self.last_sweeps = [self.last_sweeps[1], now + STEP - began];
        }
        frames * fleet.costs.cpu_us_per_frame
    }

    /// A newcomer who is turned away has cost as much as one who is let in, since the handshakes come first.
    fn accept(&mut self, fleet: &Fleet, cpu_us: f64, work: &mut Work) {
        self.connect_credit_us = if self.backlog.is_empty() {
            0.0
        } else {
            self.connect_credit_us + cpu_us
        };
        while self.connect_credit_us >= fleet.costs.cpu_us_per_connect
            && let Some((_, backoff)) = self.backlog.pop_front()
        {
            self.connect_credit_us -= fleet.costs.cpu_us_per_connect;
            match self.admission.enter(
                &VIEWER,
                GatewayStatus {
                    viewers: self.viewers,
                    shed_level: self.level,
                    is_draining: false,
                },
            ) {
                Ok(_) => (self.viewers, work.admitted) = (self.viewers + 1, work.admitted + 1),
                Err(busy) => work
                    .sent_away
                    .push((backoff, Some(self.admission.retry_ms(busy)))),
            }
        }
    }

    fn load(&self, fleet: &Fleet) -> Load {
        // Pages stop asking while reads are shed.
        let asking = if self.level == 0 {
            self.viewers as f64 * fleet.pinned
        } else {
            0.0
        };
        Load {
            reads: asking / READ_EVERY.as_secs_f64() / f64::from(fleet.limits.read_budget.get()),
            store_latency: 0.0,
            sweep: self.last_sweeps[0]
                .min(self.last_sweeps[1])
                .div_duration_f64(fleet.tick.max(Duration::from_secs(1))),
            occupancy: self.viewers as f64 / fleet.limits.viewers as f64,
        }
    }
}
