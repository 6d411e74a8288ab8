//! The edges of seasons, closing, and changes of rules.

use grandstand::ingest::{Fault, Status};

use crate::support::*;

fn ended(player_id: &str, score: i64, ended_at: &str) -> Value {
    json!({ "match_id": ended_at, "player_id": player_id, "score": score, "ended_at": ended_at })
}

async fn a_season_ends_and_closes_to_the_millisecond_also_in_week_53(stores: Stores) {
    let clock = Clock::at("2027-01-04T00:00:01Z");
    let mut desk = stores.desk("g/m", "seasons = ['weekly']", &clock).await;
    for (player, ended_at, season) in [
        ("a", "2027-01-03T23:59:59.999Z", "2026-w53"),
        ("b", "2027-01-04T00:00:00Z", "2027-w01"),
        ("c", "2027-01-04T09:00:00.001+09:00", "2027-w01"),
    ] {
        assert_eq!(desk.submit(ended(player, 1, ended_at)).await.unwrap().season.as_str(), season);
    }
    clock.set(ms("2027-01-04T00:14:59.999Z"));
    desk.keep().await;
    assert_eq!(desk.submit(ended("d", 2, "2026-12-28T00:00:00Z")).await.unwrap().status, Status::Ranked);
    assert_eq!(desk.season("2026-w53").await, "live d a");

    clock.set(clock.now() + 1);
    desk.keep().await;
    assert_eq!(desk.submit(ended("e", 3, "2027-01-01T00:00:00Z")).await.unwrap().status, Status::PendingReview);
    assert_eq!([desk.season("2026-w53").await, desk.season("2027-w01").await], ["final d a", "live b c"]);
    // A clock that steps back opens nothing again.
    clock.set(ms("2027-01-04T00:01:00Z"));
    assert_eq!(desk.submit(ended("f", 4, "2027-01-02T00:00:00Z")).await.unwrap().status, Status::PendingReview);
    desk.rule(json!({ "action": "approve", "player_id": "e", "match_id": "2027-01-01T00:00:00Z" })).await.unwrap();
    assert_eq!(desk.season("2026-w53").await, "final e d a");
}

async fn seasons_that_ended_during_downtime_close_once_but_not_over_a_held_result(stores: Stores) {
    let (clock, settings) = (
        Clock::at("2027-03-01T16:00:00Z"),
        "seasons = ['daily']\ntimezone = 'Asia/Seoul'\nreview = { score_limit = 10 }",
    );
    let before = stores.desk("g/m", settings, &clock).await;
    before.submit(ended("a", 1, "2027-03-01T15:00:00Z")).await.unwrap();
    clock.set(ms("2027-03-02T16:00:00Z"));
    before.submit(ended("b", 11, "2027-03-02T15:00:00Z")).await.unwrap();

    clock.set(ms("2027-03-09T00:00:00Z"));
    let (mut first, mut second) =
        (stores.desk("g/m", settings, &clock).await, stores.desk("g/m", settings, &clock).await);
    let ledger = stores.ledger().await;
    let position = async || {
        serde_json::from_slice::<Value>(&ledger.get(b"Hg/m\0"[..].into()).await.unwrap().unwrap()).unwrap()["mark"]["position"].as_u64().unwrap()
    };
    let start = position().await;
    for _ in 0..2 {
        tokio::join!(first.keep(), second.keep());
    }
    assert_eq!(position().await, start + 1);
    assert_eq!(
        [first.season("2027-03-02").await, first.season("2027-03-03").await, first.season("2027-03-04").await],
        ["final a", "live", "final"]
    );
    second.rule(json!({ "action": "approve", "player_id": "b", "match_id": "2027-03-02T15:00:00Z" })).await.unwrap();
    second.keep().await;
    assert_eq!(first.season("2027-03-03").await, "final b");
}

#[tokio::test]
async fn a_finished_season_counts_no_later_match_while_the_others_go_on() {
    let (stores, clock) = (Stores::embedded(), Clock::at("2027-03-01T12:00:00Z"));
    let mut desk = stores.desk("g/m", "seasons = ['daily', 'all']", &clock).await;
    desk.submit(ended("a", 1, "2027-03-01T12:00:30Z")).await.unwrap();
    assert!(matches!(desk.rule(json!({ "action": "finish", "season": "2027-03-02" })).await, Err(Fault::Unknown(_))));
    for took_effect in [true, false] {
        assert_eq!(
            desk.rule(json!({ "action": "finish", "season": "current" })).await.unwrap().took_effect,
            took_effect
        );
    }
    desk.keep().await;
    assert_eq!(desk.submit(ended("b", 2, "2027-03-01T12:00:31Z")).await.unwrap().season.as_str(), "all");
    assert_eq!(desk.submit(ended("c", 3, "2027-03-01T11:00:00Z")).await.unwrap().status, Status::PendingReview);
    assert_eq!([desk.season("2027-03-01").await, desk.season("all").await], ["final a", "live b a"]);
    desk.rule(json!({ "action": "finish", "season": "all" })).await.unwrap();
    assert!(matches!(desk.submit(ended("d", 4, "2027-03-01T12:00:59Z")).await, Err(Fault::Impossible(_))));
}

