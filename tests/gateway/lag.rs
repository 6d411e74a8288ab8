//! Viewers that fall behind.

use std::time::Duration;

use futures_util::future::join_all;
use grandstand::{
    frame::Frame,
    gateway::{Limits, Timeouts},
};

use crate::support::*;

fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

fn has_full_frame(frames: &[Frame]) -> bool {
    frames.iter().any(|frame| matches!(frame, Frame::Full(_)))
}

// Elsewhere the kernel hides more frames than this allows.
#[cfg(target_os = "linux")]
#[tokio::test(flavor = "multi_thread")]
async fn a_slow_viewer_gets_a_small_backlog_and_then_the_newest_board() {
    let stage = Stage::start();
    stage.churn(3, 60);
    let viewers = Transport::ALL.map(async |transport| {
        let mut viewer = Viewer::over(
            Socket::connect_narrow(stage.node.address).await,
            transport,
            "",
        )
        .await;
        viewer.boards(3).await;
        stage.wait_for_entries(200).await;
        let newest = stage.newest_version().await;
        let frames = viewer.until(|board| board.version >= newest).await;
        assert!(
            frames.len() <= 30,
            "{transport:?} replayed {} frames",
            frames.len()
        );
        assert!(has_full_frame(&frames));
        viewer.boards(5).await
    });
    stage.assert_true(&join_all(viewers).await.concat()).await;
}

#[tokio::test]
async fn lag_that_only_a_missing_pong_reveals_stops_the_frames_until_it_comes() {
    let timeouts = Timeouts {
        ping_every: ms(100),
        pong_within: ms(200),
        ..Timeouts::default()
    };
    let stage = Stage::with_limits(Limits {
        timeouts,
        ..limits()
    });
    stage.churn(1, 4);
    let mut viewer = Viewer::connect(&stage, Transport::WsDeflate, "").await;
    viewer.answers_pings = false;
    while viewer.pings.is_empty() {
        viewer.next().await;
    }
    viewer.socket.send(&masked(0x8A, b"not the answer")).await;
    stage.wait_for_entries(100).await;

    let newest = stage.newest_version().await;
    viewer.socket.send(&masked(0x8A, &viewer.pings[0])).await;
    let mut backlog = 0;
    while !matches!(viewer.next().await, Frame::Full(full) if full.version.0 + 500 > newest.0) {
        backlog += 1;
        assert!(backlog <= 30, "frames went on while the pong was missing");
    }
    assert_eq!(viewer.pings.len(), 1, "only one ping may be outstanding");
}

#[tokio::test]
async fn viewers_that_take_or_answer_nothing_are_closed_and_others_stay() {
    let timeouts = Timeouts {
        ping_every: ms(100),
        pong_within: ms(1000),
        give_up_after: ms(2000),
    };
    let stage = Stage::with_limits(Limits {
        timeouts,
        ..limits()
    });
    stage.churn(3, 60);
    let _not_reading = Viewer::over(
        Socket::connect_narrow(stage.node.address).await,
        Transport::Sse,
        "",
    )
    .await;
    let mut not_answering = Viewer::connect(&stage, Transport::Ws, "").await;
    let mut healthy = Viewer::connect(&stage, Transport::Ws, "").await;
    assert_eq!(stage.node.gateway.viewers(), 3);

    let keep_up = eventually("two viewers are closed", async || {
        healthy.next().await;
        healthy.next().await;
        stage.node.gateway.viewers() == 1
    });
    let (reset, ()) = tokio::join!(not_answering.socket.rest(), keep_up);
    assert!(reset.is_err());
    let newest = stage.newest_version().await;
    healthy.until(|board| board.version > newest).await;
}

#[tokio::test]
async fn a_pong_and_a_close_wait_for_a_frame_that_is_half_written() {
    let stage = Stage::start();
    stage.churn(130, 2000);
    stage.wait_for_entries(3).await;
    let mut socket = Socket::connect_narrow(stage.node.address).await;
    socket.request(STREAM, UPGRADE).await;
    for (sent, answer) in [
        (masked(0x89, b"hi"), (0x8A, b"hi".to_vec())),
        (masked(0x88, b""), (0x88, vec![])),
    ] {
        stage.wait_for_entries(3).await;
        socket.send(&sent).await;
        loop {
            match socket.frame().await {
                (0x81, json) => drop(serde_json::from_slice::<Frame>(&json).unwrap()),
                (0x89, _) => {}
                control => break assert_eq!(control, answer),
            }
        }
    }
    assert_eq!(socket.rest().await.unwrap(), b"");
}
