//! Who is calling: a build script, or anything else.

use std::path::PathBuf;
use std::sync::Arc;

use cuda_build::progress::{self, PROGRESS_VARIABLE, Progress};
use cuda_build_toolkit::Env;

use crate::launcher::record;

#[derive(Clone)]
pub struct Caller {
    /// Empty outside Cargo.
    pub package: String,
    /// The folder of its package, and its `OUT_DIR`. `None` outside a build script.
    pub script: Option<(PathBuf, PathBuf)>,
    /// The working folder of the call.
    pub folder: PathBuf,
    /// Whether the script runs make, which made the call.
    pub is_make: bool,
    env: Arc<Env>,
}

/// Tells the verb that the call has ended, when it is dropped.
pub struct Running<'a>(&'a Caller);

impl Caller {
    pub fn new(env: &Env, folder: PathBuf) -> Self {
        let package_dir = env.path("CARGO_MANIFEST_DIR").unwrap_or_else(|| folder.clone());
        let script = record::out_dir(env).map(|out_dir| (package_dir, out_dir));
        let package = env.text("CARGO_PKG_NAME").unwrap_or_default();
        let is_make = env.os("MAKELEVEL").is_some() && !is_level_inherited(env);
        Self { package, script, folder, is_make, env: Arc::new(env.all().clone().into_iter().collect()) }
    }

    pub fn begin(&self) -> Running<'_> {
        self.tell(0, None);
        Running(self)
    }

    /// One call's view of the progress. Nobody knows how many calls a script will make, so the total is 0.
    pub fn progress(&self) -> Progress {
        Progress { package: self.package.clone(), build: "nvcc".to_owned(), done: 0, total: 0, started: None }
    }

    pub fn tell(&self, done: usize, started: Option<String>) {
        progress::tell(&self.env, PROGRESS_VARIABLE, &Progress { done, started, ..self.progress() });
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        self.0.tell(1, None);
    }
}

/// Whether make's variable comes from a make that started Cargo: the script then has the same level.
fn is_level_inherited(env: &Env) -> bool {
    let variables = |process: &str| {
        let text = std::fs::read(format!("/proc/{process}/environ")).ok()?;
        let text = String::from_utf8_lossy(&text).into_owned();
        Some(Env::from_iter(text.split('\0').filter_map(|variable| variable.split_once('='))))
    };
    let parent = |process: &String| {
        let status = std::fs::read_to_string(format!("/proc/{process}/status")).ok()?;
        Some(status.lines().find_map(|line| line.strip_prefix("PPid:"))?.trim().to_owned())
    };
    let ancestors = std::iter::successors(Some("self".to_owned()), parent).map_while(|process| variables(&process));
    let script = ancestors.take_while(|theirs| theirs.os("OUT_DIR") == env.os("OUT_DIR")).last();
    script.is_some_and(|script| script.os("MAKELEVEL") == env.os("MAKELEVEL"))
}
