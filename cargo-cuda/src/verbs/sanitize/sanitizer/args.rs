//! The sanitizer's command line.

use std::ffi::OsString;
use std::io::BufReader;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::tool::Tool;
use super::xml;
use crate::failure::{At, Failure, Result};
use crate::{files, process};

/// Flags that decide where reports go and what they mean, with the flag of ours to use instead.
const RESERVED: [(&str, Option<&str>); 11] = [
    ("--tool", Some("--tool")),
    ("--log-file", Some("--log-dir")),
    ("--save", Some("--log-dir")),
    ("--xml", Some("--log-dir")),
    ("--read", Some("--from")),
    ("--error-exitcode", None),
    ("--mode", None),
    ("--prefix", None),
    ("--quiet", None),
    ("-q", None),
    ("--target-processes", None),
];

/// What to ask of every run.
#[derive(Debug, Default)]
pub struct Options {
    /// Mangled names of the only kernels to check, and of kernels to leave out.
    pub only: Vec<String>,
    pub excluded: Vec<String>,
    pub suppressions: Option<PathBuf>,
    pub allow_api_errors: bool,
    pub allow_leaks: bool,
    /// 0 is no limit.
    pub record_limit: u64,
    /// The user's own flags. Each replaces a default of the same name.
    pub extra: Vec<String>,
    /// The sanitizer of CUDA 12.6 has neither `--strip-paths` nor `--`.
    pub has_strip_paths: bool,
    pub has_separator: bool,
}

/// Where a run writes.
#[derive(Clone, Debug)]
pub struct Reports {
    pub log: PathBuf,
    pub xml: PathBuf,
}

impl Options {
    /// Asks `sanitizer` which of our flags it has. Refuses extra flags that it does not know or after which its
    /// reports could not be trusted, and suppressions that it could not read.
    pub fn check(&mut self, sanitizer: &Path) -> Result<()> {
        let takes =
            |flags: &[&str]| process::output(Command::new(sanitizer).args(flags)).map(|ran| ran.status.success());
        self.has_strip_paths = takes(&["--strip-paths", "no", "--version"])?;
        self.has_separator = takes(&["--version", "--"])?;
        if let Some((flag, instead)) = RESERVED.iter().find(|(flag, _)| self.has_extra(flag)) {
            let help = instead.map_or("leave it out".into(), |ours| format!("use `cargo cuda sanitize {ours}`"));
            return Err(Failure::bad_input(format!("`{flag}` cannot be passed on to compute-sanitizer")).help(help));
        }
        if !self.extra.is_empty() {
            let output = process::output(Command::new(sanitizer).args(&self.extra).arg("--version"))?;
            if !output.status.success() {
                return Err(Failure::bad_input(format!("compute-sanitizer refuses `{}`", self.extra.join(" ")))
                    .note(String::from_utf8_lossy(&output.stderr).trim())
                    .help("write each flag as `-X --flag=value`; `compute-sanitizer --help` lists them"));
            }
        }
        match &self.suppressions {
            Some(path) if xml::read(BufReader::new(files::open_text(path)?), drop).is_err() => {
                Err(Failure::bad_input(format!("{} is not a whole XML report", path.display()))
                    .help("start from the `.xml` file beside a raw log, and keep the records to ignore"))
            }
            _ => Ok(()),
        }
    }

    /// The tool reads only UTF-8, so it gets a copy of the suppressions at `path`.
    pub fn copy_suppressions(&mut self, path: PathBuf) -> Result<()> {
        let Some(original) = &self.suppressions else { return Ok(()) };
        let mut text = files::open_text(original)?;
        std::fs::File::create(&path).and_then(|mut copy| std::io::copy(&mut text, &mut copy)).at("write", &path)?;
        self.suppressions = Some(path);
        Ok(())
    }

    /// Whether only some kernels are checked, so that a run may check none.
    pub fn picks_kernels(&self) -> bool {
        !self.only.is_empty() || self.has_extra("--kernel-name")
    }

    /// Everything that goes before the program.
    pub fn args(&self, tool: Tool, reports: &Reports) -> Vec<OsString> {
        let limit = self.record_limit.to_string();
        let mut defaults = vec![
            ("--tool", tool.name()),
            ("--target-processes", "all"),
            // By default the tool gives up on a program that takes a minute to reach CUDA.
            ("--launch-timeout", "0"),
            ("--print-limit", &limit),
        ];
        if self.has_strip_paths {
            defaults.push(("--strip-paths", "no"));
        }
        if tool == Tool::Memcheck && !self.allow_leaks {
            defaults.push(("--leak-check", "full"));
        }
        if tool == Tool::Memcheck && self.allow_api_errors {
            defaults.push(("--report-api-errors", "no"));
        }
        // Only single hazards have threads and a host stack, but they cannot be suppressed.
        if tool == Tool::Racecheck && self.suppressions.is_none() && !self.has_extra("--suppressions") {
            defaults.push(("--racecheck-report", "all"));
        }

        let mut args = vec![OsString::from("--xml")];
        let mut push = |flag: &str, value: OsString| args.extend([flag.into(), value]);
        for (flag, value) in defaults.into_iter().filter(|(flag, _)| !self.has_extra(flag)) {
            push(flag, value.into());
        }
        push("--save", literal(&reports.xml));
        push("--log-file", literal(&reports.log));
        if let Some(path) = &self.suppressions {
            push("--suppressions", path.into());
        }
        for (flag, symbols) in [("--kernel-name", &self.only), ("--kernel-name-exclude", &self.excluded)] {
            symbols.iter().for_each(|symbol| push(flag, format!("kne={symbol}").into()));
        }
        args.extend(self.extra.iter().map(Into::into));
        args.extend(self.has_separator.then(|| "--".into()));
        args
    }

    fn has_extra(&self, flag: &str) -> bool {
        self.extra.iter().any(|arg| arg.split('=').next() == Some(flag))
    }
}

/// The tool expands `%` in the names of its reports.
fn literal(path: &Path) -> OsString {
    path.to_str().map_or_else(|| path.into(), |text| text.replace('%', "%%").into())
}
