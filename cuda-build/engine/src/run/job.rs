//! A request that the engine has taken on.

use std::path::Path;
use std::process::Command;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};

use super::history::History;
use crate::event::{Event, Observer};
use crate::inputs::snapshot::Snapshot;
use crate::process::Children;
use crate::request::Request;
use crate::store::Store;

/// What the jobs of a batch share.
pub(crate) struct Batch {
    pub(crate) store: Arc<Store>,
    pub(crate) children: Arc<Children>,
    pub(crate) observer: Observer,
    pub(crate) wrapper_failed: AtomicBool,
}

pub(crate) struct Job {
    index: usize,
    pub(crate) request: Request,
    pub(crate) batch: Arc<Batch>,
    /// Jobs with the same folder and environment share one.
    pub(crate) snapshot: Arc<Mutex<Snapshot>>,
    pub(crate) history: History,
}

impl Batch {
    pub(crate) fn snapshot(&self, request: &Request) -> Snapshot {
        Snapshot::new(request.folder.clone(), Arc::clone(&request.env), Arc::clone(&self.store))
    }
}

impl Job {
    pub(crate) fn new(index: usize, request: Request, batch: Arc<Batch>, snapshot: Arc<Mutex<Snapshot>>) -> Self {
        Self { index, history: History::read(&batch.store, &request), request, batch, snapshot }
    }

    pub(crate) fn store(&self) -> &Store {
        &self.batch.store
    }

    pub(crate) fn tell(&self, event: Event) {
        (self.batch.observer)(self.index, event);
    }

    /// `program` in `folder`, with the request's environment.
    pub(crate) fn command(&self, program: &Path, folder: &Path, scratch: &str) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(self.request.env.all()).current_dir(folder).env("PWD", folder).env("TMPDIR", scratch);
        command
    }
}
