//! Joins a script or a style sheet with all that it imports, so that a page costs a viewer two
//! requests and not twenty.
//!
//! It understands only the syntax that `web/` uses: `import { names } from`, `@import`, and
//! `export` before a declaration. Exported names must differ across the files of one page.
//!
//! A library would make the first build much larger. On top of our 284 crates, `swc_bundler` 58
//! needs 59 more for the scripts, and `lightningcss` 1.0.0-alpha.72 needs 49 for the style sheets.

/// Gives a file's text by its path in `web/`.
pub type Read<'a> = &'a dyn Fn(&str) -> String;

/// Returns the file at `path` with its imports joined to it. A file that imports nothing is
/// returned unchanged.
pub fn bundle(path: &str, read: Read) -> String {
    let text = read(path);
    let mut joined = Vec::new();
    let own_lines = without_imports(path, &text, read, &mut joined);
    if joined.is_empty() {
        text
    } else {
        joined
            .into_iter()
            .map(|(_, text)| text)
            .chain([own_lines])
            .collect()
    }
}

/// Returns the text without its imports, comments and indentation. Each imported file is added to
/// `joined` once, after the files that it imports.
fn without_imports(
    path: &str,
    text: &str,
    read: Read,
    joined: &mut Vec<(String, String)>,
) -> String {
    let mut kept = String::new();
    let mut is_in_comment = false;
    let mut lines = text.lines().map(str::trim);
    while let Some(line) = lines.next() {
        let is_comment_alone =
            line.starts_with("/*") && line.find("*/").is_none_or(|end| end + 2 == line.len());
        if is_in_comment || is_comment_alone {
            is_in_comment = !line.ends_with("*/");
        } else if line.starts_with("import ") || line.starts_with("@import ") {
            let named = std::iter::once(line)
                .chain(&mut lines)
                .find_map(|line| line.split('"').nth(1));
            let imported = resolve(path, named.expect("an import names a file"));
            if joined.iter().all(|(other, _)| *other != imported) {
                let text = without_imports(&imported, &read(&imported), read, joined);
                let text = if imported.ends_with(".js") {
                    scoped(&text)
                } else {
                    text
                };
                joined.push((imported, text));
            }
        } else if !line.is_empty() && !line.starts_with("//") {
            kept.extend([line, "\n"]);
        }
    }
    kept
}

/// Wraps a module in a function, so that only its exported names are visible to the other files.
fn scoped(module: &str) -> String {
    let declarations = module
        .lines()
        .filter_map(|line| line.strip_prefix("export "));
    let names =
        declarations.filter_map(|line| line.trim_start_matches("async ").split([' ', '(']).nth(1));
    let names = names.collect::<Vec<_>>().join(", ");
    let body: Vec<_> = module
        .lines()
        .map(|line| line.trim_start_matches("export "))
        .collect();
    format!(
        "const {{ {names} }} = (() => {{\n{}\nreturn {{ {names} }};\n}})();\n",
        body.join("\n")
    )
}

fn resolve(importer: &str, relative: &str) -> String {
    let url = url::Url::parse("web:/").and_then(|root| root.join(importer)?.join(relative));
    url.expect("an import is a relative path").path()[1..].to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_module_comes_once_before_its_importer_and_keeps_its_own_names() {
        let read = |path: &str| {
            String::from(match path {
                "a/main.js" => {
                    "import {\n  b,\n} from \"./b.js\";\nimport { C } from \"../c.js\";\n/** @type {B} */ (b)();\n"
                }
                "a/b.js" => {
                    "// Why.\nimport { C } from \"../c.js\";\n/**\n * @param x\n */\nexport async function b() {}\n"
                }
                "c.js" => "  const own = 1;\n\nexport class C {}\n",
                _ => panic!("{path}"),
            })
        };
        let expected = "const { C } = (() => {\nconst own = 1;\nclass C {}\nreturn { C };\n})();\n\
            const { b } = (() => {\nasync function b() {}\nreturn { b };\n})();\n\
            /** @type {B} */ (b)();\n";
        assert_eq!(bundle("a/main.js", &read), expected);
        assert_eq!(bundle("c.js", &read), read("c.js"));
    }
}
