//! The files that a script may choose its calls by.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use cuda_build_toolkit::files::tidy;
use walkdir::{DirEntry, WalkDir};

use super::run::Run;
use crate::files::package::has_extension;
use crate::launcher::record::Stored;
use crate::process;

const MAKEFILES: [&str; 3] = ["Makefile", "makefile", "GNUmakefile"];
/// Below these, a watched folder is a large one of the system's. The calls' records have what is read there.
const SYSTEM: [&str; 3] = ["/usr", "/opt", "/nix"];

/// What the script has Cargo watch: files, and folders with all that is below them. `toolkits` are left out.
pub(super) fn watched(run: &Run<'_>, calls: &[Stored], toolkits: &[&Path]) -> BTreeSet<PathBuf> {
    let (package, directives) = (run.package(), run.directives());
    let sources = Vec::from_iter(calls.iter().flat_map(Stored::sources));
    let mut paths = BTreeSet::new();
    for named in directives.iter().filter(|(key, _)| key == "rerun-if-changed").map(|(_, path)| package.join(path)) {
        let path = tidy(&named);
        let is_near = named.starts_with(package) || sources.iter().any(|source| source.starts_with(&path));
        let is_installed =
            SYSTEM.iter().map(Path::new).chain(toolkits.iter().copied()).any(|top| path.starts_with(top));
        // A `Build` watches the folder of every header.
        match path.is_dir() {
            true if is_near || !(is_installed || calls.iter().any(Stored::is_from_build)) => paths.extend(walk(&path)),
            true => {}
            false => _ = paths.insert(path),
        }
    }
    paths
}

/// Cargo watches the whole package of a script that names nothing. But CMake says exactly which part of it counts.
pub(super) fn watched_by_default(run: &Run<'_>, calls: &[Stored]) -> Vec<PathBuf> {
    let watches_nothing = run.directives().iter().all(|(key, _)| !key.starts_with("rerun-if-"));
    if !watches_nothing
        || !run.message.package_id.repr.starts_with("path+")
        || calls.iter().any(|it| cmakes_folder(it).is_some())
    {
        return Vec::new();
    }
    let unignored = git(run.package(), &["ls-files", "-z", "--cached", "--others", "--exclude-standard"]);
    let paths = match unignored.filter(|listing| !listing.is_empty()) {
        Some(listing) => Vec::from_iter(listing.split_terminator('\0').map(|path| run.package().join(path))),
        None => walk(run.package()).collect(),
    };
    paths.into_iter().filter(|path| path.is_file()).collect()
}

/// The files whose names stand in quotes in the script's Rust.
pub(super) fn named(run: &Run<'_>) -> BTreeSet<PathBuf> {
    let texts = Vec::from_iter(run.sources().iter().filter_map(|path| std::fs::read_to_string(path).ok()));
    let words = texts.iter().flat_map(|text| text.split('"')).filter(|word| !word.starts_with('/'));
    words.map(|word| tidy(&run.package().join(word))).filter(|path| path.is_file()).collect()
}

/// The files that steered make and CMake, where those made calls.
pub(super) fn of_build_tools(run: &Run<'_>, calls: &[Stored]) -> BTreeSet<PathBuf> {
    let mut paths = BTreeSet::new();
    for folder in BTreeSet::from_iter(calls.iter().filter_map(cmakes_folder)) {
        paths.extend(read_by_cmake(folder));
    }
    let from_make =
        calls.iter().filter(|it| it.served().is_some_and(|it| it.is_from_make) && cmakes_folder(it).is_none());
    let folders = BTreeSet::from_iter(from_make.flat_map(|call| [&*call.record.folder, run.package()]));
    let is_makefile =
        |path: &PathBuf| MAKEFILES.iter().any(|name| path.ends_with(name)) || has_extension(path, &["mk"]);
    let mut open = Vec::from_iter(folders.iter().flat_map(|folder| walk(folder)).filter(is_makefile));
    while let Some(makefile) = open.pop() {
        let text = std::fs::read_to_string(&makefile).unwrap_or_default();
        let included = text.lines().filter_map(|line| line.trim_start_matches(['-', ' ']).strip_prefix("include "));
        let included = included.flat_map(str::split_whitespace).map(|name| tidy(&makefile.with_file_name(name)));
        let included = Vec::from_iter(included.filter(|path| path.is_file()));
        if paths.insert(makefile) {
            open.extend(included);
        }
    }
    paths
}

/// Whether git has the file, so that it is a source of the project whoever wrote it.
pub(super) fn is_checked_in(path: &Path) -> bool {
    let (folder, name) = (path.parent().unwrap_or(path), path.file_name().unwrap_or_default().to_string_lossy());
    git(folder, &["--literal-pathspecs", "ls-files", "--error-unmatch", "--", &name]).is_some()
}

fn git(folder: &Path, arguments: &[&str]) -> Option<String> {
    process::stdout_of(Command::new("git").current_dir(folder).args(arguments)).ok()
}

fn cmakes_folder(call: &Stored) -> Option<&Path> {
    call.record.folder.ancestors().find(|folder| folder.join("CMakeCache.txt").is_file())
}

/// CMake lists them for its build tool, which is to have it run again when one changes.
fn read_by_cmake(build: &Path) -> Vec<PathBuf> {
    let read = |name: &str| std::fs::read_to_string(build.join(name)).unwrap_or_default();
    let (for_make, for_ninja) = (read("CMakeFiles/Makefile.cmake"), read("build.ninja").replace("$ ", "\0"));
    let rule = for_ninja.lines().find(|line| line.contains(": RERUN_CMAKE")).unwrap_or_default();
    let words = for_make.split('"').chain(rule.split(' ')).map(|word| tidy(&build.join(word.replace('\0', " "))));
    let is_cmakes = |path: &Path| path.ends_with("CMakeCache.txt") || path.iter().any(|part| part == "CMakeFiles");
    words.filter(|path| path.is_file() && !is_cmakes(path)).collect()
}

/// `top` and all below it, but for hidden files, backups and the folders that builds fill.
fn walk(top: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let is_apart = |entry: &DirEntry| {
        let name = entry.file_name().to_string_lossy();
        let is_built =
            || ["CACHEDIR.TAG", "CMakeCache.txt", "conda-meta"].iter().any(|it| entry.path().join(it).exists());
        entry.depth() > 0
            && (name.starts_with(['.', '#']) || name.ends_with('~') || (entry.file_type().is_dir() && is_built()))
    };
    WalkDir::new(top).into_iter().filter_entry(move |entry| !is_apart(entry)).flatten().map(DirEntry::into_path)
}
