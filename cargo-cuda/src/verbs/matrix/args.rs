//! The arguments of `cargo cuda matrix`.

use std::path::PathBuf;

use crate::cargo::Selection;
use crate::ui::Format;

/// Build one artifact for each set of architectures, with checksums and an index
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Examples:\n  cargo cuda matrix --release --archs 80 --archs 90 --archs 80,90 --out-dir dist\n  \
                        cargo cuda matrix --list\n  cargo cuda matrix --release --only hopper --out-dir dist"
)]
#[command(mut_arg("arch_lists", |arg| {
    arg.help("One entry's architectures; repeat it for each entry [default: the entries in Cargo.toml]")
}))]
pub struct Args {
    /// Where the artifacts go [default: cuda-matrix/dist in the target folder]
    #[arg(long, value_name = "DIR")]
    pub out_dir: Option<PathBuf>,
    /// Print the entries as a GitHub Actions matrix, and build nothing
    #[arg(long)]
    pub list: bool,
    /// Make each entry's folder a bundle, as `cargo cuda bundle` does
    #[arg(long)]
    pub bundle: bool,
    /// Build only this entry; may be repeated
    #[arg(long, value_name = "NAME")]
    pub only: Vec<String>,
    /// How to print the results
    #[arg(long, value_name = "FORMAT", default_value = "human")]
    pub message_format: Format,
    #[command(flatten)]
    pub selection: Selection,
}
