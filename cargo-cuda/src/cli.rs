//! The command line: which verb runs.

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::cargo::runner;
use crate::failure::{Exit, Result};
use crate::verbs::sanitize::monitor::wrapper;
use crate::verbs::{
    build, cache, check, debug, doctor, env, matrix, new, objdump, profile, prune, report, run, sanitize, setup,
};
use crate::{project, ui};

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
    New(new::Args),
    Build(build::Args),
    Check(check::Args),
    Run(run::RunArgs),
    Test(run::TestArgs),
    Sanitize(sanitize::Args),
    Debug(debug::Args),
    Profile(profile::Args),
    Report(report::Args),
    Objdump(objdump::Args),
    Prune(prune::Args),
    Matrix(matrix::Args),
    Setup(setup::Args),
    Doctor(doctor::Args),
    Env(env::Args),
    Cache(cache::Args),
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
    #[command(name = doctor::trial::VERB, hide = true)]
    TrialScript {
        source: std::path::PathBuf,
        archs: String,
    },
    #[command(name = wrapper::VERB, hide = true)]
    Wrapper {
        folder: std::path::PathBuf,
    },
}

pub fn run() -> Result<Exit> {
    // Cargo passes the subcommand's name on; a user on a machine without Cargo need not.
    let arguments = std::env::args_os().enumerate().filter(|(index, argument)| *index != 1 || argument != "cuda");
    let matches = Cli::command().get_matches_from(arguments.map(|(_, argument)| argument));
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let flags = matches.subcommand().map_or(&matches, |(_, flags)| flags);
    project::init(flags);
    let mut formats = flags.try_get_raw("message_format").ok().flatten().into_iter().flatten();
    let is_json = formats.any(|format| format.to_string_lossy().to_lowercase().starts_with("json"));
    ui::init(ui::Common { is_json, ..cli.common }, project::config().text(&["term", "color"]).as_deref());
    match cli.verb {
        Verb::New(args) => new::run(&args),
        Verb::Build(args) => build::run(&args),
        Verb::Check(args) => check::run(&args),
        Verb::Run(args) => run::run(&args),
        Verb::Test(args) => run::test(&args),
        Verb::Sanitize(args) => sanitize::run(&args),
        Verb::Debug(args) => debug::run(&args),
        Verb::Profile(args) => profile::run(&args),
        Verb::Report(args) => report::run(&args),
        Verb::Objdump(args) => objdump::run(&args),
        Verb::Prune(args) => prune::run(&args),
        Verb::Matrix(args) => matrix::run(&args),
        Verb::Setup(args) => setup::run(&args),
        Verb::Doctor(args) => doctor::run(&args),
        Verb::Env(args) => env::run(&args),
        Verb::Cache(args) => cache::run(&args),
        Verb::Runner { command } => runner::record_call(command),
        Verb::TrialScript { source, archs } => Ok(doctor::trial::script(&source, &archs)),
        Verb::Wrapper { folder } => wrapper::run(&folder),
        Verb::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "cargo-cuda", &mut script);
            ui::out(format_args!("{}", String::from_utf8_lossy(&script)));
            Ok(Exit::Clean)
        }
    }
}
