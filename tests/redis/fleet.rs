//! Publishers and gateways as separate processes.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use futures_util::future::join_all;
use grandstand::frame::{FullFrame, State};
use tokio::time::{Instant, sleep};

use crate::support::*;

/// The best score is the time of the last write, so it dates the snapshot.
fn assert_every_tick_is_there_and_fresh(boards: &[FullFrame], tick_ms: u64) {
    // No publisher can fill a tick during which the whole machine stood still.
    let ran_normally = |pair: &&[FullFrame]| {
        let span = pair[0].version.0..pair[1].version.0 + tick_ms;
        stalled_between(span) < Duration::from_millis(tick_ms / 2)
    };
    let pairs: Vec<_> = boards.windows(2).filter(ran_normally).collect();
    assert!(!pairs.is_empty(), "there are no ticks to compare");
    for pair in pairs {
        assert_eq!(
            pair[1].version.0 - pair[0].version.0,
            tick_ms,
            "a tick was lost"
        );
        assert!(
            scores(&pair[1])[0].1 > pair[0].version.0 as f64,
            "an old board was published"
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn killing_either_publisher_loses_no_tick_and_losing_both_is_stale() {
    let runs = [0, 1].map(async |first| {
        let redis = Redis::start("");
        redis.churn();
        let mut fleet = Fleet::start(&redis.url(), "1s").await;
        fleet.viewers[0].sees_versions(3).await;
        fleet.publishers[first].process.kill();
        fleet.viewers[0].sees_versions(4).await;
        fleet
            .viewers
            .iter()
            .for_each(|viewer| assert_every_tick_is_there_and_fresh(&viewer.boards(), 1000));

        fleet.publishers[1 - first].process.kill();
        fleet.goes_stale_within(Duration::from_secs(3)).await;
        assert_eq!(fleet.gateways[0].get("/readyz").await.status, 200);
        let _returned = Service::publisher(&redis.url(), "1s");
        fleet.viewers[0]
            .until("it is live", |board| board.state == State::Live)
            .await;
    });
    join_all(runs).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_paused_publisher_loses_no_tick_and_publishes_nothing_old_on_waking() {
    let redis = Redis::start("");
    redis.churn();
    let fleet = Fleet::start(&redis.url(), "1s").await;
    for publisher in [0, 1, 0].map(|number| &fleet.publishers[number].process) {
        fleet.viewers[0].sees_versions(2).await;
        publisher.signal("STOP");
        fleet.viewers[0].sees_versions(4).await;
        publisher.signal("CONT");
    }
    fleet.viewers[0].sees_versions(2).await;
    assert_every_tick_is_there_and_fresh(&fleet.viewers[0].boards(), 1000);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_lone_publisher_paused_between_its_snapshot_and_its_append_publishes_nothing_old() {
    for permission in ["+time", "-time"] {
        let (game, log) = (Redis::start(""), Redis::start(""));
        log.run(&format!("ACL SETUSER default {permission}"));
        assert_a_paused_publisher_is_refused(&game, &log).await;
    }
}

/// The player `outdated` is on the board only in the snapshot that the publisher takes just before its pause.
async fn assert_a_paused_publisher_is_refused(game: &Redis, log: &Redis) {
    const TICK_MS: u64 = 200;
    let (snapshot_sender, snapshots) = flume::bounded(0);
    let (answer_sender, answers) = flume::bounded(0);
    let is_armed = Arc::new(AtomicBool::new(false));
    let should_hold = is_armed.clone();
    let game_url = stand_in(game.port, move |mut call| {
        if call.is("ZREVRANGE") && should_hold.swap(false, Ordering::SeqCst) {
            snapshot_sender.send(()).unwrap();
            return answers.recv().unwrap();
        }
        call.forward()
    });
    let (append_sender, outdated_appends) = flume::unbounded();
    let log_url = stand_in(log.port, move |mut call| {
        let answer = call.forward();
        if call.mentions("outdated") {
            append_sender.send(answer.clone()).unwrap();
        }
        answer
    });
    let flags = format!(
        "--redis {log_url} --source-redis {game_url} --zset g1/m03={KEY} --tick {TICK_MS}ms"
    );
    let publisher = Service::start(&format!("--roles publisher {flags}"), "");
    let gateway = Service::gateway(&log.url());
    let viewer = gateway.spectator("g1/m03/current").await;
    viewer.shows(&game.crown("first")).await;

    // On a busy machine the publisher may give up on the snapshot and never try to append it. Then this goes again.
    eventually(
        "a pause falls between a snapshot and its append",
        async || {
            is_armed.store(true, Ordering::SeqCst);
            snapshots.recv_async().await.unwrap();
            publisher.process.signal("STOP");
            game.crown("outdated");
            answer_sender
                .send_async(game.ask(&format!("ZREVRANGE {KEY} 0 99 WITHSCORES")))
                .await
                .unwrap();
            game.run(&format!("ZREM {KEY} outdated"));
            // Nobody else appends, so after this only the clock can tell Redis that the snapshot is old.
            sleep(Duration::from_millis(2 * TICK_MS)).await;
            publisher.process.signal("CONT");
            viewer.shows(&game.crown("woken")).await;
            !outdated_appends.is_empty()
        },
    )
    .await;
    assert_eq!(
        outdated_appends.drain().collect::<Vec<_>>(),
        [redis::Value::Int(0)]
    );
    assert!(
        viewer
            .boards()
            .iter()
            .flat_map(scores)
            .all(|(player_id, _)| player_id != "outdated")
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn two_gateways_give_the_same_board_for_the_same_version() {
    let redis = Redis::start("");
    redis.churn();
    let fleet = Fleet::start(&redis.url(), "50ms").await;
    // A busy gateway merges ticks, so this waits for the versions in common and not for a number of ticks.
    eventually("they have more than 50 versions in common", async || {
        let versions: Vec<_> = fleet.viewers[0]
            .boards()
            .iter()
            .map(|board| board.version)
            .collect();
        fleet.viewers[1]
            .boards()
            .iter()
            .filter(|board| versions.contains(&board.version))
            .count()
            > 50
    })
    .await;
    let first: HashMap<_, _> = fleet.viewers[0]
        .boards()
        .into_iter()
        .map(|board| (board.version, board.entries))
        .collect();
    let shared = fleet.viewers[1]
        .boards()
        .into_iter()
        .filter(|board| first.contains_key(&board.version));
    shared.for_each(|board| assert_eq!(board.entries, first[&board.version]));

    // Those versions span more than 2.5 s, which covers the delay.
    let newcomer = Service::gateway(&redis.url());
    let delayed = newcomer
        .spectator("g1/m03/current?delay=2")
        .await
        .boards()
        .remove(0);
    assert!(
        !delayed.entries.is_empty(),
        "a new gateway has the history that a delay needs"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_gateway_finds_boards_that_are_announced_after_it_started() {
    let redis = Redis::start("");
    let gateway = Service::gateway(&redis.url());
    assert_eq!(gateway.get(&format!("{SEASON}/top")).await.status, 404);
    let _publisher = Service::publisher(&redis.url(), "1s");
    eventually("the board is served", async || {
        gateway.get(&format!("{SEASON}/top")).await.status == 200
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn redis_sees_as_many_commands_with_10_000_viewers_as_with_10() {
    grandstand::cli::raise_descriptor_limit().unwrap();
    let redis = Redis::start("");
    redis.crown("a");
    let fleet = Fleet::start(&redis.url(), "1s").await;
    let mut crowd = Vec::new();
    let mut commands_per_second = async |newcomers| {
        let count = || {
            redis
                .info("total_commands_processed")
                .parse::<f64>()
                .unwrap()
        };
        let (before, start) = (count(), Instant::now());
        for number in 0..newcomers {
            let mut socket = Socket::connect(fleet.gateways[number % 2].address).await;
            let target = format!("/v2/boards/g1/m03/current?limit={}", 1 + number % 10);
            assert_eq!(socket.request(&target, UPGRADE).await.status, 101);
            crowd.push(socket);
        }
        tokio::time::sleep_until(start + Duration::from_secs(start.elapsed().as_secs() + 8)).await;
        (count() - before) / start.elapsed().as_secs_f64()
    };
    let (few, many) = (
        commands_per_second(10).await,
        commands_per_second(9990).await,
    );
    println!(
        "commands a second: {few:.1} with 10 viewers, {many:.1} while 10,000 connect and watch"
    );
    assert!(many < few * 1.1, "{few} with few, {many} with many");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_thousand_boards_share_a_few_connections() {
    let redis = Redis::start("");
    let boards: String = (0..1000)
        .map(|number| format!("[[board]]\nid = 'g/m{number}'\nzset = 'lb:{number}'\n"))
        .collect();
    // A debug build on a busy machine cannot publish this many boards in a second.
    let service = Service::start(&format!("--redis {} --tick 5s", redis.url()), &boards);
    let mut viewers = Vec::new();
    for number in 0..1000 {
        // A viewer of a board that has not been published yet would be sent away.
        let top = format!("/v2/games/g/modes/m{number}/seasons/current/top?limit=1");
        eventually("the board is published", async || {
            service.get(&top).await.status == 200
        })
        .await;
        viewers.push(service.spectator(&format!("g/m{number}/current")).await);
    }
    redis.send(
        redis::cmd("EVAL")
            .arg("for n = 0, 999 do redis.call('ZADD', 'lb:' .. n, n, 'a') end")
            .arg(0),
    );
    for (viewer, number) in viewers.iter().zip(0..) {
        viewer.shows(&[("a".into(), f64::from(number))]).await;
    }
    assert!(redis.info("connected_clients").parse::<u32>().unwrap() <= 6);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_log_can_live_apart_from_the_games_redis_which_is_then_never_written() {
    let (game, log) = (Redis::start(""), Redis::start(""));
    let truth = game.crown("a");
    let changes = game.info("rdb_changes_since_last_save");
    let source = format!("--source-redis {} --zset g1/m03={KEY}", game.url());
    let (apart, in_memory) = (
        Service::start(&format!("{source} --redis {}", log.url()), ""),
        Service::start(&source, ""),
    );
    let uninformed = Service::gateway(&log.url());
    for (service, status) in [(&apart, 200), (&in_memory, 200), (&uninformed, 503)] {
        service
            .spectator("g1/m03/current")
            .await
            .shows(&truth)
            .await;
        assert_eq!(
            service
                .get(&format!("{SEASON}/players/a/rank"))
                .await
                .status,
            status
        );
    }
    uninformed.logs("set source_redis").await;
    assert_eq!(game.info("rdb_changes_since_last_save"), changes);
}

#[tokio::test(flavor = "multi_thread")]
async fn reads_use_a_replica_only_while_it_is_in_touch() {
    let primary = Redis::start("");
    let replica = Redis::start(&format!("replicaof 127.0.0.1 {}", primary.port));
    primary.crown("a");
    let service = Service::start(
        &format!(
            "--redis {} --replica-redis {} --zset g1/m03={KEY}",
            primary.url(),
            replica.url()
        ),
        "",
    );
    eventually("the replica answers", async || {
        replica.serves_reads_of(&service).await
    })
    .await;
    for estranged in [format!("127.0.0.1 {}", free_port()), "NO ONE".to_owned()] {
        replica.run(&format!("REPLICAOF {estranged}"));
        eventually("the primary answers", async || {
            primary.serves_reads_of(&service).await
        })
        .await;
        replica.run(&format!("REPLICAOF 127.0.0.1 {}", primary.port));
        eventually("the replica answers again", async || {
            replica.serves_reads_of(&service).await
        })
        .await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_set_is_not_read_while_publishers_dispute_it_or_after_they_have_dropped_it() {
    let redis = Redis::start("");
    let (mut old, gateway) = (
        Service::publisher(&redis.url(), "1s"),
        Service::gateway(&redis.url()),
    );
    let reads_give = async |status| {
        eventually("reads change", async || {
            gateway.ask_the_ranking().await == status
        })
        .await
    };
    reads_give(404).await;
    let new = Service::start(
        &format!(
            "--roles publisher --redis {} --zset g1/m03=other",
            redis.url()
        ),
        "",
    );
    reads_give(503).await;
    gateway.logs("publishers have different settings").await;
    old.process.kill();
    reads_give(404).await;

    drop(new);
    let _unrelated = Service::start(
        &format!(
            "--roles publisher --redis {} --zset g1/next=next",
            redis.url()
        ),
        "",
    );
    reads_give(503).await;
    assert_eq!(
        Service::gateway(&redis.url())
            .get("/v2/boards")
            .await
            .json()["boards"]
            .as_array()
            .unwrap()
            .len(),
        1
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_board_too_large_for_the_network_is_named_and_stalls_no_other() {
    let redis = Redis::start("");
    redis.churn();
    let network = Network::to(redis.port).await;
    let service = Service::start(
        &format!(
            "--redis redis://127.0.0.1:{} --zset g1/m03={KEY} --zset g1/big=big",
            network.port
        ),
        "",
    );
    let viewer = service.spectator("g1/m03/current").await;
    // Ten of these pass the network in time, and a hundred never do.
    redis.send(
        redis::cmd("EVAL")
            .arg("for n = 1, 100 do redis.call('ZADD', 'big', n, string.rep('x', 300000) .. n) end")
            .arg(0),
    );
    service.logs("\"big\" take over 1 MiB").await;
    viewer.sees_versions(2).await;
    let settled = viewer.boards().len();
    viewer.sees_versions(6).await;
    assert_every_tick_is_there_and_fresh(&viewer.boards()[settled..], 1000);
}
