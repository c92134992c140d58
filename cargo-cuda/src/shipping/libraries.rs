//! Which of NVIDIA's shared libraries a program uses, at its start or later, itself or through another.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use cuda_build_formats::dynamic::{Dynamic, constants};
use cuda_build_formats::programs::defined_symbols;
use cuda_build_toolkit::files;
use cuda_build_toolkit::gpu::DRIVER_LIBRARY;
use cuda_build_toolkit::late::{MARK, link_name};
use memchr::memmem;

use crate::cargo::{Built, Environment, Selection, late};
use crate::failure::Result;
use crate::files::binary::Binary;
use crate::launcher::is_cudas;

/// A program that opens a library itself, as cudarc can, has the name of the first function that it must call.
const FIRST_CALLS: [(&str, &[&str]); 12] = [
    ("cublas", &["cublasCreate_v2"]),
    ("cublasLt", &["cublasLtCreate"]),
    ("cudnn", &["cudnnCreate"]),
    ("cufft", &["cufftCreate", "cufftPlan"]),
    ("cufile", &["cuFileDriverOpen"]),
    ("curand", &["curandCreateGenerator"]),
    ("cusolver", &["cusolverDnCreate", "cusolverSpCreate"]),
    ("cusparse", &["cusparseCreate"]),
    ("cutensor", &["cutensorCreate"]),
    ("nccl", &["ncclCommInit"]),
    ("nvJitLink", &["nvJitLinkCreate"]),
    ("nvrtc", &["nvrtcCreateProgram"]),
];

/// The libraries that a build could see, by their files' names. The driver is never among them.
pub struct Libraries(BTreeMap<String, PathBuf>);

#[derive(Default)]
pub struct Needs {
    /// Each by the name that the loader knows it by.
    pub found: BTreeMap<String, PathBuf>,
    /// Those that it cannot do without, and that are not installed.
    pub missing: BTreeSet<String>,
    /// Those of `found` that it opens itself, by a name of its own choice.
    pub opened: BTreeSet<String>,
    /// Whether it cannot even start on a machine with no driver.
    pub links_driver: bool,
}

impl Needs {
    pub fn names(&self) -> Vec<String> {
        let driver = self.links_driver.then(|| DRIVER_LIBRARY.to_owned());
        self.found.keys().chain(&self.missing).cloned().chain(driver).collect()
    }
}

impl Libraries {
    pub fn of(selection: &Selection, built: &Built) -> Result<Self> {
        let (environment, mut all) = (Environment::of(selection)?, BTreeMap::new());
        let mut folders: Vec<PathBuf> = built.builds().flat_map(|(_, build)| build.runtime_dirs.clone()).collect();
        if let (Some(launcher), Ok(platform)) = (environment.launcher_or_toolkit(), selection.platform()) {
            folders.extend(late::library_folders(&launcher, &platform, &environment.env)?);
        }
        folders.extend(built.link_dirs.iter().filter(|folder| !folder.ends_with("stubs")).cloned());
        for path in folders.iter().flat_map(|folder| files::children(folder)) {
            // A conda environment and the system's folder also hold the C and C++ runtimes.
            let is_wanted = |name: &&str| name.contains(".so") && is_cudas(name) && !is_drivers(name);
            let name = path.file_name().and_then(|name| name.to_str()).filter(is_wanted);
            name.map(|name| all.entry(name.to_owned()).or_insert_with(|| path.clone()));
        }
        Ok(Self(all))
    }

    /// The library that `name` is or starts, with its soname.
    fn find(&self, name: &str) -> Option<(String, Binary)> {
        let is_whole = name.rsplit('.').next().is_some_and(|end| end.parse::<u32>().is_ok());
        let (_, path) = self
            .0
            .range(name.to_owned()..)
            .next()
            .filter(|(found, _)| *found == name || (!is_whole && found.starts_with(name)))?;
        let soname = Dynamic::of(Binary::open(path).ok()?.data())?.soname?;
        Some((soname.clone(), Binary::open(self.0.get(&soname).unwrap_or(path)).ok()?))
    }

    pub fn needed_by(&self, program: &Path) -> Result<Needs> {
        let (program, mut needs) = (Binary::open(program)?, Needs::default());
        let (Some(Dynamic { needed, .. }), strings) = (Dynamic::of(program.data()), constants(program.data())) else {
            return Ok(needs);
        };
        needs.links_driver = needed.iter().any(|name| name == DRIVER_LIBRARY);
        let late = memmem::find_iter(strings, MARK).map(|at| file_name_at(strings, at + MARK.len()));
        // Each with whether it must be there.
        let mut open = Vec::from_iter(needed.into_iter().chain(late).map(|name| (name, true)));
        let is_named = |function: &&str| memmem::find(strings, function.as_bytes()).is_some();
        for (library, functions) in FIRST_CALLS.iter().filter(|(_, functions)| functions.iter().any(is_named)) {
            let symbols = defined_symbols(program.data()).unwrap_or_default();
            let is_linked = symbols.iter().any(|(symbol, _)| functions.iter().any(|it| symbol.starts_with(it)));
            if !is_linked && open.iter().all(|(name, _)| link_name(name) != Some(library)) {
                let name = format!("lib{library}.so");
                needs.opened.extend(self.find(&name).map(|(soname, _)| soname));
                open.push((name, true));
            }
        }
        while let Some((name, is_needed)) = open.pop() {
            match self.find(&name) {
                Some((soname, _)) if needs.found.contains_key(&soname) => {}
                Some((soname, library)) => {
                    let needed = Dynamic::of(library.data()).unwrap_or_default().needed;
                    open.extend(
                        needed.into_iter().map(|name| (name, true)).chain(named_in(&library).map(|name| (name, false))),
                    );
                    needs.found.insert(soname, library.path);
                }
                None => needs.missing.extend((is_needed && is_cudas(&name) && !is_drivers(&name)).then_some(name)),
            }
        }
        Ok(needs)
    }
}

fn is_drivers(name: &str) -> bool {
    ["libcuda.so", "libnvidia-", "libnvcuvid", "libcudadebugger"].iter().any(|start| name.starts_with(start))
}

fn file_name_at(text: &[u8], at: usize) -> String {
    let name = text[at..].iter().take_while(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(byte));
    name.map(|&byte| char::from(byte)).collect::<String>().trim_end_matches('.').to_owned()
}

/// The libraries that `library` may open by itself.
fn named_in(library: &Binary) -> impl Iterator<Item = String> {
    let strings = constants(library.data());
    let names = memmem::find_iter(strings, "lib").map(|at| file_name_at(strings, at));
    BTreeSet::from_iter(names.filter(|name| name.contains(".so") && is_cudas(name))).into_iter()
}
