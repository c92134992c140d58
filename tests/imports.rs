//! Reads the sources of the product's crates, and checks the direction of their imports.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

const LIBRARIES: [&str; 4] = ["cuda-build/formats", "cuda-build/toolkit", "cuda-build/engine", "cuda-build"];

/// A module's path from the crate's root.
type Module = Vec<String>;
type Imports = BTreeSet<(Module, Module)>;

/// The text of each module in `folder`, without comments and unit tests.
fn read_modules(folder: &Path, parent: &Module, modules: &mut BTreeMap<Module, String>) {
    for path in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        let name = path.file_stem().unwrap().to_str().unwrap();
        let module = [parent.clone(), Vec::from_iter((name != "mod").then(|| name.to_owned()))].concat();
        if path.is_dir() {
            read_modules(&path, &module, modules);
        } else if path.extension().is_some_and(|extension| extension == "rs") && name != "tests" {
            let text = std::fs::read_to_string(&path).unwrap();
            let code = text.lines().take_while(|line| *line != "mod tests {");
            modules.insert(module, code.filter(|line| !line.trim().starts_with("//")).collect::<Vec<_>>().join("\n"));
        }
    }
}

/// Every path in `code`, with the braces of `use` expanded: `a::{b, c::d}` gives `a::b` and `a::c::d`.
fn paths(code: &str) -> Vec<Module> {
    let (mut found, mut groups, mut path) = (Vec::new(), Vec::<Module>::new(), Module::new());
    let mut rest = code;
    while let Some(first) = rest.chars().next() {
        let word = rest.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(rest.len());
        if word == 0 {
            if first == '}' {
                groups.pop();
            }
            (rest, path) = (&rest[first.len_utf8()..], groups.last().cloned().unwrap_or_default());
            continue;
        }
        path.push(rest[..word].to_owned());
        rest = &rest[word..];
        match rest.strip_prefix("::") {
            Some(after) => {
                groups.extend(after.starts_with('{').then(|| path.clone()));
                found.extend(after.starts_with('*').then(|| path.clone()));
                rest = after;
            }
            None => found.extend((path.len() > 1).then(|| path.clone())),
        }
    }
    found
}

/// Each module with each module that it names.
fn imports(modules: &BTreeMap<Module, String>) -> Imports {
    let mut imports = Imports::new();
    for (from, code) in modules {
        for path in paths(code) {
            let ups = path.iter().take_while(|part| *part == "super").count();
            let mut to = match path[0].as_str() {
                "crate" => path[1..].to_vec(),
                "self" => [from, &path[1..]].concat(),
                _ => [&from[..from.len().saturating_sub(ups)], &path[ups..]].concat(),
            };
            while !to.is_empty() && !modules.contains_key(&to) {
                to.pop();
            }
            imports.extend((to != *from && !to.is_empty()).then(|| (from.clone(), to)));
        }
    }
    imports
}

/// The imports that are part of a cycle. Within a folder, each file and each subfolder counts as one module.
fn in_cycles(imports: &Imports) -> Vec<String> {
    let as_siblings = |(from, to): &(Module, Module)| {
        let depth = from.iter().zip(to).take_while(|(a, b)| a == b).count() + 1;
        let name = |module: &Module| module[..depth.min(module.len())].join("::");
        (depth, name(from), name(to))
    };
    let edges: BTreeSet<_> = imports.iter().map(as_siblings).collect();
    let leads_back = |(depth, from, to): &&(usize, String, String)| {
        let (mut seen, mut open) = (BTreeSet::new(), vec![to]);
        while let Some(module) = open.pop() {
            let onward = edges.iter().filter(|edge| edge.0 == *depth && edge.1 == *module);
            open.extend(onward.map(|edge| &edge.2).filter(|next| seen.insert(*next)));
        }
        seen.contains(from)
    };
    edges.iter().filter(leads_back).map(|(_, from, to)| format!("{from} -> {to}")).collect()
}

fn imports_of(folder: &str) -> Imports {
    let mut modules = BTreeMap::new();
    read_modules(&cuda_tests::repository().join(folder).join("src"), &Module::new(), &mut modules);
    imports(&modules)
}

#[test]
fn only_the_command_line_imports_verbs() {
    let verb = |module: &Module| module.get(1).filter(|_| module[0] == "verbs").cloned();
    let mut imports = imports_of("cargo-cuda");
    imports.retain(|(from, to)| verb(to).is_some() && verb(from) != verb(to) && from[0] != "cli");
    let pairs = BTreeSet::from_iter(imports.iter().map(|(from, to)| (verb(from), verb(to))));
    // `build --setup` installs a toolkit.
    assert_eq!(pairs, [(Some("build".into()), Some("setup".into()))].into());
}

#[test]
fn no_two_modules_import_each_other() {
    assert_eq!(in_cycles(&imports_of("cargo-cuda")), [""; 0]);
    for folder in LIBRARIES {
        // A library's module may define a type whose methods are spread over the files of its folder.
        let mut imports = imports_of(folder);
        imports.retain(|(from, to)| !from.starts_with(to));
        assert_eq!(in_cycles(&imports), [""; 0], "{folder}");
    }
}

#[test]
fn analysis_imports_no_renderer_and_starts_no_process() {
    let has = |module: &Module, names: &[&str]| module.iter().any(|part| names.contains(&part.as_str()));
    let mut imports = imports_of("cargo-cuda");
    imports.retain(|(from, _)| has(from, &["analysis"]));
    assert!(!imports.is_empty());
    imports.retain(|(_, to)| {
        has(to, &["render", "cargo", "files"]) || ["ui", "process"].iter().any(|shared| *to == [*shared])
    });
    assert_eq!(imports, Imports::new());
}

#[test]
fn a_cycle_is_found_however_it_is_written() {
    let sources = [
        ("a", "pub use b::B;"),
        ("a::b", "use super::{c::{self, C}, d::D};"),
        ("a::c", "fn f() { crate::a::g() }"),
        ("a::d", "use crate::e::*;"),
        ("e", ""),
    ];
    let modules = sources.map(|(name, code)| (name.split("::").map(String::from).collect(), code.to_owned()));
    assert_eq!(in_cycles(&imports(&modules.into())), ["a -> a::b", "a::b -> a::c", "a::c -> a"]);
}
