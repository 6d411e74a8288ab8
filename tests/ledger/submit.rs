//! `grandstand submit`.

use std::time::{Duration, Instant};

use crate::support::*;

const SUBMIT: &str = "submit --board g1/m03 sheet.csv";

#[tokio::test(flavor = "multi_thread")]
async fn a_file_counts_once_and_replace_makes_the_board_equal_its_correction() {
    let site = Site::start(Stores::embedded(), "keep = 'sum'\ndecimals = 1").await;
    let viewer = site.spectator("current").await;
    site.file(
        "sheet.csv",
        "player_id,score\nc,2.5\na,5\nc,2.5\nb,5\nd,1\n",
    );
    assert_eq!(
        site.command(SUBMIT).unwrap(),
        "5 results are stored, 5 ranked.\n"
    );
    viewer.shows(&board("a5 c5 b5 d1")).await;
    site.file(
        "sheet.csv",
        "\u{FEFF}Final;\r\nScore;Player ID\r\n1;d\r\n2,5;c\r\n;\r\n5,0;a\r\n2,5;c\r\n5;b\r\n1;e\r\n",
    );
    let said = site.command(SUBMIT).unwrap();
    assert!(
        said.contains("5 of them had been stored")
            && said.contains("line 3, line 4, line 6, line 7, line 8."),
        "{said}"
    );
    viewer.shows(&board("a5 c5 b5 d1 e1")).await;

    site.file("sheet.csv", "player_id,score\nf,9\ng,nine\n");
    assert!(
        site.command(SUBMIT)
            .unwrap_err()
            .contains("sheet.csv: line 3: score: \"nine\" is not a number")
    );
    assert_eq!(site.list("players/f").await["items"], json!([]));

    site.file("sheet.csv", "player_id,score,name\nc,2.5\na,5,Orca\nb,7\n");
    let shown = viewer.boards().len();
    let preview = site
        .command(&format!("{SUBMIT} --replace --dry-run"))
        .unwrap();
    assert!(
        preview.starts_with("Results that would be 1 added, 1 corrected, 4 voided.\n")
            && preview.contains("d: 1 -> nothing")
    );
    for said in [
        "Results: 1 added, 1 corrected, 4 voided.\n",
        "Results: 0 added, 0 corrected, 0 voided.\n",
    ] {
        assert_eq!(site.command(&format!("{SUBMIT} --replace")).unwrap(), said);
    }
    assert_eq!(
        viewer.shows(&board("b7 a5 c2.5")).await.entries[1]
            .row
            .shown_name(),
        "Orca"
    );
    assert_eq!(viewer.boards().len(), shown + 1, "it happens in one step");
}

