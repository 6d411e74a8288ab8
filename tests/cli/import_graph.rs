//! Reads which source file imports which, and finds the imports that break the project's layout.
//!
//! A file imports another if it names it in a `use` or in a path, and that includes `pub use`. A
//! `mod` declaration is not an import, and neither is anything in test code.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    path::Path,
};

use syn::{Expr, Item, Token, UseTree, punctuated::Punctuated, visit::Visit};

/// The folders and files of `src`. Each may import only those before it.
const LAYERS: &[&str] = &[
    "board",
    "frame",
    "token",
    "certificate",
    "metrics",
    "tls",
    "client",
    "store",
    "source",
    "leaderboard",
    "publisher",
    "gateway",
    "fleet",
    "net",
    "api",
    "cli",
];

/// The folders and files of `src` that are not checked.
const SKIPPED: &[&str] = &["lib", "main", "testing"];

/// A module's path from the crate's root, such as `["store", "redis"]`.
type Module = Vec<String>;

/// For each file, the files that it imports. Files are named by their paths inside `src`.
pub struct ImportGraph(BTreeMap<String, BTreeSet<String>>);

impl ImportGraph {
    pub fn read(src: &Path) -> Self {
        let mut files = BTreeMap::new();
        find_files(src, "", &mut files);
        let imports = files.iter().map(|(module, file)| {
            let text = std::fs::read_to_string(src.join(file)).unwrap();
            let syntax = syn::parse_file(&text).unwrap_or_else(|error| panic!("{file}: {error}"));
            let mut paths = Paths::default();
            paths.visit_file(&syntax);
            let imported = paths
                .all
                .iter()
                .filter_map(|path| file_of(&paths.absolute(path, module), &files))
                .filter(|imported| imported != file)
                .collect();
            (file.clone(), imported)
        });
        Self(imports.collect())
    }

    /// Returns a shortest cycle through each file that is in one, such as `a.rs -> b.rs -> a.rs`.
    pub fn cycles(&self) -> BTreeSet<String> {
        let cycles = self.0.keys().filter_map(|file| self.shortest_cycle(file));
        cycles
            .map(|mut cycle| {
                // Starting at the first name makes the same cycle look the same from each of its
                // files.
                let first = (0..cycle.len()).min_by_key(|&at| cycle[at]).unwrap();
                cycle.rotate_left(first);
                cycle.push(cycle[0]);
                cycle.join(" -> ")
            })
            .collect()
    }

    fn shortest_cycle<'a>(&'a self, start: &'a str) -> Option<Vec<&'a str>> {
        let mut seen = BTreeSet::new();
        let mut routes = VecDeque::from([vec![start]]);
        while let Some(route) = routes.pop_front() {
            for next in &self.0[*route.last().unwrap()] {
                if next == start {
                    return Some(route);
                }
                if seen.insert(next) {
                    routes.push_back([&route[..], &[next]].concat());
                }
            }
        }
        None
    }

    /// Returns each import of a later layer by an earlier one.
    pub fn wrong_way_imports(&self) -> BTreeSet<String> {
        let mut found = BTreeSet::new();
        for (file, imports) in &self.0 {
            let own_layer = layer(file);
            for imported in imports {
                if layer(imported) > own_layer {
                    found.insert(format!("{file} -> {imported}"));
                }
            }
        }
        found
    }
}

fn layer(file: &str) -> usize {
    let name = file.split(['/', '.']).next().unwrap();
    let layer = LAYERS.iter().position(|layer| *layer == name);
    layer.unwrap_or_else(|| panic!("give src/{name} a place in LAYERS"))
}

/// `prefix` is the path of `folder` inside `src`.
fn find_files(folder: &Path, prefix: &str, files: &mut BTreeMap<Module, String>) {
    for entry in std::fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        let stem = path.file_stem().unwrap().to_str().unwrap();
        if stem == "tests" || (prefix.is_empty() && SKIPPED.contains(&stem)) {
            continue;
        }
        let name = format!("{prefix}{stem}");
        if path.is_dir() {
            find_files(&path, &format!("{name}/"), files);
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            let module = name.trim_end_matches("/mod").split('/').map(String::from);
            files.insert(module.collect(), format!("{name}.rs"));
        }
    }
}

/// Returns the file of the longest module that `path` starts with.
fn file_of(path: &[String], files: &BTreeMap<Module, String>) -> Option<String> {
    let mut prefixes = (1..=path.len()).rev().map(|length| &path[..length]);
    prefixes.find_map(|prefix| files.get(prefix)).cloned()
}

/// The paths that one file names.
#[derive(Default)]
struct Paths {
    all: Vec<Vec<String>>,
    /// What each name that was brought in by `use` stands for.
    used: BTreeMap<String, Vec<String>>,
}

impl Paths {
    /// Rewrites a path that appears in `module` so that it starts at the crate's root.
    fn absolute(&self, path: &[String], module: &Module) -> Vec<String> {
        let expanded = match self.used.get(&path[0]) {
            Some(start) => [start, &path[1..]].concat(),
            None => path.to_vec(),
        };
        let mut absolute = module.clone();
        for segment in expanded {
            match segment.as_str() {
                "crate" => absolute.clear(),
                "super" => drop(absolute.pop()),
                "self" => {}
                _ => absolute.push(segment),
            }
        }
        absolute
    }

    fn add_use(&mut self, tree: &UseTree, mut path: Vec<String>) {
        match tree {
            UseTree::Path(step) => {
                path.push(step.ident.to_string());
                self.add_use(&step.tree, path);
            }
            UseTree::Group(group) => {
                for tree in &group.items {
                    self.add_use(tree, path.clone());
                }
            }
            UseTree::Glob(_) => self.all.push(path),
            UseTree::Name(syn::UseName { ident })
            | UseTree::Rename(syn::UseRename { ident, .. }) => {
                if ident != "self" {
                    path.push(ident.to_string());
                }
                self.used.insert(path.last().unwrap().clone(), path.clone());
                self.all.push(path);
            }
        }
    }
}

impl Visit<'_> for Paths {
    fn visit_item(&mut self, item: &Item) {
        match item {
            Item::Use(syn::ItemUse { attrs, .. })
            | Item::Mod(syn::ItemMod { attrs, .. })
            | Item::Fn(syn::ItemFn { attrs, .. })
            | Item::Impl(syn::ItemImpl { attrs, .. })
                if attrs.iter().any(is_cfg_test) => {}
            Item::Use(item) => self.add_use(&item.tree, Vec::new()),
            _ => syn::visit::visit_item(self, item),
        }
    }

    /// The path in `pub(in crate::api)` imports nothing.
    fn visit_visibility(&mut self, _: &syn::Visibility) {}

    fn visit_path(&mut self, path: &syn::Path) {
        // A single name is a variable or an item, even if a module has the same name.
        if path.segments.len() > 1 {
            let names = path.segments.iter().map(|name| name.ident.to_string());
            self.all.push(names.collect());
        }
        syn::visit::visit_path(self, path);
    }

    /// Looks inside the macros whose arguments are expressions, such as `format!` and `ensure!`.
    fn visit_macro(&mut self, call: &syn::Macro) {
        let arguments = call.parse_body_with(Punctuated::<Expr, Token![,]>::parse_terminated);
        for argument in arguments.iter().flatten() {
            self.visit_expr(argument);
        }
    }
}

fn is_cfg_test(attribute: &syn::Attribute) -> bool {
    let argument = attribute.parse_args::<syn::Ident>();
    attribute.path().is_ident("cfg") && argument.is_ok_and(|name| name == "test")
}
