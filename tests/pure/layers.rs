//! Each layer uses only those below it, as `docs/architecture.md` says.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

/// From the bottom up. Modules in one row do not use each other.
const LAYERS: &[&[&str]] = &[
    &["object", "cpu", "files", "metrics"],
    &["model"],
    &["manifest", "crypto"],
    &["cluster", "store", "sandbox"],
    &["drift", "auth"],
    &["plan", "config"],
    &["apply"],
    &["view"],
    &["service"],
    &["hooks", "heal", "notify"],
    &["api"],
    &["ui"],
    &["server"],
    &["cli"],
];

/// Libraries that only one module may name.
const CONFINED: [(&str, &str); 2] = [("sqlx::", "store"), ("kube::", "cluster")];

fn files(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| files(&entry.unwrap().path())).collect(),
        Err(_) => Vec::from_iter(path.extension().is_some_and(|ending| ending == "rs").then(|| path.to_owned())),
    }
}

/// The modules that follow `crate::`, alone or in braces.
fn used(source: &str) -> BTreeSet<&str> {
    let mut modules = BTreeSet::new();
    for rest in source.split("crate::").skip(1) {
        let (mut depth, mut starts) = (0, vec![0]);
        for (at, c) in rest.char_indices().take_while(|_| rest.starts_with('{')) {
            depth += i32::from(c == '{') - i32::from(c == '}');
            match (depth, c) {
                (0, _) => break,
                (1, '{' | ',') => starts.push(at + 1),
                _ => {}
            }
        }
        modules
            .extend(starts.iter().filter_map(|at| rest[*at..].trim_start().split(|c: char| !c.is_alphabetic()).next()));
    }
    modules.remove("");
    modules
}

#[test]
fn no_module_uses_one_above_or_beside_it() {
    assert_eq!(Vec::from_iter(used("use crate::{a::{b, c}, d}; crate::e::f(g, h)")), ["a", "d", "e"]);
    let height = |module: &str| LAYERS.iter().position(|row| row.contains(&module)).expect(module);
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    for file in files(&root) {
        let top = Path::new(file.strip_prefix(&root).unwrap().iter().next().unwrap());
        let (module, source) = (top.file_stem().unwrap().to_str().unwrap(), fs::read_to_string(&file).unwrap());
        for other in used(&source).into_iter().filter(|other| *other != module) {
            assert!(height(other) < height(module), "{} uses {other}", file.display());
        }
        for (library, owner) in CONFINED {
            assert!(module == owner || !source.contains(library), "{} uses {library}", file.display());
        }
    }
}
