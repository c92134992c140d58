//! The arguments of `cargo cuda objdump`.

use std::path::PathBuf;

use cuda_build::ArchList;

use crate::cargo::input::Input;
use crate::device_code::driver_level::DriverLevel;
use crate::device_code::inventory::Filter;
use crate::ui::Format;

/// List the device code in a program, disassemble it, or check which GPUs it runs on
#[derive(Debug, clap::Args)]
#[command(
    group(clap::ArgGroup::new("code").multiple(true).conflicts_with_all(["cfg", "extract", "runs_on"])),
    after_help = "Examples:\n  cargo cuda objdump --release --bin app\n  \
                  cargo cuda objdump --sass --kernel 'matmul*' --arch 90\n  \
                  cargo cuda objdump --release --bin app --sizes\n  \
                  cargo cuda objdump --file ./app --runs-on 7.5,8.6,12.0"
)]
pub struct Args {
    #[command(flatten)]
    pub filter: Filter,
    /// Show machine code with its source, and sum up the instructions
    #[arg(long, group = "code")]
    pub sass: bool,
    /// Show PTX with its source
    #[arg(long, group = "code")]
    pub ptx: bool,
    /// Show the ELF sections of each cubin
    #[arg(long, group = "code")]
    pub elf: bool,
    /// Print one kernel's control-flow graph as DOT
    #[arg(long, conflicts_with_all = ["extract", "runs_on"])]
    pub cfg: bool,
    /// Write the graph to this file; as SVG if it ends in .svg, which needs Graphviz
    #[arg(short, long, value_name = "FILE", requires = "cfg", conflicts_with_all = ["code", "extract", "runs_on"])]
    pub output: Option<PathBuf>,
    /// Show where the bytes go: by crate, source, architecture, template and kernel
    #[arg(long, conflicts_with_all = ["code", "cfg", "output", "extract", "runs_on", "driver", "except"])]
    pub sizes: bool,
    /// Write each image to a file in this folder
    #[arg(long, value_name = "DIR", conflicts_with = "runs_on")]
    pub extract: Option<PathBuf>,
    /// Check these GPUs, such as 7.5,8.6,12.0 or native; exits 1 if one is not covered
    #[arg(long, value_name = "LIST", conflicts_with_all = ["kernels", "archs"])]
    pub runs_on: Vec<ArchList>,
    /// The driver that those GPUs have, such as 580 or 13.0
    #[arg(long, value_name = "VERSION", requires = "runs_on", conflicts_with_all = ["code", "cfg", "extract", "Filter"])]
    pub driver: Option<DriverLevel>,
    /// A module that may lack code, named by its source file or its kernels
    #[arg(long, value_name = "GLOB", requires = "runs_on", conflicts_with_all = ["code", "cfg", "extract", "Filter"])]
    pub except: Vec<String>,
    /// How to print the results
    #[arg(long, value_name = "FORMAT", default_value = "human")]
    pub message_format: Format,
    #[command(flatten)]
    pub input: Input,
}
