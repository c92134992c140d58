//! What a build script built with cuda-build, as long as its manifest is that of its last run.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use cargo_metadata::{Artifact, BuildScript, PackageId, TargetKind};
use cuda_build::manifest::{ANNOUNCEMENT, BuildRecord, Manifest, Product};

use crate::failure::{Failure, Result};
use crate::project::package_name;

/// What one package's build script built with cuda-build, or through the launcher.
#[derive(Debug)]
pub struct Script {
    pub package_id: PackageId,
    pub out_dir: PathBuf,
    pub builds: Vec<BuildRecord>,
    /// Whether it ran in this build. If not, `builds` is from its last run.
    pub has_run: bool,
    /// Whether it called nvcc through the launcher, and not through cuda-build.
    pub is_foreign: bool,
}

impl Script {
    /// `None` if the script's last run did not use cuda-build. Cargo never empties `OUT_DIR`, so a manifest may be
    /// older than that. `artifacts` is everything that the build which began at `started` reported.
    pub(super) fn read(message: &BuildScript, artifacts: &[Artifact], started: SystemTime) -> Result<Option<Self>> {
        let out_dir = message.out_dir.as_std_path();
        let Some(manifest) = Manifest::read(out_dir)? else { return Ok(None) };
        let written = modified(&Manifest::path(out_dir));
        let is_current = match manifest.is_announced() {
            true => message.env.iter().any(|(name, _)| name == ANNOUNCEMENT),
            false => !is_left_over(&manifest, written, message, artifacts),
        };
        Ok(is_current.then(|| Self {
            package_id: message.package_id.clone(),
            out_dir: out_dir.to_owned(),
            builds: manifest.builds,
            has_run: written >= Some(started),
            is_foreign: false,
        }))
    }

    pub fn package(&self) -> &str {
        package_name(&self.package_id)
    }

    /// Whether Cargo shows its report, as warnings of the package.
    pub fn is_shown_by_cargo(&self) -> bool {
        !self.is_foreign && self.package_id.repr.starts_with("path+")
    }

    /// The compilers' warnings. cuda-build 0.1.0 has them among the lines of its report.
    pub(super) fn compiler_messages(&self) -> Vec<String> {
        self.builds.iter().flat_map(|build| build.warnings.as_ref().unwrap_or(&build.report)).cloned().collect()
    }

    /// The error for a script that compiled nothing, because it was told to skip.
    pub(super) fn placeholders(&self) -> Option<Failure> {
        let skipped = self.builds.iter().find(|build| build.toolkit.is_none())?;
        let is_named = |variable: &&str| skipped.report.iter().any(|line| line.contains(variable));
        let variable = Failure::SKIP_VARIABLES.into_iter().find(is_named);
        Some(Failure::placeholders(self.package(), variable.unwrap_or(Failure::EITHER_SKIP_VARIABLE)))
    }
}

fn modified(path: &Path) -> Option<SystemTime> {
    path.metadata().and_then(|data| data.modified()).ok()
}

/// cuda-build 0.1.0 does not announce its manifest, so only signs of a later run without it can tell.
fn is_left_over(manifest: &Manifest, written: Option<SystemTime>, run: &BuildScript, artifacts: &[Artifact]) -> bool {
    // A script that is compiled again runs again. A package has two if it is built for the host and for the target.
    let is_script = |it: &&Artifact| it.package_id == run.package_id && it.target.is_kind(TargetKind::CustomBuild);
    let executables = artifacts.iter().filter(is_script).filter_map(|artifact| artifact.filenames.first());
    let compiled = executables.filter_map(|path| modified(path.as_std_path())).min();

    let is_unlinked = |build: &BuildRecord| {
        let is_it = |library: &str| library.rsplit('=').next() == Some(&build.name);
        build.product == Product::Library
            && build.files.iter().any(|file| file.starts_with(&run.out_dir))
            && !run.linked_libs.iter().any(|library| is_it(library.as_str()))
    };
    compiled > written
        || manifest.builds.iter().any(is_unlinked)
        || !artifacts.iter().any(|artifact| artifact.target.name.replace('-', "_") == "cuda_build")
}
