//! Chooses the shed level from the gateway's load. No clock.
//!
//! A level comes on quickly and goes off slowly. Shedding removes the very load that caused it, so a level that is
//! needed again soon after it ended stays on twice as long the next time.

use crate::gateway::clock::Millis;

/// How far a load must fall below its limit to count as calm.
const CALM: f64 = 0.7;
/// Level 2 closes no connection, so it does not make sweeps shorter. If they had to fall as far as other loads, one bad
/// moment could close a gateway to newcomers for good.
const CALM_SWEEP_FOR_NEWCOMERS: f64 = 0.8 / SWEEP_FOR_LEVEL_2;
/// Level 1 comes on when sweeps take this share of a tick.
const SWEEP_FOR_LEVEL_1: f64 = 0.7;
const SWEEP_FOR_LEVEL_2: f64 = 0.9;
const CALM_OCCUPANCY: f64 = 0.99;
const FIRST_CALM_TIME: Millis = 10_000;
const LONGEST_CALM_TIME: Millis = 160_000;
const RELAPSE_WITHIN: Millis = 60_000;

/// One sample. Each figure is a share of its limit.
#[derive(Clone, Copy, Debug, Default)]
pub struct Load {
    /// The reads that viewers asked of the store, whether served or not, as a share of the budget.
    pub reads: f64,
    pub store_latency: f64,
    /// The time that a sweep takes, as a share of its tick.
    pub sweep: f64,
    pub occupancy: f64,
}

impl Load {
    pub fn is_near_level_1(self) -> bool {
        self.reads
            .max(self.store_latency)
            .max(self.sweep / SWEEP_FOR_LEVEL_1)
            >= CALM
    }
}

/// Turns one level on and off.
#[derive(Default)]
struct Switch {
    /// The signal that turned the level on, or `None` while it is off.
    cause: Option<&'static str>,
    was_over: bool,
    /// When any signal was last above its calm share.
    last_loaded_at: Millis,
    off_at: Option<Millis>,
    calm_time_needed: Millis,
}

