//! What `--verify` finds.

use std::path::{Path, PathBuf};

use cuda_build::manifest::BuildRecord;
use cuda_build_formats::programs::{PartKind, Target};

use crate::cargo::Script;

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    Same,
    Differs,
    /// It could not be compared, so it is not known to be right.
    Unverified,
    /// Members of a library that are copies of code which this build did not compile.
    Foreign,
}

/// What was found for one source, device link or library.
#[derive(Debug, serde::Serialize)]
pub struct Verdict<'a> {
    pub package: &'a str,
    pub build: &'a str,
    pub file: PathBuf,
    pub status: Status,
    pub differences: Vec<Difference>,
    /// The cause, where `differences` do not give it.
    pub detail: Option<String>,
}

impl<'a> Verdict<'a> {
    pub fn new(
        script: &'a Script,
        build: &'a BuildRecord,
        file: &Path,
        status: Status,
        detail: Option<String>,
    ) -> Self {
        let (package, build, file) = (script.package(), &*build.name, file.to_owned());
        Self { package, build, file, status, differences: Vec::new(), detail }
    }
}

/// One function, variable or section that is not the same on both sides, or that only one side has.
#[derive(Debug, serde::Serialize)]
pub struct Difference {
    pub kind: PartKind,
    pub name: String,
    pub symbol: String,
    /// The device images in which it differs.
    pub images: Vec<Target>,
    /// Whether it differs in the host code.
    pub host: bool,
}
