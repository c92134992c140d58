//! The variables that lead build scripts to the launcher, to the toolkit and to the architectures.

use std::path::{Path, PathBuf};

use cuda_build::{ArchList, Archs};
use cuda_build_toolkit::digest::Key;
use cuda_build_toolkit::gpu::{NoGpu, why_no_gpu};
use cuda_build_toolkit::{CACHES, Env, Host, REAL_NVCC, ROOT_VARIABLES, Toolkit};

use super::change::Change;
use super::detect::Needs;
use super::fronts::{self, CACHE_VARIABLE, SMI};
use super::record::Lasting;
use super::tree::Tree;
use super::windows;
use crate::failure::{Failure, Result};
use crate::project;

/// The folder from which line information names files.
pub const ROOT_VARIABLE: &str = "CUDA_BUILD_ROOT";

const CUDARC_VARIABLE: &str = "CUDARC_CUDA_VERSION";
const CMAKE_LAUNCHER: &str = "CMAKE_CUDA_COMPILER_LAUNCHER";

/// The launcher for one toolkit and one list.
#[derive(Clone, Debug)]
pub struct Launcher {
    pub toolkit: Toolkit,
    /// From `CUDA_ARCHS`. Without it, each script's own choice stands.
    pub archs: Option<Archs>,
    /// The workspace's root, where there is one.
    pub root: Option<PathBuf>,
    /// Whether plain Cargo builds with these variables too.
    pub is_for_shell: bool,
    /// What the graph's scripts are known to want.
    pub needs: Needs,
    tree: Tree,
    /// On Windows, the compiler that scripts are given.
    msvc: Option<Host>,
}

impl Launcher {
    /// `fallback` is a folder for the tree of links, should the user's data folder be read-only.
    pub fn new(env: &Env, toolkit: Toolkit, fallback: Option<&Path>) -> Result<Self> {
        let resolve = |list: ArchList| toolkit.resolve(&list, &archs_origin(env));
        let archs = env.parsed("CUDA_ARCHS")?.map(resolve).transpose()?;
        let msvc = cfg!(windows).then(|| windows::compiler(env, &toolkit)).transpose()?;
        Ok(Self { archs, msvc, ..Self::without_list(env, toolkit, fallback)? })
    }

    pub fn without_list(env: &Env, toolkit: Toolkit, fallback: Option<&Path>) -> Result<Self> {
        let tree = Tree::make(env, &toolkit, fallback)?;
        if std::env::join_paths([tree.root()]).is_err() {
            return Err(Failure::bad_input(format!("{} cannot be put on PATH", tree.root().display()))
                .help("set CARGO_CUDA_HOME to a folder with no colon in its path"));
        }
        Ok(Self { toolkit, archs: None, root: None, is_for_shell: false, needs: Needs::UNKNOWN, tree, msvc: None })
    }

    pub fn changes(&self, env: &Env) -> Vec<(&'static str, Change)> {
        let mut changes = match &self.msvc {
            Some(host) => windows::changes(env, &self.toolkit, host),
            None => self.to_the_tree(env),
        };
        changes.extend(self.is_for_shell.then(|| self.own_out_dirs()).into_iter().flatten());
        let unset = self.root.as_ref().filter(|_| env.path(ROOT_VARIABLE).is_none());
        changes.extend(unset.map(|root| (ROOT_VARIABLE, Change::Set(root.into()))));
        let release = self.needs.for_cudarc(self.toolkit.version()).filter(|_| env.os(CUDARC_VARIABLE).is_none());
        changes.extend(release.map(|release| (CUDARC_VARIABLE, Change::Set(release.into()))));
        changes.extend(
            self.needs.has_bindgen.then(|| ("CPATH", Change::Prepend(vec![self.root_for_scripts().join("include")]))),
        );
        let lists = self.archs.iter().flat_map(lists_for_scripts);
        changes.extend(lists.map(|(name, value)| (name, Change::Set(value.into()))));
        changes
    }

    fn to_the_tree(&self, env: &Env) -> Vec<(&'static str, Change)> {
        let (root, nvcc, libraries) = (self.tree.root(), self.tree.nvcc(), self.tree.libraries());
        let mut changes = Vec::from(ROOT_VARIABLES.map(|name| (name, Change::Set(root.into()))));
        // Scripts look for `lib64` below each of its folders.
        changes.push(("CUDA_LIBRARY_PATH", Change::Prepend(vec![root.into()])));
        changes.push(("NVCC", Change::Set(nvcc.clone().into())));
        if env.path("CUDACXX").is_none_or(|chosen| self.is_nvcc(&chosen)) {
            changes.push(("CUDACXX", Change::Set(nvcc.into())));
        }
        let caches = CACHES.into_iter().filter(|name| fronts::behind(name, env).is_some());
        let fronts = caches.chain(self.archs.as_ref().map(|_| SMI)).map(|name| self.tree.front(name));
        let folders = [self.tree.nvcc()].into_iter().chain(fronts).filter_map(|path| Some(path.parent()?.to_owned()));
        changes.push(("PATH", Change::Prepend(folders.collect())));
        changes.extend(self.in_front_of_caches(env));
        // FindCUDAToolkit looks in the real toolkit, where the wheels have no `libcudart.so`.
        changes.push(("CMAKE_LIBRARY_PATH", Change::Prepend(vec![libraries.clone()])));
        // The stub of the driver lets a program link where there is no GPU. It must never be found at run time.
        let stubs = Some(libraries.join("stubs")).filter(|folder| folder.exists());
        changes.push(("LIBRARY_PATH", Change::Prepend([libraries].into_iter().chain(stubs).collect())));
        changes.push(self.library_path(false));
        changes
    }

