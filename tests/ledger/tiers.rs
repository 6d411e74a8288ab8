//! An exact tier, percentiles below it, and friends.

use std::collections::BTreeMap;

use fastrand::Rng;
use grandstand::store::ranking::Question;

use crate::support::*;

const DAY: &str = "2027-03-01";

/// Each player's negated score and time, so that they sort as the board does.
type Truth = BTreeMap<String, (i64, i64)>;

async fn play(local: &InProcess, clock: &Clock, truth: &mut Truth, scores: Vec<(usize, i64)>) {
    let result = |(player, score): (usize, i64)| {
        clock.set(clock.now() + 1);
        truth.insert(format!("p{player}"), (-score, clock.now()));
        json!({ "player_id": format!("p{player}"), "match_id": clock.now().to_string(), "score": score, "ended_at": time(clock.now()) })
    };
    let results: Vec<Value> = scores.into_iter().map(result).collect();
    for _sent_twice in 0..2 {
        assert!(local.submit_all(&results).await.iter().all(Result::is_ok));
    }
}

async fn assert_within_bounds(local: &InProcess, truth: &Truth, exact: usize) {
    let (source, season) = (
        local.board.source(),
        local
            .board
            .rules
            .find_season(&DAY.parse().unwrap())
            .unwrap(),
    );
    source.ranking.prepare(&season).await.unwrap();
    let mut sorted: Vec<&str> = truth.keys().map(String::as_str).collect();
    sorted.sort_by_key(|id| truth[*id]);
    let top = source.page(&season, 0, 20_000).await.unwrap().rows;
    assert!(
        top.iter()
            .map(|row| &*row.player_id)
            .eq(sorted.iter().copied().take(exact))
    );
    assert_eq!(source.ranking.total(&season).await.unwrap(), sorted.len());

    let sample: Vec<(usize, &str)> = sorted
        .iter()
        .copied()
        .enumerate()
        .filter(|(at, _)| at % 9 == 0 || (95..135).contains(at))
        .collect();
    let found = source
        .players(
            &season,
            &sample.iter().rev().map(|(_, id)| *id).collect::<Vec<_>>(),
        )
        .await
        .unwrap();
    assert_eq!(found.len(), sample.len());
    for (placed, (ahead, id)) in found.iter().zip(sample) {
        let bound = placed.estimate.map_or(0, |estimate| estimate.error_bound);
        assert_eq!(
            (
                &*placed.row.player_id,
                placed.estimate.map(|estimate| estimate.players)
            ),
            (id, (ahead >= exact).then_some(sorted.len()))
        );
        assert!(
            placed.index.abs_diff(ahead) <= bound && bound <= (sorted.len() / 1000).max(1),
            "{ahead}: {placed:?}"
        );
    }
}

async fn ranked(local: &InProcess) -> usize {
    local
        .rankings
        .ask(&DAY.parse().unwrap(), Question::Total)
        .await
        .unwrap()
        .1
        .count
}

async fn the_bound_holds_and_the_ranking_stays_small_however_scores_fall(stores: Stores) {
    let shapes: [fn(f64) -> i64; 3] = [
        |x| (x * 1e6) as i64,
        |x| x.max(1e-9).powf(-1.2) as i64,
        |x| (x * 1.1) as i64,
    ];
    for (number, shape) in shapes.into_iter().enumerate() {
        let (clock, mut random, mut truth) = (
            Clock::at("2027-03-01T12:00:00Z"),
            Rng::with_seed(1),
            Truth::new(),
        );
        let mut local = stores
            .in_process(
                &format!("g/m{number}"),
                "keep = 'latest'\nseasons = ['daily']\nexact_top = 100",
                &clock,
            )
            .await;
        for round in 0..9 {
            let players = [
                0..90,
                90..130,
                130..1000,
                1000..2000,
                2000..3000,
                3000..4000,
            ]
            .get(round)
            .cloned()
            .unwrap_or(round..4000);
            let scores = players
                .step_by(if round < 6 { 1 } else { 5 })
                .map(|player| (player, shape(random.f64())))
                .collect();
            play(&local, &clock, &mut truth, scores).await;
            let mut best: Vec<_> = truth.iter().map(|(id, key)| (*key, id.clone())).collect();
            best.sort();
            if round >= 5 {
                play(
                    &local,
                    &clock,
                    &mut truth,
                    best[5..300]
                        .iter()
                        .map(|(_, id)| (id[1..].parse().unwrap(), -1))
                        .collect(),
                )
                .await;
                local
                    .rule(json!({ "action": "erase", "player_id": best[0].1 }))
                    .await
                    .unwrap();
                truth.remove(&best[0].1);
            }
            if round == 7 {
                let id = DAY.parse().unwrap();
                local
                    .rankings
                    .apply(
                        &id,
                        &local.rankings.ask(&id, Question::Total).await.unwrap().0,
                        &[],
                        &[],
                    )
                    .await
                    .unwrap();
            }
            assert_within_bounds(&local, &truth, 100).await;
            assert!(ranked(&local).await <= 125);
        }
        assert_eq!(reconcile(&local.board).await, Ok(0));
        clock.set(ms("2027-03-03T00:00:00Z"));
        local.run_jobs().await;
        assert_within_bounds(&local, &truth, usize::MAX).await;
    }
}

