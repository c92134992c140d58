//! From a command line of Cargo's to one of ours.

use std::ffi::OsString;

use clap::{Arg, ArgAction, Args as _};

use super::checked;
use super::flags::part;
use crate::failure::{Failure, Result};
use crate::process;
use crate::project::{self, executable};
use crate::ui::Common;

/// Cargo's own verbs that build, by their names and its own aliases.
const BUILDING: [(&str, &str); 14] = [
    ("b", "build"),
    ("bench", "bench"),
    ("build", "build"),
    ("c", "check"),
    ("check", "check"),
    ("d", "doc"),
    ("doc", "doc"),
    ("install", "install"),
    ("r", "run"),
    ("run", "run"),
    ("rustc", "rustc"),
    ("rustdoc", "rustdoc"),
    ("t", "test"),
    ("test", "test"),
];

/// Whether Cargo has a verb, an alias or an extension of this name.
pub fn is_cargos(name: &str) -> bool {
    let listed =
        executable::command().and_then(|mut cargo| process::stdout_of(cargo.args(["--list", "--color=never"])));
    listed.is_ok_and(|text| text.lines().skip(1).any(|line| line.split_whitespace().next() == Some(name)))
}

/// The arguments with which this program does what Cargo would do with `words`. Where nothing is built, Cargo takes its
/// place. `cli` has our own verbs.
pub fn route(mut words: Vec<OsString>, cli: &clap::Command) -> Result<Vec<OsString>> {
    if words.first().is_some_and(|word| word.to_string_lossy().starts_with('+')) {
        return Err(Failure::bad_input("a toolchain cannot be chosen here").help("write `cargo +TOOLCHAIN cuda …`"));
    }
    let help = Arg::new("help").short('h').long("help").action(ArgAction::SetTrue);
    let of_cargo = Common::augment_args(checked::Args::augment_args(clap::Command::new(""))).arg(help);
    let of_exec = super::Args::augment_args(clap::Command::new(""));
    // As in a shell, an alias is not expanded within itself, so `clippy = "cuda clippy"` ends.
    let mut expanded = Vec::new();
    loop {
        let (mut flags, mut rest) = part(&words, &of_cargo, true);
        let Some(name) = rest.first().and_then(|word| word.to_str()).filter(|word| !word.starts_with('-')) else {
            break;
        };
        let (name, before) = (name.to_owned(), words[..words.len() - rest.len()].to_vec());
        let (after, building) = (rest.split_off(1), BUILDING.iter().find(|(given, _)| *given == name));
        let can_be_alias = building.is_none_or(|(given, verb)| given != verb) && !expanded.contains(&name);
        if let Some(alias) = project::alias(&name).filter(|_| can_be_alias) {
            words = [before, alias.into_iter().map(OsString::from).collect(), after].concat();
            expanded.push(name);
        } else if name == "cuda" {
            words = [before, after].concat();
            if part(&words, &of_cargo, true).1.first().is_none_or(|verb| cli.find_subcommand(verb).is_some()) {
                return Ok(words);
            }
        } else if let Some((_, verb)) = building {
            let (own, rest) = part(&after, &of_cargo, *verb == "run");
            flags.extend(own);
            if flags.iter().any(|flag| flag == "-h" || flag == "--help") || (name == "install" && rest == ["--list"]) {
                break;
            }
            return Ok([vec![checked::VERB.into()], flags, vec!["--".into(), verb.into()], rest].concat());
        } else if let Ok(extension) = which::which(format!("cargo-{name}")) {
            let ((before, _), (own, rest)) = (part(&before, &of_exec, false), part(&after, &of_exec, false));
            let (verb, program) = (["exec", "--is-extension"], ["--".into(), extension.into(), name.into()]);
            return Ok([verb.map(Into::into).into(), before, own, program.into(), rest].concat());
        } else if expanded.contains(&name) {
            return Err(Failure::bad_input(format!("the alias `{name}` leads back to itself"))
                .help("correct it in [alias] of Cargo's configuration"));
        } else {
            break;
        }
    }
    Err(process::exec(executable::command()?.args(words)))
}
