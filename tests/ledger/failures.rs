//! Processes and stores that are lost under load.

use std::{
    collections::BTreeMap,
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use futures_util::FutureExt;
use tokio::{task::JoinSet, time::sleep};

use crate::support::*;

/// Game servers that give one point at a time. Each sends a result until it is acknowledged.
struct Game {
    acknowledged: Arc<AtomicUsize>,
    is_over: Arc<AtomicBool>,
    servers: JoinSet<Vec<(String, String, bool)>>,
}

impl Game {
    fn start(apis: &[SocketAddr], players: usize) -> Self {
        let (acknowledged, is_over) = (
            Arc::new(AtomicUsize::new(0)),
            Arc::new(AtomicBool::new(false)),
        );
        let server = |(number, &api): (usize, &SocketAddr)| {
            let (acknowledged, is_over) = (acknowledged.clone(), is_over.clone());
            async move {
                let mut sent = Vec::new();
                let mut random = fastrand::Rng::with_seed(number as u64);
                while !is_over.load(Relaxed) {
                    let ids: Vec<_> = (0..1 + number * 5)
                        .map(|at| {
                            (
                                format!("m{number}-{}", sent.len() + at),
                                format!("p{}", random.usize(..players)),
                            )
                        })
                        .collect();
                    let results: Value = ids
                        .iter()
                        .map(|(match_id, player)| result(match_id, player, 1))
                        .collect();
                    let mut was_retried = false;
                    while !try_send(api, if number == 0 { &results[0] } else { &results })
                        .await
                        .is_ok_and(|(status, ..)| status == 200)
                    {
                        was_retried = true;
                        sleep(Duration::from_millis(10)).await;
                    }
                    acknowledged.fetch_add(1, Relaxed);
                    sent.extend(
                        ids.into_iter()
                            .map(|(match_id, player)| (match_id, player, was_retried)),
                    );
                }
                sent
            }
        };
        Self {
            servers: apis
                .iter()
                .cycle()
                .take(4)
                .enumerate()
                .map(server)
                .collect(),
            acknowledged,
            is_over,
        }
    }

    async fn goes_on(&self) {
        let before = self.acknowledged.load(Relaxed);
        eventually("results are acknowledged", async || {
            self.acknowledged.load(Relaxed) > before + 8
        })
        .await;
    }

    /// Holds the whole board against what was acknowledged, and returns how many results were sent more than once.
    async fn end(self, site: &Site, head_start: BTreeMap<String, u64>) -> usize {
        self.is_over.store(true, Relaxed);
        let (sent, mut truth) = (self.servers.join_all().await.concat(), head_start);
        sent.iter()
            .for_each(|(_, player, _)| *truth.entry(player.clone()).or_default() += 1);
        eventually(
            "the board is the sum of what was acknowledged",
            async || {
                let mut shown = BTreeMap::new();
                for offset in (0..truth.len() + 1).step_by(100) {
                    let page = site.read(&format!("all/top?offset={offset}")).await.json();
                    shown.extend(page["entries"].as_array().into_iter().flatten().map(|row| {
                        (
                            row["player_id"].as_str().unwrap().to_owned(),
                            row["score"].as_u64().unwrap(),
                        )
                    }));
                }
                shown == truth
            },
        )
        .await;
        sent.iter().filter(|(.., was_retried)| *was_retried).count()
    }
}

fn apis(site: &Site) -> Vec<SocketAddr> {
    site.services
        .iter()
        .take(2)
        .map(|service| service.address)
        .collect()
}

async fn twenty_kills_lose_no_acknowledged_result_and_count_none_twice(stores: Stores) {
    let mut site = Site::start(stores, "keep = 'sum'").await;
    let game = Game::start(&apis(&site), 150);
    for round in 0..20 {
        game.goes_on().await;
        sleep(Duration::from_millis(round as u64)).await;
        site.restart(round % apis(&site).len());
    }
    game.goes_on().await;
    assert!(
        game.end(&site, BTreeMap::new()).await >= 20,
        "the kills met no request"
    );
    assert_eq!(site.metric("ranking_mismatches_total").await, 0.0);
}

crate::on_both_back_ends!(twenty_kills_lose_no_acknowledged_result_and_count_none_twice);

#[cfg_attr(
    not(feature = "redis-tests"),
    ignore = "needs servers that tests/run installs"
)]
#[tokio::test(flavor = "multi_thread")]
async fn flushes_evictions_and_rollbacks_under_load_never_show_a_partial_board() {
    const PLAYERS: usize = 5000;
    let settings =
        format!("[signing_keys]\nk1 = '{SECRET}'\n[[board]]\nid = 'g1/m03'\nkeep = 'sum'");
    // Under this load, a debug build on a busy machine cannot publish within the usual 100 ms.
    let site = Site::with_settings(Stores::scaled_out(), &settings, "250ms").await;
    let start: BTreeMap<_, _> = (0..PLAYERS)
        .map(|player| (format!("p{player}"), player as u64 % 997))
        .collect();
    for players in start.iter().collect::<Vec<_>>().chunks(1000) {
        site.send(
            players
                .iter()
                .map(|(player, score)| result("start", player, **score))
                .collect(),
        )
        .await;
    }
    let viewer = site.spectator("current").await;
    let first = viewer
        .until("it is whole", |board| {
            board.entries.len() == 100 && board.entries[4].row.score.units(0) == 996
        })
        .await;
    let (game, redis) = (
        Game::start(&apis(&site), PLAYERS),
        &site.stores.servers.as_ref().unwrap().1,
    );
    let keys = ["order", "players"].map(|part| format!("grandstand:{{g1/m03}}:{part}:all"));
    for fault in [
        "FLUSHALL".to_owned(),
        format!("DEL {}", keys[0]),
        format!("DEL {}", keys[1]),
        "DEBUG RELOAD NOSAVE".into(),
        "FLUSHALL".into(),
    ] {
        redis.run("SAVE");
        game.goes_on().await;
        viewer.sees_versions(2).await;
        redis.run(&fault);
        viewer.sees_versions(3).await;
    }
    game.end(&site, start).await;
    // Sums only grow, so a place whose score falls is from a board that lacks results.
    let boards: Vec<_> = viewer
        .boards()
        .into_iter()
        .filter(|board| board.version >= first.version)
        .map(|board| scores(&board))
        .collect();
    assert!(boards.windows(2).all(|pair| {
        pair[1].len() == 100
            && pair[0]
                .iter()
                .zip(&pair[1])
                .all(|(old, new)| old.1 <= new.1)
    }));
    assert!(site.metric("ranking_builds_total").await >= 5.0);
}

