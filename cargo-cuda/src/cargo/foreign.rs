//! Running Cargo for build scripts that do not use cuda-build: with the launcher, and again where they are stale.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use cargo_metadata::{BuildScript, PackageId};
use cuda_build::{ArchList, Archs, Report};
use cuda_build_engine::Store;
use cuda_build_toolkit::arch::{ListRequest, Support};
use cuda_build_toolkit::gpu::Driver;
use cuda_build_toolkit::sync::lock;
use cuda_build_toolkit::{Env, NoMemo, Toolkit};

use super::environment::Environment;
use super::script::{Script, package_name};
use super::selection::Selection;
use crate::failure::{Exit, Failure, Result};
use crate::launcher::outputs::{Outputs, Request};
use crate::launcher::{SETTINGS_VARIABLE, archs_origin};
use crate::{process, ui};

/// How many modules of a crate are named without `--verbose`.
const MOST_GAPS: usize = 6;

/// The foreign scripts of one build.
pub struct Foreign<'a> {
    selection: &'a Selection,
    environment: &'a Environment,
    /// As Cargo has it.
    env: Env,
    /// Empty without the launcher.
    settings: String,
    started: SystemTime,
    outputs: Vec<Outputs>,
}

/// A package that has to be built from the start.
pub struct Stale {
    pub package_id: PackageId,
    out_dir: std::path::PathBuf,
    reason: String,
}

impl<'a> Foreign<'a> {
    /// `cargo` has all its variables, and is about to start.
    pub fn new(selection: &'a Selection, environment: &'a Environment, cargo: &mut Command) -> Self {
        let mut variables: BTreeMap<_, _> = environment.env.all().clone();
        variables.extend(cargo.get_envs().filter_map(|(name, value)| Some((name.to_str()?.into(), value?.into()))));
        let env: Env = variables.into_iter().collect();
        let settings = environment.launcher.as_ref().map(|launcher| launcher.settings(&env));
        cargo.envs(settings.iter().map(|settings| (SETTINGS_VARIABLE, settings)));
        let (settings, started) = (settings.unwrap_or_default(), SystemTime::now());
        Self { selection, environment, env, settings, started, outputs: Vec::new() }
    }

    /// `--no-launcher` turns the check off too, unless the list is on the same command line.
    fn has_list(&self) -> bool {
        !self.selection.arch_lists.is_empty() || (!self.environment.is_off && self.env.os("CUDA_ARCHS").is_some())
    }

    /// Reads what the scripts left. `own` has those that use cuda-build.
    pub fn examine(&mut self, runs: &[BuildScript], own: &[Script]) -> Result<Vec<Stale>> {
        let (mut stale, launcher) = (Vec::new(), self.environment.launcher.as_ref());
        self.outputs.clear();
        for run in runs {
            let (package_id, out_dir) = (run.package_id.clone(), run.out_dir.clone().into_std_path_buf());
            let own = own.iter().find(|script| script.out_dir == out_dir).map(|script| &script.builds[..]);
            if launcher.is_none() && Outputs::has_records(&out_dir) {
                stale.push(Stale { package_id, out_dir, reason: "its kernels were built with the launcher".into() });
                continue;
            }
            let is_wanted = launcher.is_some() || (self.has_list() && own.is_none());
            let Some(mut outputs) = is_wanted.then(|| Outputs::read(run, own, self.started)).flatten() else {
                continue;
            };
            if let Some(launcher) = launcher {
                let store = Arc::new(Store::from_env(&self.env)?);
                match outputs.staleness(&self.settings, launcher.toolkit.nvcc(), &store)? {
                    Some(reason) => stale.push(Stale { package_id, out_dir, reason }),
                    None => outputs.mark_verified(&self.settings)?,
                }
            }
            self.outputs.push(outputs);
        }
        Ok(stale)
    }

    /// Has Cargo remove the packages' outputs. `subcommand` and `cargo` are those of the build.
    pub fn clean(&self, stale: &[Stale], subcommand: &str, cargo: &Command) -> Result<()> {
        let mut command = self.selection.clean_command(subcommand)?;
        command.envs(cargo.get_envs().filter_map(|(name, value)| Some((name, value?))));
        for Stale { package_id, reason, .. } in stale {
            ui::status("Stale", format_args!("{}: {}", package_name(package_id), ui::plain(reason)));
            command.arg(format!("--package={package_id}"));
        }
        let output = process::output(&mut command)?;
        match stale.iter().find(|stale| stale.out_dir.exists()) {
            None => Ok(()),
            Some(Stale { package_id, out_dir, .. }) => {
                Err(Failure::new(Exit::BuildFailed, format!("could not clean {}", package_name(package_id)))
                    .note(ui::plain(String::from_utf8_lossy(&output.stderr).trim()))
                    .help(format!("its kernels in {} are stale: run `cargo clean`", out_dir.display())))
            }
        }
    }

    /// For a package that is stale though it has just been built from the start. No further build would do better.
    pub fn warn_still_stale(stale: &Stale) {
        let (package, reason) = (package_name(&stale.package_id), ui::plain(&stale.reason));
        ui::warning(format_args!("{package}: during its build, {reason}; the next build will start it over again"));
    }

    /// What nvcc printed for each package.
    pub fn compiler_messages(&self) -> impl Iterator<Item = (&PackageId, Vec<String>)> {
        self.outputs.iter().map(|outputs| (&outputs.package_id, outputs.compiler_messages()))
    }

    /// Their builds, in cuda-build's form. It is a finding if some crate lacks an architecture that was asked for.
    pub fn conclude(&self) -> Result<Vec<Script>> {
        // Some verbs run Cargo several times.
        static WARNED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
        let (mut scripts, driver) = (Vec::new(), LazyCell::new(Driver::find));
        for (outputs, launcher) in self.outputs.iter().zip(self.environment.launcher.iter().cycle()) {
            let (package_id, out_dir) = (outputs.package_id.clone(), outputs.out_dir.clone());
            let is_new_here = outputs.has_run() && self.selection.target.is_empty();
            let refusal = is_new_here.then(|| outputs.refusal(driver.as_ref()?, &launcher.toolkit)).flatten();
            for text in
                outputs.warnings().iter().chain(&refusal).map(|text| format!("{}: {text}", package_name(&package_id)))
            {
                if lock(&WARNED).insert(text.clone()) {
                    ui::warning(ui::plain(&text));
                }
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
        Ok(scripts)
    }

    fn check_coverage(&self) -> Result<()> {
        let is_checked = self.has_list() && !self.outputs.is_empty();
        let Some(list) = self.env.parsed("CUDA_ARCHS").transpose().filter(|_| is_checked) else { return Ok(()) };
        let (archs, label) = (self.resolve(list?)?, self.selection.matrix_except.as_deref());
        let request = Request { archs: &archs, except: label.unwrap_or_default(), is_label: label.is_some() };
        let (mut failure, mut names) = (Failure::new(Exit::Findings, ""), Vec::new());
        for outputs in &self.outputs {
            let (name, gaps) = (package_name(&outputs.package_id), outputs.gaps(&request));
            if gaps.is_empty() || names.contains(&name) {
                continue;
            }
            let shown = if ui::common().verbose > 0 { gaps.len() } else { gaps.len().min(MOST_GAPS) };
            failure.notes.extend(gaps.iter().take(shown).map(|gap| format!("{name}: {}", ui::plain(gap))));
            failure.notes.extend((shown < gaps.len()).then(|| format!("{name}: and {} more", gaps.len() - shown)));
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
            .extend(label.map(|_| "if a file is meant for other GPUs, name it in the entry's `except`".into()));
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
