//! The platform being built for, and the toolkit's folders for it.

use std::io::Read;
use std::path::{Path, PathBuf};

use super::Toolkit;
use crate::base::env::Env;
use crate::base::error::{Error, Result};

/// Cargo's target and host.
#[derive(Clone, Debug)]
pub(crate) struct Platform {
    pub(crate) target: String,
    pub(crate) host: String,
    /// Whether the C runtime is linked statically.
    pub(crate) crt_static: bool,
}

impl Platform {
    pub(crate) fn from_env(env: &Env) -> Result<Self> {
        let features = env.cargo("CARGO_CFG_TARGET_FEATURE").unwrap_or_default();
        let crt_static = features.split(',').any(|feature| feature == "crt-static");
        Ok(Self { target: env.cargo("TARGET")?, host: env.cargo("HOST")?, crt_static })
    }

    pub(crate) fn is_cross(&self) -> bool {
        self.target != self.host
    }

    pub(crate) fn is_msvc(&self) -> bool {
        self.target.ends_with("-msvc")
    }

    fn is_cross_to_aarch64(&self) -> bool {
        self.target.starts_with("aarch64") && !self.host.starts_with("aarch64")
    }
}

/// The toolkit's headers and libraries for one platform.
#[derive(Clone, Debug, Default)]
pub(crate) struct TargetFolders {
    /// The folder of `targets` that nvcc must be told to use.
    pub(crate) name: Option<String>,
    pub(crate) include_dirs: Vec<PathBuf>,
    /// Empty if the toolkit has headers that serve the platform, but no libraries for it.
    pub(crate) lib_dirs: Vec<PathBuf>,
}

impl TargetFolders {
    pub(crate) const CURE: &str =
        "install the toolkit's aarch64 libraries: `cargo cuda setup --with aarch64`, or NVIDIA's cuda-cross packages";

    pub(crate) fn of(toolkit: &Toolkit, platform: &Platform, env: &Env) -> Result<Self> {
        let own =
            Self { name: None, include_dirs: toolkit.include_dirs().to_vec(), lib_dirs: toolkit.lib_dirs().to_vec() };
        if !platform.is_cross_to_aarch64() {
            return Ok(own);
        }
        let targets = toolkit.root().join("targets");
        let chosen = env.text("CUDA_BUILD_TARGET_DIR");
        let names = chosen.as_deref().map_or(vec!["sbsa-linux", "aarch64-linux"], |name| vec![name]);
        match names.iter().find(|name| targets.join(name).join("include").is_dir()) {
            Some(name) => Ok(Self {
                name: Some(name.to_string()),
                include_dirs: ["include", "include/cccl"].map(|folder| targets.join(name).join(folder)).to_vec(),
                lib_dirs: vec![targets.join(name).join("lib")],
            }),
            None if targets.is_dir() || chosen.is_some() => {
                Err(Error::toolchain(format!("{} has no {}", targets.display(), names.join(" or "))).help(Self::CURE))
            }
            None => Ok(Self {
                lib_dirs: own.lib_dirs.iter().filter(|folder| holds_aarch64(folder)).cloned().collect(),
                ..own
            }),
        }
    }

    pub(crate) fn find(&self, file: &str) -> Option<PathBuf> {
        self.lib_dirs.iter().map(|folder| folder.join(file)).find(|path| path.is_file())
    }
}

/// A flat layout does not say whose libraries it has, but their ELF headers do.
fn holds_aarch64(folder: &Path) -> bool {
    const EM_AARCH64: [u8; 2] = [183, 0];
    crate::base::files::children(folder).iter().any(|path| {
        let mut header = [0; 20];
        let read = std::fs::File::open(path).and_then(|mut file| file.read_exact(&mut header));
        read.is_ok() && header.starts_with(b"\x7fELF") && header[18..] == EM_AARCH64
    })
}
