//! The ledger behind a real PgBouncer in transaction mode.

use std::{
    net::TcpStream,
    process::{Command, Stdio},
    time::Duration,
};

use futures_util::future::join_all;
use grandstand::store::ledger::{PostgresUrl, open_postgres, tables::players};

use crate::{leaderboard, support::*};

/// Returns the one value that `sql` selects.
fn psql(url: &str, sql: &str) -> String {
    said(
        Command::new("psql")
            .args(["-XAt", url, "-c", sql])
            .output()
            .unwrap(),
    )
    .unwrap()
    .trim()
    .to_owned()
}

struct PgBouncer {
    url: String,
    _process: Process,
}

impl PgBouncer {
    /// Its few server connections are used in turn, so a client seldom gets the same one twice.
    async fn before(postgres: &Postgres) -> Self {
        let port = free_port();
        let settings = format!(
            "[databases]\npostgres = host=127.0.0.1 port={} user=test\n[pgbouncer]\nlisten_addr = 127.0.0.1\n\
             listen_port = {port}\nunix_socket_dir =\nauth_type = any\npool_mode = transaction\n\
             default_pool_size = 5\nserver_round_robin = 1\n\
             client_tls_sslmode = allow\nclient_tls_cert_file = cert.pem\nclient_tls_key_file = key.pem\n",
            postgres.port
        );
        std::fs::write(postgres.folder.path().join("pgbouncer.ini"), settings).unwrap();
        let process = Process::start(
            postgres
                .program("pgbouncer")
                .arg("pgbouncer.ini")
                .stderr(Stdio::null()),
        );
        eventually("PgBouncer listens", async || {
            TcpStream::connect(("127.0.0.1", port)).is_ok()
        })
        .await;
        Self {
            url: format!("postgres://test@127.0.0.1:{port}/postgres"),
            _process: process,
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn three_processes_share_a_transaction_pooler_and_leave_nothing_in_its_sessions() {
    let (postgres, redis) = (Postgres::start(), Redis::start(""));
    let pooler = PgBouncer::before(&postgres).await;
    let services = ["api", "api", "all"].map(|roles| leaderboard(roles, &pooler.url, &redis.url()));

    let play = async |(number, player): (usize, &str)| {
        for round in 0..30 {
            let address = services[(number + round) % 3].address;
            let (status, _, answer) = try_send(address, &result(round, player, number + 1))
                .await
                .unwrap();
            assert_eq!(status, 200, "{answer}");
        }
    };
    join_all(
        ["a", "b", "c", "d", "e", "f"]
            .into_iter()
            .enumerate()
            .map(play),
    )
    .await;
    services[2]
        .spectator("g1/m03/current")
        .await
        .shows(&board("f180 e150 d120 c90 b60 a30"))
        .await;

    drop(services);
    let leftovers = "SELECT (SELECT count(*) FROM pg_prepared_statements)
        + (SELECT count(*) FROM pg_settings WHERE source = 'session' AND name <> 'application_name' AND setting <> reset_val)
        + (SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid())";
    for _ in 0..5 {
        assert_eq!(psql(&pooler.url, leftovers), "0");
    }
}

/// A server that waits for a lock notices no closed socket, so only a cancel request frees its connection.
#[tokio::test(flavor = "multi_thread")]
async fn an_abandoned_wait_for_a_lock_is_cancelled_through_the_pooler() {
    let postgres = Postgres::start();
    let pooler = PgBouncer::before(&postgres).await;
    assert_an_abandoned_wait_ends(&postgres, &pooler.url).await;
    assert_an_abandoned_wait_ends(&postgres, &format!("{}?sslmode=no-verify", pooler.url)).await;
}

async fn assert_an_abandoned_wait_ends(postgres: &Postgres, url: &str) {
    let ledger = open_postgres(&PostgresUrl::parse(url).unwrap())
        .await
        .unwrap();
    let board = "g1/m03".parse().unwrap();
    let count = |condition: &str| {
        psql(
            &postgres.url(),
            &format!("SELECT count(*) FROM pg_stat_activity WHERE {condition}"),
        )
    };
    let (mut holder, _) = ledger.write(&board).await.unwrap();
    // The holder has to stay busy, or the server would end its transaction and so the other's wait.
    let hold = async {
        loop {
            players::get(&mut holder, "a").await.unwrap();
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    };
    let abandon = async {
        tokio::select! {
            _ = ledger.write(&board) => panic!("two writers had the lock"),
            () = eventually("the second writer waits", async || count("wait_event_type = 'Lock'") == "1") => {}
        }
        eventually("its wait ends", async || {
            count("wait_event_type = 'Lock'") == "0"
        })
        .await;
        eventually("its transaction ends", async || {
            count("state LIKE '%aborted%'") == "0"
        })
        .await;
    };
    tokio::select! {
        () = hold => {}
        () = abandon => {}
    }
    holder.commit().await.unwrap();
}
