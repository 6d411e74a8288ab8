//! Failovers under Sentinel.

use std::time::Duration;

use crate::support::*;

struct Group {
    master: Redis,
    replica: Redis,
    sentinels: Vec<Redis>,
}

impl Group {
    async fn start() -> Self {
        let master = Redis::start("");
        let replica = Redis::start(&format!("replicaof 127.0.0.1 {}", master.port));
        eventually("the replica is in step", async || {
            replica.info("master_link_status") == "up"
        })
        .await;
        let settings = format!(
            "sentinel monitor main 127.0.0.1 {} 2\nsentinel down-after-milliseconds main 2000\nsentinel failover-timeout main 3000",
            master.port
        );
        let sentinels: Vec<Redis> = (0..3).map(|_| Redis::sentinel(&settings)).collect();
        for sentinel in &sentinels {
            eventually("the Sentinels know each other", async || {
                sentinel.info("master0").contains("slaves=1,sentinels=3")
            })
            .await;
        }
        Self {
            master,
            replica,
            sentinels,
        }
    }

    fn url(&self) -> String {
        let hosts: Vec<String> = self
            .sentinels
            .iter()
            .map(|sentinel| format!("127.0.0.1:{}", sentinel.port))
            .collect();
        // The first is never there.
        format!(
            "redis+sentinel://127.0.0.1:{},{}/main",
            free_port(),
            hosts.join(",")
        )
    }

    /// The board, once the replica has been promoted.
    async fn crown_on_new_master(&self, leader: &str) -> Vec<(String, f64)> {
        eventually("the replica is promoted", async || {
            self.replica.try_crown(leader).is_ok()
        })
        .await;
        self.replica.crown(leader)
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_failover_that_loses_writes() {
    let mut group = Group::start().await;
    let fleet = Fleet::start(&group.url(), "1s").await;
    fleet.recovers_to(&group.master.crown("kept")).await;
    eventually("the replica has it", async || {
        group.replica.ask::<bool>(&format!("EXISTS {KEY}"))
    })
    .await;

    group.replica.process.signal("STOP");
    group.master.run("CLIENT KILL TYPE replica");
    fleet.recovers_to(&group.master.crown("lost")).await;
    group.master.process.kill();
    group.replica.process.signal("CONT");
    fleet.goes_stale_within(Duration::from_secs(3)).await;

    let truth = group.crown_on_new_master("new").await;
    assert_eq!(
        truth.iter().map(|(id, _)| id).collect::<Vec<_>>(),
        ["new", "kept"]
    );
    fleet.recovers_to(&truth).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn an_old_master_that_still_answers_is_left() {
    let group = Group::start().await;
    let fleet = Fleet::start(&group.url(), "1s").await;
    fleet.recovers_to(&group.master.crown("first")).await;

    // As if cut off from the Sentinels: it cannot be demoted, and keeps its clients.
    group
        .master
        .run("ACL SETUSER default -replicaof -slaveof -client");
    eventually("a failover starts", async || {
        group.sentinels[2]
            .try_ask::<()>("SENTINEL failover main")
            .is_ok()
    })
    .await;
    fleet
        .recovers_to(&group.crown_on_new_master("new").await)
        .await;
    assert_eq!(group.master.info("role"), "master");
}

#[tokio::test(flavor = "multi_thread")]
async fn reads_go_to_a_replica_and_everything_outlasts_the_sentinels() {
    let mut group = Group::start().await;
    let truth = group.master.crown("a");
    let service = Service::start(
        &format!(
            "--redis {0} --replica-redis {0} --zset g1/m03={KEY}",
            group.url()
        ),
        "",
    );
    let viewer = service.spectator("g1/m03/current").await;
    viewer.shows(&truth).await;
    eventually("the replica answers", async || {
        group.replica.serves_reads_of(&service).await
    })
    .await;
    group.replica.process.kill();
    eventually("the master answers", async || {
        group.master.serves_reads_of(&service).await
    })
    .await;
    group.replica.start_again();
    eventually("the replica answers again", async || {
        group.replica.serves_reads_of(&service).await
    })
    .await;

    let flags = format!(
        "--roles gateway --redis {}",
        group.url().replace("/main", "/other")
    );
    assert!(
        startup_error(&flags).contains("No such master"),
        "{}",
        startup_error(&flags)
    );
    assert!(
        startup_error(&format!(
            "--roles gateway --redis {}",
            group.sentinels[0].url()
        ))
        .contains("it is a Sentinel")
    );

    group.sentinels.clear();
    group.master.run("CLIENT KILL TYPE normal");
    viewer.shows(&group.master.crown("b")).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_sentinel_that_missed_a_failover_does_not_lead_back_to_the_old_master() {
    let (old, new) = (Redis::start(""), Redis::start(""));
    let acl = include_str!("../../docs/redis.md")
        .lines()
        .find(|line| line.starts_with("user grandstand-sentinel"))
        .unwrap();
    let watching = |master: &Redis, epoch| {
        let users = format!("{}\nuser default off", acl.replace("PASSWORD", "hunter2"));
        Redis::sentinel(&format!(
            "{users}\nsentinel monitor main 127.0.0.1 {} 2\nsentinel config-epoch main {epoch}",
            master.port
        ))
    };
    let (outdated, informed) = (watching(&old, 0), watching(&new, 5));
    old.crown("old");
    let hosts = format!("127.0.0.1:{},127.0.0.1:{}", outdated.port, informed.port);
    let url = format!(
        "redis+sentinel://{hosts}/main?sentinel_user=grandstand-sentinel&sentinel_password=hunter2"
    );
    let service = Service::whole(&url, "");
    let viewer = service.spectator("g1/m03/current").await;
    viewer.shows(&new.crown("a")).await;

    drop(informed);
    new.run("CLIENT KILL TYPE normal");
    viewer.shows(&new.crown("b")).await;
    assert_eq!(old.ask::<u32>("DBSIZE"), 1);
}
