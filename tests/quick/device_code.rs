//! `objdump`, `report` and `prune`, on files that nvcc made.

use std::fs;

use serde_json::{Value, json};

use crate::session::Session;

fn session() -> Session {
    Session::with(&["nvcc/zoo.fatbin", "nvcc/small.a"])
}

#[test]
fn objdump_lists_images_sizes_and_ptx() {
    let mut session = session();
    for flags in ["", "--arch 90a", "--sizes", "--ptx --kernel copy4", "--message-format json"] {
        session.run(format!("objdump --file zoo.fatbin {flags}").trim_end(), 0);
    }
    session.run("objdump --file small.a", 0);
    session.run("objdump --file small.a --ptx", 2);
    session.run("objdump --file zoo.fatbin --kernel absent", 2);
    session.matches("objdump");
}

#[test]
fn objdump_says_what_each_gpu_would_run() {
    let mut session = session();
    session.run("objdump --file zoo.fatbin --runs-on 8.0,8.6,9.0,10.3,12.0", 0);
    session.run("objdump --file zoo.fatbin --runs-on 7.5,8.0", 1);
    session.run("objdump --file zoo.fatbin --runs-on 8.0 --driver 535", 1);
    session.run("objdump --file small.a --runs-on 8.6,12.0 --message-format json", 1);
    session.matches("runs-on");
}

#[test]
fn report_shows_resources_and_occupancy() {
    let mut session = session();
    for flags in ["", "--arch 80 --sort registers --limit 3", "--arch 90a --block-size 96 --dynamic-shared 40000"] {
        session.run(format!("report --file zoo.fatbin {flags}").trim_end(), 0);
    }
    session.run("report --file small.a --message-format json", 0);
    session.matches("report");
}

#[test]
fn report_fails_only_on_what_got_worse() {
    let mut session = session();
    session.run("report --file small.a --save saved.json", 0);
    session.run("report --file small.a --baseline saved.json", 0);

    let mut saved: Value = serde_json::from_slice(&fs::read(session.folder().join("saved.json")).unwrap()).unwrap();
    saved["kernels"][0]["registers"] = json!(4);
    saved["kernels"][1]["registers"] = json!(16);
    fs::write(session.folder().join("saved.json"), saved.to_string()).unwrap();
    session.run("report --file small.a --baseline saved.json --fail-on registers", 1);
    session.run("report --file small.a --baseline saved.json --fail-on spills", 0);
    session.matches("report-baseline");
}

#[test]
fn prune_keeps_what_the_gpus_would_run() {
    let mut session = session();
    for (file, flags) in
        [("zoo.fatbin", "86"), ("zoo.fatbin", "90 --keep-ptx"), ("zoo.fatbin", "120"), ("small.a", "90")]
    {
        session.run(&format!("prune --file {file} --archs {flags} -o pruned"), 0);
        session.run("objdump --file pruned", 0);
    }
    session.run("prune --file zoo.fatbin --archs 75,80 -o refused", 1);
    session.run("prune --file small.a --archs 90 -o small.a", 2);
    assert!(!session.folder().join("refused").exists());
    session.matches("prune");
}
