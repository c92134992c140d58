//! What a build script asks for, as plain data.

mod bindings;
mod budget;
mod builder;
pub(crate) mod family;
mod file;
mod libraries;
mod sources;

use std::path::PathBuf;

pub use budget::Budget;
pub use builder::Build;
pub use file::FileOptions;
pub(crate) use sources::{Language, Source, Sources};

use cuda_build_toolkit::Error;

keywords! {
    /// How much debug information device code gets.
    pub enum DebugInfo {
        /// None, which gives the smallest code.
        None = "none",
        /// `-lineinfo` and host line tables. The code is optimised as without them.
        Lines = "lines",
        /// `-G` and `-g`, for cuda-gdb. Device code is not optimised, and is many times slower.
        Full = "full",
    }
}

keywords! {
    /// How much a build says of its kernels, as Cargo warnings.
    pub enum Report {
        /// Nothing. The compiler's warnings still show.
        Off = "off",
        /// About 20 lines at most, worst kernel first.
        Summary = "summary",
        /// A line for every kernel.
        Kernels = "kernels",
    }
}

keywords! {
    /// Which CUDA runtime a library is linked to.
    pub enum Cudart {
        /// `libcudart_static.a`: the program needs only the driver.
        Static = "static",
        /// `libcudart.so`.
        Shared = "shared",
        /// None, where another crate or the final link supplies it.
        None = "none",
    }
}

keywords! {
    /// When a program opens the driver and NVIDIA's shared libraries.
    pub enum Load {
        /// When it starts, which it cannot do without them.
        Start = "start",
        /// Each at its first call. Without it, the call returns an error. It is for Linux.
        Late = "late",
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Settings {
    pub(crate) sources: Sources,
    /// The options that a file can add to or replace.
    pub(crate) common: FileOptions,
    pub(crate) includes: Vec<PathBuf>,
    pub(crate) std: Option<String>,
    pub(crate) bindings: bool,
    pub(crate) bindings_copy: Option<PathBuf>,
    pub(crate) families: Vec<String>,
    pub(crate) constants: Vec<String>,
    /// Each a type of C++, and one of Rust.
    pub(crate) mapped_types: Vec<(String, String)>,
    pub(crate) rdc: bool,
    pub(crate) lto: bool,
    pub(crate) debug_info: Option<DebugInfo>,
    pub(crate) paths: Option<crate::Paths>,
    pub(crate) split_kernels: bool,
    pub(crate) fast_math: bool,
    pub(crate) max_registers: Option<u32>,
    pub(crate) per_thread_default_stream: bool,
    pub(crate) opt_level: Option<u32>,
    pub(crate) compress: Option<bool>,
    pub(crate) openmp: bool,
    pub(crate) host_flags: Vec<String>,
    pub(crate) ptxas_flags: Vec<String>,
    pub(crate) cudart: Option<Cudart>,
    pub(crate) libraries: Vec<String>,
    pub(crate) load: Option<Load>,
    pub(crate) cutlass: bool,
    pub(crate) rpath: bool,
    pub(crate) device_libraries: Vec<PathBuf>,
    pub(crate) exported_includes: Vec<PathBuf>,
    pub(crate) export_device_code: bool,
    pub(crate) imports: Vec<String>,
    pub(crate) report: Option<Report>,
    pub(crate) budgets: Vec<Budget>,
    pub(crate) toolkit_versions: Vec<Result<semver::VersionReq, Error>>,
}

impl Settings {
    /// Whether device code is compiled to be linked.
    pub(crate) fn relocatable(&self) -> bool {
        self.rdc || self.lto || self.export_device_code || !self.device_libraries.is_empty()
    }
}

/// The variable that asks for placeholders, if one does.
pub(crate) fn skipped_by(env: &cuda_build_toolkit::Env) -> Option<&'static str> {
    let is_set = |name: &&str| {
        env.text(name).is_some_and(|value| !["0", "false", "off"].contains(&value.trim().to_lowercase().as_str()))
    };
    ["DOCS_RS", "CUDA_BUILD_SKIP"].into_iter().find(is_set)
}
