//! Each wrong request has its own answer, and stores nothing.

use crate::support::*;

#[tokio::test(flavor = "multi_thread")]
async fn each_fault_is_named_and_nothing_is_stored() {
    let keys =
        format!("[signing_keys]\nk0 = 'old-{SECRET}'\nk1 = '{SECRET}'\nother = 'other-{SECRET}'");
    let boards =
        "[[board]]\nid = 'g1/m03'\ndecimals = 1\nkeys = ['k0', 'k1']\n[[board]]\nid = 'g1/m04'";
    let site = Site::with_settings(Stores::embedded(), &format!("{keys}\n{boards}"), "100ms").await;
    let refused = async |path: &str, headers: &str, body: &str, status, cause: &str| {
        let (got, _, problem) = try_post(site.api(), path, headers, body).await.unwrap();
        assert!(
            got == status && problem["detail"].as_str().unwrap().contains(cause),
            "{body:.80}: {got} {problem}"
        );
    };
    let (good, minutes) = (result("m", "a", 5).to_string(), |count: i64| {
        time(ms(&now()) + count * 60_000)
    });
    refused(SCORES, "", &good, 401, "X-Result-Signature").await;
    refused(
        SCORES,
        &signature("k9", SECRET, SCORES, &good),
        &good,
        401,
        "kid is not among",
    )
    .await;
    refused(
        SCORES,
        &signature("k0", SECRET, SCORES, &good),
        &good,
        401,
        "does not match",
    )
    .await;
    refused(
        SCORES,
        &signature("k1", SECRET, SCORES, &good),
        &good.replace(":5", ":6"),
        401,
        "does not match",
    )
    .await;
    refused(
        &SCORES.replace("m03", "m04"),
        &signature("k1", SECRET, SCORES, &good),
        &good,
        401,
        "does not match",
    )
    .await;
    refused(
        SCORES,
        &signature("other", &format!("other-{SECRET}"), SCORES, &good),
        &good,
        403,
        "this board's keys",
    )
    .await;
    refused(
        &SCORES.replace("m03", "m05"),
        "",
        &good,
        404,
        "no such board",
    )
    .await;

    let changed = |more| with(result("m", "a", 5), more).to_string();
    for (body, status, cause) in [
        (
            changed(json!({ "signed_at": minutes(-6) })),
            401,
            "within 5 minutes",
        ),
        (
            changed(json!({ "signed_at": minutes(6) })),
            401,
            "within 5 minutes",
        ),
        (changed(json!({ "signed_at": null })), 400, "signed_at"),
        (
            changed(json!({ "ended_at": minutes(2) })),
            422,
            "in the future",
        ),
        (
            changed(json!({ "ended_at": "2026-01-01 10:00" })),
            400,
            "ended_at: ",
        ),
        (changed(json!({ "score": 5.25 })), 422, "more decimals"),
        (changed(json!({ "score": 1e14 })), 422, "is beyond"),
        (changed(json!({ "score": "5" })), 400, "not a number"),
        (
            changed(json!({ "subscores": [1] })),
            422,
            "takes 0 subscores",
        ),
        (
            changed(json!({ "player_id": "a\u{0}b" })),
            400,
            "control character",
        ),
        (
            changed(json!({ "match_id": 7 })),
            400,
            "match_id: invalid type",
        ),
        (
            changed(json!({ "nmae": "Orca" })),
            400,
            "unknown field `nmae`",
        ),
        (
            changed(json!({ "name": "x".repeat(17_000) })),
            413,
            "16384 bytes",
        ),
        ("{".to_owned(), 400, "EOF"),
    ] {
        refused(
            SCORES,
            &signature("k1", SECRET, SCORES, &body),
            &body,
            status,
            cause,
        )
        .await;
    }
    assert_eq!(
        try_send(site.api(), &json!(vec![result("m", "a", 5); 1001]))
            .await
            .unwrap()
            .0,
        413
    );
    assert_eq!(site.list("players/a").await["items"], json!([]));

    // Both keys work while one replaces the other.
    let (status, _, first) = try_post(
        site.api(),
        SCORES,
        &signature("k0", &format!("old-{SECRET}"), SCORES, &good),
        &good,
    )
    .await
    .unwrap();
    assert_eq!(
        (status, &first),
        (
            200,
            &json!({ "season": "all", "new_best": true, "best_score": 5, "rank": 1, "status": "RANKED" })
        )
    );
    let answers = site
        .send(json!([
            result("m", "a", 6),
            7,
            result("m", "a", 5.0),
            result("n", "a", 4)
        ]))
        .await;
    assert_eq!(
        [
            &answers[0]["error"]["status"],
            &answers[1]["error"]["status"]
        ],
        [409, 400]
    );
    assert_eq!(
        [&answers[2], &answers[3]],
        [&first, &with(first.clone(), json!({ "new_best": false }))]
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn without_a_key_nothing_is_accepted() {
    let site = Site::with_settings(Stores::embedded(), "[[board]]\nid = 'g1/m03'", "100ms").await;
    let body = result("m", "a", 5).to_string();
    let (status, _, problem) =
        try_post(site.api(), SCORES, &signature("", "", SCORES, &body), &body)
            .await
            .unwrap();
    assert!(
        status == 401
            && problem["detail"]
                .as_str()
                .unwrap()
                .contains("no signing_keys")
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn each_key_has_a_quota_that_a_stranger_cannot_spend() {
    let settings = format!(
        "[limits]\nresult_rate = 1\n[signing_keys]\nk1 = '{SECRET}'\nk2 = '{SECRET}'\n[[board]]\nid = 'g1/m03'"
    );
    let site = Site::with_settings(Stores::embedded(), &settings, "100ms").await;
    let batch = |player| {
        (0..900)
            .map(|number| result(number, player, 1))
            .collect::<Value>()
    };
    let (path, body) = (format!("{SCORES}/batch"), batch("b").to_string());
    assert_eq!(
        try_post(
            site.api(),
            &path,
            &signature("k1", "a guess", &path, &body),
            &body
        )
        .await
        .unwrap()
        .0,
        401
    );
    site.send(batch("a")).await;
    let (status, head, _) = try_send(site.api(), &batch("b")).await.unwrap();
    assert!(status == 429 && head.contains("retry-after"));
    assert_eq!(site.list("players/b").await["items"], json!([]));
    assert_eq!(
        try_post(
            site.api(),
            &path,
            &signature("k2", SECRET, &path, &body),
            &body
        )
        .await
        .unwrap()
        .0,
        200
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_ledger_that_hangs_fills_the_queue_and_no_answer_is_a_success() {
    let site = Site::start(Stores::embedded(), "keep = 'sum'").await;
    let rival =
        rusqlite::Connection::open(site.stores.folder.path().join("data/ledger.sqlite")).unwrap();
    rival.execute_batch("BEGIN IMMEDIATE").unwrap();
    let (api, batch) = (
        site.api(),
        (0..1000)
            .map(|number| result(number, "a", 1))
            .collect::<Value>(),
    );
    let (path, body) = (format!("{SCORES}/batch"), batch.to_string());
    let header = signature("k1", SECRET, &path, &body);
    let answers =
        futures_util::future::join_all((0..60).map(|_| try_post(api, &path, &header, &body))).await;
    assert!(answers.iter().all(|answer| {
        answer
            .as_ref()
            .is_ok_and(|(status, head, _)| *status == 503 && head.contains("retry-after"))
    }));
    drop(rival);
    eventually("it takes results again", async || {
        try_send(api, &batch).await.unwrap().0 == 200
    })
    .await;
    site.spectator("current").await.shows(&board("a1000")).await;
    assert!(answers.iter().flatten().any(|(.., problem)| {
        problem["detail"]
            .as_str()
            .unwrap()
            .contains("too many results")
    }));
}
