//! One message of a compiler, as it was printed.

use std::path::PathBuf;

use crate::source::location::Location;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Error,
    Warning,
    Note,
    Help,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Diagnostic {
    pub level: Level,
    pub message: String,
    /// Such as `177-D` or `-Wunused-variable`.
    pub code: Option<String>,
    pub location: Option<Location>,
    pub caret: Option<Caret>,
    pub children: Vec<Diagnostic>,
}

/// Where a compiler pointed, in its own copy of the line. nvcc's copy has its macros expanded.
#[derive(Clone, Debug, PartialEq)]
pub struct Caret {
    pub excerpt: String,
    /// In characters, from 0.
    pub column: usize,
    /// Whether the host compiler printed it.
    pub is_from_host: bool,
}

impl Diagnostic {
    pub fn new(level: Level, message: &str) -> Self {
        Self { level, message: message.to_owned(), code: None, location: None, caret: None, children: Vec::new() }
    }

    pub(super) fn at(self, place: Option<(&str, u32)>) -> Self {
        Self { location: place.map(|(path, line)| Location { path: PathBuf::from(path), line }), ..self }
    }
}
