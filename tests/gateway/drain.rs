//! Sending a crowd away, and letting one in.

use std::{num::NonZeroU32, time::Duration};

use futures_util::future::join_all;
use grandstand::{frame::Frame, gateway::Limits, token::Role};
use tokio::time::Instant;

use crate::{access::token, support::*};

#[tokio::test(flavor = "multi_thread")]
async fn a_drain_spreads_its_byes_over_the_window_and_keeps_overlays_to_the_end() {
    let stage = crate::access::guarded_stage(limits());
    stage.churn(1, 4);
    let mut viewers = vec![
        Viewer::connect(
            &stage,
            Transport::Ws,
            &format!("?token={}", token(Role::Overlay, "o", 60)),
        )
        .await,
    ];
    for transport in Transport::ALL.repeat(20) {
        viewers.push(Viewer::connect(&stage, transport, "?limit=1").await);
    }
    let start = Instant::now();
    let leaving = viewers.into_iter().map(async |mut viewer| {
        while !matches!(viewer.next().await, Frame::Bye(bye) if bye.reason == "draining") {}
        let left_in_second = start.elapsed().as_secs();
        let rest = viewer.socket.rest().await.unwrap();
        assert!(
            rest == b"\x88\x0A\x03\xF4draining" || rest == b"0\r\n\r\n",
            "{rest:?}"
        );
        left_in_second
    });
    let (seconds, ()) = tokio::join!(
        join_all(leaving),
        stage.node.gateway.drain(Duration::from_secs(4))
    );
    let per_second =
        [0, 1, 2, 3].map(|second| seconds.iter().filter(|&&left| left == second).count());
    assert!(
        per_second.iter().all(|&count| count <= 60) && seconds[0] >= 4,
        "{per_second:?} {}",
        seconds[0]
    );
    assert!(
        matches!(Viewer::connect(&stage, Transport::SseGzip, "").await.next().await, Frame::Bye(bye) if bye.reason == "draining")
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_storm_is_told_to_return_at_the_rate_that_it_can_be_admitted() {
    let stage = Stage::with_limits(Limits {
        connect_rate: NonZeroU32::new(10).unwrap(),
        ..limits()
    });
    let first_frames = join_all((0..220).map(async |_| {
        Viewer::connect(&stage, Transport::Ws, "")
            .await
            .next()
            .await
    }))
    .await;
    let hints = first_frames.iter().filter_map(|frame| {
        if let Frame::Bye(bye) = frame {
            Some(bye.retry_ms)
        } else {
            None
        }
    });
    let mut hints: Vec<u64> = hints.collect();
    hints.sort_unstable();
    // Twenty fit the burst. The other 200 need 20 seconds, of which a slow machine has used up a few.
    assert!(
        (150..=200).contains(&hints.len()) && (12_000..21_500).contains(hints.last().unwrap()),
        "{hints:?}"
    );
    assert!(
        hints.windows(30).all(|run| run[29] - run[0] > 1000),
        "{hints:?}"
    );
}
