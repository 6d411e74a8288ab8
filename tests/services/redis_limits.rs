//! The limits of ElastiCache Serverless: 3,999 arguments in a command, and no `TIME` in a script.

use grandstand::{
    board::BoardId,
    frame::{Position, Record},
    store::{
        frame_log::{Append, FrameLog, RedisLog},
        redis::RedisUrl,
    },
};

use crate::{leaderboard, support::*};

const MOST_ARGUMENTS: usize = 3999;

/// Refuses a longer command, whether a client or a script sends it.
fn with_few_arguments(redis: &Redis) -> String {
    let guard = format!(
        "local real = redis local redis = {{ call = function(...) \
         assert(select('#', ...) <= {MOST_ARGUMENTS}, 'too many arguments') return real.call(...) end }} "
    );
    stand_in(redis.port, move |mut call| {
        if call.words.len() > MOST_ARGUMENTS {
            return refusal("ERR too many arguments");
        }
        if call.is("EVAL") {
            call.words[1].splice(..0, guard.bytes());
        }
        call.forward()
    })
}

#[tokio::test(flavor = "multi_thread")]
async fn a_large_ranking_is_rebuilt_and_read_with_short_commands() {
    let (postgres, redis) = (Postgres::start(), Redis::start(""));
    let service = leaderboard("all", &postgres.url(), &with_few_arguments(&redis));
    for batch in 0..5 {
        let results = (batch * 1000..(batch + 1) * 1000)
            .map(|number| result(1, format!("p{number}"), number));
        assert_eq!(
            try_send(service.address, &results.collect())
                .await
                .unwrap()
                .0,
            200
        );
    }
    let viewer = service.spectator("g1/m03/current").await;

    redis.run("FLUSHALL");
    assert_eq!(
        try_send(service.address, &result(1, "last", 5000))
            .await
            .unwrap()
            .0,
        200
    );
    let mut top = vec![("last".to_owned(), 5000.0)];
    top.extend(
        (4901..5000)
            .rev()
            .map(|number| (format!("p{number}"), f64::from(number))),
    );
    viewer.shows(&top).await;
    let rank = format!("{SEASON}/players/p0/rank");
    eventually("the last player has a rank", async || {
        service.get(&rank).await.json()["rank"] == 5001
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn more_boards_than_fit_in_one_command_are_followed() {
    let redis = Redis::start("");
    let connect = async |url: String| {
        RedisLog::connect(&RedisUrl::parse(&url).unwrap(), "")
            .await
            .unwrap()
    };
    let (reader, writer) = (
        connect(with_few_arguments(&redis)).await,
        connect(redis.url()).await,
    );
    let boards: Vec<BoardId> = (0..2100)
        .map(|number| format!("g/m{number}").parse().unwrap())
        .collect();
    let followers: Vec<_> = boards
        .iter()
        .map(|board| reader.follow(board, None))
        .collect();
    let record = Record {
        position: Position { ms: 1, checksum: 2 },
        bytes: "entry".into(),
    };
    for board in &boards {
        let append = Append {
            after: None,
            during_ms: 0..u64::MAX,
            record: record.clone(),
            keep: 1,
        };
        assert!(writer.append(board, append).await.unwrap());
    }
    for follower in followers {
        assert_eq!(
            tokio::time::timeout(DEADLINE, follower.recv_async())
                .await
                .unwrap()
                .unwrap(),
            record
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_cluster_that_denies_time_is_enough_with_the_other_documented_permissions() {
    let redis = Redis::start("cluster-enabled yes\ncluster-announce-ip 127.0.0.1");
    redis.run("CLUSTER ADDSLOTSRANGE 0 16383");
    eventually("the Cluster serves", async || redis.try_crown("a").is_ok()).await;
    documented_acl()
        .iter()
        .for_each(|line| redis.run(&format!("{line} -time")));
    let start = |role: &str, flags: &str| {
        let log = as_user(&format!("grandstand-{role}"), &redis.url());
        let source = as_user("grandstand-reader", &redis.url());
        Service::start(
            &format!("--roles {role} --redis {log} --source-redis {source} {flags}"),
            "",
        )
    };
    let _publisher = start("publisher", &format!("--zset g1/m03={KEY} --tick 200ms"));
    let gateway = start("gateway", "");
    let viewer = gateway.spectator("g1/m03/current").await;

    let before_ms = grandstand::gateway::clock::unix_ms();
    let version = viewer.shows(&redis.crown("b")).await.version.0;
    // A version is the start of its tick by Redis's clock, which here is this machine's.
    assert!((before_ms - 200..=grandstand::gateway::clock::unix_ms()).contains(&version));
    eventually("both report to the console", async || {
        redis.ask::<u32>("HLEN grandstand:{log}:fleet") == 2
    })
    .await;
    assert!(!redis.ask::<bool>("EXISTS grandstand:{log}:clock"));
}
