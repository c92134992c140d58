//! Which image the driver picks from each module for a GPU, and what that means for the program.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use cuda_build::Arch;
use cuda_build_formats::glob::glob_matches;
use cuda_build_formats::names::{demangle, signature};
use cuda_build_formats::programs::{Contents, Image, Kind, Linkage, Module, Target};
use rayon::prelude::*;
use serde::Serialize;

use super::driver_level::DriverLevel;
use super::inventory::{Inventory, names_kernel};
use crate::failure::Failure;
use crate::files::binary::Binary;

/// Whether `gpu` can run an image: machine code as it is, PTX once it is compiled, and LTO IR once it is linked.
pub fn serves(image: Target, gpu: Arch) -> bool {
    match image.kind {
        Kind::Sass => image.arch.machine_code_runs_on(gpu),
        Kind::Ptx | Kind::Lto => image.arch.ptx_runs_on(gpu),
        Kind::Other => false,
    }
}

/// The index of the image that the driver loads on `gpu`: the newest machine code that runs there,
/// or else the newest PTX.
pub fn pick(images: &[Image<'_>], gpu: Arch) -> Option<usize> {
    [Kind::Sass, Kind::Ptx].into_iter().find_map(|kind| newest(images, gpu, |image| image.kind == kind))
}

/// The index of the image with the highest architecture that serves `gpu` and `is_wanted`.
pub fn newest(images: &[Image<'_>], gpu: Arch, is_wanted: impl Fn(Target) -> bool) -> Option<usize> {
    let fitting = (0..images.len()).filter(|&at| is_wanted(images[at].target) && serves(images[at].target, gpu));
    fitting.rev().max_by_key(|&at| images[at].target.arch)
}

/// Whether `except` lets a module lack code, by naming one of its `files` or all of its `kernels`.
pub fn is_excepted<'a>(except: &[String], files: impl IntoIterator<Item = &'a str>, kernels: &[String]) -> bool {
    files.into_iter().any(|file| except.iter().any(|pattern| glob_matches(pattern, file)))
        || (!kernels.is_empty() && kernels.iter().all(|kernel| names_kernel(except, kernel)))
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    MachineCode,
    /// At least one module has to be compiled from PTX, or linked from its parts, by the driver.
    Jit,
    /// Every module loads, but without some of the kernels that it has for other GPUs.
    MissingKernels,
    DriverTooOld,
    /// At least one module has nothing for this GPU.
    NoCode,
}

/// Whether one GPU can run a file, and from which images.
#[derive(Debug, Serialize)]
pub struct Coverage {
    #[serde(serialize_with = "as_capability")]
    pub gpu: Arch,
    pub verdict: Verdict,
    pub runs: bool,
    /// What the driver would load.
    pub images: BTreeSet<Target>,
    pub machine_code_modules: usize,
    pub jit_modules: usize,
    /// Modules without code that the user said may lack it.
    pub excused_modules: usize,
    pub least_driver: Option<DriverLevel>,
    pub missing: Vec<Uncovered>,
    /// The modules that need a newer driver than the one given, each with the image that the GPU would load.
    pub too_new: Vec<Uncovered>,
    /// Filled in by [`Program::find_missing_kernels`].
    pub missing_kernels: Vec<MissingKernel>,
}

/// A kernel that was compiled out of the image that a GPU loads, as by `#if __CUDA_ARCH__ >= 800`.
#[derive(Debug, Serialize)]
pub struct MissingKernel {
    pub name: String,
    pub symbol: String,
    /// Its module's number in the listing.
    pub module: usize,
    /// The image that lacks it.
    pub image: Target,
    /// The module's images that have it.
    pub has: Vec<Target>,
}

/// A module with nothing that a GPU can load.
#[derive(Debug, Serialize)]
pub struct Uncovered {
    /// Its number in the listing.
    pub module: usize,
    pub name: String,
    pub has: Vec<Target>,
}

/// Such as "8.6".
pub fn capability(gpu: Arch) -> String {
    format!("{}.{}", gpu.major(), gpu.minor())
}

fn as_capability<S: serde::Serializer>(gpu: &Arch, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&capability(*gpu))
}

