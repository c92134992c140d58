//! Learning from Cargo how it would start each selected program.
//!
//! Cargo runs with this program as its runner. Instead of starting anything, the runner writes
//! down the folder and environment that it was given. A verb can then start the program under any
//! tool, as often as it likes, exactly as `cargo run` or `cargo test` would have.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use cargo_metadata::TargetKind;
use cuda_build::progress::PROGRESS_VARIABLE;
use serde::{Deserialize, Serialize};

use super::build::run_build;
use super::built::{Artifact, Built, artifact_files};
use super::flags::{Features, Packages, Targets, forward};
use super::runner_config::RunnerConfig;
use super::selection::Selection;
use crate::failure::{At, Exit, Failure, Result};
use crate::files::placeholder;
use crate::hooks::launches::Program;

pub use super::build::RUNNER_VERB as VERB;

/// Names the folder that the runner writes to.
const FOLDER_VARIABLE: &str = "CARGO_CUDA_LAUNCHES";

/// How to start one program.
#[derive(Clone, Debug)]
pub struct Launch {
    /// Such as `app`, `kernels (lib)` or `kernels (test gemm)`.
    pub label: String,
    /// An absolute path.
    pub program: PathBuf,
    /// The arguments that Cargo adds, such as `--bench`.
    pub args: Vec<OsString>,
    /// The user's own runner with its arguments, or nothing.
    pub runner: Vec<OsString>,
    /// `None` for a file that was given as it is.
    pub artifact: Option<Artifact>,
    folder: Option<PathBuf>,
    variables: Vec<(OsString, OsString)>,
}

/// Which command runs `--bench` and `--benches`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Benches {
    /// `cargo test`, which runs each benchmark once.
    AsTests,
    /// `cargo bench`, which measures.
    Measured,
}

/// What the runner writes down.
#[derive(Serialize, Deserialize)]
struct Call {
    command: Vec<OsString>,
    folder: OsString,
    variables: Vec<(OsString, OsString)>,
}

impl Launch {
    /// With the user's own arguments.
    pub fn with(&self, args: &[OsString]) -> Program<'_> {
        let line = self.command_line();
        let mut command = self.command_for(&line[0]);
        command.args(&line[1..]).args(args);
        Program { label: &self.label, path: &self.program, command }
    }

    /// A program that is already built, to be started in this folder and environment.
    pub fn file(path: &Path) -> Result<Self> {
        let program = std::path::absolute(path).at("find", path)?;
        fs::metadata(&program).at("read", path)?;
        if which::which(&program).is_err() {
            return Err(Failure::bad_input(format!("{} is not a program", path.display()))
                .help("give an executable file; a copy may need `chmod +x`"));
        }
        placeholder::refuse(path)?;
        let label = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        Ok(Self { label, program, args: vec![], runner: vec![], artifact: None, folder: None, variables: vec![] })
    }

    /// Whether Cargo would give it a test's name filter.
    pub fn is_test_target(&self) -> bool {
        self.artifact.as_ref().is_some_and(|it| it.profile.test || it.target.is_test() || it.target.is_bench())
    }

    /// The files that a run with `args` is known to use: the program, what it was built from, and any argument
    /// that names a file.
    pub fn inputs(&self, args: &[OsString]) -> Vec<PathBuf> {
        let folder = self.folder.clone().unwrap_or_default();
        let named = self.runner.iter().chain(args).map(|word| folder.join(word)).filter(|path| path.is_file());
        named.chain([self.program.clone()]).chain(self.artifact.iter().flat_map(artifact_files)).collect()
    }

    /// The user's runner, the program, and Cargo's arguments: what goes after a tool's own flags.
    pub fn command_line(&self) -> Vec<OsString> {
        [&self.runner[..], &[self.program.clone().into()], &self.args].concat()
    }

    /// `tool`, with no arguments yet, in the program's folder and environment.
    /// Paths that it is given should be absolute.
    pub fn command_for(&self, tool: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(tool);
        command.envs(self.variables.iter().cloned());
        if let Some(folder) = &self.folder {
            command.current_dir(folder);
        }
        command
    }
}

