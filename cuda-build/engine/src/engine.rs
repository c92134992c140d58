//! The engine: one scheduler and one store, for the batches of any number of threads.

use std::sync::atomic::AtomicBool;
use std::sync::mpsc::channel;
use std::sync::{Arc, Mutex};

use cuda_build_toolkit::sync::lock;

use crate::event::{Done, Event, Observer, Stop};
use crate::graph::Cost;
use crate::process::{Children, interrupt};
use crate::request::Request;
use crate::run::job::{Batch, Job};
use crate::scheduler::tasks::{Edge, Next, Tasks, Work};
use crate::scheduler::{Allowance, Ended, Limits, Runner, Scheduler, memory};
use crate::store::Store;

/// A task, after the index of its request.
type Task = (usize, Work);

/// Carries out requests. A process should have one, since it counts on the process's own job token.
pub struct Engine {
    scheduler: Scheduler<Task>,
    store: Arc<Store>,
    children: Arc<Children>,
}

/// The jobs of a batch, each with what has gone wrong for it.
struct Jobs(Vec<(Arc<Job>, Mutex<Stop>)>);

impl Runner<Task> for Jobs {
    fn run(&self, (index, work): Task, allowance: &mut dyn Allowance) -> Ended<Task> {
        match (work.0(allowance), self.0.get(index)) {
            (Ok(more), _) => Ended::Done(more.map(|work| (index, work))),
            (Err(Stop::Failed(failures)), Some((job, _)))
                if failures[0].is_for_memory() && !allowance.is_last_try() =>
            {
                let (tool, name) = (failures[0].message.tool, job.request.subject().file_name().unwrap_or_default());
                let text = format!(
                    "{tool} was killed or ran out of memory on {}, and ran again alone",
                    name.to_string_lossy()
                );
                job.tell(Event::Notice(text));
                Ended::OutOfMemory((index, work))
            }
            (Err(stop), job) => {
                if let Some(mut known) = job.map(|(_, known)| lock(known)) {
                    *known = known.clone().with(stop);
                }
                Ended::Failed
            }
        }
    }
}

impl Engine {
    /// Starts nothing yet.
    pub fn new(store: Store, limits: Limits) -> Self {
        let scheduler = Scheduler::new(limits, memory::available);
        Self { scheduler, store: Arc::new(store), children: Arc::new(Children::new()) }
    }

    /// The cache.
    pub fn store(&self) -> &Store {
        &self.store
    }

    /// Carries out one batch of requests, beside those of other threads, and gives their results in order.
    ///
    /// After a failure nothing more of this batch starts. When it returns, none of the batch's programs runs.
    pub fn run(&self, requests: Vec<Request>, observer: Observer) -> Vec<Result<Done, Stop>> {
        let _deferred = interrupt::defer();
        let (store, children) = (Arc::clone(&self.store), Arc::clone(&self.children));
        let batch = Arc::new(Batch { store, children, observer, wrapper_failed: AtomicBool::new(false) });
        let (mut tasks, mut jobs, mut results) = (Tasks::new(), Jobs(Vec::new()), Vec::new());
        for (index, request) in requests.into_iter().enumerate() {
            let is_alike =
                |job: &&Arc<Job>| job.request.folder == request.folder && Arc::ptr_eq(&job.request.env, &request.env);
            let snapshot = match jobs.0.iter().map(|(job, _)| job).find(is_alike) {
                Some(job) => Arc::clone(&job.snapshot),
                None => Arc::new(Mutex::new(batch.snapshot(&request))),
            };
            let size = request.call.source().and_then(|source| request.folder.join(source).metadata().ok());
            let after = Vec::from_iter(request.after.iter().copied().filter(|&earlier| earlier < index));
            let job = Arc::new(Job::new(index, request, Arc::clone(&batch), snapshot));
            let millis = job.history.chain_millis().unwrap_or(size.map_or(0, |data| data.len() / 5));
            jobs.0.push((Arc::clone(&job), Mutex::new(Stop::Cancelled)));
            results.push(crate::job::add(&mut tasks, job, millis, &after));
        }
        let (jobs, mut indices) = (Arc::new(jobs), 0..);
        self.scheduler.run(tasks.map(|work| (indices.next().unwrap_or(0), work)), Arc::clone(&jobs) as _);
        self.store.finish_uploads();
        self.store.trim();
        let result = |((job, stop), done): (&(Arc<Job>, Mutex<Stop>), Edge<Done>)| {
            let mut result = done.get().cloned().map_err(|_| lock(stop).clone());
            match &mut result {
                Ok(done) => done.messages.iter_mut().for_each(|message| job.request.name_as_given(message)),
                Err(Stop::Failed(all)) => all.iter_mut().for_each(|it| job.request.name_as_given(&mut it.message)),
                Err(_) => {}
            }
            result
        };
        jobs.0.iter().zip(results).map(result).collect()
    }

    /// Does `work`, which runs one compiler of the caller's own, when there is room for that.
    pub fn admit<T>(&self, work: impl FnOnce() -> T) -> T {
        let ((start, started), (end, ended), mut tasks) = (channel(), channel::<()>(), Tasks::new());
        let ended = Mutex::new(ended);
        tasks.add(Cost::estimate(10_000), &[], move |_| {
            Ok(Next::Done(start.send(()).is_ok() && lock(&ended).recv().is_ok()))
        });
        std::thread::scope(|scope| {
            scope.spawn(|| self.scheduler.run(tasks.map(|work| (0, work)), Arc::new(Jobs(Vec::new()))));
            let _until_done = (started.recv(), end);
            work()
        })
    }

    /// Ends every batch, and kills the programs that run. A process calls this before it exits on an error while
    /// other threads may be building. No program starts afterwards.
    pub fn shut_down(&self) {
        self.children.kill_all();
        self.scheduler.cancel_all();
    }
}
