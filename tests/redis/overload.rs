//! Shedding, metrics and shutdown, in real processes.

use std::{net::SocketAddr, time::Duration};

use futures_util::future::join_all;
use tokio::time::{Instant, sleep};

use crate::support::*;

const TOKEN_SECRET: &str = "0123456789abcdef0123456789abcdef";
const ADMIN_TOKEN: &str = "fedcba9876543210fedcba9876543210";

struct Watched {
    service: Service,
    admin: SocketAddr,
}

impl Watched {
    fn start(flags: &str, limits: &str) -> Self {
        let settings = format!(
            "admin_token = '{ADMIN_TOKEN}'\ntoken_secret = '{TOKEN_SECRET}'\n[limits]\n{limits}"
        );
        let mut service = Service::start(
            &format!("--admin-listen 127.0.0.1:0 --log-format json {flags}"),
            &settings,
        );
        Self {
            admin: service.process.address(),
            service,
        }
    }

    fn whole(redis: &Redis, limits: &str) -> Self {
        redis.run(&(1..=300).fold(format!("ZADD {KEY}"), |line, rank| {
            format!("{line} -{rank} q{rank}")
        }));
        Self::start(
            &format!("--redis {} --zset g1/m03={KEY}", redis.url()),
            limits,
        )
    }

    async fn metric(&self, name: &str) -> f64 {
        let text = String::from_utf8(
            Socket::connect(self.admin)
                .await
                .request("/metrics", "")
                .await
                .body,
        )
        .unwrap();
        let value = text.lines().find_map(|line| {
            line.strip_prefix("grandstand_")?
                .strip_prefix(name)?
                .strip_prefix(' ')
        });
        value.map_or(0.0, |value| value.parse().unwrap())
    }

    async fn put_shed(&self, token: &str, body: &str) -> Response {
        let mut socket = Socket::connect(self.admin).await;
        let head = format!(
            "PUT /admin/shed HTTP/1.1\r\nAuthorization: Bearer {token}\r\nContent-Length: {}",
            body.len()
        );
        socket
            .send(format!("{head}\r\n\r\n{body}").as_bytes())
            .await;
        socket.response().await
    }
}

