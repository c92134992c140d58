//! The flags of `cargo cuda profile`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use super::analysis::plan::ReplayOptions;
use crate::cargo::Selection;
use crate::device_code::kernel_names;
use crate::process::parse_timeout;
use crate::ui::Format;

const EXAMPLES: &str = "\
Examples:
  cargo cuda profile --bin app --html profile.html
  cargo cuda profile --bin app --kernel 'gemm*' --baseline before.json -- --size 4096
  cargo cuda profile --bin app --kernel 'matmul*' --against '*gemm*' --trace trace.json
  cargo cuda profile --from app.nsys-rep --from app.ncu-rep";

/// Find the kernels that take the time, and why they are slow
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Which profiler to run; `auto` runs the program under each in turn
    #[arg(long, value_enum, default_value_t, conflicts_with = "from")]
    pub tool: Stages,
    /// Only the kernels with this name, where `*` and `?` are wildcards
    #[arg(long, value_name = "GLOB")]
    pub kernel: Vec<String>,
    /// Set the kernels beside this one of the same run, such as cuBLAS's, and name the largest gap
    #[arg(long, value_name = "GLOB")]
    pub against: Option<String>,
    /// Only the work launched inside this NVTX range, or `DOMAIN@RANGE`
    #[arg(long, value_name = "RANGE", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub nvtx: Option<String>,
    /// How many kernels to examine [default: up to 5 that take 80% of the time, or all that --kernel names]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1000))]
    pub top: Option<u16>,
    /// How many launches of each kernel ncu passes over first
    #[arg(long, value_name = "N", default_value_t = 0, conflicts_with = "from")]
    pub launch_skip: u32,
    /// How many launches of each kernel ncu replays
    #[arg(long, value_name = "N", default_value_t = 3, conflicts_with = "from")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=1000))]
    pub launch_count: u32,
    /// Also collect this set of ncu's, such as `full`, for its own viewer
    #[arg(long, value_name = "NAME", conflicts_with = "from")]
    pub set: Option<String>,
    /// Let ncu lock the GPU's clocks at their base, which slows all who share it
    #[arg(long, conflicts_with = "from")]
    pub lock_clocks: bool,
    /// One more argument for ncu
    #[arg(long, value_name = "ARG", allow_hyphen_values = true, conflicts_with = "from")]
    pub ncu_arg: Vec<String>,
    /// One more argument for `nsys profile`
    #[arg(long, value_name = "ARG", allow_hyphen_values = true, conflicts_with = "from")]
    pub nsys_arg: Vec<String>,
    /// Stop each run after this many seconds, and report what was seen
    #[arg(long, value_name = "S", value_parser = parse_timeout, conflicts_with = "from")]
    pub timeout: Option<Duration>,
    /// Profile this program, which is already built
    #[arg(long, value_name = "PATH", conflicts_with = "Selection")]
    pub file: Option<PathBuf>,
    /// Read a .nsys-rep, its .sqlite export or a .ncu-rep; give it twice for one of each tool
    #[arg(long, value_name = "REPORT", conflicts_with_all = ["Selection", "file", "args"])]
    pub from: Vec<PathBuf>,
    /// Where the profilers' own reports go [default: target/cuda/profile, or cuda-profile with --file]
    #[arg(long, value_name = "DIR", conflicts_with = "from")]
    pub out_dir: Option<PathBuf>,
    /// Write a self-contained web page
    #[arg(long, value_name = "FILE")]
    pub html: Option<PathBuf>,
    /// Write the timeline as a Chrome trace, for Perfetto
    #[arg(long, value_name = "FILE")]
    pub trace: Option<PathBuf>,
    /// Save each kernel's time, as a later --baseline
    #[arg(long, value_name = "FILE")]
    pub save: Option<PathBuf>,
    /// Compare with a saved profile, and exit 1 if a kernel is slower
    #[arg(long, value_name = "FILE")]
    pub baseline: Option<PathBuf>,
    /// How much slower a kernel may be, beyond the spread of its launches
    #[arg(long, value_name = "PERCENT", default_value_t = 5.0, value_parser = crate::ui::parse_percentage, requires = "baseline")]
    pub threshold: f64,
    /// How to print the results
    #[arg(long, value_enum, value_name = "FORMAT", default_value_t)]
    pub message_format: Format,
    /// The program's own arguments
    #[arg(last = true)]
    pub args: Vec<OsString>,
    #[command(flatten)]
    pub selection: Selection,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Stages {
    /// The timeline, then the counters of the kernels that matter
    #[default]
    Auto,
    /// The timeline alone
    Nsys,
    /// The counters alone, for a few launches of every kernel
    Ncu,
}

impl Args {
    /// Every file that a flag asks for.
    pub fn outputs(&self) -> Vec<crate::files::Output<'_>> {
        vec![("--save", self.save.as_deref()), ("--html", self.html.as_deref()), ("--trace", self.trace.as_deref())]
    }

    pub fn replay_options(&self) -> ReplayOptions {
        ReplayOptions {
            top: self.top.map(usize::from),
            named: !self.kernel.is_empty(),
            in_range: self.nvtx.is_some(),
            skip: self.launch_skip,
            count: self.launch_count,
        }
    }

    pub fn wants(&self, symbol: &str) -> bool {
        self.kernel.is_empty() || self.kernel.iter().any(|glob| kernel_names::matches(glob, symbol))
    }

    pub fn may_be_reference(&self, symbol: &str) -> bool {
        self.against.as_ref().is_some_and(|glob| kernel_names::matches(glob, symbol))
    }
}
