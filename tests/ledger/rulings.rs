//! The review queue and the admin API.

use grandstand::{leaderboard::Status, store::ranking::Question};

use crate::support::*;

fn on(action: &str, player_id: &str, match_id: &str) -> Value {
    json!({ "action": action, "player_id": player_id, "match_id": match_id })
}

#[tokio::test(flavor = "multi_thread")]
async fn a_held_result_shows_nowhere_until_it_is_approved() {
    let site = Site::start(
        Stores::embedded(),
        "review = { score_limit = 1000, per_minute_limit = 100 }",
    )
    .await;
    let played = |id, player, score: i64, seconds: i64| {
        with(
            result(id, player, score),
            json!({ "match_duration_s": seconds, "name": id }),
        )
    };
    site.send(played("fair", "a", 100, 60)).await;
    let viewer = site.spectator("current").await;
    let before = viewer.shows(&board("a100")).await;
    let answers = site
        .send(json!([
            played("high", "a", 1001, 6000),
            played("fast", "b", 500, 60),
            result("untimed", "c", 1)
        ]))
        .await;
    assert_eq!(
        answers[0],
        json!({ "season": "all", "new_best": false, "best_score": 100, "rank": 1, "status": "PENDING_REVIEW" })
    );
    assert_eq!(
        [&answers[1]["best_score"], &answers[1]["rank"]],
        [&Value::Null; 2]
    );

    let first = site.list("review?limit=2").await;
    let rest = site
        .list(&format!("review?after={}", first["next"].as_str().unwrap()))
        .await;
    assert_eq!(
        [
            &first["items"][0]["holds"],
            &first["items"][1]["holds"],
            &rest["next"]
        ],
        [&json!(["score"]), &json!(["pace"]), &Value::Null]
    );
    assert_eq!(rest["items"][0]["result"]["player_id"], "c");
    eventually("they are counted", async || {
        site.metric("held_results{board=\"g1/m03\"}").await == 3.0
    })
    .await;
    assert_eq!(site.read("all/players/b/rank").await.status, 404);
    assert_eq!(viewer.boards().last(), Some(&before));

    site.rule(on("reject", "b", "fast")).await;
    site.rule(json!({ "action": "ban", "player_id": "c" }))
        .await;
    site.rule(with(
        on("approve", "a", "high"),
        json!({ "note": "seen on video" }),
    ))
    .await;
    assert_eq!(
        viewer.shows(&board("a1001")).await.entries[0]
            .row
            .name
            .as_deref(),
        Some("high")
    );
    assert_eq!(site.list("review").await["items"], json!([]));
    assert_eq!(
        site.send(played("fast", "b", 500, 60)).await["status"],
        "WITHHELD"
    );
    site.rule(json!({ "action": "unban", "player_id": "c" }))
        .await;
    assert_eq!(
        site.list("review").await["items"][0]["result"]["player_id"],
        "c"
    );
    assert_eq!(
        site.list("rulings").await["items"][1]["ruling"],
        with(
            on("approve", "a", "high"),
            json!({ "note": "seen on video" })
        )
    );
}

async fn a_jump_past_the_leader_is_held_until_its_release(stores: Stores) {
    let clock = Clock::at("2027-03-01T12:00:00Z");
    let settings =
        "review = { score_limit = 9000, lead_limit_percent = 50, release_after = '10m' }";
    let mut local = stores.in_process("g/m", settings, &clock).await;
    let receipts = local
        .submit_all(
            &[("a", 100), ("b", 150), ("c", 226), ("d", 225), ("e", 9001)]
                .map(|(player, score)| result(1, player, score)),
        )
        .await;
    assert_eq!(
        receipts
            .into_iter()
            .map(|receipt| receipt.unwrap().status == Status::Ranked)
            .collect::<Vec<_>>(),
        [true, true, false, true, false]
    );
    for (wait_ms, expected) in [(599_999, "live d b a"), (1, "live c d b a")] {
        clock.set(clock.now() + wait_ms);
        local.run_jobs().await;
        assert_eq!(local.season("all").await, expected);
    }
    assert_eq!(
        review_queue(&local.board, None, 9)
            .await
            .unwrap()
            .items
            .len(),
        1,
        "a hold for the score does not lapse"
    );

    // Another process, after the ranking has been lost and the leader has fallen.
    for player in ["c", "d"] {
        local
            .rule(json!({ "action": "ban", "player_id": player }))
            .await
            .unwrap();
    }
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
    assert_eq!(
        stores
            .in_process("g/m", settings, &clock)
            .await
            .submit(result(1, "f", 226))
            .await
            .unwrap()
            .status,
        Status::PendingReview
    );
}

