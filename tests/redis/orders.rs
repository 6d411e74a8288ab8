//! An organiser's orders for an attached board, and the fleet as the console sees it.

use std::net::SocketAddr;

use grandstand::frame::State;
use serde_json::{Value, json};

use crate::support::*;

const TOKEN: &str = "an-admin-token-that-is-long-enough-too";

pub struct Admin(SocketAddr);

impl Admin {
    pub fn new() -> Self {
        Self(([127, 0, 0, 1], free_port()).into())
    }

    pub fn start(&self, flags: &str) -> Service {
        self.start_with(flags, "")
    }

    pub fn start_with(&self, flags: &str, settings: &str) -> Service {
        Service::start(
            &format!("{flags} --admin-listen {} --tick 100ms", self.0),
            &format!("admin_token = '{TOKEN}'\n{settings}"),
        )
    }

    async fn ask(&self, line: &str, body: &str) -> Response {
        let mut socket = Socket::connect(self.0).await;
        let head = format!(
            "Host: test\r\nAuthorization: Bearer {TOKEN}\r\nContent-Length: {}",
            body.len()
        );
        socket
            .send(format!("{line} HTTP/1.1\r\n{head}\r\n\r\n{body}").as_bytes())
            .await;
        socket.response().await
    }

    pub async fn rule(&self, ruling: Value) {
        let answer = self
            .ask("POST /admin/boards/g1/m03/rulings", &ruling.to_string())
            .await
            .json();
        assert_eq!(answer["took_effect"], true, "{answer}");
    }
}

fn ladder(redis: &Redis) {
    redis.run(&(1..=300).fold(format!("ZADD {KEY}"), |line, rank| {
        format!("{line} {} p{rank}", 1000 - rank)
    }));
}

