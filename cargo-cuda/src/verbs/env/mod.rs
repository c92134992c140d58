//! `cargo cuda env`

use std::fs::File;
use std::io::Write;
use std::path::Path;

use cuda_build_engine::Store;
use cuda_build_formats::shell;
use cuda_build_toolkit::{Env, Toolkit};

use crate::cargo::{Environment, Selection, late, scripts_env};
use crate::failure::{At, Exit, Failure, Result};
use crate::launcher::{Change, Launcher, Switch};
use crate::{project, remote, ui};

/// Print the variables that give plain Cargo, other tools or a CI job the toolkit and the cache
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Examples:\n  eval \"$(cargo cuda env --archs 80,90)\"\n  cargo cuda env --shell fish | source\n  \
                        cargo cuda env --shell github >> \"$GITHUB_ENV\""
)]
pub struct Args {
    /// The architectures to build, as in CUDA_ARCHS
    #[arg(long, value_name = "LIST")]
    archs: Option<String>,
    /// The syntax to print
    #[arg(long, value_enum, default_value_t = if cfg!(windows) { Shell::Powershell } else { Shell::Sh })]
    shell: Shell,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Shell {
    /// sh, bash and zsh
    #[value(alias = "bash", alias = "zsh")]
    Sh,
    Fish,
    Powershell,
    /// Lines for the file that GITHUB_ENV names
    Github,
}

pub fn run(args: &Args) -> Result<Exit> {
    let env = scripts_env(args.archs.as_deref())?;
    let mut changes = Vec::from_iter(env.os("CUDA_ARCHS").map(|list| ("CUDA_ARCHS", Change::Set(list.into()))));
    match Switch::from_env(&env)? {
        Switch::Off => {
            ui::warning("CUDA_BUILD_LAUNCHER=off, so none of the launcher's variables is printed");
            let pinned = project::pins()?.toolkit_variable(&project::variables())?;
            changes.extend(pinned.map(|(name, root)| (name, Change::Set(root))));
        }
        Switch::Auto | Switch::On => {
            let toolkit = Toolkit::find_in(&env, &Store::from_env(&env)?)?;
            let mut launcher = Launcher::new(&env, toolkit, None)?;
            launcher.is_for_shell = true;
            changes.extend(launcher.changes(&env));
        }
    }
    changes.extend(remote::program_variable(&env)?.map(|(name, path)| (name, Change::Set(path))));
    refuse_forced(&changes, &env)?;
    if env.parsed(late::VARIABLE)? == Some(cuda_build::Load::Late) {
        ui::warning(
            "under plain Cargo only crates that use cuda-build load their libraries late; use `cargo cuda exec`",
        );
    }
    let lines = changes.iter().map(|(name, change)| args.shell.line(name, change, &env));
    outln!("{}", lines.collect::<Result<Vec<_>>>()?.join("\n"));
    if let (Shell::Github, Some(file)) = (args.shell, env.path("GITHUB_PATH")) {
        add_to_github_path(&file, &changes)?;
    }
    Ok(Exit::Clean)
}

/// The runner puts the folders of this file before `PATH`, the last first. An earlier step may have named a toolkit's there.
fn add_to_github_path(file: &Path, changes: &[(&str, Change)]) -> Result<()> {
    let Some((_, Change::Prepend(folders))) = changes.iter().find(|(name, _)| *name == "PATH") else { return Ok(()) };
    let text: String = folders.iter().rev().map(|folder| format!("{}\n", folder.display())).collect();
    File::options()
        .append(true)
        .create(true)
        .open(file)
        .and_then(|mut it| it.write_all(text.as_bytes()))
        .at("write", file)
}

/// No variable outranks a forced entry of `[env]`, which could lead a script past the launcher, and so past the list.
fn refuse_forced(changes: &[(&str, Change)], env: &Env) -> Result<()> {
    let configured = project::variables();
    let is_lost = |(name, change): &&(&str, Change)| {
        project::config().is_forced(name) && configured.os(name) != Some(&change.value(name, env))
    };
    let Some((name, _)) = changes.iter().find(is_lost).filter(|_| env.os("CUDA_ARCHS").is_some()) else {
        return Ok(());
    };
    if *name != "CUDA_ARCHS" && Environment::of(&Selection::default())?.launcher.is_none() {
        return Ok(());
    }
    Err(Failure::bad_input(format!("plain Cargo would not follow the list, since [env] forces {name}"))
        .help("drop `force = true` from that entry of Cargo's configuration, or build with `cargo cuda`"))
}

impl Shell {
    /// A shell gets a search path as an addition to whatever it has, so the text can be kept in a file.
    fn line(self, name: &str, change: &Change, env: &Env) -> Result<String> {
        let is_addition = matches!(change, Change::Prepend(_)) && !matches!(self, Self::Github);
        let value = if is_addition { change.value(name, &Env::default()) } else { change.value(name, env) };
        let value = value.to_str().filter(|text| !text.contains(char::is_control)).ok_or_else(|| {
            Failure::bad_input(format!("the value of {name} cannot be printed"))
                .help("it must be UTF-8 with no line break; CARGO_CUDA_HOME moves the launcher")
        })?;
        let for_fish = || format!("'{}'", value.replace('\\', "\\\\").replace('\'', "\\'"));
        // PowerShell also takes the typographic quotes as quotes.
        let doubled = |c: char| std::iter::repeat_n(c, if "'‘’‚‛".contains(c) { 2 } else { 1 });
        let for_powershell = || format!("'{}'", value.chars().flat_map(doubled).collect::<String>());
        Ok(match (self, is_addition) {
            (Self::Sh, false) => format!("export {name}={}", shell::quote(value)),
            (Self::Sh, true) => format!("export {name}={}\"${{{name}:+:${name}}}\"", shell::quote(value)),
            (Self::Fish, false) => format!("set -gx {name} {}", for_fish()),
            (Self::Fish, true) => format!("set -gx --path {name} {} ${name}", for_fish()),
            (Self::Powershell, false) => format!("$env:{name} = {}", for_powershell()),
            (Self::Powershell, true) => {
                let separator = if cfg!(windows) { ';' } else { ':' };
                format!("$env:{name} = {} + $(if ($env:{name}) {{ '{separator}' + $env:{name} }})", for_powershell())
            }
            (Self::Github, _) => format!("{name}={value}"),
        })
    }
}
