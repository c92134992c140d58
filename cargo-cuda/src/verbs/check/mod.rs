//! `cargo cuda check`

mod rust_project;

use crate::cargo::{self, CargoFlags};
use crate::failure::{Exit, Result};

/// Find errors in Rust and CUDA sources, as `cargo check` does, without generating device code
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:\n  cargo cuda check\n  \
                        cargo cuda check --workspace --all-targets --message-format json    # for an editor")]
pub struct Args {
    #[command(flatten)]
    cargo: CargoFlags,
}

pub fn run(args: &Args) -> Result<Exit> {
    let mut selection = args.cargo.selection()?;
    let metadata = selection.metadata()?;
    selection.make_check(false)?;
    selection.compilation.target_dir.iter().try_for_each(|folder| rust_project::write(&metadata, folder))?;
    cargo::run_build("check", &selection, |_| {})?;
    Ok(Exit::Clean)
}
