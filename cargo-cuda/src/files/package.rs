//! The files of a package.

use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

/// The files below `root` that a build script may use: none of a target folder, of tests, or of another package.
pub fn files(root: &Path, extensions: &[&str]) -> impl Iterator<Item = PathBuf> {
    let is_excluded = |entry: &DirEntry| {
        let name = entry.file_name().to_string_lossy();
        let is_marked = || ["Cargo.toml", "CACHEDIR.TAG"].iter().any(|mark| entry.path().join(mark).exists());
        entry.depth() > 0
            && entry.file_type().is_dir()
            && (name.starts_with('.') || ["target", "examples", "tests", "benches"].contains(&&*name) || is_marked())
    };
    let entries = WalkDir::new(root).into_iter().filter_entry(move |entry| !is_excluded(entry)).flatten();
    entries.map(DirEntry::into_path).filter(|path| has_extension(path, extensions))
}

pub fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|own| extensions.iter().any(|extension| own == *extension))
}
