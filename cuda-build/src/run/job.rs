//! Getting one output: from `OUT_DIR` if it is still good, else from the cache, else by making it.

use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::Ordering;

use super::Runner;
use super::record::{Invocation, Record};
use super::tools::{Session, Stop, Trace};
use crate::cache::Kind;
use crate::inputs::Inputs;
use crate::manifest::{Outcome, SourceRecord};
use crate::plan::Unit;
use crate::run::interrupt;
use cuda_build_toolkit::Error;
use cuda_build_toolkit::arch::Archs;
use cuda_build_toolkit::digest::{Digest, Key};
use cuda_build_toolkit::files::{self, WorkDir};
use cuda_build_toolkit::sync::lock;

/// How many sets of headers the cache remembers for one invocation. Branches may include different ones.
const INPUT_LISTS: usize = 8;

/// One output, and the call that makes it.
pub(crate) struct Job<'a> {
    pub(crate) id: &'a str,
    /// The file that messages name.
    pub(crate) subject: &'a Path,
    pub(crate) archs: Option<&'a Archs>,
    pub(crate) arguments: &'a [String],
    /// A hash of the inputs that no dependency file will list.
    pub(crate) given: Digest,
    pub(crate) search_dirs: &'a [PathBuf],
    pub(crate) output: &'a Path,
}

impl<'a> Job<'a> {
    pub(super) fn of(unit: &'a Unit) -> Self {
        let mut given = Key::new("given");
        unit.extra_inputs
            .iter()
            .filter_map(|path| Digest::of_file(path).ok())
            .for_each(|digest| _ = given.digest(digest));
        // `-march=native` means another thing on each processor.
        if unit.arguments.iter().any(|flag| flag.contains("=native")) {
            let processor = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
            given.text(
                processor
                    .lines()
                    .find(|line| line.starts_with("flags") || line.starts_with("Features"))
                    .unwrap_or_default(),
            );
        }
        Self {
            id: &unit.id,
            subject: &unit.source,
            archs: unit.archs.as_ref(),
            arguments: &unit.arguments,
            given: given.finish(),
            search_dirs: &unit.search_dirs,
            output: &unit.output,
        }
    }
}

/// An output that is in place.
pub(crate) struct Done {
    pub(crate) record: SourceRecord,
    /// What the compilers said when they made it.
    pub(crate) log: String,
    pub(crate) digest: Digest,
    /// `None` if they changed under the compiler, and the next build must look again.
    pub(crate) inputs: Option<Inputs>,
}

