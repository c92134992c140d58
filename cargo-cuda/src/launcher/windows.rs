//! On Windows scripts call the real nvcc. These variables give it, and them, what a developer prompt would.

use std::path::{Path, PathBuf};

use cuda_build_toolkit::{Env, Host, Layout, NoMemo, Platform, ROOT_VARIABLES, Toolkit, toolset};

use super::change::Change;
use crate::failure::{Failure, Result};

const LOCAL_ENV: &str = "--use-local-env";

/// A compiler of Visual Studio's that `toolkit` accepts.
pub fn compiler(env: &Env, toolkit: &Toolkit) -> Result<Host> {
    let (host, _) = Host::choose(env, &Platform::native(), toolkit, &[], &NoMemo)?;
    let is_forced = env.with_nvcc_flags(&[]).iter().any(|flag| flag.ends_with("-allow-unsupported-compiler"));
    match host.misfit(toolkit).filter(|_| !is_forced) {
        Some((cause, help)) => Err(Failure::unavailable(cause).help(help)),
        None => Ok(host),
    }
}

/// The toolkit's programs and DLLs. CUDA 13 has the DLLs in a folder below `bin`.
pub fn program_folders(toolkit: &Toolkit) -> Vec<PathBuf> {
    let bin = toolkit.root().join("bin");
    [bin.clone(), bin.join("x64"), bin.join("x86_64")].into_iter().filter(|folder| folder.is_dir()).collect()
}

pub fn changes(env: &Env, toolkit: &Toolkit, host: &Host) -> Vec<(&'static str, Change)> {
    let set = |path: &Path| Change::Set(path.into());
    let mut changes = Vec::from(ROOT_VARIABLES.map(|name| (name, set(toolkit.root()))));
    changes.push(("CUDA_LIBRARY_PATH", Change::Prepend(vec![toolkit.root().into()])));
    changes.extend([("NVCC", set(toolkit.nvcc())), ("NVCC_CCBIN", set(&host.path)), ("CUDAHOSTCXX", set(&host.path))]);
    changes.extend(env.os("CUDACXX").is_none().then(|| ("CUDACXX", set(toolkit.nvcc()))));
    for (name, own) in [("PATH", program_folders(toolkit)), ("LIB", toolkit.lib_dirs().to_vec()), ("INCLUDE", vec![])] {
        let had = Vec::from_iter(env.unwatched(name).into_iter().flat_map(std::env::split_paths));
        let values = host.env.iter().filter(|(other, _)| other == name);
        let folders = values.flat_map(|(_, value)| std::env::split_paths(value)).filter(|it| !had.contains(it));
        let folders = Vec::from_iter(own.into_iter().chain(folders).filter(|it| it.is_absolute()));
        changes.extend((!folders.is_empty()).then_some((name, Change::Prepend(folders))));
    }
    // With this, `cc` and rustc find the same toolset.
    changes.extend(toolset(&host.path).and_then(Path::file_name).map(|name| ("VCToolsVersion", set(name.as_ref()))));
    let flags = env.text("NVCC_APPEND_FLAGS").unwrap_or_default().replace(LOCAL_ENV, "");
    changes.push(("NVCC_APPEND_FLAGS", Change::Set(format!("{} {LOCAL_ENV}", flags.trim()).trim().into())));
    // CMake's projects for Visual Studio need files that only NVIDIA's installer adds to it.
    if toolkit.layout() != Layout::System && env.os("CMAKE_GENERATOR").is_none() {
        let generator = if which::which("ninja").is_ok() { "Ninja" } else { "NMake Makefiles" };
        changes.push(("CMAKE_GENERATOR", Change::Set(generator.into())));
    }
    changes
}
