//! Which packages make up a toolkit, and the commands that install them.

use std::collections::BTreeSet;
use std::fmt;
use std::path::{Path, PathBuf};
use std::process::Command;

use cuda_build::lock::Package;
use cuda_build_toolkit::files::children;
use serde_json::Value;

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
///
/// What is installed never changes, since a lock may count on it. conda's cuBLAS brings NVRTC's library, so NVRTC's
/// headers come with it: a channel may have none that fit that library later.
fn packages(part: Part) -> (&'static str, Wheel) {
    match part {
        Part::Nsight => ("nsight-compute", Wheel::Missing),
        Part::Gdb => ("cuda-gdb", Wheel::Missing),
        Part::Cupti => ("cuda-cupti-dev", Wheel::Extra("cupti")),
        Part::Nvrtc => ("cuda-nvrtc-dev", Wheel::Extra("nvrtc")),
        Part::Cublas => ("libcublas-dev cuda-nvrtc-dev", Wheel::Extra("cublas")),
        Part::Cufft => ("libcufft-dev", Wheel::Extra("cufft")),
        Part::Curand => ("libcurand-dev", Wheel::Extra("curand")),
        Part::Cusparse => ("libcusparse-dev", Wheel::Extra("cusparse")),
        Part::Cusolver => ("libcusolver-dev", Wheel::Extra("cusolver")),
        Part::Cudnn => ("cudnn", Wheel::ForMajor("nvidia-cudnn-cu")),
        Part::Nccl => ("nccl", Wheel::ForMajor("nvidia-nccl-cu")),
        Part::Cutlass => ("cutlass", Wheel::Common("nvidia-cutlass")),
        Part::CublasStatic => ("libcublas-static libcublas-dev cuda-nvrtc-dev", Wheel::Missing),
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

    pub fn is_available(self) -> bool {
        self == Self::Wheels || conda().is_some()
    }

    pub fn provider(self) -> &'static str {
        if self == Self::Conda { "conda-forge" } else { "NVIDIA's wheels" }
    }

    /// Installs `parts`, and the compiler and tools too if the installation is new. It is to have the `exact` packages,
    /// which if there are any include those.
    pub fn commands(
        self,
        release: Release,
        parts: &[Part],
        exact: &BTreeSet<Package>,
        place: &Place<'_>,
    ) -> Result<Vec<Command>> {
        // They come from a file, and must not be taken for options or addresses.
        let is_plain = |word: &&String| {
            word.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
                && word.chars().all(|c| c.is_ascii_alphanumeric() || "._-+!".contains(c))
        };
        if let Some(word) =
            exact.iter().flat_map(|it| [&it.name, &it.version, &it.build, &it.sha256]).find(|word| !is_plain(word))
        {
            return Err(Failure::bad_input(format!("{word:?} in cuda.lock is not part of a package's name"))
                .help("run `cargo cuda setup --update`"));
        }
        match self {
            Self::Conda => Ok(vec![conda_command(release, parts, exact, place)?]),
            Self::Wheels => pip_commands(release, parts, exact, place),
        }
    }

    /// Of conda all packages, and of the wheels those of the last command.
    pub fn installed(self, place: &Place<'_>) -> Vec<Package> {
        let read = |path: &PathBuf| std::fs::read(path).unwrap_or_default();
        if self == Self::Conda {
            return children(&place.folder.join("conda-meta"))
                .iter()
                .filter_map(|path| serde_json::from_slice(&read(path)).ok())
                .collect();
        }
        let report: Value = serde_json::from_slice(&read(&place.work.join(REPORT))).unwrap_or_default();
        let package = |item: &Value| {
            let text = |pointer| item.pointer(pointer).and_then(Value::as_str).map(str::to_owned);
            let file = text("/download_info/url")?.rsplit('/').next()?.strip_suffix(".whl")?.to_owned();
            let sha256 = text("/download_info/archive_info/hash")?.strip_prefix("sha256=")?.to_owned();
            Some(Package {
                name: text("/metadata/name")?,
                version: text("/metadata/version")?,
                build: file.splitn(3, '-').nth(2)?.to_owned(),
                sha256,
            })
        };
        report["install"].as_array().into_iter().flatten().map(package).collect::<Option<_>>().unwrap_or_default()
    }
}

