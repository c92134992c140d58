//! Running graphs under a job limit. The scheduler knows nothing of what a step does.
//!
//! Each running step has a thread, and [`admission`] says when there is room for one more.

mod admission;
pub(crate) mod memory;
mod queue;
pub(crate) mod tasks;
#[cfg(test)]
mod tests;

pub use admission::Limits;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Condvar, Mutex, PoisonError, Weak};
use std::time::{Duration, Instant};

use cuda_build_toolkit::sync::lock;
use queue::Queue;

use self::admission::{ALL_MEMORY, Admission};
use crate::graph::{Cost, Graph, Kind};

/// How long a step that could use further threads waits for the jobserver's answer.
const PATIENCE: Duration = Duration::from_millis(30);

/// Nothing tells when another process gives up its room, so a step that waits asks this often.
const POLL: Duration = Duration::from_millis(15);

const MOST_TRANSFERS: usize = 16;

/// Carries out the steps of one batch.
pub(crate) trait Runner<A>: Send + Sync {
    fn run(&self, action: A, allowance: &mut dyn Allowance) -> Ended<A>;
}

/// How a step ended.
pub(crate) enum Ended<A> {
    /// With the further work that it found.
    Done(Graph<A>),
    /// It is run once more, alone.
    OutOfMemory(A),
    Failed,
}

/// What a running step may use.
pub(crate) trait Allowance {
    /// Takes its share of the tokens that no step wants, for up to `most` threads in all. Returns how many the step
    /// may now run.
    fn threads(&mut self, most: usize) -> usize;

    /// Whether the step has run out of memory before, and gets no further try.
    fn is_last_try(&self) -> bool;
}

pub(crate) struct Scheduler<A>(Arc<Shared<A>>);

struct Shared<A> {
    limit: usize,
    state: Mutex<State<A>>,
    changed: Condvar,
}

struct Batch<A> {
    queue: Queue<A>,
    runner: Arc<dyn Runner<A>>,
}

struct State<A> {
    /// A batch keeps its index until it is over.
    batches: Vec<Option<Batch<A>>>,
    /// Tokens in use.
    busy: usize,
    transfers: usize,
    admission: Admission,
    /// Whether a step runs that must have nothing beside it.
    is_exclusive: bool,
    /// Whether a step is ready and has no room.
    is_waiting: bool,
    /// Tokens that running steps would like on top of their own.
    spares_wanted: usize,
}

impl<A: Send + 'static> Scheduler<A> {
    pub(crate) fn new(mut limits: Limits, free_memory: fn() -> Option<u64>) -> Self {
        limits.jobs = limits.jobs.max(1);
        Self(Arc::new_cyclic(|weak: &Weak<Shared<A>>| {
            let (limit, weak) = (limits.jobs, weak.clone());
            let receive = move |token| {
                if let Some(shared) = weak.upgrade() {
                    let mut state = lock(&shared.state);
                    state.admission.receive(token);
                    shared.dispatch(&mut state);
                }
            };
            let admission = Admission::new(limits, free_memory, receive);
            let state = State {
                batches: Vec::new(),
                busy: 0,
                transfers: 0,
                admission,
                is_exclusive: false,
                is_waiting: false,
                spares_wanted: 0,
            };
            Shared { limit, state: Mutex::new(state), changed: Condvar::new() }
        }))
    }

    /// Runs `graph` beside the batches of other threads. Returns when it is done, or when a step has failed and
    /// those that were running have ended.
    pub(crate) fn run(&self, graph: Graph<A>, runner: Arc<dyn Runner<A>>) {
        let mut state = lock(&self.0.state);
        let batch = state.batches.len();
        state.batches.push(Some(Batch { queue: Queue::new(graph, usize::max(32, self.0.limit * 2 + 4)), runner }));
        self.0.dispatch(&mut state);
        while state.batches[batch].as_ref().is_some_and(|batch| !batch.queue.is_over()) {
            let waited;
            (state, waited) = self.0.changed.wait_timeout(state, POLL).unwrap_or_else(PoisonError::into_inner);
            if waited.timed_out() && state.is_waiting {
                self.0.dispatch(&mut state);
            }
        }
        // Its steps' files are removed with it, for which no other batch should wait.
        let ended = state.batches[batch].take();
        drop((state, ended));
    }

    /// Cancels every batch, and returns when no step runs.
    pub(crate) fn cancel_all(&self) {
        let mut state = lock(&self.0.state);
        state.batches.iter_mut().flatten().for_each(|batch| batch.queue.cancel());
        self.0.dispatch(&mut state);
        while state.busy + state.transfers > 0 {
            state = self.0.changed.wait(state).unwrap_or_else(PoisonError::into_inner);
        }
    }
}

impl<A> Drop for Scheduler<A> {
    fn drop(&mut self) {
        // Dropping the helper waits for its thread, which may be waiting for the lock.
        let helper = lock(&self.0.state).admission.helper.take();
        drop(helper);
    }
}

