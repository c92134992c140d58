//! Picking some flags out of a command line that also has others, which we do not know.

use std::ffi::OsString;

use clap::Arg;

/// The words that are `known` flags or their values, and the others. Those after `--` are others, and so with
/// `ends_at_operand` are those from the first operand on.
pub fn part(words: &[OsString], known: &clap::Command, ends_at_operand: bool) -> (Vec<OsString>, Vec<OsString>) {
    let (mut flags, mut others, mut open) = (Vec::new(), Vec::new(), Vec::from_iter(words.iter().rev().cloned()));
    while let Some(mut word) = open.pop() {
        let text = word.to_string_lossy().into_owned();
        let (flag, is_bare) = match text.strip_prefix("--") {
            Some(long) => {
                let name = long.split('=').next().unwrap_or(long);
                let is_named = |it: &&Arg| {
                    it.get_long().into_iter().chain(it.get_all_aliases().unwrap_or_default()).any(|it| it == name)
                };
                (known.get_arguments().find(is_named), name == long)
            }
            None => {
                let short = text.strip_prefix('-').and_then(|rest| rest.chars().next());
                let flag = known.get_arguments().find(|it| short.is_some() && it.get_short() == short);
                // More flags may follow one that has no value, as in `-qp kernels`.
                if flag.is_some_and(|flag| !flag.get_action().takes_values()) && text.len() > 2 {
                    word = text[..2].into();
                    open.push(format!("-{}", &text[2..]).into());
                }
                (flag, text.len() == 2)
            }
        };
        match flag {
            Some(flag) => {
                flags.push(word);
                flags.extend((is_bare && flag.get_action().takes_values()).then(|| open.pop()).flatten());
            }
            None if text == "--" || (ends_at_operand && !text.starts_with('-')) => {
                others.extend([word].into_iter().chain(open.drain(..).rev()))
            }
            None => others.push(word),
        }
    }
    (flags, others)
}

#[cfg(test)]
mod tests {
    use clap::Args as _;

    use super::*;
    use crate::cargo::CargoFlags;
    use crate::ui::Common;

    #[test]
    fn our_flags_are_parted_from_the_verbs_own() {
        let known = Common::augment_args(CargoFlags::augment_args(clap::Command::new("")));
        for (line, ends_at_operand, flags, others) in [
            (
                "-p a --crate-type cdylib --archs=80 -j2 -- --release",
                false,
                "-p a --archs=80 -j2",
                "--crate-type cdylib -- --release",
            ),
            ("gemm --all --no-run -vv --color never", false, "--all -v -v --color never", "gemm --no-run"),
            ("-r input --release", true, "-r", "input --release"),
            ("-qp k -rF a -qj1 -qf x", true, "-q -p k -r -F a -q -j1 -q", "-f x"),
        ] {
            let parts = part(&Vec::from_iter(line.split(' ').map(OsString::from)), &known, ends_at_operand);
            assert_eq!([parts.0, parts.1].map(|words| words.join(" ".as_ref() as &std::ffi::OsStr)), [flags, others]);
        }
    }
}
