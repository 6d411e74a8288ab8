//! The source files import each other in one direction only.

use std::path::Path;

use crate::import_graph::ImportGraph;

fn project() -> ImportGraph {
    ImportGraph::read(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"))
}

fn graph_of(files: &[(&str, &str)]) -> ImportGraph {
    let src = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = src.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }
    ImportGraph::read(src.path())
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let cycles = project().cycles();
    assert!(cycles.is_empty(), "{cycles:#?}");
}

#[test]
fn no_folder_imports_a_later_one() {
    let imports = project().wrong_way_imports();
    assert!(imports.is_empty(), "{imports:#?}");
}

#[test]
fn a_cycle_is_found_through_re_exports_paths_and_macros() {
    let graph = graph_of(&[
        ("board/mod.rs", "mod id; mod rules; pub use id::Id;"),
        ("board/id.rs", "use super::{rules::Rules};"),
        ("board/rules.rs", "fn f() { println!(\"{}\", super::Id); }"),
        ("frame/mod.rs", "mod row; pub struct Frame;"),
        ("frame/row.rs", "use super::Frame;"),
    ]);
    assert_eq!(
        Vec::from_iter(graph.cycles()),
        ["board/id.rs -> board/rules.rs -> board/mod.rs -> board/id.rs"]
    );
}

#[test]
fn a_wrong_way_import_is_found_unless_it_is_in_test_code() {
    let graph = graph_of(&[
        ("board/id.rs", "fn f() { crate::cli::run() }"),
        (
            "board/rules.rs",
            "#[cfg(test)] mod tests { use crate::cli; }",
        ),
        ("cli/mod.rs", "use crate::board::rules::Rules;"),
    ]);
    assert_eq!(
        Vec::from_iter(graph.wrong_way_imports()),
        ["board/id.rs -> cli/mod.rs"]
    );
}
