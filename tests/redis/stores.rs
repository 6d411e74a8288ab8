//! One suite for both back ends of each store.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use grandstand::{
    board::{Attachment, KeyPattern, Order, Rules, Standing, Ties},
    frame::{Position, Record},
    source::{AttachedRanking, MemoryRanking, Ranking, Source, Window},
    store::{
        control::{ControlStore, MemoryControl, RedisControl},
        frame_log::{Append, FrameLog, MemoryLog, RedisLog},
        redis::{Link, LogSlot, RedisUrl, Wanted},
    },
};

use crate::support::*;

fn record(ms: u64, checksum: u64) -> Record {
    Record {
        position: Position { ms, checksum },
        bytes: vec![0xFF, 0, ms as u8].into(),
    }
}

async fn frame_log_contract(log: &dyn FrameLog) {
    let (board, other) = ("g/m".parse().unwrap(), "g/other".parse().unwrap());
    let append = async |after: Option<&Record>, record: &Record, during_ms| {
        let after = after.map(|record| record.position);
        log.append(
            &board,
            Append {
                after,
                during_ms,
                record: record.clone(),
                keep: 3,
            },
        )
        .await
        .unwrap()
    };
    let empty = log.tail(&board, 9).await.unwrap();
    assert!(
        empty.records.is_empty()
            && empty.now_ms.abs_diff(grandstand::gateway::clock::unix_ms()) < 10_000
    );
    let (now, records) = (
        empty.now_ms,
        [
            record(1, 7),
            record(2, u64::MAX),
            record(1 << 53, 0),
            record((1 << 53) + 1, 0),
        ],
    );
    let early = log.follow(&board, None);

    assert!(!append(None, &records[0], 0..now).await, "the span is over");
    assert!(
        !append(None, &records[0], now + 60_000..now + 90_000).await,
        "the span has not begun"
    );
    assert!(
        !append(Some(&records[0]), &records[1], now..now + 60_000).await,
        "the log is empty"
    );
    assert!(append(None, &records[0], now..now + 60_000).await);
    assert!(
        !append(None, &records[1], now..now + 60_000).await,
        "the log is not empty"
    );
    assert!(
        !append(Some(&record(1, 8)), &records[1], now..now + 60_000).await,
        "another board at that time"
    );
    let next = async |follower: &flume::Receiver<Record>| {
        tokio::time::timeout(DEADLINE, follower.recv_async())
            .await
            .unwrap()
            .unwrap()
    };
    assert_eq!(next(&early).await, records[0]);
    for pair in records.windows(2) {
        assert!(append(Some(&pair[0]), &pair[1], now..now + 60_000).await);
        assert_eq!(next(&early).await, pair[1]);
    }

    assert_eq!(
        log.tail(&board, usize::MAX).await.unwrap().records,
        records[1..]
    );
    assert_eq!(log.tail(&board, 2).await.unwrap().records, records[2..]);
    assert_eq!(log.tail(&other, 2).await.unwrap().records, []);
    let late = log.follow(&board, Some(records[1].position));
    assert_eq!([next(&late).await, next(&late).await], records[2..]);
    assert!(early.is_empty(), "a follower got a record twice");
}

#[tokio::test]
async fn both_frame_logs_keep_the_contract() {
    let redis = Redis::start("");
    frame_log_contract(&MemoryLog::default()).await;
    let url = RedisUrl::parse(&redis.url()).unwrap();
    frame_log_contract(&RedisLog::connect(&url, "test:").await.unwrap()).await;
    redis.run("ACL SETUSER default -time");
    frame_log_contract(&RedisLog::connect(&url, "without-time:").await.unwrap()).await;
}

async fn control_contract(control: &dyn ControlStore) {
    let [old, new] = [Bytes::from("old"), Bytes::from("new")];
    for text in [&new, &old] {
        control.announce(text).await.unwrap();
    }
    tokio::time::sleep(Duration::from_millis(1100)).await;
    control.announce(&new).await.unwrap();
    assert_eq!(control.announcements().await.unwrap(), [old, new]);

    assert_eq!(control.admin_level().await, Ok(None));
    for level in [Some(2), Some(0), None] {
        control.set_admin_level(level).await.unwrap();
        assert_eq!(control.admin_level().await, Ok(level));
    }
}

#[tokio::test]
async fn both_control_stores_keep_the_contract() {
    let redis = Redis::start("");
    control_contract(&MemoryControl::default()).await;
    let url = RedisUrl::parse(&redis.url()).unwrap();
    let connect = async |prefix| RedisControl::new(LogSlot::connect(&url, prefix).await.unwrap());
    control_contract(&connect("test:").await).await;
    redis.run("ACL SETUSER default -time");
    control_contract(&connect("without-time:").await).await;
}

