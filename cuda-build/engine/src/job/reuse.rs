//! The first and last steps: taking an output that exists, and offering a new one to later builds.

use cuda_build_toolkit::digest::{Digest, Key};
use cuda_build_toolkit::sync::lock;
use cuda_build_toolkit::{Error, files};

use super::{Action, Job, Result, Task};
use crate::event::{Done, Event, Outcome};
use crate::graph::Graph;
use crate::inputs::{Dependencies, Inputs};
use crate::record::invocation::Invocation;
use crate::record::log::{self, Log};
use crate::record::{Asker, CallRecord, Freshness};
use crate::store::{Kind, entry};

/// How many lists of questions the cache remembers for one invocation. Branches may include different headers.
const QUERY_LISTS: usize = 8;

fn output_key(invocation: &Invocation, inputs: &Inputs) -> Digest {
    Key::new("output").digest(invocation.key()).digest(inputs.fingerprint()).finish()
}

impl Job {
    pub(super) fn begin(&self, more: &mut Graph<Action>) -> Result<()> {
        // The batch's snapshot may be older than the files that earlier requests made.
        let (mut snapshot, mut deps) = (self.context.snapshot(&self.request), Dependencies::default());
        let mut contents = Vec::new();
        for path in self.request.call.given_files() {
            let file = snapshot.file(&mut deps, &path.to_string_lossy());
            let file = file.ok_or_else(|| Error::io("read", path, &std::io::ErrorKind::NotFound.into()))?;
            contents.push(snapshot.state(file).answer.clone());
        }
        let (invocation, given) = (Invocation::new(&self.request, &contents), snapshot.inputs(&deps));

        match self.keep(&invocation) {
            Ok((inputs, output, log)) => {
                self.record(&invocation, &inputs, &given, output, &log)?;
                self.succeed(Outcome::Fresh, inputs, &given, log);
                return Ok(());
            }
            Err(reason) => self.tell(Event::Outdated(reason)),
        }
        match self.restore(&invocation) {
            Some((inputs, output, log)) => {
                files::write(&self.request.output, &output)?;
                self.record(&invocation, &inputs, &given, Digest::of(&output), &log)?;
                self.succeed(Outcome::Cached, inputs, &given, log);
                Ok(())
            }
            None => self.set_up(invocation, given, more),
        }
    }

    /// The error says why the output that is in place will not do.
    fn keep(&self, invocation: &Invocation) -> std::result::Result<(Inputs, Digest, Log), String> {
        let old = self.request.record.as_ref().and_then(|(path, _)| CallRecord::read(path));
        let (old, now) = (old.ok_or("it had not been built here")?, &mut *lock(&self.snapshot));
        match (old.freshness(now, Asker::Call { invocation, output: &self.request.output }), old.outputs.first()) {
            (Freshness::Stale(cause), _) => Err(cause),
            (Freshness::Fresh, Some((_, output))) => Ok((now.ask_again(&old.inputs.queries), *output, old.log)),
            (Freshness::Fresh, None) => Err("its output is missing".to_owned()),
        }
    }

    fn restore(&self, invocation: &Invocation) -> Option<(Inputs, Vec<u8>, Log)> {
        let store = &self.context.store;
        for queries in store.get(Kind::Inputs, invocation.key())? {
            let inputs = lock(&self.snapshot).ask_again(&entry::text(&queries));
            if let Some(mut parts) = store.get(Kind::Output, output_key(invocation, &inputs)) {
                return Some((inputs, parts.pop()?, log::decode(&parts)?));
            }
        }
        None
    }

    fn record(&self, call: &Invocation, inputs: &Inputs, given: &Inputs, output: Digest, log: &Log) -> Result<()> {
        // On Windows the compiler gives no account of its lookups, so nothing can show that an output still holds.
        let Some((path, script)) = self.request.record.as_ref().filter(|_| !cfg!(windows)) else { return Ok(()) };
        let mut record = CallRecord {
            inputs: inputs.saved(),
            uncacheable: inputs.uncacheable.clone(),
            outputs: vec![(self.request.output.clone(), output)],
            invocation: call.clone(),
            log: log.clone(),
            ..CallRecord::new(script.clone(), self.request.folder.clone(), Vec::new())
        };
        record.script.inputs.extend(&given.saved().without_environment(&record.folder));
        Ok(record.write(path)?)
    }

    fn succeed(&self, outcome: Outcome, mut inputs: Inputs, given: &Inputs, log: Log) {
        inputs.states.extend_from_slice(&given.states);
        self.state().result =
            Some(Ok(Done { messages: log.messages, inputs, included: log.included, texts: log.texts }));
        self.tell(Event::Finished(outcome));
    }
}

impl Task<'_> {
    pub(super) fn finish(self) -> Result<()> {
        let (job, setup, folder) = (self.job, self.setup, &self.request.folder);
        let output = self.read_complete(&self.made_output())?;
        self.check_hidden_folders()?;
        let (deps, log) = {
            let mut state = job.state();
            let (messages, texts) = (std::mem::take(&mut state.messages).concat(), self.pass_texts(&state.texts));
            let mut log = Log { messages, included: Default::default(), texts };
            for included in &state.included {
                log.included.0.push_str(&included.0);
            }
            (std::mem::take(&mut state.deps), log)
        };
        let mut inputs = lock(&job.snapshot).inputs(&deps);
        let changed = inputs.changed(folder).or_else(|| setup.given.changed(folder));
        let is_full = files::is_nearly_full(setup.scratch.as_ref());
        inputs.uncacheable =
            changed.or(inputs.uncacheable).or_else(|| is_full.then(|| "the disk was nearly full".to_owned()));

        // A whole call reads the headers again, and may have met one that came and went. A folder's new time is too
        // weak a sign to have the caller build again, but enough never to reuse the output.
        let (mut kept, called_at) = (inputs.clone(), job.state().called_at);
        if called_at.is_some_and(|time| inputs.may_have_changed_since(time, folder)) {
            kept.uncacheable.get_or_insert_with(|| "a folder changed during the last build".to_owned());
        }
        files::write(&self.request.output, &output)?;
        job.record(&setup.invocation, &kept, &setup.given, Digest::of(&output), &log)?;
        if kept.uncacheable.is_none() && !cfg!(windows) {
            self.store(&inputs, &output, &log);
        }
        job.state().work = None;
        job.state().history.write(&job.context.store, self.request);
        job.succeed(Outcome::Compiled, inputs, &setup.given, log);
        Ok(())
    }

    fn store(self, inputs: &Inputs, output: &[u8], log: &Log) {
        let (store, invocation, log) = (&self.job.context.store, &self.setup.invocation, log::encode(log));
        let mut parts: Vec<&[u8]> = log.iter().map(String::as_bytes).collect();
        parts.push(output);
        store.put(Kind::Output, output_key(invocation, inputs), &parts);

        let (queries, earlier) = (inputs.queries(), store.get(Kind::Inputs, invocation.key()).unwrap_or_default());
        let mut lists = vec![queries.as_bytes()];
        for list in &earlier {
            if list != queries.as_bytes() && lists.len() < QUERY_LISTS {
                lists.push(list);
            }
        }
        store.put(Kind::Inputs, invocation.key(), &lists);
    }
}
