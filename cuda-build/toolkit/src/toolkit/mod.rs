//! The CUDA toolkit: finding one, and what it can do.

mod add_on;
mod driver_stub;
mod fit;
mod host;
mod locate;
mod managed;
mod memo;
mod probe;
mod spread;
mod target;
mod visual_studio;

use std::fmt;
use std::path::{Path, PathBuf};

use cuda_build_formats::{Error, Result};
use semver::Version;

use crate::arch::{Arch, ArchList, Archs, ListRequest, Support};
use crate::base::digest::Digest;
use crate::base::env::Env;

pub use add_on::{AddOn, AddOnFolders};
pub use driver_stub::make_driver_stub;
pub use host::{Family, HOST_VARIABLES, Host, named_host_compiler};
pub use locate::{CACHES, ROOT_VARIABLES, is_a_cache};
pub use managed::Managed;
pub use memo::{Memo, NoMemo};
pub use spread::is_cuda_library;
pub use target::{Platform, TargetFolders};
pub use visual_studio::toolset;

/// Beside the launcher that `cargo cuda` makes for nvcc, a link of this name leads to the real one.
pub const REAL_NVCC: &str = "real-nvcc";

const OLDEST_RELEASE: (u64, u64) = (11, 8);

/// An installed CUDA toolkit.
///
/// ```no_run
/// use cuda_build_toolkit::{Env, NoMemo, Toolkit};
///
/// let toolkit = Toolkit::find_in(&Env::current(), &NoMemo)?;
/// println!("{toolkit} is in {}", toolkit.root().display());
/// # Ok::<(), cuda_build_toolkit::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Toolkit {
    found: locate::Found,
    nvcc: PathBuf,
    version: Version,
    probe: probe::Probe,
    include_dirs: Vec<PathBuf>,
    lib_dirs: Vec<PathBuf>,
}

keywords! {
    /// How a toolkit's folders are arranged.
    #[non_exhaustive]
    pub enum Layout {
        /// From NVIDIA's installer or a distribution's packages.
        System = "system",
        /// A conda environment.
        Conda = "conda",
        /// NVIDIA's Python wheels.
        Wheels = "wheels",
    }
}

impl Toolkit {
    /// Finds the toolkit for `env`. What nvcc says of itself is kept in `memo`.
    pub fn find_in(env: &Env, memo: &dyn Memo) -> Result<Self> {
        let mut found = locate::nvcc(env)?;
        if let Ok(real) = std::fs::read_link(found.nvcc.with_file_name(REAL_NVCC)) {
            found.nvcc = real;
        }
        // nvcc looks for its parts beside the name it was called by. A launcher's link must keep its name, and a tree
        // of links that joins several packages, as Nix makes, its place.
        let real = match found.nvcc.with_file_name("nvcc.profile").exists() {
            true => found.nvcc.parent().and_then(|bin| Some(bin.canonicalize().ok()?.join(found.nvcc.file_name()?))),
            false => found.nvcc.canonicalize().ok(),
        };
        let real = real.filter(|_| cfg!(unix));
        let nvcc = real.filter(|real| real.file_name() == found.nvcc.file_name()).unwrap_or_else(|| found.nvcc.clone());
        let chosen = |error: Error| error.within(format!("chosen by {}", found.origin));
        let probe = probe::ask(&nvcc, &spread::choices(env, &nvcc), memo).map_err(chosen)?;
        let version = Version::parse(&probe.version).map_err(|cause| Error::toolchain(cause.to_string()))?;
        let (mut include_dirs, mut lib_dirs) = (probe.include_dirs.clone(), probe.lib_dirs.clone());
        spread::complete(env, (&probe.bin, &nvcc, &version), &mut include_dirs, &mut lib_dirs);
        Ok(Self { found, nvcc, version, probe, include_dirs, lib_dirs })
    }

    /// Refuses a release that is too old to build with. Its tools may still serve.
    pub fn check_release(&self) -> Result<()> {
        let (major, minor) = OLDEST_RELEASE;
        if (self.version.major, self.version.minor) >= OLDEST_RELEASE {
            return Ok(());
        }
        Err(Error::toolchain(format!(
            "{self} is too old ({}, chosen by {}), and {major}.{minor} or later is needed: run `cargo cuda setup`, and set \
             CUDA_PATH to the folder that it prints",
            self.nvcc.display(),
            self.origin()
        )))
    }

