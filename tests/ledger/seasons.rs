//! The edges of seasons, closing, and changes of rules.

use grandstand::{
    board::RankingChange,
    leaderboard::{Fault, Leaderboard, Status},
    store::ranking::Question,
};

use crate::support::*;

fn ended(player_id: &str, score: i64, ended_at: &str) -> Value {
    json!({ "match_id": ended_at, "player_id": player_id, "score": score, "ended_at": ended_at })
}

async fn a_season_ends_and_closes_to_the_millisecond_also_in_week_53(stores: Stores) {
    let clock = Clock::at("2027-01-04T00:00:01Z");
    let mut local = stores
        .in_process("g/m", "seasons = ['weekly']", &clock)
        .await;
    for (player, ended_at, season) in [
        ("a", "2027-01-03T23:59:59.999Z", "2026-w53"),
        ("b", "2027-01-04T00:00:00Z", "2027-w01"),
        ("c", "2027-01-04T09:00:00.001+09:00", "2027-w01"),
    ] {
        assert_eq!(
            local
                .submit(ended(player, 1, ended_at))
                .await
                .unwrap()
                .season
                .as_str(),
            season
        );
    }
    clock.set(ms("2027-01-04T00:14:59.999Z"));
    local.run_jobs().await;
    assert_eq!(
        local
            .submit(ended("d", 2, "2026-12-28T00:00:00Z"))
            .await
            .unwrap()
            .status,
        Status::Ranked
    );
    assert_eq!(local.season("2026-w53").await, "live d a");

    clock.set(clock.now() + 1);
    local.run_jobs().await;
    assert_eq!(
        local
            .submit(ended("e", 3, "2027-01-01T00:00:00Z"))
            .await
            .unwrap()
            .status,
        Status::PendingReview
    );
    assert_eq!(
        [
            local.season("2026-w53").await,
            local.season("2027-w01").await
        ],
        ["final d a", "live b c"]
    );
    // A clock that steps back opens nothing again.
    clock.set(ms("2027-01-04T00:01:00Z"));
    assert_eq!(
        local
            .submit(ended("f", 4, "2027-01-02T00:00:00Z"))
            .await
            .unwrap()
            .status,
        Status::PendingReview
    );
    local
        .rule(json!({ "action": "approve", "player_id": "e", "match_id": "2027-01-01T00:00:00Z" }))
        .await
        .unwrap();
    assert_eq!(local.season("2026-w53").await, "final e d a");
}

async fn seasons_that_ended_during_downtime_close_once_but_not_over_a_held_result(stores: Stores) {
    let (clock, settings) = (
        Clock::at("2027-03-01T16:00:00Z"),
        "seasons = ['daily']\ntimezone = 'Asia/Seoul'\nreview = { score_limit = 10 }",
    );
    let before = stores.in_process("g/m", settings, &clock).await;
    before
        .submit(ended("a", 1, "2027-03-01T15:00:00Z"))
        .await
        .unwrap();
    clock.set(ms("2027-03-02T16:00:00Z"));
    before
        .submit(ended("b", 11, "2027-03-02T15:00:00Z"))
        .await
        .unwrap();

    clock.set(ms("2027-03-09T00:00:00Z"));
    let (mut first, mut second) = (
        stores.in_process("g/m", settings, &clock).await,
        stores.in_process("g/m", settings, &clock).await,
    );
    let ledger = stores.ledger().await;
    let position = async || {
        ledger
            .board_state(&"g/m".parse().unwrap())
            .await
            .unwrap()
            .last_commit
            .position
    };
    let start = position().await;
    for _ in 0..2 {
        tokio::join!(first.run_jobs(), second.run_jobs());
    }
    assert_eq!(
        position().await,
        start + 3,
        "one count, one archive and one signature"
    );
    assert_eq!(
        [
            first.season("2027-03-02").await,
            first.season("2027-03-03").await,
            first.season("2027-03-04").await
        ],
        ["final a", "live", "final"]
    );
    second
        .rule(json!({ "action": "approve", "player_id": "b", "match_id": "2027-03-02T15:00:00Z" }))
        .await
        .unwrap();
    second.run_jobs().await;
    assert_eq!(first.season("2027-03-03").await, "final b");
}

