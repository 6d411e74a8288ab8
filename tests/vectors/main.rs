//! Seeded cases that the Rust code must pass, written to the files beside this one. `tests/web/frames.test.js` holds
//! the browser client to the same files. Run with `UPDATE_VECTORS=1` to write them again.

mod backoff;
mod diffs;
mod scores;
mod streams;

use serde_json::Value;

fn assert_file_has(name: &str, cases: &[Value]) {
    let path = format!("{}/tests/vectors/{name}", env!("CARGO_MANIFEST_DIR"));
    let lines: String = cases.iter().map(|case| format!("{case}\n")).collect();
    if std::env::var_os("UPDATE_VECTORS").is_some() {
        std::fs::write(&path, &lines).unwrap();
    }
    assert!(
        std::fs::read_to_string(&path)
            .unwrap()
            .lines()
            .eq(lines.lines()),
        "{path} is out of date"
    );
}
