//! Links a program again from other inputs, into a scratch folder. Cargo's own outputs are never pruned.
//!
//! `cargo rustc` compiles the last crate once more, into a scratch folder, and rustc prints the link
//! that it ran. Running that command again keeps the user's linker, LTO and strip settings exactly.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use super::link_line::{Inputs, LinkLine};
use crate::cargo::{self, Artifact, Built, Packages, Selection, Targets};
use crate::failure::{At, Exit, Failure, Result};
use crate::{files, process, ui};

/// A link that can be run again.
pub struct Relink {
    line: LinkLine,
    /// The folder that rustc ran in.
    cwd: PathBuf,
    scratch: TempDir,
}

impl Relink {
    /// Learns how `artifact`, which `selection` has just built, is linked.
    pub fn capture(selection: &Selection, built: &Built, artifact: &Artifact) -> Result<Self> {
        let scratch = files::scratch_in(&built.target_dir)?;
        let line_file = scratch.path().join("link-line");
        let mut print = OsString::from("--print=link-args=");
        print.push(&line_file);
        // `cargo rustc` takes only one target.
        let (packages, targets) = (Packages::of(artifact), Targets::of(&artifact.target));
        let mut command = cargo::command("rustc", &Selection { packages, targets, ..selection.clone() })?;
        command.args(["--message-format=json-render-diagnostics", "--", "-Csave-temps", "-o"]);
        command.arg(scratch.path().join("program")).arg(print);

        let ran = process::output(&mut command);
        let restored = restore_build(selection, artifact);
        let ran = ran?;
        restored?;
        if !ran.status.success() {
            let failure = Failure::new(Exit::BuildFailed, "compiling the last crate again failed");
            return Err(failure.note(String::from_utf8_lossy(&ran.stderr).trim_end()));
        }
        warn_of_rebuilds(&ran.stdout, artifact);

        let text = std::fs::read(&line_file).at("read", &line_file)?;
        let line = LinkLine::parse(&String::from_utf8_lossy(&text)).filter(|line| line.output().is_some());
        let line = line.ok_or_else(|| {
            Failure::unavailable("the link command is not one that can be run again")
                .help("programs can be pruned for Linux targets; for others, prune the libraries with `--file`")
        })?;
        Ok(Self { line, cwd: built.root.clone(), scratch })
    }

    /// The program as rustc linked it.
    pub fn original(&self) -> PathBuf {
        self.cwd.join(self.line.output().unwrap_or(Path::new("")))
    }

    /// Links with each input replaced by what `shrink` makes of it. Returns the program, which goes with `self`.
    pub fn run(&self, shrink: &mut dyn FnMut(&Path) -> Result<Option<Vec<u8>>>) -> Result<PathBuf> {
        let folder = self.scratch.path().join("relinked");
        std::fs::create_dir(&folder).at("make", &folder)?;
        let output = folder.join(self.original().file_name().unwrap_or_default());
        let mut inputs = Replacements { relink: self, shrink, done: HashMap::new() };
        let args = self.line.redirected(&output, &mut inputs)?;
        let ran = process::output(self.linker().args(args))?;
        if !ran.status.success() {
            let failure = Failure::new(Exit::BuildFailed, "linking the pruned program failed");
            return Err(failure.note(ui::plain(String::from_utf8_lossy(&ran.stderr).trim_end())));
        }
        Ok(output)
    }

    fn linker(&self) -> Command {
        let mut command = self.line.linker();
        command.current_dir(&self.cwd);
        command
    }
}

/// Runs an ordinary build, since `cargo rustc` with another output path leaves Cargo's own build incomplete.
///
/// An executable loses only its dep-info file, which comes back without compiling. A shared library's file names
/// have no hash of the flags, so Cargo has to compile it again.
fn restore_build(selection: &Selection, artifact: &Artifact) -> Result<()> {
    if artifact.executable.is_none() {
        // After an interrupt that compilation is left to the user's next build.
        process::stop_if_interrupted()?;
    }
    process::output(&mut cargo::command("build", selection)?).map(drop)
}

/// Cargo unifies features over the selected packages, so one package alone can have other dependencies.
fn warn_of_rebuilds(messages: &[u8], artifact: &Artifact) {
    let is_rebuild = |message| match message {
        cargo_metadata::Message::CompilerArtifact(other) => !other.fresh && other.target != artifact.target,
        _ => false,
    };
    if cargo_metadata::Message::parse_stream(messages).flatten().any(is_rebuild) {
        ui::warning(
            "dependencies were built again for this package alone, as `cargo build -p` builds it; \
             select it with `-p` to prune the very program that Cargo built",
        );
    }
}

struct Replacements<'a> {
    relink: &'a Relink,
    shrink: &'a mut dyn FnMut(&Path) -> Result<Option<Vec<u8>>>,
    /// A library is often named more than once.
    done: HashMap<PathBuf, Option<PathBuf>>,
}

impl Inputs for Replacements<'_> {
    fn exists(&self, path: &Path) -> bool {
        self.relink.cwd.join(path).is_file()
    }

    fn system_library(&self, file_name: &str) -> Option<PathBuf> {
        let answer = process::stdout_of(self.relink.linker().arg(format!("-print-file-name={file_name}"))).ok()?;
        Some(PathBuf::from(answer.trim_end())).filter(|path| path.is_absolute())
    }

    fn replace(&mut self, path: &Path) -> Result<Option<PathBuf>> {
        process::stop_if_interrupted()?;
        let path = self.relink.cwd.join(path);
        if let Some(done) = self.done.get(&path) {
            return Ok(done.clone());
        }
        // The name stays, for the linker's messages and for options such as `--exclude-libs`.
        let folder = self.relink.scratch.path().join(format!("input-{}", self.done.len()));
        let copy = folder.join(path.file_name().unwrap_or_default());
        let written =
            (self.shrink)(&path)?.map(|data| files::replace(&copy, &data, None).map(|()| copy)).transpose()?;
        self.done.insert(path, written.clone());
        Ok(written)
    }
}
