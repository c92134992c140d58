//! The crate's one error type.

use std::fmt;
use std::path::Path;

pub(crate) type Result<T> = std::result::Result<T, Error>;

/// Why a build failed: what went wrong, its cause, and what to do.
#[derive(Clone, PartialEq, Eq)]
pub struct Error {
    kind: ErrorKind,
    message: String,
    notes: Vec<String>,
    cures: Vec<String>,
}

/// The broad cause of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// No CUDA toolkit is installed and none was named. A crate may fall back to the CPU on this.
    ToolkitNotFound,
    /// The toolkit or host compiler is broken, incomplete or of the wrong version.
    Toolchain,
    /// An argument of the build script, or an environment variable, is wrong.
    Setting,
    /// A compiler or linker failed.
    Compile,
    /// A kernel is over its [`Budget`](crate::Budget).
    Budget,
    /// A file could not be read or written.
    Io,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), notes: Vec::new(), cures: Vec::new() }
    }

    pub(crate) fn setting(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Setting, message)
    }

    pub(crate) fn toolchain(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Toolchain, message)
    }

    /// `action` completes "could not …", as in "read".
    pub(crate) fn io(action: &str, path: &Path, cause: &std::io::Error) -> Self {
        let error = Self::new(ErrorKind::Io, format!("could not {action} {}: {cause}", path.display()));
        match cause.kind() {
            std::io::ErrorKind::StorageFull => error.help(FULL_DISK),
            _ => error,
        }
    }

    pub(crate) fn note(mut self, note: impl Into<String>) -> Self {
        self.notes.push(note.into());
        self
    }

    pub(crate) fn help(mut self, cure: impl Into<String>) -> Self {
        self.cures.push(cure.into());
        self
    }

    /// Adds where the offending value came from to the first line.
    pub(crate) fn within(mut self, origin: impl fmt::Display) -> Self {
        self.message = format!("{} ({origin})", self.message);
        self
    }

    /// The broad cause.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

pub(crate) const FULL_DISK: &str = "the disk is full: free some space, or set CARGO_TARGET_DIR to another disk";

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        for line in self.notes.iter().flat_map(|note| note.lines()) {
            write!(f, "\n  {line}")?;
        }
        self.cures.iter().try_for_each(|cure| write!(f, "\n  help: {cure}"))
    }
}

/// The same text as `Display`, so that `unwrap` and `?` in `main` stay readable.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}