/// Every page and every player's surroundings must agree with `sorted`, a list of ids and scores.
async fn ranking_contract(ranking: Arc<dyn Ranking>, rules: &Rules, sorted: &[(String, i64)]) {
    let (source, season) = (
        Source {
            id: "g/m".parse().unwrap(),
            rules: rules.clone(),
            ranking,
        },
        rules.calendar.current(0),
    );
    let place = |at: usize| {
        sorted
            .iter()
            .position(|(_, score)| *score == sorted[at].1)
            .unwrap()
            + 1
    };
    let check = |window: &Window, range: std::ops::Range<usize>| {
        let rows = window.rows.iter().map(|row| {
            (
                row.player_id.to_string(),
                row.score.finite().unwrap() as i64,
                row.tied,
            )
        });
        let expected = range
            .clone()
            .map(|at| (sorted[at].0.clone(), sorted[at].1, place(at) != at + 1));
        assert_eq!(rows.collect::<Vec<_>>(), expected.collect::<Vec<_>>());
        assert!(
            range.is_empty()
                || (window.offset, window.first_place) == (range.start, place(range.start))
        );
    };
    assert_eq!(source.ranking.total(&season).await.unwrap(), sorted.len());
    assert_eq!(source.around(&season, "nobody", 5).await.unwrap(), None);
    for offset in 0..sorted.len() + 2 {
        check(
            &source.page(&season, offset, 7).await.unwrap(),
            offset..sorted.len().min(offset + 7),
        );
    }
    for ((at, (id, _)), radius) in sorted
        .iter()
        .enumerate()
        .flat_map(|player| [0, 5].map(|radius| (player, radius)))
    {
        let (window, index) = source.around(&season, id, radius).await.unwrap().unwrap();
        check(
            &window,
            at.saturating_sub(radius)..sorted.len().min(at + radius + 1),
        );
        assert_eq!(window.offset + index, at);
    }
}

#[tokio::test]
async fn both_rankings_agree_with_a_sorted_list() {
    let redis = Redis::start("");
    let link = Link::open(
        "test",
        &RedisUrl::parse(&redis.url()).unwrap(),
        Wanted::Primary,
    );
    // A 78-way tie across rank 100, among scores that are positive, zero and negative.
    let with_tie: Vec<i64> = (1..=60).rev().chain([0; 78]).chain(-30..0).collect();
    let largest = vec![(1 << 53) - 1, (1 << 53) - 2, 1 - (1 << 53)];
    for (scores, divisor) in [
        (vec![], None),
        (vec![5], None),
        (largest, None),
        (with_tie.clone(), None),
        (with_tie, Some(1000)),
    ] {
        for order in [Order::Desc, Order::Asc] {
            redis.run("DEL set");
            for (number, score) in scores.iter().enumerate() {
                redis.run(&format!(
                    "ZADD set {} p{number}",
                    divisor.map_or(*score, |divisor| score * divisor + [0, 999][number % 2])
                ));
            }
            // Within a tie the order is Redis's own, and the other ranking is given the same.
            let ids: Vec<String> = redis.ask(if order == Order::Desc {
                "ZREVRANGE set 0 -1"
            } else {
                "ZRANGE set 0 -1"
            });
            let sorted: Vec<(String, i64)> = ids
                .into_iter()
                .map(|id| (id.clone(), scores[id[1..].parse::<usize>().unwrap()]))
                .collect();
            let rules = Rules {
                order,
                ties: Ties::Shared,
                ..Rules::default()
            };

            let memory = MemoryRanking::new(rules.clone());
            memory.set(
                sorted
                    .iter()
                    .cloned()
                    .zip(0..)
                    .map(|((player_id, score), ended_at_ms)| Standing {
                        player_id,
                        score,
                        ended_at_ms,
                        ..Standing::default()
                    }),
            );
            ranking_contract(Arc::new(memory), &rules, &sorted).await;

            let (zset, score_divisor) = (
                KeyPattern::new("set", None).unwrap(),
                divisor.map(i64::cast_unsigned),
            );
            let scoring = grandstand::board::Scoring {
                divisor: score_divisor,
                ..Default::default()
            };
            let attachment = Attachment {
                zsets: vec![zset],
                order,
                names: None,
                meta: vec![],
                scoring,
            };
            ranking_contract(
                Arc::new(AttachedRanking::new(attachment, Ok(vec![link.clone()]))),
                &rules,
                &sorted,
            )
            .await;
        }
    }
}
