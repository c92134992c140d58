//! What one crate passes to its dependants, through Cargo's `links`.

use std::path::{Path, PathBuf};

use cuda_build_formats::usage::Function;
use cuda_build_toolkit::arch::Archs;
use cuda_build_toolkit::{Env, Error, Result, files};
use serde::{Deserialize, Serialize};

use crate::directive::Directive;

const VERSION: u64 = 1;

/// The relocatable objects of one library.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct DeviceCode {
    /// Such as "field/kernels".
    pub(crate) owner: String,
    pub(crate) objects: Vec<PathBuf>,
    pub(crate) archs: Archs,
    pub(crate) lto: bool,
    /// Its kernels' symbols, which its own build reports.
    pub(crate) kernels: Vec<String>,
    pub(crate) functions: Vec<Function>,
}

/// A crate's own exports, and all that it imported.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Exports {
    version: u64,
    pub(crate) includes: Vec<PathBuf>,
    pub(crate) device_code: Vec<DeviceCode>,
}

impl Exports {
    pub(crate) const fn new(includes: Vec<PathBuf>) -> Self {
        Self { version: VERSION, includes, device_code: Vec::new() }
    }

    /// What the dependencies with these `links` keys export.
    pub(crate) fn import(env: &Env, names: &[String]) -> Result<Self> {
        let mut all = Self::new(Vec::new());
        for name in names {
            let variable = |key| env.unwatched(&format!("DEP_{}_{key}", name.to_uppercase().replace('-', "_")));
            all.add(match (variable("CUDA_BUILD"), variable("INCLUDE")) {
                (Some(path), _) => Self::read(Path::new(path), name)?,
                // A crate that does not use cuda-build may still follow the convention for headers.
                (None, Some(folders)) => Self::new(std::env::split_paths(folders).collect()),
                (None, None) => return Err(unknown_import(env, name)),
            });
        }
        Ok(all)
    }

    fn read(path: &Path, name: &str) -> Result<Self> {
        let exports =
            serde_json::from_slice::<Self>(&files::read(path)?).ok().filter(|exports| exports.version <= VERSION);
        exports.ok_or_else(|| {
            Error::setting(format!("the exports of `{name}` are in a format that this cuda-build cannot read"))
                .help("use the same release of cuda-build in both crates")
        })
    }

    /// In a diamond the same library arrives twice, and is kept once.
    pub(crate) fn add(&mut self, other: Self) {
        for folder in other.includes {
            self.includes.extend((!self.includes.contains(&folder)).then_some(folder));
        }
        for code in other.device_code {
            self.device_code.extend(self.device_code.iter().all(|known| known.objects != code.objects).then_some(code));
        }
    }

    /// nvlink would pass over a library that lacks an architecture, and leave an image without its code.
    pub(crate) fn check_linkable(&self, archs: &Archs, lto: bool) -> Result<()> {
        for code in &self.device_code {
            let has = |wanted: &cuda_build_toolkit::arch::Target| {
                code.archs.targets().iter().any(|own| {
                    own.arch == wanted.arch && own.machine_code >= wanted.machine_code && own.ptx >= wanted.ptx
                })
            };
            if !archs.targets().iter().all(has) {
                return Err(Error::setting(format!(
                    "the architectures of this build differ from those of {}",
                    code.owner
                ))
                .note(format!("this build: {archs} (from {})", archs.origin()))
                .note(format!("{}: {} (from {})", code.owner, code.archs, code.archs.origin()))
                .help("give both the same list, for example with CUDA_ARCHS"));
            }
            if code.lto && !lto {
                return Err(Error::setting(format!("{} holds code for link-time optimisation only", code.owner))
                    .help("add `.lto(true)` to this build too"));
            }
        }
        Ok(())
    }

    pub(crate) fn publish(&self, out_dir: &Path) -> Result<Vec<Directive>> {
        let path = out_dir.join("cuda-build").join("exports.json");
        files::write_json(&path, self)?;
        let mut directives = vec![Directive::Metadata { key: "cuda_build", value: path.display().to_string() }];
        // For dependants that use `cc` or bindgen.
        let joined = std::env::join_paths(&self.includes).ok().filter(|joined| !joined.is_empty());
        directives.extend(
            joined.map(|joined| Directive::Metadata { key: "include", value: joined.to_string_lossy().into_owned() }),
        );
        Ok(directives)
    }
}

fn unknown_import(env: &Env, name: &str) -> Error {
    let offered = env.names().filter_map(|name| name.strip_prefix("DEP_")?.strip_suffix("_CUDA_BUILD"));
    let offered = offered.map(str::to_lowercase).collect::<Vec<_>>().join(", ");
    Error::setting(format!("import(\"{name}\"): no dependency exports anything under that name"))
        .note(if offered.is_empty() { String::new() } else { format!("these do: {offered}") })
        .help(format!("list the crate under [dependencies]; it needs `links = \"{name}\"`, and export_include or export_device_code"))
}
