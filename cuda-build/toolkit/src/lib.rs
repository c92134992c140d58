//! Facts about CUDA, for build tools. Build scripts use the `cuda-build` crate, which is built on this one.
//!
//! | Question | Answer |
//! |---|---|
//! | What does `80,90a` mean, and where does its code run? | [`arch`] |
//! | Where are nvcc and the host compiler, and what can they do? | [`Toolkit`], [`Host`] |
//! | Where are NCCL, cuDNN and CUTLASS? | [`AddOn`] |
//! | Which GPUs does this machine have? | [`gpu`] |
//! | How many registers does a kernel use? | [`usage`], [`cubin`] |
//! | What is this symbol called in the source? | [`names`] |
//!
//! ```
//! use cuda_build_toolkit::arch::Arch;
//!
//! assert!(Arch::new(80).machine_code_runs_on(Arch::new(86)));
//! assert_eq!(cuda_build_toolkit::names::demangle("_Z4gemmIfEvPT_"), "gemm<float>");
//! ```

#[macro_use]
mod base;

pub mod arch;
pub mod cubin;
pub mod gpu;
pub mod names;
mod toolkit;
pub mod usage;

pub use base::env::Env;
pub use base::error::{Error, ErrorKind, FULL_DISK, Result, TOO_MUCH_CODE};
pub use base::{digest, files, flags, glob, order, process, record, shell, sync};
pub use toolkit::{
    AddOn, AddOnFolders, CACHES, Family, HOST_VARIABLES, Host, Layout, Managed, Memo, NoMemo, Platform, REAL_NVCC,
    TargetFolders, Toolkit, is_a_cache, is_cuda_library, named_host_compiler,
};
