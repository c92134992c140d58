//! A tree of links that looks like a toolkit from NVIDIA's installer, with the launcher as its `bin/nvcc`.
//!
//! Callers take the toolkit's root from nvcc's path, and expect `include` and `lib64` there. Build scripts record
//! these paths, so the tree stays, and its path changes only with the toolkit.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use cuda_build_toolkit::digest::Key;
use cuda_build_toolkit::gpu::DRIVER_LIBRARY;
use cuda_build_toolkit::{CACHES, Env, Layout, Managed, REAL_NVCC, Toolkit, files, make_driver_stub};

use super::fronts::{DEVICE_QUERY, SMI};
use crate::failure::{At, Failure, Result};

/// `bin` goes first on `PATH`, so it gets only CUDA's programs, and not the rest of a conda environment or of `/usr`.
const PROGRAMS: &str =
    "bin2c compute-sanitizer cu++filt cuda-gdb cudafe++ cuobjdump fatbinary nvdisasm nvlink nvprune ptxas";
const OTHER_ENTRIES: [&str; 5] = ["nvvm", "targets", "extras", "version.json", "version.txt"];

#[derive(Clone, Debug)]
pub struct Tree(PathBuf);

impl Tree {
    /// Makes the tree, or brings it up to date, beside the installed toolkits or else in `fallback`.
    pub fn make(env: &Env, toolkit: &Toolkit, fallback: Option<&Path>) -> Result<Self> {
        let name = Key::new("launcher").path(toolkit.nvcc()).digest(toolkit.identity()).finish().short();
        let usual = Managed::from_env(env).map(|managed| managed.folder().with_file_name("launchers"));
        let mut result = Err(Failure::unavailable("there is no folder for the launcher"));
        for folder in usual.as_deref().into_iter().chain(fallback) {
            let tree = Self(folder.join(format!("{}-{name}", toolkit.version())));
            result = tree.fill(toolkit).map(|()| tree);
            if result.is_ok() {
                break;
            }
        }
        result.map_err(|failure| failure.help("set CARGO_CUDA_HOME to a folder that you can write to"))
    }

    pub fn root(&self) -> &Path {
        &self.0
    }

    pub fn nvcc(&self) -> PathBuf {
        self.0.join("bin/nvcc")
    }

    /// The launcher under the name of another program, alone in its folder.
    pub fn front(&self, name: &str) -> PathBuf {
        self.0.join("fronts").join(name).join(name)
    }

    pub fn libraries(&self) -> PathBuf {
        self.0.join("lib64")
    }

    /// A folder in which the stub has the driver's name.
    pub fn stub_as_driver(&self) -> PathBuf {
        self.0.join("no-driver")
    }

    pub(super) fn fill(&self, toolkit: &Toolkit) -> Result<()> {
        files::create_dir(&self.0)?;
        // There it only holds the records that outlast `cargo clean`.
        if cfg!(windows) {
            return Ok(());
        }
        let _lock = crate::files::lock(&self.0.join("lock"), || {})?.ok();
        let link = |target: &Path, name: &Path| match self.0.join(name) {
            at if fs::read_link(&at).is_ok_and(|old| old == target) => Ok(()),
            at => files::link(target, &at),
        };
        link(toolkit.nvcc(), &Path::new("bin").join(REAL_NVCC))?;
        for (name, path) in PROGRAMS.split_whitespace().filter_map(|name| Some((name, toolkit.tool(name)?))) {
            link(&path, &Path::new("bin").join(name))?;
        }
        link("nvcc".as_ref(), &Path::new("bin").join(DEVICE_QUERY))?;
        for name in CACHES.into_iter().chain([SMI]) {
            link("../../bin/nvcc".as_ref(), &self.front(name))?;
        }
        for name in OTHER_ENTRIES.iter().filter(|name| toolkit.root().join(name).exists()) {
            link(&toolkit.root().join(name), name.as_ref())?;
        }
        if let Some(headers) = toolkit.include_dirs().first() {
            link(headers, "include".as_ref())?;
        }
        files::create_dir(&self.libraries())?;
        link("lib64".as_ref(), "lib".as_ref())?;
        for (name, path) in libraries(toolkit) {
            link(&path, &Path::new("lib64").join(name))?;
        }
        // Scripts link this out of habit, and from CUDA 13 on only NVIDIA's installer has it.
        let culibos = self.libraries().join("libculibos.a");
        if culibos.symlink_metadata().is_err() {
            files::write(&culibos, b"!<arch>\n")?;
        }
        let stubs = self.libraries().join("stubs");
        if toolkit.layout() == Layout::Wheels && !stubs.join("libcuda.so").exists() {
            let partial = stubs.join("partial");
            files::create_dir(&stubs)?;
            // Without a C compiler nothing is linked either.
            if make_driver_stub(&mut Command::new("cc"), toolkit.include_dirs(), &partial).is_ok() {
                fs::rename(&partial, stubs.join("libcuda.so")).at("write to", &stubs)?;
            }
        }
        link("../lib64/stubs/libcuda.so".as_ref(), &self.stub_as_driver().join(DRIVER_LIBRARY))?;
        self.install_launcher()
    }

    /// The launcher is this program under another name. A symbolic link would not do, since callers resolve it.
    fn install_launcher(&self) -> Result<()> {
        let (ourselves, nvcc) = (std::env::current_exe().at("find", Path::new("cargo-cuda"))?, self.nvcc());
        let version = |path: &Path| fs::metadata(path).and_then(|data| Ok((data.len(), data.modified()?)));
        let (size, modified) = version(&ourselves).at("read", &ourselves)?;
        if version(&nvcc).is_ok_and(|found| found == (size, modified)) {
            return Ok(());
        }
        let partial = self.0.join("nvcc.partial");
        let _ = fs::remove_file(&partial);
        let copy = |_| fs::copy(&ourselves, &partial).and_then(|_| fs::File::open(&partial)?.set_modified(modified));
        fs::hard_link(&ourselves, &partial).or_else(copy).and_then(|()| fs::rename(&partial, &nvcc)).at("write", &nvcc)
    }
}

/// Each of CUDA's libraries by its name in `lib64`. The wheels have no `libcudart.so`, which `-lcudart` needs.
fn libraries(toolkit: &Toolkit) -> BTreeMap<OsString, PathBuf> {
    let mut found = BTreeMap::new();
    // conda puts cuDNN and NCCL in its top `lib`, beside a libstdc++ that must stay off the link path.
    let folders = toolkit.lib_dirs().iter().cloned().chain([toolkit.root().join("lib")]);
    let own_wheels = ["nccl", "cudnn"].map(|name| toolkit.root().with_file_name(name).join("lib"));
    let folders = folders.chain(own_wheels.into_iter().filter(|_| toolkit.layout() == Layout::Wheels));
    for path in folders.flat_map(|folder| files::children(&folder)) {
        let Some(name) = path.file_name().and_then(|name| name.to_str()).filter(|name| is_cudas(name)) else {
            continue;
        };
        if let Some((stem, _)) = name.split_once(".so.") {
            found.entry(format!("{stem}.so").into()).or_insert_with(|| path.clone());
        }
        found.entry(name.into()).or_insert_with(|| path.clone());
    }
    found
}

/// Whether an entry of a folder of libraries is NVIDIA's, by its name.
pub fn is_cudas(name: &str) -> bool {
    name == "stubs" || cuda_build_toolkit::is_cuda_library(name)
}
