//! Compile CUDA from `build.rs`.
//!
//! ```no_run
//! cuda_build::Build::new().dir("cuda").compile("kernels");
//! ```
//!
//! That is a whole build script. It finds the toolkit, picks the architectures, compiles in parallel under
//! Cargo's job limit, makes and links a static library, watches every header, and reports each kernel's
//! registers, shared memory and spills as Cargo warnings. What it compiles is cached for every profile,
//! target folder and crate.
//!
//! Start at [`Build`]. The user of a crate steers it through the environment:
//!
//! | Variable | Effect |
//! |---|---|
//! | `CUDA_ARCHS` | the architectures, such as `80,90a` or `native`; the default is this machine's GPUs, or `all-major` |
//! | `CUDA_PATH`, `NVCC`, `NVCC_CCBIN` | the toolkit and the host compiler |
//! | `CUDA_BUILD_REPORT`, `CUDA_BUILD_DEBUG`, `CUDA_BUILD_LOAD` | override [`Build::report`], [`Build::debug_info`] and [`Build::load`] |
//! | `CUDA_BUILD_JOBS` | a cap below Cargo's `-j` |
//! | `CUDA_BUILD_CACHE` | the cache's folder, or `off` |
//! | `CUDA_BUILD_SKIP` | placeholders, so that `cargo check` passes without a toolkit |
//!
//! The repository's `docs` folder has the full manual.

#[macro_use]
extern crate cuda_build_formats;

#[cfg(feature = "bindings")]
mod bindings;
#[doc(hidden)]
pub mod calls;
mod cargo;
#[doc(hidden)]
pub mod check;
mod cpp;
mod directive;
mod engine;
mod link;
mod link_folder;
#[doc(hidden)]
pub mod lock;
pub mod manifest;
#[doc(hidden)]
pub mod pins;
mod pipeline;
mod plan;
pub mod progress;
mod report;
mod settings;
mod toolkit;
mod tools;
mod watch;
mod workspace;

pub use cuda_build_engine::Paths;
pub use cuda_build_formats::usage::Kernel;
pub use cuda_build_toolkit::arch::{Arch, ArchList, Archs, IntoArchList, Target, Variant};
pub use cuda_build_toolkit::{Error, ErrorKind, Layout};
pub use pipeline::{Output, local_gpus};
#[doc(hidden)]
pub use report::kernel_lines;
pub use settings::{Budget, Build, Cudart, DebugInfo, FileOptions, Load, Report};
pub use toolkit::Toolkit;
#[doc(hidden)]
pub use workspace::cargos_folders;

/// The folder that this crate was compiled in, from which `cargo cuda new` tells where it came from.
#[doc(hidden)]
pub const SOURCE_DIR: &str = env!("CARGO_MANIFEST_DIR");
