//! Freezes, reveals and delays.

use grandstand::{
    frame::State,
    leaderboard::{Fault, Status},
};

use crate::support::*;

fn on(action: &str, player_id: &str, match_id: &str) -> Value {
    json!({ "action": action, "player_id": player_id, "match_id": match_id })
}

fn just(action: &str) -> Value {
    json!({ "action": action })
}

/// Every read that the public listener describes, for each season and player, without the time of the last tick.
async fn all_in_public(site: &Site, seasons: &[&str]) -> Vec<String> {
    let (gateway, mut answers) = (site.gateway(), Vec::new());
    let described = gateway.get("/openapi.json").await.json();
    let paths = described["paths"]
        .as_object()
        .unwrap()
        .iter()
        .filter(|(_, item)| item["get"].is_object());
    for (path, _) in paths.filter(|(path, _)| {
        !["/v2/clock", "/v2/boards/{game}/{mode}/{season}"].contains(&path.as_str())
    }) {
        for (season, player) in seasons
            .iter()
            .flat_map(|season| ["a", "p119", "newcomer", "cheat"].map(|player| (season, player)))
        {
            let path = path
                .replace("{game}", "g1")
                .replace("{mode}", "m03")
                .replace("{season}", season)
                .replace("{player}", player)
                .replace("{revision}", "0");
            for query in if path.contains("/top") || path.contains("/rows") {
                &["", "?offset=50"][..]
            } else {
                &[""]
            } {
                let query = if path.ends_with("players") {
                    "?ids=a,p119,newcomer,cheat"
                } else {
                    query
                };
                let answer = gateway.get(&format!("{path}{query}")).await;
                let mut json = serde_json::from_slice(&answer.body)
                    .unwrap_or_else(|_| Value::from(String::from_utf8_lossy(&answer.body)));
                json.as_object_mut().map(|fields| fields.remove("as_of"));
                // Older samples leave it as time passes.
                json.get_mut("samples")
                    .and_then(Value::as_array_mut)
                    .map(|samples| samples.drain(..samples.len() - 1).count());
                answers.push(format!(
                    "{path}{query} {} {:?} {json}",
                    answer.status,
                    answer.header("etag")
                ));
            }
        }
    }
    answers
}

