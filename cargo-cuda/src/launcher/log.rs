//! The calls of one build, as the launcher tells them to the verb that started Cargo.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::Command;
use std::time::SystemTime;

use cuda_build::Error;
use cuda_build::progress::{self, LOG_VARIABLE, ScriptError};
use cuda_build_formats::shell;
use cuda_build_toolkit::Env;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use crate::failure::{At, Result};
use crate::ui::{self, BOLD};

const STARTED_VARIABLE: &str = "CARGO_CUDA_STARTED";

/// When a verb started the Cargo that has led to this call.
pub(super) fn build_started(env: &Env) -> Option<SystemTime> {
    serde_json::from_str(&env.unwatched(STARTED_VARIABLE)?.to_string_lossy()).ok()
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    pub package: String,
    /// Of the script that made the call: its package's folder, and its `OUT_DIR`.
    pub script: Option<(PathBuf, PathBuf)>,
    pub compiles: bool,
    pub given: Vec<String>,
    pub run: Vec<String>,
    /// The flags that were taken out of nvcc's own variables.
    pub dropped: Vec<String>,
    /// Such as "cached", or why the call went to nvcc.
    pub how: String,
    /// What nvcc printed, if it failed.
    pub error: Option<String>,
    /// What the user should hear, once for the whole build.
    pub warning: Option<String>,
}

impl Entry {
    pub(super) fn append(&self, env: &Env) {
        progress::tell(env, LOG_VARIABLE, self);
    }

    /// The call as given and as run.
    pub fn show(&self) {
        let line = |words: &[String]| ui::plain(&Vec::from_iter(words.iter().map(|word| shell::quote(word))).join(" "));
        ui::err(format_args!("{BOLD}{}{BOLD:#}: {}", ui::plain(&self.package), ui::plain(&self.how)));
        ui::err(format_args!("  as given: nvcc {}", line(&self.given)));
        match self.given == self.run {
            true => ui::err("  as run:   the same"),
            false => ui::err(format_args!("  as run:   nvcc {}", line(&self.run))),
        }
        if !self.dropped.is_empty() {
            ui::err(format_args!("  left out of nvcc's variables: {}", line(&self.dropped)));
        }
    }
}

/// The reader's end.
pub struct Log(NamedTempFile);

impl Log {
    pub fn start(cargo: &mut Command) -> Result<Self> {
        let file = NamedTempFile::with_prefix("cargo-cuda-calls").at("write to", &std::env::temp_dir())?;
        cargo.env(LOG_VARIABLE, file.path());
        cargo.env(STARTED_VARIABLE, serde_json::to_string(&SystemTime::now()).unwrap_or_default());
        Ok(Self(file))
    }

    /// Cargo does not say where a script that failed has its `OUT_DIR`, and stale objects there can be the cause, as
    /// in a device link. Gives the folders of the scripts that called nvcc, and in which every source compiled.
    pub fn scripts_without_compile_errors(&self) -> BTreeSet<(PathBuf, PathBuf)> {
        let (failed, others): (Vec<_>, Vec<_>) =
            self.entries().into_iter().partition(|it| it.compiles && it.error.is_some());
        let others = others.into_iter().filter(|entry| failed.iter().all(|failed| failed.script != entry.script));
        others.filter_map(|entry| entry.script).collect()
    }

    pub fn entries(&self) -> Vec<Entry> {
        self.lines()
    }

    /// What cuda-build ended the script of this package with.
    pub fn error_of(&self, package: &str) -> Option<Error> {
        self.lines::<ScriptError>().into_iter().rfind(|it| it.package == package).map(|it| it.cause)
    }

    fn lines<T: DeserializeOwned>(&self) -> Vec<T> {
        let text = std::fs::read_to_string(self.0.path()).unwrap_or_default();
        text.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
    }
}
