//! Putting objects in a static library.

use std::path::{Component, Path, PathBuf};
use std::process::Command;

use cuda_build_toolkit::files::{self, WorkDir};
use cuda_build_toolkit::process;
use cuda_build_toolkit::{Error, Result};
use cuda_build_toolkit::{Host, Platform, TargetFolders};

use super::exact;
use crate::directive::Directive;

/// What rustc links into every program.
const SYSTEM_LIBRARIES: [&str; 5] = ["c", "m", "gcc", "gcc_s", "gcc_eh"];

/// The name of a build's archive, which must not hide a library that `directives` link.
/// With it comes a warning if it would hide one of the toolkit from other builds.
pub(crate) fn name(build: &str, directives: &[Directive], folders: &TargetFolders) -> (String, Option<String>) {
    let links_it = |directive: &Directive| matches!(directive, Directive::LinkLibrary(line) if line.rsplit('=').next().map(exact::plain) == Some(build));
    if SYSTEM_LIBRARIES.contains(&build) || directives.iter().any(links_it) {
        // No build can have a dot in its name.
        return (format!("{build}.kernels"), None);
    }
    let is_toolkits =
        build == "cuda" || ["so", "a"].iter().any(|end| folders.find(&format!("lib{build}.{end}")).is_some());
    let warning = format!(
        "{build}: this library hides CUDA's lib{build} from the linker; if anything else links that, give the build \
         another name"
    );
    (build.to_owned(), is_toolkits.then_some(warning))
}

pub(crate) fn file_name(name: &str, platform: &Platform) -> String {
    if platform.is_msvc() { format!("{name}.lib") } else { format!("lib{name}.a") }
}

/// The archiver's own arguments, for a list of members in the file `list`. `ar` is told to record no times.
fn arguments(archive: &str, list: &str, platform: &Platform) -> Vec<String> {
    match platform.is_msvc() {
        true => vec![format!("/OUT:{archive}"), format!("@{list}")],
        false => vec!["qcsD".into(), archive.into(), format!("@{list}")],
    }
}

/// Every object is below `folder`, under a name that needs no quoting.
pub(crate) fn create(
    host: &Host,
    platform: &Platform,
    folder: &Path,
    objects: &[PathBuf],
    library: &Path,
) -> Result<()> {
    let work = WorkDir::new(folder.join("work").join("archive"))?;
    // lib.exe keeps a member's path, and cuobjdump fails on one with forward slashes.
    let relative = |object: &PathBuf| {
        let below = object.strip_prefix(folder).unwrap_or(object).components();
        PathBuf::from_iter([Component::ParentDir; 2].into_iter().chain(below))
    };
    let list: String = objects.iter().map(|object| format!("{}\n", relative(object).display())).collect();
    files::write(&work.path().join("members.txt"), list.as_bytes())?;
    let name = file_name("new", platform);
    let (program, flags) = host.archiver.split_first().ok_or_else(|| Error::toolchain("no archiver was found"))?;
    let mut command = Command::new(program);
    command.current_dir(work.path()).envs(host.env.iter().cloned()).args(flags).args(arguments(
        &name,
        "members.txt",
        platform,
    ));
    let help = if platform.is_msvc() { "check that AR" } else { "check that binutils is installed, and that AR" };
    process::checked(&mut command).map_err(|error| error.help(format!("{help} names an archiver")))?;
    files::rename(&work.path().join(name), library)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn msvc_gets_a_lib_file_from_a_response_file() {
        let windows = "x86_64-pc-windows-msvc";
        let platform = Platform { target: windows.into(), host: windows.into(), crt_static: false };
        assert_eq!(arguments(&file_name("k", &platform), "list", &platform), ["/OUT:k.lib", "@list"]);
    }
}
