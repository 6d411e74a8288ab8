//! "Around me" on the stream.

use std::{io::Read, num::NonZeroU32};

use futures_util::future::join_all;
use grandstand::{
    board::Rules,
    client::Surroundings,
    frame::{Absence, Frame},
    gateway::Limits,
    token::Role,
};
use serde_json::json;

use crate::{
    access::{guarded_stage, token},
    support::*,
};

fn rank(around: &Surroundings) -> Option<usize> {
    around.me.as_ref().ok()?.rank
}

/// Players p1 to p2000, in that order, with ten points between neighbours.
fn ladder() -> Stage {
    let stage = Stage::with(Rules::default(), TICK, limits());
    let ids: Vec<String> = (1..=2000).map(|rank| format!("p{rank}")).collect();
    stage.set(
        &ids.iter()
            .zip(1..)
            .map(|(id, rank)| (id.as_str(), -10 * rank))
            .collect::<Vec<_>>(),
    );
    stage
}

#[tokio::test(flavor = "multi_thread")]
async fn a_player_is_followed_through_the_whole_board_on_every_transport() {
    let stage = ladder();
    let kinds = Transport::ALL
        .into_iter()
        .flat_map(|transport| ["diff", "compact", "full"].map(|frames| (transport, frames)));
    let connect = async |(transport, frames)| {
        Viewer::connect(
            &stage,
            transport,
            &format!("?frames={frames}&player=nobody&player=p1500&radius=2"),
        )
        .await
    };
    let mut viewers = join_all(kinds.map(connect)).await;
    for wanted in [1500, 1499, 1201, 1200, 2000, 101, 100, 98, 1, 700] {
        // The player's own row no longer counts among those above.
        stage.set(&[
            ("p1500", -10 * (wanted + i64::from(wanted > 1500)) + 5),
            ("p3", -30 + wanted % 7),
        ]);
        let wanted = Some(wanted as usize);
        let mut truth = json!(null);
        eventually("the read has it", async || {
            truth = stage
                .get(
                    "/v2/games/g1/modes/m03/seasons/current/players/p1500/around?radius=2",
                    "",
                )
                .await
                .json();
            truth["me"]["rank"] == json!(wanted) && truth["entries"].as_array().unwrap().len() >= 3
        })
        .await;
        let ids = |entries: serde_json::Value| -> Vec<_> {
            entries
                .as_array()
                .unwrap()
                .iter()
                .map(|entry| (entry["rank"].clone(), entry["player_id"].clone()))
                .collect()
        };
        for viewer in &mut viewers {
            let is_true = |around: &Surroundings| {
                rank(around) == wanted
                    && ids(json!(around.entries)) == ids(truth["entries"].clone())
            };
            viewer.until_around(1, is_true).await;
            viewer
                .until_around(0, |around| around.me == Err(Absence::NotFound))
                .await;
        }
    }
    stage.set(&[("nobody", -15_005)]);
    stage.ranking.remove("p1500");
    for viewer in &mut viewers {
        viewer
            .until_around(0, |around| rank(around) == Some(1500))
            .await;
        viewer
            .until_around(1, |around| around.me == Err(Absence::NotFound))
            .await;
        stage.assert_true(&[viewer.board().clone()]).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn personal_frames_between_the_shared_ones_leave_those_whole_also_after_lag() {
    let stage = Stage::start();
    stage.churn(3, 60);
    let viewers = Transport::ALL.map(async |transport| {
        let query = "?frames=compact&player=p1&player=p2&player=p3&radius=1&limit=20";
        let mut viewer = Viewer::over(
            Socket::connect_narrow(stage.node.address).await,
            transport,
            query,
        )
        .await;
        let mut boards = viewer.boards(100).await;
        stage.wait_for_entries(100).await;
        let newest = stage.newest_version().await;
        let frames = viewer.until(|board| board.version >= newest).await;
        assert!(
            frames.iter().any(|frame| matches!(frame, Frame::Around(_))),
            "{transport:?}"
        );
        boards.extend(viewer.boards(50).await);
        boards
    });
    stage.assert_true(&join_all(viewers).await.concat()).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_gzip_stream_with_personal_frames_ends_with_the_right_checksum() {
    let stage = Stage::start();
    stage.churn(3, 8);
    let mut socket = Socket::connect(stage.node.address).await;
    socket
        .request(
            &format!("{STREAM}?frames=compact&player=p1&limit=3"),
            "Accept-Encoding: gzip\r\n",
        )
        .await;
    let mut packed = Vec::new();
    for _ in 0..60 {
        packed.extend(socket.chunk().await);
    }
    let read_to_the_end = async {
        while let chunk @ [_, ..] = &socket.chunk().await[..] {
            packed.extend(chunk);
        }
        drop(socket);
    };
    tokio::join!(stage.node.gateway.drain(TICK), read_to_the_end);
    let mut text = String::new();
    flate2::read::GzDecoder::new(&packed[..])
        .read_to_string(&mut text)
        .unwrap();
    assert!(
        ["compact", "around", "bye"]
            .iter()
            .all(|kind| text.contains(&format!(r#""type":"{kind}""#))),
        "{text}"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn shedding_stops_it_for_viewers_and_says_so_but_not_for_a_player_or_an_overlay() {
    let stage = guarded_stage(limits());
    let connect = async |other: usize, token: String| {
        let mut viewer = Viewer::connect(
            &stage,
            Transport::WsDeflate,
            &format!("?player=p120&player=p{other}{token}"),
        )
        .await;
        viewer
            .until_around(1, |around| rank(around) == Some(other))
            .await;
        viewer
    };
    let mut viewer = connect(130, String::new()).await;
    let mut player = connect(130, format!("&token={}", token(Role::Player, "p120", 600))).await;
    let mut overlay = connect(
        140,
        format!("&token={}", token(Role::Overlay, "tower", 600)),
    )
    .await;

    stage.node.gateway.set_admin_level(Some(1));
    viewer
        .until_around(0, |around| around.me == Err(Absence::Shed))
        .await;
    // As with the HTTP read, a player's token spares only that player.
    player
        .until_around(1, |around| around.me == Err(Absence::Shed))
        .await;
    stage.set(&[("new", 1)]);
    for spared in [&mut player, &mut overlay] {
        let has_moved = |around: &Surroundings| rank(around).expect("it is never absent") == 121;
        spared.until_around(0, has_moved).await;
    }
    overlay
        .until_around(1, |around| rank(around) == Some(141))
        .await;
    viewer
        .until(|board| &*board.entries[0].row.player_id == "new")
        .await;
    assert_eq!(
        viewer.until_around(0, |_| true).await.me,
        Err(Absence::Shed)
    );

    stage.node.gateway.set_admin_level(None);
    for again in [&mut viewer, &mut player] {
        let is_back = again.until_around(1, |around| around.me.is_ok()).await;
        assert_eq!(
            rank(&is_back),
            Some(131),
            "a place from before the shedding came back"
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_delayed_viewer_learns_of_a_move_no_sooner_than_its_delay() {
    let stage = ladder();
    let mut delayed = Viewer::connect(
        &stage,
        Transport::Sse,
        "?delay=2&player=p1500&frames=compact",
    )
    .await;
    delayed
        .until_around(0, |around| rank(around) == Some(1500))
        .await;
    for (score, wanted) in [(-14_985, 1499), (-3005, 301), (1, 1)] {
        let moved_at = std::time::Instant::now();
        stage.set(&[("p1500", score)]);
        delayed
            .until_around(0, |around| rank(around) == Some(wanted))
            .await;
        // A version is dated by the start of its tick.
        assert!(
            moved_at.elapsed() + 2 * TICK >= std::time::Duration::from_secs(2),
            "rank {wanted} came early"
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn token_holders_who_are_not_on_the_board_leave_viewers_their_lookups() {
    // This allows one lookup a tick, and each of the ten is due again in every other.
    let stage = guarded_stage(Limits {
        read_budget: NonZeroU32::new(200).unwrap(),
        ..limits()
    });
    let absent: String = (0..10)
        .map(|number| format!("&player=absent{number}"))
        .collect();
    let query = format!("?token={}{absent}", token(Role::Overlay, "tower", 600));
    let mut overlay = Viewer::connect(&stage, Transport::Ws, &query).await;
    overlay
        .until_around(9, |around| around.me == Err(Absence::NotFound))
        .await;
    let mut viewer = Viewer::connect(&stage, Transport::Ws, "?player=p120").await;
    viewer
        .until_around(0, |around| rank(around) == Some(120))
        .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_viewer_who_raises_its_delay_finds_the_players_past() {
    let stage = ladder();
    let mut live = Viewer::connect(&stage, Transport::Sse, "?player=p1500").await;
    live.until_around(0, |around| rank(around) == Some(1500))
        .await;
    stage.wait_for_entries(250).await;
    let moved_at = std::time::Instant::now();
    stage.set(&[("p1500", -14_985)]);
    live.until_around(0, |around| rank(around) == Some(1499))
        .await;
    // Long enough for a past that no delay needs to have been forgotten.
    tokio::time::sleep(std::time::Duration::from_secs(10)).await;

    eventually(
        "a viewer connects before its delay has passed the move",
        async || {
            let delay = moved_at.elapsed().as_secs() + 3;
            let first = Viewer::connect(
                &stage,
                Transport::Sse,
                &format!("?player=p1500&delay={delay}"),
            )
            .await
            .until_around(0, |_| true)
            .await;
            let is_in_time = moved_at.elapsed().as_secs() + 1 < delay;
            assert!(!is_in_time || rank(&first) == Some(1500), "{first:?}");
            is_in_time
        },
    )
    .await;
}
