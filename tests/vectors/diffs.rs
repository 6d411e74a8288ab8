//! Pairs of boards, with the change between them in both encodings.

use std::sync::Arc;

use fastrand::Rng;
use grandstand::frame::{CompactDiff, Diff, Row, Rows, Score, ranked};
use serde_json::json;

pub const LARGEST: f64 = 9_007_199_254_740_991.0;
const SCORES: [f64; 12] = [
    0.0,
    1.0,
    -2.5,
    0.07,
    1.15,
    0.1 + 0.2,
    9_999_999_999_999.99,
    LARGEST,
    LARGEST - 1.0,
    -LARGEST,
    1e300,
    f64::INFINITY,
];

/// Gives a row one other field than it had, or none.
pub fn change_a_detail(row: &mut Row, random: &mut Rng) {
    let text = ["Orca", "\"<b>\u{2028}صقر"][random.usize(..2)];
    match random.u8(..8) {
        0 => row.name = random.bool().then(|| text.into()),
        1 => row.subscores = (0..random.usize(..3)).map(|_| random.i64(-1..2)).collect(),
        2 => {
            row.meta = Arc::new(
                ["__proto__", "team"]
                    .iter()
                    .filter(|_| random.bool())
                    .map(|&label| (label.into(), text.into()))
                    .collect(),
            )
        }
        _ => {}
    }
}

/// Scores and details change, players come and go, and some rows move without changing.
fn changed(rows: &Rows, steps: usize, random: &mut Rng) -> Rows {
    let mut rows = rows.clone();
    for _ in 0..steps {
        let id = [
            "a",
            "b",
            "c",
            "d",
            "e",
            "f",
            "g",
            "h",
            "i",
            "__proto__",
            "é\"\n",
        ][random.usize(..11)];
        let old = rows
            .iter()
            .position(|row| &*row.player_id == id)
            .map(|place| rows.remove(place));
        let score = Score::new(SCORES[random.usize(..SCORES.len())]);
        let mut new = Row {
            score,
            tied: random.u8(..8) == 0,
            ..old.as_deref().cloned().unwrap_or(Row::new(id, score))
        };
        change_a_detail(&mut new, random);
        match random.u8(..5) {
            0 => {}
            1 => rows.insert(random.usize(..=rows.len()), old.unwrap_or(Arc::new(new))),
            _ => rows.insert(random.usize(..=rows.len()), Arc::new(new)),
        }
    }
    rows
}

#[test]
fn applying_each_diff_gives_its_new_board() {
    let mut random = Rng::with_seed(2027);
    let case = |_| {
        let (limit, decimals) = (random.usize(1..=9), [0, 2, 2, 6][random.usize(..4)]);
        let mut old = changed(&Vec::new(), random.usize(..30), &mut random);
        let mut new = changed(&old, random.usize(..8), &mut random);
        old.truncate(limit);
        new.truncate(limit);
        let diff = Diff::between(&old, &new, limit);
        assert_eq!(diff.apply(&old, limit).unwrap(), new);
        let compact = CompactDiff::of(diff.clone(), &old, decimals);
        assert_eq!(compact.expand(&old, decimals).unwrap(), diff);
        let [old, new] = [old, new].map(|rows| ranked(&rows).collect::<Vec<_>>());
        json!({ "limit": limit, "decimals": decimals, "old": old, "diff": diff, "compact": compact, "new": new })
    };
    super::assert_file_has("diffs.jsonl", &(0..200).map(case).collect::<Vec<_>>());
}
