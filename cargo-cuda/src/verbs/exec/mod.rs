//! `cargo cuda exec`, and the verbs of Cargo and its extensions.
//!
//! Another program is given this one as its Cargo, the [`front`]. [`route`] turns each of Cargo's command lines into
//! one of ours, so that every build is checked as those of our own verbs are.

pub mod checked;
mod flags;
pub mod front;
mod install;
pub mod route;

use std::ffi::OsString;
use std::process::Command;

use cuda_build_engine::Store;
use cuda_build_toolkit::Toolkit;

use crate::cargo::scripts_env;
use crate::failure::{Exit, Result};
use crate::launcher::{Launcher, SWITCH_VARIABLE};
use crate::process;

/// Run a program that starts Cargo, such as maturin, with each of its builds set up and checked
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:\n  cargo cuda exec --archs 80,90 -- maturin build --release\n  \
                        cargo cuda exec -- make test")]
pub struct Args {
    /// The GPU architectures to build, as in CUDA_ARCHS
    #[arg(long, value_name = "LIST")]
    archs: Vec<String>,
    /// Leave build scripts that call nvcc themselves alone
    #[arg(long)]
    no_launcher: bool,
    /// Whether the program is one of Cargo's extensions, which may run tests.
    #[arg(long, hide = true)]
    is_extension: bool,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

pub fn run(args: &Args) -> Result<Exit> {
    let archs = Some(args.archs.join(",")).filter(|list| !list.is_empty());
    let env = scripts_env(archs.as_deref())?;
    let mut command = Command::new(&args.command[0]);
    command.args(&args.command[1..]).envs(args.no_launcher.then_some((SWITCH_VARIABLE, "off")));
    front::put_before(&mut command, archs.as_deref(), &env)?;
    // The program may start what it has built, as a test runner does.
    let toolkit = Toolkit::find_in(&env, &Store::from_env(&env)?).ok().filter(|_| !args.no_launcher);
    if let Some(launcher) = toolkit.and_then(|toolkit| Launcher::without_list(&env, toolkit, None).ok()) {
        let (name, change) = launcher.library_path(args.is_extension);
        command.env(name, change.value(name, &env));
    }
    Err(process::exec(&mut command))
}
