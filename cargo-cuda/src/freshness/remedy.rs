//! A script whose results will not do, and having Cargo run it from the start.

use std::fs;
use std::path::{Path, PathBuf};

use cargo_metadata::PackageId;
use cuda_build_toolkit::digest::Digest;
use cuda_build_toolkit::files;

use super::run::Run;
use super::script_files::is_checked_in;
use crate::failure::{At, Exit, Failure, Result};
use crate::launcher::record::{self, Lasting, Stored};
use crate::project::package_name;
use crate::ui;

pub(super) const NOT_OURS: &str = "outside `cargo cuda`, or by one that was stopped";

/// What has changed, in words, and since when.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Cause {
    /// The script took `file` from an earlier build, which `record` tells of.
    Kept { text: String, file: PathBuf, record: PathBuf },
    /// Since a call that was made before this build.
    Old(String),
    /// Since a call of this build.
    During(String),
}

pub struct Stale {
    pub package_id: PackageId,
    out_dir: PathBuf,
    programs: Vec<PathBuf>,
    /// The gravest, and of those the first.
    cause: Option<Cause>,
    damaged: Vec<PathBuf>,
    /// The files outside `OUT_DIR` that stale calls wrote, as they wrote them.
    elsewhere: Vec<(PathBuf, Digest)>,
    /// Whether running the script again would not do, since it may skip what is in `OUT_DIR` already.
    starts_over: bool,
    calls: Vec<Stored>,
    lasting: Option<Lasting>,
}

impl Stale {
    /// It has a cause only if some records are `damaged`.
    pub(super) fn new(run: &Run<'_>, damaged: Vec<PathBuf>) -> Self {
        Self {
            package_id: run.message.package_id.clone(),
            out_dir: run.out_dir().to_owned(),
            programs: run.program_files(),
            cause: damaged.first().map(|_| Cause::Old("a record of its calls is damaged".to_owned())),
            starts_over: damaged.iter().any(|path| path.starts_with(record::folder(run.out_dir()))),
            damaged,
            elsewhere: Vec::new(),
            calls: Vec::new(),
            lasting: None,
        }
    }

    pub(super) fn has_cause(&self) -> bool {
        self.cause.is_some()
    }

    /// `call` is the one that the cause is about, if it is about one.
    pub(super) fn add(&mut self, cause: Cause, call: Option<&Stored>) {
        let is_alike = |known: &Cause| std::mem::discriminant(known) == std::mem::discriminant(&cause);
        if self.cause.as_ref().is_none_or(|known| !is_alike(known) && cause < *known) {
            self.cause = Some(cause);
        }
        self.starts_over |= call.is_none_or(|call| !call.is_from_build());
        self.elsewhere.extend(call.into_iter().flat_map(Stored::outputs_elsewhere).cloned());
    }

    /// `None` if nothing is stale. `calls` are all of the script's.
    pub(super) fn with_calls(mut self, calls: Vec<Stored>, lasting: Option<Lasting>) -> Option<Self> {
        let links = calls.iter().filter(|call| call.served().is_some_and(|served| served.source.is_none()));
        self.elsewhere.extend(links.flat_map(Stored::outputs_elsewhere).cloned());
        self.has_cause().then_some(Self { calls, lasting, ..self })
    }

    /// What changed.
    pub fn cause(&self) -> &str {
        match &self.cause {
            Some(Cause::Kept { text, .. } | Cause::Old(text) | Cause::During(text)) => text,
            None => "",
        }
    }

    /// Removes the script's program, so that Cargo compiles and runs it again. The package's other programs stay, which
    /// `cargo clean -p` would take too. No Cargo builds here while the result lives.
    fn have_it_run_again(&self) -> Result<Option<fs::File>> {
        let cargos = self.out_dir.ancestors().map(|folder| folder.join(".cargo-lock")).find(|path| path.is_file());
        let wait = || ui::status("Blocking", "waiting for another Cargo");
        let lock = cargos.map(|path| crate::files::lock(&path, wait)).transpose()?;
        // Cargo names a link to the program, which it would only make again.
        for path in self.programs.iter().filter_map(|program| program.parent()).flat_map(files::children) {
            if path
                .file_name()
                .is_some_and(|name| name.to_string_lossy().replace('_', "-").starts_with("build-script-"))
            {
                remove(&path)?;
            }
        }
        Ok(lock.and_then(|lock| lock.ok()))
    }

    /// Has the script run again, without what it might skip.
    pub fn start_over(&self) -> Result<()> {
        let _lock = self.have_it_run_again()?;
        self.damaged.iter().try_for_each(|path| remove(path))?;
        if !self.starts_over {
            return Ok(());
        }
        for (lasting, call) in self.lasting.iter().cycle().zip(&self.calls) {
            lasting.save(call)?;
        }
        for (path, _) in self
            .elsewhere
            .iter()
            .filter(|(path, hash)| Digest::of_file(path).ok() == Some(*hash) && !is_checked_in(path))
        {
            remove(path)?;
        }
        Ok(files::reset_dir(&self.out_dir)?)
    }

    /// For a script that is stale though it has just started over. No further build would do better.
    pub fn conclude(&self) -> Result<()> {
        let (package, text) = (package_name(&self.package_id), ui::plain(self.cause()));
        match &self.cause {
            Some(Cause::Kept { file, record, .. }) => {
                // The crate has that code too by now, and would keep it when the file is gone.
                self.have_it_run_again()?;
                let (file, record) = (ui::plain(&file.to_string_lossy()), record.parent().unwrap_or(record).display());
                Err(Failure::new(Exit::Findings, format!("{package} would use old device code from {file}"))
                    .note(format!("{text}, and its build script did not compile that code again"))
                    .help("have the script make that file again, or delete it, with any copy that the script takes it from")
                    .help(format!("if the code is meant to stay as it is, delete {record}")))
            }
            Some(Cause::Old(_)) => Err(Failure::new(Exit::Findings, format!("{package} is stale: {text}"))
                .note("Cargo did not run its build script again")
                .help("run `cargo clean`")),
            Some(Cause::During(_)) | None => {
                ui::warning(format_args!(
                    "{package}: during its build, {text}; the next build will start it over again"
                ));
                Ok(())
            }
        }
    }
}

fn remove(path: &Path) -> Result<()> {
    match fs::remove_file(path) {
        Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => Ok(()),
        result => result.at("remove", path),
    }
}