/// On one thread, so that the reply cannot come before the commit.
#[cfg_attr(
    not(feature = "redis-tests"),
    ignore = "needs servers that tests/run installs"
)]
#[tokio::test]
async fn a_read_that_a_commit_overtakes_is_not_taken_for_a_rollback() {
    let stores = Stores::scaled_out();
    let local = stores.in_process("g/m", "", &Clock::at(&now())).await;
    local.submit(result(1, "a", 1)).await.unwrap();
    assert_eq!(local.season("all").await, "live a");
    let (source, season) = (local.board.source(), local.board.rules.calendar.current(0));
    let mut read = std::pin::pin!(source.page(&season, 0, 1));
    assert!(read.as_mut().now_or_never().is_none());
    local.submit(result(1, "b", 2)).await.unwrap();
    assert_eq!(&*read.await.unwrap().rows[0].player_id, "a");
}

#[cfg_attr(
    not(feature = "redis-tests"),
    ignore = "needs servers that tests/run installs"
)]
#[tokio::test(flavor = "multi_thread")]
async fn each_store_can_go_and_come_back() {
    let mut site = Site::start(Stores::scaled_out(), "").await;
    site.send(result(1, "a", 1)).await;
    let viewer = site.spectator("current").await;
    viewer.shows(&board("a1")).await;

    site.stores.servers.as_mut().unwrap().0.crash();
    let (status, head, problem) = try_send(site.api(), &result(1, "b", 2)).await.unwrap();
    assert!(
        status == 503 && head.contains("retry-after") && !problem.to_string().contains("127.0.0.1"),
        "{problem}"
    );
    sleep(Duration::from_secs(1)).await;
    viewer.shows(&board("a1")).await;
    site.stores.servers.as_mut().unwrap().0.start_again();
    eventually("results are taken", async || {
        try_send(site.api(), &result(1, "b", 2)).await.unwrap().0 == 200
    })
    .await;

    site.stores.servers.as_mut().unwrap().1.process.kill();
    assert_eq!(
        site.send(result(1, "c", 3)).await,
        json!({ "season": "all", "new_best": true, "best_score": 3, "rank": null, "status": "RANKED" })
    );
    site.stores.servers.as_mut().unwrap().1.start_again();
    viewer.shows(&board("c3 b2 a1")).await;
}

