//! Whether a record still holds. Nothing else decides that.

use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use cuda_build_toolkit::Env;
use cuda_build_toolkit::digest::Digest;

use super::CallRecord;
use super::invocation::Invocation;
use crate::inputs::Query;
use crate::inputs::saved::SavedInputs;
use crate::inputs::snapshot::Snapshot;
use crate::store::Store;

/// What became of a record.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Freshness {
    /// The call would give the same outputs, and they are in place.
    Fresh,
    /// What has changed, in words.
    Stale(String),
}

/// Who wants to know.
#[derive(Clone, Copy)]
pub(crate) enum Asker<'a> {
    /// The script runs, and is about to make this call. So what led it there no longer matters.
    Call { invocation: &'a Invocation, output: &'a Path },
    /// The script has ended, and a build that began at `started` wants its outputs for the package in `package`.
    Build { package: &'a Path, started: SystemTime },
}

impl CallRecord {
    pub(crate) fn freshness(&self, now: &mut Snapshot, asker: Asker<'_>) -> Freshness {
        self.change(now, asker).map_or(Freshness::Fresh, Freshness::Stale)
    }

    /// Drops its inputs at the paths that `is_spent` picks.
    pub fn forget(&mut self, is_spent: &dyn Fn(&Path) -> bool) {
        self.retain(&mut |query, _| !query.path().is_some_and(is_spent));
    }

    /// `keeps` gets each input by its absolute path, with its answer.
    fn retain(&mut self, keeps: &mut dyn FnMut(&Query, &str) -> bool) {
        let mut kept = |inputs: &SavedInputs| {
            let mut kept = SavedInputs::default();
            for (query, answer) in inputs.pairs() {
                if keeps(&Query::decode(query).started_at(&self.folder), answer) {
                    kept.push(query, answer);
                }
            }
            kept
        };
        let (of_call, of_script) = (kept(&self.inputs), kept(&self.script.inputs));
        self.script.inputs = of_script;
        if of_call.queries != self.inputs.queries {
            self.inputs = of_call;
            self.disown();
        }
    }

    /// The record no longer says what the call alone did, so it must not spare the engine that call.
    fn disown(&mut self) {
        self.invocation = Invocation::of_arguments(std::mem::take(&mut self.invocation.arguments));
    }

    fn change(&self, now: &mut Snapshot, asker: Asker<'_>) -> Option<String> {
        let uncacheable = self.uncacheable.clone();
        let change = match asker {
            Asker::Call { invocation, .. } => {
                invocation.difference(&self.invocation).or(uncacheable).or_else(|| now.difference(&self.inputs))
            }
            Asker::Build { package, .. } if package != self.script.package => {
                Some(format!("it was built from another checkout, {}", self.script.package.display()))
            }
            // Only the script knew the environment of its call. Its own inputs stand for that.
            Asker::Build { started, .. } => now
                .difference(&self.inputs.without_environment(&self.folder))
                .or_else(|| now.difference(&self.script.inputs))
                .or(uncacheable.filter(|_| self.script.started < started)),
        };
        change.or_else(|| {
            self.outputs.iter().find_map(|(recorded, hash)| {
                let path = if let Asker::Call { output, .. } = asker { output } else { recorded };
                (now.hash(path) != Some(*hash)).then(|| format!("its output {} is missing or changed", path.display()))
            })
        })
    }
}

/// This machine as it is now, for a caller outside the script. Each question is put to it once.
pub struct Machine(Snapshot);

impl Machine {
    /// `env` is what scripts are started with. `store` remembers the hashes of large files.
    pub fn new(env: Arc<Env>, store: Arc<Store>) -> Self {
        Self(Snapshot::new("/".into(), env, store))
    }

    /// Whether `record` holds for the package in `package`, in a build that began at `started`.
    pub fn freshness(&mut self, record: &CallRecord, package: &Path, started: SystemTime) -> Freshness {
        record.freshness(&mut self.0, Asker::Build { package, started })
    }

    /// The hash of a file's content.
    pub fn hash(&self, path: &Path) -> Option<Digest> {
        self.0.hash(path)
    }

    /// The answers to `queries`, whose paths are absolute, for a program that asked them after it `started`. What has
    /// been written since then may have been read in either state, and is saved as differing from any.
    pub fn save(&mut self, queries: &[Query], started: Option<SystemTime>) -> SavedInputs {
        self.0.save(queries, started)
    }

    /// Drops the record's inputs at the paths that `is_spent` picks, if they have changed.
    pub fn forget_changed(&mut self, record: &mut CallRecord, is_spent: &dyn Fn(&Path) -> bool) {
        record.retain(&mut |query, answer| !query.path().is_some_and(is_spent) || self.0.is_answer(query, answer));
    }

    /// Has the record take its outputs as they are now, since the script went on to change or remove some.
    pub fn follow_outputs(&self, record: &mut CallRecord) {
        let now = Vec::from_iter(record.outputs.iter().filter_map(|(path, _)| Some((path.clone(), self.hash(path)?))));
        if now != record.outputs {
            record.outputs = now;
            record.disown();
        }
    }
}
