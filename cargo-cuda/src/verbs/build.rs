//! `cargo cuda build`

use crate::cargo::{self, Selection};
use crate::failure::{Exit, Result};

/// Build, with live progress and every kernel's resources
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
}

pub fn run(args: &Args) -> Result<Exit> {
    cargo::build(&args.selection)?;
    Ok(Exit::Clean)
}
