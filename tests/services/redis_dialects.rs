//! Servers that say what they are in other words than Redis 7, imitated in front of real ones.

use grandstand::frame::State;
use redis::Value;

use crate::support::*;

/// Answers HELLO and ROLE as Dragonfly does. `in_touch` is its word for a replica that is receiving writes.
fn as_dragonfly(redis: &Redis, in_touch: &'static str) -> String {
    stand_in(redis.port, move |mut call| match call.forward() {
        Value::Array(fields) if call.is("HELLO") || call.is("ROLE") => {
            let reword = |field| match &field {
                Value::BulkString(word) if word == b"replica" => Value::BulkString("slave".into()),
                Value::BulkString(word) if word == b"connected" => {
                    Value::BulkString(in_touch.into())
                }
                _ => field,
            };
            Value::Array(fields.into_iter().map(reword).collect())
        }
        answer => answer,
    })
}

/// Refuses HELLO as Redis 6.0 does to a user who lacks `+hello`.
fn without_hello(redis: &Redis) -> String {
    stand_in(redis.port, |mut call| {
        if call.is("HELLO") {
            return refusal(
                "NOPERM this user has no permissions to run the 'hello' command or its subcommand",
            );
        }
        call.forward()
    })
}

async fn assert_a_demoted_source_goes_stale(game: &Redis, service: &Service) {
    let viewer = service.spectator("g1/m03/current").await;
    viewer.shows(&game.crown("a")).await;
    game.run(&format!("REPLICAOF 127.0.0.1 {}", free_port()));
    service.logs("it is a replica").await;
    viewer
        .until("it is stale", |board| board.state == State::Stale)
        .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_demoted_dragonfly_is_not_shown_as_live() {
    let game = Redis::start("");
    let flags = format!(
        "--source-redis {} --zset g1/m03={KEY} --tick 200ms",
        as_dragonfly(&game, "online")
    );
    assert_a_demoted_source_goes_stale(&game, &Service::start(&flags, "")).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_dragonfly_replica_takes_reads_only_while_it_is_in_touch() {
    for in_touch in ["online", "stable_sync"] {
        let primary = Redis::start("");
        let replica = Redis::start(&format!("replicaof 127.0.0.1 {}", primary.port));
        primary.crown("a");
        let replica_url = as_dragonfly(&replica, in_touch);
        let flags = format!(
            "--redis {} --replica-redis {replica_url} --zset g1/m03={KEY}",
            primary.url()
        );
        let service = Service::start(&flags, "");
        eventually("the replica answers", async || {
            replica.serves_reads_of(&service).await
        })
        .await;
        replica.run(&format!("REPLICAOF 127.0.0.1 {}", free_port()));
        eventually("the primary answers", async || {
            primary.serves_reads_of(&service).await
        })
        .await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn users_who_may_not_say_hello_are_served_and_still_notice_a_replica() {
    let (game, log) = (Redis::start(""), Redis::start(""));
    for redis in [&game, &log] {
        documented_acl().iter().for_each(|line| redis.run(line));
    }
    let source_url = as_user("grandstand-reader", &without_hello(&game));
    let log_url = as_user("grandstand-publisher", &without_hello(&log));
    log.run("ACL SETUSER grandstand-publisher +xread +zrange");
    let flags =
        format!("--redis {log_url} --source-redis {source_url} --zset g1/m03={KEY} --tick 200ms");
    assert_a_demoted_source_goes_stale(&game, &Service::start(&flags, "")).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_cluster_is_recognised_without_hello() {
    let settings = "cluster-enabled yes\ncluster-announce-ip 127.0.0.1";
    let (seed, owner) = (Redis::start(settings), Redis::start(settings));
    owner.run("CLUSTER ADDSLOTSRANGE 0 16383");
    seed.run(&format!("CLUSTER MEET 127.0.0.1 {}", owner.port));
    for node in [&seed, &owner] {
        eventually("the Cluster is whole", async || {
            node.ask::<String>("CLUSTER INFO").contains("state:ok")
        })
        .await;
    }
    Service::whole(&without_hello(&seed), "")
        .spectator("g1/m03/current")
        .await
        .shows(&owner.crown("a"))
        .await;
}
