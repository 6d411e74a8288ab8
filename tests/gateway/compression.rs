//! Shared, chained compression (RFC 7692 and gzip).

use std::time::Duration;

use futures_util::future::join_all;
use grandstand::{
    frame::{Frame, State},
    gateway::{Limits, Timeouts},
};

use crate::support::*;

#[tokio::test(flavor = "multi_thread")]
async fn any_mix_of_frames_pings_and_skips_decodes() {
    let timeouts = Timeouts {
        ping_every: Duration::from_millis(100),
        ..Timeouts::default()
    };
    let mut stage = Stage::with_limits(Limits {
        timeouts,
        ..limits()
    });
    let mut viewers = Vec::new();
    let mut seen = Vec::new();
    // Small frames make the deepest chain; large ones overflow the window and the sockets.
    for (changes, name_length, unread_ticks) in [(1, 4, 0), (20, 200, 40), (1, 4, 0)] {
        let churn = stage.churn(changes, name_length);
        for transport in Transport::ALL {
            viewers.push((
                Viewer::over(
                    Socket::connect_narrow(stage.node.address).await,
                    transport,
                    "",
                )
                .await,
                [0; 3],
            ));
        }
        stage.wait_for_entries(unread_ticks).await;
        stage.node.set_publishers([false, false]);
        eventually("the board is stale", async || {
            stage.get(TOP_PATH, "").await.json()["state"] != "live"
        })
        .await;
        stage.node.set_publishers([true, false]);

        let reading = viewers.iter_mut().map(async |(viewer, kinds)| {
            for _ in 0..if unread_ticks == 0 { 90 } else { 20 } {
                match viewer.next().await {
                    Frame::Full(_) => kinds[0] += 1,
                    Frame::Diff(_) => kinds[1] += 1,
                    _ => kinds[2] += 1,
                }
            }
            viewer.ping().await;
            viewer.until(|board| board.state == State::Live).await;
            viewer.board().clone()
        });
        seen.extend(join_all(reading).await);
        churn.abort();
    }
    stage.assert_true(&seen).await;
    for ((viewer, [fulls, diffs, statuses]), transport) in viewers.iter().zip(Transport::ALL) {
        let has_skipped = *fulls > 1 || cfg!(not(target_os = "linux"));
        assert!(
            has_skipped && *diffs > 0 && *statuses > 0,
            "{transport:?}: {fulls} {diffs} {statuses}"
        );
        assert_eq!(viewer.pings.is_empty(), transport.is_sse());
    }
}

#[tokio::test]
async fn chained_frames_are_under_half_the_size_of_unchained_ones() {
    let stage = Stage::start();
    stage.churn(1, 0);
    let sizes = Transport::ALL.map(async |transport| {
        let mut viewer = Viewer::connect(&stage, transport, "").await;
        viewer.boards(20).await;
        let mut total = 0;
        for _ in 0..40 {
            viewer.next().await;
            total += viewer.last_size;
        }
        total
    });
    let [plain, chained, unchained, _, gzip] = join_all(sizes).await[..] else {
        unreachable!()
    };
    assert!(
        unchained < plain && chained * 2 < unchained && gzip * 2 < unchained,
        "{plain} {unchained} {chained} {gzip}"
    );
}

#[tokio::test]
async fn offers_are_answered_as_rfc_7692_requires() {
    let stage = Stage::start();
    let accepted = |more: &str| {
        Some(format!(
            "permessage-deflate; client_no_context_takeover{more}"
        ))
    };
    let cases = [
        ("permessage-deflate", accepted("")),
        (
            "permessage-deflate; client_max_window_bits=\"10\"; client_no_context_takeover",
            accepted(""),
        ),
        (
            "permessage-deflate;server_no_context_takeover",
            accepted("; server_no_context_takeover"),
        ),
        (
            "permessage-deflate; server_max_window_bits=15",
            accepted("; server_max_window_bits=15"),
        ),
        (
            "x-webkit-deflate-frame, permessage-deflate; server_max_window_bits=9, permessage-deflate",
            accepted(""),
        ),
        (
            "other\r\nSec-WebSocket-Extensions: permessage-deflate",
            accepted(""),
        ),
        ("permessage-deflate; server_max_window_bits=14", None),
        ("permessage-deflate; server_max_window_bits", None),
        ("permessage-deflate; client_max_window_bits=16", None),
        ("permessage-deflate; client_max_window_bits=08", None),
        ("permessage-deflate; server_no_context_takeover=1", None),
        (
            "permessage-deflate; client_no_context_takeover; client_no_context_takeover",
            None,
        ),
        ("permessage-deflate; unknown", None),
    ];
    for (offer, expected) in cases {
        let response = stage
            .get(
                STREAM,
                &format!("{UPGRADE}Sec-WebSocket-Extensions: {offer}\r\n"),
            )
            .await;
        assert_eq!(
            (response.status, response.header("sec-websocket-extensions")),
            (101, expected.as_deref()),
            "{offer}"
        );
    }
}

#[tokio::test]
async fn compression_is_off_when_it_is_refused_or_known_to_fail() {
    let stage = Stage::start();
    let (off, offer) = (
        format!("{STREAM}?compress=off"),
        Transport::WsDeflate.headers(),
    );
    let safari = |version| {
        format!("{offer}User-Agent: Mozilla/5.0 (Macintosh) Version/{version} Safari/605.1.15\r\n")
    };
    for (target, headers, is_compressed) in [
        (&*off, offer.clone(), false),
        (&*off, Transport::SseGzip.headers(), false),
        (STREAM, "Accept-Encoding: gzip; q=0\r\n".into(), false),
        (STREAM, "Accept-Encoding: GZIP;q=0.5\r\n".into(), true),
        (STREAM, safari("15.1"), false),
        (STREAM, safari("17.0"), true),
    ] {
        let response = stage.get(target, &headers).await;
        let agreed = response
            .header("content-encoding")
            .or(response.header("sec-websocket-extensions"));
        assert_eq!(agreed.is_some(), is_compressed, "{target} {headers}");
    }
}
