//! The `cargo cuda` subcommand. Its interface is the command line; this library has no other.
//!
//! Each feature has one folder, with its arguments, tool driver, analysis and rendering. The shared folders never
//! import a feature, and no two modules import each other. The tests in `testing/imports.rs` check both rules.

// Shared.
#[macro_use]
mod ui;

mod binary;
mod cargo;
mod device_code;
mod diagnostics;
mod failure;
mod files;
mod freshness;
mod launcher;
mod nvidia;
mod process;
mod project;
mod source;
#[cfg(test)]
mod testing;

// Features.
mod build;
mod cache;
mod check;
mod debug;
mod doctor;
mod env;
mod matrix;
mod new;
mod objdump;
mod profile;
mod prune;
mod report;
mod run;
mod sanitize;
mod setup;

mod cli;

/// Runs the command line of this process.
#[doc(hidden)]
pub fn main() -> std::process::ExitCode {
    if let Some(nvcc) = launcher::stand_in::real_nvcc() {
        return launcher::stand_in::main(&nvcc);
    }
    let exit = cli::run().unwrap_or_else(|failure| {
        ui::failure(&failure);
        failure.exit
    });
    (exit as u8).into()
}
