//! `--help`, and mistakes on the command line.

use crate::session::Session;

#[test]
fn every_verb_has_its_help() {
    let mut session = Session::with(&[]);
    let overview = session.run("--help", 0).stdout;
    let listed = overview.split_once("Commands:\n").unwrap().1.lines().take_while(|line| !line.is_empty());
    for verb in listed.filter_map(|line| line.split_whitespace().next()).filter(|verb| *verb != "help") {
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
