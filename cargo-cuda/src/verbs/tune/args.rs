//! The flags of `cargo cuda tune`.

use std::ffi::OsString;
use std::path::PathBuf;

use cuda_build_toolkit::files::Stamp;

use super::analysis::sweep::{Axis, Variant};
use super::recording::Shape;
use crate::cargo::Selection;
use crate::failure::Result;
use crate::ui::Format;

const EXAMPLES: &str = "\
Examples:
  cargo cuda tune --kernel matmul_tiled -- --size 1000
  cargo cuda tune --kernel matmul_tiled --watch --tolerance 1e-5 -- --size 1000
  cargo cuda tune --kernel matmul_tiled --sweep TILE=8,16,32 --block TILE,TILE --grid '1024/TILE,1024/TILE'";

/// Record one launch, and then see after each edit whether the kernel is faster and still right
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The kernel, where `*` and `?` are wildcards
    #[arg(long, value_name = "GLOB", default_value = "*")]
    pub kernel: String,
    /// Which of the matching launches to record, from 1 [default: the costliest]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub launch: Option<u32>,
    /// Record again, with the kernel as it is now
    #[arg(long)]
    pub record: bool,
    /// Try again on each save
    #[arg(long, conflicts_with = "file")]
    pub watch: bool,
    /// The share by which floating-point results may differ, such as 1e-5
    #[arg(long, value_name = "X", value_parser = tolerance)]
    pub tolerance: Option<f64>,
    /// Try these values of a macro; repeat it for every combination
    #[arg(long, value_name = "NAME=LIST", conflicts_with = "file")]
    pub sweep: Vec<Axis>,
    /// The launch's blocks, as up to three expressions of the swept names
    #[arg(long, value_name = "X,Y,Z")]
    grid: Option<String>,
    /// A block's threads, likewise
    #[arg(long, value_name = "X,Y,Z")]
    block: Option<String>,
    /// The bytes of dynamic shared memory, as an expression
    #[arg(long, value_name = "BYTES")]
    dynamic_shared: Option<String>,
    /// Replay a kernel of this program, which is already built
    #[arg(long, value_name = "PATH", conflicts_with = "Selection")]
    pub file: Option<PathBuf>,
    /// How to print the results
    #[arg(long, value_enum, value_name = "FORMAT", default_value_t)]
    pub message_format: Format,
    /// The program's own arguments
    #[arg(last = true)]
    pub args: Vec<OsString>,
    #[command(flatten)]
    selection: Selection,
}

fn tolerance(text: &str) -> std::result::Result<f64, &'static str> {
    text.trim().parse().ok().filter(|share| (0.0..1.0).contains(share)).ok_or("give a share below 1, such as 1e-5")
}

impl Args {
    /// Optimised, unless a profile is named.
    pub fn selection(&self) -> Selection {
        let mut selection = self.selection.clone();
        selection.compilation.release = selection.compilation.profile.is_none();
        selection
    }

    /// What tells one recording from another.
    pub fn name(&self) -> String {
        format!("{:?}", (&self.kernel, &self.file, &self.selection.packages, &self.selection.targets))
    }

    /// What a recording is made again for.
    pub fn made_for(&self) -> String {
        let Selection { features, arch_lists, compilation, .. } = &self.selection;
        format!(
            "{:?}",
            (&self.args, self.launch, features, arch_lists, &compilation.profile, self.file.as_deref().map(Stamp::of))
        )
    }

    pub fn shape(&self, variant: &Variant, recorded: Shape) -> Result<Shape> {
        let or =
            |flag, text: &Option<String>, own| text.as_ref().map_or(Ok(own), |text| variant.dimensions(flag, text));
        Ok(Shape {
            grid: or("--grid", &self.grid, recorded.grid)?,
            block: or("--block", &self.block, recorded.block)?,
            dynamic_shared: or("--dynamic-shared", &self.dynamic_shared, [recorded.dynamic_shared; 3])?[0],
        })
    }
}