async fn a_tier_can_be_set_changed_and_removed_over_stored_results(stores: Stores) {
    let (clock, mut random, mut truth) = (
        Clock::at("2027-03-01T12:00:00Z"),
        Rng::with_seed(2),
        Truth::new(),
    );
    for (top, players) in [(0, 9000), (100, 500), (3000, 500), (0, 500), (200, 500)] {
        let tier = if top > 0 {
            format!("exact_top = {top}")
        } else {
            String::new()
        };
        let mut local = stores
            .in_process(
                "g/m",
                &format!("keep = 'latest'\nseasons = ['daily']\n{tier}"),
                &clock,
            )
            .await;
        let (mut jobs, exact) = (
            stores
                .in_process(
                    "g/m",
                    &format!("keep = 'latest'\nseasons = ['daily']\n{tier}"),
                    &clock,
                )
                .await,
            if top > 0 { top } else { usize::MAX },
        );
        lift_cuts(&jobs.board).await.unwrap();
        let playing = async {
            for _ in 0..10 {
                play(
                    &local,
                    &clock,
                    &mut truth,
                    (0..players / 10)
                        .map(|_| (random.usize(..20_000), random.i64(0..50)))
                        .collect(),
                )
                .await;
            }
        };
        tokio::join!(playing, jobs.run_jobs());
        eventually("the ranking has its size", async || {
            local.run_jobs().await;
            local.run_jobs().await;
            (exact.min(truth.len())..=exact.saturating_add(exact / 4))
                .contains(&ranked(&local).await)
        })
        .await;
        assert_within_bounds(&local, &truth, exact).await;
    }
}

async fn reads_below_the_tier_say_so_and_friends_are_in_exact_order(stores: Stores) {
    let site = Site::start(stores, "exact_top = 100\nties = 'shared'").await;
    let answers = site
        .send(
            (1..=1000)
                .map(|rank| {
                    result(
                        1,
                        format!("p{rank}"),
                        2000 - rank + usize::from(rank == 501),
                    )
                })
                .collect(),
        )
        .await;
    assert_eq!(
        [&answers[99]["rank"], &answers[100]["rank"]],
        [&json!(100), &Value::Null]
    );
    site.spectator("current")
        .await
        .until("it is full", |board| board.entries.len() == 100)
        .await;
    let exact = site.read("all/players/p100/rank").await.json();
    assert_eq!(
        [&exact["precision"], &exact["rank"], &exact["total_players"]],
        [&json!("exact"), &json!(100), &json!(1000)]
    );
    let below = site.read("all/players/p123/rank").await.json();
    assert_eq!(
        [&below["precision"], &below["rank"], &below["score"]],
        [&json!("approximate"), &Value::Null, &json!(1877)]
    );
    let estimate = below["rank_estimate"].as_u64().unwrap();
    assert!(estimate.abs_diff(123) <= below["error_bound"].as_u64().unwrap().min(1));
    assert_eq!(
        [&below["label"], &below["percentile"]],
        [
            &json!(format!("top 12.{}%", estimate % 10)),
            &json!((1000 - estimate) as f64 / 10.0)
        ]
    );
    assert_eq!(
        site.read("all/players/p123/around").await.json()["me"]["label"],
        below["label"]
    );
    assert_eq!(
        site.read("all/players/p98/around").await.json()["entries"]
            .as_array()
            .unwrap()
            .len(),
        8
    );
    assert_eq!(site.read("all/players/nobody/rank").await.status, 404);

    let friends = site
        .read("all/players?ids=p501,p502,nobody,p7,p500,p7")
        .await
        .json();
    let brief = |entry: &Value| {
        format!(
            "{} {} {}",
            entry["position"],
            entry["player_id"].as_str().unwrap(),
            entry["rank"]
        )
    };
    assert_eq!(
        friends["entries"]
            .as_array()
            .unwrap()
            .iter()
            .map(brief)
            .collect::<Vec<_>>(),
        ["1 p7 7", "2 p500 null", "2 p501 null", "4 p502 null"]
    );
    assert_eq!(friends["missing"], json!(["nobody"]));
    let league = async |count: usize| {
        let ids: Vec<_> = (1..=count).rev().map(|rank| format!("p{rank}")).collect();
        try_post(
            site.gateway().address,
            "/v2/games/g1/modes/m03/seasons/all/players",
            "",
            &json!({ "ids": ids }).to_string(),
        )
        .await
        .unwrap()
    };
    assert!(
        league(1000).await.2["entries"]
            .as_array()
            .unwrap()
            .iter()
            .map(|entry| entry["player_id"].clone())
            .eq((1..=1000).map(|rank| format!("p{rank}")))
    );
    assert_eq!(league(1001).await.0, 400);
}

crate::on_both_back_ends!(
    the_bound_holds_and_the_ranking_stays_small_however_scores_fall,
    a_tier_can_be_set_changed_and_removed_over_stored_results,
    reads_below_the_tier_say_so_and_friends_are_in_exact_order,
);
