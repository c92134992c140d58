//! A place in a source file.

use std::path::{Path, PathBuf};

/// A line of source.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Location {
    pub path: PathBuf,
    pub line: u32,
}

/// A line, with what to write under it.
#[derive(Clone, Debug, PartialEq)]
pub struct Span {
    pub location: Location,
    pub label: String,
}

/// Whether a header is CUDA's or the system's, on this machine or another.
pub fn is_toolkits(path: &Path) -> bool {
    let marks = ["-linux/include/", "/nvidia/cu1", "/bin/../include/", "/bin/..//include/"];
    let (roots, path) = (["/usr/local/cuda", "/usr/include/", "/opt/cuda/"], path.to_string_lossy());
    marks.iter().any(|mark| path.contains(mark)) || roots.iter().any(|root| path.starts_with(root))
}
