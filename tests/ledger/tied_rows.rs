//! Rows of a sheet that have the same score and no time rank in the order of the file.

use crate::support::*;

/// Writes a sheet in which all these players have 5 points.
fn write_sheet(site: &Site, players: &[String]) {
    site.file(
        "tied.csv",
        &players
            .iter()
            .fold("player_id,score\n".to_owned(), |text, id| {
                format!("{text}{id},5\n")
            }),
    );
}

fn players(count: usize) -> Vec<String> {
    (0..count).map(|number| format!("p{number}")).collect()
}

async fn assert_ranked_as(site: &Site, players: &[String]) {
    let mut ranked = Vec::new();
    let page = async |offset: usize| {
        site.read(&format!("current/top?offset={offset}"))
            .await
            .json()["entries"]
            .clone()
    };
    eventually("the top is published", async || {
        page(0).await[0]["player_id"] == *players[0]
    })
    .await;
    for offset in (0..players.len()).step_by(100) {
        ranked.extend(
            page(offset)
                .await
                .as_array()
                .unwrap()
                .iter()
                .map(|row| row["player_id"].clone()),
        );
    }
    assert_eq!(ranked.len(), players.len());
    assert_eq!(
        ranked
            .iter()
            .zip(players)
            .position(|(ranked, listed)| ranked != listed),
        None,
        "the first row out of place"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_sheet_of_many_batches_keeps_its_order_also_when_it_has_grown() {
    let site = Site::start(Stores::embedded(), "").await;
    for count in [10, 3000, 8000] {
        write_sheet(&site, &players(count));
        site.command("submit --board g1/m03 tied.csv").unwrap();
    }
    assert_ranked_as(&site, &players(8000)).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_sheet_that_an_admin_enters_keeps_its_order() {
    let site = Site::start(Stores::embedded(), "").await;
    let results: Vec<Value> = players(3000).iter().map(|id| result(1, id, 5)).collect();
    site.rule(json!({ "action": "enter", "results": results }))
        .await;
    assert_ranked_as(&site, &players(3000)).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_replacing_sheet_keeps_its_order_and_a_swap_in_it_swaps_two_rows() {
    let (site, mut listed) = (Site::start(Stores::embedded(), "").await, players(1500));
    let replace = async |listed: &[String], report: &str| {
        write_sheet(&site, listed);
        let said = site
            .command("submit --board g1/m03 --replace tied.csv")
            .unwrap();
        assert!(said.contains(report), "{said}");
        assert_ranked_as(&site, listed).await;
    };
    replace(&listed, "1500 added, 0 corrected").await;
    listed.swap(0, 1200);
    replace(&listed, "0 added, 2 corrected").await;
    listed.insert(0, "newcomer".into());
    replace(&listed, "1 added, 0 corrected").await;
    replace(&listed, "0 added, 0 corrected, 0 voided").await;
}

#[tokio::test]
async fn the_order_holds_in_the_first_and_the_last_milliseconds_of_a_season() {
    let stores = Stores::embedded();
    let rows: Vec<Value> = ["z", "y", "x", "w"].map(|id| result(1, id, 5)).into();
    for (number, at) in ["2027-03-01T00:00:00.001Z", "2027-03-01T23:59:59.999Z"]
        .into_iter()
        .enumerate()
    {
        for action in ["send", "enter", "replace"] {
            let local = stores
                .in_process(
                    &format!("{action}/m{number}"),
                    "seasons = ['daily']",
                    &Clock::at(at),
                )
                .await;
            match action {
                "send" => drop(local.submit_all(&rows).await),
                "enter" => drop(
                    local
                        .rule(json!({ "action": action, "results": rows }))
                        .await
                        .unwrap(),
                ),
                _ => drop(
                    local
                        .rule(json!({ "action": action, "season": "current", "results": rows }))
                        .await
                        .unwrap(),
                ),
            }
            assert_eq!(
                local.season("2027-03-01").await,
                "live z y x w",
                "{action} at {at}"
            );
        }
    }
}

#[tokio::test]
async fn the_order_of_a_replacing_sheet_moves_no_result_to_another_day() {
    let (stores, clock) = (Stores::embedded(), Clock::at("2027-03-01T12:00:00Z"));
    let mut local = stores
        .in_process("g/m", "seasons = ['all', 'daily']", &clock)
        .await;
    let sheet = |ids: &[&str]| {
        let rows: Vec<Value> = ids.iter().map(|id| result(1, id, 5)).collect();
        json!({ "action": "replace", "season": "current", "results": rows })
    };
    local.rule(sheet(&["y", "z"])).await.unwrap();
    clock.set(ms("2027-03-02T12:00:00Z"));
    for (ids, first_day, second_day) in [
        (["a", "y", "b", "z"], "y z", "a b"),
        (["b", "z", "a", "y"], "z y", "b a"),
    ] {
        local.rule(sheet(&ids)).await.unwrap();
        local.run_jobs().await;
        assert_eq!(
            local.season("2027-03-01").await,
            format!("final {first_day}")
        );
        assert_eq!(
            local.season("2027-03-02").await,
            format!("live {second_day}")
        );
    }
}

#[tokio::test]
async fn a_row_that_joins_a_tie_or_is_still_hidden_takes_its_place_and_corrects_no_other() {
    let (stores, clock) = (Stores::embedded(), Clock::at("2027-03-01T12:00:00Z"));
    let local = stores.in_process("g/m", "", &clock).await;
    let replace = async |rows: &[(&str, u8)]| {
        clock.set(clock.now() + 60_000);
        let rows: Vec<Value> = rows
            .iter()
            .map(|(id, score)| result(1, id, *score))
            .collect();
        local
            .rule(json!({ "action": "replace", "season": "current", "results": rows }))
            .await
            .unwrap()
            .changed
    };
    replace(&[("a", 5), ("b", 5), ("c", 4)]).await;
    assert_eq!(replace(&[("c", 5), ("a", 5), ("b", 5)]).await, 1);

    local.rule(json!({ "action": "freeze" })).await.unwrap();
    replace(&[("c", 5), ("a", 5), ("b", 5), ("d", 4), ("e", 5)]).await;
    replace(&[("d", 5), ("c", 5), ("e", 5), ("a", 5), ("b", 5)]).await;
    assert_eq!(local.season("all").await, "frozen c a b");
    local.rule(json!({ "action": "reveal" })).await.unwrap();
    assert_eq!(local.season("all").await, "live d c e a b");
}