    /// The compiler caches that variables name. `cc` puts Cargo's own before nvcc.
    fn in_front_of_caches(&self, env: &Env) -> Vec<(&'static str, Change)> {
        let cache = |path: &PathBuf| CACHES.into_iter().find(|name| path.ends_with(name));
        let mut changes = Vec::new();
        let wrapper = match env.all().get("RUSTC_WRAPPER") {
            Some(wrapper) => Some(wrapper.into()),
            None => project::config().program(&["build", "rustc-wrapper"]),
        };
        if let Some((name, wrapper)) = wrapper.and_then(|path| Some((cache(&path)?, which::which(path).ok()?))) {
            changes.extend((!fronts::is_launcher(&wrapper)).then(|| (CACHE_VARIABLE, Change::Set(wrapper.into()))));
            changes.push(("RUSTC_WRAPPER", Change::Set(self.tree.front(name).into())));
        }
        let of_cmake = env.path(CMAKE_LAUNCHER).as_ref().and_then(cache);
        changes.extend(of_cmake.map(|name| (CMAKE_LAUNCHER, Change::Set(self.tree.front(name).into()))));
        changes
    }

    /// Plain Cargo would keep what a script built for another list or toolkit. It does give each script another
    /// `OUT_DIR` when the scripts' profile changes, and above its default of 256 this setting has no other effect.
    fn own_out_dirs(&self) -> [(&'static str, Change); 2] {
        let list = self.archs.as_ref().map(Archs::to_string).unwrap_or_default();
        let hash = Key::new("out dirs").path(self.tree.root()).text(&list).finish();
        let units = u32::from_le_bytes([hash.bytes()[0], hash.bytes()[1], hash.bytes()[2], 1]).to_string();
        ["CARGO_PROFILE_DEV_BUILD_OVERRIDE_CODEGEN_UNITS", "CARGO_PROFILE_RELEASE_BUILD_OVERRIDE_CODEGEN_UNITS"]
            .map(|name| (name, Change::Set(units.clone().into())))
    }

    /// A `CUDACXX` that names another compiler, such as clang, is the user's choice and stays.
    fn is_nvcc(&self, path: &Path) -> bool {
        let real = |path: &Path| which::which(path).ok()?.canonicalize().ok();
        path.with_file_name(REAL_NVCC).is_symlink() || real(path) == real(self.toolkit.nvcc())
    }

    /// The change that lets a program find the toolkit's shared libraries. Tests that link the driver get its stub
    /// where there is none, so that those which use no GPU can run.
    pub fn library_path(&self, for_tests: bool) -> (&'static str, Change) {
        if cfg!(windows) {
            return ("PATH", Change::Prepend(windows::program_folders(&self.toolkit)));
        }
        let stub = (for_tests && why_no_gpu() == Some(NoGpu::NoDriver)).then(|| self.tree.stub_as_driver());
        ("LD_LIBRARY_PATH", Change::Prepend([self.tree.libraries()].into_iter().chain(stub).collect()))
    }

    /// Links the libraries that were installed since this was made.
    pub fn refresh(&self) -> Result<()> {
        self.tree.fill(&self.toolkit)
    }

    /// What scripts take for the toolkit's root.
    pub fn root_for_scripts(&self) -> &Path {
        if cfg!(windows) { self.toolkit.root() } else { self.tree.root() }
    }

    pub fn lasting(&self, package: &str) -> Lasting {
        Lasting::new(self.tree.root(), package)
    }

    /// The toolkit's own folders of libraries, then the links that also lead to NCCL and cuDNN.
    pub fn library_folders(&self) -> Vec<PathBuf> {
        [self.toolkit.lib_dirs(), &[self.tree.libraries()]].concat()
    }
}

/// Who asked for the list, for errors.
pub fn archs_origin(env: &Env) -> String {
    format!("CUDA_ARCHS={}", env.text("CUDA_ARCHS").unwrap_or_default().trim())
}

/// The list in the words of cudaforge and bindgen_cuda, of CMake, and of PyTorch.
///
/// The first two take one number. It is the lowest, since scripts choose features by it and PTX runs on later GPUs.
fn lists_for_scripts(archs: &Archs) -> [(&'static str, String); 3] {
    let (mut cmake, mut torch) = (Vec::new(), Vec::new());
    for target in archs.targets() {
        let (arch, name) = (target.arch, target.arch.short_name());
        let kind = match (target.machine_code, target.ptx) {
            (true, true) => "",
            (true, false) => "-real",
            (false, _) => "-virtual",
        };
        // Older CMake refuses `100f`. Its calls get the family all the same, with the list.
        cmake.push(format!("{}{kind}", name.trim_end_matches('f')));
        let (suffix, ptx) = (name.trim_start_matches(char::is_numeric), if target.ptx { "+PTX" } else { "" });
        torch.push(format!("{}.{}{suffix}{ptx}", arch.major(), arch.minor()));
    }
    let lowest = archs.iter().next().map(|arch| arch.number().to_string()).unwrap_or_default();
    [("CUDA_COMPUTE_CAP", lowest), ("CUDAARCHS", cmake.join(";")), ("TORCH_CUDA_ARCH_LIST", torch.join(";"))]
}
