//! The toolkit, as a build script sees it.

use std::fmt;
use std::ops::Deref;

use cuda_build_engine::Store;
use cuda_build_toolkit::{Env, Result};

/// An installed CUDA toolkit. It dereferences to what is known of it, such as its version and its folders.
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
