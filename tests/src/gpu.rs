//! The parts of tests that need a GPU.
//!
//! Such a test has `#[cfg_attr(not(gpu), ignore = "needs a GPU")]`. A test that builds a program and then runs it is
//! two tests with one body: one gives the body [`export_for_gpu`], and the other [`passes_on_gpu`].

use std::path::{Path, PathBuf};
use std::process::Command;

use cuda_build::Arch;

use crate::Run;

/// What to do with a program that checks its own results on a GPU. It takes a name for the program, and its path.
pub type GpuStep = fn(&str, &Path);

/// This machine's GPU of the lowest compute capability.
pub fn local_gpu() -> Option<Arch> {
    cuda_build_toolkit::gpu::local_gpus(None).first().copied()
}

/// [`local_gpu`], for a test that cannot pass without one.
#[track_caller]
pub fn require_gpu() -> Arch {
    local_gpu().expect("this test needs a GPU")
}

/// Copies the program to the folder that `CUDA_TESTS_EXPORT` names, for a machine that has a GPU but no Rust.
pub fn export_for_gpu(name: &str, program: &Path) {
    if let Some(folder) = std::env::var_os("CUDA_TESTS_EXPORT").map(PathBuf::from) {
        std::fs::create_dir_all(&folder).unwrap();
        Command::new("strip").arg(program).arg("-o").arg(folder.join(name)).ok();
    }
}

/// Runs the program, which must succeed.
pub fn passes_on_gpu(name: &str, program: &Path) {
    require_gpu();
    let ran = Command::new(program).run();
    assert_eq!(ran.code, Some(0), "{name}\n{}", ran.all());
}

/// Puts a `libcuda.so.1` in `folder` that says that there is a GPU.
pub fn stand_in_driver(folder: &Path) {
    std::fs::write(folder.join("driver.c"), "int cuInit(unsigned flags) { return flags; }\n").unwrap();
    Command::new("cc").current_dir(folder).args(["-shared", "-fPIC", "driver.c", "-o", "libcuda.so.1"]).ok();
}
