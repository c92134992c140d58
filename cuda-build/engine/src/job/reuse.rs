//! The first and last stages: taking an output that exists, and offering a new one to later builds.

use cuda_build_toolkit::digest::{Digest, Key};
use cuda_build_toolkit::sync::lock;
use cuda_build_toolkit::{Error, files};

use super::naming;
use crate::event::{Done, Event, Outcome, Result};
use crate::inputs::{Dependencies, Inputs};
use crate::plan::action::Report;
use crate::record::invocation::Invocation;
use crate::record::log::{self, Log};
use crate::record::{Asker, CallRecord, Freshness};
use crate::run::job::Job;
use crate::run::site::Site;
use crate::store::{Kind, Store, entry};

/// How many lists of questions the cache remembers for one invocation. Branches may include different headers.
const QUERY_LISTS: usize = 8;

/// What a request is known by, before any program runs.
pub(super) struct Identity {
    invocation: Invocation,
    /// The files that the engine adds to the arguments.
    given: Inputs,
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
        Ok(Self { invocation: Invocation::new(&job.request, &contents), given: snapshot.inputs(&deps) })
    }

    /// `None` if the output has to be made.
    pub(super) fn reuse(&self, job: &Job) -> Result<Option<Done>> {
        match self.keep(job) {
            Ok((inputs, output, log)) => return self.succeed(job, Outcome::Fresh, inputs, output, log).map(Some),
            Err(reason) => job.tell(Event::Outdated(reason)),
        }
        let Some((inputs, output, log)) = self.restore(job) else { return Ok(None) };
        files::write(&job.request.output, &output)?;
        self.succeed(job, Outcome::Cached, inputs, Digest::of(&output), log).map(Some)
    }

    /// The error says why the output that is in place will not do.
    fn keep(&self, job: &Job) -> std::result::Result<(Inputs, Digest, Log), String> {
        let old = job.request.record.as_ref().and_then(|(path, _)| CallRecord::read(path));
        let (old, now) = (old.ok_or("it had not been built here")?, &mut *lock(&job.snapshot));
        let asker = Asker::Call { invocation: &self.invocation, output: &job.request.output };
        match (old.freshness(now, asker), old.outputs.first()) {
            (Freshness::Stale(cause), _) => Err(cause),
            (Freshness::Fresh, Some((_, output))) => Ok((now.ask_again(&old.inputs.queries), *output, old.log)),
            (Freshness::Fresh, None) => Err("its output is missing".to_owned()),
        }
    }

    fn output_key(&self, inputs: &Inputs) -> Digest {
        Key::new("output").digest(self.invocation.key()).digest(inputs.fingerprint()).finish()
    }

    fn restore(&self, job: &Job) -> Option<(Inputs, Vec<u8>, Log)> {
        job.store().get(Kind::Inputs, self.invocation.key())?.iter().find_map(|queries| {
            let inputs = lock(&job.snapshot).ask_again(&entry::text(queries));
            let mut parts = job.store().get(Kind::Output, self.output_key(&inputs))?;
            Some((inputs, parts.pop()?, log::decode(&parts)?))
        })
    }

    /// Leaves the call's record.
    fn succeed(&self, job: &Job, outcome: Outcome, mut inputs: Inputs, output: Digest, log: Log) -> Result<Done> {
        // On Windows the compiler does not list its lookups, so nothing can show that an output still holds.
        if let Some((path, script)) = job.request.record.as_ref().filter(|_| !cfg!(windows)) {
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
    pub(super) fn finish(&self, site: &Site, report: &Report, mut log: Log) -> Result<Done> {
        let (job, folder) = (&site.job, &site.job.request.folder);
        let output = site.read_complete(site.output().as_ref())?;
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
        if inputs.uncacheable.is_none() && !cfg!(windows) {
            self.store(job.store(), &inputs, &output, &log);
        }
        job.history.write(job.store());
        let mut done = self.succeed(job, Outcome::Compiled, inputs, Digest::of(&output), log)?;
        done.inputs.uncacheable = for_caller;
        Ok(done)
    }

    fn store(&self, store: &Store, inputs: &Inputs, output: &[u8], log: &Log) {
        let (log, key, queries) = (log::encode(log), self.invocation.key(), inputs.queries());
        store.put(
            Kind::Output,
            self.output_key(inputs),
            &Vec::from_iter(log.iter().map(String::as_bytes).chain([output])),
        );
        let earlier = store.get(Kind::Inputs, key).unwrap_or_default();
        let others = earlier.iter().map(Vec::as_slice).filter(|list| *list != queries.as_bytes());
        store.put(Kind::Inputs, key, &Vec::from_iter([queries.as_bytes()].into_iter().chain(others).take(QUERY_LISTS)));
    }
}
