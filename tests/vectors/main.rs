//! Seeded pairs of boards with the diff between them. `tests/web/frames.test.js` holds the browser client to the
//! same file. Run with `UPDATE_VECTORS=1` to write it again.

use std::sync::Arc;

use fastrand::Rng;
use grandstand::frame::{Diff, Row, Rows, Score, ranked};

const FILE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/vectors/diffs.jsonl");

/// Scores change, players come and go, and some rows move without changing.
fn changed(rows: &Rows, steps: usize, random: &mut Rng) -> Rows {
    let mut rows = rows.clone();
    for _ in 0..steps {
        let id = ["a", "b", "c", "d", "e", "f", "g", "h", "i", "__proto__", "é\"\n"][random.usize(..11)];
        let old = rows.iter().position(|row| &*row.player_id == id).map(|place| rows.remove(place));
        let score = [0.0, 1.0, -2.5, 9_007_199_254_740_991.0, f64::INFINITY][random.usize(..5)];
        let new = Arc::new(Row { tied: random.u8(..8) == 0, ..Row::new(id, Score::new(score)) });
        match random.u8(..5) {
            0 => {}
            1 => rows.insert(random.usize(..=rows.len()), old.unwrap_or(new)),
            _ => rows.insert(random.usize(..=rows.len()), new),
        }
    }
    rows
}

#[test]
fn applying_each_diff_gives_its_new_board() {
    let mut random = Rng::with_seed(2027);
    let mut lines = String::new();
    for _ in 0..200 {
        let limit = random.usize(1..=9);
        let mut old = changed(&Vec::new(), random.usize(..20), &mut random);
        let mut new = changed(&old, random.usize(..6), &mut random);
        old.truncate(limit);
        new.truncate(limit);
        let diff = Diff::between(&old, &new, limit);
        assert_eq!(diff.apply(&old, limit).unwrap(), new);
        let [old, new] = [old, new].map(|rows| ranked(&rows).collect::<Vec<_>>());
        lines += &format!("{}\n", serde_json::json!({ "limit": limit, "old": old, "diff": diff, "new": new }));
    }
    if std::env::var_os("UPDATE_VECTORS").is_some() {
        std::fs::write(FILE, &lines).unwrap();
    }
    assert!(std::fs::read_to_string(FILE).unwrap().lines().eq(lines.lines()), "{FILE} is out of date");
}
