//! Builds one entry, checks what came out, and copies it to the output folder.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use cuda_build::manifest::Product;
use cuda_build::{Arch, Archs, Toolkit};
use cuda_build_formats::programs;
use serde_json::json;

use super::entries::Entry;
use super::index::{FileRecord, Output, Record, Role};
use crate::cargo::{self, Built, Selection};
use crate::device_code::gather::gather;
use crate::device_code::inventory::Filter;
use crate::failure::{Failure, Result};
use crate::files::binary::Binary;
use crate::shipping::{Bundle, Check, Libraries, Needs, checksum, image_names};
use crate::ui;

/// What all the entries have in common.
pub struct Context<'a> {
    pub selection: &'a Selection,
    pub toolkit: &'a Toolkit,
    /// A target folder of the matrix's own, so that the user's ordinary build stays fresh.
    pub target_dir: &'a Path,
}

impl Context<'_> {
    pub fn archs(&self, entry: &Entry) -> Result<Archs> {
        Ok(self.toolkit.resolve(&entry.list, &format!("the entry `{}`", entry.name))?)
    }

    /// Builds `entry`, and fills in its record.
    pub fn build(&self, entry: &Entry, output: &Output, record: &mut Record) -> Result<()> {
        let archs = self.archs(entry)?;
        record.images = image_names(&archs);
        let mut selection = self.selection.clone();
        let Selection { features, compilation, .. } = &mut selection;
        features.features.extend(entry.features.iter().cloned());
        features.no_default_features |= entry.no_default_features;
        if let Some(target) = &entry.target {
            compilation.target = vec![target.clone()];
        } else if compilation.target.len() > 1 {
            return Err(Failure::bad_input("an entry is built for one target").help("give each entry a `target`"));
        }
        compilation.target_dir = Some(self.target_dir.to_owned());
        (record.features, record.target) = (features.features.clone(), compilation.target.first().cloned());
        (selection.arch_lists, selection.matrix_except) = (vec![entry.archs.clone()], Some(entry.except.clone()));

        let built = cargo::run_build("build", &selection, |cargo| {
            cargo.env("CARGO_BUILD_BUILD_DIR", self.target_dir);
        })?;
        let toolkit = built.builds().find_map(|(_, build)| Some(build.toolkit.as_ref()?.version.clone()));
        record.toolkit = Some(toolkit.unwrap_or_else(|| self.toolkit.version().to_string()));
        let artifacts: Vec<_> = built.products.iter().map(|product| product.path.clone()).collect();

        let (mut check, mut files) = (Check::new(&archs, &entry.except, &built), Vec::new());
        for (path, (source, role)) in output_files(&entry.name, &artifacts, &built)? {
            let file = Binary::open(&source)?;
            let coverage = check.file(&file, role == Role::Artifact)?;
            let is_for_others = !coverage.is_empty() && coverage.iter().all(|it| it.images.is_empty());
            let (runs_on, data) = (json!(coverage), check.without_other_code(&file)?);
            let modules = programs::modules(&data).map_err(|cause| file.malformed(cause))?;
            let (bytes, device_bytes) = (data.len() as u64, modules.iter().map(|module| module.bytes as u64).sum());
            let listed = FileRecord { path, role, bytes, device_bytes, sha256: checksum(&data), runs_on };
            files.extend((!is_for_others).then_some((listed, source, data)));
        }
        check.whole()?;
        (record.images, record.least_driver) = (check.image_names(), json!(check.least_driver()));
        let libraries = Libraries::of(&selection, &built)?;
        let needs = artifacts.iter().map(|path| libraries.needed_by(path)).collect::<Result<Vec<_>>>()?;
        record.needs = needs.iter().flat_map(Needs::names).collect();

        let gathered = gather(&built.builds_by_package(), &artifacts, &Filter::default())?;
        for failure in &gathered.failures {
            ui::warning(format_args!("the index lacks the resource usage of some kernels: {}", failure.message));
        }
        let is_shipped = |arch: Arch| check.gpus().into_iter().any(|gpu| arch.ptx_runs_on(gpu));
        record.kernels = json!(Vec::from_iter(gathered.rows.iter().filter(|row| is_shipped(row.usage.arch))));
        if selection.is_bundle {
            let (bundle, folder) = (
                Bundle::gather(&selection, &built, Check::new(&archs, &entry.except, &built))?,
                output.path(&entry.name),
            );
            let written = bundle.write(&folder, &output.libraries())?;
            record.least_driver = written.least_driver.clone();
            record.files =
                written.all_files(&folder)?.into_iter().map(|file| FileRecord::of_bundle(&entry.name, file)).collect();
            return Ok(());
        }
        for (listed, source, data) in files {
            output.copy(&source, &data, &listed.path)?;
            record.files.push(listed);
        }
        Ok(())
    }
}

/// Each file to deliver, under its path in the output folder.
fn output_files(entry: &str, artifacts: &[PathBuf], built: &Built) -> Result<BTreeMap<String, (PathBuf, Role)>> {
    let base_name = |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let mut files = BTreeMap::new();
    for path in artifacts {
        if files.insert(format!("{entry}/{}", base_name(path)), (path.clone(), Role::Artifact)).is_some() {
            return Err(Failure::bad_input(format!("two artifacts are named {}", base_name(path)))
                .help("select one, with `--bin` or `--example`"));
        }
    }
    for (script, build) in built.builds() {
        let role = match build.product {
            Product::Fatbin => Role::Fatbin,
            Product::Ptx => Role::Ptx,
            Product::Library => continue,
        };
        for path in &build.files {
            let inside = path
                .strip_prefix(&script.out_dir)
                .map_or_else(|_| base_name(path), |inside| inside.to_string_lossy().into());
            let inside = inside.replace(std::path::MAIN_SEPARATOR, "/");
            // A dot keeps the folder apart from the artifacts: Cargo allows none in a binary's name.
            files.insert(format!("{entry}/{}.kernels/{inside}", script.package()), (path.clone(), role));
        }
    }
    Ok(files)
}
