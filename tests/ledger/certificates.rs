//! Certified standings.

use std::process::Command;

use grandstand::{
    board::RankingChange,
    certificate::{Certificate, Key, Standings, Status},
    store::ranking::Question,
};

use crate::{manual::example, support::*};

async fn certificate(local: &InProcess, revision: Option<u32>) -> Option<Certificate> {
    let (source, season) = (local.board.source(), local.board.rules.calendar.current(0));
    source
        .ranking
        .ledger_reads()
        .unwrap()
        .certified(&season, revision)
        .await
        .unwrap()
        .as_deref()
        .cloned()
}

async fn stands(local: &InProcess) -> Option<(Status, u32, String)> {
    let Standings {
        status,
        revision,
        entries,
        ..
    } = serde_json::from_str(&certificate(local, None).await?.file).unwrap();
    Some((
        status,
        revision,
        entries.iter().map(|line| line.player_id.as_str()).collect(),
    ))
}

async fn two_processes_sign_once_after_the_settling_and_a_correction_is_a_new_revision(
    stores: Stores,
) {
    let (clock, settings) = (
        Clock::at("2027-03-01T12:00:00Z"),
        "settling = '1h'\nreview = { score_limit = 50 }",
    );
    let (mut first, mut second) = (
        stores.in_process("g/m", settings, &clock).await,
        stores.in_process("g/m", settings, &clock).await,
    );
    first
        .submit_all(&[result(1, "a", 3), result(1, "b", 2), result(1, "c", 99)])
        .await;
    first.run_jobs().await;
    assert_eq!(stands(&first).await, None);
    first
        .rule(json!({ "action": "finish", "season": "all" }))
        .await
        .unwrap();
    let closed_at = clock.now() + 1;
    let mut after = async |ruling: Value, now_ms| {
        if !ruling.is_null() {
            first.rule(ruling).await.unwrap();
        }
        clock.set(now_ms);
        for _ in 0..2 {
            tokio::join!(first.run_jobs(), second.run_jobs());
        }
        (
            stands(&first).await.unwrap(),
            certificate(&first, None).await.unwrap(),
            certificate(&first, Some(1)).await,
        )
    };
    let on = |action, player| json!({ "action": action, "player_id": player, "match_id": "1" });
    assert_eq!(
        after(Value::Null, closed_at + 7_200_000).await.0,
        (Status::Provisional, 0, "ab".into()),
        "a hold remains"
    );
    assert_eq!(
        after(on("approve", "c"), closed_at + 3_599_999).await.0,
        (Status::Provisional, 0, "cab".into())
    );
    let (said, signed, _) = after(Value::Null, closed_at + 3_600_000).await;
    assert_eq!(
        (said, signed.summary.differences.len()),
        ((Status::Final, 1, "cab".into()), 0)
    );
    assert_eq!(
        after(
            json!({ "action": "rename", "player_id": "a", "name": "Orca" }),
            clock.now()
        )
        .await
        .1
        .file,
        signed.file
    );
    let (said, revised, old) = after(on("void", "c"), clock.now()).await;
    assert_eq!(
        (said, revised.summary.previous_sha256),
        ((Status::Final, 2, "ab".into()), Some(signed.summary.sha256))
    );
    assert_eq!(old.unwrap().file, signed.file);

    first.rule(json!({ "action": "clear" })).await.unwrap();
    assert_eq!(
        (
            stands(&first).await,
            certificate(&first, Some(1)).await.unwrap().file
        ),
        (None, signed.file)
    );
}

crate::on_both_back_ends!(
    two_processes_sign_once_after_the_settling_and_a_correction_is_a_new_revision
);

#[tokio::test]
async fn the_order_of_arrival_does_not_matter_and_only_the_best_thousand_are_listed() {
    let (stores, clock, mut random) = (
        Stores::embedded(),
        Clock::at("2027-03-01T12:00:00Z"),
        fastrand::Rng::with_seed(4),
    );
    let played = |number: i64| {
        with(
            result(number / 1200, format!("p{}", number % 1200), number * 7 % 5),
            json!({ "ended_at": time(clock.now() - number % 3) }),
        )
    };
    let (mut results, mut lists): (Vec<Value>, _) = ((0..3600).map(played).collect(), Vec::new());
    for (id, tier) in [("g/a", ""), ("g/b", "exact_top = 100")] {
        let mut local = stores
            .in_process(
                id,
                &format!("keep = 'sum'\nties = 'shared'\nsettling = '0s'\n{tier}"),
                &clock,
            )
            .await;
        random.shuffle(&mut results);
        local.submit_all(&results).await;
        local
            .rule(json!({ "action": "finish", "season": "all" }))
            .await
            .unwrap();
        clock.set(clock.now() + 1);
        local.run_jobs().await;
        let certificate = certificate(&local, Some(1)).await.unwrap();
        assert!(certificate.summary.differences.is_empty());
        lists.push(
            serde_json::from_str::<Standings>(&certificate.file)
                .unwrap()
                .entries,
        );
    }
    assert!(lists[0] == lists[1] && lists[0].len() == 1000);
}

