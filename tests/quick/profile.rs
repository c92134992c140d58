//! `cargo cuda profile --from`, on traces of a real GPU.

use std::fs;

use cuda_tests::{Run, repository};
use serde_json::json;

use crate::session::Session;

#[test]
fn each_trace_gets_its_summary() {
    for name in ["ailments", "pipelined", "shapes", "two-processes", "startup", "cached"] {
        let mut session = Session::with(&[&format!("nsys/{name}.sqlite")]);
        session.run(&format!("profile --from {name}.sqlite"), 0);
        session.matches(&format!("profile-{name}"));
    }
}

#[test]
fn kernels_and_ranges_are_selected() {
    let mut session = Session::with(&["nsys/ailments.sqlite"]);
    session.run("profile --from ailments.sqlite --kernel row_sums*", 0);
    session.run("profile --from ailments.sqlite --nvtx healthy --message-format json", 0);
    session.matches("profile-selected");
}

#[test]
fn a_trace_is_compared_with_the_released_baseline() {
    let mut session = Session::with(&["nsys/ailments.sqlite"]);
    let saved = repository().join("tests/fixtures/released/formats/saved-profile-1.json");
    fs::copy(saved, session.folder().join("saved.json")).unwrap();
    session.run("profile --from ailments.sqlite --kernel fma* --baseline saved.json", 0);
    session.matches("profile-baseline");
}

#[test]
fn a_range_holds_the_work_that_was_launched_in_it() {
    let session = Session::with(&["nsys/shapes.sqlite"]);
    let profile = |flags: &str| session.command(&format!("profile --from shapes.sqlite {flags}"));
    // Each kernel runs after its range has closed.
    for (range, name, launches) in [
        ("</script><img src=x onerror=alert(\"range\")>", "ops::scale<float, 2>", 4),
        ("a/b,c@d [é]", "ops::scale<float, 3>", 4),
        ("across threads", "add_one", 4),
        ("solver@step", "in_graph", 6),
    ] {
        let found = profile("--message-format json --nvtx").arg(range).ok().messages("kernel-profile");
        assert_eq!(json!([found.len(), found[0]["name"], found[0]["launches"]]), json!([1, name, launches]));
    }
    profile("--nvtx step").exits(3).says("the ranges that ran:").says("solver@step");
    profile("--kernel gemm").exits(3).says("the kernels that ran:").says("add_one");
}

#[test]
fn comparing_nothing_is_no_all_clear() {
    let session = Session::with(&["nsys/shapes.sqlite", "nsys/ailments.sqlite"]);
    session.command("profile --from shapes.sqlite --save saved.json").ok();
    let compare = |trace: &str| session.command(&format!("profile --from {trace} --baseline saved.json"));
    compare("ailments.sqlite").exits(3).says("no kernel could be compared");

    let saved = fs::read_to_string(session.folder().join("saved.json")).unwrap();
    for (text, message) in [
        (saved.replace("\"version\": 1", "\"version\": 2"), "has format version 2"),
        (saved.replace("cargo-cuda-profile", "other"), "its format is `other`"),
        (saved[..saved.len() / 2].to_owned(), "is not a complete file from `cargo cuda profile --save`"),
    ] {
        fs::write(session.folder().join("saved.json"), text).unwrap();
        compare("shapes.sqlite").exits(2).says(message);
    }
}
