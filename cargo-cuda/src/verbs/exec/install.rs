//! `cargo install`, which first installs into a scratch folder, so that only a checked program replaces the user's.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Arg, ArgAction};
use cuda_build_toolkit::files;

use super::flags::part;
use crate::cargo::{self, Selection, TRIAL_ROOT};
use crate::failure::{At, Exit, Result};
use crate::project;

/// `words` are the arguments that are not in `selection`.
pub fn run(mut selection: Selection, words: &[OsString]) -> Result<Exit> {
    let with = |name: &'static str| part(words, &clap::Command::new("").arg(Arg::new(name).long(name)), false);
    let scratch = crate::files::temp_dir()?;
    let path = with("path").0.pop().map(|word| word.to_string_lossy().trim_start_matches("--path=").to_owned());
    let manifest = path.clone().map_or_else(|| scratch.path().to_owned(), PathBuf::from).join("Cargo.toml");
    // Cargo has no workspace for a published crate, and would delete its target folder between the two runs.
    if path.is_none() {
        files::write(&manifest, b"[workspace]\n")?;
    }
    project::choose_workspace(manifest.clone());
    selection.installs_from = Some(manifest);
    selection.compilation.target_dir = Some(selection.metadata()?.target_directory.into());

    let force = Arg::new("force").short('f').long("force").action(ArgAction::SetTrue);
    let (_, others) = part(&with("root").1, &clap::Command::new("").arg(force), false);
    let root = scratch.path().join(TRIAL_ROOT);
    cargo::run_build("install", &selection.repeated(), |cargo| {
        _ = cargo.arg("--root").arg(root).arg("-f").args(others)
    })?;
    let mut command = cargo::command("install", &selection)?;
    let status = command.args(selection.reporting.as_given()).args(words).status().at("run", "cargo".as_ref())?;
    Ok(if status.success() { Exit::Clean } else { Exit::BuildFailed })
}
