//! The launcher: this program as nvcc, in front of build scripts that do not use cuda-build.
//!
//! Before a build, [`detect`] says whether any script needs it, and [`Launcher`] puts it in Cargo's environment.
//! During the build, [`nvcc`] serves each call and leaves a record in the script's `OUT_DIR`. Afterwards,
//! [`outputs`] says what the script made, and whether that covers the architectures asked for.

mod change;
pub mod detect;
mod environment;
pub mod fronts;
pub mod log;
pub mod nvcc;
pub mod outputs;
pub mod placeholders;
pub mod record;
mod switch;
mod tree;
mod windows;

pub use change::Change;
pub use environment::{Launcher, ROOT_VARIABLE, archs_origin};
pub use switch::{SWITCH_VARIABLE, Switch};
pub use tree::is_cudas;
