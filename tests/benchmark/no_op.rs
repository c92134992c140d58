//! What a verb adds to a build of candle that has nothing to do.

use std::process::Command;

use cuda_tests::{Run, third_party};

use crate::workload::seconds;

const ROUNDS: usize = 21;

pub fn run() {
    let project = third_party::candle_user();
    let mut verb = project.cargo_cuda("build --archs 80-real");
    // With the same variables, plain Cargo finds the same build fresh.
    let exports = project.cargo_cuda("env --archs 80-real --shell github").ok().stdout;
    let variables =
        exports.lines().filter(|line| !line.starts_with("CARGO_PROFILE_")).filter_map(|it| it.split_once('='));
    let mut plain = project.cargo("build");
    plain.envs(variables);
    verb.ok();

    let time = |command: &mut Command| seconds(|| _ = command.ok().never_says("Compiling")) * 1e3;
    let (mut cargos, mut ours): (Vec<f64>, Vec<f64>) = (0..ROUNDS).map(|_| (time(&mut plain), time(&mut verb))).unzip();
    let [cargos, ours] =
        [&mut cargos, &mut ours].map(|times| *times.select_nth_unstable_by(ROUNDS / 2, f64::total_cmp).1);
    println!(
        "cargo build {cargos:.0} ms, cargo cuda build {ours:.0} ms: {:.0} ms more, {:.2} times (medians of {ROUNDS})",
        ours - cargos,
        ours / cargos
    );
}
