//! What the build scripts that do not use cuda-build have made, and whether it is what was asked for.

use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::sync::Mutex;

use cargo_metadata::{BuildScript, PackageId};
use cuda_build::{ArchList, Archs, Report};
use cuda_build_toolkit::arch::{ListRequest, Support};
use cuda_build_toolkit::gpu::Driver;
use cuda_build_toolkit::sync::lock;
use cuda_build_toolkit::{Env, NoMemo, Toolkit};

use super::environment::Environment;
use super::script::Script;
use super::selection::Selection;
use super::stale::Rounds;
use crate::failure::{Exit, Failure, Result};
use crate::launcher::archs_origin;
use crate::launcher::outputs::{Outputs, Request};
use crate::project::package_name;
use crate::ui;

/// How many modules of a crate are named without `--verbose`.
const MOST_NAMED: usize = 6;

/// The foreign scripts of one build.
pub struct Foreign<'a> {
    selection: &'a Selection,
    environment: &'a Environment,
    /// As Cargo had it.
    env: Env,
    outputs: Vec<Outputs>,
}

/// Some verbs run Cargo several times.
pub fn warn_once(text: &str) {
    static WARNED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    if lock(&WARNED).insert(text.to_owned()) {
        ui::warning(ui::plain(text));
    }
}

impl<'a> Foreign<'a> {
    /// `own` has those of `runs` that use cuda-build.
    pub fn new(
        selection: &'a Selection,
        environment: &'a Environment,
        rounds: Rounds<'_>,
        runs: &[BuildScript],
        own: &[Script],
    ) -> Result<Self> {
        let mut foreign = Self { selection, environment, env: rounds.env, outputs: rounds.outputs };
        // A list holds even for code that the launcher did not see.
        if environment.launcher.is_none() && foreign.has_list() {
            for run in runs.iter().filter(|run| own.iter().all(|script| script.out_dir != run.out_dir)) {
                foreign
                    .outputs
                    .extend(Some(Outputs::read(run, None, &[], rounds.started)?).filter(|it| !it.is_empty()));
            }
        }
        Ok(foreign)
    }

    /// `--no-launcher` turns the check off too, unless the list is on the same command line.
    fn has_list(&self) -> bool {
        !self.selection.arch_lists.is_empty() || (!self.environment.is_off && self.env.os("CUDA_ARCHS").is_some())
    }

    /// What nvcc printed for each package.
    pub fn compiler_messages(&self) -> impl Iterator<Item = (&PackageId, Vec<String>)> {
        self.outputs.iter().map(|outputs| (&outputs.package_id, outputs.compiler_messages()))
    }

    /// Their builds, in cuda-build's form. It is a finding if some crate lacks an architecture that was asked for.
    pub fn conclude(&self) -> Result<Vec<Script>> {
        let (mut scripts, driver) = (Vec::new(), LazyCell::new(Driver::find));
        for (outputs, launcher) in self.outputs.iter().zip(self.environment.launcher.iter().cycle()) {
            let (package_id, out_dir) = (outputs.package_id.clone(), outputs.out_dir.clone());
            let is_new_here = outputs.has_run() && self.selection.compilation.target.is_empty();
            let driver_error = is_new_here.then(|| outputs.driver_error(driver.as_ref()?, &launcher.toolkit)).flatten();
            for text in outputs.warnings().iter().chain(&driver_error) {
                warn_once(&format!("{}: {text}", package_name(&package_id)));
            }
            let report = self.env.parsed("CUDA_BUILD_REPORT")?.unwrap_or(Report::Summary);
            let script = |build| Script {
                package_id,
                out_dir,
                builds: vec![build],
                has_run: outputs.has_run(),
                is_foreign: true,
            };
            scripts.extend(outputs.build_record(launcher, report).map(script));
        }
        self.check_coverage()?;
        self.check_macros()?;
        Ok(scripts)
    }

    fn check_macros(&self) -> Result<()> {
        let wrong = self.outputs.iter().map(|outputs| (package_name(&outputs.package_id), outputs.wrong_arch_macros()));
        let Some((name, lines)) = wrong.into_iter().find(|(_, lines)| !lines.is_empty()) else { return Ok(()) };
        let message = format!("the macros of {name} name another GPU than {}", archs_origin(&self.env));
        let notes = lines.iter().take(MOST_NAMED).map(|line| ui::plain(line)).collect();
        Err(Failure { notes, ..Failure::new(Exit::Findings, message) }
            .note("its script chose that GPU without asking, and its code may rely on the macro")
            .help("ask for the architecture that the macro names, or set the crate's own option for the GPU"))
    }

    fn check_coverage(&self) -> Result<()> {
        let is_checked = self.has_list() && !self.outputs.is_empty();
        let Some(list) = self.env.parsed("CUDA_ARCHS").transpose().filter(|_| is_checked) else { return Ok(()) };
        let (archs, except) = (self.resolve(list?)?, self.selection.matrix_except.as_deref());
        let request = Request { archs: &archs, except: except.unwrap_or_default(), is_matrix_entry: except.is_some() };
        let (mut failure, mut names) = (Failure::new(Exit::Findings, ""), Vec::new());
        for outputs in &self.outputs {
            let (name, lines) = (package_name(&outputs.package_id), outputs.uncovered(&request));
            if lines.is_empty() || names.contains(&name) {
                continue;
            }
            let shown = if ui::common().verbose > 0 { lines.len() } else { lines.len().min(MOST_NAMED) };
            failure.notes.extend(lines.iter().take(shown).map(|line| format!("{name}: {}", ui::plain(line))));
            failure.notes.extend((shown < lines.len()).then(|| format!("{name}: and {} more", lines.len() - shown)));
            failure.helps.push(match (&self.environment.launcher, self.environment.is_off) {
                (Some(_), _) => format!("{name}: {}", outputs.help()),
                (None, true) => format!("{name}: without the launcher, its script has to follow CUDA_ARCHS itself"),
                (None, false) => format!("{name}: if its script calls nvcc, set CUDA_BUILD_LAUNCHER=on"),
            });
            names.push(name);
        }
        if names.is_empty() {
            return Ok(());
        }
        failure
            .helps
            .extend(except.map(|_| "if a file is meant for other GPUs, name it in the entry's `except`".into()));
        failure.message = format!("the device code of {} does not cover {}", names.join(", "), archs.origin());
        Err(failure)
    }

    fn resolve(&self, list: ArchList) -> Result<Archs> {
        let origin = archs_origin(&self.env);
        let toolkit = self.environment.launcher.as_ref().map(|launcher| launcher.toolkit.clone());
        if let Some(toolkit) = toolkit.or_else(|| Toolkit::find_in(&self.env, &NoMemo).ok()) {
            return Ok(toolkit.resolve(&list, &origin)?);
        }
        // Prebuilt code needs no toolkit, and then whatever is named counts as supported.
        let request = ListRequest::new(list, origin);
        let (archs, gpus) = (Vec::from_iter(request.named()), || cuda_build_toolkit::gpu::local_gpus(None));
        Ok(request.resolve(&Support { toolkit: "this machine".to_owned(), archs: &archs, gpus: &gpus }, 0)?)
    }
}