/// The modules of one file, each with the contents of one of its images.
pub struct Program<'a> {
    modules: &'a [Module<'a>],
    samples: Vec<Option<Contents>>,
}

impl<'a> Program<'a> {
    pub fn new(file: &Binary, modules: &'a [Module<'a>]) -> Result<Self, Failure> {
        let samples = modules.par_iter().map(Module::sample).collect::<Vec<_>>().into_iter().collect::<Result<_, _>>();
        Ok(Self { modules, samples: samples.map_err(|cause| file.malformed(cause))? })
    }

    /// Whether there is anything that a GPU would have to load.
    pub fn is_empty(&self) -> bool {
        self.loadable_modules().next().is_none()
    }

    /// Whether `gpu` can run the program. A module that [`is_excepted`] may lack code.
    pub fn coverage(&self, gpu: Arch, driver: Option<DriverLevel>, except: &[String]) -> Coverage {
        let mut coverage = Coverage {
            gpu,
            verdict: Verdict::MachineCode,
            runs: true,
            images: BTreeSet::new(),
            machine_code_modules: 0,
            jit_modules: 0,
            excused_modules: 0,
            least_driver: None,
            missing: Vec::new(),
            too_new: Vec::new(),
            missing_kernels: Vec::new(),
        };
        for unit in self.loadable_modules() {
            match self.loaded(unit, gpu) {
                Some(loaded) => {
                    let is_relinked = loaded.iter().any(|&(module, _)| module != unit);
                    let is_jit = is_relinked || loaded.iter().any(|(_, image)| image.target.kind == Kind::Ptx);
                    *if is_jit { &mut coverage.jit_modules } else { &mut coverage.machine_code_modules } += 1;
                    for (module, image) in loaded {
                        coverage.images.insert(image.target);
                        let toolkit = self.toolkit(module, image);
                        // A driver runs the machine code of a later minor release, but does not link it.
                        let to_link = toolkit.filter(|_| is_relinked).map(|(major, minor)| DriverLevel(major, minor));
                        let needed = DriverLevel::needed_by(image, toolkit).max(to_link);
                        coverage.least_driver = coverage.least_driver.max(needed);
                        if driver.is_some() && needed > driver {
                            coverage.too_new.push(Uncovered { has: vec![image.target], ..self.uncovered(module) });
                        }
                    }
                }
                None if self.is_excepted(unit, except) => coverage.excused_modules += 1,
                None => coverage.missing.push(self.uncovered(unit)),
            }
        }
        coverage.verdict = match () {
            _ if !coverage.missing.is_empty() || coverage.images.is_empty() => Verdict::NoCode,
            _ if !coverage.too_new.is_empty() => Verdict::DriverTooOld,
            _ if coverage.jit_modules > 0 => Verdict::Jit,
            _ => Verdict::MachineCode,
        };
        coverage.runs = matches!(coverage.verdict, Verdict::MachineCode | Verdict::Jit);
        coverage
    }

    /// Adds the kernels that the loaded images lack, unless `except` names them or their module.
    /// `inventory` has every image of the program, opened.
    pub fn find_missing_kernels(&self, coverage: &mut Coverage, inventory: &Inventory<'_>, except: &[String]) {
        let loaded: Vec<_> =
            self.loadable_modules().filter_map(|unit| self.loaded(unit, coverage.gpu)).flatten().collect();
        for items in inventory.items.chunk_by(|a, b| a.number == b.number) {
            let module = items[0].number;
            let Some((_, image)) = loaded.iter().find(|&&(at, _)| at + 1 == module) else { continue };
            // By signature, since the symbol of a private kernel holds a hash.
            let mut kernels = BTreeMap::<String, (&String, Vec<Target>)>::new();
            let own = items.iter().filter(|item| item.image.target == image.target);
            let own: HashSet<_> = own.flat_map(|item| &item.contents).flat_map(|it| &it.kernels).collect();
            for item in items {
                for symbol in item.contents.iter().flat_map(|it| &it.kernels).filter(|it| !own.contains(it)) {
                    kernels.entry(signature(symbol)).or_insert((symbol, Vec::new())).1.push(item.image.target);
                }
            }
            if kernels.is_empty() || self.is_excepted(module - 1, except) {
                continue;
            }
            own.iter().for_each(|symbol| drop(kernels.remove(&signature(symbol))));
            kernels.retain(|_, (symbol, _)| !names_kernel(except, symbol));
            coverage.missing_kernels.extend(kernels.into_values().map(|(symbol, has)| MissingKernel {
                name: demangle(symbol),
                symbol: symbol.clone(),
                module,
                image: image.target,
                has,
            }));
        }
        if coverage.runs && !coverage.missing_kernels.is_empty() {
            (coverage.verdict, coverage.runs) = (Verdict::MissingKernels, false);
        }
    }

    /// The modules that the driver is asked to load. The parts of a device link are loaded through it.
    fn loadable_modules(&self) -> impl Iterator<Item = usize> {
        let has_link = self.with_linkage(Linkage::Linked).next().is_some();
        let has_parts = self.with_linkage(Linkage::Relocatable).next().is_some();
        // This is what `-dlink` leaves when it is given the wrong architecture.
        let kernels_were_lost = self.with_linkage(Linkage::Linked).all(|link| self.exports_nothing(link))
            && self.with_linkage(Linkage::Relocatable).any(|part| !self.exports_nothing(part));
        (0..self.modules.len()).filter(move |&at| match self.modules[at].linkage {
            Linkage::Whole => !self.exports_nothing(at),
            Linkage::Relocatable => !has_link && !self.exports_nothing(at),
            // nvcc device-links every program, with or without rdc, and for PTX alone that leaves an empty module.
            Linkage::Linked if self.modules[at].images.is_empty() => has_parts,
            Linkage::Linked => !self.exports_nothing(at) || kernels_were_lost,
        })
    }

    fn exports_nothing(&self, module: usize) -> bool {
        self.samples[module].as_ref().is_some_and(Contents::exports_nothing)
    }

    fn with_linkage(&self, linkage: Linkage) -> impl Iterator<Item = usize> {
        (0..self.modules.len()).filter(move |&at| self.modules[at].linkage == linkage)
    }

    /// The images that the driver loads for a module, each with the module that holds it.
    /// Where a device link has no machine code for the GPU, the driver links its parts again.
    fn loaded(&self, unit: usize, gpu: Arch) -> Option<Vec<(usize, &Image<'a>)>> {
        let own = |at: usize| pick(&self.modules[at].images, gpu).map(|image| (at, &self.modules[at].images[image]));
        match own(unit) {
            Some(_) if self.exports_nothing(unit) => None,
            Some(image) => Some(vec![image]),
            None if self.modules[unit].linkage == Linkage::Linked => {
                self.parts(unit).into_iter().map(own).collect::<Option<Vec<_>>>().filter(|images| !images.is_empty())
            }
            None => None,
        }
    }

    /// The inputs of a device link. The file does not record them, so a part counts as this link's
    /// unless its functions are only in another: in doubt, the result is "will not run".
    fn parts(&self, link: usize) -> Vec<usize> {
        let shares = |link: usize, part: usize| {
            let theirs: HashSet<_> = self.symbols(link).collect();
            self.symbols(part).any(|symbol| theirs.contains(symbol))
        };
        let is_foreign = |part| {
            self.samples[link].is_some()
                && !shares(link, part)
                && self.with_linkage(Linkage::Linked).any(|other| shares(other, part))
        };
        self.with_linkage(Linkage::Relocatable).filter(|&part| !is_foreign(part)).collect()
    }

    fn symbols(&self, module: usize) -> impl Iterator<Item = &String> {
        self.samples[module].iter().flat_map(|contents| contents.kernels.iter().chain(&contents.functions))
    }

    /// The toolkit that made a module. PTX does not say, so if that was the sample, the image is opened.
    fn toolkit(&self, module: usize, image: &Image<'_>) -> Option<(u32, u32)> {
        let opened = || (image.target.kind == Kind::Sass).then(|| image.contents().ok()??.toolkit)?;
        self.samples[module].as_ref()?.toolkit.or_else(opened)
    }

    fn kernels(&self, module: usize) -> &[String] {
        self.samples[module].as_ref().map_or(&[], |contents| &contents.kernels)
    }

    fn is_excepted(&self, unit: usize, except: &[String]) -> bool {
        let module = &self.modules[unit];
        let files = [source_name(module, self.samples[unit].as_ref()), module.member.as_deref()];
        is_excepted(except, files.into_iter().flatten(), self.kernels(unit))
    }

    fn uncovered(&self, unit: usize) -> Uncovered {
        let (module, sample, kernels) = (&self.modules[unit], self.samples[unit].as_ref(), self.kernels(unit));
        let kernels = kernels.iter().min_by_key(|symbol| symbol.len()).map(|symbol| {
            let name = demangle(symbol);
            let template = name.split('<').next().unwrap_or(&name);
            match kernels.len() {
                1 => format!("kernel {template}"),
                count => format!("kernel {template} and {} more", count - 1),
            }
        });
        let name = match (describe(module, sample), kernels) {
            (place, Some(kernels)) if place.is_empty() => kernels,
            (place, Some(kernels)) => format!("{place}, {kernels}"),
            (place, None) if self.exports_nothing(unit) => format!("{place}, which has none of its parts' kernels"),
            (place, None) => place,
        };
        Uncovered { module: unit + 1, name, has: module.images.iter().map(|image| image.target).collect() }
    }
}