impl<A: Send + 'static> Shared<A> {
    fn free_tokens(&self, state: &State<A>) -> usize {
        state.admission.tokens().saturating_sub(state.busy)
    }

    /// Starts what can start, asks for the tokens that are missing, and gives back those that nothing wants.
    fn dispatch(self: &Arc<Self>, state: &mut State<A>) {
        let wanted = |state: &State<A>, steps: usize| self.limit.min(state.busy + state.spares_wanted + steps);
        let startable = |state: &State<A>| state.batches.iter().flatten().map(|batch| batch.queue.startable()).sum();
        let mut is_held_back = false;
        loop {
            let queues = state.batches.iter().enumerate().filter_map(|(at, batch)| Some((at, &batch.as_ref()?.queue)));
            let most = if state.transfers < MOST_TRANSFERS { Kind::Transfer } else { Kind::Short };
            let best = queues.rev().filter_map(|(at, it)| Some((it.next(most)?, at, it))).max_by_key(|it| it.0.0);
            state.is_waiting = best.is_some();
            let Some((((kind, _), step), batch, queue)) = best else { break };
            if kind == Kind::Transfer {
                self.start(state, batch, step, 0);
                continue;
            }
            // Nothing overtakes the most urgent step, or smaller ones could keep it waiting to the end.
            let (is_alone, bytes) = (queue.runs_alone(step), queue.cost(step).bytes);
            is_held_back = state.busy > 0 && (state.is_exclusive || is_alone);
            let bytes = if is_alone { ALL_MEMORY } else { bytes };
            state.admission.hold(wanted(state, usize::from(!is_held_back)).max(state.admission.tokens()));
            if is_held_back || self.free_tokens(state) == 0 {
                break;
            }
            is_held_back = !state.admission.reserve(bytes);
            if is_held_back {
                break;
            }
            self.start(state, batch, step, bytes);
        }
        let wanted = wanted(state, if is_held_back { 0 } else { startable(state) });
        state.admission.hold(wanted);
        self.changed.notify_all();
    }

    fn start(self: &Arc<Self>, state: &mut State<A>, batch: usize, step: usize, bytes: u64) {
        let Some(Batch { queue, runner }) = &mut state.batches[batch] else { return };
        let (Some(action), runner) = (queue.start(step), Arc::clone(runner)) else { return };
        let (cost, is_alone) = (queue.cost(step), queue.runs_alone(step));
        let (tokens, transfers) = if cost.kind == Kind::Transfer { (0, 1) } else { (1, 0) };
        let mut slot = Slot { shared: Arc::clone(self), batch, step, tokens, cost, is_alone };
        let work = move || {
            // A panic must not leave the batch waiting for ever.
            let result = catch_unwind(AssertUnwindSafe(|| runner.run(action, &mut slot))).unwrap_or(Ended::Failed);
            drop(runner);
            let mut state = lock(&slot.shared.state);
            state.busy -= slot.tokens;
            state.transfers -= transfers;
            state.admission.release(bytes);
            state.is_exclusive &= !is_alone;
            if let Some(batch) = &mut state.batches[batch] {
                batch.queue.finish(step, result);
            }
            slot.shared.dispatch(&mut state);
        };
        match std::thread::Builder::new().spawn(work) {
            Ok(_) => {
                state.busy += tokens;
                state.transfers += transfers;
                state.is_exclusive |= is_alone;
            }
            Err(_) => {
                queue.finish(step, Ended::Failed);
                state.admission.release(bytes);
            }
        }
    }
}

struct Slot<A> {
    shared: Arc<Shared<A>>,
    batch: usize,
    step: usize,
    tokens: usize,
    cost: Cost,
    is_alone: bool,
}

impl<A: Send + 'static> Allowance for Slot<A> {
    fn is_last_try(&self) -> bool {
        self.is_alone
    }

    fn threads(&mut self, most: usize) -> usize {
        let (shared, deadline) = (&self.shared, Instant::now() + PATIENCE);
        let mut state = lock(&shared.state);
        if let Some(batch) = &mut state.batches[self.batch] {
            batch.queue.has_threads(self.step);
        }
        // A token is kept to the step's end, so the long steps that are yet to come must be left their share.
        let coming: u64 = state.batches.iter().flatten().map(|batch| batch.queue.work_to_come()).sum();
        let (idle, own) =
            ((shared.limit - state.busy).saturating_sub(state.spares_wanted) as u64, self.cost.millis.max(1));
        let share = if self.is_alone { 0 } else { (idle * own).div_ceil(own + coming) as usize };
        let wanted = most.saturating_sub(self.tokens).min(share);
        state.spares_wanted += wanted;
        shared.dispatch(&mut state);
        while let Some(left) = deadline.checked_duration_since(Instant::now()) {
            if shared.free_tokens(&state) >= wanted {
                break;
            }
            state = shared.changed.wait_timeout(state, left).unwrap_or_else(PoisonError::into_inner).0;
        }
        // `dispatch` leaves a token free only if no step can start.
        let taken = shared.free_tokens(&state).min(wanted);
        self.tokens += taken;
        state.busy += taken;
        state.spares_wanted -= wanted;
        shared.dispatch(&mut state);
        self.tokens
    }
}
