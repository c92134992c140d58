//! Which sources a script's program was compiled from.
//!
//! Cargo keeps the program when a file is replaced by an older one, or is another checkout's.

use std::path::{Path, PathBuf};

use cargo_metadata::Artifact;
use cuda_build::calls::has_changed_checkout;
use cuda_build_engine::Machine;
use cuda_build_toolkit::digest::Digest;
use cuda_build_toolkit::files::{self, Stamp};

use super::remedy::NOT_OURS;
use super::run::{Run, sources};
use crate::launcher::record::Stored;

/// The program of a script that can be edited, and the file beside it for the hashes of it and of its sources.
fn paths(script: &Artifact) -> Option<(&Path, PathBuf)> {
    let is_editable = script.target.is_custom_build() && script.package_id.repr.starts_with("path+");
    let program = script.filenames.first().filter(|_| is_editable)?.as_std_path();
    Some((program, program.with_file_name("cargo-cuda-source.json")))
}

/// Notes the sources of a program that Cargo has just compiled. Without the note, the files' times still tell most.
pub fn note(script: &Artifact) {
    if let Some((program, note)) = paths(script).filter(|_| !script.fresh) {
        let files = [program.to_owned()].into_iter().chain(sources(script));
        let _ = files::write_json(&note, &Vec::from_iter(files.map(|path| Digest::of_file(&path).ok())));
    }
}

/// Why the program that made `calls` may not be the one that the script's sources describe.
pub(super) fn change(run: &Run<'_>, calls: &[Stored], machine: &Machine) -> Option<String> {
    let changed = |source: PathBuf| format!("{} changed", source.display());
    run.programs.iter().filter(|script| script.fresh && !calls.is_empty()).find_map(|script| {
        let (program, note) = paths(script)?;
        let mut sources = sources(script).into_iter();
        let now = Vec::from_iter([program.to_owned()].into_iter().chain(sources.clone()).map(|it| machine.hash(&it)));
        let noted = serde_json::from_slice::<Vec<Option<Digest>>>(&std::fs::read(&note).unwrap_or_default());
        if let Some(noted) = noted.ok().filter(|noted| noted.first() == now.first()) {
            return sources.nth((1..now.len()).position(|at| noted.get(at) != now.get(at))?).map(changed);
        }
        if may_be_anothers(run, calls) {
            return Some(format!("its build script was compiled {NOT_OURS}, maybe in another checkout"));
        }
        let compiled = program.metadata().and_then(|data| data.modified()).ok();
        let source = sources.find(|path| Stamp::of(path).map(|it| it.changed) > compiled);
        if source.is_none() {
            let _ = files::write_json(&note, &now);
        }
        source.map(changed)
    })
}

/// Whether another checkout may build in this target folder. Only cuda-build notes those in which a script has run.
fn may_be_anothers(run: &Run<'_>, calls: &[Stored]) -> bool {
    let is_workspace = |folder: &Path| run.package().starts_with(folder) && folder.join("Cargo.toml").is_file();
    has_changed_checkout(run.out_dir())
        || !(calls.iter().any(Stored::is_from_build) || run.out_dir().ancestors().any(is_workspace))
}
