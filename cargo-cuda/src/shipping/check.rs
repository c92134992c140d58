//! Whether the files to ship hold code for a list of architectures, and taking out what they hold for other GPUs.

use std::collections::BTreeSet;

use cuda_build::{Arch, Archs};
use cuda_build_formats::programs::{self, Form, Image, Kind, Target};

use crate::cargo::{Built, kernels_with_own_archs, warn_once};
use crate::device_code::coverage::{Coverage, Program, capability, serves};
use crate::device_code::driver_level::DriverLevel;
use crate::device_code::inventory::{Filter, Inventory};
use crate::device_code::uncovered::{missing_kernels, missing_modules};
use crate::failure::{Exit, Failure, Result};
use crate::files::binary::Binary;
use crate::ui::columns::joined;

pub struct Check<'a> {
    archs: &'a Archs,
    except: Vec<String>,
    has_fatbins: bool,
    images: BTreeSet<Target>,
    found: Vec<Coverage>,
}

impl<'a> Check<'a> {
    /// `except` names the modules that may lack code, beside those that a script gave architectures of their own.
    pub fn new(archs: &'a Archs, except: &[String], built: &Built) -> Self {
        let except = [except, &kernels_with_own_archs(built)].concat();
        Self { archs, except, has_fatbins: false, images: BTreeSet::new(), found: Vec::new() }
    }

    pub fn gpus(&self) -> BTreeSet<Arch> {
        self.archs.iter().map(|arch| Arch::new(arch.number())).collect()
    }

    /// Whether the GPUs can run one file. It is an error if a module lacks code for one, or if all of a program is excepted.
    pub fn file(&mut self, file: &Binary, is_program: bool) -> Result<&[Coverage]> {
        let (modules, name) = (file.modules()?, file.path.file_name().unwrap_or_default().display());
        let (program, inventory) =
            (Program::new(file, &modules)?, Inventory::open(file, &modules, &Filter::default(), true)?);
        self.has_fatbins |= modules.iter().any(|module| module.form != Form::Ptx);
        self.images.extend(modules.iter().flat_map(|module| &module.images).map(|image| image.target));
        let first = self.found.len();
        for gpu in self.gpus().into_iter().filter(|_| !program.is_empty()) {
            let mut coverage = program.coverage(gpu, None, &self.except);
            if !coverage.missing.is_empty() || (!coverage.runs && is_program) {
                return Err(uncovered(format!("{name} lacks code for a {} GPU", capability(gpu)))
                    .note(missing_modules(&coverage.missing).join("\n"))
                    .help("if a module is meant for other GPUs, name it in `except`"));
            }
            program.find_missing_kernels(&mut coverage, &inventory, &self.except);
            if is_program && !coverage.missing_kernels.is_empty() {
                let lines = missing_kernels(&coverage.missing_kernels).join("\n  ");
                warn_once(&format!(
                    "on a {} GPU, {name} lacks kernels that it has for others; name them in `except`:\n  {lines}",
                    capability(gpu)
                ));
            }
            self.found.push(coverage);
        }
        Ok(&self.found[first..])
    }

    /// The file's content without the images that none of the GPUs can run.
    pub fn without_other_code(&self, file: &Binary) -> Result<Vec<u8>> {
        let gpus = self.gpus();
        let is_used =
            |image: &Image<'_>| image.target.kind == Kind::Other || gpus.iter().any(|&gpu| serves(image.target, gpu));
        programs::blank(file.data(), &is_used).map_err(|cause| file.malformed(cause))
    }

    pub fn has_code(&self) -> bool {
        !self.found.is_empty()
    }

    pub fn least_driver(&self) -> Option<DriverLevel> {
        self.found.iter().filter_map(|coverage| coverage.least_driver).max()
    }

    /// The list's images that its files have. PTX holds only the lowest architecture, and cudaforge builds `90a` for 90.
    pub fn image_names(&self) -> Vec<String> {
        let is_listed = |image: &&Target| self.archs.iter().any(|arch| arch.number() == image.arch.number());
        let found: Vec<String> = self.images.iter().filter(is_listed).map(Target::to_string).collect();
        let asked = image_names(self.archs);
        if asked.iter().all(|name| found.contains(name)) { asked } else { found }
    }

    /// A build that ignored the list can pass the check of each module through older architectures, so the exact
    /// ones are looked for here.
    pub fn whole(&self) -> Result<()> {
        if !self.has_code() {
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
        .help("code that is prebuilt, or compiled without the launcher, does not follow the list")
}

pub fn image_names(archs: &Archs) -> Vec<String> {
    let machine_code =
        archs.targets().iter().filter(|target| target.machine_code).map(|target| target.arch.to_string());
    machine_code
        .chain(archs.targets().iter().filter(|target| target.ptx).map(|target| target.arch.virtual_name()))
        .collect()
}