fn leader(board: &grandstand::frame::FullFrame) -> Option<&str> {
    Some(&*board.entries.first()?.row.player_id).filter(|_| board.entries.len() == 100)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_hidden_player_and_a_held_board_reach_the_whole_fleet_and_outlast_a_flush() {
    let (game, redis, admin) = (Redis::start(""), Redis::start(""), Admin::new());
    ladder(&game);
    let stores = format!("--redis {} --source-redis {}", redis.url(), game.url());
    let _publisher = Service::start(
        &format!("--roles publisher {stores} --zset g1/m03={KEY} --tick 100ms"),
        "",
    );
    let (_desk, gateway) = (
        admin.start(&format!("--roles gateway {stores}")),
        Service::start(&format!("--roles gateway {stores}"), ""),
    );
    let (viewer, read) = (
        gateway.spectator("g1/m03/current").await,
        async |path: &str| gateway.get(&format!("{SEASON}/{path}")).await,
    );
    for player in ["p1", "p150"] {
        admin
            .rule(json!({ "action": "ban", "player_id": player }))
            .await;
    }
    viewer
        .until("the cheat is gone", |board| leader(board) == Some("p2"))
        .await;
    let rank = read("players/p200/rank").await.json();
    assert_eq!([&rank["rank"], &rank["total_players"]], [198, 298]);
    assert_eq!(
        read("top?offset=148&limit=1").await.json()["entries"][0]["player_id"],
        "p151"
    );
    assert_eq!(
        [
            read("players/p1/rank").await.status,
            read("players/p150/around").await.status
        ],
        [404, 404]
    );
    assert_eq!(
        read("players?ids=p1,p200").await.json()["entries"][0]["rank"],
        198
    );
    assert_eq!(
        game.info("rdb_changes_since_last_save"),
        "300",
        "the game's Redis is only read"
    );

    admin.rule(json!({ "action": "freeze" })).await;
    viewer
        .until("it is held", |board| {
            board.state == State::Frozen && !board.around_me
        })
        .await;
    let frozen_at = viewer.boards().len();
    game.run(&format!("ZADD {KEY} 5000 late"));
    assert_eq!(
        admin
            .ask("GET /admin/boards/g1/m03/overview", "")
            .await
            .json()["entries"][0]["player_id"],
        "late"
    );
    for path in ["players/p2/rank", "players/late/around", "top?offset=100"] {
        assert_eq!(read(path).await.status, 503, "{path}");
    }
    redis.run("FLUSHALL");
    eventually("the orders are back", async || {
        redis.ask::<bool>("EXISTS grandstand:{log}:orders")
    })
    .await;
    admin
        .rule(json!({ "action": "ban", "player_id": "p2" }))
        .await;
    viewer
        .until("a ban shows while it is held", |board| {
            leader(board) == Some("p3")
        })
        .await;
    assert!(
        viewer.boards()[frozen_at..]
            .iter()
            .all(|board| matches!(leader(board), Some("p2" | "p3")))
    );

    admin.rule(json!({ "action": "reveal" })).await;
    viewer
        .until("it is live", |board| {
            board.state == State::Live && board.around_me && leader(board) == Some("late")
        })
        .await;

    let seen = async || {
        let fleet = admin.ask("GET /admin/fleet", "").await.json();
        let sum = |field| {
            fleet["processes"]
                .as_array()
                .unwrap()
                .iter()
                .filter_map(|process| process[field].as_u64())
                .sum::<u64>()
        };
        (
            fleet["processes"].as_array().unwrap().len(),
            sum("viewers"),
            sum("publishers"),
            fleet["boards"][0]["state"] == "live",
        )
    };
    eventually("the fleet is seen", async || {
        seen().await == (3, 1, 1, true)
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn without_a_redis_of_its_own_orders_outlast_a_restart() {
    let (game, admin, folder) = (Redis::start(""), Admin::new(), tempfile::tempdir().unwrap());
    ladder(&game);
    let flags = format!(
        "--source-redis {} --zset g1/m03={KEY} --data {}",
        game.url(),
        folder.path().join("data").display()
    );
    let first = admin.start(&flags);
    admin
        .rule(json!({ "action": "ban", "player_id": "p1" }))
        .await;
    admin.rule(json!({ "action": "freeze" })).await;
    drop(first);
    game.run(&format!("ZADD {KEY} 5000 late"));
    let second = admin.start(&flags);
    let first_board = second.spectator("g1/m03/current").await.boards().remove(0);
    assert_eq!(
        (leader(&first_board), first_board.state),
        (Some("p2"), State::Frozen)
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn orders_outlast_a_restart_of_redis_together_with_every_process() {
    let (game, mut redis, admin) = (Redis::start(""), Redis::start(""), Admin::new());
    let folder = tempfile::tempdir().unwrap();
    ladder(&game);
    let stores = format!("--redis {} --source-redis {}", redis.url(), game.url());
    let publisher = format!(
        "--roles publisher {stores} --zset g1/m03={KEY} --tick 100ms --data {}",
        folder.path().display()
    );
    // The ruling is made on another machine than the publisher's, which has only heard of it.
    let fleet = (
        Service::start(&publisher, ""),
        admin.start(&format!("--roles gateway {stores}")),
    );
    let viewer = fleet.1.spectator("g1/m03/current").await;
    admin.rule(json!({ "action": "freeze" })).await;
    admin
        .rule(json!({ "action": "ban", "player_id": "p1" }))
        .await;
    viewer
        .until("both show", |board| {
            (leader(board), board.state) == (Some("p2"), State::Frozen)
        })
        .await;
    let backup = || std::fs::read_to_string(folder.path().join("orders.json")).unwrap_or_default();
    eventually("the publisher has saved the ban", async || {
        backup().contains("\"ban\"")
    })
    .await;
    drop(fleet);
    redis.process.kill();
    redis.start_again();
    game.run(&format!("ZADD {KEY} 5000 late"));

    let fleet = (
        Service::start(&publisher, ""),
        admin.start(&format!("--roles gateway {stores}")),
    );
    let viewer = fleet.1.spectator("g1/m03/current").await;
    let first_board = viewer.boards().remove(0);
    assert_eq!(
        (leader(&first_board), first_board.state),
        (Some("p2"), State::Frozen)
    );
    admin.rule(json!({ "action": "reveal" })).await;
    let revealed = viewer
        .until("it is live", |board| leader(board) == Some("late"))
        .await;
    assert_eq!(&*revealed.entries[1].row.player_id, "p2");
}

#[tokio::test(flavor = "multi_thread")]
async fn orders_of_format_1_stay_in_force_and_an_emptied_file_is_refused() {
    let (game, folder) = (Redis::start(""), tempfile::tempdir().unwrap());
    let [cheat, orca] = ["Cheat", "Orca"]
        .map(|name| json!({ "name": name, "email": "private@example.com" }).to_string());
    game.run(&format!("ZADD {KEY} 9 {cheat} 8 {orca} 7 late"));
    let rows = json!([{ "player_id": cheat, "score": 2 }, { "player_id": orca, "score": 1 }]);
    let orders = json!({ "g1/m03": { "hidden": [cheat], "held": { "since_ms": 1, "season": "all", "rows": rows }, "log": [] } });
    let file = folder.path().join("orders.json");
    std::fs::write(&file, orders.to_string()).unwrap();
    let flags = format!(
        "--source-redis {} --zset g1/m03={KEY} --data {}",
        game.url(),
        folder.path().display()
    );
    let board = Service::start(&flags, "")
        .spectator("g1/m03/current")
        .await
        .boards()
        .remove(0);
    let shown = scores(&board);
    assert!(
        board.state == State::Frozen && shown.len() == 1 && shown[0].1 == 1.0,
        "{board:?}"
    );
    assert!(!shown[0].0.contains("private"), "{board:?}");

    std::fs::write(&file, "").unwrap();
    assert!(startup_error(&flags).contains("orders.json: it is empty or damaged"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_hidden_player_leaves_the_delayed_board_at_once_and_returns_with_the_unban() {
    let (redis, admin) = (Redis::start(""), Admin::new());
    redis.run(&format!("ZADD {KEY} 9 cheat 8 a"));
    let service = admin.start(&format!("--redis {} --zset g1/m03={KEY}", redis.url()));
    let delayed = service.spectator("g1/m03/current?delay=6").await;
    delayed
        .until("the delay has passed", |board| board.entries.len() == 2)
        .await;
    // Once the delayed viewer sees this score, it is past the time of both rulings.
    redis.run(&format!("ZADD {KEY} 10 a"));
    for (action, rows) in [("ban", 1), ("unban", 2)] {
        admin
            .rule(json!({ "action": action, "player_id": "cheat" }))
            .await;
        let board = delayed
            .until(action, |board| board.entries.len() == rows)
            .await;
        assert!(scores(&board).contains(&("a".into(), 8.0)), "{board:?}");
    }
}
