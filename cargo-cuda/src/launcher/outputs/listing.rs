//! Which of a build script's files may hold device code.

use std::path::{Path, PathBuf};

use cargo_metadata::BuildScript;
use walkdir::{DirEntry, WalkDir};

use crate::files::package::has_extension;
use crate::launcher::record::CMAKE_TESTS;

const EXTENSIONS: [&str; 7] = ["o", "obj", "a", "so", "ptx", "cubin", "fatbin"];

/// Those in `OUT_DIR`, without cuda-build's work and the tests that `cc` and CMake make of the compiler.
pub fn in_out_dir(out_dir: &Path) -> Vec<PathBuf> {
    let is_skipped = |entry: &DirEntry| {
        let name = entry.file_name().to_string_lossy();
        entry.path() == cuda_build::calls::folder(out_dir)
            || CMAKE_TESTS.contains(&&*name)
            || name.starts_with("flag_check")
    };
    let entries = WalkDir::new(out_dir).into_iter().filter_entry(|entry| !is_skipped(entry)).flatten();
    let files = entries.filter(|entry| entry.file_type().is_file()).map(DirEntry::into_path);
    files.filter(|path| is_code(path)).collect()
}

pub(super) fn is_code(path: &Path) -> bool {
    has_extension(path, &EXTENSIONS)
}

/// Cargo writes a folder as `native=/path`, and a library as `static=name`.
fn without_kind(text: &str) -> &str {
    text.split_once('=').map_or(text, |(_, rest)| rest)
}

/// The folders that the script puts on the link path.
pub fn link_folders(script: &BuildScript) -> Vec<PathBuf> {
    script.linked_paths.iter().map(|path| without_kind(path.as_str()).into()).collect()
}

/// The static libraries that the script links, wherever they lie. NVIDIA's are left out.
pub fn linked_archives(script: &BuildScript) -> Vec<PathBuf> {
    let folders = link_folders(script);
    let is_nvidias = |name: &str| {
        name == "cudadevrt"
            || (name.contains("_static") && ["cu", "nv", "npp", "nccl"].iter().any(|it| name.starts_with(it)))
    };
    let find = |library: &str| {
        let name = without_kind(library).split(':').next().filter(|name| !is_nvidias(name))?;
        let folder = folders.iter().find(|folder| folder.join(format!("lib{name}.a")).is_file())?;
        let is_shared = !library.starts_with("static") && folder.join(format!("lib{name}.so")).exists();
        (!is_shared).then(|| folder.join(format!("lib{name}.a")))
    };
    script.linked_libs.iter().filter_map(|library| find(library.as_str())).collect()
}

/// Removes the archives of placeholders that the script keeps outside its `OUT_DIR`. Returns whether there were any.
pub fn remove_escaped_placeholders(script: &BuildScript) -> bool {
    let outside = linked_archives(script).into_iter().filter(|path| !path.starts_with(&script.out_dir));
    outside.filter(|path| crate::files::placeholder::is_of_a_check(path)).map(std::fs::remove_file).count() > 0
}
