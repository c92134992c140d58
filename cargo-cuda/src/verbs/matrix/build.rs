//! Builds one entry, checks what came out, and copies it to the output folder.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use cuda_build::manifest::Product;
use cuda_build::{Arch, Archs, Toolkit};
use cuda_build_formats::programs::{Form, Kind, Module, Target};
use serde_json::json;

use super::entries::Entry;
use super::index::{FileRecord, Output, Record, Role, checksum};
use crate::cargo::{self, Built, Selection};
use crate::device_code::coverage::{Coverage, Program, capability};
use crate::device_code::gather::gather;
use crate::device_code::inventory::Filter;
use crate::device_code::uncovered::missing_modules;
use crate::failure::{Exit, Failure, Result};
use crate::files::binary::Binary;
use crate::ui;
use crate::ui::columns::joined;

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

        let except = [entry.except.clone(), kernels_with_own_archs(&built)].concat();
        let mut check =
            Check { archs: &archs, except: &except, has_fatbins: false, images: BTreeSet::new(), found: Vec::new() };
        let mut files = Vec::new();
        for (path, (source, role)) in output_files(&entry.name, &artifacts, &built)? {
            let file = Binary::open(&source)?;
            let modules = file.modules()?;
            let runs_on = json!(check.file(&file, &modules, role)?);
            let device_bytes = modules.iter().map(|module| module.bytes as u64).sum();
            let (bytes, sha256) = (file.data().len() as u64, checksum(file.data()));
            files.push((FileRecord { path, role, bytes, device_bytes, sha256, runs_on }, file));
        }
        check.whole_entry()?;
        record.images = check.image_names();
        record.least_driver = json!(check.found.iter().filter_map(|coverage| coverage.least_driver).max());

        let gathered = gather(&built.builds_by_package(), &artifacts, &Filter::default())?;
        for failure in &gathered.failures {
            ui::warning(format_args!("the index lacks the resource usage of some kernels: {}", failure.message));
        }
        record.kernels = json!(gathered.rows);
        for (listed, file) in files {
            output.copy(&file, &listed.path)?;
            record.files.push(listed);
        }
        Ok(())
    }
}

fn image_names(archs: &Archs) -> Vec<String> {
    let machine_code =
        archs.targets().iter().filter(|target| target.machine_code).map(|target| target.arch.to_string());
    machine_code
        .chain(archs.targets().iter().filter(|target| target.ptx).map(|target| target.arch.virtual_name()))
        .collect()
}

/// The names of the files whose architectures the build script fixed, and of their kernels.
/// No entry changes those, and the program is expected to launch them only where they run.
fn kernels_with_own_archs(built: &Built) -> Vec<String> {
    let mut names = Vec::new();
    for (_, build) in built.builds() {
        let is_own = |archs: &Archs| archs.targets() != build.archs.targets();
        for source in build.sources.iter().filter(|source| source.archs.as_ref().is_some_and(is_own)) {
            let kernels = build.kernels.iter().filter(|kernel| kernel.source.as_ref() == Some(&source.path));
            let symbols: Vec<_> = kernels.map(|kernel| kernel.symbol.clone()).collect();
            // A base name could also excuse another folder's file, so it serves only where there are no symbols.
            let base_name = source.path.file_name().filter(|_| symbols.is_empty());
            names.extend(base_name.map(|name| name.to_string_lossy().into_owned()).into_iter().chain(symbols));
        }
    }
    names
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

/// Whether an entry's files hold code for it.
struct Check<'a> {
    archs: &'a Archs,
    except: &'a [String],
    has_fatbins: bool,
    images: BTreeSet<Target>,
    found: Vec<Coverage>,
}

impl Check<'_> {
    /// Whether the entry's GPUs can run one file. It is an error if a module lacks code for one.
    fn file(&mut self, file: &Binary, modules: &[Module<'_>], role: Role) -> Result<&[Coverage]> {
        let program = Program::new(file, modules)?;
        self.has_fatbins |= modules.iter().any(|module| module.form != Form::Ptx);
        self.images.extend(modules.iter().flat_map(|module| &module.images).map(|image| image.target));
        let gpus: BTreeSet<_> = self.archs.iter().map(|arch| Arch::new(arch.number())).collect();
        let first = self.found.len();
        for gpu in gpus.into_iter().filter(|_| !program.is_empty()) {
            let coverage = program.coverage(gpu, None, self.except);
            // One kernel file may be all excepted; a program may not.
            if !coverage.missing.is_empty() || (!coverage.runs && role == Role::Artifact) {
                let name = file.path.file_name().unwrap_or_default().display();
                return Err(uncovered(format!("{name} lacks code for a {} GPU", capability(gpu)))
                    .note(missing_modules(&coverage.missing).join("\n"))
                    .help("if a module is meant for other GPUs, name it in the entry's `except`"));
            }
            self.found.push(coverage);
        }
        Ok(&self.found[first..])
    }

    /// The entry's images that its files have. PTX holds only the lowest architecture, and cudaforge builds `90a` for 90.
    fn image_names(&self) -> Vec<String> {
        let is_listed = |image: &&Target| self.archs.iter().any(|arch| arch.number() == image.arch.number());
        let found: Vec<String> = self.images.iter().filter(is_listed).map(Target::to_string).collect();
        let asked = image_names(self.archs);
        if asked.iter().all(|name| found.contains(name)) { asked } else { found }
    }

    /// A build that ignored the entry can pass the check of each module through older architectures, so the exact
    /// ones are looked for here.
    fn whole_entry(&self) -> Result<()> {
        if self.found.is_empty() {
            return Err(Failure::new(Exit::Findings, "the build has no device code")
                .help("select a program that uses its kernels, with the features that turn them on"));
        }
        for target in self.archs.targets().iter().filter(|target| target.machine_code && self.has_fatbins) {
            let is_it = |image: &Target| {
                let is_plain_twin = Arch::new(image.arch.number()) == target.arch;
                image.kind == Kind::Sass && (image.arch == target.arch || is_plain_twin)
            };
            if !self.images.iter().any(is_it) {
                return Err(uncovered(format!("nothing in the build has machine code for {}", target.arch)));
            }
        }
        if self.image_names().is_empty() {
            return Err(uncovered(format!("the build has only {}", joined(&self.images, " "))));
        }
        Ok(())
    }
}

fn uncovered(message: String) -> Failure {
    Failure::new(Exit::Findings, message)
        .help("code that is prebuilt, or compiled without the launcher, does not follow the entry's list")
}
