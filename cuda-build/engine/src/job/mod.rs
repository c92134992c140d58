//! One request from end to end. Each stage gives its result to the next.
//!
//! ```text
//! reuse ─ dry run ─ preprocess… ─ rewrites ┬ the plan's steps ┬ finish
//!                                          └ one whole call ──┘
//! ```

mod cached;
mod dry_run;
mod naming;
mod preprocess;
mod reuse;
mod whole;

use std::collections::HashMap;
use std::sync::Arc;

use cuda_build_toolkit::files;
use cuda_build_toolkit::sync::lock;

use self::dry_run::Prepared;
use self::preprocess::Preprocessed;
use self::reuse::{Identity, Reuse};
use crate::event::{Done, Event, Result};
use crate::graph::Cost;
use crate::inputs::Query;
use crate::nvcc::tools::{self, STUB, SYNTAX_ONLY, Tool};
use crate::plan::action::{Report, Step, read_by};
use crate::plan::schedule::schedule;
use crate::run::job::Job;
use crate::scheduler::tasks::{Edge, Next, Tasks};

/// Adds the job as one task. `millis` is the time of its longest chain.
pub(crate) fn add(tasks: &mut Tasks, job: Arc<Job>, millis: u64, after: &[usize]) -> Edge<Done> {
    if !job.store().can_prefetch() {
        return tasks.add(Cost::short(millis), after, move |_| begin(&job, &Arc::new(Identity::of(&job)?)));
    }
    tasks.add(Cost::transfer(millis), after, move |_| {
        let (job, identity) = (Arc::clone(&job), Arc::new(Identity::of(&job)?));
        identity.prefetch(&job);
        Ok(Tasks::new().finally(millis, move || begin(&job, &identity)))
    })
}

fn begin(job: &Arc<Job>, identity: &Arc<Identity>) -> Result<Next<Done>> {
    let identity = Arc::clone(identity);
    let parts = match identity.reuse(job)? {
        Reuse::Done(done) => return Ok(Next::Done(done)),
        Reuse::Parts(parts) => Some(parts),
        Reuse::Nothing => None,
    };
    let (prepared, mut tasks, mut edges) = (dry_run::prepare(job)?, Tasks::new(), Vec::new());
    if let Some(done) = parts.map(|parts| identity.relocate(&prepared.site, parts)).transpose()?.flatten() {
        return Ok(Next::Done(done));
    }
    for (at, _) in prepared.site.dry_run.commands.iter().enumerate().filter(|(_, it)| it.is_host_compiler()) {
        let (site, has_steps) = (Arc::clone(&prepared.site), prepared.steps.is_ok());
        edges.push(tasks.add(Cost::short(0), &[], move |_| preprocess::run(&site, at, has_steps).map(Next::Done)));
    }
    Ok(tasks.finally(0, move || {
        let texts = edges.iter().map(|edge| edge.get()).collect::<Result<Vec<_>>>()?;
        let (site, identity, log) = (Arc::clone(&prepared.site), Arc::clone(&identity), preprocess::log(&texts));
        compile(&prepared, &texts)?.and_then(move |report| identity.finish(&site, report, log.clone()))
    }))
}

fn compile(prepared: &Prepared, texts: &[&Preprocessed]) -> Result<Next<Report>> {
    let (site, job, mut report, mut of_host) =
        (&prepared.site, &prepared.site.job, prepared.report.clone(), Report::default());
    for text in texts {
        report.merge(&text.report);
        if text.is_of_host_compile {
            of_host.merge(&text.report);
        }
    }
    let inputs = lock(&job.snapshot).inputs(&report.deps);
    let in_folder = site.is_portable || inputs.uses_working_folder() || inputs.uncacheable.is_some() || cfg!(windows);
    if in_folder && !site.is_portable {
        let folder = lock(&job.snapshot).ask(&Query::WorkingFolder);
        [&mut report, &mut of_host].into_iter().for_each(|report| report.deps.add(&[folder]));
    }

    let mut steps = match &prepared.steps {
        Ok(steps) => steps.clone(),
        Err(reason) => {
            job.request.call.source().inspect(|_| job.tell(Event::WholeCall(reason.clone())));
            let millis = 2 * texts.iter().map(|text| text.millis).sum::<u64>();
            return Ok(whole::call(site, prepared.arguments.clone(), in_folder, millis, report));
        }
    };
    // cicc's time on the text that each file comes from.
    let mut millis: HashMap<String, u64> = texts.iter().map(|text| (text.file.clone(), text.millis)).collect();
    for action in steps.iter_mut().filter_map(Step::action) {
        let base = action.inputs.first().and_then(|file| millis.get(file)).copied().unwrap_or(0);
        millis.extend(action.outputs.iter().map(|file| (file.clone(), base)));
        action.millis += tools::row(&action.command).map_or(0, |row| base * row.percent / 100);
        action.in_folder &= in_folder;
        match action.tool {
            Tool::HostCompiler => action.deps.merge(&of_host.deps),
            Tool::Fatbinary if site.is_portable => naming::name_source(&job.request, &mut action.command),
            _ => {}
        }
    }
    empty_repeated_checks(&mut steps, texts)?;
    // Each changes the plan into one that gives the same output, and can be left out.
    crate::relocate::rewrite(site, &mut steps);
    crate::lines::rewrite(site, &mut steps);
    crate::split::rewrite(site, &mut steps)?;
    Ok(schedule(site, &steps, report))
}

/// A pass that only checks a text which an earlier pass checks too gets an empty one. cicc still runs, since the later
/// steps need the empty PTX that a check writes.
fn empty_repeated_checks(steps: &mut [Step], texts: &[&Preprocessed]) -> Result<()> {
    let (read, mut seen) = (read_by(steps), Vec::new());
    for check in steps.iter_mut().filter_map(Step::action).filter(|action| action.command.has(SYNTAX_ONLY)) {
        let Some(text) = texts.iter().find(|text| check.tool == Tool::Cicc && check.inputs.contains(&text.file)) else {
            continue;
        };
        if seen.contains(&text.digest) && !check.command.value(STUB).is_some_and(|stub| read.contains(stub)) {
            files::write(text.file.as_ref(), b"")?;
        }
        seen.push(text.digest);
    }
    Ok(())
}
