//! The command line: which verb runs.

use clap::{CommandFactory, Parser, Subcommand};

use crate::cargo::runner;
use crate::failure::{Exit, Result};
use crate::supervise::witness;
use crate::{ui, verbs};

/// Build, sanitize, profile, inspect and prune the CUDA code in Rust programs
#[derive(Parser)]
#[command(name = "cargo-cuda", bin_name = "cargo cuda", version)]
struct Cli {
    #[command(subcommand)]
    verb: Verb,
    #[command(flatten)]
    common: ui::Common,
}

#[derive(Subcommand)]
enum Verb {
    Build(verbs::build::Args),
    Sanitize(verbs::sanitize::Args),
    Debug(verbs::debug::Args),
    Report(verbs::report::Args),
    Objdump(verbs::objdump::Args),
    Prune(verbs::prune::Args),
    Matrix(verbs::matrix::Args),

    Doctor(verbs::doctor::Args),
    Profile(verbs::profile::Args),
    Setup(verbs::setup::Args),
    Cache(verbs::cache::Args),
    /// Print a completion script for a shell
    #[command(
        after_help = "Example:\n  cargo cuda completions bash > ~/.local/share/bash-completion/completions/cargo-cuda"
    )]
    Completions {
        shell: clap_complete::Shell,
    },
    #[command(name = runner::VERB, hide = true)]
    Runner {
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        command: Vec<std::ffi::OsString>,
    },
    #[command(name = witness::VERB, hide = true)]
    Witness {
        folder: std::path::PathBuf,
    },
}

pub fn run() -> Result<Exit> {
    // Cargo passes the subcommand's name on; a user on a machine without Cargo need not.
    let arguments = std::env::args_os().enumerate().filter(|(index, argument)| *index != 1 || argument != "cuda");
    let cli = Cli::parse_from(arguments.map(|(_, argument)| argument));
    ui::init(cli.common);
    match cli.verb {
        Verb::Build(args) => verbs::build::run(&args),
        Verb::Sanitize(args) => verbs::sanitize::run(&args),
        Verb::Debug(args) => verbs::debug::run(&args),
        Verb::Report(args) => verbs::report::run(&args),
        Verb::Objdump(args) => verbs::objdump::run(&args),
        Verb::Prune(args) => verbs::prune::run(&args),
        Verb::Matrix(args) => verbs::matrix::run(&args),

        Verb::Doctor(args) => verbs::doctor::run(&args),
        Verb::Profile(args) => verbs::profile::run(&args),
        Verb::Setup(args) => verbs::setup::run(&args),
        Verb::Cache(args) => verbs::cache::run(&args),
        Verb::Runner { command } => runner::write_down(command),
        Verb::Witness { folder } => witness::run(&folder),
        Verb::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "cargo-cuda", &mut script);
            ui::out(format_args!("{}", String::from_utf8_lossy(&script)));
            Ok(Exit::Clean)
        }
    }
}