/// Builds the selection, and returns a launch for each of its programs, in Cargo's order.
///
/// Binaries and examples are launched as by `cargo run`, and the other targets as by `cargo test`. With no
/// target named, it is what `cargo run` picks. `variables` are added to Cargo's environment.
pub fn launches(selection: &Selection, benches: Benches, variables: &[(&str, &str)]) -> Result<(Vec<Launch>, Built)> {
    selection.metadata()?;
    let config = RunnerConfig::read(selection)?;
    let mut recorder = Recorder { config, variables, launches: Vec::new(), built: Built::default() };
    let (mut to_test, mut to_bench, all) = (Targets::default(), Targets::default(), selection.targets.all_targets);
    let Targets { lib, bin, bins, example, examples, test, tests, bench, .. } = selection.targets.clone();
    let to_run = Targets { bin, example, bins: bins || all, examples: examples || all, ..Targets::default() };
    (to_test.lib, to_test.test, to_test.tests) = (lib, test, tests || all);
    let with_benches = if benches == Benches::AsTests { &mut to_test } else { &mut to_bench };
    (with_benches.bench, with_benches.benches) = (bench, selection.targets.benches || all);

    if selection.targets.is_empty() || !to_run.is_empty() {
        recorder.run_each(&Selection { targets: to_run, ..selection.clone() })?;
    }
    for (subcommand, targets) in [("test", to_test), ("bench", to_bench)] {
        if !targets.is_empty() {
            recorder.record(subcommand, &Selection { targets, ..selection.clone() })?;
        }
    }
    Ok((recorder.launches, recorder.built))
}

/// Cargo refuses features of packages that are not selected, so only the artifact's own and its dependencies' stay.
fn narrow_to_package(selection: &mut Selection, artifact: &Artifact) -> Result<()> {
    let metadata = selection.metadata()?;
    let packages = metadata.packages.iter().filter(|package| package.id == artifact.package_id);
    let dependencies: Vec<_> = packages.flat_map(|package| &package.dependencies).collect();
    let is_of_dependency = |feature: &&str| {
        let owner = feature.split_once('/').map(|(owner, _)| owner.trim_end_matches('?'));
        dependencies.iter().any(|dependency| Some(&**dependency.rename.as_ref().unwrap_or(&dependency.name)) == owner)
    };
    let foreign = selection.features.features.iter().flat_map(|list| list.split([',', ' '])).filter(is_of_dependency);
    let features = foreign.map(str::to_owned).chain(artifact.features.iter().cloned()).collect();
    selection.features = Features { features, all_features: false, no_default_features: true };
    selection.packages = Packages::of(artifact);
    Ok(())
}

struct Recorder<'a> {
    config: RunnerConfig,
    variables: &'a [(&'a str, &'a str)],
    launches: Vec<Launch>,
    built: Built,
}

impl Recorder<'_> {
    /// `cargo run` takes one program of one package, so any wider selection is spelt out.
    fn run_each(&mut self, selection: &Selection) -> Result<()> {
        let is_glob = |name: &String| name.contains(['*', '?', '[']);
        let (Packages { package, workspace, .. }, targets) = (&selection.packages, &selection.targets);
        let is_one_package = !workspace && package.len() <= 1 && !package.iter().any(is_glob);
        let is_wide = targets.bins || targets.examples || targets.bin.iter().chain(&targets.example).any(is_glob);
        if is_one_package && !is_wide && forward(targets).len() <= 1 {
            return self.record("run", selection).map_err(|failure| ambiguity(selection).unwrap_or(failure));
        }
        let built = run_build("build", selection, |command| {
            command.envs(self.variables.iter().copied());
        })?;
        let mut programs: Vec<&Artifact> = built.executables().collect();
        programs.sort_by_key(|artifact| (&artifact.package_id, &artifact.target.name));
        for artifact in &programs {
            let has_duplicate_name =
                programs.iter().filter(|other| other.target.name == artifact.target.name).count() > 1;
            let mut one = Selection { targets: Targets::of(&artifact.target), ..selection.clone() };
            if has_duplicate_name || !is_one_package {
                narrow_to_package(&mut one, artifact)?;
            }
            self.record("run", &one)?;
        }
        Ok(())
    }

    fn record(&mut self, subcommand: &str, selection: &Selection) -> Result<()> {
        let mut builder = tempfile::Builder::new();
        // The environment may hold secrets.
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let folder = builder.prefix("cargo-cuda-").tempdir().at("write to", &std::env::temp_dir())?;
        let (_link, ourselves) = path_without_spaces()?;
        let built = run_build(subcommand, selection, |command| {
            command.envs(self.variables.iter().copied()).env(FOLDER_VARIABLE, folder.path());
            self.config.replace(command, &ourselves, VERB);
        })?;
        let mut calls = Vec::<Call>::new();
        for number in 0.. {
            let Ok(text) = fs::read(folder.path().join(number.to_string())) else { break };
            let call: Call = serde_json::from_slice(&text).map_err(std::io::Error::other).at("read", folder.path())?;
            // Cargo has run twice if a package was stale.
            calls.retain(|earlier| earlier.command != call.command);
            calls.push(call);
        }
        for call in calls {
            self.launches.extend(self.launch(call, &built));
        }
        self.built.merge(built);
        Ok(())
    }

    fn launch(&self, call: Call, built: &Built) -> Option<Launch> {
        let (program, args) = call.command.split_first()?;
        let program = Path::new(&call.folder).join(program);
        let is_it = |artifact: &&Artifact| {
            artifact
                .executable
                .as_ref()
                .is_some_and(|path| fs::canonicalize(path).ok() == fs::canonicalize(&program).ok())
        };
        let artifact = built.executables().find(is_it)?;
        let package = call.variables.iter().find(|(name, _)| name == "CARGO_PKG_NAME");
        let mut variables = call.variables.clone();
        variables.retain(|(name, _)| *name != *self.config.variable());
        Some(Launch {
            label: label(&package.map(|(_, name)| name.to_string_lossy()).unwrap_or_default(), artifact),
            program,
            // A quiet `cargo test` tells the harness to be quiet too, but our `--quiet` is only about progress.
            args: args.iter().filter(|arg| *arg != "--quiet").cloned().collect(),
            runner: self.config.runner.clone(),
            artifact: Some(artifact.clone()),
            folder: Some(call.folder.into()),
            variables,
        })
    }
}

