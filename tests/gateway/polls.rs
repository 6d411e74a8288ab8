//! The flat tables, the history and the pages' files.

use std::time::Duration;

use grandstand::board::{Format, Meta, Order, Rules, Standing, Ties};
use serde_json::{Value, json};

use crate::support::*;

const SEASON: &str = "/v2/games/g1/modes/m03/seasons/current";

fn standing(id: &str, name: &str, score: i64) -> Standing {
    Standing {
        player_id: id.into(),
        name: Some(name.into()),
        score,
        ..Standing::default()
    }
}

async fn text(stage: &Stage, path: &str) -> String {
    String::from_utf8(stage.get(&format!("{SEASON}/{path}"), "").await.body).unwrap()
}

#[tokio::test]
async fn rows_are_flat_formatted_and_padded_when_the_board_shrinks() {
    let labels = vec!["team".to_owned(), "score".to_owned()];
    let rules = Rules {
        order: Order::Asc,
        format: Format::Duration,
        ties: Ties::Shared,
        labels,
        ..Rules::default()
    };
    let stage = Stage::with(rules, TICK, limits());
    let meta = Meta::from([("team".into(), "Blue".into())]);
    stage.ranking.set([
        standing("a", "Orca", 83_456),
        Standing {
            meta,
            ..standing("b", " ", 83_766)
        },
        standing("c", "صقر", 83_766),
    ]);
    let rows = async |query: &str| {
        stage
            .get(&format!("{SEASON}/rows.json?{query}"), "")
            .await
            .json()
    };
    let blank = json!({"place": "", "name": "", "score": "", "gap": "", "rank": "", "player_id": "", "team": "", "meta_score": ""});
    let expected = json!([
        {"place": "2", "name": "b", "score": "1:23.766", "gap": "0.310", "rank": "2", "player_id": "b", "team": "Blue", "meta_score": ""},
        {"place": "2", "name": "صقر", "score": "1:23.766", "gap": "0.310", "rank": "3", "player_id": "c", "team": "", "meta_score": ""},
        blank,
    ]);
    assert_eq!(rows("offset=1&limit=3").await, expected);
    assert_eq!(
        text(&stage, "rows.txt?limit=4").await,
        "1. Orca 1:23.456\n2. b 1:23.766\n2. \u{2068}صقر\u{2069} 1:23.766\n\n"
    );
    assert_eq!(
        rows("limit=2&delay=300").await["status"],
        503,
        "blank rows would wipe a graphic that is on air"
    );

    ["a", "b", "c"]
        .into_iter()
        .for_each(|id| stage.ranking.remove(id));
    eventually("the rows are blank", async || {
        rows("").await == Value::Array(vec![blank.clone(); 100])
    })
    .await;
}

#[tokio::test]
async fn a_name_stays_one_cell_of_text() {
    let stage = Stage::start();
    stage.ranking.set([
        standing("@id", "=HYPERLINK(\"x\",1)", 1500),
        standing("b", "two\r\nlines", -5),
    ]);
    let expected = "\u{FEFF}place,name,score,gap,rank,player_id\r\n\
        1,\"'=HYPERLINK(\"\"x\"\",1)\",\"1,500\",,1,'@id\r\n\
        2,two��lines,-5,\"1,505\",2,b\r\n\
        ,,,,,\r\n";
    assert_eq!(text(&stage, "rows.csv?limit=3").await, expected);
    assert_eq!(text(&stage, "rows.txt?limit=2").await.lines().count(), 2);
}

#[tokio::test]
async fn rows_reach_below_the_top_100() {
    let stage = Stage::start();
    stage
        .ranking
        .set((1..=150).map(|rank| standing(&format!("p{rank}"), "", 1000 - rank)));
    assert!(
        text(&stage, "rows.csv?offset=149&limit=2")
            .await
            .ends_with("150,p150,850,149,150,p150\r\n,,,,,\r\n")
    );
}

#[tokio::test]
async fn history_ends_at_the_delayed_board() {
    let stage = Stage::with(Rules::default(), Duration::from_millis(100), limits());
    stage.set(&[("a", 1), ("b", 0)]);
    let samples = async |query: &str| {
        let history = stage
            .get(&format!("{SEASON}/history?limit=1{query}"), "")
            .await
            .json();
        history["samples"]
            .as_array()
            .map_or(history["status"].clone(), |samples| {
                samples
                    .iter()
                    .map(|sample| sample["entries"].clone())
                    .collect()
            })
    };
    let [early, late] =
        [("a", 1), ("b", 2)].map(|(id, score)| json!([{"player_id": id, "score": score}]));
    eventually("there is a past", async || {
        samples("&delay=4").await == json!([early])
    })
    .await;
    stage.set(&[("b", 2)]);
    eventually("both boards show", async || {
        samples("").await == json!([early, late])
    })
    .await;
    assert_eq!(samples("&delay=4").await, json!([early]));
    assert_eq!(samples("&delay=300").await, 503);
}

#[tokio::test]
async fn files_are_compressed_typed_and_not_sent_twice() {
    let stage = Stage::start();
    for (path, content_type, encoding) in [
        ("/watch/g1/m03", "text/html; charset=utf-8", Some("gzip")),
        ("/client.js", "text/javascript; charset=utf-8", Some("gzip")),
        ("/client.d.ts", "text/plain; charset=utf-8", Some("gzip")),
        ("/assets/fonts/oxanium-latin.woff2", "font/woff2", None),
    ] {
        let file = stage.get(path, "Accept-Encoding: gzip\r\n").await;
        assert_eq!(
            (file.header("content-type"), file.header("content-encoding")),
            (Some(content_type), encoding)
        );
        assert_eq!(
            stage
                .get(
                    path,
                    &format!("If-None-Match: {}\r\n", file.header("etag").unwrap())
                )
                .await
                .status,
            304
        );
    }
}
