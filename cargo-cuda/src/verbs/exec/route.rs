//! From a command line of Cargo's to one of ours.

use std::ffi::OsString;
use std::process::Command;

use clap::Args as _;

use super::{checked, front};
use crate::failure::{Failure, Result};
use crate::process;
use crate::project::{self, executable};
use crate::ui::Common;

/// Cargo's own verbs that build, by their names and its own aliases.
const BUILDING: [(&str, &str); 13] = [
    ("b", "build"),
    ("bench", "bench"),
    ("build", "build"),
    ("c", "check"),
    ("check", "check"),
    ("d", "doc"),
    ("doc", "doc"),
    ("r", "run"),
    ("run", "run"),
    ("rustc", "rustc"),
    ("rustdoc", "rustdoc"),
    ("t", "test"),
    ("test", "test"),
];
/// An alias may name another.
const DEEPEST_ALIAS: usize = 16;

/// Whether Cargo has a verb, an alias or an extension of this name.
pub fn is_cargos(name: &str) -> bool {
    let listed =
        executable::command().and_then(|mut cargo| process::stdout_of(cargo.args(["--list", "--color=never"])));
    listed.is_ok_and(|text| text.lines().skip(1).any(|line| line.split_whitespace().next() == Some(name)))
}

/// The arguments with which this program does what Cargo would do with `words`. Where nothing is built, Cargo takes its place.
pub fn route(mut words: Vec<OsString>) -> Result<Vec<OsString>> {
    let ours = |verb: &str, flags: Vec<OsString>, rest: Vec<OsString>| {
        let archs = std::env::var(front::ARCHS_VARIABLE).ok().map(|list| format!("--archs={list}").into());
        Ok([verb.into()].into_iter().chain(archs).chain(flags).chain(["--".into()]).chain(rest).collect())
    };
    if words.first().is_some_and(|word| word.to_string_lossy().starts_with('+')) {
        return Err(Failure::bad_input("a toolchain cannot be chosen here").help("write `cargo +TOOLCHAIN cuda …`"));
    }
    let all_flags = Common::augment_args(checked::Args::augment_args(clap::Command::new("")));
    for _ in 0..DEEPEST_ALIAS {
        let (_, others) = part(&words, &all_flags, false);
        let Some(name) = others.first().and_then(|word| word.to_str()).filter(|word| !word.starts_with('-')) else {
            break;
        };
        let at = words.iter().position(|word| word == name).unwrap_or_default();
        let (alias, building) = (project::alias(name), BUILDING.iter().find(|(given, _)| *given == name));
        let asks_for_help = words.iter().take_while(|word| *word != "--").any(|word| word == "--help" || word == "-h");
        match (building, alias, which::which(format!("cargo-{name}"))) {
            _ if asks_for_help || name == "cuda" => break,
            (None, ..) if name == "install" => {
                return Err(Failure::unavailable("what `cargo install` builds cannot be checked")
                    .help("run it in a shell that has evaluated `cargo cuda env`"));
            }
            (building, Some(alias), _) if building.is_none_or(|(given, verb)| given != verb) => {
                words.splice(at..=at, alias.into_iter().map(OsString::from));
            }
            (Some((_, verb)), ..) => {
                words.remove(at);
                let (flags, rest) = part(&words, &all_flags, *verb == "run");
                return ours(checked::VERB, flags, [verb.into()].into_iter().chain(rest).collect());
            }
            (None, _, Ok(extension)) => {
                let (flags, rest) = part(&words[at..], &super::Args::augment_args(clap::Command::new("")), false);
                let (before, _) = part(&words[..at], &super::Args::augment_args(clap::Command::new("")), false);
                return ours("exec", [before, flags].concat(), [extension.into()].into_iter().chain(rest).collect());
            }
            (None, ..) => break,
        }
    }
    let mut cargo: Command = executable::command()?;
    Err(process::exec(cargo.args(words)))
}

/// The words that are `known` flags or their values, and the others. Those after `--` are others, and so with
/// `ends_at_operand` are those from the first operand on.
fn part(words: &[OsString], known: &clap::Command, ends_at_operand: bool) -> (Vec<OsString>, Vec<OsString>) {
    let (mut flags, mut others, mut words) = (Vec::new(), Vec::new(), words.iter().cloned());
    while let Some(word) = words.next() {
        let text = word.to_string_lossy().into_owned();
        let (flag, is_bare) = match text.strip_prefix("--") {
            Some(long) => {
                let name = long.split('=').next().unwrap_or(long);
                let is_named = |it: &&clap::Arg| {
                    it.get_long().into_iter().chain(it.get_all_aliases().unwrap_or_default()).any(|it| it == name)
                };
                (known.get_arguments().find(is_named), name == long)
            }
            None => {
                let short = text.strip_prefix('-').and_then(|rest| rest.chars().next());
                (known.get_arguments().find(|it| short.is_some() && it.get_short() == short), text.len() == 2)
            }
        };
        match flag {
            Some(flag) => {
                flags.push(word);
                flags.extend(words.by_ref().take(usize::from(is_bare && flag.get_action().takes_values())));
            }
            None if text == "--" || (ends_at_operand && !text.starts_with('-')) => {
                others.extend([word].into_iter().chain(words.by_ref()))
            }
            None => others.push(word),
        }
    }
    (flags, others)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn our_flags_are_parted_from_the_verbs_own() {
        let known = Common::augment_args(checked::Args::augment_args(clap::Command::new("")));
        for (line, ends_at_operand, flags, others) in [
            (
                "-p a --crate-type cdylib --archs=80 -j2 -- --release",
                false,
                "-p a --archs=80 -j2",
                "--crate-type cdylib -- --release",
            ),
            ("gemm --all --no-run -vv --color never", false, "--all -vv --color never", "gemm --no-run"),
            ("-r input --release", true, "-r", "input --release"),
        ] {
            let parts = part(&Vec::from_iter(line.split(' ').map(OsString::from)), &known, ends_at_operand);
            assert_eq!([parts.0, parts.1].map(|words| words.join(" ".as_ref() as &std::ffi::OsStr)), [flags, others]);
        }
    }
}
