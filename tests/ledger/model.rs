//! Random results, rulings, days and lost rankings, against a plain list that is sorted afresh for each look.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use grandstand::{
    leaderboard::{Fault, Status, Thresholds},
    store::ranking::Question,
};

use crate::support::*;

const DAY: i64 = 86_400_000;
const GRACE: i64 = 900_000;

#[derive(Clone)]
struct Played {
    score: i64,
    subscore: i64,
    ended_at: i64,
    name: String,
    counts: bool,
    is_frozen: bool,
}

#[derive(Clone, Default)]
struct Model {
    keep: &'static str,
    sign: i64,
    is_frozen: bool,
    results: BTreeMap<(String, String), Played>,
    banned: BTreeSet<String>,
    renamed: BTreeMap<String, String>,
}

/// Player, score, subscore and name.
type Line = (String, i64, i64, String);

impl Model {
    fn board(&self, day: Option<i64>) -> Vec<Line> {
        let mut by_player: BTreeMap<&String, Vec<(&String, &Played)>> = BTreeMap::new();
        for ((player, match_id), result) in &self.results {
            if result.counts
                && !result.is_frozen
                && !self.banned.contains(player)
                && day.is_none_or(|day| result.ended_at / DAY == day)
            {
                by_player
                    .entry(player)
                    .or_default()
                    .push((match_id, result));
            }
        }
        let mut lines = Vec::new();
        for (player, mut results) in by_player {
            results.sort_by_key(|(match_id, result)| (result.ended_at, *match_id));
            let (match_id, decisive) = *match self.keep {
                "best" => results
                    .iter()
                    .min_by_key(|(_, result)| (self.sign * result.score, result.subscore)),
                "latest" => results.last(),
                _ => results
                    .iter()
                    .rfind(|(_, result)| (result.score, result.subscore) != (0, 0))
                    .or(results.first()),
            }
            .unwrap();
            let sum = |part: fn(&Played) -> i64| {
                if self.keep == "sum" {
                    results.iter().map(|(_, result)| part(result)).sum()
                } else {
                    part(decisive)
                }
            };
            let (score, subscore) = (sum(|result| result.score), sum(|result| result.subscore));
            let given = results
                .iter()
                .map(|(_, result)| (result.ended_at, &result.name))
                .max()
                .unwrap()
                .1;
            let name = self.renamed.get(player).unwrap_or(given).clone();
            lines.push((
                (
                    self.sign * score,
                    subscore,
                    decisive.ended_at,
                    match_id,
                    player,
                ),
                (player.clone(), score, subscore, name),
            ));
        }
        lines.sort();
        lines.into_iter().map(|(_, line)| line).collect()
    }
}

async fn assert_agrees(local: &InProcess, season: &str, expected: &[Line], random: &mut Rng) {
    let (source, season) = (
        local.board.source(),
        local
            .board
            .rules
            .find_season(&season.parse().unwrap())
            .unwrap(),
    );
    source.ranking.prepare(&season).await.unwrap();
    let lines = |rows: &grandstand::frame::Rows| -> Vec<Line> {
        rows.iter()
            .map(|row| {
                (
                    row.player_id.to_string(),
                    row.score.units(2),
                    row.subscores[0],
                    row.shown_name().to_owned(),
                )
            })
            .collect()
    };
    assert_eq!(
        lines(&source.page(&season, 0, 100).await.unwrap().rows),
        expected,
        "{}",
        season.id
    );
    assert_eq!(source.ranking.total(&season).await.unwrap(), expected.len());

    let player = format!("p{}", random.usize(..12));
    let around = source.around(&season, &player, 2).await.unwrap();
    let expected = expected.iter().position(|line| line.0 == player).map(|at| {
        let first = at.saturating_sub(2);
        let place = expected
            .iter()
            .position(|line| (line.1, line.2) == (expected[first].1, expected[first].2))
            .unwrap()
            + 1;
        (
            expected[first..expected.len().min(at + 3)].to_vec(),
            at,
            place,
        )
    });
    assert_eq!(
        around.map(|(window, me)| (lines(&window.rows), window.offset + me, window.first_place)),
        expected
    );
}

