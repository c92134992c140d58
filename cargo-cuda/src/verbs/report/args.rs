//! The arguments of `cargo cuda report`.

use std::path::PathBuf;

use clap::ValueEnum;

use super::regressions::Rule;
use crate::cargo::input::Input;
use crate::device_code::inventory::Filter;
use crate::device_code::launch::Launch;

/// Show each kernel's registers, memory, spills and occupancy, or check them against a baseline
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:\n  cargo cuda report --arch 90 --block-size 256 --sort occupancy\n  \
                        cargo cuda report --save cuda-baseline.json\n  \
                        cargo cuda report --baseline cuda-baseline.json --message-format markdown")]
pub struct Args {
    #[command(flatten)]
    pub filter: Filter,
    #[command(flatten)]
    pub launch: Launch,
    /// The order of the rows; numbers go worst first
    #[arg(long, value_name = "KEY", default_value = "name", ignore_case = true)]
    pub sort: Sort,
    /// Show only the rows that spill, or may
    #[arg(long)]
    pub spills: bool,
    /// Show only the first N rows
    #[arg(long, value_name = "N")]
    pub limit: Option<usize>,
    /// Write the resource usage to a file that is fit for committing
    #[arg(long, value_name = "FILE")]
    pub save: Option<PathBuf>,
    /// Show what changed since --save wrote this file; exits 1 on a regression
    #[arg(long, value_name = "FILE")]
    pub baseline: Option<PathBuf>,
    /// What counts as a regression [default: all but `removed`]
    #[arg(long, value_name = "LIST", value_delimiter = ',', requires = "baseline")]
    pub fail_on: Vec<Rule>,
    /// By how much of its value in the baseline a figure may get worse
    #[arg(long, value_name = "PERCENT", default_value_t = 0.0, requires = "baseline")]
    #[arg(value_parser = crate::ui::parse_percentage)]
    pub tolerance: f64,
    /// How to print the results
    #[arg(long, value_name = "FORMAT", default_value = "human")]
    pub message_format: Format,
    #[command(flatten)]
    pub input: Input,
}

#[derive(Debug, Clone, Copy, ValueEnum)]
pub enum Sort {
    #[value(alias = "kernel")]
    Name,
    Arch,
    #[value(alias = "regs", alias = "reg")]
    Registers,
    #[value(alias = "smem")]
    Shared,
    #[value(alias = "const", alias = "cmem")]
    Constant,
    Stack,
    #[value(alias = "spill")]
    Spills,
    Occupancy,
}

#[derive(Debug, Clone, Copy, ValueEnum)]
pub enum Format {
    Human,
    Json,
    Markdown,
}
