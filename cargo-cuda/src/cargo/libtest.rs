//! Rust's test harness: which tests a program has, and how to run one of them alone.

use std::ffi::OsString;
use std::num::NonZeroUsize;

use super::runner::Launch;
use crate::failure::{Exit, Failure, Result};
use crate::files::binary::Binary;
use crate::{process, ui};

/// The harness's options that take a value, other than those that we act on.
const WITH_VALUE: [&str; 5] = ["--color", "--format", "--logfile", "--shuffle-seed", "-Z"];

/// The arguments of `cargo test -- …`, sorted by what they do.
#[derive(Debug, Default, PartialEq)]
pub struct TestArgs {
    /// Name filters, `--skip` and `--exact`.
    filters: Vec<OsString>,
    ignored: Ignored,
    /// Passed to every test as they are.
    others: Vec<OsString>,
    /// `--test-threads`: here, how many processes run at once.
    pub threads: Option<NonZeroUsize>,
    pub no_capture: bool,
    pub list: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Ignored {
    #[default]
    Skip,
    Only,
    Include,
}

/// The tests of one program that the filters pick.
#[derive(Debug, Default)]
pub struct Picked {
    pub tests: Vec<String>,
    /// How many more match, but are marked `#[ignore]`.
    pub ignored: usize,
}

impl TestArgs {
    pub fn parse(args: &[OsString]) -> Result<Self> {
        let (mut sorted, mut args) = (Self::default(), args.iter());
        while let Some(arg) = args.next() {
            let text = arg.to_string_lossy();
            let (flag, joined) = text.split_once('=').map_or((&*text, None), |(flag, value)| (flag, Some(value)));
            let mut value = || {
                let value = joined.map(OsString::from).or_else(|| args.next().cloned());
                value.ok_or_else(|| Failure::bad_input(format!("`{flag}` needs a value")))
            };
            match flag {
                "--ignored" => sorted.ignored = Ignored::Only,
                "--include-ignored" => sorted.ignored = Ignored::Include,
                "--nocapture" | "--no-capture" => sorted.no_capture = true,
                "--list" => sorted.list = true,
                "--exact" => sorted.filters.push(arg.clone()),
                "--skip" => sorted.filters.extend([flag.into(), value()?]),
                "--test-threads" => {
                    let threads = value()?.to_string_lossy().parse();
                    sorted.threads = Some(threads.map_err(|_| Failure::bad_input("`--test-threads` must be above 0"))?);
                }
                _ if WITH_VALUE.contains(&flag) => sorted.others.extend([flag.into(), value()?]),
                _ if flag.starts_with('-') => sorted.others.push(arg.clone()),
                _ => sorted.filters.push(arg.clone()),
            }
        }
        Ok(sorted)
    }

    /// Asks the program itself, so that every filter means what it does in `cargo test`.
    pub fn pick(&self, launch: &Launch) -> Result<Picked> {
        let tests = self.list(launch, self.ignored == Ignored::Only)?;
        if self.ignored != Ignored::Skip || tests.is_empty() {
            return Ok(Picked { tests, ignored: 0 });
        }
        let ignored = self.list(launch, true)?;
        Ok(Picked { tests: tests.into_iter().filter(|test| !ignored.contains(test)).collect(), ignored: ignored.len() })
    }

    /// The arguments that run `test` alone. Its output is not held back, so none is lost if it is killed.
    pub fn for_test(&self, test: &str) -> Vec<OsString> {
        let alone = [test, "--exact", "--include-ignored", "--nocapture"].map(OsString::from);
        [&alone[..], &self.others].concat()
    }

    fn list(&self, launch: &Launch, only_ignored: bool) -> Result<Vec<String>> {
        let line = launch.command_line();
        let mut command = launch.command_for(&line[0]);
        command.args(&line[1..]).args(["--list", "--format", "terse"]).args(&self.filters);
        let output = process::output(command.args(only_ignored.then_some("--ignored")))?;
        if !output.status.success() {
            let messages = ui::plain(String::from_utf8_lossy(&output.stderr).trim());
            // The dynamic loader's code: most often the driver's library is missing.
            let exit = if output.status.code() == Some(127) { Exit::Unavailable } else { Exit::ProgramFailed };
            let message = format!("{} could not list its tests ({})", launch.label, output.status);
            return Err(Failure::new(exit, message).note(messages));
        }
        let name = |line: &str| line.strip_suffix(": test").or(line.strip_suffix(": benchmark")).map(str::to_owned);
        Ok(String::from_utf8_lossy(&output.stdout).lines().filter_map(name).collect())
    }
}

/// Whether the program is built on the standard harness. Asking it would start one that is not.
pub fn has_harness(launch: &Launch) -> Result<bool> {
    if launch.artifact.as_ref().is_some_and(|artifact| !artifact.profile.test) {
        return Ok(false);
    }
    // From the harness's `--help`. It is put together here so that this program does not hold it too.
    let mark = ["The FILTER string is tested", std::hint::black_box("against the name of all tests")].join(" ");
    Ok(memchr::memmem::find(Binary::open(&launch.program)?.data(), mark.as_bytes()).is_some())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(text: &str) -> Vec<OsString> {
        text.split(' ').map(Into::into).collect()
    }

    #[test]
    fn a_flags_value_is_never_taken_for_a_filter() {
        let args =
            TestArgs::parse(&words("a=b --skip slow --color never --test-threads=3 --skip=x --show-output")).unwrap();
        assert_eq!(args.filters, words("a=b --skip slow --skip x"));
        assert_eq!(args.threads, NonZeroUsize::new(3));
        assert_eq!(args.for_test("t"), words("t --exact --include-ignored --nocapture --color never --show-output"));
        for bad in ["--skip", "--test-threads 0"] {
            assert_eq!(TestArgs::parse(&words(bad)).unwrap_err().exit, Exit::BadInput);
        }
    }

    #[test]
    fn this_very_program_is_recognised_and_listed() {
        let launch = Launch::file(&std::env::current_exe().unwrap()).unwrap();
        assert!(has_harness(&launch).unwrap());
        let picked = TestArgs::parse(&words("libtest::tests --skip this_very")).unwrap().pick(&launch).unwrap();
        assert_eq!(picked.tests, ["cargo::libtest::tests::a_flags_value_is_never_taken_for_a_filter"]);
        assert!(!has_harness(&Launch::file(&which::which("ls").unwrap()).unwrap()).unwrap());
    }
}
