//! The link lines for the CUDA runtime, NVIDIA's libraries and the C++ runtime.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use cuda_build_toolkit::digest::Key;
use cuda_build_toolkit::{
    AddOn, AddOnFolders, Env, Error, ErrorKind, Family, Platform, Result, TargetFolders, files, is_cuda_library, late,
};

use super::{exact, loader};
use crate::directive::Directive;
use crate::engine;
use crate::link_folder::backdate;
use crate::manifest::Product;
use crate::settings::{Cudart, Load, Settings};
use crate::tools::Tools;

/// What static libraries need directly after them. A `?` marks those that only some releases have.
const NEEDS: [(&str, &str); 6] = [
    ("cublas_static", "cublasLt_static"),
    ("nvrtc_static", "nvrtc-builtins_static? nvptxcompiler_static?"),
    ("nvJitLink_static", "nvptxcompiler_static?"),
    ("cufft_static", "nvJitLink_static? nvrtc_static?"),
    ("cusparse_static", "nvJitLink_static?"),
    ("cusolver_static", "cusolver_lapack_static cusolver_metis_static? metis_static? cusparse_static cublas_static"),
];

/// The libraries that `cargo cuda setup --with` takes, shared and static.
const INSTALLABLE: [&str; 6] = ["cublas", "cufft", "curand", "cusolver", "cusparse", "nvrtc"];

#[derive(Default)]
pub(crate) struct LinkLines {
    pub(crate) directives: Vec<Directive>,
    /// Where the shared libraries among them are.
    pub(crate) runtime_dirs: Vec<PathBuf>,
}

/// Finds the libraries that a build asks for.
pub(crate) struct Libraries<'a> {
    env: &'a Env,
    settings: &'a Settings,
    tools: &'a Tools,
    platform: &'a Platform,
}

impl<'a> Libraries<'a> {
    pub(crate) fn new(env: &'a Env, settings: &'a Settings, tools: &'a Tools, platform: &'a Platform) -> Self {
        Self { env, settings, tools, platform }
    }

    /// The folders of the add-ons' headers. A missing library is an error here, before its header's absence would be.
    pub(crate) fn headers(&self, product: Product) -> Result<Vec<PathBuf>> {
        let mut folders = Vec::new();
        for name in self.settings.libraries.iter().filter(|name| *name != "cuda") {
            if product == Product::Library {
                self.find(name)?;
            }
            if let Some(Ok(add_on)) = AddOn::of_library(name).map(|add_on| self.add_on(add_on)) {
                folders.extend(add_on.include_dirs);
            }
        }
        if self.settings.cutlass {
            folders.extend(self.add_on(AddOn::CUTLASS)?.include_dirs);
        }
        Ok(folders)
    }

    /// For a build that links nothing itself, the rpath of every library that a dependency could link.
    pub(crate) fn rpath_for_dependencies(&self) -> Result<Vec<Directive>> {
        if !self.settings.rpath {
            return Ok(Vec::new());
        }
        let mut folders = self.tools.folders.lib_dirs.clone();
        for path in ["nccl", "cudnn"].into_iter().flat_map(|name| self.find(name)) {
            add_folder_of(&path, &mut folders);
        }
        loader::rpath(&folders, self.platform)
    }