async fn rulings_change_the_board_and_are_logged_and_an_erased_player_leaves_no_trace(
    stores: Stores,
) {
    let site = Site::start(stores, "").await;
    let named = |id, score| {
        with(
            result(id, "z", score),
            json!({ "name": "Zelda Real", "meta": { "team": "Blue", "email": "private" } }),
        )
    };
    site.send(json!([named("1", 9), named("2", 5), result("1", "b", 7)]))
        .await;
    let viewer = site.spectator("current").await;
    assert_eq!(
        json!(viewer.shows(&board("z9 b7")).await.entries[0].row.meta),
        json!({ "team": "Blue" })
    );

    site.rule(with(on("void", "b", "1"), json!({ "dry_run": true })))
        .await;
    for took_effect in [true, false] {
        assert_eq!(
            site.rule(on("void", "z", "1")).await["took_effect"],
            took_effect
        );
    }
    viewer.shows(&board("b7 z5")).await;
    site.rule(with(
        on("correct", "z", "2"),
        json!({ "score": 8, "note": "Zelda asked" }),
    ))
    .await;
    assert_eq!(
        site.send(named("2", 5)).await["best_score"],
        8,
        "a retry of the original is no conflict"
    );
    site.rule(json!({ "action": "rename", "player_id": "z", "name": "Zelda 2" }))
        .await;
    site.send(named("3", 1)).await;
    viewer
        .until("it is renamed", |board| {
            board.entries[0].row.name.as_deref() == Some("Zelda 2")
        })
        .await;
    assert_eq!(
        site.list("players/z").await["items"][1]["original"]["score"],
        5
    );

    site.rule(json!({ "action": "erase", "player_id": "z", "note": "Zelda's request" }))
        .await;
    viewer.shows(&board("b7")).await;
    site.command("export all.jsonl").unwrap();
    let exported = std::fs::read_to_string(site.stores.folder.path().join("all.jsonl")).unwrap();
    assert!(
        exported.contains("\"b\"") && !exported.contains("\"z\"") && !exported.contains("Zelda"),
        "{exported}"
    );

    site.rule(json!({ "action": "finish", "season": "all" }))
        .await;
    viewer
        .until("it is final", |board| {
            board.state == grandstand::frame::State::Final
        })
        .await;
    site.rule(json!({ "action": "clear" })).await;
    viewer.shows(&[]).await;
    assert_eq!(site.send(result("1", "b", 2)).await["rank"], 1);
    let log = site.list("rulings").await;
    let actions: Vec<_> = log["items"]
        .as_array()
        .unwrap()
        .iter()
        .map(|item| &item["ruling"]["action"])
        .collect();
    assert_eq!(
        actions,
        ["clear", "finish", "erase", "rename", "correct", "void"]
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_ruling_that_is_unclear_or_unauthorised_does_nothing() {
    let site = Site::start(Stores::embedded(), "").await;
    site.send(result("1", "a", 7)).await;
    for (ruling, status, cause) in [
        (
            json!({ "action": "clear", "season": "all" }),
            400,
            "takes no season",
        ),
        (json!({ "action": "ban" }), 400, "needs player_id"),
        (json!({ "action": "import" }), 400, "only found in the log"),
        (
            json!({ "action": "clear", "dryrun": true }),
            400,
            "unknown field",
        ),
        (
            json!({ "action": "replace", "results": [] }),
            400,
            "clear it",
        ),
        (on("void", "a", "2"), 404, "no result in match"),
        (on("reject", "a", "1"), 409, "not held"),
        (
            with(on("correct", "a", "1"), json!({ "score": 0.5 })),
            422,
            "more decimals",
        ),
    ] {
        let (got, problem) = site.try_rule(ruling).await;
        assert!(
            got == status && problem["detail"].as_str().unwrap().contains(cause),
            "{got} {problem}"
        );
    }
    let (path, token) = (
        format!("{ADMIN}/rulings"),
        format!("Authorization: Bearer {ADMIN_TOKEN}\r\n"),
    );
    for (address, path, headers, status) in [
        (site.admin, &path, "", 401),
        (site.api(), &path, &token, 404),
        (site.admin, &format!("{path}?dry_run=true"), &token, 400),
    ] {
        assert_eq!(
            try_post(address, path, headers, r#"{"action":"clear"}"#)
                .await
                .unwrap()
                .0,
            status
        );
    }
    assert_eq!(site.list("rulings").await["items"], json!([]));
}

crate::on_both_back_ends!(
    a_jump_past_the_leader_is_held_until_its_release,
    rulings_change_the_board_and_are_logged_and_an_erased_player_leaves_no_trace
);
