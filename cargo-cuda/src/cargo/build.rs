//! Running a Cargo build, and collecting what it made.

use std::path::PathBuf;
use std::process::Command;

use cargo_metadata::{Message, PackageId, TargetKind};
use cuda_build::manifest::{BuildRecord, Manifest};

use super::progress::ProgressWatcher;
use super::selection::Selection;
use crate::failure::{Exit, Failure, Result};
use crate::{process, ui};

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

/// What one package's build script built with cuda-build.
#[derive(Debug)]
pub struct Script {
    pub package_id: PackageId,
    pub out_dir: PathBuf,
    pub builds: Vec<BuildRecord>,
}

impl Script {
    /// The package's name, from an ID such as `path+file:///a/b#name@1.0.0` or `path+file:///a/name#1.0.0`.
    pub fn package(&self) -> &str {
        let (url, fragment) = self.package_id.repr.rsplit_once('#').unwrap_or((&self.package_id.repr, ""));
        let last_segment = || url.split('?').next().unwrap_or(url).rsplit('/').next().unwrap_or(url);
        fragment.split_once('@').map_or_else(last_segment, |(name, _)| name)
    }

    /// Whether Cargo shows this package's warnings itself.
    pub fn is_local(&self) -> bool {
        self.package_id.repr.starts_with("path+")
    }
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
/// `adjust` adds variables and further arguments.
pub fn run_build(subcommand: &str, selection: &Selection, adjust: impl FnOnce(&mut Command)) -> Result<Built> {
    let mut command = selection.command(subcommand)?;
    // Cargo's output passes through us so as to stay above the progress bars; colour is dropped there if it is off.
    command.args(["--message-format=json-render-diagnostics", "--color=always"]);
    adjust(&mut command);
    let progress = ProgressWatcher::start(&mut command);
    let (status, messages, ()) = process::with_readers(
        &mut command,
        |stdout| Message::parse_stream(stdout).map_while(|message| message.ok()).collect::<Vec<_>>(),
        |stderr| process::lines(stderr).for_each(ui::err),
    )?;
    drop(progress);
    if !status.success() {
        return Err(Failure::new(Exit::BuildFailed, "the build failed"));
    }

    let mut built = Built::default();
    for message in messages {
        match message {
            Message::CompilerArtifact(artifact) if !artifact.target.is_kind(TargetKind::CustomBuild) => {
                built.artifacts.push(artifact);
            }
            Message::BuildScriptExecuted(script) => {
                let folders = script.linked_paths.iter().map(|path| path.as_str());
                built.link_dirs.extend(folders.map(|path| PathBuf::from(path.strip_prefix("native=").unwrap_or(path))));
                if let Some(Manifest { builds, .. }) = Manifest::read(script.out_dir.as_std_path())? {
                    built.scripts.push(Script {
                        package_id: script.package_id,
                        out_dir: script.out_dir.into(),
                        builds,
                    });
                }
            }
            _ => {}
        }
    }
    built.scripts.sort_by(|a, b| a.package().cmp(b.package()));
    Ok(built)
}
