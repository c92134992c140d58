//! The engine: one scheduler and one store, for the batches of any number of threads.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};

use jobserver::Client;

use crate::event::{Done, Observer, Stop};
use crate::graph::Graph;
use crate::inputs::snapshot::Snapshot;
use crate::job::{Action, Context, Job};
use crate::process::{Children, interrupt};
use crate::request::Request;
use crate::scheduler::{Allowance, Ended, Runner, Scheduler, memory};
use crate::store::Store;

/// Carries out requests. A process should have one, since it counts on the process's own job token.
pub struct Engine {
    scheduler: Scheduler<Action>,
    store: Arc<Store>,
    children: Arc<Children>,
}

struct Batch(Vec<Job>);

impl Runner<Action> for Batch {
    fn run(&self, action: Action, allowance: &mut dyn Allowance) -> Ended<Action> {
        self.0[action.request].run(action.step, allowance)
    }
}

impl Engine {
    /// At most `jobs` programs run at once. With a `jobserver`, each but the first also needs a token of it.
    pub fn new(store: Store, jobs: usize, jobserver: Option<Client>) -> Self {
        Self {
            scheduler: Scheduler::new(jobs, jobserver, memory::available),
            store: Arc::new(store),
            children: Arc::new(Children::new()),
        }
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
        let context = Arc::new(Context { store, children, observer, wrapper_failed: AtomicBool::new(false) });
        let (mut graph, mut jobs) = (Graph::new(), Vec::<Job>::new());
        for request in requests {
            let is_alike =
                |job: &&Job| job.request.folder == request.folder && Arc::ptr_eq(&job.request.env, &request.env);
            let snapshot = match jobs.iter().find(is_alike) {
                Some(job) => Arc::clone(&job.snapshot),
                None => Arc::new(Mutex::new(context.snapshot(&request))),
            };
            let job = Job::new(jobs.len(), request, Arc::clone(&context), snapshot);
            job.add_to(&mut graph);
            jobs.push(job);
        }
        let batch = Arc::new(Batch(jobs));
        self.scheduler.run(graph, Arc::clone(&batch) as Arc<dyn Runner<Action>>);
        self.store.trim();
        batch.0.iter().map(|job| job.close()).collect()
    }

    /// Ends every batch, and kills the programs that run. A process calls this before it exits on an error while
    /// other threads may be building. No program starts afterwards.
    pub fn shut_down(&self) {
        self.children.kill_all();
        self.scheduler.cancel_all();
    }
}

impl Context {
    pub(crate) fn snapshot(&self, request: &Request) -> Snapshot {
        Snapshot::new(request.folder.clone(), Arc::clone(&request.env), Arc::clone(&self.store))
    }
}
