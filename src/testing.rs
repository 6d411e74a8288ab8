//! Boards and strategies that unit tests share.

use std::sync::Arc;

use proptest::{prelude::*, test_runner::RngSeed};

use crate::{
    board::{Rules, SeasonId},
    frame::{Head, Header, Row, Rows, Score, Tick},
};

pub fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(2027),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

/// `"a9 b8"` is player a with 9, then b with 8.
pub fn rows(text: &str) -> Rows {
    let row = |word: &str| {
        let (id, score) = word.split_at(word.find(|c: char| c.is_ascii_digit()).unwrap());
        Arc::new(Row::new(id, Score::new(score.parse().unwrap())))
    };
    text.split_whitespace().map(row).collect()
}

pub fn header() -> Arc<Header> {
    Arc::new(Header::new(
        "g/m".parse().unwrap(),
        SeasonId::all(),
        &Rules::default(),
    ))
}

/// A board as published at `now_ms`, with a tick of one second.
pub fn head(now_ms: u64, text: &str) -> Head {
    Head::write(
        None,
        &header(),
        rows(text),
        Tick {
            now_ms,
            length_ms: 1000,
        },
        0,
    )
    .0
}

/// Few players and few scores in any order, so that two boards share rows, moved and unmoved.
pub fn any_rows() -> impl Strategy<Value = Rows> {
    let players = prop::sample::subsequence((0..14).collect::<Vec<u8>>(), 0..=14);
    let scores = prop::collection::vec(prop::bool::weighted(0.15), 14);
    (prop_oneof![players.clone(), players.prop_shuffle()], scores).prop_map(|(players, scores)| {
        let row = |(id, score)| {
            Arc::new(Row::new(
                format!("p{id}"),
                Score::new(f64::from(u8::from(score))),
            ))
        };
        players.into_iter().zip(scores).map(row).collect()
    })
}

/// The same players with every kind of field, and scores that are hard to send as a difference.
pub fn any_detailed_rows() -> impl Strategy<Value = Rows> {
    const LARGEST: f64 = ((1u64 << 53) - 1) as f64;
    const SCORES: [f64; 12] = [
        0.0,
        1.0,
        -2.5,
        0.07,
        0.1 + 0.2,
        1e-7,
        9_999_999_999_999.99,
        LARGEST,
        -LARGEST,
        LARGEST + 1.0,
        1e300,
        f64::INFINITY,
    ];
    let details = (prop::sample::select(&SCORES), prop::array::uniform4(0..3u8));
    (any_rows(), prop::collection::vec(details, 14)).prop_map(|(rows, details)| {
        let row =
            |(row, (score, [name, subscore, labels, tied])): (Arc<Row>, (f64, [u8; 4]))| Row {
                name: (name > 0).then(|| format!("Name \"{name}\"").into()),
                subscores: (subscore > 0)
                    .then_some(subscore.into())
                    .into_iter()
                    .collect(),
                meta: ["team", "__proto__"]
                    .iter()
                    .take(labels.into())
                    .map(|&label| (label.into(), name.to_string()))
                    .collect::<crate::board::Meta>()
                    .into(),
                tied: tied == 0,
                ..Row::new(row.player_id.clone(), Score::new(score))
            };
        rows.into_iter()
            .zip(details)
            .map(row)
            .map(Arc::new)
            .collect()
    })
}
