//! A database that publishes all its tables for logical replication, as change capture and many upgrades need.

use crate::{export, leaderboard, support::*};

const PUBLISH: &str =
    "SET client_min_messages = error; CREATE PUBLICATION everything FOR ALL TABLES";

/// The second result updates rows, which a published table takes only if it has a key.
async fn assert_results_count(postgres: &Postgres) {
    let redis = Redis::start("");
    let service = leaderboard("all", &postgres.url(), &redis.url());
    for round in [1, 2] {
        let (status, _, answer) = try_send(service.address, &result(round, "a", 5))
            .await
            .unwrap();
        assert_eq!(status, 200, "{answer}");
    }
    service
        .spectator("g1/m03/current")
        .await
        .shows(&board("a10"))
        .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_new_ledger_is_made_under_a_publication_of_all_tables() {
    let postgres = Postgres::start();
    postgres.run(PUBLISH);
    export(&postgres.url()).unwrap();
    assert_results_count(&postgres).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_ledger_of_the_first_release_works_under_a_publication_of_all_tables() {
    let postgres = Postgres::start();
    postgres.run(include_str!("../ledger/stored/1/postgres.sql"));
    // Its tables stay as that release made them. Its board has other rules than the one here.
    postgres.run("TRUNCATE grandstand_ledger");
    postgres.run(PUBLISH);
    assert_results_count(&postgres).await;
}
