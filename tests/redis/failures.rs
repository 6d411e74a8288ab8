//! A standalone Redis that fails, under viewers who must stay connected and come back to the true board.

use std::time::Duration;

use tokio::time::sleep;

use crate::support::*;

const THREE_TICKS: Duration = Duration::from_secs(3);

async fn running(redis: &Redis, url: &str) -> Fleet {
    let fleet = Fleet::start(url, "1s").await;
    fleet.recovers_to(&redis.crown("first")).await;
    fleet
}

#[tokio::test(flavor = "multi_thread")]
async fn a_restart_from_an_old_snapshot_rolls_the_board_and_the_log_back() {
    let mut redis = Redis::start("");
    let fleet = running(&redis, &redis.url()).await;
    redis.run("SAVE");
    let saved = redis.ask::<Vec<_>>(&format!("ZREVRANGE {KEY} 0 99 WITHSCORES"));
    fleet.recovers_to(&redis.crown("lost")).await;

    redis.process.kill();
    fleet.goes_stale_within(THREE_TICKS).await;
    let newcomer = fleet.gateways[0].spectator("g1/m03/current?limit=1").await;
    assert_eq!(scores(&newcomer.boards()[0])[0].0, "lost");
    assert_eq!(
        fleet.gateways[0]
            .get(&format!("{SEASON}/players/first/rank"))
            .await
            .status,
        503
    );
    assert_eq!(fleet.gateways[0].get("/readyz").await.status, 200);
    redis.start_again();
    fleet.recovers_to(&saved).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn flushes_of_the_data_and_of_the_scripts() {
    let redis = Redis::start("");
    let fleet = running(&redis, &redis.url()).await;
    for (flush, leader) in [
        ("FLUSHALL", "a"),
        ("SCRIPT FLUSH", "b"),
        ("CLIENT KILL TYPE normal", "c"),
        ("FLUSHALL", "d"),
    ] {
        redis.run(flush);
        fleet.recovers_to(&redis.crown(leader)).await;
    }
    let newcomer = Service::gateway(&redis.url());
    eventually("the board is announced again", async || {
        newcomer.get(&format!("{SEASON}/top")).await.status == 200
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn out_of_memory() {
    let redis = Redis::start("");
    let fleet = running(&redis, &redis.url()).await;
    redis.run("CONFIG SET maxmemory 1");
    fleet.goes_stale_within(THREE_TICKS).await;
    fleet.publishers[0].logs("OOM").await;
    redis.run("CONFIG SET maxmemory 0");
    fleet.recovers_to(&redis.crown("after")).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_network_that_goes_silent() {
    let redis = Redis::start("");
    let network = Network::to(redis.port).await;
    let fleet = running(&redis, &format!("redis://127.0.0.1:{}", network.port)).await;
    // A short silence leaves dead connections that still look open; a long one also catches the attempts to redial.
    for (silence_ms, leader) in [(200, "a"), (3100, "b")] {
        network.set_silent(true);
        if silence_ms > 1000 {
            fleet.goes_stale_within(THREE_TICKS).await;
        }
        sleep(Duration::from_millis(silence_ms)).await;
        network.set_silent(false);
        fleet.recovers_to(&redis.crown(leader)).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_paused_server() {
    let redis = Redis::start("");
    let fleet = running(&redis, &redis.url()).await;
    redis.process.signal("STOP");
    fleet.goes_stale_within(THREE_TICKS).await;
    fleet.publishers[0].logs("it does not answer").await;
    redis.process.signal("CONT");
    fleet.recovers_to(&redis.crown("after")).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_demoted_server_is_not_shown_as_live_even_if_it_only_holds_the_sets() {
    let (game, log) = (Redis::start(""), Redis::start(""));
    for url in [
        game.url(),
        format!("{} --source-redis {}", log.url(), game.url()),
    ] {
        let fleet = running(&game, &url).await;
        game.run(&format!("REPLICAOF 127.0.0.1 {}", free_port()));
        // A server that is only read gives no error, and is found out by the next check.
        fleet
            .goes_stale_within(
                THREE_TICKS + Duration::from_millis(if url == game.url() { 0 } else { 500 }),
            )
            .await;
        fleet.publishers[0].logs("it is a replica").await;
        game.run("REPLICAOF NO ONE");
        fleet.recovers_to(&game.crown("after")).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_foreign_entry_in_the_log_is_written_past() {
    let redis = Redis::start("");
    let fleet = running(&redis, &redis.url()).await;
    // Redis refuses the id if a publisher has got past it by the time that it arrives.
    eventually("the entry is added", async || {
        let id = format!(
            "{}-99999999999",
            grandstand::gateway::clock::unix_ms() + 500
        );
        redis
            .try_ask::<String>(&format!(
                "XADD grandstand:{{log}}:frames:g1/m03 {id} not ours"
            ))
            .is_ok()
    })
    .await;
    fleet.recovers_to(&redis.crown("after")).await;

    redis.run(&format!(
        "XADD grandstand:{{log}}:frames:g1/m03 {}-0 not ours",
        u64::MAX
    ));
    fleet.publishers[0].logs("delete that key").await;
    redis.run("DEL grandstand:{log}:frames:g1/m03");
    fleet.recovers_to(&redis.crown("last")).await;
}