fn label(package: &str, artifact: &Artifact) -> String {
    let name = &artifact.target.name;
    match artifact.target.kind.first() {
        Some(TargetKind::Bin | TargetKind::Example) if !artifact.profile.test => name.clone(),
        Some(kind @ (TargetKind::Bin | TargetKind::Example | TargetKind::Test | TargetKind::Bench)) => {
            format!("{package} ({kind} {name})")
        }
        _ => format!("{package} (lib)"),
    }
}

/// After `cargo run` failed with no target named: the flags that would settle it, if that was the cause.
fn ambiguity(selection: &Selection) -> Option<Failure> {
    let metadata = selection.metadata().ok().filter(|_| selection.targets.is_empty())?;
    let packages = match selection.packages.package.first() {
        Some(name) => metadata.packages.iter().filter(|package| package.name == name).collect(),
        None => metadata.workspace_default_packages(),
    };
    let targets = || packages.iter().flat_map(|package| &package.targets);
    let binaries = targets().filter(|target| target.is_bin()).count();
    if packages.is_empty() || binaries == 1 || packages.iter().any(|package| package.default_run.is_some()) {
        return None;
    }
    let programs = targets().filter(|target| target.is_bin() || target.is_example());
    let flags: Vec<_> = programs.map(|target| format!("`--{} {}`, ", target.kind[0], target.name)).collect();
    Some(Failure::bad_input("which program is meant?").help(format!("pass one of {}`--tests`", flags.concat())))
}

/// Cargo splits a runner at spaces, so a path that has some is reached through a link.
fn path_without_spaces() -> Result<(Option<tempfile::TempDir>, String)> {
    let usable = |path: &Path| path.to_str().filter(|text| !text.contains(char::is_whitespace)).map(str::to_owned);
    let ourselves = std::env::current_exe().at("find", Path::new("cargo-cuda"))?;
    if let Some(path) = usable(&ourselves) {
        return Ok((None, path));
    }
    #[cfg(unix)]
    {
        let parent = usable(&std::env::temp_dir()).unwrap_or_else(|| "/tmp".into());
        let folder = tempfile::TempDir::with_prefix_in("cargo-cuda-", &parent).at("write to", parent.as_ref())?;
        let link = folder.path().join("cargo-cuda");
        std::os::unix::fs::symlink(&ourselves, &link).at("write", &link)?;
        Ok((Some(folder), link.to_string_lossy().into_owned()))
    }
    #[cfg(not(unix))]
    Err(Failure::unavailable(format!("Cargo cannot use {} as a runner", ourselves.display()))
        .help("install cargo-cuda in a folder with no space in its path"))
}

/// The runner's side: writes down how Cargo called it. Cargo starts programs one after another.
pub fn record_call(command: Vec<OsString>) -> Result<Exit> {
    let folder =
        PathBuf::from(std::env::var_os(FOLDER_VARIABLE).ok_or_else(|| Failure::bad_input("not for direct use"))?);
    let variables =
        std::env::vars_os().filter(|(name, _)| name != FOLDER_VARIABLE && name != PROGRESS_VARIABLE).collect();
    let call = Call { command, folder: std::env::current_dir().at("find", Path::new("."))?.into(), variables };
    let path = folder.join(fs::read_dir(&folder).at("read", &folder)?.count().to_string());
    serde_json::to_vec(&call)
        .map_err(std::io::Error::other)
        .and_then(|text| fs::write(&path, text))
        .at("write", &path)?;
    Ok(Exit::Clean)
}
