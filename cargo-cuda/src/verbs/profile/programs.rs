//! The programs to profile, and where their reports go.

use std::path::PathBuf;

use cargo_metadata::camino::Utf8PathBuf;
use cuda_build::DebugInfo;

use super::args::Args;
use crate::cargo::Selection;
use crate::cargo::runner::{self, Benches, Launch};
use crate::failure::{At, Failure, Result};
use crate::{source, ui};

pub struct Programs {
    /// Each with the absolute path of its reports, but for their extension.
    pub launches: Vec<(Launch, PathBuf)>,
    /// Where sources are looked for.
    pub roots: Vec<PathBuf>,
    /// The folder from which line information names files, if the programs were built here.
    pub workspace: Option<PathBuf>,
}

impl Programs {
    pub fn build(args: &Args) -> Result<Self> {
        let mut workspace = None;
        let (launches, usual) = match &args.file {
            Some(path) => (vec![Launch::file(path)?], PathBuf::from("cuda-profile")),
            None => {
                let mut selection = args.selection.clone();
                selection.compilation.release = selection.compilation.profile.is_none();
                let metadata = selection.metadata()?;
                workspace = Some(metadata.workspace_root.into());
                let ours = metadata.target_directory.join("cuda");
                (with_line_info(selection, ours.join("lineinfo"))?, ours.join("profile").into())
            }
        };
        if launches.is_empty() {
            return Err(Failure::bad_input("the selection has no program to run")
                .help("choose one with `--bin`, `--example`, `--test` or `--bench`"));
        }
        let folder = args.out_dir.as_ref().unwrap_or(&usual);
        let made = std::fs::create_dir_all(folder).and_then(|()| std::path::absolute(folder)).at("create", folder);
        let folder = made.map_err(|failure| failure.help("choose another `--out-dir`"))?;
        let mut taken = Vec::new();
        let stems: Vec<_> = launches.iter().map(|launch| folder.join(file_stem(&launch.label, &mut taken))).collect();
        let mut roots = source::folders_from_here();
        roots.splice(1..1, workspace.clone());
        Ok(Self { launches: launches.into_iter().zip(stems).collect(), roots, workspace })
    }
}

/// The normal build has line information unless it was told otherwise. Then a second one goes to
/// `own_target`, since a change of setting would make the next normal build start over.
fn with_line_info(mut selection: Selection, own_target: Utf8PathBuf) -> Result<Vec<Launch>> {
    let (launches, built) = runner::launches(&selection, Benches::Measured, &[])?;
    if built.builds().all(|(_, build)| build.debug_info.is_none_or(|level| level == DebugInfo::Lines)) {
        return Ok(launches);
    }
    ui::status("Rebuilding", format_args!("optimised and with line information, in {own_target}"));
    let variables = [("CUDA_BUILD_DEBUG", "lines"), ("CARGO_BUILD_BUILD_DIR", own_target.as_str())];
    selection.compilation.target_dir = Some(own_target.clone().into());
    Ok(runner::launches(&selection, Benches::Measured, &variables)?.0)
}

/// `kernels (test gemm)` becomes `kernels-test-gemm`, and is numbered if that is taken.
fn file_stem(label: &str, taken: &mut Vec<String>) -> String {
    let words = label.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty());
    let stem = Some(words.collect::<Vec<_>>().join("-")).filter(|stem| !stem.is_empty()).unwrap_or("program".into());
    taken.push(stem.clone());
    match taken.iter().filter(|other| **other == stem).count() {
        1 => stem,
        number => format!("{stem}+{number}"),
    }
}
