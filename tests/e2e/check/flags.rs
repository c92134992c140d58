//! The verbs that stand for one of Cargo's take its flags.

use cuda_tests::{Run, cargo_cuda, clean_command};

use super::{BAD, places, printing_ptx};

#[test]
fn every_stable_flag_of_cargos_is_declared() {
    let flags = |help: String| -> Vec<String> {
        let declarations = help.lines().map(str::trim_start).filter(|line| line.starts_with('-'));
        let words = declarations.flat_map(|line| line.split([' ', ',', '.', '[']).take(3));
        words.filter(|word| word.starts_with('-')).map(str::to_owned).collect()
    };
    for verb in ["check", "run", "test"] {
        let ours = flags(cargo_cuda().args([verb, "--help"]).ok().stdout);
        let mut missing = flags(clean_command(env!("CARGO")).args([verb, "--help"]).ok().stdout);
        assert!(missing.len() > 20);
        // The first is unstable, and the second is a hidden alias.
        missing.retain(|flag| !ours.contains(flag) && !["--unit-graph", "--all"].contains(&&**flag));
        assert!(missing.is_empty(), "{verb} lacks {missing:?}");
    }
}

#[test]
fn the_flags_reach_cargo() {
    let project = printing_ptx();
    project.check("--all --keep-going --future-incompat-report --timings").ok().says("Timing report saved");
    project.check("--message-format human,json").exits(2).says("two kinds of format");

    let ran = project.cargo_cuda("run --keep-going --message-format json").ok();
    let (messages, program) = ran.stdout.split_once("{\"reason\":\"build-finished\",\"success\":true}\n").unwrap();
    assert!(messages.contains("compiler-artifact") && program.contains(".entry k"), "{}", ran.stdout);
    let ran = project.cargo_cuda("test --no-run --message-format json").ok();
    assert_eq!(ran.messages("compiler-artifact").iter().filter(|it| it["profile"]["test"] == true).count(), 1);
    let ran = project.write("cuda/k.cu", BAD).cargo_cuda("test --message-format json").exits(101);
    assert_eq!(places(&ran).len(), 1);
}
