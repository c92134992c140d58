//! The arguments of `cargo cuda sanitize`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};

use super::render::Format;
use super::sanitizer::{Options, Tool};
use crate::cargo::Selection;
use crate::failure::{At, Result};
use crate::files::Output;
use crate::process::parse_timeout;

/// Find memory faults, races, uninitialised reads and bad barriers with compute-sanitizer
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  cargo cuda sanitize --bin app
  cargo cuda sanitize --tests --tool all --timeout 120 --junit sanitize.xml
  cargo cuda sanitize --tests gemm -- --skip large --include-ignored
  cargo cuda sanitize --file ./app -- --size 1024")]
pub struct Args {
    /// Run only the tests whose names hold this
    #[arg(value_name = "TESTNAME")]
    pub test_name: Option<OsString>,
    /// Arguments for the program, or for the test harness
    #[arg(last = true, value_name = "ARGS")]
    pub program_args: Vec<OsString>,
    /// The checks to run, separated by commas
    #[arg(long, value_name = "LIST", value_delimiter = ',', default_value = "memcheck", value_parser = tool_parser())]
    tool: Vec<&'static [Tool]>,
    /// Check a program or test binary that is already built
    #[arg(long, value_name = "PATH", conflicts_with = "Selection")]
    pub file: Vec<PathBuf>,
    /// Show a saved XML report or text log, and run nothing
    #[arg(long, value_name = "XML", num_args = 1.., conflicts_with_all = [
        "Selection", "file", "runner", "test_name", "program_args", "kernel", "skip_kernel", "suppressions",
        "allow_api_errors", "allow_leaks", "sanitizer_arg", "timeout", "log_dir", "record_limit",
    ])]
    pub from: Vec<PathBuf>,
    /// Act as the runner of cargo-nextest or Cargo; the rest of the line is the program's
    #[arg(long, value_name = "PROGRAM", num_args = 1.., allow_hyphen_values = true)]
    #[arg(conflicts_with_all = ["Selection", "file", "test_name", "junit"])]
    pub runner: Vec<OsString>,
    /// Check only the kernels that match
    #[arg(long, value_name = "GLOB")]
    pub kernel: Vec<String>,
    /// Leave the kernels that match unchecked
    #[arg(long, value_name = "GLOB")]
    pub skip_kernel: Vec<String>,
    /// Ignore the records in this file, an edited XML report
    #[arg(long, value_name = "XML")]
    suppressions: Option<PathBuf>,
    /// Do not report CUDA calls that fail, for tests that provoke them
    #[arg(long)]
    allow_api_errors: bool,
    /// Do not report leaks
    #[arg(long)]
    allow_leaks: bool,
    /// Pass one argument to compute-sanitizer, such as `--padding=32`
    #[arg(long, short = 'X', value_name = "ARG", allow_hyphen_values = true)]
    sanitizer_arg: Vec<String>,
    /// End a program or test, with its children, after this many seconds
    #[arg(long, value_name = "S", value_parser = parse_timeout)]
    pub timeout: Option<Duration>,
    /// Stop after the first run that does not pass
    #[arg(long)]
    pub fail_fast: bool,
    /// The most errors that one run records, or 0 for all; the rest are only counted
    #[arg(long, value_name = "N", default_value_t = 4096)]
    record_limit: u64,
    /// Keep the raw logs in a new folder below this one [default: target/cuda/sanitize]
    #[arg(long, value_name = "DIR")]
    pub log_dir: Option<PathBuf>,
    /// Also write the results to a JUnit file
    #[arg(long, value_name = "FILE")]
    pub junit: Option<PathBuf>,
    /// How to print the results
    #[arg(long, value_name = "FORMAT", value_enum, default_value_t)]
    pub message_format: Format,
    #[command(flatten)]
    pub selection: Selection,
}

fn tool_parser() -> impl TypedValueParser<Value = &'static [Tool]> {
    PossibleValuesParser::new(Tool::ALL.map(Tool::name).into_iter().chain(["all"])).map(|name| {
        let all: &'static [Tool] = &Tool::ALL;
        all.chunks(1).find(|one| one[0].name() == name).unwrap_or(all)
    })
}

impl Args {
    /// Each once, with memcheck first.
    pub fn tools(&self) -> Vec<Tool> {
        Tool::ALL.into_iter().filter(|tool| self.tool.iter().any(|asked| asked.contains(tool))).collect()
    }

    pub fn outputs(&self) -> [Output<'_>; 1] {
        [("--junit", self.junit.as_deref())]
    }

    /// The files that flags name to be read.
    pub fn inputs(&self) -> impl Iterator<Item = &PathBuf> {
        self.from.iter().chain(&self.file).chain(&self.suppressions).chain(&self.selection.manifest_path)
    }

    pub fn is_runner(&self) -> bool {
        !self.runner.is_empty()
    }

    /// All but the kernel filters, which need the programs.
    pub fn options(&self) -> Result<Options> {
        let suppressions = self.suppressions.as_ref().map(|path| path.canonicalize().at("read", path)).transpose()?;
        Ok(Options {
            suppressions,
            allow_api_errors: self.allow_api_errors,
            allow_leaks: self.allow_leaks,
            record_limit: self.record_limit,
            extra: self.sanitizer_arg.clone(),
            ..Options::default()
        })
    }
}
