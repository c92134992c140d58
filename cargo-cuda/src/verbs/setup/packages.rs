//! Which packages make up a toolkit, and the commands that install them.

use std::fmt;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::failure::{Failure, Result};
use crate::project::{Part, Release};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Source {
    /// conda-forge, through micromamba, mamba or conda
    Conda,
    /// NVIDIA's wheels, through pip (CUDA 13 and later)
    Wheels,
}

/// Where NVIDIA's wheels have a part.
enum Wheel {
    /// An extra of the `cuda-toolkit` wheel.
    Extra(&'static str),
    /// A wheel for each major release of CUDA, whose number ends its name.
    ForMajor(&'static str),
    /// A wheel for all releases.
    Common(&'static str),
    Missing,
}

/// A part's conda-forge packages, and its wheel.
fn packages(part: Part) -> (&'static str, Wheel) {
    match part {
        Part::Nsight => ("nsight-compute", Wheel::Missing),
        Part::Gdb => ("cuda-gdb", Wheel::Missing),
        Part::Nvrtc => ("cuda-nvrtc-dev", Wheel::Extra("nvrtc")),
        Part::Cublas => ("libcublas-dev", Wheel::Extra("cublas")),
        Part::Cufft => ("libcufft-dev", Wheel::Extra("cufft")),
        Part::Curand => ("libcurand-dev", Wheel::Extra("curand")),
        Part::Cusparse => ("libcusparse-dev", Wheel::Extra("cusparse")),
        Part::Cusolver => ("libcusolver-dev", Wheel::Extra("cusolver")),
        Part::Cudnn => ("cudnn", Wheel::ForMajor("nvidia-cudnn-cu")),
        Part::Nccl => ("nccl", Wheel::ForMajor("nvidia-nccl-cu")),
        Part::Cutlass => ("cutlass", Wheel::Common("nvidia-cutlass")),
        Part::CublasStatic => ("libcublas-static libcublas-dev", Wheel::Missing),
        Part::CufftStatic => ("libcufft-static libcufft-dev", Wheel::Missing),
        Part::CurandStatic => ("libcurand-static libcurand-dev", Wheel::Missing),
        Part::CusparseStatic => ("libcusparse-static libcusparse-dev", Wheel::Missing),
        Part::CusolverStatic => ("libcusolver-static libcusolver-dev", Wheel::Missing),
        Part::NvrtcStatic => ("cuda-nvrtc-static cuda-nvrtc-dev", Wheel::Missing),
    }
}

/// The other parts whose headers `part` includes, or whose libraries it loads.
pub fn needs(part: Part) -> &'static [Part] {
    match part {
        Part::Cusolver => &[Part::Cublas, Part::Cusparse],
        Part::CusolverStatic => &[Part::CublasStatic, Part::CusparseStatic],
        Part::Cudnn => &[Part::Cublas, Part::Nvrtc],
        _ => &[],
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
    pub fn commands(self, release: Release, is_new: bool, parts: &[Part], folder: &Path) -> Result<Vec<Command>> {
        match self {
            Self::Conda => Ok(vec![conda_command(release, is_new, parts, folder)?]),
            Self::Wheels => pip_commands(release, is_new, parts, folder),
        }
    }
}

const GET_CONDA: &str = "install micromamba, mamba or conda, and give `--from conda`";

fn conda_command(release: Release, is_new: bool, parts: &[Part], folder: &Path) -> Result<Command> {
    let mut command = Command::new(conda().ok_or_else(|| Failure::unavailable("no conda was found").help(GET_CONDA))?);
    command.arg(if is_new { "create" } else { "install" });
    command.args(["--yes", "--override-channels", "--channel", "conda-forge", "--prefix"]).arg(folder);
    command.arg(format!("cuda-version={release}"));
    if is_new {
        let core = "cuda-nvcc-tools cuda-nvcc-impl cuda-cudart-static cuda-cudart-dev cuda-driver-dev cuda-cuobjdump cuda-nvdisasm";
        command.args(core.split(' '));
        // NVTX's headers had no package of their own at first, and these two tools cannot always be had for 13.0.
        command.arg(if release < Release(12, 4) { "cuda-nvtx" } else { "cuda-nvtx-dev" });
        command.args(["cuda-nvprune", "cuda-sanitizer-api"].iter().filter(|_| release != Release(13, 0)));
    }
    command.args(parts.iter().flat_map(|&part| packages(part).0.split(' ')));
    Ok(command)
}

fn pip_commands(release: Release, is_new: bool, parts: &[Part], folder: &Path) -> Result<Vec<Command>> {
    if release < Release(13, 0) {
        return Err(Failure::unavailable(format!("NVIDIA's wheels for CUDA {release} hold no nvcc")).help(GET_CONDA));
    }
    let mut extras =
        if is_new { vec!["nvcc", "nvvm", "crt", "cudart", "cccl", "nvtx", "sanitizer"] } else { Vec::new() };
    let mut add_ons = Vec::new();
    for &part in parts {
        match packages(part) {
            (_, Wheel::Extra(extra)) => extras.push(extra),
            (_, Wheel::ForMajor(name)) => add_ons.push(format!("{name}{}", release.0)),
            (_, Wheel::Common(name)) => add_ons.push(name.to_owned()),
            (name, Wheel::Missing) => {
                return Err(Failure::unavailable(format!("NVIDIA's wheels lack {name}")).help(GET_CONDA));
            }
        }
    }
    let python = first_program(&["python3", "python"]).ok_or_else(|| {
        Failure::unavailable("neither conda nor Python was found").help("install micromamba, or Python with pip")
    })?;
    let pip = |arguments: Vec<String>| {
        let mut command = Command::new(&python);
        command.args(["-m", "pip", "install", "--no-input", "--only-binary=:all:", "--progress-bar=off", "--target"]);
        command.arg(folder).args(arguments);
        // pip refuses these settings beside `--target`. A variable outranks its files of configuration.
        command.envs([("PIP_USER", "no"), ("PIP_REQUIRE_VIRTUALENV", "no")]).env_remove("PIP_PREFIX");
        command
    };
    // This package pins the parts of a release, whose own version numbers differ.
    let mut toolkit = vec![format!("cuda-toolkit[{}]=={release}.*", extras.join(","))];
    if is_new {
        // The disassemblers have wheels from 13.2 on, and read what earlier releases build.
        let release = release.max(Release(13, 2));
        toolkit.extend(["cuobjdump", "nvdisasm"].map(|tool| format!("nvidia-cuda-{tool}=={release}.*")));
    }
    let mut commands = Vec::from_iter((!extras.is_empty()).then(|| pip(toolkit)));
    // The add-ons' own dependencies are another release's cuBLAS, and Python's libraries.
    commands.extend((!add_ons.is_empty()).then(|| pip([vec!["--no-deps".into()], add_ons].concat())));
    Ok(commands)
}
