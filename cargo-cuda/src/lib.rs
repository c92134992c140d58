//! The `cargo cuda` subcommand. Its interface is the command line; this library has no other.
//!
//! Each verb has a folder in `verbs`. The other folders are shared, and never import a verb.

#[macro_use]
mod ui;
mod cargo;
mod cli;
mod device_code;
mod diagnostics;
mod failure;
mod files;
mod freshness;
mod help;
mod hooks;
mod launcher;
mod nvidia;
mod process;
mod project;
mod remote;
mod shipping;
mod source;
#[cfg(test)]
mod testing;
mod verbs;

/// Runs the command line of this process.
#[doc(hidden)]
pub fn main() -> std::process::ExitCode {
    if let Some(code) = remote::serve() {
        return code.into();
    }
    if let Some(nvcc) = launcher::nvcc::real_nvcc() {
        return launcher::nvcc::main(&nvcc);
    }
    process::tree::set_children_end_with_us(true);
    let exit = cli::run().unwrap_or_else(|failure| {
        ui::failure(&failure);
        failure.exit
    });
    // A build that ended by itself may have left a server, such as sccache's, that is meant to stay.
    process::tree::set_children_end_with_us(process::interrupted());
    (exit as u8).into()
}