    /// Every library is named plainly, even the static ones. rustc then bundles none into an rlib, and accepts
    /// the same line from several builds of one script, which it refuses for a line with modifiers.
    ///
    /// Links to libraries are made in `links`. `own` is an archive of ours that follows the
    /// script's libraries, and `extra` are further ones of the toolkit.
    pub(crate) fn lines(&self, links: &Path, own: Option<String>, extra: &[&str]) -> Result<LinkLines> {
        let (env, settings) = (self.env, self.settings);
        let cudart = match settings.cudart.unwrap_or(Cudart::Static) {
            Cudart::Static => Some("cudart_static"),
            Cudart::Shared => Some("cudart"),
            Cudart::None => None,
        };
        files::reset_dir(links)?;
        let (mut names, mut lines) = (Vec::<String>::new(), LinkLines::default());
        let mut search: Vec<PathBuf> = self.tools.folders.lib_dirs.clone();
        let mut asked = Vec::from_iter(settings.libraries.iter().map(String::as_str));
        // Some releases of CUTLASS call the driver for TMA. The linker drops it from a program that does not.
        if settings.cutlass && !asked.contains(&"cuda") && !self.platform.crt_static {
            asked.push("cuda");
        }
        for name in asked.into_iter().chain(extra.iter().copied()).chain(cudart) {
            if name == "cuda" && !self.platform.is_msvc() {
                names.push(self.driver(links, &mut search)?);
                continue;
            }
            let path = self.find(name)?;
            self.add_with_needs(name, links, &mut names)?;
            let file = file_name(&path);
            if self.platform.is_msvc() {
                add_folder_of(&path, &mut search);
            } else if file.contains(".so") {
                self.expose(&path, name, links, &mut lines.runtime_dirs)?;
            } else if AddOn::of_library(name).is_some() {
                files::link(&path, &links.join(file))?;
            }
        }
        let before_cudart = names.len() - usize::from(cudart.is_some());
        names.splice(before_cudart..before_cudart, own);
        if !files::children(links).is_empty() {
            search.push(links.to_owned());
            // The folder does not come back with a target folder that is restored, and the script must then run.
            let mark = links.join(Key::new("links").texts(&names).finish().short());
            files::create_dir(&mark)?;
            lines.directives.extend(backdate(&mark).is_ok().then_some(Directive::WatchPath(mark)));
        }
        if !lines.runtime_dirs.is_empty() {
            search.extend(loader::spellings_for_cargo(links, env, self.platform));
        }
        if settings.rpath {
            lines.directives.extend(loader::rpath(&lines.runtime_dirs, self.platform)?);
        }

        if !self.platform.is_msvc() {
            names.extend(
                settings
                    .openmp
                    .then(|| if self.tools.host.family == Family::Clang { "omp" } else { "gomp" }.to_owned()),
            );
            names.push(env.text("CXXSTDLIB").unwrap_or_else(|| "stdc++".to_owned()));
            // Part of libc itself from glibc 2.34 on.
            names.extend(
                ["rt", "dl", "pthread"]
                    .iter()
                    .filter(|_| self.platform.target.contains("linux"))
                    .map(|name| name.to_string()),
            );
        }
        lines.directives.extend(search.into_iter().map(Directive::LinkSearch));
        // A library must come after all that need it, so of repeats the last stays.
        let last = |(at, name): &(usize, &String)| !names[at + 1..].contains(name);
        lines
            .directives
            .extend(names.iter().enumerate().filter(last).map(|(_, name)| Directive::LinkLibrary(name.clone())));
        Ok(lines)
    }

    fn add_with_needs(&self, name: &str, links: &Path, names: &mut Vec<String>) -> Result<()> {
        let library = self.find(name)?;
        names.push(match self.platform.is_msvc() {
            true => name.to_owned(),
            false if file_name(&library).contains(".so") && self.is_late(name)? => self.late(name, &library, links)?,
            false => exact::name(&self.tools.host, name, &library, links, engine::get(self.env)?.store())?,
        });
        if !name.ends_with("_static") || name == "cudart_static" {
            return Ok(());
        }
        let needs = NEEDS.iter().find(|(library, _)| *library == name).map_or("", |(_, needs)| needs);
        for need in needs.split_whitespace().chain(["culibos?"]) {
            match self.find(need.trim_end_matches('?')) {
                Ok(_) => self.add_with_needs(need.trim_end_matches('?'), links, names)?,
                Err(error) if !need.ends_with('?') => return Err(error.within(format!("needed by {name}"))),
                Err(_) => {}
            }
        }
        Ok(())
    }

    fn is_late(&self, name: &str) -> Result<bool> {
        if self.env.parsed("CUDA_BUILD_LOAD")?.or(self.settings.load) != Some(Load::Late) {
            return Ok(false);
        }
        late::can_be_late(name).then_some(true).ok_or_else(|| {
            Error::setting(format!("`{name}` cannot be loaded late, since it is not known how its functions fail"))
                .help(format!("link `{name}_static`, or load it at the start"))
        })
    }

    /// Makes the archive that stands for a shared library, and gives the name to link.
    fn late(&self, name: &str, library: &Path, links: &Path) -> Result<String> {
        let (name, memo) = (format!("{name}-late"), engine::get(self.env)?.store());
        late::write_archive(&self.tools.host, library, &links.join(format!("lib{name}.a")), memo)?;
        Ok(name)
    }

    fn add_on(&self, add_on: AddOn) -> Result<AddOnFolders> {
        let processor = self.platform.target.split('-').next().unwrap_or_default();
        add_on.find(&self.tools.toolkit, &self.tools.folders.lib_dirs, processor, self.env)
    }

