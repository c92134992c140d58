//! Asking of each of a script's records whether it still holds.

use std::cell::OnceCell;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use cuda_build::check::{Depth, Setting};
use cuda_build::manifest::{BuildRecord, CHECK_VARIABLE};
use cuda_build_engine::{Freshness, Machine, Store};
use cuda_build_toolkit::Env;

use super::lasting::Kept;
use super::remedy::{Cause, NOT_OURS, Stale};
use super::run::Run;
use super::script_inputs::{ScriptInputs, with_settings};
use super::{program, script_files, unseen};
use crate::failure::Result;
use crate::launcher::outputs::Outputs;
use crate::launcher::record::{Origin, SETTINGS_VARIABLE, Stored};
use crate::launcher::{Launcher, placeholders};
use crate::project::package_name;

/// The check that follows one run of Cargo.
pub struct Check<'a> {
    /// As Cargo had it.
    env: &'a Env,
    launcher: Option<&'a Launcher>,
    /// When the verb's first Cargo started.
    started: SystemTime,
    machine: Machine,
    runs: &'a [Run<'a>],
    /// What all of those printed.
    directives: OnceCell<Vec<(String, String)>>,
}

pub struct Examined {
    pub stale: Option<Stale>,
    /// What the script made through the launcher. `None` without that.
    pub outputs: Option<Outputs>,
}

