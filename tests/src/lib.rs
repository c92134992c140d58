//! What the end-to-end tests and the benchmark share: real toolkits, scratch crates, and running programs.

mod browser;
pub mod faults;
mod gpu;
mod headers;
mod inspect;
pub mod kernels;
mod limits;
mod locale;
mod programs;
mod project;
pub mod recordings;
mod run;
mod sccache;
pub mod script;
mod seed;
pub mod servers;
pub mod third_party;
mod toolkits;
mod workflow;

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

pub use browser::in_browser;
pub use gpu::{GpuStep, export_for_gpu, local_gpu, passes_on_gpu, require_gpu, stand_in_driver};
pub use headers::Headers;
pub use inspect::{processes_of, ptx_entries, ran, shell_script, signal, wait_until, with_outcome};
pub use limits::require_space;
pub use locale::german_locale;
pub use programs::{conda_package, debian_program, libdw_path, nsight, path_with, program};
pub use project::Project;
pub use run::{Ran, Run};
pub use sccache::Sccache;
pub use script::{Answer, Call, FileOption, Limit, Script, Spec};
pub use seed::seed_target_folder;
pub use toolkits::{Cuda, aarch64_runtime, toolkits_home};
pub use workflow::actionlint;

/// The root of the repository.
pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("the tests are in a folder of the repository")
}

/// The folder of the profile that the tests were built in, such as `target/debug`.
fn profile_dir() -> PathBuf {
    let executable = std::env::current_exe().unwrap();
    let folder = executable.ancestors().find(|folder| folder.join("cargo-cuda-under-test").is_file());
    folder.expect("Cargo builds cargo-cuda-under-test with the tests").to_owned()
}

/// A folder for the tests that lasts from one run to the next.
pub fn lasting_dir(name: &str) -> PathBuf {
    let folder = limits::lasting_root().join(name);
    fs::create_dir_all(&folder).unwrap();
    folder
}

/// Waits for other tests, in this process or another, that hold the lock at `path`.
#[must_use]
pub fn lock(path: &Path) -> File {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    let file = File::create(path).unwrap();
    file.lock().unwrap();
    file
}

/// The `cargo-cuda` program.
pub fn cargo_cuda_path() -> PathBuf {
    profile_dir().join("cargo-cuda-under-test")
}

/// `program`, without any of this machine's settings for CUDA or of the Cargo that runs the tests.
pub fn clean_command(program: impl AsRef<std::ffi::OsStr>) -> Command {
    let mut command = Command::new(program);
    let prefixes = [
        "CUDA_",
        "CUDAARCHS",
        "NVCC",
        "TORCH_CUDA",
        "CARGO_CUDA_",
        "CARGO_PKG_",
        "CARGO_MANIFEST_",
        "CARGO_TERM_",
        "AWS_",
    ];
    let names =
        ["CONDA_PREFIX", "VIRTUAL_ENV", "DOCS_RS", "RUSTC_WRAPPER", "CARGO_TARGET_DIR", "OUT_DIR", "LD_LIBRARY_PATH"];
    let names = [&names[..], &["NCCL_ROOT", "CUDNN_ROOT", "CUTLASS_ROOT"]].concat();
    for name in std::env::vars_os().filter_map(|(name, _)| name.into_string().ok()) {
        if (prefixes.iter().any(|prefix| name.starts_with(prefix)) && name != "CUDA_VISIBLE_DEVICES")
            || names.contains(&&*name)
        {
            command.env_remove(name);
        }
    }
    command.env("CARGO_CUDA_HOME", lasting_dir("no-toolkits")).env("CUDA_BUILD_CACHE", lasting_dir("cache"));
    // For the tests of `setup`, which install one toolkit on every run.
    command.env("CONDA_PKGS_DIRS", toolkits_home().join("downloads/kept"));
    command
}

/// `cargo cuda`, with no toolkit set.
pub fn cargo_cuda() -> Command {
    let mut command = clean_command(cargo_cuda_path());
    command.arg("cuda");
    command
}
