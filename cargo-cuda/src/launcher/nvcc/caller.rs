//! Who is calling: a build script, or anything else.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use cuda_build::progress::{PROGRESS_VARIABLE, Progress};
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
    progress: Option<Arc<File>>,
}

/// Tells the verb that the call has ended, when it is dropped.
pub struct Running<'a>(&'a Caller);

impl Caller {
    pub fn new(env: &Env, folder: PathBuf) -> Self {
        let package_dir = env.path("CARGO_MANIFEST_DIR").unwrap_or_else(|| folder.clone());
        let script = record::out_dir(env).map(|out_dir| (package_dir, out_dir));
        let progress = env.os(PROGRESS_VARIABLE).and_then(|path| File::options().append(true).open(path).ok());
        let package = env.text("CARGO_PKG_NAME").unwrap_or_default();
        Self { package, script, folder, progress: progress.map(Arc::new) }
    }

    /// The first release of cuda-build takes the stand-in for nvcc. It has its own cache and lists, and runs every
    /// compiler in a folder of its own.
    pub fn is_cuda_build(&self) -> bool {
        let own_folder = self.script.as_ref().and_then(|(_, out_dir)| out_dir.join("cuda-build").canonicalize().ok());
        own_folder.is_some_and(|own| self.folder.starts_with(own))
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
        let line = serde_json::to_string(&Progress { done, started, ..self.progress() });
        if let (Some(mut file), Ok(line)) = (self.progress.as_deref(), line) {
            // One write, so that the lines of several calls do not mix.
            let _ = file.write_all(format!("{line}\n").as_bytes());
        }
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        self.0.tell(1, None);
    }
}
