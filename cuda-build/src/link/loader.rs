//! Letting a program find the shared libraries that it is linked to, under Cargo and outside it.

use std::path::{Path, PathBuf};
use std::process::Command;

use cuda_build_toolkit::{Env, Error, Host, Platform, Result, process};

use crate::directive::Directive;

/// Other spellings of the link folder `folder`, for which Cargo puts it on the loader's path.
///
/// Cargo does that only for a path that starts in a profile's folder, such as `target/debug`. So these start there and
/// lead back out. Unlike an rpath, that also serves dependants and leaves no trace in the program.
pub(crate) fn spellings_for_cargo(folder: &Path, env: &Env, platform: &Platform) -> Vec<PathBuf> {
    // Under `build.build-dir` no `OUT_DIR` is in the profile's folder. A script's own loader path has that folder, and
    // the `deps` of the build folder.
    let searched: Vec<PathBuf> = std::env::split_paths(env.unwatched("LD_LIBRARY_PATH").unwrap_or_default()).collect();
    let apart = || {
        let built = searched.iter().find(|path| path.ends_with("deps"))?.parent()?;
        let profile = built.file_name()?;
        let output = searched.iter().find(|path| path.ends_with(profile)).filter(|path| *path != built)?;
        Some(vec![output.clone(), output.with_file_name(&platform.target).join(profile)])
    };
    let spelling = |start: &PathBuf| {
        // The target folder may be a link to a deeper one, and a `..` too many does no harm.
        let real = start.ancestors().find_map(|path| path.canonicalize().ok())?;
        let back = "../".repeat(real.iter().count() + start.iter().count());
        Some(start.join(back).join(folder.strip_prefix("/").ok()?))
    };
    let starts = apart().unwrap_or_else(|| Vec::from_iter(env.unwatched("OUT_DIR").map(PathBuf::from)));
    starts.iter().filter_map(spelling).collect()
}

/// Records `folders` in the package's own programs and shared libraries.
pub(crate) fn rpath(folders: &[PathBuf], platform: &Platform) -> Result<Vec<Directive>> {
    let mut directives = Vec::new();
    for folder in folders.iter().filter(|folder| !platform.is_msvc() && !folder.starts_with("/usr/lib")) {
        let path = folder.display().to_string();
        if path.contains([':', '$']) {
            return Err(Error::setting(format!(
                "{path} cannot be an rpath, since the loader reads `:` and `$` in one"
            ))
            .help("move the libraries to a folder with neither in its path"));
        }
        // `-Wl,` would split the path at its commas.
        directives.extend(["-Xlinker".to_owned(), format!("-rpath={path}")].map(Directive::LinkArgument));
    }
    Ok(directives)
}

/// The libstdc++ in `folder`, if it is newer than the host compiler's. conda's NCCL needs the one that is beside it.
pub(crate) fn newer_cxx_runtime(folder: &Path, host: &Host) -> Option<PathBuf> {
    // Its real name ends in its version, as in libstdc++.so.6.0.30.
    let version = |path: &Path| path.canonicalize().ok()?.extension()?.to_str()?.parse::<u32>().ok();
    let beside = folder.join("libstdc++.so.6");
    let theirs = version(&beside)?;
    let own = process::checked(Command::new(&host.path).arg("-print-file-name=libstdc++.so.6")).ok()?.stdout;
    (theirs > version(Path::new(own.trim()))?).then_some(beside)
}
