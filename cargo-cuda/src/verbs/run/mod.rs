//! `cargo cuda run` and `cargo cuda test`

use std::ffi::OsString;

use crate::cargo::runner::{self, Benches};
use crate::cargo::{self, CargoFlags, Targets};
use crate::failure::{Exit, Failure, Result};
use crate::ui;

/// Build and run a program, as `cargo run` does, with the toolkit set up for every crate
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:\n  cargo cuda run --release --features cuda -- --prompt hello\n  \
                        cargo cuda run --archs 90 --example gemm")]
pub struct RunArgs {
    /// The program's arguments
    #[arg(trailing_var_arg = true)]
    args: Vec<OsString>,
    #[command(flatten)]
    cargo: CargoFlags,
}

/// Build and run the tests, as `cargo test` does, with the toolkit set up for every crate
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:\n  cargo cuda test --features cuda\n  cargo cuda test gemm -- --nocapture")]
pub struct TestArgs {
    /// Run only the tests whose names contain this
    #[arg(value_name = "TESTNAME")]
    name: Option<OsString>,
    /// Arguments for the test programs
    #[arg(last = true)]
    args: Vec<OsString>,
    /// Only the library's documentation
    #[arg(long)]
    doc: bool,
    /// Compile the tests, and run none
    #[arg(long)]
    no_run: bool,
    /// Run every test program, whatever fails
    #[arg(long)]
    no_fail_fast: bool,
    #[command(flatten)]
    cargo: CargoFlags,
}

pub fn run(args: &RunArgs) -> Result<Exit> {
    let selection = args.cargo.selection()?;
    let Targets { lib, tests, benches, all_targets, test, bench, .. } = &selection.targets;
    if *lib || *tests || *benches || *all_targets || !test.is_empty() || !bench.is_empty() {
        return Err(Failure::bad_input("`run` starts a binary or an example").help("use `cargo cuda test` for tests"));
    }
    let (launches, _) = runner::launches(&selection, Benches::AsTests, &[])?;
    let [launch] = &launches[..] else {
        return Err(Failure::bad_input(format!("`run` starts one program, and {} are selected", launches.len()))
            .help("choose one with `--bin` or `--example`"));
    };
    let line = launch.command_line();
    let mut command = launch.command_for(&line[0]);
    command.args(&line[1..]).args(&args.args);
    cargo::exec(command, &selection, None)
}

pub fn test(args: &TestArgs) -> Result<Exit> {
    let selection = args.cargo.selection()?;
    // The tests are built first, so that nothing stale or lacking an architecture is run.
    let mut to_build = selection.clone();
    to_build.targets.lib |= args.doc;
    to_build.reporting.is_repeated = !args.no_run;
    let tests = cargo::run_build("test", &to_build, |cargo| _ = cargo.arg("--no-run"))?;
    if args.no_run {
        return Ok(Exit::Clean);
    }
    let mut command = cargo::command("test", &selection)?;
    command.args(args.doc.then_some("--doc")).args(args.no_fail_fast.then_some("--no-fail-fast"));
    command.args(ui::common().color.map(|when| format!("--color={when}")));
    command.args(&args.name).arg("--").args(&args.args);
    cargo::exec(command, &selection, Some(&tests))
}
