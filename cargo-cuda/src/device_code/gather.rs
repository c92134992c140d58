//! Gathers every kernel's resource usage from built files, assembling PTX where there is no machine code.

use std::collections::HashSet;
use std::path::PathBuf;

use cuda_build::manifest::BuildRecord;
use cuda_build::{Arch, Kernel};
use cuda_build_formats::cubin::{Cubin, Resources};
use cuda_build_formats::programs::{Image, Kind, Linkage, Module};
use rayon::prelude::*;

use super::coverage::{describe, pick, source_name};
use super::inventory::Filter;
use super::ptxas;
use super::usage::{Basis, ResourceUsage, Row};
use crate::failure::{Exit, Failure, Result};
use crate::files::binary::Binary;
use crate::process;
use crate::ui;

/// The 32 kernels that cudadevrt adds to every program with dynamic parallelism. They are reported only by name.
const DEVICE_RUNTIME: [&str; 2] = ["_Z16memcpy_3d_deviceI", "_Z16memset_3d_deviceI"];

#[derive(Debug, Default)]
pub struct Gathered {
    /// By name and architecture, each once.
    pub rows: Vec<Row>,
    /// Every architecture that has code, whether it was asked for or not.
    pub archs: std::collections::BTreeSet<Arch>,
    /// The symbol of every kernel of the wanted architectures, whether it was asked for or not.
    pub symbols: Vec<String>,
    /// Why some PTX could not be assembled.
    pub failures: Vec<Failure>,
}

/// One image to read resource usage from.
struct Job<'a> {
    file: &'a Binary,
    package: Option<&'a str>,
    module: &'a Module<'a>,
    image: &'a Image<'a>,
    /// The image's own, or the one that its PTX is assembled for.
    arch: Arch,
}

/// The kernels of `builds`, each with its package, and of `files`, for the architectures that `filter` wants.
pub fn gather(builds: &[(&str, &BuildRecord)], files: &[PathBuf], filter: &Filter) -> Result<Gathered> {
    let made = builds.iter().flat_map(|&(package, build)| build.files.iter().map(move |path| (path, Some(package))));
    let paths = made.chain(files.iter().map(|path| (path, None)));
    let files = paths.map(|(path, package)| Ok((Binary::open(path)?, package))).collect::<Result<Vec<_>>>()?;
    let modules = files.iter().map(|(file, _)| file.modules()).collect::<Result<Vec<_>>>()?;

    let mut gathered = Gathered::default();
    let (mut jobs, mut seen) = (Vec::new(), HashSet::new());
    for ((file, package), modules) in files.iter().zip(&modules) {
        gathered.archs.extend(modules.iter().flat_map(|module| &module.images).map(|image| image.target.arch));
        for (module, image, arch) in wanted_images(modules, filter) {
            // A program repeats the images of the libraries that it was linked from.
            if seen.insert((arch, image.identity())) {
                jobs.push(Job { file, package: *package, module, image, arch });
            }
        }
    }

    let recorded: Vec<Kernel> = builds.iter().flat_map(|(_, build)| build.kernels.clone()).collect();
    let bar = ui::progress("Reading", Some(jobs.len() as u64));
    let results = jobs.par_iter().with_max_len(1).map(|job| {
        bar.inc(1);
        process::stop_if_interrupted()?;
        job.rows(&recorded, filter)
    });
    let results: Vec<_> = results.collect();
    drop(bar);
    for (job, result) in jobs.iter().zip(results) {
        match result {
            Ok((symbols, rows)) => {
                gathered.symbols.extend(symbols);
                gathered.rows.extend(rows);
            }
            Err(failure) if failure.exit == Exit::Unavailable && !process::interrupted() => {
                let origin = describe(job.module, None);
                let place = format!("{} in {} {origin}", job.image.target, job.file.path.display());
                gathered
                    .failures
                    .push(Failure { message: format!("{}: {}", place.trim_end(), failure.message), ..failure });
            }
            Err(failure) => return Err(failure),
        }
    }
    gathered.rows.sort_by(|a, b| (&a.usage, a.package.is_none()).cmp(&(&b.usage, b.package.is_none())));
    gathered.rows.dedup_by(|a, b| a.usage == b.usage);
    Ok(gathered)
}