impl<'a> Check<'a> {
    pub fn new(env: &'a Env, launcher: Option<&'a Launcher>, started: SystemTime, runs: &'a [Run<'a>]) -> Result<Self> {
        let machine = Machine::new(Arc::new(with_settings(env)), Arc::new(Store::from_env(env)?));
        Ok(Self { env, launcher, started, machine, runs, directives: OnceCell::new() })
    }

    /// `own` is what the script built with cuda-build, if it uses that.
    pub fn script(&mut self, run: &Run<'_>, own: Option<&[BuildRecord]>) -> Result<Examined> {
        let (mut calls, damaged) = run.calls();
        let mut stale = Stale::new(run, damaged);
        let depth = self.env.path(CHECK_VARIABLE).map(|folder| Setting::new(&folder, run.package()).get());
        if depth != Some(Depth::Skip) && placeholders::are_in(run.out_dir()) {
            stale.add(Cause::Old("its kernels are needed after all".to_owned()), None);
        }
        let (mut outputs, lasting) = (None, self.launcher.map(|it| it.lasting(package_name(&run.message.package_id))));
        if let Some(lasting) = &lasting {
            let read = |calls: &[Stored]| Outputs::read(run.message, own, calls, self.started);
            let mut found = read(&calls)?;
            unseen::drop_replaced(&mut calls, &found);
            let (kept, count) = (lasting.kept(run, &calls, &found), calls.len());
            calls.extend(kept.into_iter().filter_map(|kept| self.adopt(run, kept, &mut stale)));
            if calls.len() > count {
                found = Outputs::read(run.message, own, &calls, self.started)?;
                calls[count..].iter_mut().try_for_each(|call| call.save().and_then(|()| lasting.save(call)))?;
            }
            if !stale.has_cause() {
                match unseen::records(run, &calls, &found, &mut self.machine) {
                    Ok(mut unseen) => {
                        unseen.iter_mut().filter(|call| call.notes.is_complete).try_for_each(Stored::save)?;
                        calls.append(&mut unseen);
                    }
                    Err(file) => stale.add(Cause::Old(format!("{} was built {NOT_OURS}", file.display())), None),
                }
            }
            outputs = Some(found).filter(|found| !found.is_empty());
        }

        if let Some(text) = program::change(run, &calls, &self.machine) {
            stale.add(Cause::Old(text), None);
        }
        let inputs = calls.iter().any(|call| !call.notes.is_complete).then(|| {
            ScriptInputs::find(run, &calls, self.env, self.launcher, calls.iter().any(|call| self.is_new(call)))
        });
        for call in &mut calls {
            let mut change = self.obstacle(run, call);
            if let Some(inputs) = inputs.as_ref().filter(|_| change.is_none() && !call.notes.is_complete) {
                inputs.complete(run, call, self.is_new(call), &mut self.machine);
                // The others come from Cargo's configuration.
                if let Origin::Launcher(served) = &mut call.notes.origin {
                    served.from_dependencies.retain(|variable| self.is_told(variable));
                }
                if run.has_succeeded {
                    call.save()?;
                    lasting.iter().try_for_each(|lasting| lasting.save(call))?;
                }
            }
            change = change.or_else(|| self.change(run, call));
            if let Some(text) = change {
                stale.add(if self.is_new(call) { Cause::During(text) } else { Cause::Old(text) }, Some(call));
            }
        }
        Ok(Examined { stale: stale.with_calls(calls, lasting), outputs })
    }

    /// Whether some script of the build gives its dependants this `DEP_` variable, with this value.
    fn is_told(&self, (name, value): &(String, String)) -> bool {
        let told = self.directives.get_or_init(|| self.runs.iter().flat_map(Run::directives).collect());
        told.iter()
            .any(|(key, own)| own == value && name.ends_with(&format!("_{}", key.to_uppercase().replace('-', "_"))))
    }

    fn is_new(&self, call: &Stored) -> bool {
        call.record.script.started >= self.started
    }

    fn change(&mut self, run: &Run<'_>, call: &Stored) -> Option<String> {
        let Freshness::Stale(cause) = self.machine.freshness(&call.record, run.package(), self.started) else {
            return None;
        };
        if !is_checked_in(call) {
            return Some(cause);
        }
        // A script makes such a file only when it is asked to, so its own inputs say nothing of the file.
        let mut record = call.record.clone();
        (record.script.inputs, record.uncacheable) = Default::default();
        match self.machine.freshness(&record, run.package(), self.started) {
            Freshness::Fresh => None,
            Freshness::Stale(cause) => Some(cause),
        }
    }

    /// Why the record says nothing of this build, if it does not.
    fn obstacle(&self, run: &Run<'_>, call: &Stored) -> Option<String> {
        let settings = self.env.text(SETTINGS_VARIABLE);
        Some(match (call.served(), self.launcher) {
            _ if call.record.script.out_dir != run.out_dir() => "it was built in another target folder".to_owned(),
            (_, None) if !call.is_from_build() => "its kernels were built with the launcher".to_owned(),
            (Some(served), _) if !call.notes.is_complete && served.settings != settings => {
                format!("its kernels were built {NOT_OURS}")
            }
            // CMake goes on calling the compiler that it found first.
            (Some(served), Some(launcher)) if served.nvcc != launcher.toolkit.nvcc() => {
                "the toolkit changed".to_owned()
            }
            (Some(served), _) if call.notes.is_complete => {
                let (name, _) = served.from_dependencies.iter().find(|variable| !self.is_told(variable))?;
                format!("the variable {name} changed")
            }
            _ => return None,
        })
    }

    /// The record as one of this script's own, if it still holds. If not, the script is stale.
    fn adopt(
        &mut self,
        run: &Run<'_>,
        Kept { mut call, file, has_its_code }: Kept,
        stale: &mut Stale,
    ) -> Option<Stored> {
        let record = call.path.clone();
        if !has_its_code {
            call = unseen::in_place_of(run, &call, &file, &mut self.machine);
        }
        // Its `OUT_DIR` and its script's program go with `cargo clean`, and only the code that is left counts.
        let out_dir = call.record.script.out_dir.clone();
        let built = out_dir.ancestors().nth(2).unwrap_or(&out_dir);
        let is_cargos = |path: &Path| path.starts_with(built) || built.starts_with(path);
        call.record.forget(&|path| is_cargos(path) && !path.exists());
        call.record.outputs.retain(|(path, _)| path.exists() && !path.starts_with(&out_dir));
        let unlike = match call.served() {
            _ if !call.notes.is_complete => Some(format!("its kernels were built {NOT_OURS}")),
            Some(_) if call.notes.features != run.features() && !is_checked_in(&call) => {
                Some("its features changed".to_owned())
            }
            _ => None,
        };
        if let Some(text) = self.change(run, &call).or(unlike) {
            stale.add(Cause::Kept { text, file, record }, Some(&call));
            return None;
        }
        if out_dir != run.out_dir() {
            call.record.forget(&|path| is_cargos(path) && !run.out_dir().starts_with(path));
            if let Origin::Launcher(served) = &mut call.notes.origin {
                served.from_dependencies.retain(|variable| self.is_told(variable));
            }
        }
        run.out_dir().clone_into(&mut call.record.script.out_dir);
        Some(Stored::new(call.record, call.notes))
    }
}

fn is_checked_in(call: &Stored) -> bool {
    call.outputs_elsewhere().any(|(path, _)| script_files::is_checked_in(path))
}
