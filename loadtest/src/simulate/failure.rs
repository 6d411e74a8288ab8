//! Some of a fleet's gateways die at once, and each of their viewers finds its own way back.

use std::{collections::BTreeMap, time::Duration};

use grandstand::{client::Backoff, gateway::HIGHEST_LEVEL};
use serde::Serialize;

use super::{
    fleet::Fleet,
    gateway::{Gateway, STEP, VirtualClock, Work},
};

/// The fleet runs for this long first, so that it reaches its ordinary shed level.
const BEFORE_THE_LOSS: Duration = Duration::from_secs(15);
pub const LONGEST: Duration = Duration::from_mins(10);

#[derive(Default, Serialize)]
pub struct Recovery {
    pub gateways_lost: usize,
    pub viewers_lost: usize,
    /// Seconds until half, 99% and all of them were back. `None` if that did not happen.
    pub p50_s: Option<f64>,
    pub p99_s: Option<f64>,
    pub all_s: Option<f64>,
    pub still_out: usize,
    pub turn_aways: usize,
    pub highest_shed_level: u8,
    pub last_shed_level: u8,
    /// Ticks that a gateway folded into the next, summed over gateways.
    pub merged_ticks: usize,
    pub peak_gbit_per_s: f64,
}

/// Viewers who are waiting, by the step in which they will dial.
#[derive(Default)]
struct Waiting(BTreeMap<u128, Vec<Backoff>>);

impl Waiting {
    fn add(&mut self, mut backoff: Backoff, now: Duration, lasted: Duration, hint_ms: Option<u64>) {
        let due = now + backoff.wait(lasted, hint_ms, fastrand::f64());
        self.0
            .entry(due.as_millis() / STEP.as_millis() + 1)
            .or_default()
            .push(backoff);
    }

    fn take_due(&mut self, now: Duration) -> Vec<Backoff> {
        self.0
            .remove(&(now.as_millis() / STEP.as_millis()))
            .unwrap_or_default()
    }
}

pub fn lose_gateways(fleet: &Fleet, count: usize) -> Recovery {
    follow_loss(fleet, count, |_| false)
}

/// Returns true if every viewer returns with no tick merged and no newcomer shed, and nothing is shed at the end.
pub fn survives_loss(fleet: &Fleet, count: usize) -> bool {
    let has_failed = |recovery: &Recovery| {
        recovery.merged_ticks > 0 || recovery.highest_shed_level == HIGHEST_LEVEL
    };
    let recovery = follow_loss(fleet, count, has_failed);
    !has_failed(&recovery) && recovery.still_out == 0 && recovery.last_shed_level == 0
}

fn follow_loss(fleet: &Fleet, count: usize, has_seen_enough: fn(&Recovery) -> bool) -> Recovery {
    // The product's jitter draws on this too, so the same question always gets the same answer.
    fastrand::seed(1);
    let (clock, mut waiting) = (VirtualClock::default(), Waiting::default());
    let survivors = count - fleet.lost_of(count);
    let share = |number: usize| {
        (fleet.viewers * (number + 1) / count - fleet.viewers * number / count)
            .min(fleet.limits.viewers)
    };
    let mut gateways: Vec<_> = (0..survivors)
        .map(|number| Gateway::new(fleet, share(number), clock.clone()))
        .collect();
    let viewers_lost = fleet.viewers
        - gateways
            .iter()
            .map(|gateway| gateway.viewers)
            .sum::<usize>();
    (0..viewers_lost)
        .for_each(|_| waiting.add(Backoff::default(), BEFORE_THE_LOSS, BEFORE_THE_LOSS, None));

    let mut recovery = Recovery {
        gateways_lost: count - survivors,
        viewers_lost,
        still_out: viewers_lost,
        ..Recovery::default()
    };
    let (mut turn, mut bytes_this_second) = (0, 0.0);
    for now in (0..)
        .map(|step| STEP * step)
        .take_while(|now| *now < BEFORE_THE_LOSS + LONGEST)
    {
        clock.set(now);
        let in_rotation = if now < BEFORE_THE_LOSS + fleet.detection {
            count
        } else {
            survivors
        };
        for backoff in waiting.take_due(now) {
            turn = (turn + 1) % in_rotation;
            match gateways.get_mut(turn) {
                Some(gateway) => gateway.backlog.push_back((now, backoff)),
                None => waiting.add(backoff, now, Duration::ZERO, None),
            }
        }
        let mut work = Work::default();
        gateways
            .iter_mut()
            .for_each(|gateway| gateway.step(fleet, now, &mut work));

        bytes_this_second += fleet.egress_bytes(work.frames, work.admitted as f64);
        if (now + STEP).subsec_millis() == 0 {
            recovery.peak_gbit_per_s = recovery
                .peak_gbit_per_s
                .max(std::mem::take(&mut bytes_this_second) * 8e-9);
        }
        recovery.note(
            &work,
            &gateways,
            (now + STEP).saturating_sub(BEFORE_THE_LOSS),
        );
        work.sent_away
            .into_iter()
            .for_each(|(backoff, hint_ms)| waiting.add(backoff, now, Duration::ZERO, hint_ms));
        // A level can still come on for a while, and takes longer to go off.
        let calm_since = recovery
            .all_s
            .map(|seconds| BEFORE_THE_LOSS * 2 + fleet.tick * 3 + Duration::from_secs_f64(seconds));
        if has_seen_enough(&recovery)
            || (recovery.last_shed_level == 0 && calm_since.is_some_and(|since| now > since))
        {
            break;
        }
    }
    recovery
}

impl Recovery {
    fn note(&mut self, work: &Work, gateways: &[Gateway], since_loss: Duration) {
        self.still_out -= work.admitted;
        self.turn_aways += work.sent_away.len();
        self.merged_ticks += work.merged_ticks;
        self.last_shed_level = gateways
            .iter()
            .map(|gateway| gateway.level)
            .max()
            .unwrap_or(0);
        self.highest_shed_level = self.highest_shed_level.max(self.last_shed_level);
        for (time, share_out) in [
            (&mut self.p50_s, 0.5),
            (&mut self.p99_s, 0.01),
            (&mut self.all_s, 0.0),
        ] {
            if self.still_out as f64 <= self.viewers_lost as f64 * share_out {
                time.get_or_insert(since_loss.as_secs_f64());
            }
        }
    }
}