    /// nvcc's version, such as 13.2.51.
    pub fn version(&self) -> &Version {
        &self.version
    }

    /// The compiler driver.
    pub fn nvcc(&self) -> &Path {
        &self.nvcc
    }

    /// The folder that holds `bin`.
    pub fn root(&self) -> &Path {
        self.probe.bin.parent().unwrap_or(&self.probe.bin)
    }

    /// The folders of the toolkit's headers.
    pub fn include_dirs(&self) -> &[PathBuf] {
        &self.include_dirs
    }

    /// Those of its folders of headers that nvcc does not search by itself.
    pub fn further_include_dirs(&self) -> &[PathBuf] {
        &self.include_dirs[self.probe.include_dirs.len()..]
    }

    /// The folders of the toolkit's libraries for this machine, without the stubs.
    pub fn lib_dirs(&self) -> &[PathBuf] {
        &self.lib_dirs
    }

    /// Every architecture it can build, with the `a` and `f` forms, in numeric order.
    pub fn supported_archs(&self) -> &[Arch] {
        &self.probe.archs
    }

    /// How it was installed.
    pub fn layout(&self) -> Layout {
        match self.root() {
            root if root.join("conda-meta").is_dir() => Layout::Conda,
            root if root.parent().is_some_and(|parent| parent.ends_with("nvidia")) && !root.join("lib64").exists() => {
                Layout::Wheels
            }
            _ => Layout::System,
        }
    }

    /// Why this toolkit was chosen, in words: a variable's name, or where it was found.
    pub fn origin(&self) -> &str {
        &self.found.origin
    }

    /// One of the toolkit's own programs, such as `cuobjdump`, if it is installed.
    pub fn tool(&self, name: &str) -> Option<PathBuf> {
        spread::program(&self.probe.bin, &self.nvcc, name)
    }

    /// The exact images that `list` means for this toolkit. `origin` says in errors who asked.
    pub fn resolve(&self, list: &ArchList, origin: &str) -> Result<Archs> {
        let gpus = || crate::gpu::local_gpus(Some(&self.nvcc));
        ListRequest::new(list.clone(), origin).resolve(&self.support(&gpus), 0)
    }

    /// What this toolkit and this machine offer to a list.
    pub fn support<'a>(&'a self, gpus: &'a dyn Fn() -> Vec<Arch>) -> Support<'a> {
        Support { toolkit: self.to_string(), archs: self.supported_archs(), gpus }
    }

    /// Whether nvcc has this long option.
    pub fn has_option(&self, name: &str) -> bool {
        self.probe.options.iter().any(|option| option == name)
    }

    /// Files whose appearance would give a search another result, and the one that `cargo cuda setup` rewrites.
    pub fn shadowing_candidates(env: &Env, found: Option<&Self>) -> Vec<PathBuf> {
        let mut places = locate::candidates(env).into_iter().map(|place| place.nvcc);
        let mut candidates: Vec<_> =
            places.by_ref().take_while(|nvcc| found.is_none_or(|found| *nvcc != found.found.nvcc)).collect();
        if places.next().is_none() {
            candidates.extend(Managed::from_env(env).map(|managed| managed.pointer()));
        }
        candidates
    }

    /// A file whose name holds this toolkit's version, by the path that led to the toolkit.
    pub fn versioned_file(&self) -> Option<PathBuf> {
        let libraries = crate::base::files::children(self.lib_dirs().first()?);
        let runtime = libraries.iter().rfind(|path| path.to_string_lossy().contains("libcudart.so."))?;
        Some(self.found.nvcc.parent()?.parent()?.join(runtime.strip_prefix(self.root()).ok()?))
    }

    /// Whether a variable named this toolkit, so that no search took place.
    pub fn is_explicit(&self) -> bool {
        self.found.explicit
    }

    /// A hash of the compiler's programs. It is the same on every machine that has this toolkit.
    pub fn identity(&self) -> Digest {
        self.probe.identity
    }

    /// The files that make up the compiler, as it was found and as it is run.
    pub fn parts(&self) -> impl Iterator<Item = &PathBuf> {
        self.probe.parts.iter().chain([&self.found.nvcc])
    }
}

/// Such as "CUDA 13.2".
impl fmt::Display for Toolkit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "CUDA {}.{}", self.version.major, self.version.minor)
    }
}

fn executable(name: &str) -> String {
    format!("{name}{}", std::env::consts::EXE_SUFFIX)
}
