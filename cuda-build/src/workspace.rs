//! The folders from which line information names files.

use std::path::{Path, PathBuf};

use cuda_build_engine::Paths;
use cuda_build_toolkit::Env;

/// `script` is what `file!()` gives in the build script. Cargo tells a script nothing of the workspace, but names the
/// workspace's own Rust files from its root, and all others by absolute paths.
pub(crate) fn of_script(package_dir: &Path, script: &Path) -> Option<PathBuf> {
    let is_root =
        |folder: &&Path| script.is_relative() && folder.join(script).is_file() && folder.join("Cargo.lock").is_file();
    package_dir.ancestors().find(is_root).map(Path::to_owned)
}

pub(crate) fn root(env: &Env, paths: Paths, package_dir: &Path, script: &Path) -> Option<PathBuf> {
    let root = env.path("CUDA_BUILD_ROOT").or_else(|| of_script(package_dir, script));
    root.filter(|root| paths != Paths::Absolute && package_dir.starts_with(root))
}

/// Cargo's folders, the innermost first, each with what stands for it in keys and under [`Paths::Trimmed`]. `env` is a
/// build script's.
pub fn cargos_folders(env: &Env) -> Vec<(PathBuf, String)> {
    let text = |name| env.unwatched(name).unwrap_or_default().to_string_lossy();
    let package = format!("{}-{}/", text("CARGO_PKG_NAME"), text("CARGO_PKG_VERSION"));
    let path = |variable| PathBuf::from(env.unwatched(variable).unwrap_or_default());
    // Other crates' generated headers are mostly there. A wrong guess only costs hits.
    let of_scripts =
        path("OUT_DIR").ancestors().nth(2).filter(|it| it.ends_with("build")).unwrap_or("".as_ref()).to_owned();
    vec![
        (path("OUT_DIR"), format!("{package}out/")),
        (of_scripts, "build/".to_owned()),
        (path("CARGO_MANIFEST_DIR"), package),
        (path("CARGO_HOME"), "cargo/".to_owned()),
    ]
}
