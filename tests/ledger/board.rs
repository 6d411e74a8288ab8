//! Ranks at a board's edges, and exact scores, through the real processes.

use crate::support::*;

async fn around_me_is_right_at_the_edges_and_in_a_tie_across_rank_100(stores: Stores) {
    let site = Site::start(stores, "ties = 'shared'").await;
    assert_eq!(site.read("all/players/p001/around").await.status, 404);
    // Ranks 61 to 138 share a score.
    let score = |rank: usize| 1000 - if (61..=138).contains(&rank) { 61 } else { rank };
    let (viewer, mut size) = (site.spectator("current").await, 0);
    for (grown, ranks) in [
        (1, &[1usize][..]),
        (3, &[1, 2, 3]),
        (150, &[1, 2, 61, 99, 100, 101, 138, 139, 150]),
    ] {
        let played = |rank| {
            with(
                result("m", format!("p{rank:03}"), score(rank)),
                json!({ "ended_at": time(1_700_000_000_000 + rank as i64) }),
            )
        };
        site.send((size + 1..=grown).rev().map(played).collect())
            .await;
        size = grown;
        viewer
            .until("all are there", |board| {
                board.entries.len() == size.min(100)
            })
            .await;
        for &rank in ranks {
            let around = site
                .read(&format!("all/players/p{rank:03}/around?radius=2"))
                .await
                .json();
            let row = |rank: usize| json!({ "rank": rank, "place": 1000 - score(rank), "player_id": format!("p{rank:03}") });
            let shown = |entry: &Value| json!({ "rank": entry["rank"], "place": entry["place"], "player_id": entry["player_id"] });
            let expected: Vec<_> = (rank.saturating_sub(2).max(1)..=size.min(rank + 2))
                .map(row)
                .collect();
            assert_eq!(
                around["entries"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .map(shown)
                    .collect::<Vec<_>>(),
                expected
            );
            assert_eq!(shown(&around["me"]), row(rank));
        }
        assert_eq!(
            site.read("all/players/p001/rank").await.json()["total_players"],
            size
        );
    }
}

async fn the_largest_scores_stay_distinct_and_a_sum_past_them_is_refused(stores: Stores) {
    const LARGEST: i64 = (1 << 53) - 1;
    let site = Site::start(stores, "keep = 'sum'").await;
    let answers = site
        .send(json!([
            result(1, "a", LARGEST - 1),
            result(1, "b", LARGEST),
            result(2, "b", 1),
            result(1, "c", -LARGEST)
        ]))
        .await;
    assert_eq!(
        [
            &answers[0]["best_score"],
            &answers[0]["rank"],
            &answers[1]["best_score"]
        ],
        [LARGEST - 1, 2, LARGEST]
    );
    assert_eq!(answers[2]["error"]["status"], 422);
    let truth = [("b", LARGEST), ("a", LARGEST - 1), ("c", -LARGEST)];
    site.spectator("current")
        .await
        .shows(&truth.map(|(id, score)| (id.to_owned(), score as f64)))
        .await;
    assert!(
        String::from_utf8(site.read("all/rows.txt").await.body)
            .unwrap()
            .starts_with("1. b 9,007,199,254,740,991\n2. a 9,007,199,254,740,990\n")
    );

    site.send(json!([result(3, "b", -5), result(4, "b", 5)]))
        .await;
    assert_eq!(
        site.try_rule(json!({ "action": "void", "player_id": "b", "match_id": "3" }))
            .await
            .0,
        422
    );
    assert_eq!(
        site.list("players/b").await["items"]
            .as_array()
            .unwrap()
            .len(),
        3
    );
}

async fn a_ban_shows_within_two_ticks_and_lifting_it_restores_the_ranks(stores: Stores) {
    let settings = format!(
        "[signing_keys]\nk1 = '{SECRET}'\n[[board]]\nid = 'g1/m03'\nseasons = ['all', 'monthly']\n{}",
        midday_timezone()
    );
    let site = Site::with_settings(stores, &settings, "1s").await;
    let month = midday().strftime("%Y-%m").to_string();
    let played = |player, score| with(result(1, player, score), json!({ "ended_at": now() }));
    site.send(json!([played("a", 9), played("b", 8), played("c", 7)]))
        .await;
    let viewers = [
        site.spectator("current").await,
        site.spectator(&month).await,
    ];
    for (action, results, expected) in [("ban", 1, "b8 c7"), ("unban", 2, "a9 b8 c7")] {
        assert_eq!(
            site.rule(json!({ "action": action, "player_id": "a" }))
                .await["changed"],
            results
        );
        let ruled_at = ms(&now()) as u64;
        for viewer in &viewers {
            let shown = viewer.shows(&board(expected)).await;
            assert!(
                shown.version.0 < ruled_at + 2000
                    && shown
                        .entries
                        .iter()
                        .map(|entry| entry.rank)
                        .eq(1..=shown.entries.len())
            );
        }
        assert_eq!(
            site.send(result(action, "a", 1)).await["status"],
            if action == "ban" {
                "WITHHELD"
            } else {
                "RANKED"
            }
        );
    }
}

crate::on_both_back_ends!(
    around_me_is_right_at_the_edges_and_in_a_tie_across_rank_100,
    the_largest_scores_stay_distinct_and_a_sum_past_them_is_refused,
    a_ban_shows_within_two_ticks_and_lifting_it_restores_the_ranks,
);
