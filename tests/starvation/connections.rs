//! A request from an admin or a game server is answered, whatever else is connected.

use futures_util::future::join_all;

use crate::support::*;

#[tokio::test]
async fn idle_connections_neither_cut_off_a_ruling_nor_keep_out_the_next() {
    let server = Server::start("").await;
    let request = from_admin(RULINGS, r#"{"action":"freeze"}"#);
    let mut ruling = stall(server.admin, &request, 1).await.remove(0);
    has_read_everything(server.admin).await;
    let mut idle = Vec::new();
    for _ in 0..500 {
        idle.push(Socket::connect(server.admin).await);
    }
    assert_eq!(get(server.admin, "/readyz").await.status, 200);
    assert!(
        idle[0].rest().await.unwrap().is_empty(),
        "the oldest idle connection makes way"
    );

    ruling.send(&request[request.len() - 1..]).await;
    assert_eq!(ruling.response().await.json()["took_effect"], true);
    assert_eq!(
        server.rule(&json!({ "action": "reveal" })).await.json()["took_effect"],
        true
    );
}

#[tokio::test]
async fn every_ban_of_many_admins_at_once_is_answered() {
    let server = Server::start("").await;
    assert_eq!(server.submit(&results("m", 600, 0, 0)).await.status, 200);
    let ban = |number| json!({ "action": "ban", "player_id": format!("p{number}") });
    for (admins, players) in [(64, 0..300), (300, 300..600)] {
        let work = async |admin| {
            for number in players.clone().skip(admin).step_by(admins) {
                assert_eq!(server.rule(&ban(number)).await.json()["changed"], 1);
            }
        };
        join_all((0..admins).map(work)).await;
    }
}

#[tokio::test]
async fn idle_connections_and_unfinished_handshakes_do_not_cut_off_a_batch_that_is_arriving() {
    let identity = Identity::new();
    let folder = tempfile::tempdir().unwrap();
    let [cert, key] = identity.save(folder.path());
    let secure = ([127, 0, 0, 1], free_port()).into();
    let mut with_few_files = std::process::Command::new("prlimit");
    with_few_files
        .arg("--nofile=256")
        .arg(grandstand(&[]).get_program());
    let settings = format!("tls_listen = '{secure}'\ntls_cert = {cert:?}\ntls_key = {key:?}");
    let server = Server::launch(with_few_files, &settings).await;

    let request = signed(&results("m", 10, 0, 0));
    let mut game_server = stall(server.public, &request, 1).await.remove(0);
    has_read_everything(server.public).await;
    let mut strangers = stall(server.public, b"G", 300).await;
    strangers.extend(stall(secure, b"\x16\x03\x01\x02\x00", 300).await);
    let mut newcomer = Socket::connect(secure)
        .await
        .secured(&identity)
        .await
        .unwrap();
    assert_eq!(newcomer.request("/healthz", "").await.status, 200);

    game_server.send(&request[request.len() - 1..]).await;
    assert_eq!(game_server.response().await.status, 200);
}

#[tokio::test]
async fn strangers_with_long_heads_do_not_close_the_connections_that_game_servers_keep() {
    let server = Server::start("").await;
    let mut game_servers = Vec::new();
    // Only the first has large buffers before the strangers come.
    for count in [100, 1] {
        let mut game_server = Socket::connect(server.public).await;
        game_server
            .send(&signed(&results("before", count, 0, 0)))
            .await;
        assert_eq!(game_server.response().await.status, 200);
        game_servers.push(game_server);
    }
    let head = format!(
        "GET /healthz HTTP/1.1\r\nHost: test\r\nCookie: {}",
        "x".repeat(5000)
    );
    let _strangers = stall(server.public, head.as_bytes(), 600).await;
    has_read_everything(server.public).await;

    for mut game_server in game_servers {
        game_server
            .send(&signed(&results("after", 100, 0, 0)))
            .await;
        assert_eq!(game_server.response().await.status, 200);
    }
}