async fn nothing_in_public_tells_of_a_frozen_result(stores: Stores) {
    let rules = "seasons = ['all', { id = 'cup', start = 2020-01-01T00:00:00Z, end = 2200-01-01T00:00:00Z }]\nreview = { score_limit = 5000 }";
    let (mut site, seasons) = (Site::start(stores, rules).await, ["current", "cup"]);
    site.send(
        (0..120)
            .map(|number| result(1, format!("p{number:03}"), 500 - number))
            .chain([result(1, "a", 900)])
            .collect(),
    )
    .await;
    assert_eq!(
        site.send(result(1, "cheat", 9000)).await["status"],
        "PENDING_REVIEW"
    );
    site.rule(just("freeze")).await;
    let watch = async |site: &Site| {
        let viewers = [site.spectator("current").await, site.spectator("cup").await];
        for viewer in &viewers {
            viewer
                .until("it is frozen", |board| board.state == State::Frozen)
                .await;
        }
        viewers
    };
    let mut viewers = watch(&site).await;
    let (mut before, mut frames) = (
        all_in_public(&site, &seasons).await,
        viewers.each_ref().map(Spectator::boards),
    );
    assert!(
        before
            .iter()
            .any(|answer| answer.contains("\"total_players\":121"))
            && before.len() > 80
    );

    for round in 2..4 {
        let renamed = with(
            result(round, "a", 1000 + round),
            json!({ "name": "Renamed", "meta": { "team": "New" } }),
        );
        let answers = site
            .send(json!([
                renamed,
                result(round, "p119", 2000),
                result(round, "newcomer", 3000)
            ]))
            .await;
        let withheld = |score, rank| json!({ "season": "all", "new_best": false, "best_score": score, "rank": rank, "status": "WITHHELD" });
        assert_eq!(
            answers,
            json!([
                withheld(json!(900), json!(1)),
                withheld(json!(381), json!(121)),
                withheld(Value::Null, Value::Null)
            ])
        );
        site.rule(on("approve", "cheat", "1")).await;
        site.rule(
            json!({ "action": "correct", "player_id": "newcomer", "match_id": round.to_string(), "score": 3500 }),
        )
        .await;
        site.rule(json!({ "action": "enter", "results": [result(round, "entered", 950)] }))
            .await;
        let (since, truth) = (
            site.read("cup/top").await.json()["as_of"].as_u64(),
            site.list("overview").await,
        );
        assert_eq!(
            truth["entries"][0],
            json!({ "player_id": "cheat", "score": 9000, "public_rank": null, "withheld": 1 })
        );
        eventually("some ticks pass", async || {
            site.read("cup/top").await.json()["as_of"].as_u64() > since.map(|ms| ms + 400)
        })
        .await;
        assert_eq!(all_in_public(&site, &seasons).await, before);
        assert_eq!(viewers.each_ref().map(Spectator::boards), frames);

        (0..site.services.len()).for_each(|number| site.restart(number));
        viewers = watch(&site).await;
        let shown = viewers.each_ref().map(Spectator::boards);
        assert!(
            shown
                .iter()
                .flatten()
                .all(|board| board.entries == frames[0].last().unwrap().entries)
        );
        // A frame log in memory starts with a new version.
        (before, frames) = (all_in_public(&site, &seasons).await, shown);
        assert!(
            before.iter().all(|answer| !answer.contains("Renamed")
                && !answer.contains(r#""player_id":"newcomer""#))
        );
    }
    assert_eq!(site.rule(just("reveal")).await["changed"], 9);
    for viewer in viewers {
        let shown = viewer
            .until("it is live", |board| board.state == State::Live)
            .await;
        assert_eq!(
            scores(&shown)[..5]
                .iter()
                .map(|(id, _)| id.as_str())
                .collect::<Vec<_>>(),
            ["cheat", "newcomer", "p119", "a", "entered"]
        );
    }
}

async fn a_reveal_goes_from_the_bottom_up_and_the_season_is_final_only_after_it(stores: Stores) {
    let clock = Clock::at("2027-03-01T12:00:00Z");
    let mut local = stores
        .in_process("g/m", "keep = 'sum'\nseasons = ['daily']", &clock)
        .await;
    let play = async |local: &InProcess, match_id, player, score| {
        clock.set(clock.now() + 1);
        local
            .submit(result(match_id, player, score))
            .await
            .unwrap()
            .status
    };
    local
        .rule(json!({ "action": "freeze", "at": time(clock.now() + 4) }))
        .await
        .unwrap();
    for (player, score) in [("a", 30), ("b", 20), ("c", 10)] {
        assert_eq!(play(&local, 1, player, score).await, Status::Ranked);
    }
    clock.set(clock.now() + 1);
    assert!(
        matches!(local.rule(just("step")).await, Err(Fault::Conflict(_))),
        "a step with nothing to show ends no freeze"
    );
    for (match_id, player, score) in [
        (2, "a", 5),
        (2, "c", 15),
        (3, "c", 15),
        (2, "b", 1),
        (2, "d", 1),
        (2, "x", 99),
    ] {
        assert_eq!(
            play(&local, match_id, player, score).await,
            Status::Withheld
        );
    }
    assert!(matches!(
        local.rule(just("unschedule")).await,
        Err(Fault::Conflict(_))
    ));
    local
        .rule(json!({ "action": "ban", "player_id": "x" }))
        .await
        .unwrap();
    clock.set(ms("2027-03-02T01:00:00Z"));
    local.run_jobs().await;
    assert_eq!(
        [
            local.season("2027-03-01").await,
            local.season("2027-02-28").await
        ],
        ["frozen a b c", "final"]
    );
    for shown in [
        "frozen a b c d",
        "frozen a c b d",
        "frozen a c b d",
        "frozen c a b d",
        "final c a b d",
    ] {
        local.rule(just("step")).await.unwrap();
        local.run_jobs().await;
        assert_eq!(local.season("2027-03-01").await, shown);
    }
    local
        .rule(json!({ "action": "unban", "player_id": "x" }))
        .await
        .unwrap();
    assert_eq!(local.season("2027-03-01").await, "final x c a b d");
}

crate::on_both_back_ends!(
    nothing_in_public_tells_of_a_frozen_result,
    a_reveal_goes_from_the_bottom_up_and_the_season_is_final_only_after_it
);

#[tokio::test]
async fn a_delay_outlasts_an_approval_a_sheet_a_reveal_and_the_close() {
    let (stores, clock) = (Stores::embedded(), Clock::at("2027-03-01T12:00:00Z"));
    let (mut local, start) = (
        stores
            .in_process("g/m", "review = { score_limit = 50 }", &clock)
            .await,
        clock.now(),
    );
    local.submit(result(1, "a", 1)).await.unwrap();
    local
        .rule(json!({ "action": "delay", "seconds": 60 }))
        .await
        .unwrap();
    local
        .submit_all(&[result(1, "b", 2), result(1, "c", 99)])
        .await;
    local.rule(on("approve", "c", "1")).await.unwrap();
    clock.set(start + 1000);
    let sheet = |score| json!({ "action": "replace", "results": [result(1, "a", score), result(1, "b", 2), result(1, "c", 99), result(1, "d", 3)] });
    assert!(matches!(
        local.rule(sheet(7)).await,
        Err(Fault::Conflict(_))
    ));
    assert_eq!(local.rule(sheet(1)).await.unwrap().added, 1);
    local.rule(just("freeze")).await.unwrap();
    assert!(matches!(
        local.rule(just("step")).await,
        Err(Fault::Conflict(_))
    ));
    local.rule(just("reveal")).await.unwrap();
    clock.set(start + 2000);
    local
        .rule(json!({ "action": "finish", "season": "all" }))
        .await
        .unwrap();
    for (after_ms, shown) in [
        (59_999, "live a"),
        (60_000, "live c b a"),
        (61_000, "live c d b a"),
        (62_000, "final c d b a"),
    ] {
        clock.set(start + after_ms);
        local.run_jobs().await;
        assert_eq!(local.season("all").await, shown);
    }
}

#[tokio::test]
async fn newcomers_are_revealed_from_the_weakest_and_an_older_season_first() {
    let (stores, clock) = (Stores::embedded(), Clock::at("2027-03-01T12:00:00Z"));
    let local = stores
        .in_process("g/m", "seasons = ['daily']", &clock)
        .await;
    local.rule(just("freeze")).await.unwrap();
    local
        .submit_all(&[result(1, "a", 990), result(1, "b", 500), result(1, "z", 10)])
        .await;
    clock.set(ms("2027-03-02T00:01:00Z"));
    local.submit(result(2, "b", 1)).await.unwrap();
    for shown in ["frozen z", "frozen b z", "frozen a b z", "live a b z"] {
        local.rule(just("step")).await.unwrap();
        assert_eq!(local.season("2027-03-01").await, shown);
    }
}

#[tokio::test]
async fn a_corrected_sheet_waits_like_any_result_and_a_shorter_delay_frees_what_waits() {
    let (stores, clock) = (Stores::embedded(), Clock::at("2027-03-01T12:00:00Z"));
    let mut local = stores
        .in_process("g/m", "review = { score_limit = 50 }", &clock)
        .await;
    local.submit(result(1, "a", 99)).await.unwrap();
    local
        .rule(json!({ "action": "delay", "seconds": 3600 }))
        .await
        .unwrap();
    let sheet = json!({ "action": "replace", "results": [result(1, "a", 7)] });
    let expect = local
        .rule(with(sheet.clone(), json!({ "dry_run": true })))
        .await
        .unwrap();
    local.submit(result(1, "b", 1)).await.unwrap();
    assert!(matches!(
        local
            .rule(with(sheet.clone(), json!({ "expect": expect })))
            .await,
        Err(Fault::Conflict(_))
    ));
    local.rule(sheet).await.unwrap();
    clock.set(clock.now() + 10_000);
    for (seconds, shown) in [(11, "live"), (10, "live a")] {
        local
            .rule(json!({ "action": "delay", "seconds": seconds }))
            .await
            .unwrap();
        local.run_jobs().await;
        assert_eq!(local.season("all").await, shown);
    }
}

#[tokio::test]
async fn during_a_freeze_a_lead_is_judged_by_the_truth_and_its_release_stays_frozen() {
    let (stores, clock) = (Stores::embedded(), Clock::at("2027-03-01T12:00:00Z"));
    let mut local = stores
        .in_process(
            "g/m",
            "review = { lead_limit_percent = 50, release_after = '1m' }",
            &clock,
        )
        .await;
    local.submit(result(1, "a", 100)).await.unwrap();
    local.rule(just("freeze")).await.unwrap();
    for (player, score) in [("b", 140), ("c", 200), ("d", 400)] {
        assert_eq!(
            local.submit(result(1, player, score)).await.unwrap().status,
            Status::Withheld
        );
    }
    let held = review_queue(&local.board, None, 10).await.unwrap().items;
    assert_eq!(
        held.iter()
            .map(|listed| &listed.result.player_id)
            .collect::<Vec<_>>(),
        ["d"]
    );
    clock.set(clock.now() + 60_000);
    local.run_jobs().await;
    assert_eq!(local.season("all").await, "frozen a");
    local.rule(just("reveal")).await.unwrap();
    assert_eq!(local.season("all").await, "live d c b a");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_backup_keeps_a_freeze_and_a_delay() {
    let mut site = Site::start(Stores::embedded(), "").await;
    site.rule(just("freeze")).await;
    site.send(result(1, "a", 1)).await;
    site.rule(json!({ "action": "delay", "seconds": 3600 }))
        .await;
    site.send(result(1, "b", 2)).await;
    let before = site.list("overview").await;
    site.command("export all.jsonl").unwrap();
    site.settings = site.settings.replacen("/data'", "/new'", 1);
    site.command("import all.jsonl").unwrap();
    site.restart(0);
    assert_eq!(
        (site.list("overview").await, &before["withheld"]),
        (before.clone(), &json!(2))
    );
    site.rule(just("reveal")).await;
    site.spectator("current").await.shows(&board("a1")).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn admin_needs_its_token_its_own_origin_and_its_own_listener() {
    let site = Site::start(Stores::embedded(), "").await;
    let described = Socket::connect(site.admin)
        .await
        .request("/openapi.json", "")
        .await
        .json();
    let paths = described["paths"]
        .as_object()
        .unwrap()
        .iter()
        .filter(|(path, _)| path.starts_with("/admin"));
    let operations: Vec<_> = paths
        .flat_map(|(path, item)| {
            item.as_object()
                .unwrap()
                .keys()
                .map(move |method| (method.to_uppercase(), path))
        })
        .collect();
    assert!(operations.len() >= 10);
    let token = format!("Authorization: Bearer {ADMIN_TOKEN}\r\n");
    for (method, path) in operations {
        let path = path
            .replace("{game}/{mode}", "g1/m03")
            .replace("{player}", "a");
        for (address, headers, status) in [
            (site.admin, String::new(), 401),
            (site.admin, token.replace("too", "two"), 401),
            (
                site.admin,
                format!("{token}Origin: http://elsewhere\r\n"),
                403,
            ),
            (site.admin, format!("{token}Origin: null\r\n"), 403),
            (
                site.admin,
                format!("{token}Origin: http://test\r\nSec-Fetch-Site: same-site\r\n"),
                403,
            ),
            (site.api(), token.clone(), 404),
        ] {
            let mut socket = Socket::connect(address).await;
            socket
                .send(format!("{method} {path} HTTP/1.1\r\nHost: test\r\n{headers}\r\n").as_bytes())
                .await;
            let answer = socket.response().await;
            assert_eq!(answer.status, status, "{method} {path} {headers}");
            assert!(status == 404 || answer.header("access-control-allow-origin").is_none());
        }
    }
    assert_eq!(
        Socket::connect(site.admin)
            .await
            .request("/admin/fleet", &format!("{token}Origin: http://test\r\n"))
            .await
            .status,
        200
    );
    for (address, status) in [(site.admin, 200), (site.api(), 404)] {
        assert_eq!(
            Socket::connect(address)
                .await
                .request("/console/main.js", "")
                .await
                .status,
            status
        );
    }
}
