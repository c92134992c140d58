//! The toolkit, as a build script sees it.

use std::fmt;
use std::ops::Deref;
use std::path::{Path, PathBuf};

use cuda_build_engine::Store;
use cuda_build_toolkit::arch::Arch;
use cuda_build_toolkit::{Env, Layout, Result};
use semver::Version;

/// An installed CUDA toolkit.
///
/// ```no_run
/// match cuda_build::Toolkit::find() {
///     Ok(toolkit) => println!("cargo:rustc-env=CUDA_VERSION={}", toolkit.version()),
///     Err(error) if error.kind() == cuda_build::ErrorKind::ToolkitNotFound => { /* use the CPU */ }
///     Err(error) => panic!("{error}"),
/// }
/// ```
#[derive(Clone, Debug)]
pub struct Toolkit(pub(crate) cuda_build_toolkit::Toolkit);

impl Toolkit {
    /// Finds the toolkit for `env`, and tells Cargo nothing.
    pub fn find_in(env: &Env) -> Result<Self> {
        cuda_build_toolkit::Toolkit::find_in(env, &Store::from_env(env)?).map(Self)
    }

    /// nvcc's version, such as 13.2.51.
    pub fn version(&self) -> &Version {
        self.0.version()
    }

    /// The compiler driver.
    pub fn nvcc(&self) -> &Path {
        self.0.nvcc()
    }

    /// The folder that holds `bin`.
    pub fn root(&self) -> &Path {
        self.0.root()
    }

    /// The folders of the toolkit's headers.
    pub fn include_dirs(&self) -> &[PathBuf] {
        self.0.include_dirs()
    }

    /// The folders of the toolkit's libraries for this machine, without the stubs.
    pub fn lib_dirs(&self) -> &[PathBuf] {
        self.0.lib_dirs()
    }

    /// Every architecture it can build, with the `a` and `f` forms, in numeric order.
    pub fn supported_archs(&self) -> &[Arch] {
        self.0.supported_archs()
    }

    /// How it was installed.
    pub fn layout(&self) -> Layout {
        self.0.layout()
    }

    /// Why this toolkit was chosen, in words: a variable's name, or where it was found.
    pub fn origin(&self) -> &str {
        self.0.origin()
    }

    /// One of the toolkit's own programs, such as `cuobjdump`, if it is installed.
    pub fn tool(&self, name: &str) -> Option<PathBuf> {
        self.0.tool(name)
    }
}

impl Deref for Toolkit {
    type Target = cuda_build_toolkit::Toolkit;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

/// Such as "CUDA 13.2".
impl fmt::Display for Toolkit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