/// The base name of a module's source, if the file has it.
pub fn source_name<'m>(module: &'m Module<'_>, contents: Option<&'m Contents>) -> Option<&'m str> {
    // A device link's identifier lists all its inputs.
    let identifier = module.identifier().filter(|_| module.linkage != Linkage::Linked);
    identifier.or_else(|| contents?.source.as_deref())?.rsplit(['/', '\\']).next()
}

/// Where a module came from, such as "gemm.cu in gemm.o (rdc part)". Empty if nothing is known.
pub fn describe(module: &Module<'_>, contents: Option<&Contents>) -> String {
    let note = match module.linkage {
        Linkage::Relocatable => Some("(rdc part)"),
        Linkage::Linked => Some("(device link)"),
        Linkage::Whole => module.embedded.then_some("(embedded)"),
    };
    let source = source_name(module, contents).filter(|_| module.linkage != Linkage::Linked);
    let joint = source.and(module.member.as_ref()).map(|_| "in");
    [source, joint, module.member.as_deref(), note].into_iter().flatten().collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;
    use cuda_build_formats::programs::samples::fatbin;

    fn picked(images: &str, gpu: u32) -> Option<String> {
        let data = fatbin(images);
        let images = cuda_build_formats::programs::modules(&data).unwrap().remove(0).images;
        pick(&images, Arch::new(gpu)).map(|at| images[at].target.to_string())
    }

    #[test]
    fn the_driver_prefers_the_newest_machine_code_then_the_newest_ptx() {
        let cases = [
            ("sm_80 sm_86 sm_90", 89, Some("sm_86")),
            ("sm_80 compute_86", 86, Some("sm_80")),
            ("sm_90a sm_90", 90, Some("sm_90a")),
            ("sm_100a sm_100f", 103, Some("sm_100f")),
            ("compute_75 compute_80 compute_90a compute_120", 100, Some("compute_80")),
            ("sm_80 sm_100 lto_90", 90, None),
        ];
        for (images, gpu, expected) in cases {
            assert_eq!(picked(images, gpu).as_deref(), expected, "{images} on {gpu}");
        }
    }
}
