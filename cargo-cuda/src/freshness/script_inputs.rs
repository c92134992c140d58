//! What a script chooses its calls by.
//!
//! A script that runs again may skip a call whose arguments would now be others. So a record holds only while the
//! script's own inputs are as they were. They are known only when the script has ended, and are added then.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use cuda_build_engine::{Machine, Query, variables};
use cuda_build_toolkit::Env;

use super::run::Run;
use super::script_files;
use crate::files::package::has_extension;
use crate::launcher::Launcher;
use crate::launcher::record::Stored;

/// Each setting in words, with the variable by which the launcher tells scripts of it.
const SETTINGS: [(&str, &str); 2] = [("the toolkit", "NVCC"), ("the list of architectures", "CUDAARCHS")];
const LISTS: [&str; 2] = ["CUDAARCHS", "CUDA_COMPUTE_CAP"];
const OF_LAUNCHER: [&str; 4] = ["CUDA_BUILD_DEBUG", "CUDA_BUILD_PATHS", "CUDA_COMPUTE_CAP", "CUDACXX"];
/// Rust reaches a script through its program, and the rest is what builds write.
const NO_INPUTS: [&str; 11] = ["rs", "o", "obj", "a", "so", "d", "ptx", "cubin", "fatbin", "lock", "log"];

/// Puts the answers to [`Query::Setting`] among the variables that Cargo was started with.
pub(super) fn with_settings(env: &Env) -> Env {
    let settings = SETTINGS.iter().filter_map(|(name, variable)| Some((*name, env.os(variable)?)));
    env.all().iter().map(|(name, value)| (&**name, &**value)).chain(settings).collect()
}

fn query(path: &Path) -> Query {
    let text = path.to_string_lossy().into_owned();
    if path.symlink_metadata().is_ok_and(|data| data.is_dir()) { Query::Entries(text) } else { Query::Path(text) }
}

/// The inputs of one script, as far as they can be found.
pub(super) struct ScriptInputs {
    /// Its sources, what it has Cargo watch, and what its build tools read.
    declared: Vec<PathBuf>,
    /// The files that it may read, and did not write.
    likely: Vec<PathBuf>,
    /// For a script that does not use cuda-build: the settings, the variables and the GPUs.
    environment: Vec<Query>,
    /// The files that calls wrote, and that are gone.
    spent: Vec<PathBuf>,
}

impl ScriptInputs {
    /// `env` is Cargo's. `is_of_this_build` says whether the script has just made calls.
    pub(super) fn find(
        run: &Run<'_>,
        calls: &[Stored],
        env: &Env,
        launcher: Option<&Launcher>,
        is_of_this_build: bool,
    ) -> Self {
        // What a call reads concerns that call alone, or an edit to one kernel would make all others stale.
        let outputs = || calls.iter().flat_map(Stored::files);
        let mut of_calls: HashSet<PathBuf> = outputs().cloned().collect();
        let mut environment = Vec::from_iter(SETTINGS.map(|(name, _)| Query::Setting(name.to_owned())));
        for query in
            calls.iter().flat_map(|it| it.record.inputs.queries().map(|query| query.started_at(&it.record.folder)))
        {
            match query {
                Query::Path(path) if !Path::new(&path).is_dir() => _ = of_calls.insert(path.into()),
                Query::Variable(_) | Query::Program(_) if !environment.contains(&query) => environment.push(query),
                _ => {}
            }
        }
        let watched =
            run.directives().into_iter().filter(|(key, name)| key == "rerun-if-env-changed" && name != "CUDA_ARCHS");
        let names =
            variables::all().into_iter().chain(OF_LAUNCHER).map(str::to_owned).chain(watched.map(|(_, name)| name));
        environment.extend(names.map(Query::Variable));
        // With nothing to go by, a script may ask the machine.
        let asks = launcher.filter(|_| LISTS.iter().all(|name| env.os(name).is_none()));
        environment.extend(asks.map(|launcher| Query::Gpus(launcher.toolkit.nvcc().to_string_lossy().into_owned())));

        let is_input = |path: &PathBuf| {
            let is_of_call = of_calls.contains(path) || path.canonicalize().is_ok_and(|real| of_calls.contains(&real));
            let is_cargos = path.ends_with("Cargo.toml") || path.starts_with(run.out_dir());
            !is_of_call && !is_cargos && !has_extension(path, &NO_INPUTS)
        };
        let toolkits = Vec::from_iter(launcher.iter().flat_map(|it| [it.toolkit.root(), it.root_for_scripts()]));
        let declared =
            script_files::watched(run, calls, &toolkits).into_iter().chain(script_files::of_build_tools(run, calls));
        // After a run of plain Cargo, a file with a later time may as well be the user's.
        let started = run.started().filter(|_| is_of_this_build);
        let is_its_work = |path: &PathBuf| started.is_some_and(|started| is_new(path, started));
        let likely = script_files::named(run)
            .into_iter()
            .chain(script_files::watched_by_default(run, calls))
            .filter(|path| !is_its_work(path));
        Self {
            declared: declared.filter(is_input).chain(run.sources()).collect(),
            likely: likely.filter(is_input).collect(),
            environment,
            spent: outputs().filter(|path| !path.exists()).cloned().collect(),
        }
    }

    /// Adds them to the record. If that `is_new` in this build, what the script itself has since changed is taken out.
    pub(super) fn complete(&self, run: &Run<'_>, call: &mut Stored, is_new_call: bool, machine: &mut Machine) {
        if is_new_call {
            // A source that is gone by now was the script's own, and so was the folder that went with it.
            let missing =
                |source: &PathBuf| source.ancestors().take_while(|it| !it.exists()).last().map(Path::to_owned);
            let mut own = Vec::from_iter(call.sources().iter().filter_map(missing).chain(self.spent.iter().cloned()));
            own.extend([run.out_dir().to_owned()].into_iter().chain(run.out_dir().canonicalize()));
            machine.forget_changed(&mut call.record, &|path| own.iter().any(|own| path.starts_with(own)));
            machine.follow_outputs(&mut call.record);
        }
        // Cargo runs a script again for a variable or a new program, and a `Build` then finds out by itself.
        let (is_foreign, started) = (!call.is_from_build(), call.record.script.started);
        let called = call.served().map_or(started, |served| served.time[0]);
        let programs = if is_foreign { run.program_files() } else { Vec::new() };
        let saved = &mut call.record.script.inputs;
        saved.extend(&machine.save(if is_foreign { &self.environment } else { &[] }, None));
        let ran = run.started().filter(|_| is_new_call && is_foreign).map_or(started, |ran| ran.min(called));
        let mut by_time = BTreeMap::<Option<SystemTime>, Vec<Query>>::new();
        for path in self.declared.iter().chain(&self.likely).chain(&programs) {
            // The package's files are read at the script's start. Others may be made by the build, up to the call.
            let is_program = programs.contains(path);
            let since = if path.starts_with(run.package()) && !is_program { ran } else { called };
            // The script's own work shows in its folders, and in files that it unpacks.
            let is_no_edit = is_new_call && (path.is_dir() || is_program || !is_new(path, since));
            by_time.entry((!is_no_edit).then_some(since)).or_default().push(query(path));
        }
        by_time.iter().rev().for_each(|(since, queries)| saved.extend(&machine.save(queries, *since)));
        (call.notes.is_complete, call.notes.features) = (true, run.features());
    }
}

fn is_new(path: &Path, time: SystemTime) -> bool {
    path.metadata().and_then(|data| data.modified()).is_ok_and(|modified| modified >= time)
}
