//! Exports, imports, and the ledgers that released versions wrote.

use std::path::{Path, PathBuf};

use crate::support::*;

/// Each folder there has what a release stored. Add one for each new format, and never change one.
fn fixtures() -> Vec<PathBuf> {
    let folders: Vec<_> =
        std::fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/ledger/stored"))
            .unwrap()
            .map(|entry| entry.unwrap().path())
            .collect();
    assert!(!folders.is_empty());
    folders
}

fn text(folder: &Path, name: &str) -> String {
    std::fs::read_to_string(folder.join(name)).unwrap()
}

/// All that the board of the fixtures shows, without what depends on the time.
async fn everything(site: &Site) -> Value {
    let mut all = json!({ "review": site.list("review").await["items"] });
    for (season, state) in [("heats", "final"), ("final", "live"), ("all", "live")] {
        eventually("it has its state", async || {
            site.read(&format!("{season}/top")).await.json()["state"] == state
        })
        .await;
        all[season] = site.read(&format!("{season}/top")).await.json()["entries"].take();
    }
    for player in ["a", "b", "c", "d", "e"] {
        all[player] = site.list(&format!("players/{player}")).await;
    }
    let big = async |path: &str| {
        site.gateway()
            .get(&format!("/v2/games/g2/modes/big/seasons/{path}"))
            .await
            .json()
    };
    eventually("it is certified", async || {
        big("cup/standings/certified").await["status"] == "final"
    })
    .await;
    all["certified"] = big("cup/standings/certified").await["sha256"].take();
    let below = big("all/players/p140/rank").await;
    all["below"] = json!([
        below["rank"],
        below["rank_estimate"]
            .as_u64()
            .map(|rank| rank.abs_diff(140) <= 1),
        below["total_players"]
    ]);
    let log = site.list("rulings").await["items"].take();
    all["rulings"] = log
        .as_array()
        .unwrap()
        .iter()
        .filter(|item| item["ruling"]["action"] != "import")
        .cloned()
        .collect();
    all
}

async fn what_each_release_stored_opens_whole(mut stores: Stores) {
    for fixture in fixtures() {
        match &stores.servers {
            Some((postgres, _)) => postgres.run(&format!(
                "DROP TABLE IF EXISTS grandstand_ledger, grandstand_version; {}",
                text(&fixture, "postgres.sql")
            )),
            None => {
                stores = Stores::embedded();
                std::fs::create_dir(stores.folder.path().join("data")).unwrap();
                std::fs::copy(
                    fixture.join("ledger.sqlite"),
                    stores.folder.path().join("data/ledger.sqlite"),
                )
                .unwrap();
            }
        }
        let site = Site::with_settings(stores, &text(&fixture, "settings.toml"), "100ms").await;
        assert_eq!(
            everything(&site).await,
            text(&fixture, "expected.json").parse::<Value>().unwrap()
        );
        // Its rows had no match ids, so this also holds how those are derived.
        site.command(&format!(
            "submit --board g1/m03 {}",
            fixture.join("sheet.csv").display()
        ))
        .unwrap();
        assert_eq!(
            everything(&site).await,
            text(&fixture, "expected.json").parse::<Value>().unwrap()
        );
        stores = site.stores;
    }
}

async fn an_export_imports_to_the_same_board_and_exports_the_same_again(stores: Stores) {
    let fixture = fixtures().into_iter().max().unwrap();
    let site = Site::with_settings(stores, &text(&fixture, "settings.toml"), "100ms").await;
    let whole = text(&fixture, "export.jsonl");
    let lines: Vec<&str> = whole.lines().collect();
    for (damaged, cause) in [
        (lines[..lines.len() - 1].join("\n"), "cut short"),
        (
            [&lines[..5], &lines[6..]].concat().join("\n"),
            "lines were lost",
        ),
        (
            whole.replacen("ledger\":1", "ledger\":99", 1),
            "a newer release",
        ),
        (whole.replace("g1/m03", "g1/m04"), "board g1/m04 must be"),
        ("player_id,score".to_owned(), "use `grandstand submit`"),
    ] {
        site.file("damaged.jsonl", &damaged);
        let error = site.command("import damaged.jsonl").unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
    site.file("old.jsonl", &whole.replace('\n', "\r\n"));
    site.command("import old.jsonl").unwrap();
    assert!(
        site.command("import old.jsonl")
            .unwrap_err()
            .contains("already has results")
    );
    eventually("it is all there", async || {
        everything(&site).await == text(&fixture, "expected.json").parse::<Value>().unwrap()
    })
    .await;

    site.command("export new.jsonl").unwrap();
    let new = text(site.stores.folder.path(), "new.jsonl");
    assert!(
        new.lines()
            .filter(|line| !line.contains("\"import\"") && !line.starts_with("{\"end\""))
            .eq(lines[..lines.len() - 1].iter().copied())
    );
    assert!(
        site.command("export new.jsonl")
            .unwrap_err()
            .contains("already exists")
    );
}

crate::on_both_back_ends!(
    what_each_release_stored_opens_whole,
    an_export_imports_to_the_same_board_and_exports_the_same_again
);

#[tokio::test(flavor = "multi_thread")]
async fn new_rules_are_refused_and_the_way_forward_counts_the_results_again() {
    let mut site = Site::start(Stores::embedded(), "").await;
    site.send(json!([
        result(1, "a", 3),
        result(2, "a", 3),
        result(1, "b", 5)
    ]))
    .await;
    site.services[0].process.kill();
    site.settings += "keep = 'sum'\ndecimals = 2";
    assert!(
        site.command("serve")
            .unwrap_err()
            .contains("board g1/m03: its results were counted with keep = \"best\", not \"sum\"")
    );
    site.command("export all.jsonl").unwrap();
    site.settings = site.settings.replacen("/data'", "/new'", 1) + "\nsubscores = ['asc']";
    site.command("import all.jsonl").unwrap();
    site.restart(0);
    site.spectator("current").await.shows(&board("a6 b5")).await;

    site.services[0].process.kill();
    rusqlite::Connection::open(site.stores.folder.path().join("new/ledger.sqlite"))
        .unwrap()
        .execute_batch("PRAGMA user_version = 99")
        .unwrap();
    assert!(
        site.command("serve")
            .unwrap_err()
            .contains("run a newer release")
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn an_import_takes_a_sum_that_fits_only_as_a_whole_and_names_results_in_no_season() {
    const LARGE: i64 = 9_000_000_000_000_000;
    let mut site = Site::start(Stores::embedded(), "keep = 'sum'").await;
    let old = with(
        result(1, "b", 1),
        json!({ "ended_at": "2019-01-01T00:00:00Z" }),
    );
    site.send(json!([
        result(1, "a", LARGE),
        result(3, "a", -LARGE),
        result(2, "a", LARGE),
        old
    ]))
    .await;
    site.command("export all.jsonl").unwrap();
    site.settings = site.settings.replacen("/data'", "/new'", 1)
        + "\nseasons = [{ id = 'cup', start = 2020-01-01T00:00:00Z, end = 2200-01-01T00:00:00Z }]";
    assert!(
        site.command("import all.jsonl")
            .unwrap()
            .contains("1 of them are in none of its seasons")
    );
    site.restart(0);
    site.spectator("current")
        .await
        .shows(&board(&format!("a{LARGE}")))
        .await;
}