#[tokio::test(flavor = "multi_thread")]
async fn on_a_latest_board_a_players_last_row_wins_also_across_batches_and_corrections() {
    let site = Site::start(Stores::embedded(), "keep = 'latest'").await;
    let rows: String = (0..2500)
        .map(|score| format!("{},{score}\n", ["a", "b"][score % 2]))
        .collect();
    site.file("sheet.csv", &format!("player_id,score\n{rows}"));
    site.command(SUBMIT).unwrap();
    let viewer = site.spectator("current").await;
    viewer.shows(&board("b2499 a2498")).await;
    site.file(
        "sheet.csv",
        &format!("player_id,score\n{}c,1", rows.replacen("a,0", "a,9999", 1)),
    );
    site.command(&format!("{SUBMIT} --replace")).unwrap();
    viewer.shows(&board("b2499 a2498 c1")).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_rehearsal_keeps_the_events_pace_and_a_conflict_names_its_line() {
    let site = Site::start(Stores::embedded(), "").await;
    let viewer = site.spectator("current").await;
    site.file(
        "sheet.csv",
        "match_id,player_id,score,ended_at\n2,b,2,2025-05-01T11:00:00Z\n1,a,1,2025-05-01T10:00:00Z\n",
    );
    let began = Instant::now();
    site.command(&format!("{SUBMIT} --speed 1800")).unwrap();
    assert!(began.elapsed() >= Duration::from_secs(2));
    viewer.shows(&board("b2 a1")).await;
    assert!(
        viewer
            .boards()
            .iter()
            .any(|shown| scores(shown) == board("a1"))
    );

    site.file("sheet.csv", "match_id,player_id,score\n1,c,1\n1,a,3\n");
    let error = site.command(SUBMIT).unwrap_err();
    assert!(
        error.contains("line 3: match \"1\" already has")
            && error.contains("1 results were refused"),
        "{error}"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn the_command_that_the_demo_prints_fills_its_board() {
    let mut demo = Process::start(&mut grandstand(&[
        "demo",
        "--listen",
        "127.0.0.1:0",
        "--tick",
        "50ms",
    ]));
    let (address, folder) = (demo.address(), tempfile::tempdir().unwrap());
    std::fs::write(
        folder.path().join("results.csv"),
        "player_id,score\na,900000\n",
    )
    .unwrap();
    let line = demo.line_with("grandstand submit").replace(
        " grandstand ",
        &format!(" {} ", env!("CARGO_BIN_EXE_grandstand")),
    );
    said(
        std::process::Command::new("sh")
            .args(["-c", &line])
            .current_dir(&folder)
            .output()
            .unwrap(),
    )
    .unwrap();
    Spectator::connect(&format!("ws://{address}/v2/boards/demo/open/current"))
        .await
        .until("a leads", |shown| {
            scores(shown).starts_with(&board("a900000"))
        })
        .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_sheet_without_times_replaces_only_the_season_that_it_names_and_a_round_counts_apart() {
    let turn = time(ms(&now()) - 5000);
    let seasons = format!(
        "keep = 'sum'\nseasons = [{{ id = 'd1', start = 2020-01-01T00:00:00Z, end = {turn} }}, {{ id = 'd2', start = {turn}, end = 2200-01-01T00:00:00Z }}]"
    );
    let site = Site::start(Stores::embedded(), &seasons).await;
    site.send(with(
        result(1, "x", 1),
        json!({ "ended_at": "2021-01-01T00:00:00Z" }),
    ))
    .await;
    site.file("sheet.csv", "player_id,score\na,10\n");
    for flags in ["", " --round 2", " --round 2"] {
        site.command(&format!("{SUBMIT}{flags}")).unwrap();
    }
    for (flags, cause) in [
        ("", "name the season"),
        (" --season d1", "is in another season"),
    ] {
        assert!(
            site.command(&format!("{SUBMIT} --replace{flags}"))
                .unwrap_err()
                .contains(cause)
        );
    }
    site.command(&format!("{SUBMIT} --replace --season d1 --round d1"))
        .unwrap();
    site.spectator("d1").await.shows(&board("a10 x1")).await;
    site.spectator("d2").await.shows(&board("a20")).await;
    site.file("sheet.csv", "player_id,score\na,15\n");
    site.command(&format!("{SUBMIT} --replace --season d2 --round 2"))
        .unwrap();
    site.spectator("d2").await.shows(&board("a25")).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_finished_board_takes_a_corrected_sheet_and_a_large_one_is_told_of_a_wrong_token() {
    let mut site = Site::start(Stores::embedded(), "").await;
    site.rule(json!({ "action": "finish", "season": "all" }))
        .await;
    site.file("sheet.csv", "player_id,score\na,1\n");
    assert!(
        site.command(&format!("{SUBMIT} --replace"))
            .unwrap()
            .contains("1 added")
    );
    site.file(
        "sheet.csv",
        &(0..40_000).fold("player_id,score,name\n".to_owned(), |text, number| {
            text + &format!("{number},1,{:200}\n", "x".repeat(200))
        }),
    );
    site.settings = site
        .settings
        .replace(ADMIN_TOKEN, &ADMIN_TOKEN.to_uppercase());
    assert!(
        site.command(&format!("{SUBMIT} --replace"))
            .unwrap_err()
            .contains("401")
    );
}
