//! The platform being built for, and the toolkit's folders for it.

use std::io::Read;
use std::path::{Path, PathBuf};

use cuda_build_formats::{Error, Result, elf};

use super::Toolkit;
use crate::base::env::Env;

/// The platform that is built for, and the one that builds.
#[derive(Clone, Debug)]
pub struct Platform {
    /// The triple that is built for.
    pub target: String,
    /// This machine's triple.
    pub host: String,
    /// Whether the C runtime is linked statically.
    pub crt_static: bool,
}

impl Platform {
    /// For building on this machine, for itself.
    pub fn native() -> Self {
        let system = if cfg!(windows) { "pc-windows-msvc" } else { "unknown-linux-gnu" };
        let triple = format!("{}-{system}", std::env::consts::ARCH);
        Self { target: triple.clone(), host: triple, crt_static: false }
    }

    /// Whether the two differ.
    pub fn is_cross(&self) -> bool {
        self.target != self.host
    }

    /// Whether the target uses Microsoft's toolchain.
    pub fn is_msvc(&self) -> bool {
        self.target.ends_with("-msvc")
    }

    /// Fails for a program that could never reach a GPU.
    pub fn check_can_load_driver(&self) -> Result<()> {
        if !self.crt_static || !self.target.contains("linux") {
            return Ok(());
        }
        Err(Error::setting(format!("a program for {} with `crt-static` cannot use a GPU", self.target))
            .note("NVIDIA's driver is a shared library that needs the system's glibc, and a static program crashes when it opens that")
            .help("build for a `-linux-gnu` target without `crt-static`; `cargo cuda bundle` makes a folder that runs anywhere"))
    }

    fn is_cross_to_aarch64(&self) -> bool {
        self.target.starts_with("aarch64") && !self.host.starts_with("aarch64")
    }
}

/// The toolkit's headers and libraries for one platform.
#[derive(Clone, Debug, Default)]
pub struct TargetFolders {
    /// The folder of `targets` that nvcc must be told to use.
    pub name: Option<String>,
    /// The folders of headers.
    pub include_dirs: Vec<PathBuf>,
    /// Those of `include_dirs` that nvcc must be given.
    pub further_include_dirs: Vec<PathBuf>,
    /// Empty if the toolkit has headers that serve the platform, but no libraries for it.
    pub lib_dirs: Vec<PathBuf>,
}

impl TargetFolders {
    /// What to do where the toolkit has no libraries for the platform.
    pub const HELP: &str = "install NVIDIA's cuda-cross packages, or set CUDA_BUILD_TARGET_ROOT to a folder whose `lib` \
                                   holds the toolkit's aarch64 libraries";

    /// Where Debian has the toolkit's headers. Naming it to a compiler would put it before the C++ library's.
    pub const SYSTEM_HEADERS: &str = "/usr/include";

    /// The folders of `toolkit` that serve `platform`.
    pub fn of(toolkit: &Toolkit, platform: &Platform, env: &Env) -> Result<Self> {
        let mut further_include_dirs = toolkit.further_include_dirs().to_vec();
        further_include_dirs.retain(|folder| folder != Path::new(Self::SYSTEM_HEADERS));
        let (include_dirs, lib_dirs) = (toolkit.include_dirs().to_vec(), toolkit.lib_dirs().to_vec());
        let own = Self { name: None, include_dirs, further_include_dirs, lib_dirs };
        if !platform.is_cross_to_aarch64() {
            return Ok(own);
        }
        let targets = toolkit.root().join("targets");
        let installed =
            || ["sbsa-linux", "aarch64-linux"].into_iter().map(|name| targets.join(name)).find(|root| root.is_dir());
        let chosen = env.path("CUDA_BUILD_TARGET_ROOT").map(|root| targets.join(root));
        if let Some(root) = chosen.as_ref().filter(|root| !root.join("lib").is_dir()) {
            return Err(Error::setting(format!("CUDA_BUILD_TARGET_ROOT names {}, which has no `lib`", root.display()))
                .help(Self::HELP));
        }
        let name_of =
            |root: &Path| Some(root.strip_prefix(&targets).ok()?.iter().next()?.to_string_lossy().into_owned());
        Ok(match chosen.or_else(installed) {
            Some(root) if root.starts_with(&targets) => Self {
                name: name_of(&root),
                include_dirs: vec![root.join("include"), root.join("include/cccl")],
                further_include_dirs: Vec::new(),
                lib_dirs: vec![root.join("lib")],
            },
            // The headers are the same for every processor, so this machine's serve.
            root => {
                let lib_dirs = root.map_or(own.lib_dirs.clone(), |root| vec![root.join("lib")]);
                let lib_dirs = lib_dirs.into_iter().filter(|folder| holds_aarch64(folder)).collect();
                Self { name: own.include_dirs.first().and_then(|folder| name_of(folder)), lib_dirs, ..own }
            }
        })
    }

    /// The library with this file name.
    pub fn find(&self, file: &str) -> Option<PathBuf> {
        self.lib_dirs.iter().map(|folder| folder.join(file)).find(|path| path.is_file())
    }
}

/// A flat layout does not say whose libraries it has, but their ELF headers do.
fn holds_aarch64(folder: &Path) -> bool {
    const EM_AARCH64: u16 = 183;
    crate::base::files::children(folder).iter().any(|path| {
        let mut header = [0; 20];
        let read = std::fs::File::open(path).and_then(|mut file| file.read_exact(&mut header));
        read.is_ok() && elf::machine(&header) == Some(EM_AARCH64)
    })
}
