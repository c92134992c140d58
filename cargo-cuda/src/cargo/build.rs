//! Running a Cargo build, and collecting what it made.

use std::path::PathBuf;
use std::process::Command;
use std::sync::{Mutex, OnceLock};
use std::time::SystemTime;

use cargo_metadata::{BuildScript, Message, TargetKind};
use cuda_build::progress::{LOG_VARIABLE, PROGRESS_VARIABLE};
use cuda_build_toolkit::TOO_MUCH_CODE;
use cuda_build_toolkit::sync::lock;

use super::built::Built;
use super::cmake::Configurations;
use super::environment::Environment;
use super::foreign::{Foreign, warn_once};
use super::messages::Messages;
use super::missing::Missing;
use super::products::{self, ProductKind};
use super::progress::ProgressWatcher;
use super::script::Script;
use super::selection::Selection;
use super::stale::{Rounds, Scripts};
use super::stderr::Held;
use super::{late, mixed_link};
use crate::device_code::kernel_names;
use crate::failure::{Exit, Failure, Result};
use crate::launcher::log::{Entry, Log};
use crate::{process, remote, ui};

/// The hidden verb under which Cargo calls us back as its runner.
pub const RUNNER_VERB: &str = "__runner";

/// The name of the scratch folder that `cargo install` first installs into.
pub const TRIAL_ROOT: &str = "__trial_root";

/// `cargo build`.
pub fn build(selection: &Selection) -> Result<Built> {
    run_build("build", selection, |_| {})
}

/// `cargo <subcommand>` for the selection, with its list of architectures and the launcher.
pub fn command(subcommand: &str, selection: &Selection) -> Result<Command> {
    let mut command = selection.command(subcommand)?;
    Environment::of(selection)?.apply(&mut command);
    command.envs(selection.matrix_except.as_ref().map(|_| (cuda_build_engine::variables::SHIPPED, "1")));
    Ok(command)
}

/// The program takes this process's place, so its input, output, signals and exit code are the caller's.
/// `tests` is the build whose tests it runs.
pub fn exec(mut command: Command, selection: &Selection, tests: Option<&Built>) -> Result<Exit> {
    Environment::of(selection)?.add_library_path(&mut command, tests.is_some_and(Built::links_the_driver));
    command.env_remove(PROGRESS_VARIABLE).env_remove(LOG_VARIABLE);
    Err(process::exec(&mut command))
}

/// Selects, builds and checks, with a subcommand that starts nothing, such as `test --no-run`. Every verb builds
/// through this. `adjust` adds variables and further arguments.
///
/// It is an error if the build has placeholders or stale code, or lacks an architecture that was asked for.
pub fn run_build(subcommand: &str, selection: &Selection, adjust: impl FnOnce(&mut Command)) -> Result<Built> {
    let metadata = selection.metadata()?;
    let (mut command, environment) = (command(subcommand, selection)?, Environment::of(selection)?);
    // Cargo's output passes through us so as to stay above the progress bars; colour is dropped there if it is off.
    command.args(selection.reporting.cargo_flags()).arg("--color=always");
    adjust(&mut command);
    let _remote = remote::Watched::start(&environment.env, &mut command)?;
    let check = selection.begin_check(&mut command)?;
    let mut rounds = Rounds::new(&environment, &mut command);
    let messages = Messages::new(&selection.reporting, metadata.workspace_root.as_ref());
    let Attempt { succeeded, mut built, scripts, mut held, link_error, missing, .. } = loop {
        let attempt = run_once(&mut command, &messages, rounds.started)?;
        let build_dir = metadata.build_directory.as_ref().unwrap_or(&metadata.target_directory);
        let had_old_failure = attempt.configurations.discard(build_dir.as_ref(), rounds.started);
        let installer = selection.installer.filter(|_| !attempt.succeeded);
        if installer.map_or(Ok(false), |installer| attempt.missing.install(&environment, installer))? {
            rounds = Rounds::new(&environment, &mut command);
            continue;
        }
        if had_old_failure {
            ui::status("Retrying", "without the CMake configuration that an earlier build left");
            continue;
        }
        if let Some(check) = &check {
            check.compile_where_needed(&attempt.scripts, &attempt.uncompiled)?;
        }
        // Stale code can be what made a build fail, so a failed one is examined too. What is held back is then
        // dropped, since the next run repeats all of it that still holds.
        if !rounds.needs_another(&attempt.scripts, &attempt.built.scripts)? {
            break attempt;
        }
    };
    let freshness = if succeeded { rounds.conclude() } else { Ok(()) };
    let foreign = Foreign::new(selection, &environment, rounds, &scripts.runs, &built.scripts)?;
    match succeeded && messages.is_repeated() {
        true => held.leave_warnings_to_cargo(),
        false => messages.show_held_warnings(),
    }
    let own = built.scripts.iter().map(|script| (&script.package_id, script.compiler_messages()));
    held.release(&messages, own.chain(foreign.compiler_messages()).collect(), &built.scripts);
    let failed = |detail: &str| Failure::new(Exit::BuildFailed, format!("the build failed{detail}"));
    let result = match (succeeded, built.scripts.iter().find_map(Script::placeholders), link_error) {
        (true, None, _) => freshness.and_then(|()| foreign.conclude()).and_then(|theirs| {
            built.scripts.extend(theirs);
            built.scripts.sort_by(|a, b| a.package().cmp(b.package()));
            let linked = built.artifacts.iter().flat_map(products::files).filter(|it| it.kind == ProductKind::Linked);
            linked
                .filter(|it| environment.late.is_some() && it.path.exists())
                .try_for_each(|it| late::check(&it.path))?;
            mixed_link::check(selection, &scripts.runs, &built).map(|()| built)
        }),
        (true, Some(failure), _) => Err(failure),
        (false, None, Some(LinkError::Duplicate)) => {
            built.scripts.extend(foreign.conclude().unwrap_or_default());
            Err(mixed_link::explain(&scripts.runs, &built.scripts).unwrap_or_else(|| failed("")))
        }
        (false, None, Some(LinkError::TooLarge)) => {
            Err(failed(": the program is too large to link").help(TOO_MUCH_CODE))
        }
        (false, None, None) => {
            Err(Failure { helps: Vec::from_iter(missing.help(&environment, &selection.triples())), ..failed("") })
        }
        (false, Some(Failure { message, notes, helps, .. }), _) => {
            Err(Failure { notes, helps, ..failed(&format!(", and {message}")) })
        }
    };
    messages.finish(result.is_ok());
    result.iter().flat_map(Built::builds).for_each(|(_, build)| kernel_names::learn(build));
    result.map(|built| Built {
        products: selection.products(&built.artifacts, &metadata),
        root: metadata.workspace_root.into(),
        target_dir: metadata.target_directory.into(),
        ..built
    })
}