/// Where an installer works.
pub struct Place<'a> {
    pub folder: &'a Path,
    /// For its own files.
    pub work: &'a Path,
    pub is_new: bool,
}

/// On Windows `python3` opens the Microsoft Store.
const PYTHONS: [&str; 2] = if cfg!(windows) { ["py", "python"] } else { ["python3", "python"] };
const REPORT: &str = "report.json";
const GET_CONDA: &str = "install micromamba, mamba or conda, and give `--from conda`";

fn conda_command(release: Release, parts: &[Part], exact: &BTreeSet<Package>, place: &Place<'_>) -> Result<Command> {
    let Place { folder, is_new, .. } = *place;
    let mut command = Command::new(conda().ok_or_else(|| Failure::unavailable("no conda was found").help(GET_CONDA))?);
    command.arg(if is_new { "create" } else { "install" });
    command.args(["--yes", "--override-channels", "--channel", "conda-forge", "--prefix"]).arg(folder);
    command.arg(format!("cuda-version={release}"));
    command.args(exact.iter().map(|it| format!("{}={}={}", it.name, it.version, it.build)));
    if is_new && exact.is_empty() {
        let core = "cuda-nvcc-tools cuda-nvcc-impl cuda-cudart-static cuda-cudart-dev cuda-cuobjdump cuda-nvdisasm";
        command.args(core.split(' ')).args(cfg!(unix).then_some("cuda-driver-dev"));
        // NVTX's headers had no package of their own at first, and these two tools cannot always be had for 13.0.
        command.arg(if release < Release(12, 4) { "cuda-nvtx" } else { "cuda-nvtx-dev" });
        command.args(["cuda-nvprune", "cuda-sanitizer-api"].iter().filter(|_| release != Release(13, 0)));
    }
    command.args(parts.iter().flat_map(|&part| packages(part).0.split(' ')));
    Ok(command)
}

fn pip_commands(
    release: Release,
    parts: &[Part],
    exact: &BTreeSet<Package>,
    place: &Place<'_>,
) -> Result<Vec<Command>> {
    let (folder, is_new) = (place.folder, place.is_new && exact.is_empty());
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
    let python = first_program(&PYTHONS).ok_or_else(|| {
        Failure::unavailable("neither conda nor Python was found").help("install micromamba, or Python with pip")
    })?;
    // It lists what was installed, from pip 22.2 on. As a variable it does not stop an older one.
    let report = ("PIP_REPORT", place.work.join(REPORT));
    let pip = |arguments: Vec<String>| {
        let mut command = Command::new(&python);
        command.args(["-m", "pip", "install", "--no-input", "--only-binary=:all:", "--progress-bar=off", "--target"]);
        command.arg(folder).args(arguments).envs([report.clone()]);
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
    let mut commands = Vec::new();
    if place.is_new && !exact.is_empty() {
        let (list, line) = (place.work.join("exact.txt"), |it: &Package| {
            format!("{}=={} --hash=sha256:{}\n", it.name, it.version, it.sha256)
        });
        crate::files::write(&list, String::from_iter(exact.iter().map(line)).as_bytes())?;
        commands.push(pip(vec![
            "--no-deps".into(),
            "--require-hashes".into(),
            format!("--requirement={}", list.display()),
        ]));
    }
    commands.extend((!extras.is_empty()).then(|| pip(toolkit)));
    // The add-ons' own dependencies are another release's cuBLAS, and Python's libraries.
    commands.extend((!add_ons.is_empty()).then(|| pip([vec!["--no-deps".into()], add_ons].concat())));
    Ok(commands)
}
