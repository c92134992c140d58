//! The toolsets of Visual Studio, each in a folder such as `VC/Tools/MSVC/14.44.35207`.

use std::path::{Path, PathBuf};

use super::Host;
use crate::base::env::Env;
use crate::base::files::children;

pub(super) const HOW_TO_INSTALL: &str =
    "install Visual Studio or its Build Tools with the workload \"Desktop development with C++\"";
/// What decides which toolset and SDK `cc` finds, besides `PATH`.
pub(super) const VARIABLES: [&str; 6] =
    ["VCINSTALLDIR", "VCToolsVersion", "VSCMD_ARG_TGT_ARCH", "WindowsSdkDir", "WindowsSDKVersion", "LIB"];

/// The toolset that holds `path`.
pub fn toolset(path: &Path) -> Option<&Path> {
    path.ancestors().find(|folder| folder.parent().is_some_and(|all| all.ends_with("Tools/MSVC")))
}

/// The `_MSC_VER` of a toolset's compiler. From 14.10 on, its last two digits are the toolset's.
pub(super) fn compiler_version(compiler: &Path) -> Option<u32> {
    let minor = toolset(compiler)?.file_name()?.to_str()?.strip_prefix("14.")?.split('.').next()?;
    minor.parse::<u32>().ok().map(|minor| 1900 + minor)
}

/// The compiler of each toolset beside that of `compiler` or in Visual Studio's usual folders, the newest first.
pub(super) fn compilers(compiler: &Path, env: &Env) -> Vec<PathBuf> {
    let Some(own) = toolset(compiler) else { return Vec::new() };
    let roots = ["ProgramFiles", "ProgramFiles(x86)"].iter().filter_map(|name| env.unwatched(name));
    let years = roots.flat_map(|root| children(&Path::new(root).join("Microsoft Visual Studio")));
    let editions = years.flat_map(|year| children(&year)).map(|edition| edition.join(r"VC\Tools\MSVC"));
    let toolsets = own.parent().map(Path::to_owned).into_iter().chain(editions).flat_map(|all| children(&all));
    let mut compilers = Vec::from_iter(toolsets.filter_map(|it| Some(it.join(compiler.strip_prefix(own).ok()?))));
    compilers.sort_by_key(|compiler| std::cmp::Reverse(compiler_version(compiler)));
    compilers
}

/// Has the search paths lead to the compiler's own toolset. `cc` gives those of the default one, and none for a named one.
pub(super) fn use_own_toolset(host: &mut Host, env: &Env, target: &str) {
    let Some(own) = toolset(&host.path) else { return };
    let has_paths = host.env.iter().any(|(name, _)| name == "INCLUDE");
    if let Some(default) = (!has_paths).then(|| cc::windows_registry::find_tool(target, "cl.exe")).flatten() {
        let text = |text: &std::ffi::OsStr| text.to_string_lossy().into_owned();
        host.env.extend(default.get_envs().map(|(name, value)| (text(name), text(value))));
    }
    for name in ["PATH", "INCLUDE", "EXTERNAL_INCLUDE", "LIB"] {
        let given = host.env.iter().position(|(other, _)| other == name).map(|at| host.env.remove(at).1);
        let value = given.or_else(|| env.unwatched(name).map(|value| value.to_string_lossy().into_owned()));
        let moved = |folder: &str| match toolset(folder.as_ref()).and_then(|it| Path::new(folder).strip_prefix(it).ok())
        {
            Some(below) => own.join(below).to_string_lossy().into_owned(),
            None => folder.to_owned(),
        };
        let folders = |value: String| Vec::from_iter(value.split_terminator(';').map(moved)).join(";");
        host.env.extend(value.map(|value| (name.to_owned(), folders(value))));
    }
    // An update of Visual Studio adds a toolset, and makes it the default.
    host.parts
        .extend(own.ancestors().nth(3).map(|vc| vc.join(r"Auxiliary\Build\Microsoft.VCToolsVersion.default.txt")));
}