impl Runner<'_> {
    pub(super) fn make(
        &self,
        job: &Job<'_>,
        compile: impl FnOnce(&Session<'_>) -> Result<(), Stop>,
    ) -> Result<Done, Stop> {
        let result = match self.failed.load(Ordering::Relaxed) || interrupt::requested() {
            true => Err(Stop::Cancelled),
            false => self.obtain(job, compile),
        };
        self.failed.fetch_or(result.is_err(), Ordering::Relaxed);
        self.tell(None);
        result
    }

    fn obtain(&self, job: &Job<'_>, compile: impl FnOnce(&Session<'_>) -> Result<(), Stop>) -> Result<Done, Stop> {
        let invocation = Invocation::new(self.tools, job.arguments, job.given);
        let record_path = self.plan.folder.join("objects").join(format!("{}.json", job.id));
        let done = |outcome, reason, trace: Trace, record: Record, inputs| {
            let (path, archs) = (job.subject.to_owned(), job.archs.cloned());
            let source =
                SourceRecord { path, archs, outcome, reason, whole_call: trace.whole_call, steps: trace.steps };
            Done { record: source, log: record.log, digest: record.output, inputs }
        };

        let mut reason = Some("it had not been built here".to_owned());
        if let Some(old) = Record::read(&record_path) {
            let inputs = self.inputs(&old.inputs, job);
            reason = old.objection(&invocation, inputs.as_ref(), job.output, &self.snapshot);
            if reason.is_none() {
                return Ok(done(Outcome::Fresh, None, Trace::default(), old, inputs));
            }
        }
        let (outcome, trace, record, inputs) = match self.restore(job, &invocation)? {
            Some((record, inputs)) => (Outcome::Cached, Trace::default(), record, Some(inputs)),
            None => {
                let mut trace = self.compile_in_place(job, compile)?;
                let (record, inputs) = self.store(job, invocation, &mut trace)?;
                (Outcome::Compiled, trace, record, inputs)
            }
        };
        files::write_json(&record_path, &record)?;
        Ok(done(outcome, reason, trace, record, inputs))
    }

    fn inputs(&self, names: &str, job: &Job<'_>) -> Option<Inputs> {
        self.snapshot.inputs(&names.lines().collect::<Vec<_>>(), job.search_dirs)
    }

    fn restore(&self, job: &Job<'_>, invocation: &Invocation) -> Result<Option<(Record, Inputs)>, Stop> {
        let (cache, key) = (&self.tools.cache, invocation.key());
        for names in cache.get(Kind::Inputs, key).unwrap_or_default() {
            let names = String::from_utf8_lossy(&names);
            let Some(inputs) = self.inputs(&names, job) else { continue };
            if let Some([output, log]) = cache.get(Kind::Output, output_key(key, &inputs)).as_deref() {
                files::write(job.output, output)?;
                let log = String::from_utf8_lossy(log).into_owned();
                return Ok(Some((
                    Record::new(invocation.clone(), &names, Some(&inputs), Digest::of(output), log),
                    inputs,
                )));
            }
        }
        Ok(None)
    }

    fn compile_in_place(
        &self,
        job: &Job<'_>,
        compile: impl FnOnce(&Session<'_>) -> Result<(), Stop>,
    ) -> Result<Trace, Stop> {
        self.snapshot.wait_for_the_clock();
        let session = Session {
            runner: self,
            work: WorkDir::new(self.plan.folder.join("work").join(job.id))?,
            label: job.subject.file_name().unwrap_or_default().to_string_lossy().into_owned(),
            output: format!("output.{}", job.output.extension().unwrap_or_default().to_string_lossy()),
            given: job.given,
            trace: Mutex::default(),
        };
        compile(&session)?;
        files::rename(&session.folder().join(&session.output), job.output)?;
        Ok(std::mem::take(&mut *lock(&session.trace)))
    }

    /// Describes a new output, and offers it to the cache if the same inputs are sure to give it again.
    fn store(
        &self,
        job: &Job<'_>,
        invocation: Invocation,
        trace: &mut Trace,
    ) -> Result<(Record, Option<Inputs>), Error> {
        trace.inputs.sort();
        trace.inputs.dedup();
        let names = trace.inputs.join("\n");
        let inputs = self.inputs(&names, job).filter(|_| trace.inputs.iter().all(|name| Path::new(name).is_absolute()));
        let unsettled = match &inputs {
            Some(inputs) => self
                .snapshot
                .changed_meanwhile(inputs)
                .map(|path| format!("{} changed during the last build", path.display())),
            None => Some("one of its inputs could not be found again".to_owned()),
        };
        let output = files::read(job.output)?;
        let key = invocation.key();
        let mut record =
            Record::new(invocation, &names, inputs.as_ref(), Digest::of(&output), std::mem::take(&mut trace.log));
        record.unrepeatable = unsettled.clone().or_else(|| inputs.as_ref()?.volatile(job.arguments));

        if let (Some(inputs), None) = (&inputs, &record.unrepeatable) {
            let cache = &self.tools.cache;
            cache.put(Kind::Output, output_key(key, inputs), &[&output, record.log.as_bytes()]);
            let earlier = cache.get(Kind::Inputs, key).unwrap_or_default();
            let others = earlier.iter().map(Vec::as_slice).filter(|list| *list != names.as_bytes());
            cache.put(
                Kind::Inputs,
                key,
                &[names.as_bytes()].into_iter().chain(others).take(INPUT_LISTS).collect::<Vec<_>>(),
            );
        }
        Ok((record, inputs.filter(|_| unsettled.is_none())))
    }
}

fn output_key(invocation: Digest, inputs: &Inputs) -> Digest {
    Key::new("output").digest(invocation).digest(inputs.fingerprint).finish()
}