#[tokio::test]
async fn rules_may_change_only_where_no_stored_result_would_be_misread() {
    let (stores, clock) = (Stores::embedded(), Clock::at("2027-03-01T12:00:00Z"));
    let custom = |start: &str, end: &str| {
        format!(
            "seasons = [{{ id = 'cup', start = 2027-03-01T{start}:00:00Z, end = 2027-03-01T{end}:00:00Z }}, 'daily']"
        )
    };
    let stored = custom("10", "14");
    stores.desk("g/m", "order = 'asc'", &clock).await.rule(json!({ "action": "ban", "player_id": "x" })).await.unwrap();
    stores.desk("g/m", &stored, &clock).await.submit(ended("a", 1, "2027-03-01T12:00:00Z")).await.unwrap();
    for (settings, refused) in [
        (format!("{stored}\ntitle = 'New'\nties = 'shared'\ngrace = '1m'"), None),
        (custom("10", "16"), None),
        (custom("10", "12"), Some("seasons = ")),
        (custom("09", "14"), Some("seasons = ")),
        (format!("{stored}\norder = 'asc'"), Some("order = \"desc\", not \"asc\"")),
        (format!("{stored}\nkeep = 'sum'"), Some("keep = ")),
        (format!("{stored}\ndecimals = 2"), Some("decimals = 0, not 2")),
        (format!("{stored}\nsubscores = ['asc']"), Some("subscores = ")),
        (format!("{stored}\ntimezone = 'Asia/Seoul'"), Some("daily in UTC")),
    ] {
        let error = stores.desk("g/m", &settings, &clock).await.book.check().await.err().map(|error| error.to_string());
        assert_eq!(error.is_some(), refused.is_some(), "{settings}: {error:?}");
        assert!(
            error.zip(refused).is_none_or(|(error, text)| error.contains(text) && error.contains("grandstand export"))
        );
    }
}

async fn viewers_see_a_rollover_the_grace_period_and_the_close(stores: Stores) {
    let now_ms = ms(&now());
    let [start, turn, end] = [now_ms - 60_000, now_ms + 6000, now_ms + 3_600_000].map(time);
    let seasons = format!(
        "seasons = [{{ id = 's1', start = {start}, end = {turn} }}, {{ id = 's2', start = {turn}, end = {end} }}, 'all']\ngrace = '4s'"
    );
    let site = Site::start(stores, &seasons).await;
    let in_first = |player, score| with(result(1, player, score), json!({ "ended_at": start }));
    site.send(in_first("a", 1)).await;
    let (current, first, all) =
        (site.spectator("current").await, site.spectator("s1").await, site.spectator("all").await);
    current.until("the season turns", |board| board.board.ends_with("s2")).await;
    site.send(json!([in_first("b", 2), with(result(1, "c", 3), json!({ "ended_at": turn }))])).await;
    first.shows(&board("b2 a1")).await;
    current.shows(&board("c3")).await;
    all.shows(&board("c3 b2 a1")).await;

    first.until("it closes", |board| board.state == grandstand::frame::State::Final).await;
    assert!(first.boards().iter().skip_while(|board| board.entries.is_empty()).all(|board| !board.entries.is_empty()));
    assert_eq!(site.read("s1/players/a/rank").await.json()["rank"], 2);
    site.rule(json!({ "action": "ban", "player_id": "b" })).await;
    first.until("the ban shows", |shown| scores(shown) == board("a1")).await;
    assert_eq!(site.gateway().get("/v2/boards/g1/m03").await.json()["seasons"], json!(["s2", "all", "s1"]));
}

crate::on_both_back_ends!(
    a_season_ends_and_closes_to_the_millisecond_also_in_week_53,
    seasons_that_ended_during_downtime_close_once_but_not_over_a_held_result,
    viewers_see_a_rollover_the_grace_period_and_the_close,
);
