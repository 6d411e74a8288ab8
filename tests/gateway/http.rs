//! Plain requests, and the ones that are wrong.

use std::{io::Read, time::Duration};

use grandstand::{
    board::{Rules, Ties},
    frame::Frame,
    gateway::Limits,
};
use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn wrong_requests_get_a_problem_that_names_the_cause() {
    let stage = Stage::start();
    let cases = [
        (
            "/v2/boards/g1/nope/current".to_owned(),
            404,
            "no board g1/nope",
        ),
        (
            "/v2/boards/g1/m03/2026-w39".to_owned(),
            404,
            "season 2026-w39",
        ),
        (
            "/v2/boards/g1/%3Cb%3E/current".to_owned(),
            400,
            "mode \"<b>\" must be",
        ),
        ("/v2/boards/g1/%FF/current".to_owned(), 400, "UTF-8"),
        (
            "/v2/games/nope/modes/m03/seasons/all/top".to_owned(),
            404,
            "no board nope/m03",
        ),
        ("/watch/g1/nope".to_owned(), 404, "no board g1/nope"),
        ("/v2/boards/g1".to_owned(), 404, "nothing at /v2/boards/g1"),
        (
            format!("{STREAM}?limit=0"),
            400,
            "limit must be a whole number from 1 to 100",
        ),
        (format!("{STREAM}?limit=101"), 400, "not \"101\""),
        (
            format!("{STREAM}?limit=1&limit=2"),
            400,
            "limit is given twice",
        ),
        (
            format!("{STREAM}?delay=301"),
            400,
            "delay must be a whole number from 0 to 300",
        ),
        (format!("{STREAM}?delay=-1"), 400, "delay must be"),
        (
            format!("{STREAM}?dealy=60"),
            400,
            "unknown query parameter \"dealy\"",
        ),
        (
            format!("{STREAM}?frames=all"),
            400,
            "frames must be diff, compact or full",
        ),
        (
            format!("{STREAM}?compress=no"),
            400,
            "compress must be on or off",
        ),
        (
            format!("{STREAM}?{}", "player=p&".repeat(11)),
            400,
            "player can be given at most 10 times, not 11",
        ),
        (
            format!("{STREAM}?player="),
            400,
            "player must be 1 to 256 bytes, not 0",
        ),
        (
            format!("{STREAM}?player={}", "p".repeat(257)),
            400,
            "player must be 1 to 256 bytes, not 257",
        ),
        (
            format!("{STREAM}?player=p&radius=11"),
            400,
            "radius must be a whole number from 0 to 10",
        ),
        (format!("{STREAM}?radius=2"), 400, "radius needs a player"),
        (format!("{TOP_PATH}?offset=x"), 400, "offset must be"),
    ];
    for (target, status, cause) in cases {
        for headers in ["", UPGRADE] {
            let response = stage.get(&target, headers).await;
            assert_eq!(
                (response.status, response.header("content-type")),
                (status, Some("application/problem+json"))
            );
            assert!(
                response.json()["detail"].as_str().unwrap().contains(cause),
                "{target}: {}",
                response.json()
            );
        }
    }
}

#[tokio::test]
async fn other_methods_do_not_open_a_stream() {
    let stage = Stage::start();
    let mut socket = Socket::connect(stage.node.address).await;
    socket
        .send(format!("POST {STREAM} HTTP/1.1\r\n\r\nHEAD {STREAM} HTTP/1.1\r\n\r\n").as_bytes())
        .await;
    assert_eq!(socket.response().await.status, 405);
    assert_eq!(
        socket.response().await.header("content-type"),
        Some("text/event-stream")
    );
    assert_eq!(stage.node.gateway.viewers(), 0);
}

#[tokio::test]
async fn top_pages_the_board_and_gives_shared_places() {
    let stage = Stage::with(
        Rules {
            ties: Ties::Shared,
            ..Rules::default()
        },
        TICK,
        limits(),
    );
    stage.set(&[("a", 9), ("b", 5), ("c", 5), ("d", 1), ("e", 0)]);
    let page = stage
        .get(&format!("{TOP_PATH}?offset=2&limit=2&_=123"), "")
        .await
        .json();
    let expected = json!([
        {"rank": 3, "place": 2, "player_id": "c", "score": 5, "tied": true},
        {"rank": 4, "place": 4, "player_id": "d", "score": 1},
    ]);
    assert_eq!(
        (&page["season"], &page["entries"]),
        (&json!("all"), &expected)
    );
    assert_eq!(page["version"], stage.newest_version().await.0);
    assert_eq!(
        stage.get(&format!("{TOP_PATH}?offset=5"), "").await.json()["entries"],
        json!([])
    );
}

