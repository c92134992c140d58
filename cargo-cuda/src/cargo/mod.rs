//! Everything that talks to Cargo. Cargo selects and builds; we read what it says it made.

mod build;
mod editors;
mod keepsake;
pub mod libtest;
mod link_line;
mod live;
mod products;
mod relink;
pub mod runner;
mod runner_config;
mod selection;

use std::process::Command;

pub use build::{Artifact, Built, build, run_build};
pub use editors::gather_compile_commands;
pub use products::{Product, ProductKind, files};
pub use relink::Relink;
pub use selection::Selection;

use crate::failure::{Failure, Result};

/// The Cargo that started us, or the one on `PATH`.
pub fn command() -> Result<Command> {
    let program = std::env::var_os("CARGO").filter(|path| !path.is_empty()).map(Into::into);
    program.or_else(|| which::which("cargo").ok()).map(Command::new).ok_or_else(|| {
        Failure::unavailable("cargo was not found")
            .help("install Rust, or give a program that is already built with `--file`")
    })
}
