//! Facts about CUDA, for build tools. Build scripts use the `cuda-build` crate, which is built on this one.
//!
//! | Question | Answer |
//! |---|---|
//! | What does `80,90a` mean, and where does its code run? | [`arch`] |
//! | Where are nvcc and the host compiler, and what can they do? | [`Toolkit`], [`Host`] |
//! | Where are NCCL, cuDNN and CUTLASS? | [`AddOn`] |
//! | How does a program start without NVIDIA's libraries? | [`late`] |
//! | Which GPUs does this machine have? | [`gpu`] |
//!
//! ```
//! use cuda_build_toolkit::arch::Arch;
//!
//! assert!(Arch::new(80).machine_code_runs_on(Arch::new(86)));
//! ```

#[macro_use]
extern crate cuda_build_formats;

mod base;

pub mod arch;
pub mod gpu;
pub mod late;
mod toolkit;

pub use base::env::Env;
pub use base::{digest, files, process, sync};
pub use cuda_build_formats::{Error, ErrorKind, FULL_DISK, Result, TOO_MUCH_CODE};
pub use toolkit::{
    AddOn, AddOnFolders, CACHES, Family, HOST_VARIABLES, Host, Layout, Managed, Memo, NoMemo, Platform, REAL_NVCC,
    ROOT_VARIABLES, TargetFolders, Toolkit, is_a_cache, is_cuda_library, make_driver_stub, named_host_compiler,
    toolset,
};
