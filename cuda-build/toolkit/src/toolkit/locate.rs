//! Where nvcc is.

use std::path::{Path, PathBuf};

use cuda_build_formats::{Error, ErrorKind, Result};

use super::{Managed, executable};
use crate::base::env::Env;
use crate::base::files;

/// The variables that name a toolkit's root. The first that is set counts.
pub const ROOT_VARIABLES: [&str; 5] =
    ["CUDA_PATH", "CUDA_HOME", "CUDA_ROOT", "CUDA_TOOLKIT_ROOT_DIR", "CUDA_TOOLKIT_PATH"];
/// Compiler caches, which pose as nvcc through a link and call the next one on `PATH`. The engine has its own cache,
/// and must know the toolkit.
pub const CACHES: [&str; 7] = ["ccache", "sccache", "buildcache", "cachepot", "kache", "distcc", "icecc"];

/// A place for nvcc, and how the search came to it.
#[derive(Clone, Debug)]
pub(super) struct Found {
    pub(super) nvcc: PathBuf,
    pub(super) origin: String,
    pub(super) explicit: bool,
}

pub(super) fn nvcc(env: &Env) -> Result<Found> {
    if let Some(found) = explicit(env) {
        return found;
    }
    candidates(env).into_iter().find(|place| place.nvcc.is_file() && !is_a_cache(&place.nvcc)).ok_or_else(|| {
        Error::new(ErrorKind::ToolkitNotFound, "no CUDA toolkit was found")
            .note("looked at NVCC, CUDA_PATH, CUDA_HOME, PATH, the active conda or Python environment, and the usual folders")
            .help("run `cargo cuda setup` to install one, or set CUDA_PATH to the one you have")
            .help("set CUDA_BUILD_SKIP=1 to run `cargo check` or `cargo doc` without one")
    })
}

/// A setting that is wrong is an error: another toolkit would build something that was not asked for.
fn explicit(env: &Env) -> Option<Result<Found>> {
    let wrong = |name: &str, value: &Path, why: &str, help: &str| {
        Error::setting(format!("{name}={} {why}", value.display())).help(format!("set {name} to {help}, or unset it"))
    };
    if let Some(mut value) = env.path("NVCC") {
        // The `cc` crate allows `NVCC="ccache nvcc"`.
        let text = value.to_string_lossy().into_owned();
        if let Some((_, rest)) = text.trim().split_once(' ').filter(|(first, _)| is_a_cache(first.as_ref())) {
            value = rest.trim().into();
        }
        let search = if value.is_absolute() { None } else { env.os("PATH") };
        let nvcc = which::which_in(&value, search, std::env::current_dir().unwrap_or_default());
        if nvcc.as_ref().is_ok_and(|nvcc| is_a_cache(nvcc)) {
            return None;
        }
        let error = |_| wrong("NVCC", &value, "is not a program", "the path of nvcc");
        return Some(nvcc.map(|nvcc| Found { nvcc, origin: "NVCC".into(), explicit: true }).map_err(error));
    }
    let (name, root) = ROOT_VARIABLES.iter().find_map(|name| Some((*name, env.path(name)?)))?;
    let mut nvcc = nvcc_in(&std::path::absolute(&root).unwrap_or_else(|_| root.clone()));
    // Debian's `/usr/lib/cuda` is meant for these variables, and has an empty `bin`.
    if !nvcc.exists() && root.ends_with("lib/cuda") {
        nvcc = files::tidy(&nvcc.with_file_name("../../../bin/nvcc"));
    }
    Some(match nvcc.is_file() {
        true => Ok(Found { nvcc, origin: name.into(), explicit: true }),
        false => Err(wrong(name, &root, "has no bin/nvcc", "the folder that holds a toolkit's `bin`")),
    })
}

/// Every place that is searched when nothing is set, in order, whether or not nvcc is there.
pub(super) fn candidates(env: &Env) -> Vec<Found> {
    let mut places = Vec::new();
    let mut add = |nvcc, origin: &str| places.push(Found { nvcc, origin: origin.into(), explicit: false });
    for folder in env.os("PATH").map(std::env::split_paths).into_iter().flatten().filter(|folder| folder.is_absolute())
    {
        add(folder.join(executable("nvcc")), "PATH");
    }
    for variable in ["CONDA_PREFIX", "VIRTUAL_ENV"] {
        let Some(prefix) = env.path(variable) else { continue };
        let pythons = files::children(&prefix.join("lib")).into_iter().filter(|path| has_prefix(path, "python"));
        let packages =
            pythons.chain([prefix.join("Lib")]).flat_map(|python| wheel_roots(&python.join("site-packages")));
        for root in [prefix.clone(), prefix.join("Library")].into_iter().chain(packages) {
            add(nvcc_in(&root), variable);
        }
    }
    let usual = match env.unwatched("ProgramFiles") {
        Some(programs) => newest_first(&Path::new(programs).join("NVIDIA GPU Computing Toolkit").join("CUDA"), "v"),
        None => [vec!["/usr/local/cuda".into(), "/opt/cuda".into()], newest_first(Path::new("/usr/local"), "cuda-")]
            .concat(),
    };
    for root in usual {
        add(nvcc_in(&root), "the system's usual folders");
    }
    if let Some(root) = Managed::from_env(env).and_then(|managed| managed.current()) {
        add(nvcc_in(&root), "`cargo cuda setup`");
    }
    places
}

/// The toolkits among the Python packages in `folder`, then where CUDA 13's would be installed.
pub(super) fn wheel_roots(folder: &Path) -> Vec<PathBuf> {
    let mut roots = newest_first(&folder.join("nvidia"), "cu");
    roots.push(folder.join("nvidia").join("cu13"));
    roots
}

pub(super) fn nvcc_in(root: &Path) -> PathBuf {
    root.join("bin").join(executable("nvcc"))
}

/// Whether `program` is a compiler cache such as ccache, or a link to one.
pub fn is_a_cache(program: &Path) -> bool {
    let real = program.canonicalize().unwrap_or_else(|_| program.to_owned());
    real.file_stem().is_some_and(|name| CACHES.iter().any(|cache| name == *cache))
}

fn has_prefix(path: &Path, prefix: &str) -> bool {
    path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(prefix))
}

/// The entries of `folder` named `prefix` and a version.
fn newest_first(folder: &Path, prefix: &str) -> Vec<PathBuf> {
    let versioned = |path: PathBuf| {
        let numbers = path.file_name()?.to_str()?.strip_prefix(prefix)?.split('.');
        Some((numbers.map(|number| number.parse().ok()).collect::<Option<Vec<u32>>>()?, path))
    };
    let mut found: Vec<_> = files::children(folder).into_iter().filter_map(versioned).collect();
    found.sort_by(|one, other| other.0.cmp(&one.0));
    found.into_iter().map(|(_, path)| path).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_are_compared_as_numbers() {
        let folder = tempfile::tempdir().unwrap();
        for name in ["cuda-9.2", "cuda-13.10", "cuda-13.2", "cuda-samples"] {
            std::fs::create_dir(folder.path().join(name)).unwrap();
        }
        let expected = ["cuda-13.10", "cuda-13.2", "cuda-9.2"].map(|name| folder.path().join(name));
        assert_eq!(newest_first(folder.path(), "cuda-"), expected);
    }
}
