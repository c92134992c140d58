//! Where `cargo cuda setup` keeps the toolkits it installs.

use std::path::{Path, PathBuf};

use cuda_build_formats::Result;

use super::locate;
use crate::base::env::Env;
use crate::base::files;

/// The folder of installed toolkits. A file in it names the one that builds use.
#[derive(Clone, Debug)]
pub struct Managed(PathBuf);

impl Managed {
    /// Below `CARGO_CUDA_HOME`, or the user's data folder.
    pub fn from_env(env: &Env) -> Option<Self> {
        let home = env.path("CARGO_CUDA_HOME").or_else(|| Some(env.data_home()?.join("cargo-cuda")))?;
        Some(Self(std::path::absolute(home).ok()?.join("toolkits")))
    }

    /// The folder that holds one folder per installation.
    pub fn folder(&self) -> &Path {
        &self.0
    }

    /// The folder beside that, in which build scripts keep their symbolic links.
    pub fn links(&self) -> PathBuf {
        self.0.with_file_name("links")
    }

    pub(super) fn pointer(&self) -> PathBuf {
        self.0.join("current")
    }

    /// The toolkit root of the installation called `name`, if it has an nvcc.
    pub fn root_of(&self, name: &str) -> Option<PathBuf> {
        let folder = self.0.join(name);
        locate::wheel_roots(&folder)
            .into_iter()
            .chain([folder.join("Library"), folder])
            .find(|root| locate::nvcc_in(root).is_file())
    }

    /// The toolkit root that builds use.
    pub fn current(&self) -> Option<PathBuf> {
        self.root_of(std::fs::read_to_string(self.pointer()).ok()?.trim())
    }

    /// Makes builds use the finished installation called `name`.
    pub fn set_current(&self, name: &str) -> Result<()> {
        files::write(&self.pointer(), name.as_bytes())
    }
}
