//! Processes whose clocks are really wrong, through libfaketime, and seasons that were closed in error.

use grandstand::{frame::State, leaderboard::Fault};

use crate::support::*;

fn just(action: &str) -> Value {
    json!({ "action": action })
}

/// Sends a result during a freeze, and then reveals it.
async fn the_freeze_holds_and_then_ends(site: &Site, api: usize) {
    let viewer = site.spectator("current").await;
    let (_, _, receipt) = try_send(site.services[api].address, &result(1, "b", 2))
        .await
        .unwrap();
    assert_eq!(receipt["status"], "WITHHELD", "{receipt}");
    let frozen = viewer
        .until("it is frozen", |board| board.state == State::Frozen)
        .await;
    assert_eq!(scores(&frozen), board("a1"));
    assert_eq!(site.rule(just("reveal")).await["changed"], 1);
    viewer.shows(&board("b2 a1")).await;
}

#[cfg_attr(
    not(feature = "redis-tests"),
    ignore = "needs servers that tests/run installs"
)]
#[tokio::test(flavor = "multi_thread")]
async fn a_freeze_through_a_process_whose_clock_is_ahead_holds_in_the_others() {
    let mut site = Site::start(Stores::scaled_out(), "").await;
    site.restart_with_clock(0, "+20");
    site.send(result(1, "a", 1)).await;
    site.rule(just("freeze")).await;
    the_freeze_holds_and_then_ends(&site, 1).await;
}

async fn a_freeze_holds_when_the_clock_steps_back(stores: Stores) {
    let mut site = Site::start(stores, "").await;
    site.restart_with_clock(0, "+0");
    site.send(result(1, "a", 1)).await;
    site.rule(just("freeze")).await;
    site.step_clock(0, "-20");
    the_freeze_holds_and_then_ends(&site, 0).await;
}

#[cfg_attr(
    not(feature = "redis-tests"),
    ignore = "needs servers that tests/run installs"
)]
#[tokio::test(flavor = "multi_thread")]
async fn a_delay_is_not_cut_short_by_a_publisher_whose_clock_is_ahead() {
    let mut site = Site::start(Stores::scaled_out(), "").await;
    site.rule(json!({ "action": "delay", "seconds": 600 }))
        .await;
    site.send(result(1, "a", 1)).await;
    site.restart_with_clock(2, "+1h");
    let wins = site.metric("publisher_wins_total").await;
    eventually("it has published for a while", async || {
        site.metric("publisher_wins_total").await > wins + 10.0
    })
    .await;
    assert_eq!(site.read("current/top").await.json()["entries"], json!([]));
}

async fn a_publisher_that_is_a_day_ahead_closes_no_season(stores: Stores) {
    let [start, end] = [-3_600_000, 3_600_000].map(|offset_ms| time(ms(&now()) + offset_ms));
    let mut site = Site::start(
        stores,
        &format!("seasons = [{{ id = 'today', start = {start}, end = {end} }}]"),
    )
    .await;
    site.send(result(1, "a", 1)).await;
    let publisher = site.services.len().saturating_sub(2);
    site.restart_with_clock(publisher, "+1d");
    eventually("it has published for 4 s", async || {
        site.metric("publisher_wins_total").await > 40.0
    })
    .await;
    site.restart(publisher);
    assert_eq!(site.send(result(1, "b", 2)).await["status"], "RANKED");
    site.spectator("today").await.shows(&board("b2 a1")).await;
}

#[cfg_attr(
    not(feature = "redis-tests"),
    ignore = "needs servers that tests/run installs"
)]
#[tokio::test(flavor = "multi_thread")]
async fn an_attached_board_is_held_in_the_season_that_viewers_see() {
    let stores = Stores::scaled_out();
    let set_score = |stores: &Stores, score: u8| {
        let (_, redis) = stores.servers.as_ref().unwrap();
        redis.run(&format!("ZADD lb:{} {score} a", midday().date()));
    };
    set_score(&stores, 1);
    let boards = format!(
        "zset = 'lb:{{season}}'\nseasons = ['daily']\n{}\n[[board]]\nid = 'g1/results'",
        midday_timezone()
    );
    let mut site = Site::start(stores, &boards).await;
    site.restart_with_clock(0, "+2d");
    site.rule(just("freeze")).await;
    set_score(&site.stores, 2);
    let frozen = site
        .spectator("current")
        .await
        .until("it is held", |board| board.state == State::Frozen)
        .await;
    assert!(!scores(&frozen).contains(&("a".into(), 2.0)));

    // With PostgreSQL, the hold outlasts the loss of Redis and of every process and its files.
    site.services
        .iter_mut()
        .for_each(|service| service.process.kill());
    site.stores.servers.as_ref().unwrap().1.run("FLUSHALL");
    set_score(&site.stores, 3);
    [2, 3].into_iter().for_each(|number| site.restart(number));
    let first_board = site.spectator("current").await.boards().remove(0);
    assert_eq!(
        (first_board.state, scores(&first_board)),
        (State::Frozen, scores(&frozen))
    );
}

