//! One of Cargo's own verbs, with its build checked before anything runs.

use std::ffi::OsString;

use super::install;
use crate::cargo::{self, CargoFlags};
use crate::failure::{Exit, Result};

/// The hidden verb for it.
pub const VERB: &str = "__cargo";

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Cargo's verb, and those of its arguments that we do not know
    #[arg(last = true, required = true)]
    words: Vec<OsString>,
    #[command(flatten)]
    cargo: CargoFlags,
}

pub fn run(args: &Args) -> Result<Exit> {
    let (mut selection, verb, rest) = (args.cargo.selection()?, &*args.words[0].to_string_lossy(), &args.words[1..]);
    let own = Vec::from_iter(rest.iter().take_while(|word| *word != "--"));
    let has = |flag: &str| own.iter().any(|word| *word == flag);
    match verb {
        "install" => return install::run(selection, rest),
        "check" | "doc" | "rustdoc" => selection.make_check(verb != "check")?,
        _ => {}
    }
    // In JSON nothing is gained by a second run. Otherwise only that names the programs of `--no-run`.
    if !["run", "test", "bench"].contains(&verb) || (has("--no-run") && selection.reporting.is_json()) {
        selection.reporting.passes_text = true;
        cargo::run_build(verb, &selection, |cargo| _ = cargo.args(rest))?;
        return Ok(Exit::Clean);
    }
    let mut to_build = selection.repeated();
    to_build.targets.lib |= has("--doc");
    let tests = match verb {
        "run" => cargo::build(&to_build).map(|_| None)?,
        _ => Some(cargo::run_build(verb, &to_build, |cargo| _ = cargo.arg("--no-run"))?),
    };
    let mut command = cargo::command(verb, &selection)?;
    command.args(selection.reporting.as_given()).args(rest);
    cargo::exec(command, &selection, tests.as_ref())
}