#[tokio::test]
async fn top_can_be_cached_and_compressed() {
    let stage = Stage::with(Rules::default(), Duration::from_secs(1), limits());
    stage.set(&[("a", 1)]);
    let first = stage.get(TOP_PATH, "Accept-Encoding: gzip\r\n").await;
    let mut json = String::new();
    flate2::read::GzDecoder::new(&first.body[..])
        .read_to_string(&mut json)
        .unwrap();
    assert!(json.ends_with(r#""entries":[{"rank":1,"player_id":"a","score":1}]}"#));
    assert_eq!(
        first.header("cache-control"),
        Some("public, max-age=2, stale-while-revalidate=2")
    );
    assert_eq!(first.header("access-control-allow-origin"), Some("*"));

    let [plain, again] = [stage.get(TOP_PATH, "").await, stage.get(TOP_PATH, "").await];
    for name in [
        "etag",
        "content-type",
        "cache-control",
        "vary",
        "access-control-allow-origin",
    ] {
        assert_eq!(
            (plain.header(name), again.header(name)),
            (first.header(name), first.header(name)),
            "{name}"
        );
    }

    let if_changed = format!(
        "If-None-Match: \"other\", {}\r\n",
        first.header("etag").unwrap()
    );
    stage.wait_for_entries(1).await;
    assert_eq!(stage.get(TOP_PATH, &if_changed).await.status, 304);
    stage.set(&[("a", 2)]);
    eventually("the ETag changes", async || {
        stage.get(TOP_PATH, &if_changed).await.status == 200
    })
    .await;
}

#[tokio::test]
async fn a_board_that_was_never_published_is_unavailable_and_not_empty() {
    let mut stage = Stage::start();
    stage.node.set_publishers([false, false]);
    let stream = async {
        Viewer::connect(&stage, Transport::Ws, "")
            .await
            .next()
            .await
    };
    let (top, first_frame) = tokio::join!(stage.get(TOP_PATH, ""), stream);
    assert_eq!(
        (top.status, top.header("retry-after").is_some()),
        (503, true)
    );
    assert!(matches!(first_frame, Frame::Bye(bye) if bye.reason == "unavailable"));
}

#[tokio::test]
async fn a_stream_can_follow_other_requests_on_a_connection() {
    let stage = Stage::start();
    for transport in Transport::ALL {
        let mut socket = Socket::connect(stage.node.address).await;
        assert_eq!(socket.request(TOP_PATH, "").await.status, 200);
        assert!(matches!(
            Viewer::over(socket, transport, "").await.next().await,
            Frame::Full(_)
        ));
    }
}

#[tokio::test]
async fn an_http_1_0_proxy_gets_events_without_chunks() {
    let stage = Stage::start();
    let mut socket = Socket::connect(stage.node.address).await;
    socket
        .send(format!("GET {STREAM} HTTP/1.0\r\n\r\n").as_bytes())
        .await;
    let response = socket.response().await;
    assert_eq!(
        (
            response.header("transfer-encoding"),
            response.header("x-accel-buffering")
        ),
        (None, Some("no"))
    );
    let lines = [
        socket.line().await,
        socket.line().await,
        socket.line().await,
    ];
    assert!(
        lines[0].starts_with("retry: ") && lines[2].starts_with("data: {\"type\":\"full\""),
        "{lines:?}"
    );
}

#[tokio::test]
async fn a_request_that_is_never_finished_times_out() {
    let stage = Stage::with_limits(Limits {
        request_time: Duration::from_millis(300),
        ..limits()
    });
    for sent in [
        "",
        "GET /v2/boa",
        "GET / HTTP/1.1\r\nHost: a\r\n",
        "GET /healthz HTTP/1.1\r\nContent-Length: 9\r\n\r\n",
    ] {
        let mut socket = Socket::connect(stage.node.address).await;
        socket.send(sent.as_bytes()).await;
        assert!(socket.rest().await.is_ok(), "{sent:?}");
    }
}

#[tokio::test]
async fn a_client_that_closes_its_sending_side_still_gets_its_answer() {
    let stage = Stage::start();
    let mut socket = Socket::connect(stage.node.address).await;
    socket
        .send(format!("GET {TOP_PATH} HTTP/1.1\r\n\r\n").as_bytes())
        .await;
    socket.finish().await;
    assert_eq!(socket.response().await.status, 200);
}

#[tokio::test]
async fn a_script_of_another_origin_may_poll_with_an_etag() {
    let stage = Stage::start();
    let mut socket = Socket::connect(stage.node.address).await;
    socket
        .send(
            format!("OPTIONS {TOP_PATH} HTTP/1.1\r\nOrigin: null\r\nAccess-Control-Request-Method: GET\r\n\r\n")
                .as_bytes(),
        )
        .await;
    assert!(
        socket
            .response()
            .await
            .header("access-control-allow-headers")
            .unwrap()
            .contains("if-none-match")
    );
    assert!(
        socket
            .request(TOP_PATH, "")
            .await
            .header("access-control-expose-headers")
            .unwrap()
            .contains("etag")
    );
}

#[tokio::test]
async fn an_oversized_request_is_refused() {
    let stage = Stage::start();
    assert_eq!(
        stage
            .get(STREAM, &format!("Cookie: {}\r\n", "x".repeat(40_000)))
            .await
            .status,
        431
    );
}
