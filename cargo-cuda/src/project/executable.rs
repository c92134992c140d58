//! Finding Cargo itself.

use std::process::Command;

use crate::failure::{Failure, Result};

/// The Cargo that started us, or the one on `PATH`.
pub fn command() -> Result<Command> {
    let program = std::env::var_os("CARGO").filter(|path| !path.is_empty()).map(Into::into);
    program.or_else(|| which::which("cargo").ok()).map(Command::new).ok_or_else(|| {
        Failure::unavailable("cargo was not found")
            .help("install Rust, or give a program that is already built with `--file`")
    })
}
