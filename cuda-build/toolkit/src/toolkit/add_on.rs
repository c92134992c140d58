//! NVIDIA's libraries that are released apart from the toolkit, and where each kind of installation puts them.

use std::path::{Path, PathBuf};

use cuda_build_formats::{Error, Result};

use super::{Managed, Toolkit};
use crate::base::env::Env;

/// A library that is released apart from the toolkit.
#[derive(Clone, Copy, Debug)]
pub struct AddOn {
    /// As `cargo cuda setup --with` takes it. The names of its library files start with it.
    pub name: &'static str,
    variable: &'static str,
    header: &'static str,
    /// Its folder in `site-packages`.
    wheel: &'static str,
}

/// Where an add-on is installed.
#[derive(Clone, Debug)]
pub struct AddOnFolders {
    /// The folders of its headers, without those that the host compiler searches anyway.
    pub include_dirs: Vec<PathBuf>,
    /// The folders that may hold its libraries, among others.
    pub lib_dirs: Vec<PathBuf>,
}

impl AddOn {
    /// Collective communication between GPUs.
    pub const NCCL: Self = Self { name: "nccl", variable: "NCCL_ROOT", header: "nccl.h", wheel: "nvidia/nccl" };
    /// Kernels for neural networks.
    pub const CUDNN: Self = Self { name: "cudnn", variable: "CUDNN_ROOT", header: "cudnn.h", wheel: "nvidia/cudnn" };
    /// Templates for matrix products. It has only headers.
    pub const CUTLASS: Self = Self {
        name: "cutlass",
        variable: "CUTLASS_ROOT",
        header: "cutlass/cutlass.h",
        wheel: "cutlass_library/source",
    };

    /// The add-on that has the library `name`, such as `cudnn_graph`.
    pub fn of_library(name: &str) -> Option<Self> {
        [Self::NCCL, Self::CUDNN].into_iter().find(|add_on| name.starts_with(add_on.name))
    }

    /// Looks at its variable, beside the toolkit's libraries in `lib_dirs`, in the toolkit, in what `cargo cuda setup`
    /// installed, then in the system. `processor` starts the target's triple.
    pub fn find(self, toolkit: &Toolkit, lib_dirs: &[PathBuf], processor: &str, env: &Env) -> Result<AddOnFolders> {
        let Self { name, variable, header, .. } = self;
        if let Some(root) = env.path(variable) {
            return self.in_root(&std::path::absolute(&root).unwrap_or_default(), processor).ok_or_else(|| {
                Error::setting(format!("{variable}={} has no include/{header}", root.display()))
                    .help(format!("set {variable} to the folder that holds {name}'s `include`, or unset it"))
            });
        }
        let is_headers = name == Self::CUTLASS.name;
        // A toolkit of the system's gets its add-ons from there too. A library serves one major release.
        let installed = Managed::from_env(env).and_then(|managed| {
            let release = managed.folder().join(format!("{}.", toolkit.version().major));
            managed
                .current()
                .filter(|root| is_headers || root.to_string_lossy().starts_with(&*release.to_string_lossy()))
        });
        let mut roots: Vec<&Path> = lib_dirs.iter().filter_map(|folder| folder.parent()).collect();
        // These hold libraries for this machine's processor alone.
        if processor == std::env::consts::ARCH || is_headers {
            roots.extend(
                [Some(toolkit.root()), installed.as_deref(), Some(Path::new("/usr/local"))].into_iter().flatten(),
            );
        }
        roots.push(Path::new("/usr"));
        let in_wheel = |root: &Path| {
            let packages = root.parent().filter(|parent| parent.ends_with("nvidia"))?.parent()?;
            self.in_root(&packages.join(self.wheel), processor)
        };
        roots.iter().find_map(|root| self.in_root(root, processor).or_else(|| in_wheel(root))).ok_or_else(|| {
            let semver::Version { major, minor, .. } = toolkit.version();
            let version = if is_headers { String::new() } else { format!(" --version {major}.{minor}") };
            Error::toolchain(format!("{name} was not found"))
                .note(format!("looked for {header} with {toolkit} in {}, and in the system", toolkit.root().display()))
                .help(format!(
                    "run `cargo cuda setup --with {name}{version}`, or set {variable} to the folder that holds its `include`"
                ))
        })
    }

    fn in_root(self, root: &Path, processor: &str) -> Option<AddOnFolders> {
        let (include, multiarch) = (root.join("include"), format!("{processor}-linux-gnu"));
        if !include.join(self.header).is_file() && !include.join(&multiarch).join(self.header).is_file() {
            return None;
        }
        let existing = |names: &[&str]| names.iter().map(|name| root.join(name)).filter(|path| path.is_dir()).collect();
        Some(AddOnFolders {
            // CUTLASS's sources keep its utilities apart.
            include_dirs: existing(if root == Path::new("/usr") { &[] } else { &["include", "tools/util/include"] }),
            lib_dirs: existing(&[&format!("lib/{multiarch}"), "lib/x64", "lib64", "lib"]),
        })
    }
}
