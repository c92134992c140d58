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

fn manual() -> Vec<(PathBuf, String)> {
    [files("docs", "md"), files("README.md", "md")].concat()
}

fn pages() -> Vec<(PathBuf, String)> {
    [files("CONTRIBUTING.md", "md"), files("CHANGELOG.md", "md"), manual()].concat()
}

fn words(text: &str, wanted: impl Fn(&str) -> bool) -> BTreeSet<String> {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_' && c != '-');
    words.filter(|word| wanted(word)).map(String::from).collect()
}

fn flags(text: &str) -> BTreeSet<String> {
    words(text, |word| word.strip_prefix("--").is_some_and(|name| name.starts_with(|c: char| c.is_ascii_lowercase())))
}

#[test]
fn each_verb_has_an_example_and_the_manual_names_only_flags_that_exist() {
    let (overview, mut known) = (cargo_cuda().arg("--help").ok().stdout, BTreeSet::new());
    let verbs = crate::help::verbs(&overview);
    assert_eq!(verbs.len(), 20);
    for verb in verbs {
        let help = cargo_cuda().args([verb, "--help"]).ok().stdout;
        assert!(help.split_once("Example").is_some_and(|(_, rest)| rest.contains("cargo cuda ")), "{verb}");
        known.extend(flags(&help));
    }
    // Those of other programs, and of the tools in the design.
    let others = flags("--build --cap-add --gpus --dryrun --exit-code --extensible-whole-program --keep");
    for (path, text) in manual() {
        let prose = text.split("```").step_by(2).collect::<String>();
        assert_eq!(&(&flags(&prose) - &known) - &others, BTreeSet::new(), "{}", path.display());
    }
}

#[test]
fn the_manual_can_be_read_in_an_hour() {
    let words: usize = manual().iter().map(|(_, text)| text.split_whitespace().count()).sum();
    assert!(manual().len() <= 16 && words <= 20_000, "{words} words");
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

    let tools = words(&cargo_cuda().args(["doctor", "--help"]).ok().stdout, |word| word.starts_with("CARGO_CUDA_"));
    assert_eq!(tools.len(), 8);
    for variable in tools {
        cargo_cuda()
            .arg("doctor")
            .env(&variable, "nowhere")
            .run()
            .says(&format!("{variable}=nowhere is not a program"));
    }
}

#[test]
fn every_link_leads_to_a_section_and_every_page_is_listed() {
    let pages = pages();
    let readme = &pages.last().unwrap().1;
    for (path, text) in &pages {
        let links = text.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        for link in links.filter(|link| !link.contains("://")) {
            let (target, section) = link.split_once('#').unwrap_or((link, ""));
            let target = if target.is_empty() { path.clone() } else { path.with_file_name(target) };
            let is_its = |line: &str| {
                let title = line.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
                line.starts_with('#') && title.replace([',', '?'], "") == section
            };
            let has_section = || std::fs::read_to_string(&target).unwrap().lines().any(is_its);
            assert!(target.exists() && (section.is_empty() || has_section()), "{}: {link}", path.display());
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
