//! What a project or a user can ask to have installed: a release, and its optional parts.

use std::fmt;
use std::str::FromStr;

use clap::ValueEnum;
use cuda_build::Toolkit;
use cuda_build_toolkit::{AddOn, Env};
use serde::{Deserialize, Serialize};

/// A CUDA release, such as 13.2.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Release(pub u64, pub u64);

impl Release {
    /// The oldest that `cargo cuda setup` installs.
    pub const OLDEST: Self = Self(12, 1);
    /// The last release for Maxwell, Pascal and Volta.
    pub const LAST_OF_12: Self = Self(12, 9);
    pub const NEWEST: Self = Self(13, 2);

    pub fn of(toolkit: &Toolkit) -> Self {
        Self(toolkit.version().major, toolkit.version().minor)
    }
}

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.0, self.1)
    }
}

impl FromStr for Release {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let numbers = || match text.split_once('.') {
            Some((major, minor)) => Some(Self(major.parse().ok()?, minor.parse().ok()?)),
            None => [Self::LAST_OF_12, Self::NEWEST].into_iter().find(|release| text.parse() == Ok(release.0)),
        };
        numbers()
            .filter(|release| *release >= Self::OLDEST)
            .ok_or_else(|| "give a release from 12.1 on, such as 13.2 or 13".into())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Part {
    /// Nsight Compute, with the nsys inside it, for `cargo cuda profile`
    #[value(alias = "ncu", alias = "nsys", alias = "nsight-compute")]
    Nsight,
    /// cuda-gdb, for `cargo cuda debug`
    #[value(alias = "cuda-gdb")]
    Gdb,
    /// CUPTI, for `cargo cuda tune`
    Cupti,
    /// The run-time compiler
    Nvrtc,
    /// cuBLAS
    Cublas,
    /// cuFFT
    Cufft,
    /// cuRAND
    Curand,
    /// cuSPARSE
    Cusparse,
    /// cuSOLVER, with cuBLAS and cuSPARSE
    Cusolver,
    /// cuDNN, with cuBLAS and the run-time compiler
    Cudnn,
    /// NCCL
    Nccl,
    /// CUTLASS's headers
    Cutlass,
    /// cuBLAS, to link statically
    CublasStatic,
    /// cuFFT, to link statically
    CufftStatic,
    /// cuRAND, to link statically
    CurandStatic,
    /// cuSPARSE, to link statically
    CusparseStatic,
    /// cuSOLVER, to link statically
    CusolverStatic,
    /// The run-time compiler, to link statically
    NvrtcStatic,
}

impl fmt::Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_possible_value().map_or(Ok(()), |value| f.write_str(value.get_name()))
    }
}

impl Part {
    /// The part that has the library or header of this name, such as `cublasLt_static` or `curand_kernel.h`.
    pub fn with_file(name: &str) -> Option<Self> {
        let has = |part: &Self| {
            let text = part.to_string();
            let stem = text.trim_end_matches("-static");
            name.starts_with(stem) && (stem == text || name.ends_with("_static"))
        };
        Self::value_variants().iter().copied().filter(|part| ![Self::Nsight, Self::Gdb].contains(part)).rfind(has)
    }

    /// Whether it also serves toolkits other than the one that it was installed with.
    pub fn is_add_on(self) -> bool {
        matches!(self, Self::Cudnn | Self::Nccl | Self::Cutlass)
    }

    /// Whether a build with `toolkit` finds this part, however the two were installed.
    pub fn is_in(self, toolkit: &Toolkit, env: &Env) -> bool {
        let header = |name: &str| toolkit.include_dirs().iter().any(|folder| folder.join(name).is_file());
        let add_on = |add_on: AddOn| add_on.find(toolkit, toolkit.lib_dirs(), std::env::consts::ARCH, env).is_ok();
        match self {
            Self::Nsight => toolkit.tool("ncu").is_some(),
            Self::Cupti => header("cupti.h") || toolkit.root().join("extras/CUPTI").exists(),
            Self::Gdb => toolkit.tool("cuda-gdb").is_some(),
            Self::Nvrtc | Self::Cublas | Self::Cufft | Self::Curand | Self::Cusparse => header(&format!("{self}.h")),
            Self::Cusolver => header("cusolverDn.h"),
            Self::Cudnn => add_on(AddOn::CUDNN),
            Self::Nccl => add_on(AddOn::NCCL),
            Self::Cutlass => add_on(AddOn::CUTLASS),
            Self::CublasStatic
            | Self::CufftStatic
            | Self::CurandStatic
            | Self::CusparseStatic
            | Self::CusolverStatic
            | Self::NvrtcStatic => {
                let file = format!("lib{self}.a").replace('-', "_");
                toolkit.lib_dirs().iter().any(|folder| folder.join(&file).is_file())
            }
        }
    }
}

/// Such as " with cublas, nccl", to follow a release. Empty for no parts.
pub fn with_parts(parts: &[Part]) -> String {
    let names: Vec<String> = parts.iter().map(Part::to_string).collect();
    if names.is_empty() { String::new() } else { format!(" with {}", names.join(", ")) }
}
