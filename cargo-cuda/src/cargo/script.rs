//! What a build script built with cuda-build, as long as its manifest is that of its last run.

use std::path::PathBuf;
use std::time::SystemTime;

use cargo_metadata::{Artifact, BuildScript, PackageId};
use cuda_build::manifest::{ANNOUNCEMENT, BuildRecord, Manifest};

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
        let is_first_release = |it: &Artifact| {
            ["#cuda-build@0.1.0", "/cuda-build#0.1.0"].iter().any(|end| it.package_id.repr.ends_with(end))
        };
        if artifacts.iter().any(is_first_release) {
            return Err(Failure::bad_input("`cargo cuda` cannot check what cuda-build 0.1.0 has built")
                .help("run `cargo update cuda-build`"));
        }
        let written = Manifest::path(out_dir).metadata().and_then(|data| data.modified()).ok();
        Ok(message.env.iter().any(|(name, _)| name == ANNOUNCEMENT).then(|| Self {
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

    /// The compilers' warnings.
    pub(super) fn compiler_messages(&self) -> Vec<String> {
        self.builds.iter().filter_map(|build| build.warnings.clone()).flatten().collect()
    }

    /// The error for a script that compiled nothing, because it was told to skip.
    pub(super) fn placeholders(&self) -> Option<Failure> {
        let skipped = self.builds.iter().find(|build| build.toolkit.is_none())?;
        Some(Failure::placeholders(
            self.package(),
            skipped.skipped_by.as_deref().unwrap_or(Failure::EITHER_SKIP_VARIABLE),
        ))
    }
}
