//! An invented time trial in heats, which shows lap times, shared places, seasons and their
//! rollover.

use std::collections::HashMap;

use async_trait::async_trait;
use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;

use super::roster::{labels, roster};
use crate::{
    board::{Calendar, CustomSeason, Format, Order, Rules, Season, SeasonId, Standing, Ties},
    source::{EntryRanking, MemoryRanking},
    store::{
        StoreError,
        ranking::{Question, Reply},
    },
};

const DRIVERS: usize = 24;
const HEAT: SignedDuration = SignedDuration::from_mins(5);
/// These last for a day, and the last one stays current after that.
const HEATS: i32 = 288;
const FINISHED_AT_THE_START: i32 = 2;

pub struct Heats {
    pub rules: Rules,
    rankings: HashMap<SeasonId, MemoryRanking>,
    track: Mutex<Track>,
}

struct Track {
    random: Rng,
    drivers: Vec<Standing>,
    /// The heat in which the drivers set their times.
    heat: Option<SeasonId>,
}

impl Heats {
    pub fn new(now_ms: u64, mut random: Rng) -> Self {
        let first_start = Timestamp::UNIX_EPOCH + SignedDuration::from_millis(now_ms.cast_signed())
            - HEAT * FINISHED_AT_THE_START;
        let season = |number: i32| CustomSeason {
            id: format!("heat-{}", number + 1)
                .parse()
                .expect("the id is plain"),
            start: first_start + HEAT * number,
            end: first_start + HEAT * (number + 1),
        };
        let seasons: Vec<_> = (0..HEATS).map(season).collect();
        let rules = Rules {
            title: "Time Trial".to_owned(),
            order: Order::Asc,
            format: Format::Duration,
            ties: Ties::Shared,
            labels: labels(),
            ..Rules::default()
        };
        let rankings = seasons
            .iter()
            .map(|heat| (heat.id.clone(), MemoryRanking::new(rules.clone())))
            .collect();
        let track = Mutex::new(Track {
            drivers: roster(&mut random).take(DRIVERS).collect(),
            random,
            heat: None,
        });
        let heats = Self {
            rules: Rules {
                calendar: Calendar::Custom(seasons),
                ..rules
            },
            rankings,
            track,
        };
        for (back, laps) in [(2, 600), (1, 600), (0, 30)] {
            (0..laps).for_each(|_| heats.play(now_ms - back * HEAT.as_millis() as u64));
        }
        heats
    }

    /// One driver finishes a lap, which may be that driver's best of the heat.
    pub fn play(&self, now_ms: u64) {
        let Track {
            random,
            drivers,
            heat,
        } = &mut *self.track.lock();
        let current_heat = self.rules.calendar.current(now_ms).id;
        if heat.replace(current_heat.clone()).as_ref() != Some(&current_heat) {
            drivers
                .iter_mut()
                .for_each(|driver| driver.score = i64::MAX);
        }
        let seed = random.usize(..DRIVERS);
        let driver = &mut drivers[seed];
        let limit = 81_000 + 25 * seed as i64;
        let room = (driver.score - limit).min(4000) as f64;
        // Laps are rounded to a hundredth of a second, so that ties happen.
        let lap = (limit + (room * (0.7 + 0.4 * random.f64())) as i64) / 10 * 10;
        if lap < driver.score {
            driver.score = lap;
            driver.ended_at_ms = now_ms.cast_signed();
            self.rankings[&current_heat].set([driver.clone()]);
        }
    }
}

#[async_trait]
impl EntryRanking for Heats {
    fn rules(&self) -> &Rules {
        &self.rules
    }

    async fn ask(&self, season: &Season, question: Question<'_>) -> Result<Reply, StoreError> {
        self.rankings[&season.id].ask(season, question).await
    }
}
