//! No board may depend on which side of a size threshold its work fell.

use fastrand::Rng;
use grandstand::{
    leaderboard::{Thresholds, files},
    source::Source,
};

use crate::support::*;

const SETTINGS: &str = "keep = 'sum'\nseasons = ['daily', 'all']\nexact_top = 100\nsettling = '0s'";
const DAYS: [&str; 3] = ["2027-03-01", "2027-03-02", "2027-03-03"];

#[tokio::test(flavor = "multi_thread")]
async fn a_reveal_of_over_100_000_results_shows_them_all() {
    let site = Site::start(Stores::embedded(), "keep = 'sum'").await;
    site.send(result(0, "z", 1)).await;
    site.rule(json!({ "action": "freeze" })).await;
    let results: Vec<Value> = (0..100_001)
        .map(|number| result(number, ["a", "b"][number % 2], 1))
        .collect();
    for batch in results.chunks(1000) {
        site.send(batch.into()).await;
    }
    let viewer = site.spectator("current").await;
    assert_eq!(
        site.rule(json!({ "action": "reveal" })).await["changed"],
        100_001
    );
    assert_eq!(site.send(result(0, "n", 5)).await["rank"], 3);
    viewer.shows(&board("a50001 b50000 n5 z1")).await;
    let mut live = viewer
        .boards()
        .into_iter()
        .skip_while(|board| board.state.is_live())
        .filter(|board| board.state.is_live());
    assert!(
        live.all(|board| board.entries.len() > 1),
        "the frozen board was never live again"
    );
}

/// Each season's state, total, top and certificate.
async fn everything(local: &mut InProcess) -> Vec<String> {
    // Few seasons are closed in one turn, and a turn that finds a ranking too far behind leaves its work to the next.
    for _ in 0..=DAYS.len() {
        let turn = async || {
            local.mend().await;
            close_seasons(&local.board).await.is_ok()
        };
        eventually("a turn is finished", turn).await;
    }
    local.mend().await;
    let (source, mut seen) = (local.board.source(), Vec::new());
    for id in DAYS.into_iter().chain(["all"]) {
        let Source { rules, ranking, .. } = &source;
        let season = rules.find_season(&id.parse().unwrap()).unwrap();
        let (state, total) = (
            ranking.prepare(&season).await.unwrap(),
            ranking.total(&season).await.unwrap(),
        );
        let rows = source.page(&season, 0, 1000).await.unwrap().rows;
        let certificate = ranking
            .ledger_reads()
            .unwrap()
            .certified(&season, None)
            .await
            .unwrap();
        let certified = certificate
            .map(|found| serde_json::from_str::<Value>(&found.file).unwrap()["entries"].take());
        seen.push(format!("{id} {state} {total} {rows:?} {certified:?}"));
    }
    seen
}

/// Three days of an event, and all that could be read after each step.
async fn event(thresholds: Thresholds) -> Vec<Vec<String>> {
    let (stores, clock) = (
        Stores {
            thresholds,
            ..Stores::embedded()
        },
        Clock::at("2027-03-01T12:00:00Z"),
    );
    let (mut local, mut random) = (
        stores.in_process("g/m", SETTINGS, &clock).await,
        Rng::with_seed(1),
    );
    let mut round = |match_id: &str, day: &str, count: usize| -> Vec<Value> {
        let ended_at = json!({ "ended_at": format!("{day}T11:00:00Z") });
        (0..count)
            .map(|player| {
                with(
                    result(match_id, player, random.i64(0..50)),
                    ended_at.clone(),
                )
            })
            .collect()
    };
    let mut seen = Vec::new();
    let mut step = async |local: &mut InProcess, day: &str, ruling: Value| {
        clock.set(ms(&format!("{day}T12:00:00Z")).max(clock.now() + 10_000));
        local.rule(ruling).await.unwrap();
        seen.push(everything(local).await);
    };
    let enter = |results: Vec<Value>| json!({ "action": "enter", "results": results });
    let [first, second, third] = DAYS;
    step(&mut local, first, enter(round("a", first, 160))).await;
    step(
        &mut local,
        first,
        json!({ "action": "delay", "seconds": 5 }),
    )
    .await;
    step(&mut local, first, enter(round("b", first, 40))).await;
    step(
        &mut local,
        first,
        json!({ "action": "delay", "seconds": 0 }),
    )
    .await;
    step(&mut local, second, enter(round("c", second, 140))).await;
    step(&mut local, second, json!({ "action": "freeze" })).await;
    // These wait for the reveal, and then land in a season that has been archived.
    step(&mut local, second, enter(round("late", first, 170))).await;
    step(&mut local, second, enter(round("d", second, 30))).await;
    step(&mut local, second, json!({ "action": "reveal" })).await;
    step(
        &mut local,
        third,
        json!({ "action": "ban", "player_id": "3" }),
    )
    .await;
    step(
        &mut local,
        third,
        json!({ "action": "replace", "results": round("a", first, 20) }),
    )
    .await;

    let mut file = Vec::new();
    files::export(&stores.ledger().await, None, &mut file)
        .await
        .unwrap();
    let other_stores = Stores {
        thresholds,
        ..Stores::embedded()
    };
    let mut imported = other_stores.in_process("g/m", SETTINGS, &clock).await;
    files::import(&file[..], &[imported.board.clone()], |_, _| {})
        .await
        .unwrap();
    assert_eq!(Some(&everything(&mut imported).await), seen.last());
    assert_eq!(reconcile(&local.board).await, Ok(0));
    seen
}

#[tokio::test(flavor = "multi_thread")]
async fn tiers_holds_archives_and_imports_give_the_same_boards_on_both_sides_of_every_threshold() {
    let below = event(Thresholds::all(1000)).await;
    assert!(
        below[8][0].starts_with("2027-03-01 final 170 "),
        "the reveal reached the archive"
    );
    for size in [2, 30] {
        for (step, (above, below)) in event(Thresholds::all(size))
            .await
            .iter()
            .zip(&below)
            .enumerate()
        {
            assert_eq!(above, below, "step {step} with thresholds of {size}");
        }
    }
}
