//! Work on one board must not cost another its results.

use std::time::Duration;

use futures_util::future::join_all;
use grandstand::store::ledger::tables::players;
use tokio::time::sleep;

use crate::support::*;

async fn a_dry_run_needs_no_turn_at_the_ledger_and_answers_as_the_ruling_does(stores: Stores) {
    let local = stores
        .in_process("g/m", "keep = 'sum'", &Clock::at(&now()))
        .await;
    local
        .submit_all(&[result(1, "a", 1), result(2, "a", 2), result(1, "b", 3)])
        .await;
    let ledger = stores.ledger().await;
    for (ruling, touched) in [
        (
            json!({ "action": "replace", "results": [result(1, "a", 5), result(1, "c", 1)] }),
            [1, 1, 2],
        ),
        (json!({ "action": "ban", "player_id": "a" }), [0, 2, 0]),
        (json!({ "action": "erase", "player_id": "a" }), [0, 2, 0]),
        (json!({ "action": "clear" }), [0, 0, 0]),
    ] {
        let before = local.season("all").await;
        let writer = ledger.write(&local.board.id).await.unwrap();
        let preview = local.rule(with(ruling.clone(), json!({ "dry_run": true })));
        let preview = tokio::time::timeout(DEADLINE, preview)
            .await
            .expect("it waits for the writer")
            .unwrap();
        drop(writer);
        assert_eq!(
            [preview.added, preview.changed, preview.voided],
            touched,
            "{ruling}"
        );
        assert_eq!(local.season("all").await, before);
        assert_eq!(local.rule(ruling).await, Ok(preview));
    }
}

crate::on_both_back_ends!(a_dry_run_needs_no_turn_at_the_ledger_and_answers_as_the_ruling_does);

#[tokio::test(flavor = "multi_thread")]
async fn on_sqlite_results_outwait_another_boards_long_transaction() {
    let stores = Stores::embedded();
    let ledger = stores.ledger().await;
    let local = stores.in_process_on(ledger.clone(), "g/m", "", &Clock::at(&now()));
    let writer = ledger.write(&"g/other".parse().unwrap()).await.unwrap();
    // This is longer than a result waits for a ledger that has failed.
    let long_sheet = async {
        sleep(Duration::from_secs(6)).await;
        drop(writer);
    };
    let (receipt, ()) = tokio::join!(local.submit(result(1, "a", 1)), long_sheet);
    assert_eq!(receipt.unwrap().rank, Some(1));
}

#[cfg_attr(
    not(feature = "redis-tests"),
    ignore = "needs servers that tests/run installs"
)]
#[tokio::test(flavor = "multi_thread")]
async fn on_postgres_locked_boards_with_full_queues_give_no_other_board_a_503() {
    // There are more locked boards than a process has connections.
    let locked: Vec<String> = (0..10).map(|number| format!("locked/b{number}")).collect();
    let more_boards: String = locked
        .iter()
        .map(|id| format!("[[board]]\nid = '{id}'\n"))
        .collect();
    let settings = format!(
        "[limits]\nresult_rate = 1_000_000\n[signing_keys]\nk1 = '{SECRET}'\n[[board]]\nid = 'g1/m03'\n{more_boards}"
    );
    let site = Site::with_settings(Stores::scaled_out(), &settings, "500ms").await;
    let mut locks = Vec::new();
    for id in &locked {
        locks.push(
            site.stores
                .ledger()
                .await
                .write(&id.parse().unwrap())
                .await
                .unwrap()
                .0,
        );
    }
    // The server would end a transaction that stays idle.
    let keep_locked = async {
        loop {
            for lock in &mut locks {
                players::get(lock, "a").await.unwrap();
            }
            sleep(Duration::from_millis(500)).await;
        }
    };

    let batch = (0..1000)
        .map(|number| result(number, "a", 1))
        .collect::<Value>()
        .to_string();
    let post = async |board: usize| {
        let path = format!("/v2/games/locked/modes/b{board}/scores/batch");
        try_post(
            site.api(),
            &path,
            &signature("k1", SECRET, &path, &batch),
            &batch,
        )
        .await
        .unwrap()
        .0
    };
    let flood = join_all((0..55).map(|_| 0).chain(1..10).map(post));
    let rulings = join_all((0..12).map(|_| async {
        let headers = format!("Authorization: Bearer {ADMIN_TOKEN}\r\n");
        try_post(
            site.admin,
            "/admin/boards/locked/b0/rulings",
            &headers,
            r#"{"action":"freeze"}"#,
        )
        .await
    }));
    let others = async {
        for number in 0.. {
            assert_eq!(
                site.send(result(number, "a", number)).await["best_score"],
                number
            );
            sleep(Duration::from_millis(50)).await;
        }
    };
    tokio::select! {
        statuses = flood => assert!(statuses.iter().all(|&status| status == 503), "{statuses:?}"),
        answers = rulings => panic!("the rulings did not wait for the lock: {answers:?}"),
        () = others => {}
        () = keep_locked => {}
    }
}
