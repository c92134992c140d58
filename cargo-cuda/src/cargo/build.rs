//! Running a Cargo build, and collecting what it made.

use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::SystemTime;

use cargo_metadata::{BuildScript, Message, TargetKind};
use cuda_build::manifest::BuildRecord;
use cuda_build_toolkit::TOO_MUCH_CODE;

use super::environment::Environment;
use super::foreign::Foreign;
use super::messages::Messages;
use super::progress::ProgressWatcher;
use super::script::Script;
use super::selection::Selection;
use super::stderr::Held;
use crate::failure::{Exit, Failure, Result};
use crate::launcher::log::{Entry, Log};
use crate::{process, ui};

/// The hidden verb under which Cargo calls us back as its runner.
pub const RUNNER_VERB: &str = "__runner";

pub type Artifact = cargo_metadata::Artifact;

/// The result of a successful build.
#[derive(Debug, Default)]
pub struct Built {
    /// Every artifact but the build scripts, dependencies included, in the order that Cargo finished them.
    pub artifacts: Vec<Artifact>,
    /// Every build script that used cuda-build or the launcher, whether it ran now or earlier.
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

    /// What was built, and the manifests and main sources that it was built from. No output may replace these.
    pub fn files(&self) -> impl Iterator<Item = PathBuf> {
        let of_cargo = self.artifacts.iter().flat_map(artifact_files);
        let of_scripts = self
            .builds()
            .flat_map(|(_, build)| build.files.iter().chain(build.sources.iter().map(|source| &source.path)));
        of_cargo.chain(of_scripts.cloned())
    }
}

pub(super) fn artifact_files(artifact: &Artifact) -> impl Iterator<Item = PathBuf> {
    artifact.filenames.iter().chain([&artifact.manifest_path, &artifact.target.src_path]).map(PathBuf::from)
}

/// `cargo build`.
pub fn build(selection: &Selection) -> Result<Built> {
    run_build("build", selection, |_| {})
}

/// `cargo <subcommand>` for the selection, with its list of architectures and the launcher.
pub fn command(subcommand: &str, selection: &Selection) -> Result<Command> {
    let mut command = selection.command(subcommand)?;
    Environment::of(selection)?.apply(&mut command);
    Ok(command)
}

/// Runs a subcommand that builds and starts nothing, such as `test --no-run` or `rustc`.
/// `adjust` adds variables and further arguments.
///
/// A build that made placeholders is an error, and so is one that lacks an architecture which was asked for.
pub fn run_build(subcommand: &str, selection: &Selection, adjust: impl FnOnce(&mut Command)) -> Result<Built> {
    let (mut command, environment) = (command(subcommand, selection)?, Environment::of(selection)?);
    // Cargo's output passes through us so as to stay above the progress bars; colour is dropped there if it is off.
    command.args(selection.reporting.cargo_flags()).arg("--color=always");
    adjust(&mut command);
    let (mut foreign, started) = (Foreign::new(selection, &environment, &mut command), SystemTime::now());
    let (messages, mut cleaned) = (Messages::new(selection), Vec::new());
    let Attempt { succeeded, mut built, mut held, is_too_large, .. } = loop {
        let attempt = run_once(&mut command, &messages, started)?;
        // Stale code can be what made a build fail, so a failed one is examined too.
        let stale = foreign.examine(&attempt.runs, &attempt.built.scripts)?;
        let (again, stale): (Vec<_>, Vec<_>) = stale.into_iter().partition(|it| cleaned.contains(&it.package_id));
        if stale.is_empty() {
            again.iter().for_each(Foreign::warn_still_stale);
            break attempt;
        }
        // What is held back is dropped, since the next run repeats all of it that still holds.
        foreign.clean(&stale, subcommand, &command)?;
        cleaned.extend(stale.into_iter().map(|stale| stale.package_id));
    };
    match succeeded && messages.is_repeated() {
        true => held.leave_warnings_to_cargo(),
        false => messages.show_held_warnings(),
    }
    let own = built.scripts.iter().map(|script| (&script.package_id, script.compiler_messages()));
    held.release(&messages, own.chain(foreign.compiler_messages()).collect(), &built.scripts);
    let result = match (succeeded, built.scripts.iter().find_map(Script::placeholders)) {
        (true, None) => foreign.conclude().map(|scripts| {
            built.scripts.extend(scripts);
            built.scripts.sort_by(|a, b| a.package().cmp(b.package()));
            built
        }),
        (true, Some(failure)) => Err(failure),
        (false, None) if is_too_large => {
            Err(Failure::new(Exit::BuildFailed, "the build failed: the program is too large to link")
                .help(TOO_MUCH_CODE))
        }
        (false, None) => Err(Failure::new(Exit::BuildFailed, "the build failed")),
        (false, Some(cause)) => Err(Failure {
            exit: Exit::BuildFailed,
            message: format!("the build failed, and {}", cause.message),
            ..cause
        }),
    };
    messages.finish(result.is_ok());
    result
}

