//! The arguments of `cargo cuda prune`.

use std::path::PathBuf;

use cuda_build::ArchList;

use crate::cargo::Selection;
use crate::{files, ui};

/// Write a smaller copy of a program or library, with device code for some GPUs only or without line info
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:\n  cargo cuda prune --release --bin app --archs 90 -o app-h100\n  \
                        cargo cuda prune --release --bin app --strip-lines -o app-small\n  \
                        cargo cuda prune --file libkernels.a --archs 80,86 --keep-ptx -o libkernels-ampere.a")]
#[command(mut_arg("arch_lists", |arg| arg.long("build-archs")))]
pub struct Args {
    /// The GPUs whose code to keep, such as 86,90 or native; it does not change what is built
    #[arg(long, value_name = "LIST", required_unless_present = "strip_lines")]
    pub archs: Vec<ArchList>,
    /// Also keep PTX, for GPUs newer than these
    #[arg(long, requires = "archs")]
    pub keep_ptx: bool,
    /// Remove the line info and the paths in it; the machine code stays the same
    #[arg(long)]
    pub strip_lines: bool,
    /// Where to write the pruned copy
    #[arg(short, long, value_name = "PATH")]
    pub output: PathBuf,
    /// Prune this archive, object, rlib or fatbin, and build nothing
    #[arg(long, value_name = "PATH", conflicts_with = "Selection")]
    pub file: Option<PathBuf>,
    /// How to print the results
    #[arg(long, value_name = "FORMAT", default_value = "human")]
    pub message_format: ui::Format,
    #[command(flatten)]
    pub selection: Selection,
}

impl Args {
    pub fn outputs(&self) -> [files::Output<'_>; 1] {
        [("--output", Some(&self.output))]
    }
}
