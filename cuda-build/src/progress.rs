//! Live progress for `cargo cuda`, since Cargo shows nothing of a build script until it ends.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use cuda_build_engine::Event;
use cuda_build_toolkit::{Env, Error};
use serde::{Deserialize, Serialize};

/// Names a file, made by the reader, to which build scripts append one [`Progress`] a line.
pub const PROGRESS_VARIABLE: &str = "CUDA_BUILD_PROGRESS";

/// Names another such file, for the launcher's calls and for each [`ScriptError`].
pub const LOG_VARIABLE: &str = "CARGO_CUDA_CALLS";

/// The error that a script ended with. Cargo's own report of that has only text.
#[derive(Serialize, Deserialize)]
pub struct ScriptError {
    /// The script's.
    pub package: String,
    /// As the script printed it.
    pub cause: Error,
}

/// How far one build has come.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Progress {
    /// The package.
    pub package: String,
    /// The build's name.
    pub build: String,
    /// Sources that are finished.
    pub done: usize,
    /// All of the build's sources; 0 from the launcher, which sees one call at a time.
    pub total: usize,
    /// The step that has just started, such as "ptxas sm_90 gemm.cu".
    pub started: Option<String>,
}

impl Progress {
    /// Notes one of the engine's events about `source`. Returns whether there is something new to show.
    pub fn observe(&mut self, event: &Event, source: &Path) -> bool {
        let file = source.file_name().unwrap_or_default().to_string_lossy();
        match event {
            Event::StepStarted { tool, arch: Some(arch) } => self.started = Some(format!("{tool} {arch} {file}")),
            Event::StepStarted { tool, arch: None } => self.started = Some(format!("{tool} {file}")),
            Event::Finished(_) => (self.done, self.started) = (self.done + 1, None),
            _ => return false,
        }
        true
    }
}

/// Appends `message` as a line of JSON to the file that `variable` names, if anybody listens.
pub fn tell(env: &Env, variable: &str, message: &impl Serialize) {
    let file = env.unwatched(variable).and_then(|path| File::options().append(true).open(path).ok());
    if let Some((mut file, line)) = file.and_then(|file| Some((file, serde_json::to_string(message).ok()?))) {
        // One write, so that the lines of several processes do not mix.
        let _ = file.write_all(format!("{line}\n").as_bytes());
    }
}