#[tokio::test]
async fn a_finished_season_counts_no_later_match_while_the_others_go_on() {
    let (stores, clock) = (Stores::embedded(), Clock::at("2027-03-01T12:00:00Z"));
    let mut local = stores
        .in_process("g/m", "seasons = ['daily', 'all']", &clock)
        .await;
    local
        .submit(ended("a", 1, "2027-03-01T12:00:30Z"))
        .await
        .unwrap();
    assert!(matches!(
        local
            .rule(json!({ "action": "finish", "season": "2027-03-02" }))
            .await,
        Err(Fault::Unknown(_))
    ));
    for took_effect in [true, false] {
        assert_eq!(
            local
                .rule(json!({ "action": "finish", "season": "current" }))
                .await
                .unwrap()
                .took_effect,
            took_effect
        );
    }
    local.run_jobs().await;
    assert_eq!(
        local
            .submit(ended("b", 2, "2027-03-01T12:00:31Z"))
            .await
            .unwrap()
            .season
            .as_str(),
        "all"
    );
    assert_eq!(
        local
            .submit(ended("c", 3, "2027-03-01T11:00:00Z"))
            .await
            .unwrap()
            .status,
        Status::PendingReview
    );
    assert_eq!(
        [local.season("2027-03-01").await, local.season("all").await],
        ["final a", "live b a"]
    );
    local
        .rule(json!({ "action": "finish", "season": "all" }))
        .await
        .unwrap();
    assert!(matches!(
        local.submit(ended("d", 4, "2027-03-01T12:00:59Z")).await,
        Err(Fault::Impossible(_))
    ));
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
    stores
        .in_process("g/m", "order = 'asc'", &clock)
        .await
        .rule(json!({ "action": "ban", "player_id": "x" }))
        .await
        .unwrap();
    stores
        .in_process("g/m", &stored, &clock)
        .await
        .submit(ended("a", 1, "2027-03-01T12:00:00Z"))
        .await
        .unwrap();
    for (settings, refused) in [
        (
            format!("{stored}\ntitle = 'New'\nties = 'shared'\ngrace = '1m'"),
            None,
        ),
        (custom("10", "16"), None),
        (custom("10", "12"), Some("seasons = ")),
        (custom("09", "14"), Some("seasons = ")),
        (
            format!("{stored}\norder = 'asc'"),
            Some("order = \"desc\", not \"asc\""),
        ),
        (format!("{stored}\nkeep = 'sum'"), Some("keep = ")),
        (
            format!("{stored}\ndecimals = 2"),
            Some("decimals = 0, not 2"),
        ),
        (
            format!("{stored}\nsubscores = ['asc']"),
            Some("subscores = "),
        ),
        (
            format!("{stored}\ntimezone = 'Asia/Seoul'"),
            Some("daily in UTC"),
        ),
    ] {
        let error = stores
            .in_process("g/m", &settings, &clock)
            .await
            .board
            .check()
            .await
            .err()
            .map(|error| error.to_string());
        assert_eq!(error.is_some(), refused.is_some(), "{settings}: {error:?}");
        assert!(error.zip(refused).is_none_or(
            |(error, text)| error.contains(text) && error.contains("grandstand export")
        ));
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
    let (current, first, all) = (
        site.spectator("current").await,
        site.spectator("s1").await,
        site.spectator("all").await,
    );
    current
        .until("the season turns", |board| board.board.ends_with("s2"))
        .await;
    site.send(json!([
        in_first("b", 2),
        with(result(1, "c", 3), json!({ "ended_at": turn }))
    ]))
    .await;
    first.shows(&board("b2 a1")).await;
    current.shows(&board("c3")).await;
    all.shows(&board("c3 b2 a1")).await;

    first
        .until("it closes", |board| {
            board.state == grandstand::frame::State::Final
        })
        .await;
    assert!(
        first
            .boards()
            .iter()
            .skip_while(|board| board.entries.is_empty())
            .all(|board| !board.entries.is_empty())
    );
    assert_eq!(site.read("s1/players/a/rank").await.json()["rank"], 2);
    site.rule(json!({ "action": "ban", "player_id": "b" }))
        .await;
    first
        .until("the ban shows", |shown| scores(shown) == board("a1"))
        .await;
    assert_eq!(
        site.gateway().get("/v2/boards/g1/m03").await.json()["seasons"],
        json!(["s2", "all", "s1"])
    );
}

#[tokio::test]
async fn undated_results_stay_in_their_season_and_in_their_order() {
    let (stores, clock) = (Stores::embedded(), Clock::at("2027-03-02T00:00:00.005Z"));
    let local = stores
        .in_process(
            "g/m",
            "keep = 'latest'\nseasons = ['daily']\nreview = { score_limit = 10 }",
            &clock,
        )
        .await;
    local
        .submit_all(&[result("z", "a", 99), result("z", "b", 5)])
        .await;
    let crowd: Vec<_> = (0..20)
        .map(|number| result("y", if number == 0 { "a" } else { "c" }, 1))
        .collect();
    assert!(
        local.submit_all(&crowd).await.iter().all(|answer| answer
            .as_ref()
            .unwrap()
            .season
            .as_str()
            == "2027-03-02")
    );
    local
        .rule(json!({ "action": "approve", "player_id": "a", "match_id": "z" }))
        .await
        .unwrap();
    assert!(local.season("2027-03-02").await.starts_with("live b"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_ruling_on_an_old_season_does_not_reach_delayed_viewers_early() {
    let site = Site::start(Stores::embedded(), "seasons = ['daily']").await;
    let ended_at = time(ms(&now()) - 3 * 86_400_000);
    site.send(with(result(1, "a", 1), json!({ "ended_at": ended_at })))
        .await;
    let top = async |query: &str| site.read(&format!("{}/top{query}", &ended_at[..10])).await;
    site.rule(json!({ "action": "approve", "player_id": "a", "match_id": "1" }))
        .await;
    eventually("it shows", async || {
        top("").await.json()["entries"][0]["player_id"] == "a"
    })
    .await;
    assert_eq!(top("?delay=300").await.status, 503);
    eventually("a short delay passes", async || {
        top("?delay=1").await.json()["entries"][0]["player_id"] == "a"
    })
    .await;
}

#[tokio::test]
async fn an_undated_result_stays_out_of_a_season_to_come_and_stays_the_latest_through_a_ban() {
    let clock = Clock::at("2027-03-01T12:00:00Z");
    let settings = "keep = 'latest'\nseasons = ['all', { id = 's1', start = 2027-01-01T00:00:00Z, end = 2027-02-01T00:00:00Z }, \
                    { id = 's2', start = 2027-03-01T12:00:30Z, end = 2027-04-01T00:00:00Z }]";
    let stores = Stores::embedded();
    let local = stores.in_process("g/m", settings, &clock).await;
    local
        .submit(ended("a", 1, "2027-03-01T12:00:40Z"))
        .await
        .unwrap();
    local.submit(result("x", "a", 9)).await.unwrap();
    local
        .submit(ended("b", 1, "2027-03-01T12:00:20Z"))
        .await
        .unwrap();
    local.submit(result("x", "b", -1)).await.unwrap();
    local
        .rule(json!({ "action": "ban", "player_id": "b" }))
        .await
        .unwrap();
    local.submit(result("y", "b", 3)).await.unwrap();
    local
        .rule(json!({ "action": "unban", "player_id": "b" }))
        .await
        .unwrap();
    assert_eq!(
        [local.season("all").await, local.season("s2").await],
        ["live b a", "live a"]
    );
}

async fn a_ranking_that_comes_back_from_before_the_archive_is_not_read(stores: Stores) {
    let clock = Clock::at("2027-03-01T12:00:00Z");
    let (mut local, id) = (
        stores
            .in_process("g/m", "seasons = ['daily']", &clock)
            .await,
        "2027-03-01".parse().unwrap(),
    );
    local
        .submit_all(&[result(1, "cheat", 9), result(1, "a", 1)])
        .await;
    let (cursor, old) = local
        .rankings
        .ask(
            &id,
            Question::Range {
                offset: 0,
                count: 9,
            },
        )
        .await
        .unwrap();
    clock.set(ms("2027-03-05T00:00:00Z"));
    local.run_jobs().await;
    local
        .rule(json!({ "action": "ban", "player_id": "cheat" }))
        .await
        .unwrap();
    let entries: Vec<_> = old
        .found
        .into_iter()
        .flatten()
        .map(|(_, entry)| RankingChange::Put(entry))
        .collect();
    assert_eq!(
        local
            .rankings
            .apply(&id, &[], &cursor, &entries)
            .await
            .unwrap(),
        cursor
    );
    let gateway = Leaderboard::new(
        local.board.id.clone(),
        local.board.rules.clone(),
        stores.ledger().await,
        local.rankings.clone(),
    );
    local.board = gateway
        .with_clock(std::sync::Arc::new(move || clock.now()))
        .read_only()
        .into();
    assert_eq!(local.season("2027-03-01").await, "final a");
}

crate::on_both_back_ends!(
    a_ranking_that_comes_back_from_before_the_archive_is_not_read,
    a_season_ends_and_closes_to_the_millisecond_also_in_week_53,
    seasons_that_ended_during_downtime_close_once_but_not_over_a_held_result,
    viewers_see_a_rollover_the_grace_period_and_the_close,
);