#[cfg_attr(
    not(feature = "redis-tests"),
    ignore = "needs servers that tests/run installs"
)]
#[tokio::test(flavor = "multi_thread")]
async fn a_ranking_that_was_changed_by_hand_is_found_out_and_rebuilt() {
    let settings = format!(
        "reconcile_every = '1s'\n[signing_keys]\nk1 = '{SECRET}'\n[[board]]\nid = 'g1/m03'\nkeep = 'sum'"
    );
    let site = Site::with_settings(Stores::scaled_out(), &settings, "100ms").await;
    let game = Game::start(&apis(&site), 50);
    sleep(Duration::from_secs(3)).await;
    game.end(&site, BTreeMap::new()).await;
    assert_eq!(
        site.metric("ranking_mismatches_total").await,
        0.0,
        "moving players are no mismatch"
    );

    let (viewer, redis) = (
        site.spectator("current").await,
        &site.stores.servers.as_ref().unwrap().1,
    );
    let truth = scores(&viewer.boards()[0]);
    let leave = "local entry = redis.call('HGET', KEYS[2], ARGV[1]); redis.call('HDEL', KEYS[2], ARGV[1]); redis.call('ZREM', KEYS[1], entry)";
    redis.send(
        redis::cmd("EVAL")
            .arg(leave)
            .arg(2)
            .arg(
                ["order", "players"]
                    .map(|part| format!("grandstand:{{g1/m03}}:{part}:all"))
                    .to_vec(),
            )
            .arg(&truth[0].0),
    );
    eventually("it is noticed", async || {
        site.metric("ranking_mismatches_total").await == 1.0
    })
    .await;
    viewer.shows(&truth).await;
}

#[cfg_attr(
    not(feature = "redis-tests"),
    ignore = "needs servers that tests/run installs"
)]
#[tokio::test(flavor = "multi_thread")]
async fn a_ledger_that_was_restored_to_an_earlier_state_takes_the_ranking_with_it() {
    let site = Site::start(Stores::scaled_out(), "").await;
    let postgres = &site.stores.servers.as_ref().unwrap().0;
    site.send(result(1, "a", 1)).await;
    let for_each_table = |sql: &str| {
        let tables = ["boards", "seasons", "results", "standings", "commits"];
        postgres.run(&format!(
            "BEGIN; {} COMMIT",
            tables.map(|table| sql.replace("NAME", table)).concat()
        ));
    };
    for_each_table("CREATE TABLE backup_NAME AS TABLE grandstand_ledger_NAME;");
    site.send(result(1, "b", 2)).await;
    let viewer = site.spectator("current").await;
    viewer.shows(&board("b2 a1")).await;
    site.services[2].process.signal("STOP");
    for_each_table(
        "DELETE FROM grandstand_ledger_NAME; INSERT INTO grandstand_ledger_NAME TABLE backup_NAME;",
    );
    // At the same position as the result that was lost.
    site.send(result(1, "c", 3)).await;
    site.services[2].process.signal("CONT");
    viewer.shows(&board("c3 a1")).await;
}

#[cfg_attr(
    not(feature = "redis-tests"),
    ignore = "needs servers that tests/run installs"
)]
#[tokio::test(flavor = "multi_thread")]
async fn a_second_ledger_cannot_publish_the_same_board_and_tls_is_checked() {
    let site = Site::start(Stores::scaled_out(), "").await;
    let (postgres, redis) = site.stores.servers.as_ref().unwrap();
    let file = site.file("other.toml", "[[board]]\nid = 'g1/m03'");
    let run = |flags: String| {
        said(
            grandstand(&flags.split(' ').collect::<Vec<_>>())
                .env("GRANDSTAND_CONFIG", &file)
                .current_dir(&site.stores.folder)
                .output()
                .unwrap(),
        )
    };
    assert!(
        run(format!(
            "serve --listen 127.0.0.1:0 --redis {}",
            redis.url()
        ))
        .unwrap_err()
        .contains("published from another ledger")
    );

    let url = postgres
        .url()
        .replace("test@127.0.0.1", "test:hunter2@localhost");
    let error = run(format!(
        "export a.jsonl --postgres {url}?sslmode=verify-full"
    ))
    .unwrap_err();
    assert!(
        error.contains("sslrootcert=FILE") && !error.contains("hunter2"),
        "{error}"
    );
    run(format!(
        "export a.jsonl --postgres {url}?sslrootcert={}",
        postgres.folder.path().join("cert.pem").display()
    ))
    .unwrap();
}

