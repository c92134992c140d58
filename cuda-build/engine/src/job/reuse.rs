//! The first and last stages: taking an output that exists, and offering a new one to later builds.

use std::sync::Arc;

use cuda_build_toolkit::digest::Digest;
use cuda_build_toolkit::sync::lock;
use cuda_build_toolkit::{Error, files};

use super::cached::{Cached, Found, List, Stored};
use super::naming;
use crate::event::{Done, Event, Outcome, Result};
use crate::graph::Cost;
use crate::inputs::lookups::Lookups;
use crate::inputs::{Dependencies, Inputs};
use crate::plan::action::Report;
use crate::record::invocation::Invocation;
use crate::record::log::Log;
use crate::record::{Asker, CallRecord, Freshness};
use crate::relocate;
use crate::run::job::Job;
use crate::run::site::Site;
use crate::scheduler::tasks::{Next, Tasks};
use crate::store::Kind;

/// What a request is known by, before any program runs.
pub(super) struct Identity {
    invocation: Invocation,
    portable: Vec<u8>,
    /// The files that the engine adds to the arguments.
    given: Inputs,
}

/// What there is of an output.
pub(super) enum Reuse {
    Done(Done),
    /// Its parts, which need nvcc's commands to be put together.
    Parts(Found),
    Nothing,
}

impl Identity {
    pub(super) fn of(job: &Job) -> Result<Self> {
        // The batch's snapshot may be older than the files that earlier requests made.
        let (mut snapshot, mut deps, mut contents) =
            (job.batch.snapshot(&job.request), Dependencies::default(), Vec::new());
        for path in job.request.call.given_files() {
            let file = snapshot.file(&mut deps, &path.to_string_lossy());
            let file = file.ok_or_else(|| Error::io("read", path, &std::io::ErrorKind::NotFound.into()))?;
            contents.push(snapshot.state(file).answer.clone());
        }
        let invocation = Invocation::new(&job.request, &contents);
        Ok(Self { portable: invocation.portable(&job.request), invocation, given: snapshot.inputs(&deps) })
    }

    fn cached<'a>(&'a self, job: &'a Job) -> Cached<'a> {
        Cached { job, call: &self.portable }
    }

    /// Does the part of [`Self::reuse`] that waits for the remote store.
    pub(super) fn prefetch(&self, job: &Job) {
        if job.store().shares() || self.keep(job).is_err() {
            self.cached(job).find().iter().for_each(|found| self.cached(job).share(&found.list, &found.stored.steps));
        }
    }

    pub(super) fn reuse(&self, job: &Job) -> Result<Reuse> {
        let reason = match self.keep(job) {
            Ok((inputs, output, log)) => {
                return self.succeed(job, Outcome::Fresh, inputs, output, log).map(Reuse::Done);
            }
            Err(reason) => reason,
        };
        let found = self.cached(job).find();
        let difference = found.as_ref().err().and_then(Option::as_ref);
        job.tell(Event::Outdated(difference.map_or(reason.clone(), |difference| format!("{reason}; {difference}"))));
        Ok(match found {
            Ok(found) if found.kind == Kind::Output => Reuse::Done(self.restore(job, found)?),
            Ok(found) => Reuse::Parts(found),
            Err(_) => Reuse::Nothing,
        })
    }

    /// The error says why the output that is in place will not do.
    fn keep(&self, job: &Job) -> std::result::Result<(Inputs, Digest, Log), String> {
        let old = CallRecord::read(&job.request.record.as_ref().ok_or("its script asked for it")?.0);
        let (old, now) = (old.ok_or("it had not been built here")?, &mut *lock(&job.snapshot));
        let asker = Asker::Call { invocation: &self.invocation, output: &job.request.output };
        match (old.freshness(now, asker), old.outputs.first()) {
            (Freshness::Stale(cause), _) => Err(cause),
            (Freshness::Fresh, Some((_, output))) => Ok((now.ask_again(&old.inputs.queries), *output, old.log)),
            (Freshness::Fresh, None) => Err("its output is missing".to_owned()),
        }
    }

    fn restore(&self, job: &Job, Found { stored, deps, .. }: Found) -> Result<Done> {
        files::write(&job.request.output, &stored.files[0])?;
        let inputs = lock(&job.snapshot).inputs(&deps);
        self.succeed(job, Outcome::Cached, inputs, Digest::of(&stored.files[0]), stored.log)
    }

