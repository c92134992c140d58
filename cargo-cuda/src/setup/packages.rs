//! Which packages make up a toolkit, and the command that installs them.

use std::fmt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::failure::{Failure, Result};

/// A CUDA release, such as 13.2.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Release(pub u64, pub u64);

impl Release {
    /// `driver` is the CUDA version of the installed driver. Machine code runs on any driver of its major version.
    pub fn default_for(driver: Option<(u64, u64)>) -> Self {
        match driver {
            Some((..=12, _)) => Self(12, 9),
            _ => Self(13, 2),
        }
    }
}

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.0, self.1)
    }
}

impl FromStr for Release {
    type Err = String;

    fn from_str(text: &str) -> std::result::Result<Self, String> {
        let numbers =
            || text.split_once('.').and_then(|(major, minor)| Some(Self(major.parse().ok()?, minor.parse().ok()?)));
        numbers()
            .filter(|release| *release >= Self(12, 1))
            .ok_or_else(|| "give a release from 12.1 on, such as 13.2".into())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Source {
    /// conda-forge, through micromamba, mamba or conda
    Conda,
    /// NVIDIA's wheels, through pip (CUDA 13 and later)
    Wheels,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Part {
    /// Nsight Compute, with the nsys inside it, for `cargo cuda profile`
    #[value(alias = "ncu", alias = "nsys", alias = "nsight-compute")]
    Nsight,
    /// cuda-gdb, for `cargo cuda debug`
    #[value(alias = "cuda-gdb")]
    Gdb,
    /// The run-time compiler
    Nvrtc,
    /// cuBLAS
    Cublas,
    /// cuFFT
    Cufft,
    /// cuRAND
    Curand,
    /// cuBLAS, to link statically
    CublasStatic,
    /// cuFFT, to link statically
    CufftStatic,
    /// cuRAND, to link statically
    CurandStatic,
    /// The run-time compiler, to link statically
    NvrtcStatic,
}

impl Part {
    /// Its conda-forge packages, and its extra of NVIDIA's `cuda-toolkit` wheel if it has one.
    fn packages(self) -> (&'static str, Option<&'static str>) {
        match self {
            Self::Nsight => ("nsight-compute", None),
            Self::Gdb => ("cuda-gdb", None),
            Self::Nvrtc => ("cuda-nvrtc-dev", Some("nvrtc")),
            Self::Cublas => ("libcublas-dev", Some("cublas")),
            Self::Cufft => ("libcufft-dev", Some("cufft")),
            Self::Curand => ("libcurand-dev", Some("curand")),
            Self::CublasStatic => ("libcublas-static libcublas-dev", None),
            Self::CufftStatic => ("libcufft-static libcufft-dev", None),
            Self::CurandStatic => ("libcurand-static libcurand-dev", None),
            Self::NvrtcStatic => ("cuda-nvrtc-static cuda-nvrtc-dev", None),
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Conda { "conda" } else { "wheels" })
    }
}

fn first_program(names: &[&str]) -> Option<PathBuf> {
    names.iter().find_map(|name| which::which(name).ok())
}

fn conda() -> Option<PathBuf> {
    // An activated shell has these programs as functions, and their paths in variables.
    let exported = || ["MAMBA_EXE", "CONDA_EXE"].iter().find_map(|name| which::which(std::env::var_os(name)?).ok());
    first_program(&["micromamba", "mamba", "conda"]).or_else(exported)
}

impl Source {
    pub fn available() -> Self {
        if conda().is_some() { Self::Conda } else { Self::Wheels }
    }

    pub fn provider(self) -> &'static str {
        if self == Self::Conda { "conda-forge" } else { "NVIDIA's wheels" }
    }

    /// Installs `parts` in `folder`, and the compiler and tools too if the installation `is_new`.
    pub fn command(self, release: Release, is_new: bool, parts: &[Part], folder: &Path) -> Result<Command> {
        match self {
            Self::Conda => conda_command(release, is_new, parts, folder),
            Self::Wheels => pip_command(release, is_new, parts, folder),
        }
    }
}

const GET_CONDA: &str = "install micromamba, mamba or conda, and give `--from conda`";

fn conda_command(release: Release, is_new: bool, parts: &[Part], folder: &Path) -> Result<Command> {
    let mut command = Command::new(conda().ok_or_else(|| Failure::unavailable("no conda was found").help(GET_CONDA))?);
    command.args(if is_new { &["create"][..] } else { &["install", "--freeze-installed"] });
    command.args(["--yes", "--override-channels", "--channel", "conda-forge", "--prefix"]).arg(folder);
    command.arg(format!("cuda-version={release}"));
    if is_new {
        let core = "cuda-nvcc-tools cuda-nvcc-impl cuda-cudart-static cuda-cudart-dev cuda-driver-dev cuda-cuobjdump cuda-nvdisasm";
        command.args(core.split(' '));
        // NVTX's headers had no package of their own at first, and these two tools cannot always be had for 13.0.
        command.arg(if release < Release(12, 4) { "cuda-nvtx" } else { "cuda-nvtx-dev" });
        command.args(["cuda-nvprune", "cuda-sanitizer-api"].iter().filter(|_| release != Release(13, 0)));
    }
    command.args(parts.iter().flat_map(|part| part.packages().0.split(' ')));
    Ok(command)
}

fn pip_command(release: Release, is_new: bool, parts: &[Part], folder: &Path) -> Result<Command> {
    if release < Release(13, 0) {
        return Err(Failure::unavailable(format!("NVIDIA's wheels for CUDA {release} hold no nvcc")).help(GET_CONDA));
    }
    let mut extras =
        if is_new { vec!["nvcc", "nvvm", "crt", "cudart", "cccl", "nvtx", "sanitizer"] } else { Vec::new() };
    for part in parts {
        let (name, extra) = part.packages();
        extras.push(extra.ok_or_else(|| Failure::unavailable(format!("NVIDIA's wheels lack {name}")).help(GET_CONDA))?);
    }
    let python = first_program(&["python3", "python"]).ok_or_else(|| {
        Failure::unavailable("neither conda nor Python was found").help("install micromamba, or Python with pip")
    })?;
    let mut command = Command::new(python);
    command
        .args(["-m", "pip", "install", "--no-input", "--only-binary=:all:", "--progress-bar=off", "--target"])
        .arg(folder);
    // This package pins the parts of a release, whose own version numbers differ.
    command.arg(format!("cuda-toolkit[{}]=={release}.*", extras.join(",")));
    if is_new {
        // The disassemblers have wheels from 13.2 on, and read what earlier releases build.
        let release = release.max(Release(13, 2));
        command.args(["cuobjdump", "nvdisasm"].map(|tool| format!("nvidia-cuda-{tool}=={release}.*")));
    }
    Ok(command)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_release_suits_the_driver() {
        let defaults = [None, Some((12, 4)), Some((13, 0)), Some((14, 0))].map(Release::default_for);
        assert_eq!(defaults, [Release(13, 2), Release(12, 9), Release(13, 2), Release(13, 2)]);
    }
}