fn player_token(player: &str) -> String {
    let output = grandstand(&["token", "--player", player])
        .env("GRANDSTAND_TOKEN_SECRET", TOKEN_SECRET)
        .output()
        .unwrap();
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

fn ranks_read(redis: &Redis) -> u64 {
    redis
        .info("cmdstat_zrevrank")
        .strip_prefix("calls=")
        .map_or(0, |rest| rest.split(',').next().unwrap().parse().unwrap())
}

#[tokio::test(flavor = "multi_thread")]
async fn an_admin_sheds_the_whole_fleet_through_any_one_process() {
    let redis = Redis::start("");
    let first = Watched::whole(&redis, "");
    let second = Watched::start(&format!("--roles gateway --redis {}", redis.url()), "");
    let viewer = second.service.spectator("g1/m03/current").await;
    for (token, body, status) in [
        ("", "{\"level\":1}", 401),
        (TOKEN_SECRET, "{\"level\":1}", 401),
        (ADMIN_TOKEN, "{\"level\":3}", 400),
        (ADMIN_TOKEN, "{}", 400),
    ] {
        assert_eq!(first.put_shed(token, body).await.status, status, "{body}");
    }
    for path in ["/admin/shed", "/metrics"] {
        assert_eq!(first.service.get(path).await.status, 404);
    }
    assert_eq!(
        Socket::connect(first.admin)
            .await
            .request("/admin/other", "")
            .await
            .status,
        401
    );

    assert_eq!(
        first.put_shed(ADMIN_TOKEN, "{\"level\": 1}").await.json()["level"],
        1
    );
    viewer
        .until("around me is off", |board| !board.around_me)
        .await;
    assert_eq!(
        (
            second.service.ask_the_ranking().await,
            second.metric("shed_level").await
        ),
        (503, 1.0)
    );
    assert_eq!(
        Service::gateway(&redis.url()).ask_the_ranking().await,
        503,
        "a new gateway starts shed"
    );
    first.put_shed(ADMIN_TOKEN, "{\"level\": null}").await;
    viewer
        .until("around me is on", |board| board.around_me)
        .await;

    let log: Vec<serde_json::Value> = second
        .service
        .log()
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    let changes = log
        .iter()
        .filter(|line| line["cause"] == "admin")
        .map(|line| line["shed_level"].as_u64().unwrap());
    assert_eq!(changes.collect::<Vec<_>>(), [1, 0]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_flood_of_viewers_reads_is_shed_while_a_players_go_on() {
    let redis = Redis::start("");
    redis.churn();
    let gateway = Watched::whole(&redis, "read_budget = 20");
    let (viewer, token) = (
        gateway.service.spectator("g1/m03/current").await,
        player_token("q250"),
    );
    let flood = async |seconds| {
        let start = Instant::now();
        while start.elapsed() < Duration::from_secs(seconds) {
            join_all((0..40).map(|_| gateway.service.ask_the_ranking())).await;
            assert_eq!(
                gateway
                    .service
                    .get(&format!("{SEASON}/players/q250/around?token={token}"))
                    .await
                    .status,
                200
            );
            sleep(Duration::from_millis(150)).await;
        }
    };
    eventually("the flood is shed", async || {
        flood(1).await;
        gateway.metric("shed_level").await == 1.0
    })
    .await;
    let (before, since) = (ranks_read(&redis), Instant::now());
    flood(4).await;
    assert!(
        ranks_read(&redis) - before <= 2 * since.elapsed().as_secs() + 2,
        "only the player's reads may reach Redis, about one a tick"
    );

    viewer
        .until("the level drops", |board| board.around_me)
        .await;
    let log = gateway.service.log();
    assert_eq!(
        (
            log.matches("the shed level changed").count(),
            log.contains("read rate")
        ),
        (2, true)
    );
    assert!(!log.contains(&token) && log.lines().count() < 6, "{log}");
}

#[tokio::test(flavor = "multi_thread")]
async fn the_top_100_is_answered_from_memory_and_equal_reads_share_one_call() {
    let redis = Redis::start("");
    let gateway = Watched::whole(&redis, "");
    let around = async |player: &str| {
        gateway
            .service
            .get(&format!("{SEASON}/players/{player}/around"))
            .await
            .json()
    };
    for (player, first_rank, rows) in [("q1", 1, 6), ("q95", 90, 11)] {
        let entries = around(player).await["entries"].clone();
        assert_eq!(
            (&entries[0]["rank"], entries.as_array().unwrap().len()),
            (&first_rank.into(), rows)
        );
    }
    assert_eq!(ranks_read(&redis), 0);

    let start = Instant::now();
    assert!(
        join_all((0..200).map(|_| around("q96")))
            .await
            .iter()
            .all(|answer| answer["entries"][10]["rank"] == 101)
    );
    let calls = ranks_read(&redis);
    assert!(
        (1..=start.elapsed().as_secs() + 2).contains(&calls),
        "{calls}"
    );
    assert_eq!(
        gateway.metric("reads_total{result=\"cache\"}").await,
        (200 - calls) as f64
    );
    redis.run(&format!("ZADD {KEY} -290.5 q96"));
    eventually("the answer is no older than a tick", async || {
        around("q96").await["me"]["rank"] == 290
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn metrics_tell_a_quiet_board_from_a_dead_one() {
    let mut redis = Redis::start("");
    let gateway = Watched::whole(&redis, "viewers = 1");
    let (age, unchanged) = (
        "board_age_seconds{board=\"g1/m03\"}",
        "board_unchanged_seconds{board=\"g1/m03\"}",
    );
    let viewer = gateway.service.spectator("g1/m03/current").await;
    viewer.shows(&redis.crown("a")).await;
    Socket::connect(gateway.service.address)
        .await
        .request("/v2/boards/g1/m03/current", "")
        .await;
    eventually(
        "the board is quiet, and its publisher is heard",
        async || gateway.metric(unchanged).await > 4.0 && gateway.metric(age).await < 3.0,
    )
    .await;
    for name in [
        "viewers",
        "frames_total",
        "sent_bytes_total",
        "sweep_seconds_count",
        "publisher_wins_total",
        "turn_aways_total{reason=\"full\"}",
    ] {
        assert!(gateway.metric(name).await >= 1.0, "{name}");
    }
    redis.process.kill();
    eventually("the board is dead", async || {
        gateway.metric(age).await > 3.0
    })
    .await;
    assert!(gateway.metric("publisher_errors_total").await > 0.0);
    assert_eq!(
        gateway.put_shed(ADMIN_TOKEN, "{\"level\":1}").await.status,
        503
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn sigterm_fails_readiness_keeps_accepting_briefly_says_bye_and_exits() {
    let redis = Redis::start("");
    let mut gateway = Watched::start(
        &format!(
            "--redis {} --zset g1/m03={KEY} --drain-delay 3s --drain-window 1s",
            redis.url()
        ),
        "",
    )
    .service;
    gateway.process.signal("HUP");
    gateway.process.signal("TERM");
    eventually("readiness fails", async || {
        gateway.get("/readyz").await.status == 503
    })
    .await;
    assert_eq!(gateway.get("/healthz").await.status, 200);

    let mut late = Socket::connect(gateway.address).await;
    late.request("/v2/boards/g1/m03/current", UPGRADE).await;
    assert!(late.frame().await.1.starts_with(b"{\"type\":\"full\""));
    while !late
        .frame()
        .await
        .1
        .starts_with(b"{\"type\":\"bye\",\"reason\":\"draining\"")
    {}
    assert!(std::net::TcpStream::connect(gateway.address).is_err());
    assert!(gateway.process.exit_status().success());
}

#[tokio::test(flavor = "multi_thread")]
async fn one_process_listens_on_ipv4_ipv6_and_tls() {
    let (redis, identity, folder) = (
        Redis::start(""),
        Identity::new(),
        tempfile::tempdir().unwrap(),
    );
    let [cert, key] = identity
        .save(folder.path())
        .map(|path| path.display().to_string());
    let board = format!(
        "--redis {} --zset g1/m03={KEY} --listen 127.0.0.1:0 --listen [::1]:0 --tls-listen [::1]:0",
        redis.url()
    );
    let mut service = Service::start(&format!("{board} --tls-cert {cert} --tls-key {key}"), "");
    let [v6, secure] = [(); 2].map(|()| service.process.address());
    for mut socket in [
        Socket::connect(service.address).await,
        Socket::connect(v6).await,
        Socket::connect(secure)
            .await
            .secured(&identity)
            .await
            .unwrap(),
    ] {
        assert_eq!(
            socket
                .request("/v2/boards/g1/m03/current", UPGRADE)
                .await
                .status,
            101
        );
    }
    assert!(
        startup_error(&format!("{board} --tls-cert {key} --tls-key {key}"))
            .contains("tls_cert must be a certificate chain")
    );
}
