//! What delayed viewers and the history of the last minutes show.

use crate::support::*;

/// Long enough for several rulings to be made and seen within it.
const DELAY_S: u64 = 8;

async fn text(site: &Site, path: &str) -> String {
    String::from_utf8(site.read(path).await.body).unwrap()
}

async fn a_ban_a_new_name_and_an_erasure_reach_the_past_at_once(stores: Stores) {
    let settings = format!(
        "seasons = ['daily', 'all']\nties = 'shared'\n{}",
        midday_timezone()
    );
    let mut site = Site::start(stores, &settings).await;
    let named = |player, score, name| with(result(1, player, score), json!({ "name": name }));
    site.send(json!([
        named("cheat", 9, "Cheat"),
        named("rude", 9, "Slur"),
        named("gone", 7, "Private")
    ]))
    .await;
    let viewer = site.spectator(&format!("all?delay={DELAY_S}")).await;
    viewer
        .until("the delay has passed", |board| board.entries.len() == 3)
        .await;
    // A delayed view that has this player is no longer from before the rulings.
    site.send(result(1, "newer", 1)).await;
    site.rule(json!({ "action": "ban", "player_id": "cheat" }))
        .await;
    site.rule(json!({ "action": "rename", "player_id": "rude", "name": "Polite" }))
        .await;
    site.rule(json!({ "action": "erase", "player_id": "gone" }))
        .await;

    let shown = viewer
        .until("all three show", |board| {
            !scores(board).iter().any(|(id, _)| id == "gone")
        })
        .await;
    let rows: Vec<_> = shown
        .entries
        .iter()
        .map(|entry| (entry.row.shown_name(), entry.row.tied))
        .collect();
    assert_eq!(rows, [("Polite", false)]);

    // A gateway that starts later reads the old boards from the frame log, and the rulings after them.
    if site.services.len() > 1 {
        site.restart(site.services.len() - 1);
    }
    for read in [
        format!("top?delay={DELAY_S}"),
        format!("rows.csv?delay={DELAY_S}"),
        "history".into(),
    ] {
        let answer = text(&site, &format!("all/{read}")).await;
        assert!(answer.contains("rude"), "{read}: {answer}");
        assert!(
            ["cheat", "Slur", "gone"]
                .iter()
                .all(|word| !answer.contains(word)),
            "{read}: {answer}"
        );
    }
    eventually("the current season's history has it too", async || {
        !text(&site, "current/history").await.contains("gone")
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn every_kind_of_season_has_a_history() {
    let settings = format!("seasons = ['daily', 'all']\n{}", midday_timezone());
    let site = Site::start(Stores::embedded(), &settings).await;
    let mut score = 0;
    eventually("the second kind has several samples", async || {
        score += 1;
        site.send(result(score, "a", score)).await;
        tokio::time::sleep(std::time::Duration::from_millis(200)).await;
        site.read("all/history").await.json()["samples"]
            .as_array()
            .is_some_and(|samples| samples.len() >= 3)
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn after_a_restart_a_delayed_poll_fails_until_it_has_a_board() {
    let mut site = Site::start(Stores::embedded(), "").await;
    site.send(result(1, "a", 1)).await;
    site.restart(0);
    for read in ["rows.txt", "rows.csv", "rows.json", "top", "history"] {
        let answer = site.read(&format!("current/{read}?delay=300")).await;
        assert_eq!(
            (answer.status, answer.header("retry-after")),
            (503, Some("1")),
            "{read}"
        );
    }
    eventually("a short delay has passed", async || {
        site.read("current/rows.txt?delay=2").await.status == 200
    })
    .await;
    assert_eq!(
        text(&site, "current/rows.txt?delay=2&limit=1").await,
        "1. a 1\n"
    );
}

crate::on_both_back_ends!(a_ban_a_new_name_and_an_erasure_reach_the_past_at_once);
