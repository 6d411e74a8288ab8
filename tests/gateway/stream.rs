//! What a viewer that keeps up is sent.

use std::time::Duration;

use futures_util::{SinkExt, StreamExt, future::join_all};
use grandstand::{
    board::Rules,
    client::BoardFollower,
    frame::{Frame, FullFrame, State, Version},
    gateway::{Limits, clock::unix_ms},
};
use tokio_tungstenite::tungstenite::{Message, protocol::CloseFrame};

use crate::support::*;

fn ids(board: &FullFrame) -> Vec<&str> {
    board
        .entries
        .iter()
        .map(|entry| &*entry.row.player_id)
        .collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn connects_that_race_the_tick_start_full_and_then_chain() {
    let stage = Stage::start();
    stage.churn(4, 8);
    let viewers = (0..400usize).map(async |number| {
        tokio::time::sleep(Duration::from_millis(3 * number as u64)).await;
        let query = [
            "",
            "?limit=7",
            "?limit=1",
            "?frames=full&limit=3",
            "?frames=compact",
            "?frames=compact&limit=7",
        ][number % 6];
        Viewer::connect(&stage, Transport::ALL[number % 5], query)
            .await
            .boards(5)
            .await
    });
    stage.assert_true(&join_all(viewers).await.concat()).await;
}

#[tokio::test]
async fn frames_have_the_documented_shape() {
    let stage = Stage::with(
        Rules {
            title: "Final".into(),
            decimals: 2,
            ..Rules::default()
        },
        TICK,
        limits(),
    );
    stage.set(&[("a", 1234), ("b", 500), ("c", 1)]);
    let mut socket = Socket::connect(stage.node.address).await;
    socket
        .request("/v2/boards/g1/m03/all?limit=2", UPGRADE)
        .await;
    let mut next = async |kind: &str| loop {
        let frame: serde_json::Value =
            serde_json::from_slice(&socket.frame().await.1).unwrap_or_default();
        if frame["type"] == kind {
            return frame;
        }
    };

    let full = next("full").await;
    let expected = serde_json::json!({
        "type": "full", "board": "g1:m03:all", "version": full["version"], "limit": 2, "state": full["state"],
        "around_me": true, "heartbeat_ms": 5000, "title": "Final", "format": "number", "decimals": 2,
        "entries": [{"rank": 1, "player_id": "a", "score": 12.34}, {"rank": 2, "player_id": "b", "score": 5}],
    });
    assert_eq!(full, expected);

    stage.ranking.remove("a");
    let diff = next("diff").await;
    let expected = serde_json::json!({
        "type": "diff", "board": "g1:m03:all", "version": diff["version"], "base": full["version"],
        "changes": [{"rank": 2, "player_id": "c", "score": 0.01}], "removed": ["a"],
    });
    assert_eq!(diff, expected);
}

#[tokio::test]
async fn full_frames_on_request_are_never_diffs() {
    let stage = Stage::start();
    stage.churn(4, 8);
    let mut viewer = Viewer::connect(&stage, Transport::SseGzip, "?frames=full").await;
    for _ in 0..20 {
        assert!(!matches!(viewer.next().await, Frame::Diff(_)));
    }
}

#[tokio::test]
async fn a_quiet_board_gets_heartbeats_and_no_new_version() {
    let stage = Stage::with(Rules::default(), Duration::from_secs(1), limits());
    stage.set(&[("a", 9), ("b", 1)]);
    let mut viewer = Viewer::connect(&stage, Transport::Ws, "?limit=1").await;
    let version = viewer.boards(1).await[0].version;
    stage.set(&[("b", 2)]);
    let Frame::Status(status) = viewer.next().await else {
        panic!("a change below the limit was sent")
    };
    assert_eq!((status.version, status.state), (version, State::Live));
    assert!(status.as_of >= version.0 + 3000);
}

#[tokio::test]
async fn stopping_either_publisher_loses_no_tick() {
    let tick = Duration::from_millis(500);
    let runs = [0, 1].map(async |stopped| {
        let mut stage = Stage::with(Rules::default(), tick, limits());
        stage.churn(4, 8);
        let mut viewer = Viewer::connect(&stage, Transport::WsDeflate, "").await;
        let mut boards = viewer.boards(4).await.split_off(1);
        stage.node.set_publishers([stopped != 0, stopped != 1]);
        boards.extend(viewer.boards(5).await);
        let steps: Vec<u64> = boards
            .windows(2)
            .map(|pair| pair[1].version.0 - pair[0].version.0)
            .collect();
        assert_eq!(steps, [500; 7]);
    });
    join_all(runs).await;
}

#[tokio::test]
async fn without_publishers_the_last_board_stays_and_is_marked_stale() {
    let mut stage = Stage::start();
    stage.set(&[("a", 1)]);
    let mut viewer = Viewer::connect(&stage, Transport::Sse, "").await;
    viewer.until(|board| board.state == State::Live).await;

    stage.node.set_publishers([false, false]);
    stage.set(&[("b", 2)]);
    viewer.until(|board| board.state == State::Stale).await;
    let newcomer = Viewer::connect(&stage, Transport::Ws, "")
        .await
        .boards(1)
        .await
        .remove(0);
    assert_eq!((newcomer.state, ids(&newcomer)), (State::Stale, vec!["a"]));
    assert_eq!(stage.get(TOP_PATH, "").await.json()["state"], "stale");

    stage.node.set_publishers([true, false]);
    viewer
        .until(|board| board.state == State::Live && ids(board) == ["b", "a"])
        .await;
}

#[tokio::test]
async fn a_delayed_viewer_sees_nothing_newer_than_its_delay() {
    let stage = Stage::start();
    stage.set(&[("a", 1)]);
    stage.churn(4, 8);
    let before_history = Viewer::connect(&stage, Transport::Ws, "?delay=300")
        .await
        .boards(1)
        .await
        .remove(0);
    assert_eq!(
        (
            before_history.version,
            before_history.state,
            ids(&before_history)
        ),
        (Version(0), State::Stale, vec![])
    );

    let mut viewer = Viewer::connect(&stage, Transport::Ws, "?delay=1").await;
    viewer.until(|board| board.version != Version(0)).await;
    for _ in 0..30 {
        assert!(viewer.boards(1).await[0].version.0 + 999 <= unix_ms());
    }
    let reloaded = Viewer::connect(&stage, Transport::Sse, "?delay=1&limit=5")
        .await
        .boards(1)
        .await;
    let polled = stage.get(&format!("{TOP_PATH}?delay=1"), "").await.json();
    assert!(!reloaded[0].entries.is_empty() && reloaded[0].version.0 + 999 <= unix_ms());
    assert!(
        (viewer.board().version.0..=unix_ms() - 999).contains(&polled["as_of"].as_u64().unwrap())
    );
    stage
        .assert_true(&[reloaded[0].clone(), viewer.board().clone()])
        .await;
}

#[tokio::test]
async fn past_the_cap_on_views_only_existing_and_default_ones_are_served() {
    let stage = Stage::with_limits(Limits {
        custom_views: 1,
        ..limits()
    });
    let first_frame = async |query| {
        Viewer::connect(&stage, Transport::Ws, query)
            .await
            .next()
            .await
    };
    let holder = Viewer::connect(&stage, Transport::Ws, "?limit=1").await;
    assert!(
        matches!(first_frame("?limit=2").await, Frame::Bye(bye) if bye.reason == "too_many_views")
    );
    assert!(matches!(first_frame("?limit=1").await, Frame::Full(_)));
    assert!(matches!(first_frame("").await, Frame::Full(_)));
    drop(holder);
    eventually("the unwatched view closes", async || {
        matches!(first_frame("?limit=2").await, Frame::Full(_))
    })
    .await;
}

#[tokio::test]
async fn a_full_gateway_accepts_says_when_to_return_and_closes() {
    let stage = Stage::with_limits(Limits {
        viewers: 1,
        ..limits()
    });
    let holder = Viewer::connect(&stage, Transport::Sse, "").await;

    let mut turned_away = Viewer::connect(&stage, Transport::WsDeflate, "").await;
    assert!(
        matches!(turned_away.next().await, Frame::Bye(bye) if bye.reason == "full" && bye.retry_ms >= 1000)
    );
    assert_eq!(
        turned_away.socket.frame().await,
        (0x88, b"\x03\xF5full".to_vec())
    );

    let mut socket = Socket::connect(stage.node.address).await;
    assert_eq!(socket.request(STREAM, "").await.status, 200);
    let retry = String::from_utf8(socket.chunk().await).unwrap();
    let bye = format!(
        "{retry}data: {{\"type\":\"bye\",\"reason\":\"full\",\"retry_ms\":{}}}\n\n",
        retry["retry: ".len()..].trim()
    );
    assert_eq!(
        (socket.chunk().await, socket.chunk().await),
        (bye.into_bytes(), vec![])
    );

    drop(holder);
    eventually("the place is free", async || {
        stage.node.gateway.viewers() == 0
    })
    .await;
}

#[tokio::test]
async fn tokio_tungstenite_follows_the_board_and_closes_cleanly() {
    let stage = Stage::start();
    stage.churn(4, 8);
    let (mut socket, _) =
        tokio_tungstenite::connect_async(format!("ws://{}{STREAM}", stage.node.address))
            .await
            .unwrap();
    let mut follower = BoardFollower::default();
    for _ in 0..30 {
        if let Message::Text(json) = socket.next().await.unwrap().unwrap() {
            follower
                .apply(&serde_json::from_str(&json).unwrap())
                .unwrap();
        }
    }
    stage
        .assert_true(&[follower.board().unwrap().clone()])
        .await;

    let close = Message::Close(Some(CloseFrame {
        code: 1000.into(),
        reason: "".into(),
    }));
    socket.send(Message::Ping("hello".into())).await.unwrap();
    socket.send(close.clone()).await.unwrap();
    let rest: Vec<Message> = socket.map(Result::unwrap).collect().await;
    assert!(rest.contains(&Message::Pong("hello".into())));
    assert_eq!(rest.last(), Some(&close));
}
