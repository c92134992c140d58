//! `--help`, and mistakes on the command line.

use crate::session::Session;

/// Those that the help lists.
pub fn verbs(overview: &str) -> Vec<&str> {
    let listed = overview.split_once("Options:").unwrap().0.lines().filter(|line| line.starts_with("  "));
    listed.filter_map(|line| line.split_whitespace().next()).collect()
}

#[test]
fn every_verb_has_its_help() {
    let mut session = Session::with(&[]);
    for verb in verbs(&session.run("--help", 0).stdout) {
        session.run(&format!("{verb} --help"), 0);
    }
    session.matches("help");
}

#[test]
fn mistakes_are_named() {
    let mut session = Session::with(&["nvcc/small.a"]);
    for arguments in [
        "objdupm",
        "objdump --file small.a --runs-on hopperr",
        "report --file small.a --fail-on speed",
        "prune --file small.a --archs 8x -o out.a",
        "sanitize --tool leakcheck",
        "setup --version 11.8",
        "setup --with tensorrt",
    ] {
        session.run(arguments, 2);
    }
    session.matches("mistakes");
}
