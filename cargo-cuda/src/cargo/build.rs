//! Running a Cargo build, and collecting what it made.

use std::path::PathBuf;
use std::process::Command;
use std::time::SystemTime;

use cargo_metadata::{Message, TargetKind};
use cuda_build::manifest::BuildRecord;

use super::progress::ProgressWatcher;
use super::replay::HeldWarnings;
use super::script::Script;
use super::selection::Selection;
use crate::failure::{Exit, Failure, Result};
use crate::process;

pub type Artifact = cargo_metadata::Artifact;

/// The result of a successful build.
#[derive(Debug, Default)]
pub struct Built {
    /// Every artifact but the build scripts, dependencies included, in the order that Cargo finished them.
    pub artifacts: Vec<Artifact>,
    /// Every build script that used cuda-build, whether it ran now or earlier.
    pub scripts: Vec<Script>,
    /// The native library folders that any build script named.
    pub link_dirs: Vec<PathBuf>,
}

impl Built {
    /// The binaries, examples, tests and benchmarks.
    pub fn executables(&self) -> impl Iterator<Item = &Artifact> {
        self.artifacts.iter().filter(|artifact| artifact.executable.is_some())
    }

    pub fn builds(&self) -> impl Iterator<Item = (&Script, &BuildRecord)> {
        self.scripts.iter().flat_map(|script| script.builds.iter().map(move |build| (script, build)))
    }
}

/// `cargo build`.
pub fn build(selection: &Selection) -> Result<Built> {
    run_build("build", selection, |_| {})
}

/// Runs a subcommand that builds and starts nothing, such as `test --no-run` or `rustc`.
/// `adjust` adds variables and further arguments. A build that made placeholders is an error.
pub fn run_build(subcommand: &str, selection: &Selection, adjust: impl FnOnce(&mut Command)) -> Result<Built> {
    let mut command = selection.command(subcommand)?;
    // Cargo's output passes through us so as to stay above the progress bars; colour is dropped there if it is off.
    command.args(["--message-format=json-render-diagnostics", "--color=always"]);
    adjust(&mut command);
    let progress = ProgressWatcher::start(&mut command);
    let started = SystemTime::now();
    let (status, messages, warnings) = process::with_readers(
        &mut command,
        |stdout| Message::parse_stream(stdout).map_while(|message| message.ok()).collect::<Vec<_>>(),
        HeldWarnings::filter,
    )?;
    drop(progress);

    let built = collect(messages, started);
    let scripts = built.as_ref().map_or(&[][..], |built| &built.scripts);
    warnings.release(scripts);
    match (status.success(), scripts.iter().find_map(Script::placeholders)) {
        (true, None) => built,
        (true, Some(failure)) => Err(failure),
        (false, None) => Err(Failure::new(Exit::BuildFailed, "the build failed")),
        (false, Some(cause)) => Err(Failure {
            exit: Exit::BuildFailed,
            message: format!("the build failed, and {}", cause.message),
            ..cause
        }),
    }
}

fn collect(messages: Vec<Message>, started: SystemTime) -> Result<Built> {
    let (mut built, mut runs) = (Built::default(), Vec::new());
    for message in messages {
        match message {
            Message::CompilerArtifact(artifact) => built.artifacts.push(artifact),
            Message::BuildScriptExecuted(run) => runs.push(run),
            _ => {}
        }
    }
    for run in &runs {
        let folders = run.linked_paths.iter().map(|path| path.as_str());
        built.link_dirs.extend(folders.map(|path| PathBuf::from(path.strip_prefix("native=").unwrap_or(path))));
        built.scripts.extend(Script::read(run, &built.artifacts, started)?);
    }
    built.artifacts.retain(|artifact| !artifact.target.is_kind(TargetKind::CustomBuild));
    built.scripts.sort_by(|a, b| a.package().cmp(b.package()));
    Ok(built)
}
