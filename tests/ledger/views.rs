//! The two views that operators may query.

use grandstand::leaderboard::Fault;

use crate::support::*;

async fn the_views_show_every_result_with_its_state_and_every_standing(stores: Stores) {
    let clock = Clock::at("2027-03-01T12:00:00Z");
    let settings =
        "keep = 'sum'\ndecimals = 2\nseasons = ['daily', 'all']\nreview = { score_limit = 100 }";
    let local = stores.in_process("g/m", settings, &clock).await;
    let more = json!({ "ended_at": "2027-03-01T11:00:00.250Z", "name": "Ōrca'; --" });
    let results = [
        ("r1/a", "a", 1.25),
        ("r2/a", "a", 0.07),
        ("m", "b", 100.01),
        ("m", "c", 3.01),
        ("m", "d", 4.01),
    ];
    let results = results
        .map(|(match_id, player, score)| with(result(match_id, player, score), more.clone()));
    local.submit_all(&results).await;
    for ruling in [
        json!({ "action": "ban", "player_id": "c" }),
        json!({ "action": "void", "player_id": "d", "match_id": "m" }),
        json!({ "action": "freeze" }),
    ] {
        local.rule(ruling).await.unwrap();
    }
    local.submit(result("m", "e", 5.01)).await.unwrap();

    let results = "SELECT board, round, match_id, player_id, score, state FROM grandstand_results ORDER BY 4, 3";
    assert_eq!(
        stores.select("ledger", results),
        "g/m|r1|r1/a|a|1.25|counted\ng/m|r2|r2/a|a|0.07|counted\ng/m||m|b|100.01|in_review\n\
         g/m||m|c|3.01|banned\ng/m||m|d|4.01|void\ng/m||m|e|5.01|withheld"
    );
    let standings =
        "SELECT board, season, player_id, name, score FROM grandstand_standings ORDER BY 2";
    assert_eq!(
        stores.select("ledger", standings),
        "g/m|2027-03-01|a|Ōrca'; --|1.32\ng/m|all|a|Ōrca'; --|1.32"
    );
    let ended_at = stores.select(
        "ledger",
        "SELECT ended_at FROM grandstand_results WHERE player_id = 'b'",
    );
    assert_eq!(ms(&ended_at), ms("2027-03-01T11:00:00.250Z"));
}

/// PostgreSQL's text has no zero byte, and one such result would fail the commit of all that came with it.
async fn a_zero_byte_in_any_text_fails_nobody_else(stores: Stores) {
    let local = stores
        .in_process("g/m", "meta = ['team']", &Clock::at(&now()))
        .await;
    let texts = json!({ "name": "a\0b", "meta": { "team": "c\0d" } });
    local.submit(with(result(1, "a", 1), texts)).await.unwrap();
    assert_eq!(
        stores.select("ledger", "SELECT name FROM grandstand_standings"),
        "a\u{FFFD}b"
    );
    local
        .rule(json!({ "action": "rename", "player_id": "a", "name": "e\0", "note": "\0" }))
        .await
        .unwrap();
    let row = stores.select("ledger", "SELECT name, meta FROM grandstand_standings");
    assert_eq!(row, "e\u{FFFD}|{\"team\":\"c\u{FFFD}d\"}");
    let round = json!({ "action": "replace", "round": "\0", "results": [result(1, "a", 1)] });
    assert!(matches!(local.rule(round).await, Err(Fault::Malformed(_))));

    let tier = stores
        .in_process("g/tier", "exact_top = 100", &Clock::at(&now()))
        .await;
    tier.submit(result(1, "a", 1)).await.unwrap();
    let season = tier.board.rules.calendar.current(0);
    let found = tier.board.source().players(&season, &["a\0", "a"]).await;
    assert_eq!(found.unwrap().len(), 1);
}

crate::on_both_back_ends!(
    the_views_show_every_result_with_its_state_and_every_standing,
    a_zero_byte_in_any_text_fails_nobody_else
);
