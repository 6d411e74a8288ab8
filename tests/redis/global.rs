//! Boards that are merged from regions, or span several sorted sets.

use std::collections::HashSet;

use grandstand::frame::{FullFrame, State};
use serde_json::{Value, json};

use crate::support::*;

const REGIONS: [&str; 3] = ["eu", "us", "asia"];

/// All of the sets in one order: by score, by set, and then as each has them. A player is in it once.
fn union(redis: &Redis, keys: &[&str], is_ascending: bool) -> Vec<(String, f64)> {
    let command = if is_ascending { "ZRANGE" } else { "ZREVRANGE" };
    let mut all: Vec<(String, f64)> = keys
        .iter()
        .flat_map(|key| redis.ask::<Vec<_>>(&format!("{command} {key} 0 -1 WITHSCORES")))
        .collect();
    all.sort_by(|(_, a), (_, b)| {
        if is_ascending {
            a.total_cmp(b)
        } else {
            b.total_cmp(a)
        }
    });
    let mut seen = HashSet::new();
    all.retain(|(id, _)| seen.insert(id.clone()));
    all
}

fn fill(redis: &Redis, key: &str, members: impl Iterator<Item = (i64, String)>) {
    redis.run(&members.fold(format!("ZADD {key}"), |line, (score, id)| {
        format!("{line} {score} {id}")
    }));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_global_board_is_the_sorted_union_and_keeps_a_lost_regions_rows() {
    let (redis, ports, mut random) = (
        Redis::start(""),
        REGIONS.map(|_| free_port()),
        fastrand::Rng::with_seed(1),
    );
    let mut play = |region| {
        fill(
            &redis,
            region,
            (0..150).map(|_| (random.i64(0..60), format!("p{}", random.u32(..300)))),
        )
    };
    REGIONS.into_iter().for_each(&mut play);
    let region = |at: usize| {
        Service::start(
            &format!(
                "--source-redis {} --zset g/m={} --tick 100ms --listen 127.0.0.1:{}",
                redis.url(),
                REGIONS[at],
                ports[at]
            ),
            "",
        )
    };
    let mut regions = [0, 1, 2].map(region);
    let merge = [0, 1, 2]
        .map(|at| {
            format!(
                "{{ name = '{}', url = 'http://127.0.0.1:{}/watch/g/m?_=hush' }}",
                REGIONS[at], ports[at]
            )
        })
        .join(",");
    let publisher = || {
        Service::start(
            &format!("--roles publisher --redis {} --tick 100ms", redis.url()),
            &format!("[[board]]\nid = 'g1/m03'\nmerge = [{merge}]"),
        )
    };
    let (publishers, gateway) = ([publisher(), publisher()], Service::gateway(&redis.url()));
    let (viewer, truth) = (gateway.spectator("g1/m03/current").await, || {
        union(&redis, &REGIONS, false)[..100].to_vec()
    });
    viewer.shows(&truth()).await;
    assert_eq!(viewer.boards().len(), 1, "no part of it was shown first");
    REGIONS.into_iter().for_each(&mut play);
    let shown = viewer.shows(&truth()).await;
    let rank = gateway
        .get(&format!(
            "{SEASON}/players/{}/rank",
            shown.entries[99].row.player_id
        ))
        .await
        .json();
    assert_eq!(
        [&rank["rank"], &rank["total_players"]],
        [&json!(100), &Value::Null]
    );
    assert!(
        gateway
            .get(&format!("{SEASON}/players/nobody/rank"))
            .await
            .json()["detail"]
            .as_str()
            .unwrap()
            .contains("top 100")
    );

    regions[1].process.kill();
    let lacks_us = |board: &FullFrame| board.stale_regions == ["us"] && board.state == State::Live;
    assert_eq!(
        viewer.until("it is named", lacks_us).await.entries,
        shown.entries
    );
    assert_eq!(
        gateway.get(&format!("{SEASON}/top")).await.json()["stale_regions"],
        json!(["us"])
    );
    assert!(
        publishers
            .iter()
            .all(|publisher| publisher.log().contains("cannot merge")
                && !publisher.log().contains("hush"))
    );
    drop(publishers);
    let _successor = publisher();
    redis.run("ZADD asia 999 newcomer");
    let expected = truth();
    viewer
        .until("the others go on", |board| {
            lacks_us(board) && scores(board) == expected
        })
        .await;

    play("us");
    regions[1] = region(1);
    assert!(viewer.shows(&truth()).await.stale_regions.is_empty());
    let announced = redis
        .ask::<Vec<String>>("KEYS *boards:*")
        .into_iter()
        .map(|key| redis.ask::<String>(&format!("GET {key}")));
    assert!(!announced.collect::<String>().contains("hush"));
}

#[tokio::test(flavor = "multi_thread")]
async fn pseudonyms_cross_the_border_in_place_of_ids_and_a_region_in_another_order_is_left_out() {
    let (redis, [own, other]) = (Redis::start(""), [free_port(), free_port()]);
    [
        "ZADD eu 5 anna 3 bert",
        "ZADD us 7 anna 4 carl",
        "ZADD laps 1 x 2 y",
    ]
    .iter()
    .for_each(|line| redis.run(line));
    let region = |key, port| {
        let manual = include_str!("../../docs/global-boards.md")
            .split("```toml\n")
            .nth(2)
            .unwrap()
            .split("```")
            .next()
            .unwrap();
        let settings = manual.replace("8080", &format!("{port}"))
            + "[[board]]\nid = 'g/laps'\nzset = 'laps'\norder = 'asc'";
        Service::start(
            &format!(
                "--source-redis {} --zset game/mode={key} --tick 100ms --listen 127.0.0.1:{port}",
                redis.url()
            ),
            &settings,
        )
    };
    let regions = [region("eu", own), region("us", other)];
    let merge = [
        (own, "game/abroad"),
        (other, "game/abroad"),
        (own, "g/laps"),
    ]
    .map(|(port, id)| format!("'http://127.0.0.1:{port}/watch/{id}'"));
    let global = Service::start(
        "--tick 100ms",
        &format!("[[board]]\nid = 'g1/m03'\nmerge = [{}]", merge.join(",")),
    );
    let shown = global
        .spectator("g1/m03/current")
        .await
        .until("all are in", |board| {
            scores(board)
                .iter()
                .map(|(_, score)| *score)
                .eq([7.0, 4.0, 3.0])
        })
        .await;
    assert!(
        shown
            .entries
            .iter()
            .all(|entry| entry.row.player_id.len() == 20)
    );
    assert_eq!(shown.stale_regions, [format!("127.0.0.1:{own} (3)")]);
    global.logs("it has another order").await;

    drop(regions);
    redis.run("SET eu broken");
    let viewer = global.spectator("g1/m03/current").await;
    viewer
        .until("all are lost", |board| board.state == State::Stale)
        .await;
    let returns = || global.log().matches("the region is back").count();
    let returns_before = returns();
    // The relay comes back with no rows, because it cannot read its own region.
    let relay = region("eu", own);
    eventually("the global board hears the relay", async || {
        returns() > returns_before
    })
    .await;
    let relayed = relay
        .spectator("game/abroad/current")
        .await
        .boards()
        .remove(0);
    assert_eq!((relayed.state, relayed.entries.len()), (State::Stale, 0));
    let heard_ms = grandstand::gateway::clock::unix_ms();
    let top = async || global.get(&format!("{SEASON}/top")).await.json();
    eventually("a later tick is published", async || {
        top().await["as_of"].as_u64().unwrap() > heard_ms + 100
    })
    .await;
    assert_eq!(
        global.spectator("g1/m03/current").await.boards()[0].entries,
        shown.entries
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn shards_read_as_one_set_at_every_depth() {
    let (redis, keys, mut random) = (
        Redis::start(""),
        ["even", "tied", "high", "none"],
        fastrand::Rng::with_seed(2),
    );
    for (key, count, scores) in [
        ("even", 2000, 0..500),
        ("tied", 900, 200..202),
        ("high", 300, 450..900),
    ] {
        fill(
            &redis,
            key,
            (0..count).map(|number| (random.i64(scores.clone()), format!("{key}{number}"))),
        );
    }
    redis.run("ZADD tied inf endless");
    for order in ["desc", "asc"] {
        let service = Service::start(
            &format!("--source-redis {} --tick 100ms", redis.url()),
            &format!(
                "[[board]]\nid = 'g1/m03'\nzset = {keys:?}\norder = '{order}'\nties = 'shared'"
            ),
        );
        let truth = union(&redis, &keys, order == "asc");
        service
            .spectator("g1/m03/current")
            .await
            .shows(&truth[..100])
            .await;
        let place = |at: usize| {
            truth
                .iter()
                .position(|(_, score)| *score == truth[at].1)
                .unwrap()
                + 1
        };
        let (row, brief) = (
            |at: usize| json!([at + 1, place(at), truth[at].0]),
            |entry: &Value| json!([entry["rank"], entry["place"], entry["player_id"]]),
        );
        let entries = async |path: String| {
            service.get(&format!("{SEASON}/{path}")).await.json()["entries"]
                .as_array()
                .unwrap()
                .iter()
                .map(brief)
                .collect::<Vec<_>>()
        };
        let depths: Vec<usize> = (99..truth.len())
            .step_by(157)
            .chain([256, 257, truth.len() - 1])
            .collect();
        for &at in &depths {
            let expected: Vec<_> = (at - 2..truth.len().min(at + 3)).map(row).collect();
            assert_eq!(
                entries(format!("players/{}/around?radius=2", truth[at].0)).await,
                expected
            );
            assert_eq!(
                entries(format!("top?offset={}&limit=5", at - 2)).await,
                expected
            );
        }
        assert_eq!(entries("top?offset=9000".into()).await, [] as [Value; 0]);
        let ids: Vec<&str> = [3000, 7, 1500].map(|at| truth[at].0.as_str()).into();
        assert_eq!(
            entries(format!("players?ids={}", ids.join(","))).await,
            [7, 1500, 3000].map(row)
        );
        assert_eq!(
            service
                .get(&format!("{SEASON}/players/{}/rank", ids[0]))
                .await
                .json()["total_players"],
            truth.len()
        );
    }
}
