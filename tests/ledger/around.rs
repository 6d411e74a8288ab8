//! "Around me" on the stream of a board that is made from results.

use grandstand::{
    client::Surroundings,
    frame::{Absence, State},
};

use crate::support::*;

async fn ladder(site: &Site) {
    site.send(
        (1..=1000)
            .map(|rank| {
                with(
                    result(1, format!("p{rank}"), 2000 - rank),
                    json!({ "name": format!("Name {rank}") }),
                )
            })
            .collect(),
    )
    .await;
}

async fn below_an_exact_tier_it_has_the_percentile_of_the_read(stores: Stores) {
    let site = Site::start(stores, "exact_top = 200").await;
    ladder(&site).await;
    let viewer = site.spectator("current?frames=compact&player=p600").await;
    for (round, score) in [(2, 1400), (3, 1700)] {
        site.send(result(round, "p600", score)).await;
        eventually("the stream and the read agree", async || {
            let read = site.read("current/players/p600/around").await.json();
            let pushed = viewer
                .surroundings()
                .pop()
                .map(|around| json!([around.me.ok(), around.entries]));
            read["me"]["score"] == score
                && read["me"]["percentile"].is_number()
                && pushed == Some(json!([read["me"], []]))
        })
        .await;
    }
    site.send(result(4, "p600", 1851)).await;
    assert_eq!(viewer.until_rank(150).await.entries.len(), 11);

    // The last rows of the tier have fewer neighbours below them.
    let last = site
        .spectator("current?player=p198")
        .await
        .until_rank(199)
        .await;
    assert_eq!(
        json!(last.entries),
        site.read("current/players/p198/around").await.json()["entries"]
    );
}

async fn a_freeze_keeps_a_players_results_back_until_it_ends(stores: Stores) {
    let site = Site::start(stores, "").await;
    ladder(&site).await;
    let viewer = site.spectator("current?player=p600").await;
    viewer.until_rank(600).await;
    site.rule(json!({ "action": "freeze" })).await;
    viewer
        .until("it is frozen", |board| board.state == State::Frozen)
        .await;
    site.send(result(2, "p600", 1700)).await;
    // A ruling shows during a freeze, which proves that the ranking has been read since that result.
    site.rule(json!({ "action": "ban", "player_id": "p5" }))
        .await;
    viewer.until_rank(599).await;
    assert!(
        viewer
            .surroundings()
            .iter()
            .flat_map(|around| &around.me)
            .all(|me| me.rank >= Some(599))
    );
    site.rule(json!({ "action": "reveal" })).await;
    viewer.until_rank(300).await;
}

async fn rulings_reach_a_delayed_viewers_neighbours_at_once(stores: Stores) {
    let site = Site::start(stores, "").await;
    ladder(&site).await;
    let [viewer, of_the_cheat] = ["p600", "p599"]
        .map(|player| format!("current?delay=8&frames=compact&radius=2&player={player}"));
    let (viewer, of_the_cheat) = (
        site.spectator(&viewer).await,
        site.spectator(&of_the_cheat).await,
    );
    viewer.until_rank(600).await;
    // A viewer who sees this score is no longer from before the rulings.
    site.send(result(2, "p600", 1401)).await;
    site.rule(json!({ "action": "ban", "player_id": "p599" }))
        .await;
    site.rule(json!({ "action": "rename", "player_id": "p601", "name": "Polite" }))
        .await;
    site.rule(json!({ "action": "erase", "player_id": "p602" }))
        .await;

    let is_clean = |around: &Surroundings| {
        !["p599", "Name 601", "p602"]
            .iter()
            .any(|word| json!(around.entries).to_string().contains(word))
    };
    let around = viewer.until_around("the rulings show", is_clean).await;
    assert_eq!(
        json!(around.me.unwrap().row.score),
        1400,
        "they waited for the delay"
    );
    of_the_cheat
        .until_around("the cheat is gone", |around| {
            around.me == Err(Absence::NotFound)
        })
        .await;
}

async fn a_player_who_was_banned_in_a_rehearsal_shows_after_it(stores: Stores) {
    let site = Site::start(stores, "").await;
    ladder(&site).await;
    let _keeps_the_history = site.spectator("current?delay=300&player=p600").await;
    let viewer = site.spectator("current?player=p600").await;
    viewer.until_rank(600).await;
    site.rule(json!({ "action": "ban", "player_id": "p600" }))
        .await;
    viewer
        .until_around("the player is gone", |around| {
            around.me == Err(Absence::NotFound)
        })
        .await;
    site.rule(json!({ "action": "clear" })).await;
    ladder(&site).await;
    viewer.until_rank(600).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_view_that_has_no_board_yet_waits_for_ticks() {
    let (began, site) = (
        std::time::Instant::now(),
        Site::start(Stores::embedded(), "").await,
    );
    let viewer = site.spectator("current?delay=300&player=p1").await;
    viewer
        .until_around("it waits", |around| around.me == Err(Absence::Waiting))
        .await;
    tokio::time::sleep(std::time::Duration::from_secs(1)).await;
    let sweeps = site.metric("sweep_seconds_count").await;
    assert!(
        sweeps < began.elapsed().as_millis() as f64 / 10.0,
        "{sweeps} sweeps"
    );
}

crate::on_both_back_ends!(
    a_player_who_was_banned_in_a_rehearsal_shows_after_it,
    below_an_exact_tier_it_has_the_percentile_of_the_read,
    a_freeze_keeps_a_players_results_back_until_it_ends,
    rulings_reach_a_delayed_viewers_neighbours_at_once
);