impl Switch {
    /// Each signal is its name, its share of the limit, and the share below which it is calm.
    fn observe(&mut self, signals: &[(&'static str, f64, f64)], now: Millis) {
        let over = signals
            .iter()
            .find(|(_, share, _)| *share >= 1.0)
            .map(|(name, ..)| *name);
        if signals.iter().any(|(_, share, calm)| share >= calm) {
            self.last_loaded_at = now;
        }
        // A limit must be passed in two samples in a row, so that a single slow moment sheds nothing.
        if self.cause.is_none() && over.is_some() && self.was_over {
            let is_relapse = self
                .off_at
                .is_some_and(|off_at| now - off_at < RELAPSE_WITHIN);
            self.calm_time_needed = if is_relapse {
                LONGEST_CALM_TIME.min(2 * self.calm_time_needed)
            } else {
                FIRST_CALM_TIME
            };
            self.cause = over;
        } else if self.cause.is_some() && now - self.last_loaded_at >= self.calm_time_needed {
            self.cause = None;
            self.off_at = Some(now);
        }
        self.was_over = over.is_some();
    }
}

const VIEWER_COUNT: &str = "viewer count";

#[derive(Default)]
pub struct AutomaticLevel([Switch; 2]);

impl AutomaticLevel {
    /// Returns true if level 2 came on because the gateway was full, and there is now room and time for newcomers.
    pub fn has_room_again(&self, load: Load) -> bool {
        let is_calm = load.occupancy < CALM_OCCUPANCY
            && load.sweep / SWEEP_FOR_LEVEL_2 < CALM_SWEEP_FOR_NEWCOMERS;
        self.0[1].cause == Some(VIEWER_COUNT) && is_calm
    }

    /// Takes a sample, and returns the level and the signal that brought it on.
    pub fn observe(&mut self, load: Load, now: Millis) -> (u8, &'static str) {
        let [first, second] = &mut self.0;
        first.observe(
            &[
                ("read rate", load.reads, CALM),
                ("store latency", load.store_latency, CALM),
                ("sweep time", load.sweep / SWEEP_FOR_LEVEL_1, CALM),
            ],
            now,
        );
        second.observe(
            &[
                (
                    "sweep time",
                    load.sweep / SWEEP_FOR_LEVEL_2,
                    CALM_SWEEP_FOR_NEWCOMERS,
                ),
                (VIEWER_COUNT, load.occupancy, CALM_OCCUPANCY),
            ],
            now,
        );
        second
            .cause
            .map(|cause| (2, cause))
            .or(first.cause.map(|cause| (1, cause)))
            .unwrap_or((0, "calm"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns each change of level, as its second and the new level. `load` is given the second and the level in
    /// force.
    fn changes(seconds: i64, mut load: impl FnMut(f64, u8) -> Load) -> Vec<(f64, u8)> {
        let mut automatic = AutomaticLevel::default();
        let mut level = 0;
        let mut changes = Vec::new();
        for now in (1..=seconds * 2).map(|sample| sample * 500) {
            let second = now as f64 / 1000.0;
            let next = automatic.observe(load(second, level), now).0;
            if std::mem::replace(&mut level, next) != next {
                changes.push((second, next));
            }
        }
        changes
    }

    fn reads(share: f64) -> Load {
        Load {
            reads: share,
            ..Load::default()
        }
    }

    #[test]
    fn a_flood_sheds_within_a_second_and_until_ten_seconds_after_it() {
        assert_eq!(
            changes(60, |second, _| reads(if second <= 20.0 {
                10.0
            } else {
                0.0
            })),
            [(1.0, 1), (30.0, 0)]
        );
    }

    #[test]
    fn one_hiccup_sheds_nothing() {
        assert_eq!(
            changes(60, |second, _| Load {
                store_latency: if second % 5.0 == 0.0 { 9.0 } else { 0.1 },
                ..reads(0.9)
            }),
            []
        );
    }

    #[test]
    fn a_load_that_hovers_at_its_limit_does_not_flap() {
        let mut random = fastrand::Rng::with_seed(1);
        assert_eq!(
            changes(600, |_, _| reads(0.6 + 0.8 * random.f64())).len(),
            1
        );
    }

    #[test]
    fn a_crowd_that_returns_whenever_it_may_is_shed_for_ever_longer() {
        let ends = changes(500, |_, level| reads(if level == 0 { 10.0 } else { 0.0 }))
            .into_iter()
            .filter(|(_, level)| *level == 0);
        assert_eq!(
            ends.map(|(second, _)| second).collect::<Vec<_>>(),
            [11.0, 32.0, 73.0, 154.0, 315.0, 476.0]
        );
    }

    #[test]
    fn slow_sweeps_step_up_and_down_through_both_levels() {
        let sweep = |second| {
            [(10.0, 0.75), (20.0, 0.95), (40.0, 0.6)]
                .iter()
                .find(|(until, _)| second <= *until)
                .map_or(0.1, |step| step.1)
        };
        let levels = changes(60, |second, _| Load {
            sweep: sweep(second),
            ..Load::default()
        });
        assert_eq!(levels, [(1.0, 1), (11.0, 2), (30.0, 1), (50.0, 0)]);
    }

    #[test]
    fn a_busy_gateway_takes_newcomers_again_after_a_bad_moment() {
        let sweep = |second| {
            if (5.0..7.0).contains(&second) {
                1.0
            } else {
                0.78
            }
        };
        let levels = changes(60, |second, _| Load {
            sweep: sweep(second),
            ..Load::default()
        });
        assert_eq!(levels, [(1.0, 1), (5.5, 2), (16.5, 1)]);
    }

    #[test]
    fn a_full_gateway_is_level_two_and_a_nearly_full_one_is_not_shed() {
        let occupied = |occupancy| {
            changes(5, |_, _| Load {
                occupancy,
                ..Load::default()
            })
        };
        assert_eq!((occupied(0.99), occupied(1.0)), (vec![], vec![(1.0, 2)]));
    }
}
