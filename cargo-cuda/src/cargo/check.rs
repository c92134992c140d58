//! Builds that need no device code: those of `check`, `clippy` and `doc`.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use cargo_metadata::{Metadata, Package};
use cuda_build::check::{Depth, Setting};
use cuda_build::manifest::CHECK_VARIABLE;
use cuda_build_toolkit::files::tidy;

use super::selection::Selection;
use super::stale::Scripts;
use crate::failure::Result;
use crate::freshness::Run;
use crate::launcher::detect::used_by_scripts;
use crate::launcher::placeholders;

pub(super) struct Check {
    folder: PathBuf,
    graph: Arc<Metadata>,
}

impl Selection {
    /// Cargo's `check` and `build` share what a build script made, so only a folder of its own keeps the two apart.
    /// With `keeps_target_dir`, what Cargo makes for the user still goes to its usual place.
    pub fn make_check(&mut self, keeps_target_dir: bool) -> Result<()> {
        let metadata = self.metadata()?;
        let own = |folder: &Path| tidy(folder).join("cuda").join("check");
        let target_dir = own(metadata.target_directory.as_ref());
        let build_dir = metadata.build_directory.map(|folder| own(folder.as_ref()));
        // A Cargo that tells of no build folder cannot be given one.
        if keeps_target_dir && build_dir.is_none() {
            return Ok(());
        }
        let build_dir = build_dir.unwrap_or_else(|| target_dir.clone());
        if keeps_target_dir || build_dir != target_dir {
            self.config.push(format!("build.build-dir={}", toml::Value::from(&*build_dir.to_string_lossy())));
        }
        if !keeps_target_dir {
            self.compilation.target_dir = Some(target_dir);
        }
        self.check_folder = Some(build_dir);
        Ok(())
    }

    /// Tells each script how much to compile. `None` in a real build.
    pub(super) fn begin_check(&self, cargo: &mut Command) -> Result<Option<Check>> {
        let Some(folder) = self.check_folder.clone() else { return Ok(None) };
        cargo.env(CHECK_VARIABLE, &folder);
        let Some(check) = self.graph()?.map(|graph| Check { folder, graph }) else { return Ok(None) };
        let is_published = |package: &Package| package.source.is_some();
        let used = used_by_scripts(&check.graph, &is_published);
        for package in check.graph.packages.iter().filter(|it| it.targets.iter().any(|it| it.is_custom_build())) {
            check.setting(package).set(match () {
                () if used.contains(&package.id) => Depth::Whole,
                () if is_published(package) => Depth::Skip,
                () => Depth::FrontEnd,
            })?;
        }
        Ok(Some(check))
    }
}

impl Check {
    fn setting(&self, package: &Package) -> Setting {
        Setting::new(&self.folder, package.manifest_path.parent().unwrap_or(&package.manifest_path).as_ref())
    }

    /// Marks the packages that the launcher's placeholders did not do for, which makes their scripts stale.
    pub(super) fn compile_where_needed(&self, scripts: &Scripts, uncompiled: &[String]) -> Result<()> {
        for run in scripts.all() {
            let package = self.graph.packages.iter().find(|package| package.id == run.message.package_id);
            let Some(package) = package.filter(|_| placeholders::are_in(run.out_dir())) else { continue };
            let has_failed = !run.has_succeeded || uncompiled.contains(&package.name);
            if has_failed || has_used_them(&run) {
                self.setting(package).set(Depth::Whole)?;
            }
        }
        Ok(())
    }
}

fn has_used_them(run: &Run<'_>) -> bool {
    // Both, so that an archive is removed in any case.
    crate::launcher::outputs::remove_escaped_placeholders(run.message)
        | run.ended().is_none_or(|end| placeholders::were_read(run.out_dir(), end))
}
