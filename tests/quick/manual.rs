//! The manual says what the programs do.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use cuda_tests::{Run, cargo_cuda, repository};

/// Variables by which our own programs talk to each other.
const PRIVATE_VARIABLES: [&str; 1] = ["CUDA_BUILD_PROGRESS"];

fn files(folder: &str, extension: &str) -> Vec<(PathBuf, String)> {
    let paths = walkdir::WalkDir::new(repository().join(folder)).into_iter().map(|entry| entry.unwrap().into_path());
    let paths = paths.filter(|path| path.extension().is_some_and(|own| own == extension));
    paths.map(|path| (path.clone(), std::fs::read_to_string(path).unwrap())).collect()
}

fn pages() -> Vec<(PathBuf, String)> {
    [files("docs", "md"), files("CONTRIBUTING.md", "md"), files("CHANGELOG.md", "md"), files("README.md", "md")]
        .concat()
}

fn words(text: &str, wanted: impl Fn(&str) -> bool) -> BTreeSet<String> {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_' && c != '-');
    words.filter(|word| wanted(word)).map(String::from).collect()
}

fn flags(text: &str) -> BTreeSet<String> {
    words(text, |word| word.strip_prefix("--").is_some_and(|name| name.starts_with(|c: char| c.is_ascii_lowercase())))
}

/// Each verb, and its help.
fn verbs() -> Vec<(String, String)> {
    let overview = cargo_cuda().arg("--help").ok().stdout;
    let listed = overview.split_once("Commands:\n").unwrap().1.lines().take_while(|line| !line.is_empty());
    let names = listed.filter_map(|line| line.split_whitespace().next()).filter(|name| *name != "help");
    names.map(|name| (name.to_owned(), cargo_cuda().args([name, "--help"]).ok().stdout)).collect()
}

#[test]
fn each_verb_has_an_example_and_a_page_with_exactly_its_flags() {
    let verbs = verbs();
    assert_eq!(verbs.len(), 20);
    let common = std::fs::read_to_string(repository().join("docs/cargo-cuda.md")).unwrap();
    let cargos = flags(verbs.iter().find_map(|(_, help)| help.split_once("Cargo's options:")).unwrap().1);
    for (verb, help) in &verbs {
        assert!(
            help.split_once("Example").is_some_and(|(_, rest)| rest.contains("cargo cuda ")),
            "{verb} has no example"
        );
        let page =
            std::fs::read_to_string(repository().join(format!("docs/{verb}.md"))).ok().filter(|_| verb != "cache");
        let page = page.unwrap_or_else(|| {
            common.split("\n## ").find(|section| section.starts_with(verb.as_str())).unwrap().to_owned()
        });

        let declared: String = help
            .lines()
            .filter(|line| line.trim_start().starts_with('-'))
            .flat_map(|line| line.trim_start().split("  ").take(1))
            .collect::<Vec<_>>()
            .join(" ");
        let documented = flags(&format!("{page} --help {}", common.split("\n## ").next().unwrap()));
        let undocumented: Vec<_> =
            flags(&declared).into_iter().filter(|flag| !documented.contains(flag) && !cargos.contains(flag)).collect();
        assert!(undocumented.is_empty(), "the page of {verb} lacks {undocumented:?}");

        let rows = page
            .lines()
            .filter(|line| line.starts_with("| `--"))
            .filter_map(|line| line.split('`').nth(1)?.split(' ').next());
        let invented: Vec<_> = rows.filter(|flag| !flags(help).contains(*flag)).collect();
        assert!(invented.is_empty(), "{verb} does not have {invented:?}");
    }
}

#[test]
fn the_variables_in_the_manual_are_those_in_the_code() {
    let ours = |word: &str| word.starts_with("CUDA_BUILD_") && !PRIVATE_VARIABLES.contains(&word);
    let in_files = |files: &[(PathBuf, String)]| {
        words(&files.iter().map(|(_, text)| text.as_str()).collect::<Vec<_>>().join("\n"), ours)
    };
    // The changelog also names those that are gone.
    let manual = Vec::from_iter(pages().into_iter().filter(|(path, _)| !path.ends_with("CHANGELOG.md")));
    assert_eq!(in_files(&manual), in_files(&[files("cuda-build", "rs"), files("cargo-cuda/src", "rs")].concat()));

    let page = std::fs::read_to_string(repository().join("docs/cargo-cuda.md")).unwrap();
    for variable in words(&page, |word| word.starts_with("CARGO_CUDA_") && word != "CARGO_CUDA_HOME") {
        cargo_cuda()
            .arg("doctor")
            .env(&variable, "nowhere")
            .run()
            .says(&format!("{variable}=nowhere is not a program"));
    }
}

#[test]
fn every_link_leads_to_a_page_and_every_page_is_listed() {
    let pages = pages();
    let readme = &pages.last().unwrap().1;
    for (path, text) in &pages {
        let targets = text.split("](").skip(1).filter_map(|rest| rest.split([')', '#']).next());
        for target in targets.filter(|target| !target.contains("://")) {
            assert!(path.parent().unwrap().join(target).exists(), "{}: {target}", path.display());
        }
        let name = path.strip_prefix(repository()).unwrap();
        assert!(name == Path::new("README.md") || readme.contains(&format!("({})", name.display())), "{name:?}");
    }
}

#[test]
fn completions_and_colour_follow_the_users_settings() {
    cargo_cuda().args(["completions", "bash"]).ok().says("--runs-on");
    let is_coloured = |variables: &[(&str, &str)], arguments: &[&str]| {
        let mut command = cargo_cuda();
        command
            .env_remove("NO_COLOR")
            .envs(variables.iter().copied())
            .arg("doctor")
            .args(arguments)
            .run()
            .stdout
            .contains('\u{1b}')
    };
    assert!(is_coloured(&[("CARGO_TERM_COLOR", "always")], &[]) && is_coloured(&[("CLICOLOR_FORCE", "1")], &[]));
    assert!(!is_coloured(&[("CARGO_TERM_COLOR", "always")], &["--color=never"]));
    assert!(!is_coloured(&[("CLICOLOR_FORCE", "1"), ("NO_COLOR", "1")], &[]));
}
