//! `cuda.lock`: the exact packages of a pinned toolkit.

use std::collections::BTreeSet;
use std::path::Path;

use cuda_build_toolkit::{Error, Result, files};
use serde::{Deserialize, Serialize};

/// It lies beside `Cargo.lock`.
pub const FILE: &str = "cuda.lock";
/// The file that `cargo cuda setup` writes in an installation once it is complete.
pub const INSTALL_RECORD: &str = "cargo-cuda-install.json";
const VERSION: u32 = 1;

/// The content of the file.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lock {
    version: u32,
    /// One for each platform and source.
    pub toolkits: Vec<Locked>,
}

/// A toolkit as one source has it for one platform.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Locked {
    /// See [`platform`].
    pub platform: String,
    /// `conda` or `wheels`.
    pub source: String,
    /// Such as `13.2`.
    pub release: String,
    /// The pinned parts.
    pub with: BTreeSet<String>,
    /// All that is installed for those.
    pub packages: BTreeSet<Package>,
}

#[allow(missing_docs, reason = "the names are conda's")]
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Package {
    pub name: String,
    pub version: String,
    /// Of a wheel, its tags.
    pub build: String,
    pub sha256: String,
}

/// The content of an [`INSTALL_RECORD`].
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Installation {
    /// 1.
    pub version: u32,
    /// What `--with` named.
    pub parts: BTreeSet<String>,
    /// Empty where they are not all known.
    pub packages: BTreeSet<Package>,
}

/// This machine's, such as `x86_64-linux`.
pub fn platform() -> String {
    format!("{}-{}", std::env::consts::ARCH, std::env::consts::OS)
}

impl Lock {
    /// That of the workspace with this manifest. It is empty if there is no file.
    pub fn beside(manifest: &Path) -> Result<Self> {
        let path = manifest.with_file_name(FILE);
        if !path.exists() {
            return Ok(Self { version: VERSION, toolkits: Vec::new() });
        }
        let wrong = |cause: String| Error::setting(format!("{} cannot be read: {cause}", path.display()));
        let damaged = |cause: serde_json::Error| {
            wrong(cause.to_string()).help("restore it; or delete it, and run `cargo cuda setup`")
        };
        let text = String::from_utf8_lossy(&files::read(&path)?).into_owned();
        let value: serde_json::Value = serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(damaged)?;
        match value["version"].as_u64() {
            Some(version) if version > VERSION.into() => {
                Err(wrong(format!("it has version {version}, and only {VERSION} is known"))
                    .help("update cargo-cuda and cuda-build"))
            }
            _ => serde_json::from_value(value).map_err(damaged),
        }
    }

    /// This machine's toolkits for a pin such as "13.2" or "13".
    pub fn here<'a>(&'a self, pin: &'a str) -> impl Iterator<Item = &'a Locked> {
        self.toolkits
            .iter()
            .filter(move |it| it.platform == platform() && format!("{}.", it.release).starts_with(&format!("{pin}.")))
    }
}

impl Installation {
    /// `None` if none is complete in `folder`.
    pub fn read(folder: &Path) -> Option<Self> {
        serde_json::from_slice(&std::fs::read(folder.join(INSTALL_RECORD)).ok()?).ok()
    }

    /// Whether it has just these builds of the locked packages.
    pub fn has(&self, locked: &Locked) -> bool {
        !locked.packages.is_empty() && locked.packages.is_subset(&self.packages)
    }
}