    fn find(&self, name: &str) -> Result<PathBuf> {
        let folders = &self.tools.folders;
        let own = self.find_in(&folders.lib_dirs, name);
        if let Some(add_on) = AddOn::of_library(name) {
            let found = self.add_on(add_on).and_then(|add_on| {
                self.find_in(&add_on.lib_dirs, name).ok_or_else(|| {
                    Error::toolchain(format!("the library `{name}` is not installed with its headers"))
                        .note(format!("looked in {:?}", add_on.lib_dirs))
                        .help("check the name, or install that library")
                })
            });
            // A script may bring the headers for a library that was copied into the toolkit.
            return found.or_else(|error| own.filter(|_| error.kind() != ErrorKind::Setting).ok_or(error));
        }
        own.ok_or_else(|| {
            let error = Error::toolchain(format!(
                "{} has no library `{name}` for {}",
                self.tools.toolkit, self.platform.target
            ));
            match name.trim_end_matches("_static") {
                _ if folders.lib_dirs.is_empty() => error.help(TargetFolders::HELP),
                "cutlass" => error.help("CUTLASS has only headers: call cutlass(true) instead"),
                part if INSTALLABLE.contains(&part) => {
                    error.help(format!("run `cargo cuda setup --with {}`", name.replace('_', "-")))
                }
                _ => {
                    let stem =
                        |path: PathBuf| Some(file_name(&path).trim_start_matches("lib").split_once('.')?.0.to_owned());
                    let known = files_in(&folders.lib_dirs).into_iter().filter_map(stem);
                    let known = known.filter(|name| is_cuda_library(&format!("lib{name}")));
                    error
                        .note(format!("it has: {}", Vec::from_iter(BTreeSet::from_iter(known)).join(" ")))
                        .help("check the name, or install that library")
                }
            }
        })
    }

    fn find_in(&self, folders: &[PathBuf], name: &str) -> Option<PathBuf> {
        let fits = |file: &str| match self.platform.is_msvc() {
            true => file == format!("{name}.lib"),
            false => file
                .strip_prefix("lib")
                .and_then(|rest| rest.strip_prefix(name))
                .is_some_and(|rest| rest == ".a" || rest.starts_with(".so")),
        };
        // A shared library is preferred, as the linker would.
        let fitting = files_in(folders).into_iter().filter(|path| fits(&file_name(path)));
        fitting.min_by_key(|path| file_name(path).ends_with(".a"))
    }

    /// `links` is on the loader's path under `cargo run` and `cargo test`, so the library, and those that it may load,
    /// get links there. The wheels also lack the plain name.
    fn expose(&self, library: &Path, name: &str, links: &Path, runtime_dirs: &mut Vec<PathBuf>) -> Result<()> {
        let link_all = |folder: &Path, prefix: &str| {
            let paths = if folder.starts_with("/usr/lib") { Vec::new() } else { files::children(folder) };
            let is_wanted = |file: &str| file.starts_with(prefix) && file.contains(".so.");
            let mut wanted = paths.iter().filter(|path| is_wanted(&file_name(path)));
            wanted.try_for_each(|path| files::link(path, &links.join(file_name(path))))
        };
        let folder = library.parent().unwrap_or(library);
        add_folder_of(library, runtime_dirs);
        match AddOn::of_library(name) {
            // An add-on loads parts of the toolkit. Its own folder may hold a whole conda environment's libraries.
            Some(add_on) => {
                if let Ok(cudart) = self.find("cudart") {
                    link_all(cudart.parent().unwrap_or(&cudart), "")?;
                    add_folder_of(&cudart, runtime_dirs);
                }
                link_all(folder, &format!("lib{}", add_on.name))?;
                if let Some(runtime) = loader::newer_cxx_runtime(folder, &self.tools.host) {
                    ["libstdc++.so", "libstdc++.so.6"]
                        .iter()
                        .try_for_each(|name| files::link(&runtime, &links.join(name)))?;
                }
            }
            None => link_all(folder, "")?,
        }
        files::link(library, &links.join(format!("lib{name}.so")))
    }

    /// The name to link for the driver. A stub must never be where the loader would take it for the real one.
    fn driver(&self, links: &Path, search: &mut Vec<PathBuf>) -> Result<String> {
        let (folders, host) = (&self.tools.folders, &self.tools.host);
        if let Some(stub) = folders.find("stubs/libcuda.so") {
            search.extend(stub.parent().map(Path::to_owned));
            return if self.is_late("cuda")? { self.late("cuda", &stub, links) } else { Ok("cuda".to_owned()) };
        }
        let mut compiler = Command::new(&host.path);
        compiler.args(host.flags.iter().filter(|flag| *flag != "-static"));
        let stub = links.join("libcuda_stub.so");
        cuda_build_toolkit::make_driver_stub(&mut compiler, &folders.include_dirs, &stub)?;
        if self.is_late("cuda")? { self.late("cuda", &stub, links) } else { Ok("cuda_stub".to_owned()) }
    }
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

fn files_in(folders: &[PathBuf]) -> Vec<PathBuf> {
    folders.iter().flat_map(|folder| files::children(folder)).filter(|path| path.is_file()).collect()
}

fn add_folder_of(file: &Path, folders: &mut Vec<PathBuf>) {
    let folder = file.parent().unwrap_or(file).to_owned();
    if !folders.contains(&folder) {
        folders.push(folder);
    }
}
