//! Publishes every season of a board that can change: the current one in the board's log, and each other one in a
//! *season log* of its own.

use std::{collections::HashMap, sync::Arc, time::Duration};

use tokio::{task::JoinSet, time::sleep};

use super::tick::Publisher;
use crate::{
    board::{Origin, Rules, Season},
    frame::MAX_DELAY,
    source::Source,
    store::frame_log::FrameLog,
};

/// A season log begins this long before gateways start to read it, and ends this long after they have stopped.
const MARGIN_MS: u64 = 30_000;
const CHECK_EVERY: Duration = Duration::from_secs(1);

pub async fn publish(source: Source, log: Arc<dyn FrameLog>, tick: Duration) {
    let main = Publisher::new(source.clone(), log.clone(), tick);
    let mut store_time = main.store_time.subscribe();
    let main = main.run();
    let Origin::Results { grace, .. } = source.rules.origin else {
        return main.await;
    };
    let season_logs = async {
        let mut season_logs = HashMap::new();
        loop {
            // Gateways choose a season log by the store's clock, so that clock must also decide which ones are
            // published.
            let reading = store_time
                .wait_for(Option::is_some)
                .await
                .ok()
                .and_then(|reading| *reading);
            let Some((read_at, store_ms)) = reading else {
                return;
            };
            let now_ms = store_ms + read_at.elapsed().as_millis() as u64;
            let seasons = seasons_with_own_log(&source.rules, now_ms, grace);
            season_logs
                .extract_if(|id, _| seasons.iter().all(|season| season.id != *id))
                .for_each(|(id, _)| log.retire(&source.id.season_log(&id)));
            for season in seasons {
                season_logs.entry(season.id.clone()).or_insert_with(|| {
                    JoinSet::from_iter([Publisher::new(source.clone(), log.clone(), tick)
                        .for_season(season)
                        .run()])
                });
            }
            sleep(CHECK_EVERY).await;
        }
    };
    tokio::join!(main, season_logs);
}

fn seasons_with_own_log(rules: &Rules, now_ms: u64, grace: Duration) -> Vec<Season> {
    let soon_ms = now_ms + MARGIN_MS;
    let ended_by_ms = now_ms.saturating_sub((grace + MAX_DELAY).as_millis() as u64 + MARGIN_MS);
    let is_near = |season: &Season| season.start.as_millisecond() <= soon_ms.cast_signed();
    let is_recent = |season: &Season| season.end.as_millisecond() > ended_by_ms.cast_signed();
    // The season that will be current at `soon_ms` is skipped, because the board's own log has it.
    let past = rules
        .calendar
        .backwards(soon_ms)
        .skip(1)
        .take_while(is_recent);
    past.chain(rules.other_calendars.iter().flat_map(|calendar| {
        calendar
            .backwards(soon_ms)
            .take_while(is_recent)
            .filter(is_near)
    }))
    .collect()
}

#[cfg(test)]
mod tests {
    use jiff::{Timestamp, tz::TimeZone};

    use super::*;
    use crate::board::{Calendar, Period};

    #[test]
    fn a_season_has_a_log_of_its_own_whenever_a_viewer_can_see_it_change_outside_the_boards_own_log()
     {
        let daily = Calendar::Periodic(Period::Daily, TimeZone::UTC);
        let first = Rules {
            calendar: daily.clone(),
            other_calendars: vec![Calendar::AllTime],
            ..Rules::default()
        };
        let second = Rules {
            other_calendars: vec![daily],
            ..Rules::default()
        };
        for (time, of_first, of_second) in [
            ("01T12:00:00", "all", "2027-03-01"),
            ("01T23:59:45", "2027-03-01 all", "2027-03-02 2027-03-01"),
            ("02T00:20:15", "2027-03-01 all", "2027-03-02 2027-03-01"),
            ("02T00:20:30", "all", "2027-03-02"),
        ] {
            let now_ms = format!("2027-03-{time}Z")
                .parse::<Timestamp>()
                .unwrap()
                .as_millisecond() as u64;
            let ids = |rules| {
                seasons_with_own_log(rules, now_ms, Duration::from_mins(15))
                    .iter()
                    .map(|season| season.id.to_string())
                    .collect::<Vec<_>>()
                    .join(" ")
            };
            assert_eq!([ids(&first), ids(&second)], [of_first, of_second], "{time}");
        }
    }
}