async fn every_read_agrees_with_a_sorted_list(stores: Stores) {
    play_against_the_model(stores, Conditions::Usual).await;
}

async fn it_agrees_on_the_far_side_of_every_size_threshold_too(stores: Stores) {
    let stores = Stores {
        thresholds: Thresholds::all(3),
        ..stores
    };
    play_against_the_model(stores, Conditions::TinyThresholds).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn it_agrees_while_the_boards_clock_jumps_back_and_forth() {
    play_against_the_model(Stores::embedded(), Conditions::SkewedClock).await;
}

#[derive(Clone, Copy, PartialEq)]
enum Conditions {
    Usual,
    /// Even a dozen players then take more steps to rank than one tick has.
    TinyThresholds,
    /// Before each step the board's clock is up to half a minute wrong, either way.
    SkewedClock,
}

async fn play_against_the_model(stores: Stores, conditions: Conditions) {
    for (seed, keep, order) in [
        (1, "best", "desc"),
        (2, "best", "asc"),
        (3, "latest", "desc"),
        (4, "sum", "desc"),
        (5, "sum", "asc"),
    ] {
        let (clock, mut random) = (Clock::at("2026-12-30T12:00:00Z"), Rng::with_seed(seed));
        let settings = format!(
            "keep = '{keep}'\norder = '{order}'\nsubscores = ['asc']\ndecimals = 2\nties = 'shared'\nseasons = ['all', 'daily']"
        );
        let mut local = stores
            .in_process(&format!("g/m{seed}"), &settings, &clock)
            .await;
        let mut model = Model {
            keep,
            sign: if order == "asc" { 1 } else { -1 },
            ..Model::default()
        };
        let first_day = clock.now() / DAY;
        for _ in 0..250 {
            if conditions == Conditions::SkewedClock {
                clock.skew(random.i64(-30_000..=30_000));
            }
            step(&mut local, &mut model, &clock, &mut random).await;
            if conditions == Conditions::TinyThresholds {
                local.mend().await;
            }
            let day = random.i64(first_day..=clock.now() / DAY);
            assert_agrees(&local, "all", &model.board(None), &mut random).await;
            assert_agrees(
                &local,
                &time(day * DAY)[..10],
                &model.board(Some(day)),
                &mut random,
            )
            .await;
            if model.is_frozen {
                let thawed = |(id, result): (&(String, String), &Played)| {
                    (
                        id.clone(),
                        Played {
                            is_frozen: false,
                            ..result.clone()
                        },
                    )
                };
                let truth = Model {
                    results: model.results.iter().map(thawed).collect(),
                    ..model.clone()
                }
                .board(None);
                // True standings that took long to work out, as on a busy machine, are shown again for a while.
                eventually("the admin sees the true standings", async || {
                    let seen = overview(&local.board, &local.board.rules.calendar.current(0))
                        .await
                        .unwrap()
                        .entries
                        .unwrap();
                    seen.iter()
                        .map(|entry| (&*entry.row.player_id, entry.row.score.units(2)))
                        .eq(truth.iter().map(|line| (&*line.0, line.1)))
                })
                .await;
            }
        }
        assert_eq!(reconcile(&local.board).await, Ok(0));
    }
}

async fn step(local: &mut InProcess, model: &mut Model, clock: &Clock, random: &mut Rng) {
    let id = (
        format!("p{}", random.usize(..12)),
        format!("m{}", random.usize(..12)),
    );
    let (score, subscore) = (random.i64(-2..=3), random.i64(0..2));
    let is_frozen = model.is_frozen;
    let choice = random.usize(..43);
    if (9..=13).contains(&choice) {
        let changes = match choice {
            9 => !model.banned.contains(&id.0),
            13 => model.renamed.get(&id.0) != Some(&id.1),
            _ => model.banned.contains(&id.0),
        };
        model
            .results
            .iter_mut()
            .filter(|((player, _), _)| changes && *player == id.0)
            .for_each(|(_, result)| result.is_frozen &= is_frozen);
    }
    let on_player = |action| json!({ "action": action, "player_id": id.0 });
    let mut on_result = async |action, more, change: &dyn Fn(&mut Played)| {
        let verdict = local
            .rule(with(
                with(on_player(action), json!({ "match_id": id.1 })),
                more,
            ))
            .await;
        match model.results.get_mut(&id) {
            Some(result) => verdict.map(|_| change(result)).unwrap(),
            None => assert!(matches!(verdict, Err(Fault::Unknown(_)))),
        }
    };
    match choice {
        0..4 => {
            on_result("approve", json!({}), &|result| {
                (result.is_frozen, result.counts) =
                    (is_frozen && (result.is_frozen || !result.counts), true)
            })
            .await
        }
        4..6 => on_result("void", json!({}), &|result| result.counts = false).await,
        6..9 => {
            on_result(
                "correct",
                json!({ "score": score as f64 / 100.0 }),
                &|result| result.score = score,
            )
            .await
        }
        9 => drop((
            local.rule(on_player("ban")).await.unwrap(),
            model.banned.insert(id.0),
        )),
        10..13 => drop((
            local.rule(on_player("unban")).await.unwrap(),
            model.banned.remove(&id.0),
        )),
        13 => drop((
            local
                .rule(with(on_player("rename"), json!({ "name": id.1 })))
                .await
                .unwrap(),
            model.renamed.insert(id.0, id.1),
        )),
        14 => {
            local.rule(on_player("erase")).await.unwrap();
            model.results.retain(|(player, _), _| *player != id.0);
            model.banned.remove(&id.0);
            model.renamed.remove(&id.0);
        }
        15 => clock.set(clock.now() + DAY / 2),
        16..19 => local.run_jobs().await,
        19 => {
            let all = "all".parse().unwrap();
            local
                .rankings
                .apply(
                    &all,
                    &local.rankings.ask(&all, Question::Total).await.unwrap().0,
                    &[],
                    &[],
                )
                .await
                .unwrap();
        }
        20 => model.is_frozen = local.rule(json!({ "action": "freeze" })).await.is_ok(),
        21..23 => {
            assert_eq!(
                local
                    .rule(json!({ "action": "reveal" }))
                    .await
                    .unwrap()
                    .took_effect,
                std::mem::take(&mut model.is_frozen)
            );
            // A banned player's results are looked at again with the next ruling on them.
            model.results.iter_mut().for_each(|((player, _), result)| {
                result.is_frozen &= model.banned.contains(player)
            });
        }
        _ => {
            let ended_at =
                clock.now() - random.i64(0..3) - if random.usize(..5) == 0 { DAY } else { 0 };
            let is_late = (ended_at / DAY + 1) * DAY + GRACE <= clock.now();
            let new = Played {
                score,
                subscore,
                ended_at,
                name: format!("n{}", random.usize(..3)),
                counts: !is_late,
                is_frozen,
            };
            let stored = model.results.entry(id.clone()).or_insert(new).clone();
            let result = json!({
                "player_id": id.0, "match_id": id.1, "score": stored.score as f64 / 100.0, "subscores": [stored.subscore],
                "ended_at": time(stored.ended_at), "name": stored.name,
            });
            let board = model.board(None);
            let at = board.iter().position(|line| line.0 == id.0);
            local.run_jobs().await;
            local.season("all").await;
            for receipt in local.submit_all(&[result.clone(), result]).await {
                let receipt = receipt.unwrap();
                assert_eq!(
                    receipt.status == Status::Ranked,
                    stored.counts && !stored.is_frozen && !model.banned.contains(&id.0)
                );
                assert_eq!(
                    (receipt.rank, receipt.best_score.map(|score| score.units(2))),
                    (at.map(|at| at + 1), at.map(|at| board[at].1))
                );
            }
        }
    }
}

/// Past the sizes at which rankings are built in steps, and archives have many pages and commits.
async fn a_large_season_is_the_same_when_rebuilt_under_load_archived_and_ruled_on(stores: Stores) {
    let (clock, mut random) = (Clock::at("2027-01-01T12:00:00Z"), Rng::with_seed(7));
    let settings = "keep = 'latest'\nties = 'shared'\nseasons = ['daily']";
    let mut local = stores.in_process("g/m", settings, &clock).await;
    let mut truth: BTreeMap<usize, (i64, i64)> = BTreeMap::new();
    let mut play = async |local: &InProcess, players: Vec<usize>| {
        let results = players.into_iter().map(|player| {
            clock.set(clock.now() + 1);
            truth.insert(player, (-random.i64(0..3000), clock.now()));
            json!({ "player_id": format!("p{player}"), "match_id": clock.now().to_string(), "score": -truth[&player].0, "ended_at": time(clock.now()) })
        });
        assert!(
            local
                .submit_all(&results.collect::<Vec<_>>())
                .await
                .iter()
                .all(Result::is_ok)
        );
    };
    for first in (0..17_000).step_by(1000) {
        play(&local, (first..first + 1000).collect()).await;
    }
    let id = "2027-01-01".parse().unwrap();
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
    let (source, season) = (
        local.board.source(),
        local.board.rules.find_season(&id).unwrap(),
    );
    assert!(
        source.ranking.prepare(&season).await.is_err() && source.page(&season, 0, 1).await.is_err(),
        "a part is not shown"
    );
    play(&local, (0..17_000).step_by(50).collect()).await;

    let check = async |truth: &BTreeMap<usize, (i64, i64)>| {
        let mut sorted: Vec<_> = truth
            .iter()
            .map(|(player, key)| (*key, format!("p{player}")))
            .collect();
        sorted.sort();
        let rows = source.page(&season, 0, 20_000).await.unwrap().rows;
        assert!(
            rows.iter()
                .map(|row| &*row.player_id)
                .eq(sorted.iter().map(|(_, player)| player))
        );
        for at in [0, 255, 256, 257, 9000, sorted.len() - 1] {
            let (window, _) = source
                .around(&season, &sorted[at].1, 0)
                .await
                .unwrap()
                .unwrap();
            assert_eq!(
                (window.offset, window.first_place),
                (
                    at,
                    sorted.partition_point(|(key, _)| key.0 < sorted[at].0.0) + 1
                )
            );
        }
    };
    local.run_jobs().await;
    check(&truth).await;

    clock.set(clock.now() + DAY);
    let mut rival = stores.in_process("g/m", settings, &clock).await;
    tokio::join!(local.run_jobs(), rival.run_jobs());
    assert!(local.season("2027-01-01").await.starts_with("final"));
    assert_eq!(
        local
            .rankings
            .ask(&id, Question::Total)
            .await
            .unwrap()
            .1
            .count,
        0,
        "it has left the ranking"
    );
    check(&truth).await;

    for player in (1..17_000).step_by(1700) {
        local
            .rule(json!({ "action": "ban", "player_id": format!("p{player}") }))
            .await
            .unwrap();
        truth.remove(&player);
    }
    check(&truth).await;

    truth.retain(|player, _| player % 50 > 3);
    let row = |(player, (score, at)): (&usize, &(i64, i64))| json!({ "player_id": format!("p{player}"), "match_id": at.to_string(), "score": -score, "ended_at": time(*at) });
    local
        .rule(json!({ "action": "replace", "results": truth.iter().map(row).collect::<Vec<_>>() }))
        .await
        .unwrap();
    local.run_jobs().await;
    assert!(local.season("2027-01-01").await.starts_with("final"));
    check(&truth).await;
}

crate::on_both_back_ends!(
    every_read_agrees_with_a_sorted_list,
    it_agrees_on_the_far_side_of_every_size_threshold_too,
    a_large_season_is_the_same_when_rebuilt_under_load_archived_and_ruled_on
);
