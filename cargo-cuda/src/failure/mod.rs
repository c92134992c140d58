//! Exit codes, and the error that carries one.

use std::path::Path;

pub type Result<T> = std::result::Result<T, Failure>;

/// How a run ended. The numbers are a public interface.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    /// Done, and nothing found.
    Clean = 0,
    /// Sanitizer errors, a regression against a baseline, or a GPU that is not covered.
    Findings = 1,
    /// Bad usage or bad input.
    BadInput = 2,
    /// Could not be done here: no tool, driver, GPU or permission, or nothing was checked.
    Unavailable = 3,
    /// The program itself failed or timed out.
    ProgramFailed = 4,
    /// Cargo's build failed.
    BuildFailed = 101,
}

/// What failed, the cause, and what to do.
#[derive(Clone, Debug)]
pub struct Failure {
    pub exit: Exit,
    pub message: String,
    pub notes: Vec<String>,
    pub helps: Vec<String>,
}

impl Failure {
    /// The variables that make cuda-build write placeholders.
    pub const SKIP_VARIABLES: [&str; 2] = ["CUDA_BUILD_SKIP", "DOCS_RS"];
    pub const EITHER_SKIP_VARIABLE: &str = "CUDA_BUILD_SKIP or DOCS_RS";

    pub fn new(exit: Exit, message: impl Into<String>) -> Self {
        Self { exit, message: message.into(), notes: Vec::new(), helps: Vec::new() }
    }

    pub fn bad_input(message: impl Into<String>) -> Self {
        Self::new(Exit::BadInput, message)
    }

    pub fn unavailable(message: impl Into<String>) -> Self {
        Self::new(Exit::Unavailable, message)
    }

    /// `action` completes "could not …", as in "read". A wrong path is bad input; the rest is this machine's doing.
    pub fn io(action: &str, path: &Path, cause: &std::io::Error) -> Self {
        use std::io::ErrorKind::{InvalidData, InvalidInput, IsADirectory, NotADirectory, NotFound};
        let exit = match cause.kind() {
            NotFound | IsADirectory | NotADirectory | InvalidData | InvalidInput => Exit::BadInput,
            _ => Exit::Unavailable,
        };
        Self::new(exit, format!("could not {action} {}: {cause}", path.display()))
    }

    /// `what` is a package or a file.
    pub fn placeholders(what: impl std::fmt::Display, variable: &str) -> Self {
        Self::bad_input(format!("{what} holds placeholders instead of device code"))
            .note(format!("it was built with {variable} set"))
            .help(format!("unset {variable}, also under [env] in Cargo's configuration, and build again"))
    }

    pub fn interrupted() -> Self {
        Self::unavailable("interrupted")
    }

    pub fn note(mut self, note: impl Into<String>) -> Self {
        self.notes.push(note.into());
        self
    }

    pub fn help(mut self, help: impl Into<String>) -> Self {
        self.helps.push(help.into());
        self
    }
}

impl From<cuda_build::Error> for Failure {
    fn from(error: cuda_build::Error) -> Self {
        let exit = if error.kind() == cuda_build::ErrorKind::Setting { Exit::BadInput } else { Exit::Unavailable };
        Self::new(exit, error.to_string())
    }
}

/// Names the file in an I/O error.
pub trait At<T> {
    fn at(self, action: &str, path: &Path) -> Result<T>;
}

impl<T> At<T> for std::io::Result<T> {
    fn at(self, action: &str, path: &Path) -> Result<T> {
        self.map_err(|cause| Failure::io(action, path, &cause))
    }
}