#[tokio::test]
async fn a_live_board_that_was_tampered_with_is_reported_and_not_believed() {
    let (stores, clock) = (Stores::embedded(), Clock::at("2027-03-01T12:00:00Z"));
    let (mut local, id) = (
        stores.in_process("g/m", "settling = '0s'", &clock).await,
        "all".parse().unwrap(),
    );
    local
        .submit_all(&[result(1, "a", 3), result(1, "b", 2)])
        .await;
    local
        .rule(json!({ "action": "finish", "season": "all" }))
        .await
        .unwrap();
    let cursor = local.rankings.ask(&id, Question::Total).await.unwrap().0;
    local
        .rankings
        .apply(&id, &cursor, &cursor, &[RankingChange::Remove("a".into())])
        .await
        .unwrap();
    clock.set(clock.now() + 1);
    local.run_jobs().await;
    assert_eq!(stands(&local).await, Some((Status::Final, 1, "ab".into())));
    let differences =
        serde_json::to_value(certificate(&local, None).await.unwrap().summary.differences).unwrap();
    assert_eq!(
        [
            &differences[0]["live"]["player_id"],
            &differences[1]["live"]
        ],
        [&json!("b"), &Value::Null]
    );
}

#[cfg_attr(
    not(feature = "redis-tests"),
    ignore = "needs servers that tests/run installs"
)]
#[tokio::test(flavor = "multi_thread")]
async fn the_manuals_checks_accept_a_certificate_and_refuse_a_changed_byte_or_result() {
    let (manual, mut site) = (
        include_str!("../../docs/certificates.md"),
        Site::start(Stores::embedded(), "decimals = 2\nkeep = 'sum'").await,
    );
    let (folder, address) = (site.stores.folder.path().to_owned(), site.api());
    let run = |script: &str| {
        let script = script
            .replace(
                "grandstand ",
                concat!(env!("CARGO_BIN_EXE_grandstand"), " "),
            )
            .replace("game/mode", "g1/m03");
        let mut shell = Command::new("sh");
        shell.env("SITE", format!("http://{address}")).env(
            "S",
            format!("http://{address}/v2/games/g1/modes/m03/seasons/all"),
        );
        said(
            shell
                .args(["-ec", &script])
                .current_dir(&folder)
                .output()
                .unwrap(),
        )
    };
    site.send(json!([
        result(1, "a", 1.25),
        result(2, "a", 2),
        with(result(1, "b", 3), json!({ "server_id": "secret" })),
        result(1, "c", 9)
    ]))
    .await;
    site.rule(json!({ "action": "ban", "player_id": "c", "note": "secret" }))
        .await;
    assert!(
        site.command("export --board g1/m03 --season all early.jsonl")
            .unwrap_err()
            .contains("has not closed")
    );
    assert_eq!(site.read("all/standings/certified").await.status, 404);
    site.rule(json!({ "action": "finish", "season": "all" }))
        .await;
    let has = async |site: &Site, status: &str| {
        eventually(status, async || {
            site.read("all/standings/certified").await.json()["status"] == status
        })
        .await
    };
    has(&site, "provisional").await;

    assert!(Key::parse("bm90IGEga2V5").is_err());
    site.settings = format!(
        "certificate_key = '{}'\n{}",
        run(&example(manual, "sh", 3)).unwrap(),
        site.settings
    );
    site.restart(0);
    eventually("it is taken up", async || {
        site.rule(json!({ "action": "certify", "season": "all" }))
            .await["took_effect"]
            == true
    })
    .await;
    has(&site, "final").await;
    let said = run(&example(manual, "sh", 1)).unwrap();
    assert!(
        said.contains("The signature is good") && said.contains("Verified OK"),
        "{said}"
    );
    site.send(with(
        result(1, "secret", 9),
        json!({ "ended_at": "2020-01-01T00:00:00Z" }),
    ))
    .await;
    site.rule(json!({ "action": "ban", "player_id": "secret-too" }))
        .await;
    site.command("export all.jsonl").unwrap();
    assert!(
        run(&example(manual, "sh", 2))
            .unwrap()
            .contains("give the same standings")
    );

    let read = |name: &str| std::fs::read_to_string(folder.join(name)).unwrap();
    assert!(!read("season.jsonl").contains("secret"));
    site.file(
        "season.jsonl",
        &read("season.jsonl").replace("\"score\":1.25", "\"score\":1.26"),
    );
    assert!(
        run("grandstand verify standings.json --key public.pem --results season.jsonl")
            .unwrap_err()
            .contains("At rank 1")
    );
    let original = read("standings.json");
    site.file("standings.json", &original.replace("3.25", "3.35"));
    assert!(
        run("grandstand verify standings.json --key public.pem")
            .unwrap_err()
            .contains("has been changed")
    );
    assert!(
        run("openssl dgst -sha256 -verify public.pem -signature signature.der standings.json")
            .is_err()
    );

    site.settings = site.settings.replacen("/data'", "/new'", 1);
    site.command("import all.jsonl").unwrap();
    site.restart(0);
    has(&site, "final").await;
    assert_eq!(
        site.read("all/standings/certified/1").await.body,
        original.as_bytes()
    );
    assert_eq!(site.read("all/standings/certified/2").await.status, 404);
}
