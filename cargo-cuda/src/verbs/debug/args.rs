//! The arguments of `cargo cuda debug`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use crate::cargo::Selection;
use crate::process;
use crate::ui::Format;

/// Build with device debug information, and start cuda-gdb
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  cargo cuda debug --bin app --ex 'break my_kernel' --ex run
  cargo cuda debug --batch --bin app -- --size 1024
  cargo cuda debug --batch --tests gemm::odd_sizes")]
pub struct Args {
    /// Run only the tests whose names hold this
    #[arg(value_name = "TESTNAME")]
    pub test_name: Option<OsString>,
    /// Arguments for the program, or for the test harness
    #[arg(last = true, value_name = "ARGS")]
    pub program_args: Vec<OsString>,
    /// Run to the first fault, print the backtrace, and exit
    #[arg(long)]
    pub batch: bool,
    /// Debug a program that is already built
    #[arg(long, value_name = "PATH", conflicts_with = "Selection")]
    pub file: Option<PathBuf>,
    /// A command for cuda-gdb to run first
    #[arg(long, value_name = "COMMAND")]
    pub ex: Vec<String>,
    /// With --batch, stop after this many seconds and show where the program is
    #[arg(long, value_name = "S", requires = "batch", value_parser = process::parse_timeout)]
    pub timeout: Option<Duration>,
    /// With --batch, keep cuda-gdb's whole output in this file
    #[arg(long, value_name = "FILE", requires = "batch")]
    pub transcript: Option<PathBuf>,
    /// How to print the result of --batch
    #[arg(long, value_name = "FORMAT", value_enum, default_value_t, requires = "batch")]
    pub message_format: Format,
    #[command(flatten)]
    pub selection: Selection,
}