/// One run of Cargo.
struct Attempt {
    succeeded: bool,
    built: Built,
    /// Cargo's message for each build script.
    runs: Vec<BuildScript>,
    held: Held,
    /// Whether the linker could not reach from one part of a program to another.
    is_too_large: bool,
}

fn run_once(command: &mut Command, messages: &Messages<'_>, started: SystemTime) -> Result<Attempt> {
    let (progress, log) = (ProgressWatcher::start(command), Log::start(command)?);
    let is_too_large = AtomicBool::new(false);
    // rustc's messages are on stdout if they are JSON.
    let look = |line: &String| _ = is_too_large.fetch_or(is_offset_overflow(line), Ordering::Relaxed);
    let (status, from_cargo, held) = process::with_readers(
        command,
        |stdout| process::lines(stdout).inspect(look).filter_map(|line| messages.take_in(line)).collect::<Vec<_>>(),
        |stderr| {
            Held::filter(process::lines(stderr).inspect(look).filter(|line| !is_about_runner(line)), messages, &log)
        },
    )?;
    drop(progress);
    if ui::common().verbose > 0 {
        log.entries().iter().for_each(Entry::show);
    }
    let succeeded = status.success();
    let failed = if succeeded { Vec::new() } else { failed_scripts(&from_cargo, &log) };
    let collected = collect(from_cargo, started);
    let (built, runs) = if succeeded { collected? } else { collected.unwrap_or_default() };
    Ok(Attempt { succeeded, built, runs: [runs, failed].concat(), held, is_too_large: is_too_large.into_inner() })
}

/// In the words of GNU ld, and of lld and mold.
fn is_offset_overflow(line: &str) -> bool {
    line.contains("relocation truncated to fit") || (line.contains("relocation R_") && line.contains(" out of range"))
}

/// The messages that Cargo would have sent for the scripts that called nvcc and did not end well.
fn failed_scripts(messages: &[Message], log: &Log) -> Vec<BuildScript> {
    let message = |(folder, out_dir): (PathBuf, PathBuf)| {
        let has_ended =
            |message: &Message| matches!(message, Message::BuildScriptExecuted(run) if run.out_dir == out_dir);
        let package_id = messages.iter().find_map(|message| match message {
            Message::CompilerArtifact(it) if it.manifest_path.parent().is_some_and(|own| own == folder) => {
                Some(&it.package_id)
            }
            _ => None,
        })?;
        let fields = serde_json::json!({
            "package_id": package_id, "out_dir": out_dir.to_str()?, "linked_libs": [], "linked_paths": [], "cfgs": [], "env": [],
        });
        serde_json::from_value(fields).ok().filter(|_| !messages.iter().any(has_ended))
    };
    log.scripts_without_compile_errors().into_iter().filter_map(message).collect()
}

/// Cargo's "Running" line for the hidden verb, which starts nothing and only notes how the program would be started.
fn is_about_runner(line: &str) -> bool {
    let line = anstream::adapter::strip_str(line).to_string();
    line.trim_start().starts_with("Running `") && line.contains(&format!(" {RUNNER_VERB} "))
}

fn collect(messages: Vec<Message>, started: SystemTime) -> Result<(Built, Vec<BuildScript>)> {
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
    Ok((built, runs))
}