/// The final machine code of each module, and its PTX for the architectures that have none.
fn wanted_images<'a>(modules: &'a [Module<'a>], filter: &Filter) -> Vec<(&'a Module<'a>, &'a Image<'a>, Arch)> {
    let has_machine_code = |module: &Module<'_>, arch: Arch| {
        module.images.iter().any(|image| image.target.kind == Kind::Sass && image.target.arch.number() == arch.number())
    };
    let links: Vec<_> = modules.iter().filter(|module| module.linkage == Linkage::Linked).collect();
    let mut wanted = Vec::new();
    for module in modules {
        // Beside a device link, its parts matter only where the driver would fall back on them.
        let is_linked = |arch: Arch| {
            let serves = |link: &&Module<'_>| match filter.archs[..] {
                [] => !link.images.is_empty(),
                _ => pick(&link.images, arch).is_some(),
            };
            module.linkage == Linkage::Relocatable && links.iter().any(serves)
        };
        let is_open = |image: &&Image<'_>| match image.target.kind {
            Kind::Sass => true,
            Kind::Ptx => filter.archs.is_empty() && !has_machine_code(module, image.target.arch),
            Kind::Lto | Kind::Other => false,
        };
        let own = module.images.iter().filter(is_open).map(|image| (image, image.target.arch));
        let jit = filter.archs.iter().filter_map(|&arch| {
            let image =
                Some(&module.images[pick(&module.images, arch)?]).filter(|image| image.target.kind == Kind::Ptx)?;
            Some((image, if image.target.arch.number() == arch.number() { image.target.arch } else { arch }))
        });
        let chosen = own.chain(jit).filter(|&(_, arch)| filter.wants_arch(arch) && !is_linked(arch));
        wanted.extend(chosen.map(|(image, arch)| (module, image, arch)));
    }
    wanted
}

impl Job<'_> {
    /// The symbols of all its kernels, and the rows of those that are wanted.
    ///
    /// `recorded` is what ptxas printed during the build, which has the spills that cubins do not mark:
    /// all those of older toolkits, and under rdc the registers that a called function saves.
    fn rows(&self, recorded: &[Kernel], filter: &Filter) -> Result<(Vec<String>, Vec<Row>)> {
        let malformed = |cause| self.file.malformed(cause);
        let data = self.image.data().map_err(malformed)?;
        let contents = self.image.read(&data).map_err(malformed)?.unwrap_or_default();
        if !contents.kernels.iter().any(|kernel| filter.wants_symbol(kernel)) {
            return Ok((contents.kernels, Vec::new()));
        }
        let is_ptx = self.image.target.kind == Kind::Ptx;
        let assembled = is_ptx.then(|| ptxas::assemble(&data, self.arch, self.image.options.as_deref())).transpose()?;
        let reported = assembled.as_ref().map_or(recorded, |assembled| &assembled.kernels);
        let cubin = Cubin::parse(assembled.as_ref().map_or(&data, |assembled| &assembled.cubin)).map_err(malformed)?;
        let basis = match (cubin.elf.is_relocatable(), is_ptx) {
            (true, _) => Basis::Unlinked,
            (false, true) => Basis::Ptx,
            (false, false) => Basis::MachineCode,
        };
        // A device link holds the kernels of several files.
        let source = source_name(self.module, Some(&contents)).filter(|_| self.module.linkage != Linkage::Linked);

        let toolkit = cubin.toolkit().map(|(major, minor)| format!("{major}.{minor}"));
        let is_wanted = |kernel: &Resources| match filter.kernels[..] {
            [] => !DEVICE_RUNTIME.iter().any(|name| kernel.symbol.contains(name)),
            _ => filter.wants_symbol(&kernel.symbol),
        };
        let row = |resources: Resources| {
            let mut usage = ResourceUsage::new(&resources, self.arch, source.map(str::to_owned));
            let is_same = |kernel: &&Kernel| {
                (&kernel.symbol, kernel.arch) == (&resources.symbol, self.arch)
                    && (kernel.registers, kernel.stack_bytes.into()) == (resources.registers, resources.stack_bytes)
                    && kernel.spill_store_bytes.is_some()
            };
            let knows_more = resources.spills.is_none() || self.module.linkage == Linkage::Linked;
            if let Some(kernel) = reported.iter().filter(|_| knows_more).find(is_same) {
                usage.spill_store_bytes = kernel.spill_store_bytes.map(u64::from);
                usage.spill_load_bytes = kernel.spill_load_bytes.map(u64::from);
            }
            Row {
                usage,
                basis,
                symbol: resources.symbol,
                package: self.package.map(str::to_owned),
                toolkit: toolkit.clone(),
                spill_lines: Vec::new(),
            }
        };
        let mut rows: Vec<Row> = cubin.resources().into_iter().filter(is_wanted).map(row).collect();
        let spilling: Vec<&mut Row> = rows.iter_mut().filter(|row| row.usage.spill_bytes() > 0).collect();
        if !spilling.is_empty() {
            let lines = cubin.spill_lines(&Vec::from_iter(spilling.iter().map(|row| &*row.symbol)));
            spilling.into_iter().zip(lines).for_each(|(row, lines)| row.spill_lines = lines);
        }
        Ok((contents.kernels, rows))
    }
}
