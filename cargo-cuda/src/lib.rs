//! The `cargo cuda` subcommand. Its interface is the command line; this library has no other.

#[macro_use]
mod ui;

mod analysis;
mod binary;
mod cargo;
mod cli;
mod driver;
mod failure;
mod files;
mod gpus;
mod install;
mod kernels;
mod nvidia;
mod parallel;
mod process;
mod render;
#[cfg(test)]
mod seeded;
mod source;
mod stored;
mod subject;
mod supervise;
mod tools;
mod verbs;
mod words;

/// Runs the command line of this process.
#[doc(hidden)]
pub fn main() -> std::process::ExitCode {
    let exit = cli::run().unwrap_or_else(|failure| {
        ui::failure(&failure);
        failure.exit
    });
    (exit as u8).into()
}
