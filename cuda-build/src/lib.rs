//! Compile CUDA from `build.rs`.
#![allow(dead_code, unused_imports)]

#[macro_use]
mod base;

mod arch;
mod cache;
mod figures;
mod manifest;
mod progress;
mod toolkit;

pub use arch::{Arch, ArchList, Archs, IntoArchList, Target, Variant};
pub use base::error::{Error, ErrorKind};
pub use figures::Kernel;
pub use toolkit::{Layout, Toolkit};

/// What `cargo-cuda` shares with this crate. It changes without notice: the two are released together.
#[doc(hidden)]
pub mod internal {
    pub use crate::arch::local_gpus;
    pub use crate::base::env::Env;
    pub use crate::base::glob::glob_matches;
    pub use crate::cache::{Cache, Kind, Stats, Usage};
    pub use crate::figures::{demangle, kernel_matches, parse_ptxas, signature};
    pub use crate::manifest::{BuildRecord, Manifest, Outcome, Product, SourceRecord, StepRecord, ToolkitRecord};
    pub use crate::progress::{PROGRESS_VARIABLE, Progress};
    pub use crate::toolkit::Managed;
}
