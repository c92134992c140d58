//! A place in a source file.

use std::path::PathBuf;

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
