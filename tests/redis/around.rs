//! "Around me" on the stream of an attached board.

use std::time::Duration;

use futures_util::future::join_all;
use grandstand::{client::Surroundings, frame::Absence};
use serde_json::json;

use crate::{orders::Admin, support::*};

fn ladder(redis: &Redis, key: &str, players: usize) {
    let script = "for n = 1, ARGV[1] do redis.call('ZADD', KEYS[1], -n, 'p' .. n) end";
    redis.send(redis::cmd("EVAL").arg(script).arg(1).arg(key).arg(players));
}

fn is_absent(reason: Absence) -> impl Fn(&Surroundings) -> bool {
    move |around| around.me == Err(reason)
}

#[tokio::test(flavor = "multi_thread")]
async fn viewers_share_the_reads_of_a_page() {
    let redis = Redis::start("");
    ladder(&redis, KEY, 5000);
    let service = Service::whole(&redis.url(), "");
    let follow = async |rank: usize| {
        let viewer = service
            .spectator(&format!("g1/m03/current?frames=compact&player=p{rank}"))
            .await;
        viewer.until_rank(rank).await;
        viewer
    };
    let viewers = join_all((2001..2400).step_by(2).map(follow)).await;

    redis.run("CONFIG RESETSTAT");
    let began = std::time::Instant::now();
    for newcomers in 1..=5 {
        redis.run(&format!("ZADD {KEY} -1000.5 new{newcomers}"));
        join_all(
            viewers
                .iter()
                .zip((2001..).step_by(2))
                .map(|(viewer, rank)| viewer.until_rank(rank + newcomers)),
        )
        .await;
    }
    let ticks = began.elapsed().as_millis() as usize / 100 + 2;
    let commands: usize = redis.info("total_commands_processed").parse().unwrap();
    assert!(
        commands < 30 * ticks,
        "{} viewers cost {commands} commands in {ticks} ticks",
        viewers.len()
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn it_has_names_and_shared_places_as_the_read_does_and_says_when_the_ranking_is_away() {
    let (game, redis) = (Redis::start(""), Redis::start(""));
    ladder(&game, KEY, 500);
    game.run(&format!("ZADD {KEY} -300 p301 -300 p302 -300 p303"));
    game.run(r#"HSET names p302 {"name":"Orca","team":"Blue","email":"private"}"#);
    let board = format!(
        "[[board]]\nid = 'g1/m03'\nzset = '{KEY}'\nties = 'shared'\nnames = 'names'\nmeta = ['team']"
    );
    let service = Service::start(
        &format!(
            "--redis {} --source-redis {} --tick 100ms",
            redis.url(),
            game.url()
        ),
        &board,
    );
    let viewer = service
        .spectator("g1/m03/current?frames=compact&player=p302&radius=2")
        .await;
    for change in [None, Some("-299 p400"), Some("-300 p304"), Some("-1 p303")] {
        change
            .iter()
            .for_each(|change| game.run(&format!("ZADD {KEY} {change}")));
        eventually("the stream and the read agree", async || {
            let read = service
                .get(&format!("{SEASON}/players/p302/around?radius=2"))
                .await
                .json();
            let pushed = viewer
                .surroundings()
                .pop()
                .map(|around| json!([around.me.ok(), around.entries]));
            let true_rank = game.ask::<usize>(&format!("ZREVRANK {KEY} p302")) + 1;
            let true_place = game.ask::<usize>(&format!("ZCOUNT {KEY} (-300 +inf")) + 1;
            read["me"]["rank"] == true_rank
                && read["me"]["place"] == true_place
                && pushed == Some(json!([read["me"], read["entries"]]))
        })
        .await;
    }
    let me = viewer.surroundings().pop().unwrap().me.unwrap();
    assert_eq!(
        json!([me.row.name, me.row.meta, me.place]),
        json!(["Orca", { "team": "Blue" }, 302])
    );

    game.process.signal("STOP");
    viewer
        .until_around(
            "it says that the ranking is away",
            is_absent(Absence::Unavailable),
        )
        .await;
    game.process.signal("CONT");
    viewer.until_rank(me.rank.unwrap()).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_freeze_hides_every_move_and_a_hidden_player_leaves_the_neighbours() {
    let (redis, admin) = (Redis::start(""), Admin::new());
    ladder(&redis, KEY, 500);
    let service = admin.start(&format!("--redis {} --zset g1/m03={KEY}", redis.url()));
    let follow = async |query: &str| {
        service
            .spectator(&format!("g1/m03/current?frames=compact&player=p300{query}"))
            .await
    };
    let viewers = [follow("").await, follow("&delay=2").await];
    join_all(viewers.iter().map(|viewer| viewer.until_rank(300))).await;

    admin
        .rule(json!({ "action": "ban", "player_id": "p299" }))
        .await;
    for around in join_all(viewers.iter().map(|viewer| viewer.until_rank(299))).await {
        assert!(
            around
                .entries
                .iter()
                .all(|entry| &*entry.row.player_id != "p299")
        );
    }

    admin.rule(json!({ "action": "freeze" })).await;
    viewers[0]
        .until_around("it is frozen", is_absent(Absence::Frozen))
        .await;
    redis.run(&format!("ZADD {KEY} -200.5 p300"));
    let moved_ms = grandstand::gateway::clock::unix_ms();
    viewers[1]
        .until_around(
            "the delayed viewer reaches the freeze",
            is_absent(Absence::Frozen),
        )
        .await;
    eventually("delayed views are five ticks past the move", async || {
        let top = service.get(&format!("{SEASON}/top?delay=2")).await.json();
        top["as_of"].as_u64() > Some(moved_ms + 500)
    })
    .await;
    for viewer in &viewers {
        assert!(
            viewer
                .surroundings()
                .iter()
                .flat_map(|around| &around.me)
                .all(|me| me.rank >= Some(299))
        );
    }
    admin.rule(json!({ "action": "reveal" })).await;
    join_all(viewers.iter().map(|viewer| viewer.until_rank(201))).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_new_season_never_shows_a_place_from_the_old_one() {
    let (_, (_servers, viewer, of_the_past)) = before_a_rollover(Duration::from_secs(1), async |turn| {
    let redis = Redis::start("");
    ladder(&redis, "lb:s1", 500);
    ladder(&redis, "lb:s2", 500);
    redis.run("ZADD lb:s2 -400.5 p300");
        let seasons = format!(
            "[{{ id = 's1', start = 2020-01-01T00:00:00Z, end = {turn} }}, {{ id = 's2', start = {turn}, end = 2099-01-01T00:00:00Z }}]"
        );
        let service = Service::whole(
            &redis.url(),
            &format!("zset = 'lb:{{season}}'\nseasons = {seasons}"),
        );
        let viewer = service.spectator("g1/m03/current?player=p300").await;
        let of_the_past = service.spectator("g1/m03/s1?player=p300").await;
        viewer.until_around("the player has a place", |around| around.me.is_ok()).await;
        ((service, redis), viewer, of_the_past)
    })
    .await;
    viewer.until_rank(400).await;
    of_the_past.until_rank(300).await;
    for (frame, board) in viewer.history() {
        if let grandstand::frame::Frame::Around(around) = frame {
            let rank = if board.board.ends_with("s1") {
                300
            } else {
                400
            };
            assert!(around.me.is_none_or(|me| me.rank == Some(rank)));
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_label_that_the_board_no_longer_shows_leaves_the_rows() {
    let redis = Redis::start("");
    ladder(&redis, KEY, 500);
    redis.run(r#"HSET names p300 {"name":"Orca","team":"Blue","email":"private"}"#);
    let publisher = |labels: &str| {
        let board =
            format!("[[board]]\nid = 'g1/m03'\nzset = '{KEY}'\nnames = 'names'\nmeta = {labels}");
        Service::start(
            &format!("--roles publisher --redis {} --tick 100ms", redis.url()),
            &board,
        )
    };
    let (careless, gateway) = (
        publisher("['team', 'email']"),
        Service::gateway(&redis.url()),
    );
    eventually("the gateway has the board", async || {
        gateway.get(&format!("{SEASON}/top")).await.status == 200
    })
    .await;
    let viewer = gateway.spectator("g1/m03/current?player=p300").await;
    assert_eq!(viewer.until_rank(300).await.me.unwrap().row.meta.len(), 2);

    drop(careless);
    let _careful = publisher("['team']");
    let has_only_the_team = |around: &Surroundings| {
        around
            .me
            .as_ref()
            .is_ok_and(|me| json!(me.row.meta) == json!({ "team": "Blue" }))
    };
    let read = async || {
        gateway
            .get(&format!("{SEASON}/players/p300/rank"))
            .await
            .json()
    };
    eventually("the read has the new labels", async || {
        read().await["meta"] == json!({ "team": "Blue" })
    })
    .await;
    viewer
        .until_around("the stream has them too", has_only_the_team)
        .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_pin_is_found_below_members_that_are_in_two_sorted_sets() {
    let redis = Redis::start("");
    ladder(&redis, "all", 400);
    ladder(&redis, "again", 100);
    let service = Service::start(
        &format!("--source-redis {} --tick 100ms", redis.url()),
        "[[board]]\nid = 'g1/m03'\nzset = ['all', 'again']",
    );
    let viewer = service.spectator("g1/m03/current?player=p150").await;
    viewer.until_rank(150).await;
    let read = service.get(&format!("{SEASON}/players/p150/around")).await;
    assert_eq!(read.json()["me"]["rank"], 150);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_pin_does_not_make_a_top_of_under_one_mebibyte_count_as_too_large() {
    let redis = Redis::start("");
    ladder(&redis, KEY, 300);
    // The top 100 takes 700 KB, and the first page that is read for a pin 1.5 MB.
    let script =
        "for n = 1, 300 do redis.call('HSET', 'names', 'p' .. n, string.rep('x', 7000)) end";
    redis.send(redis::cmd("EVAL").arg(script).arg(0));
    let service = Service::start(
        &format!("--source-redis {} --tick 100ms", redis.url()),
        &format!("[[board]]\nid = 'g1/m03'\nzset = '{KEY}'\nnames = 'names'"),
    );
    let viewer = service.spectator("g1/m03/current?player=p150").await;
    for newcomers in 1..=3 {
        redis.run(&format!("ZADD {KEY} 1 new{newcomers}"));
        viewer.until_rank(150 + newcomers).await;
    }
    assert_eq!(service.log().matches("over 1 MiB").count(), 0);
}
