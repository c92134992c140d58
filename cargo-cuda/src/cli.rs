//! The command line: which verb runs.

use std::ffi::OsString;

use clap::error::{ContextKind, ErrorKind};
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::cargo::runner;
use crate::device_code::kernel_names;
use crate::failure::{Exit, Failure, Result};
use crate::verbs::sanitize::monitor::wrapper;
use crate::verbs::{
    build, bundle, cache, check, debug, doctor, env, exec, matrix, new, objdump, profile, prune, report, run, sanitize,
    setup, tune,
};
use crate::{help, project, ui};

/// Build, debug, tune and ship the CUDA code in Rust programs
#[derive(Parser)]
#[command(name = "cargo-cuda", bin_name = "cargo cuda", version)]
#[command(after_help = "Cargo's other commands work too, such as `cargo cuda clippy` and `cargo cuda nextest run`.")]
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
    Exec(exec::Args),
    Sanitize(sanitize::Args),
    Debug(debug::Args),
    Profile(profile::Args),
    Tune(tune::Args),
    Report(report::Args),
    Objdump(objdump::Args),
    Prune(prune::Args),
    Bundle(bundle::Args),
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
    #[command(name = exec::checked::VERB, hide = true)]
    Checked(exec::checked::Args),
    #[command(name = tune::replay::VERB, hide = true)]
    Replay(tune::replay::Args),
    #[command(name = runner::VERB, hide = true)]
    Runner {
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        command: Vec<OsString>,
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

impl Verb {
    fn needs_linux(&self) -> bool {
        use Verb::{Bundle, Debug, Exec, Profile, Prune, Sanitize, Tune};
        matches!(self, Bundle(_) | Debug(_) | Exec(_) | Profile(_) | Prune(_) | Sanitize(_) | Tune(_))
    }
}

fn matches() -> Result<clap::ArgMatches> {
    exec::front::leave()?;
    // Cargo passes the subcommand's name on; a user on a machine without Cargo need not.
    let mut words = Vec::from_iter(std::env::args_os().skip(1));
    words.drain(..usize::from(words.first().is_some_and(|word| word == "cuda")));
    let parse = |words: &[OsString]| help::complete(Cli::command()).no_binary_name(true).try_get_matches_from(words);
    let is_cargos = |error: &clap::Error| {
        error.get(ContextKind::InvalidSubcommand).is_some_and(|name| exec::route::is_cargos(&name.to_string()))
    };
    let matches = match parse(&words) {
        _ if words.first().is_some_and(|word| word == exec::front::VERB) => {
            parse(&exec::route::route(words.split_off(1), &Cli::command())?)
        }
        Err(error) if error.kind() == ErrorKind::InvalidSubcommand && is_cargos(&error) => {
            parse(&exec::route::route(words, &Cli::command())?)
        }
        ours => ours,
    };
    Ok(matches.unwrap_or_else(|error| error.exit()))
}

pub fn run() -> Result<Exit> {
    let matches = matches()?;
    let mut cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let flags = matches.subcommand().map_or(&matches, |(_, flags)| flags);
    project::init(flags);
    let mut formats = flags.try_get_raw("message_format").ok().flatten().into_iter().flatten();
    let is_json = formats.any(|format| format.to_string_lossy().to_lowercase().starts_with("json"));
    ui::init(ui::Common { is_json, ..cli.common }, project::config().text(&["term", "color"]).as_deref());
    if !cfg!(target_os = "linux") && cli.verb.needs_linux() {
        let name = matches.subcommand_name().unwrap_or_default();
        return Err(Failure::unavailable(format!("`cargo cuda {name}` works only on Linux")).help("run it under WSL 2"));
    }
    match &mut cli.verb {
        Verb::Report(args) => kernel_names::split(&mut args.filter.kernels),
        Verb::Objdump(args) => kernel_names::split(&mut args.filter.kernels),
        Verb::Profile(args) => kernel_names::split(&mut args.kernel),
        Verb::Sanitize(args) => [&mut args.kernel, &mut args.skip_kernel].into_iter().for_each(kernel_names::split),
        _ => {}
    }
    match cli.verb {
        Verb::New(args) => new::run(&args),
        Verb::Build(args) => build::run(&args),
        Verb::Check(args) => check::run(&args),
        Verb::Run(args) => run::run(&args),
        Verb::Test(args) => run::test(&args),
        Verb::Exec(args) => exec::run(&args),
        Verb::Checked(args) => exec::checked::run(&args),
        Verb::Sanitize(args) => sanitize::run(&args),
        Verb::Debug(args) => debug::run(&args),
        Verb::Profile(args) => profile::run(&args),
        Verb::Tune(args) => tune::run(&args),
        Verb::Replay(args) => Ok(tune::replay::run(&args)),
        Verb::Report(args) => report::run(&args),
        Verb::Objdump(args) => objdump::run(&args),
        Verb::Prune(args) => prune::run(&args),
        Verb::Bundle(args) => bundle::run(&args),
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