/// One run of Cargo.
struct Attempt {
    succeeded: bool,
    built: Built,
    scripts: Scripts,
    held: Held,
    link_error: Option<LinkError>,
    missing: Missing,
    configurations: Configurations,
    /// The packages that rustc failed on.
    uncompiled: Vec<String>,
}

/// The linker's errors that device code can be the cause of.
#[derive(Clone, Copy)]
enum LinkError {
    /// It could not reach from one part of a program to another.
    TooLarge,
    Duplicate,
}

impl LinkError {
    /// In the words of GNU ld, and of lld and mold.
    fn in_line(line: &str) -> Option<Self> {
        let says = |words: &[&str]| words.iter().all(|text| line.contains(text));
        match () {
            () if says(&["relocation truncated to fit"]) || says(&["relocation R_", " out of range"]) => {
                Some(Self::TooLarge)
            }
            () if says(&["multiple definition of"]) || says(&["duplicate symbol: "]) => Some(Self::Duplicate),
            () => None,
        }
    }
}

fn run_once(command: &mut Command, messages: &Messages<'_>, started: SystemTime) -> Result<Attempt> {
    let (progress, log) = (ProgressWatcher::start(command), Log::start(command)?);
    let (link_error, readers) = (OnceLock::new(), Mutex::new((Missing::default(), Configurations::default())));
    let uncompiled = Mutex::new(Vec::new());
    // rustc's messages are on stdout if they are JSON.
    let look = |line: &String| {
        _ = LinkError::in_line(line).map(|error| link_error.set(error));
        let (missing, configurations) = &mut *lock(&readers);
        missing.read(line);
        let name = line.split_once(" could not compile `").and_then(|(_, rest)| rest.split('`').next());
        lock(&uncompiled).extend(name.map(str::to_owned));
        configurations.read(line);
    };
    let (status, from_cargo, held) = process::with_readers(
        command,
        |stdout| process::lines(stdout).inspect(look).filter_map(|line| messages.read_line(line)).collect::<Vec<_>>(),
        |stderr| {
            Held::filter(process::lines(stderr).inspect(look).filter(|line| !is_about_a_trial(line)), messages, &log)
        },
    )?;
    drop(progress);
    let calls = log.entries();
    calls.iter().filter(|_| ui::common().verbose > 0).for_each(Entry::show);
    calls.iter().filter_map(|call| call.warning.as_deref()).take(1).for_each(warn_once);
    let succeeded = status.success();
    let failed = if succeeded { Vec::new() } else { failed_scripts(&from_cargo, &log) };
    let collected = collect(from_cargo, started);
    let (built, scripts) = if succeeded { collected? } else { collected.unwrap_or_default() };
    let (link_error, (mut missing, configurations)) = (link_error.into_inner(), std::mem::take(&mut *lock(&readers)));
    calls.iter().filter_map(|call| call.error.as_deref()).for_each(|error| missing.read_error(error));
    let (scripts, uncompiled) = (Scripts { failed, ..scripts }, lock(&uncompiled).clone());
    Ok(Attempt { succeeded, built, scripts, held, link_error, missing, configurations, uncompiled })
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

/// Cargo's "Running" line for the hidden verb, which starts nothing and only notes how the program would be started,
/// and its lines about an installation that is thrown away.
fn is_about_a_trial(line: &str) -> bool {
    let line = anstream::adapter::strip_str(line).to_string();
    let is_runner = line.trim_start().starts_with("Running `") && line.contains(&format!(" {RUNNER_VERB} "));
    is_runner || line.contains(TRIAL_ROOT) || line.starts_with("   Installed package `")
}

fn collect(messages: Vec<Message>, started: SystemTime) -> Result<(Built, Scripts)> {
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
    let programs = built.artifacts.extract_if(.., |it| it.target.is_kind(TargetKind::CustomBuild)).collect();
    Ok((built, Scripts { runs, failed: Vec::new(), programs }))
}
