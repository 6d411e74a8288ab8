//! Sending a crowd away, and letting one in.

use std::{
    num::NonZeroU32,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use futures_util::future::join_all;
use grandstand::{frame::Frame, gateway::Limits, token::Role};
use tokio::{
    runtime::{Builder, Runtime},
    time::{Instant, timeout_at},
};

use crate::{access::token, support::*};

/// The drain runs in virtual time, a second at a go, while the sockets are read in real time.
#[test]
fn a_drain_spreads_its_byes_over_the_window_and_keeps_overlays_to_the_end() {
    let real_time = Runtime::new().unwrap();
    let (stage, viewers) = real_time.block_on(async {
        let stage = crate::access::guarded_stage(limits());
        stage.churn(1, 4);
        let as_overlay = format!("?token={}", token(Role::Overlay, "o", 60));
        let mut viewers = vec![Viewer::connect(&stage, Transport::Ws, &as_overlay).await];
        for transport in Transport::ALL.repeat(20) {
            viewers.push(Viewer::connect(&stage, transport, "?limit=1").await);
        }
        // A viewer that has had a frame is one that the drain counts.
        join_all(viewers.iter_mut().map(Viewer::next)).await;
        (stage, viewers)
    });
    let current_second = Arc::new(AtomicU64::new(0));
    let leave = |mut viewer: Viewer| {
        let current_second = current_second.clone();
        real_time.spawn(async move {
            while !matches!(viewer.next().await, Frame::Bye(bye) if bye.reason == "draining") {}
            let left_in_second = current_second.load(Ordering::SeqCst);
            let rest = viewer.socket.rest().await.unwrap();
            assert!(
                rest == b"\x88\x0A\x03\xF4draining" || rest == b"0\r\n\r\n",
                "{rest:?}"
            );
            left_in_second
        })
    };
    let leaving: Vec<_> = viewers.into_iter().map(leave).collect();

    let virtual_time = Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .build()
        .unwrap();
    let start = virtual_time.block_on(async { Instant::now() });
    let mut drain = pin!(stage.node.gateway.drain(Duration::from_secs(4)));
    for second in 0..=4 {
        current_second.store(second, Ordering::SeqCst);
        let end_of_second = start + Duration::from_millis(1000 * second + 990);
        virtual_time.block_on(async { timeout_at(end_of_second, &mut drain).await.ok() });
        real_time.block_on(eventually("that second's share has left", async || {
            let left = leaving.iter().filter(|viewer| viewer.is_finished());
            left.count() as u64 >= 20 * (second + 1)
        }));
    }

    let seconds: Vec<u64> = real_time
        .block_on(join_all(leaving))
        .into_iter()
        .map(Result::unwrap)
        .collect();
    let per_second =
        [0, 1, 2, 3].map(|second| seconds.iter().filter(|&&left| left == second).count());
    assert!(
        per_second.iter().all(|&count| count <= 60) && seconds[0] >= 4,
        "{per_second:?} {}",
        seconds[0]
    );
    let newcomer = async {
        Viewer::connect(&stage, Transport::SseGzip, "")
            .await
            .next()
            .await
    };
    assert!(matches!(real_time.block_on(newcomer), Frame::Bye(bye) if bye.reason == "draining"));
}

/// The gateway's clock stands still, so the whole storm arrives in one instant however slow the machine is.
#[tokio::test]
async fn a_storm_is_told_to_return_at_the_rate_that_it_can_be_admitted() {
    let stage = Stage::with_limits(Limits {
        connect_rate: NonZeroU32::new(10).unwrap(),
        ..limits()
    });
    eventually("the board is published", async || {
        stage.get(TOP_PATH, "").await.status == 200
    })
    .await;
    // tokio moves a paused clock on whenever it is idle, unless a blocking task is running.
    let (_keep_paused, released) = std::sync::mpsc::channel::<()>();
    tokio::task::spawn_blocking(move || released.recv_timeout(DEADLINE));
    tokio::time::pause();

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
    // Twenty fit the burst. The other 200 need 20 seconds.
    assert!(
        (150..=200).contains(&hints.len()) && (12_000..21_500).contains(hints.last().unwrap()),
        "{hints:?}"
    );
    assert!(
        hints.windows(30).all(|run| run[29] - run[0] > 1000),
        "{hints:?}"
    );
}
