//! Bodies that never finish must not keep out those that do.

use crate::support::*;

const LEAGUE: &str = "/v2/games/g1/modes/m03/seasons/current/players";

/// Stalls over 256 MiB of large uploads, and then ever smaller ones, which would fill whatever room is left.
async fn proven_callers_get_through(request: impl Fn(&str) -> Vec<u8>, largest: usize) {
    let server = Server::start("").await;
    let mut stalled = stall(
        server.public,
        &request(&" ".repeat(largest)),
        (260 << 20) / largest,
    )
    .await;
    for halvings in 1..=largest.ilog2() {
        has_read_everything(server.public).await;
        stalled.extend(
            stall(
                server.public,
                &request(&" ".repeat((largest >> halvings) + 1)),
                4,
            )
            .await,
        );
    }
    has_read_everything(server.public).await;

    for batch in [results("small", 1, 0, 0), results("large", 1000, 4, 480)] {
        let answer = server.submit(&batch).await;
        assert_eq!(answer.status, 200, "{}", answer.json());
        assert!(
            answer
                .json()
                .as_array()
                .unwrap()
                .iter()
                .all(|receipt| receipt.get("error").is_none())
        );
    }
    let sheet: Value = serde_json::from_str(&results("sheet", 500, 4, 480)).unwrap();
    for ruling in [
        json!({ "action": "freeze" }),
        json!({ "action": "enter", "results": sheet }),
    ] {
        assert_eq!(server.rule(&ruling).await.json()["took_effect"], true);
    }
    let league = post(
        LEAGUE,
        "Content-Type: application/json",
        r#"{"ids":["p0"]}"#,
    );
    assert_eq!(exchange(server.public, &league).await.status, 200);
}

#[tokio::test]
async fn stalled_unsigned_batches_keep_nobody_out() {
    proven_callers_get_through(
        |body| post(BATCH, "Content-Type: application/json", body),
        2 << 20,
    )
    .await;
}

#[tokio::test]
async fn stalled_batches_that_name_a_real_key_keep_nobody_out() {
    proven_callers_get_through(badly_signed, 2 << 20).await;
}

#[tokio::test]
async fn stalled_lists_of_players_keep_nobody_out() {
    proven_callers_get_through(
        |body| post(LEAGUE, "Content-Type: application/json", body),
        512 << 10,
    )
    .await;
}

#[tokio::test]
async fn a_slow_signed_batch_outlasts_newer_uploads_that_stall() {
    let server = Server::start("").await;
    let forged = badly_signed(&" ".repeat(2 << 20));
    let mut game_server = Socket::connect(server.public).await;
    let mut stalled = Vec::new();
    for part in signed(&results("m", 1000, 4, 480)).chunks(100_000) {
        stalled.extend(stall(server.public, &forged, 7).await);
        has_read_everything(server.public).await;
        game_server.send(part).await;
    }
    assert_eq!(game_server.response().await.status, 200);
    let first_to_stall = stalled[0].response().await;
    assert_eq!(
        (first_to_stall.status, first_to_stall.header("retry-after")),
        (503, Some("1"))
    );
}

#[tokio::test]
async fn many_newer_uploads_of_one_address_do_not_displace_a_batch_from_another() {
    let server = Server::start("").await;
    let request = signed(&results("m", 10, 0, 0));
    let (most, last_byte) = request.split_at(request.len() - 1);
    let mut game_server = Socket::connect_as(99, server.public).await;
    game_server.send(most).await;
    has_read_everything(server.public).await;
    let _strangers = stall(
        server.public,
        &post(LEAGUE, "Content-Type: application/json", "{}"),
        1500,
    )
    .await;
    has_read_everything(server.public).await;

    game_server.send(last_byte).await;
    assert_eq!(game_server.response().await.status, 200);
}
