//! Failovers and slot migrations in a Cluster.

use std::{process::Command, time::Duration};

use crate::support::*;

const LOG_KEY: &str = "probe:{log}";

/// Three masters, each with a replica.
pub struct Cluster(pub Vec<Redis>);

impl Cluster {
    pub async fn start(settings: &str) -> Self {
        let settings = format!(
            "cluster-enabled yes\ncluster-node-timeout 2000\ncluster-replica-validity-factor 0\nrepl-ping-replica-period 1\n{settings}"
        );
        let nodes: Vec<Redis> = (0..6).map(|_| Redis::start(&settings)).collect();
        let mut create = Command::new("redis-cli");
        create
            .args(["--cluster", "create"])
            .args(nodes.iter().map(|node| format!("127.0.0.1:{}", node.port)));
        assert!(
            create
                .args(["--cluster-replicas", "1", "--cluster-yes"])
                .output()
                .unwrap()
                .status
                .success()
        );
        for node in &nodes {
            let lists_every_replica = || {
                node.ask::<Vec<Vec<redis::Value>>>("CLUSTER SLOTS")
                    .iter()
                    .filter(|range| range.len() == 4)
                    .count()
                    == 3
            };
            eventually("the Cluster is whole", async || {
                node.ask::<String>("CLUSTER INFO").contains("state:ok") && lists_every_replica()
            })
            .await;
        }
        Self(nodes)
    }

    /// The index of the master that serves `key`, if one does.
    fn find(&self, key: &str) -> Option<usize> {
        self.0
            .iter()
            .position(|node| node.try_ask::<bool>(&format!("EXISTS {key}")).is_ok())
    }

    /// The board, as soon as both it and the log are served.
    pub async fn crown(&self, leader: &str) -> Vec<(String, f64)> {
        let mut board = None;
        eventually("the Cluster serves", async || {
            board = self
                .find(LOG_KEY)
                .and(self.find(KEY))
                .and_then(|owner| self.0[owner].try_crown(leader).ok());
            board.is_some()
        })
        .await;
        board.unwrap()
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn failovers_of_the_logs_master_and_of_the_sets() {
    let mut cluster = Cluster::start("").await;
    assert_ne!(cluster.find(LOG_KEY), cluster.find(KEY));
    // The one node in the URL is the first to go.
    let seed = cluster.find(LOG_KEY).unwrap();
    let fleet = Fleet::start(&cluster.0[seed].url(), "1s").await;
    fleet.recovers_to(&cluster.crown("first").await).await;

    drop(cluster.0.remove(seed));
    fleet.goes_stale_within(Duration::from_secs(3)).await;
    fleet.recovers_to(&cluster.crown("killed").await).await;

    // A node that hangs closes no connection.
    let hung = cluster.0.remove(cluster.find(KEY).unwrap());
    hung.process.signal("STOP");
    fleet.goes_stale_within(Duration::from_secs(3)).await;
    fleet.recovers_to(&cluster.crown("hung").await).await;
    hung.process.signal("CONT");
    fleet.recovers_to(&cluster.crown("woken").await).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn migrations_of_the_logs_slot_and_of_the_sets() {
    let cluster = Cluster::start("").await;
    let truth = cluster.crown("first").await;
    let fleet = Fleet::start(&cluster.0[0].url(), "1s").await;
    fleet.recovers_to(&truth).await;
    for key in [LOG_KEY, KEY] {
        let owner = cluster.find(key).unwrap();
        let (from, to) = (&cluster.0[owner], &cluster.0[(owner + 1) % 3]);
        let slot: u16 = from.ask(&format!("CLUSTER KEYSLOT {key}"));
        let [from_id, to_id] = [from, to].map(|node| node.ask::<String>("CLUSTER MYID"));
        to.run(&format!("CLUSTER SETSLOT {slot} IMPORTING {from_id}"));
        from.run(&format!("CLUSTER SETSLOT {slot} MIGRATING {to_id}"));
        // Slowly, so that each half-way state lasts for a tick.
        while let Some(moving) = from
            .ask::<Vec<String>>(&format!("CLUSTER GETKEYSINSLOT {slot} 1"))
            .pop()
        {
            from.run(&format!("MIGRATE 127.0.0.1 {} {moving} 0 5000", to.port));
            tokio::time::sleep(Duration::from_millis(1200)).await;
        }
        [to, from]
            .iter()
            .for_each(|node| node.run(&format!("CLUSTER SETSLOT {slot} NODE {to_id}")));
        fleet
            .recovers_to(&cluster.crown(&format!("slot{slot}")).await)
            .await;
    }
    assert!(
        fleet.viewers[0]
            .boards()
            .iter()
            .all(|board| !board.entries.is_empty())
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_shard_that_hangs_stalls_only_its_own_boards() {
    let mut cluster = Cluster::start("cluster-require-full-coverage no").await;
    let (log_owner, owner) = (cluster.find(LOG_KEY).unwrap(), cluster.find(KEY).unwrap());
    let elsewhere = (0..)
        .map(|number| format!("other:{number}"))
        .find(|key| ![log_owner, owner].contains(&cluster.find(key).unwrap()))
        .unwrap();
    let service = Service::start(
        &format!(
            "--redis {} --zset g1/m03={KEY} --zset g1/other={elsewhere}",
            cluster.0[0].url()
        ),
        "",
    );
    let (healthy, broken) = (
        service.spectator("g1/m03/current").await,
        service.spectator("g1/other/current").await,
    );
    cluster.0[owner].churn();
    healthy.sees_versions(2).await;

    let hung = cluster.find(&elsewhere).unwrap();
    cluster.0.truncate(3);
    cluster.0[hung].process.signal("STOP");
    broken
        .until("it is stale", |board| {
            board.state == grandstand::frame::State::Stale
        })
        .await;
    healthy.sees_versions(8).await;
    service.logs("cannot use the Cluster node").await;
    let versions: Vec<u64> = healthy
        .boards()
        .iter()
        .skip(1)
        .map(|board| board.version.0)
        .collect();
    assert!(
        versions.windows(2).all(|pair| pair[1] - pair[0] == 1000),
        "{versions:?}"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_replica_that_has_lost_its_master_takes_no_reads() {
    // A busy machine could otherwise swap the two roles in the middle of the test.
    let cluster = Cluster::start("cluster-replica-no-failover yes").await;
    let master = &cluster.0[cluster.find(KEY).unwrap()];
    let replica = cluster
        .0
        .iter()
        .find(|node| node.info("master_port") == master.port.to_string())
        .unwrap();
    let service = Service::start(
        &format!(
            "--redis {0} --replica-redis {0} --zset g1/m03={KEY}",
            master.url()
        ),
        "",
    );
    eventually("the replica answers", async || {
        replica.serves_reads_of(&service).await
    })
    .await;
    master.run("ACL SETUSER default -psync -sync");
    master.run("CLIENT KILL TYPE replica");
    eventually("the master answers", async || {
        master.serves_reads_of(&service).await
    })
    .await;
    master.run("ACL SETUSER default +@all");
    eventually("the replica answers again", async || {
        replica.serves_reads_of(&service).await
    })
    .await;
}
