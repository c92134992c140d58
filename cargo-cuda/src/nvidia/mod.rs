//! One module for each of NVIDIA's tools: its arguments in, typed records out.

pub mod cuobjdump;
pub mod flags;
pub mod gdb;
pub mod launch;
pub mod libcuda;
pub mod ncu;
pub mod nsys;
pub mod nvdisasm;
pub mod profiled;
pub mod ptxas;
pub mod sanitizer;

use crate::failure::Failure;

/// The usual reason that a tool refuses an image which this program can read.
fn other_release(failure: Failure) -> Failure {
    if !failure.cures.is_empty() || crate::process::interrupted() {
        return failure;
    }
    failure.help("if another CUDA release made this code, set CUDA_PATH to that release")
}
