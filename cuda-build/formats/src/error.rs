//! The one error type of the cuda-build crates.

use std::fmt;
use std::path::Path;

use serde::{Deserialize, Serialize};

/// A value, or an [`Error`].
pub type Result<T> = std::result::Result<T, Error>;

/// Why a build failed: what went wrong, its cause, and what to do.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Error {
    kind: ErrorKind,
    message: String,
    notes: Vec<String>,
    helps: Vec<String>,
}

/// The broad cause of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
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
    /// A kernel is over its budget.
    Budget,
    /// A file could not be read or written.
    Io,
}

impl Error {
    /// `message` says what failed, in one line.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), notes: Vec::new(), helps: Vec::new() }
    }

    /// An error of the kind [`ErrorKind::Setting`].
    pub fn setting(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Setting, message)
    }

    /// An error of the kind [`ErrorKind::Toolchain`].
    pub fn toolchain(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Toolchain, message)
    }

    /// `action` completes "could not …", as in "read".
    pub fn io(action: &str, path: &Path, cause: &std::io::Error) -> Self {
        let error = Self::new(ErrorKind::Io, format!("could not {action} {}: {cause}", path.display()));
        match cause.kind() {
            std::io::ErrorKind::StorageFull => error.help(FULL_DISK),
            _ => error,
        }
    }

    /// Adds lines that give the cause.
    pub fn note(mut self, note: impl Into<String>) -> Self {
        self.notes.push(note.into());
        self
    }

    /// Adds a line that says what to do.
    pub fn help(mut self, help: impl Into<String>) -> Self {
        self.helps.push(help.into());
        self
    }

    /// Adds where the offending value came from to the first line.
    pub fn within(mut self, origin: impl fmt::Display) -> Self {
        self.message = format!("{} ({origin})", self.message);
        self
    }

    /// What failed, the lines that give the cause, and those that say what to do.
    pub fn parts(&self) -> (&str, &[String], &[String]) {
        (&self.message, &self.notes, &self.helps)
    }

    /// The broad cause.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

/// What to do about a full disk.
pub const FULL_DISK: &str = "the disk is full: free some space, or set CARGO_TARGET_DIR to another disk";

/// What to do when device code makes a program too large to link.
pub const TOO_MUCH_CODE: &str = "a program cannot hold over 2 GB of code and constants: use `compress(true)`, leave out line \
    information with CUDA_BUILD_DEBUG=none, list fewer architectures in CUDA_ARCHS, or shrink prebuilt libraries with \
    `cargo cuda prune --file`";

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        for line in self.notes.iter().flat_map(|note| note.lines()) {
            write!(f, "\n  {line}")?;
        }
        self.helps.iter().try_for_each(|help| write!(f, "\n  help: {help}"))
    }
}

/// The same text as `Display`, so that `unwrap` and `?` in `main` stay readable.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}
