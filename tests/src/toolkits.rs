//! Real toolkits, installed by `cargo cuda setup` in a home of the tests' own.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;

use cuda_build_toolkit::{Env, Managed};

use crate::programs::install;
use crate::{Run, cargo_cuda, clean_command, lock};

/// An installed toolkit.
#[derive(Clone, Debug)]
pub struct Cuda {
    /// What `CUDA_PATH` would be.
    pub root: PathBuf,
}

/// The tests' `CARGO_CUDA_HOME`. It is beside the user's, so that they never change which toolkit the user's builds get.
pub fn toolkits_home() -> PathBuf {
    Managed::from_env(&Env::current()).expect("a data folder").folder().with_file_name("tests")
}

/// The standard release always has the parts that any but a slow test needs.
const STANDARD: (&str, &[&str]) = ("13.2", &["nvrtc", "cupti"]);

impl Cuda {
    /// CUDA 13.2, from conda-forge or else the wheels. On a machine without either, `CUDA_TESTS_TOOLKIT` names one.
    pub fn standard() -> Self {
        Self::standard_with(&[])
    }

    /// The same, with the parts that `setup --with` names. A toolkit that is named must have them.
    pub fn standard_with(parts: &[&str]) -> Self {
        // A build runs nvcc by its real path, which line information shows, so plain nvcc must be run by it too.
        let real = |root| std::fs::canonicalize(root).expect("CUDA_TESTS_TOOLKIT must name a toolkit's folder");
        let named = std::env::var_os("CUDA_TESTS_TOOLKIT").map(|root| Self { root: real(root) });
        named.unwrap_or_else(|| Self::set_up(&[], STANDARD.0, parts))
    }

    /// A release from conda-forge, with the parts that `setup --with` names.
    pub fn conda(version: &str, parts: &[&str]) -> Self {
        Self::set_up(&["--from", "conda"], version, parts)
    }

    /// A release from NVIDIA's wheels.
    pub fn wheels(version: &str, parts: &[&str]) -> Self {
        Self::set_up(&["--from", "wheels"], version, parts)
    }

    /// conda's 12.9 and 13.2, and the wheels' 13.5.
    pub fn generations() -> [Self; 3] {
        [Self::conda("12.9", &[]), Self::conda("13.2", &[]), Self::wheels("13.5", &[])]
    }

    /// A copy in another folder, whose files have other times.
    pub fn moved(&self) -> Self {
        let folder = crate::lasting_dir("moved-toolkits");
        let (root, _lock) = (folder.join(self.root.file_name().unwrap()), lock(&folder.join("lock")));
        if !root.exists() {
            let copy = "mkdir -p $1.new && tar -C $0 -c --exclude='libcublas*' --exclude='libcu[fr]*' --exclude='libnvrtc*' \
                        --exclude='*sanitizer*' --exclude='nsight*' . | tar -xm -C $1.new && mv $1.new $1";
            Command::new("sh").args(["-c", copy]).arg(&self.root).arg(&root).ok();
        }
        Self { root }
    }

    /// Each set of further parts has a home of its own. So no toolkit changes under another test's build, and a test may
    /// count on the lack of what it did not ask for.
    fn set_up(flags: &[&str], version: &str, parts: &[&str]) -> Self {
        static KNOWN: Mutex<BTreeMap<String, Cuda>> = Mutex::new(BTreeMap::new());
        let always = if version == STANDARD.0 { STANDARD.1 } else { &[] };
        let further = Vec::from_iter(parts.iter().copied().filter(|part| !always.contains(part)));
        let home = match further.is_empty() {
            true => toolkits_home(),
            false => toolkits_home().join(format!("with-{}", further.join("-"))),
        };
        let with = always.iter().chain(&further).flat_map(|part| ["--with", part]);
        let arguments = Vec::from_iter(flags.iter().copied().chain(["--version", version]).chain(with));
        let set_up = || {
            let mut setup = cargo_cuda();
            setup.env("CARGO_CUDA_HOME", home).args(["setup", "--message-format=json"]);
            let ran = install("toolkits", setup.args(&arguments));
            Self { root: ran.messages("toolkit")[0]["root"].as_str().unwrap().into() }
        };
        KNOWN
            .lock()
            .unwrap_or_else(|poisoned| poisoned.into_inner())
            .entry(arguments.join(" "))
            .or_insert_with(set_up)
            .clone()
    }

    /// One of its programs, such as `nvcc` or `cuobjdump`, with the others on `PATH`.
    pub fn tool(&self, name: &str) -> Command {
        let mut command = clean_command(self.root.join("bin").join(name));
        let path = std::env::var_os("PATH").unwrap_or_default();
        command.env("PATH", std::env::join_paths(std::env::split_paths(&path).chain([self.root.join("bin")])).unwrap());
        command
    }

    /// `cargo cuda`, with this toolkit.
    pub fn cargo_cuda(&self) -> Command {
        let mut command = cargo_cuda();
        command.env("CUDA_PATH", &self.root);
        command
    }

    /// The images in `file` as cuobjdump lists them, sorted and each once: `compute_90`, `sm_80`, `sm_90a`.
    pub fn images(&self, file: &Path) -> Vec<String> {
        let listing = self.tool("cuobjdump").args(["-all", "-lelf", "-lptx"]).arg(file).ok().stdout;
        let image = |line: &str| {
            let (arch, extension) = line.rsplit_once(".sm_")?.1.split_once('.')?;
            Some(format!("{}_{arch}", if extension.trim() == "ptx" { "compute" } else { "sm" }))
        };
        listing.lines().filter_map(image).collect::<std::collections::BTreeSet<_>>().into_iter().collect()
    }
}

/// The root of NVIDIA's wheel of the 13.2 runtime for aarch64.
pub fn aarch64_runtime() -> PathBuf {
    let folder = crate::lasting_dir("aarch64-runtime");
    let (root, _lock) = (folder.join("nvidia/cu13"), lock(&folder.with_extension("lock")));
    if !root.join("lib/libcudart_static.a").exists() {
        let flags =
            "-m pip install --no-cache-dir --upgrade --only-binary=:all: --platform manylinux2014_aarch64 --target";
        Command::new("python3").args(flags.split(' ')).arg(&folder).arg("nvidia-cuda-runtime==13.2.*").ok();
    }
    root
}