    /// `None` if the output has to be made after all.
    pub(super) fn relocate(&self, site: &Site, mut found: Found) -> Result<Option<Done>> {
        let name_source = |command: &mut _| naming::name_source(&site.job.request, command);
        let Some(output) = relocate::put_together(site, &found.stored.files, &name_source)? else { return Ok(None) };
        found.stored.files = vec![output];
        self.cached(&site.job).put(Kind::Output, &found.list, &found.stored, false);
        self.restore(&site.job, found).map(Some)
    }

    /// Leaves the call's record.
    fn succeed(&self, job: &Job, outcome: Outcome, mut inputs: Inputs, output: Digest, log: Log) -> Result<Done> {
        if let Some((path, script)) = &job.request.record {
            let mut record = CallRecord {
                inputs: inputs.saved(),
                uncacheable: inputs.uncacheable.clone(),
                outputs: vec![(job.request.output.clone(), output)],
                invocation: self.invocation.clone(),
                log: log.clone(),
                ..CallRecord::new(script.clone(), job.request.folder.clone(), Vec::new())
            };
            record.script.inputs.extend(&self.given.saved().without_environment(&record.folder));
            record.write(path)?;
        }
        inputs.states.extend_from_slice(&self.given.states);
        job.tell(Event::Finished(outcome));
        Ok(Done { messages: log.messages, inputs, included: log.included, texts: log.texts })
    }

    /// Checks the output and its inputs, puts it in place, and stores it.
    pub(super) fn finish(self: &Arc<Self>, site: &Site, report: &Report, mut log: Log) -> Result<Next<Done>> {
        let (job, folder) = (&site.job, &site.job.request.folder);
        let output = relocate::normalise(site, site.read_complete(site.output().as_ref())?);
        naming::check_hidden_folders(site)?;
        log.messages = report.messages.values().cloned().collect();
        let mut inputs = lock(&job.snapshot).inputs(&report.deps);
        let changed = inputs.changed(folder).or_else(|| self.given.changed(folder));
        let is_full = files::is_nearly_full(site.scratch.as_ref()).then(|| "the disk was nearly full".to_owned());
        let for_caller = changed.or(inputs.uncacheable.take()).or(is_full);

        // A whole call reads the headers again, and may have met one that came and went. A folder's new time is too
        // weak a sign to have the caller build again, but enough never to reuse the output.
        let is_unsure = report.called_at.is_some_and(|time| inputs.may_have_changed_since(time, folder));
        inputs.uncacheable = for_caller.clone().or(is_unsure.then(|| "a folder changed during the last build".into()));
        files::write(&job.request.output, &output)?;
        let list = inputs.uncacheable.is_none().then(|| self.store(site, report, &output, &log));
        job.history.write(job.store());
        let mut done = self.succeed(job, Outcome::Compiled, inputs, Digest::of(&output), log)?;
        done.inputs.uncacheable = for_caller;
        let Some(list) = list.filter(|_| job.store().shares()) else { return Ok(Next::Done(done)) };
        let (identity, job, steps) = (Arc::clone(self), Arc::clone(job), report.entries.clone());
        let mut tasks = Tasks::new();
        let shared = tasks.add(Cost::transfer(0), &[], move |_| {
            identity.cached(&job).share(&list, &steps);
            Ok(Next::Done(done.clone()))
        });
        Ok(Next::Then(tasks, shared))
    }

    fn store(&self, site: &Site, report: &Report, output: &[u8], log: &Log) -> List {
        let (cached, folders) = (self.cached(&site.job), &site.job.request.naming.folders);
        let fixed = report.deps.fixed_paths.iter().find(|path| folders.found_in(path.as_bytes(), &|_| true).is_some());
        let parts = match (&report.not_portable, fixed) {
            _ if !site.is_portable => Err("it names files as nvcc does".to_owned()),
            (Some(reason), _) => Err(reason.clone()),
            (_, Some(path)) => Err(format!("a file that it reads spells out {path}")),
            (None, None) => relocate::take_apart(site, output),
        };
        let lookups = Lookups::of(&lock(&site.job.snapshot), &report.deps, folders);
        let list = List { lookups, not_portable: parts.as_ref().err().cloned() };
        for (kind, files) in
            [(Kind::Output, vec![output.to_vec()])].into_iter().chain(parts.map(|it| (Kind::Portable, it)))
        {
            cached.put(kind, &list, &Stored { log: log.clone(), steps: report.entries.clone(), files }, true);
        }
        cached.put_list(&list);
        list
    }
}
