//! The further folders of a toolkit that is spread over several, as those of Debian, Nix and NVIDIA's HPC SDK are.

use std::path::{Path, PathBuf};

use cuda_build_formats::{flags, shell};
use semver::Version;

use super::executable;
use crate::base::env::Env;
use crate::base::files;

/// Debian keeps nvcc in this folder of `/usr`, and the other programs and the headers with the system's.
const DEBIAN_ROOT: &str = "lib/nvidia-cuda-toolkit";
const RUNTIME_LIBRARIES: [&str; 3] = ["libcudart_static.a", "libcudart.so", "cudart.lib"];

/// The folders that hold a toolkit's `bin`: its own, the one by which `nvcc` is called, and Debian's.
fn prefixes<'a>(bin: &'a Path, nvcc: &'a Path) -> Vec<&'a Path> {
    let debian = bin.ancestors().nth(3).filter(|_| bin.parent().is_some_and(|root| root.ends_with(DEBIAN_ROOT)));
    [bin.parent(), nvcc.ancestors().nth(2), debian].into_iter().flatten().collect()
}

/// One of the toolkit's programs, if it is installed.
pub(super) fn program(bin: &Path, nvcc: &Path, name: &str) -> Option<PathBuf> {
    let others = prefixes(bin, nvcc).into_iter().map(|prefix| prefix.join("bin"));
    [bin.to_owned()].into_iter().chain(others).map(|folder| folder.join(executable(name))).find(|path| path.is_file())
}

/// The HPC SDK's `compilers/bin/nvcc` runs that of one of several toolkits, which these variables choose.
pub(super) fn choices(env: &Env, nvcc: &Path) -> String {
    match nvcc.ends_with("compilers/bin/nvcc") {
        true => format!("{:?}", ["NVHPC_CUDA_HOME", "NVCOMPILER_CUDA_HOME"].map(|name| env.os(name))),
        false => String::new(),
    }
}

/// Whether a file of this name is one of CUDA's libraries.
pub fn is_cuda_library(name: &str) -> bool {
    let starts = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix));
    starts(&["libcu", "libnv", "libnpp", "libnccl"]) && !starts(&["libcurl", "libcups", "libcurses"])
}

/// Adds to the folders that nvcc reports.
pub(super) fn complete(
    env: &Env,
    (bin, nvcc, version): (&Path, &Path, &Version),
    include_dirs: &mut Vec<PathBuf>,
    lib_dirs: &mut Vec<PathBuf>,
) {
    let (mut headers, mut libraries) = (Vec::new(), Vec::new());
    let release = format!("{}.{}", version.major, version.minor);
    // The HPC SDK has nvcc in `cuda/12.4/bin`, and a link to that as `cuda/bin`.
    for sdk in bin.ancestors().skip(2).take(2) {
        let comm = sdk.join("comm_libs").join(&release);
        for prefix in [sdk.join("math_libs").join(&release), comm.join("nccl"), comm.join("nvshmem")] {
            headers.push(prefix.join("include"));
            libraries.extend(["lib64", "lib"].map(|name| prefix.join(name)));
        }
    }

    // A toolkit that has its own runtime gets nothing from the variables, which may well name another release.
    let has_header = |folder: &PathBuf| folder.join("cuda_runtime.h").is_file();
    let has_runtime = |folder: &PathBuf| RUNTIME_LIBRARIES.iter().any(|name| folder.join(name).is_file());
    let (lacks_header, lacks_runtime) = (!include_dirs.iter().any(has_header), !lib_dirs.iter().any(has_runtime));
    let prefixes = prefixes(bin, nvcc);
    if lacks_header {
        let mut places: Vec<PathBuf> = prefixes.iter().map(|prefix| prefix.join("include")).collect();
        places.extend(named_by(env, "NIX_CFLAGS_COMPILE", "-isystem", "CPATH"));
        headers.extend(places.into_iter().find(has_header));
    }
    if lacks_runtime {
        let own = prefixes.iter().flat_map(|prefix| ["lib64", "lib"].map(|name| prefix.join(name)));
        libraries.extend(own.filter(has_runtime).chain(named_by(env, "NIX_LDFLAGS", "-L", "LIBRARY_PATH")));
    }

    let holds_cuda = |folder: &PathBuf| {
        let is_cudas = |path: &PathBuf| is_cuda_library(&path.file_name().unwrap_or_default().to_string_lossy());
        !folder.to_string_lossy().contains("stubs") && files::children(folder).iter().any(is_cudas)
    };
    libraries.retain(holds_cuda);
    for (known, more) in [(include_dirs, headers), (lib_dirs, libraries)] {
        for folder in more.into_iter().filter(|folder| folder.is_absolute() && folder.is_dir()) {
            if !known.iter().any(|other| other.canonicalize().ok() == folder.canonicalize().ok()) {
                known.push(folder);
            }
        }
    }
}

/// The folders that Nix gives its compilers with `option`, then those of a search path.
fn named_by(env: &Env, nix_flags: &str, option: &str, search_path: &str) -> Vec<PathBuf> {
    let from_nix = flags::values(&shell::quoted_words(&env.text(nix_flags).unwrap_or_default()), &[option]);
    from_nix
        .into_iter()
        .map(PathBuf::from)
        .chain(env.os(search_path).into_iter().flat_map(std::env::split_paths))
        .collect()
}
