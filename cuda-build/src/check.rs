//! How much of a package's CUDA is compiled when its Rust is only checked or documented.

use std::path::{Path, PathBuf};

use cuda_build_toolkit::digest::Key;
use cuda_build_toolkit::{Env, Result, files};
use serde::{Deserialize, Serialize};

use crate::manifest::CHECK_VARIABLE;

/// What is done with a package's sources.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Depth {
    /// Nothing, since the user does not edit them.
    Skip,
    /// They go through the compiler's front end.
    FrontEnd,
    /// As in a build.
    Whole,
}

/// Where a verb keeps the [`Depth`] of one package.
pub struct Setting(pub PathBuf);

impl Setting {
    /// `folder` is the one that the check's scripts work in.
    pub fn new(folder: &Path, package: &Path) -> Self {
        Self(folder.join("depths").join(Key::lasting("package").path(package).finish().short()))
    }

    /// That of the script which has these variables. `None` outside a check.
    pub fn of_script(env: &Env) -> Option<Self> {
        let (out_dir, package) = (env.unwatched("OUT_DIR")?, env.unwatched("CARGO_MANIFEST_DIR")?);
        let folder = env.path(CHECK_VARIABLE).filter(|folder| Path::new(out_dir).starts_with(folder))?;
        Some(Self::new(&folder, package.as_ref()))
    }

    /// [`Depth::FrontEnd`] until it is set.
    pub fn get(&self) -> Depth {
        serde_json::from_slice(&std::fs::read(&self.0).unwrap_or_default()).unwrap_or(Depth::FrontEnd)
    }

    /// A package that has once been needed whole stays so.
    pub fn set(&self, depth: Depth) -> Result<()> {
        if self.get() == Depth::Whole { Ok(()) } else { files::write_json(&self.0, &depth) }
    }
}