async fn a_season_that_was_finished_by_mistake_is_reopened_with_all_its_results(stores: Stores) {
    let [start, end] = [-3_600_000, 3_600_000].map(|offset_ms| time(ms(&now()) + offset_ms));
    let site = Site::start(
        stores,
        &format!("seasons = [{{ id = 'cup', start = {start}, end = {end} }}, 'all']"),
    )
    .await;
    let (viewer, on_cup) = (
        site.spectator("cup").await,
        |action| json!({ "action": action, "season": "cup" }),
    );
    site.send(result(1, "a", 1)).await;
    site.rule(on_cup("finish")).await;
    viewer
        .until("it is final", |board| board.state == State::Final)
        .await;
    let late = site
        .send(with(result(1, "b", 2), json!({ "ended_at": start })))
        .await;
    let after = site.send(result(1, "c", 3)).await;
    assert_eq!(
        [&late["status"], &after["season"]],
        ["PENDING_REVIEW", "all"]
    );

    assert_eq!(site.rule(on_cup("reopen")).await["changed"], 1);
    assert_eq!(site.send(result(1, "d", 4)).await["rank"], 1);
    viewer.shows(&board("d4 c3 b2 a1")).await;
    site.spectator("all")
        .await
        .shows(&board("d4 c3 b2 a1"))
        .await;
    assert_eq!(site.read("cup/standings/certified").await.status, 404);
    assert_eq!(site.rule(on_cup("reopen")).await["took_effect"], false);
}

async fn seasons_that_a_clock_closed_early_are_reopened_together_and_close_again_in_time(
    stores: Stores,
) {
    let (clock, today) = (Clock::at("2027-03-01T12:00:00Z"), "2027-03-01");
    let mut local = stores
        .in_process(
            "g/m",
            "seasons = ['daily', 'weekly']\nexact_top = 100",
            &clock,
        )
        .await;
    local.submit(result(1, "a", 1)).await.unwrap();
    clock.set(ms("2027-04-01T12:00:00Z"));
    local.run_jobs().await;
    clock.set(ms("2027-03-01T12:01:00Z"));
    local.submit(result(1, "b", 2)).await.unwrap();
    assert_eq!(
        [local.season(today).await, local.season("2027-w09").await],
        ["final a", "final a"]
    );

    let reopen = |season| json!({ "action": "reopen", "season": season });
    assert!(matches!(
        local.rule(reopen("2027-02-27")).await,
        Err(Fault::Conflict(_))
    ));
    local.rule(reopen(today)).await.unwrap();
    local.submit(result(1, "c", 3)).await.unwrap();
    local.run_jobs().await;
    assert_eq!(
        [local.season(today).await, local.season("2027-w09").await],
        ["live c b a", "live c b a"]
    );
    clock.set(ms("2027-03-02T12:00:00Z"));
    local.run_jobs().await;
    assert_eq!(
        [local.season(today).await, local.season("2027-w09").await],
        ["final c b a", "live c b a"]
    );
}

#[tokio::test]
async fn a_scheduled_freeze_that_has_begun_outlasts_any_step_back() {
    let (stores, clock) = (Stores::embedded(), Clock::at("2027-03-01T12:00:00Z"));
    let mut local = stores.in_process("g/m", "", &clock).await;
    local
        .rule(json!({ "action": "freeze", "at": "2027-03-01T13:00:00Z" }))
        .await
        .unwrap();
    clock.set(ms("2027-03-01T13:00:00Z"));
    local.run_jobs().await;
    clock.set(ms("2026-01-01T00:00:00Z"));
    local.submit(result(1, "a", 1)).await.unwrap();
    assert_eq!(local.season("all").await, "frozen");
    local.rule(just("reveal")).await.unwrap();
    assert_eq!(local.season("all").await, "live a");
}

/// With SQLite, the ledger's clock is that of the one process.
#[tokio::test(flavor = "multi_thread")]
async fn a_ledgers_clock_that_is_ahead_for_a_moment_ends_no_delay_and_refuses_nothing_afterwards() {
    let mut site = Site::start(Stores::embedded(), "").await;
    site.restart_with_clock(0, "+0");
    site.rule(json!({ "action": "delay", "seconds": 500 }))
        .await;
    assert_eq!(site.send(result(1, "a", 1)).await["status"], "WITHHELD");
    // Time for the background jobs, which run each second, to see each state of the clock.
    let a_few_rounds = || tokio::time::sleep(std::time::Duration::from_millis(2500));

    site.step_clock(0, "+9m");
    site.rule(json!({ "action": "ban", "player_id": "x" }))
        .await;
    a_few_rounds().await;
    assert_eq!(site.list("overview").await["withheld"], 1);

    site.step_clock(0, "+0");
    assert_eq!(site.send(result(1, "b", 2)).await["status"], "WITHHELD");
    a_few_rounds().await;
    assert_eq!(site.list("overview").await["withheld"], 2);
}

crate::on_both_back_ends!(
    a_freeze_holds_when_the_clock_steps_back,
    a_publisher_that_is_a_day_ahead_closes_no_season,
    a_season_that_was_finished_by_mistake_is_reopened_with_all_its_results,
    seasons_that_a_clock_closed_early_are_reopened_together_and_close_again_in_time,
);