#[cfg_attr(
    not(feature = "redis-tests"),
    ignore = "needs servers that tests/run installs"
)]
#[tokio::test(flavor = "multi_thread")]
async fn connections_that_only_read_are_replaced_and_abandoned_queries_do_not_pile_up() {
    let site = Site::start(Stores::scaled_out(), "").await;
    let (postgres, _) = site.stores.servers.as_ref().unwrap();
    postgres.run("ALTER DATABASE postgres SET default_transaction_read_only = on; SELECT count(pg_terminate_backend(pid)) FROM pg_stat_activity WHERE application_name = 'grandstand'");
    for _ in 0..3 {
        assert_eq!(
            try_send(site.api(), &result(1, "a", 1)).await.unwrap().0,
            503
        );
    }
    postgres
        .run("SET default_transaction_read_only = off; ALTER DATABASE postgres RESET default_transaction_read_only");
    eventually("results are taken again", async || {
        try_send(site.api(), &result(1, "a", 1)).await.unwrap().0 == 200
    })
    .await;

    // The division fails if the publisher has left more behind than its pool holds.
    postgres.run(
        "BEGIN; LOCK TABLE grandstand_ledger_boards; SELECT pg_sleep(9);
         SELECT 1 / (count(*) <= 9)::int FROM pg_stat_activity WHERE wait_event_type = 'Lock'; COMMIT",
    );
}

#[test]
fn a_ledger_file_that_has_lost_its_content_is_refused_by_its_name() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("ledger.sqlite");
    let refusal = || {
        Service::refusal(
            &format!("--data {}", folder.path().display()),
            "[[board]]\nid = 'g1/m03'",
        )
    };
    let whole = std::fs::read(concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/ledger/stored/1/ledger.sqlite"
    ))
    .unwrap();
    for (content, cause) in [
        (&whole[..0], "the file is empty"),
        (&whole[..4096], "malformed"),
        (&[0; 8192], "not a database"),
    ] {
        std::fs::write(&file, content).unwrap();
        let message = refusal();
        assert!(
            message.contains("ledger.sqlite") && message.contains(cause),
            "{message}"
        );
        assert_eq!(
            std::fs::read(&file).unwrap(),
            content,
            "the file is left as it was"
        );
    }
    std::fs::rename(&file, folder.path().join("ledger.sqlite-wal")).unwrap();
    assert!(refusal().contains("ledger.sqlite: the file is gone"));
}

/// A tick goes on without the ledger when that is slow, so only what was read before can show that Redis went back.
#[cfg_attr(
    not(feature = "redis-tests"),
    ignore = "needs servers that tests/run installs"
)]
#[tokio::test]
async fn a_ranking_that_went_back_behind_the_last_read_is_not_shown() {
    let (stores, clock) = (Stores::scaled_out(), Clock::at(&now()));
    let publisher = stores.in_process("g/m", "", &clock).await;
    let api = stores.in_process("g/m", "", &clock).await;
    let redis = &stores.servers.as_ref().unwrap().1;
    api.submit(result(1, "a", 1)).await.unwrap();
    assert_eq!(publisher.season("all").await, "live a");
    redis.run("SAVE");
    api.submit(result(1, "b", 2)).await.unwrap();

    let (source, season) = (
        publisher.board.source(),
        publisher.board.rules.calendar.current(0),
    );
    eventually("both are read", async || {
        source.page(&season, 0, 9).await.unwrap().rows.len() == 2
    })
    .await;
    redis.run("DEBUG RELOAD NOSAVE");
    assert!(source.page(&season, 0, 9).await.is_err());
}
