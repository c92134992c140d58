//! Running graphs under a job limit. The scheduler knows nothing of what a step does.
//!
//! Each running step has a thread and a token. The process owns one token, and gets the others from the jobserver.
//! A step also waits until its memory is free, unless nothing else runs.

pub(crate) mod memory;
mod queue;
#[cfg(test)]
mod tests;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use cuda_build_toolkit::sync::lock;
use jobserver::{Acquired, Client, HelperThread};
use queue::Queue;

use crate::graph::{Cost, Graph};

/// How long a step that could use further threads waits for the jobserver's answer.
const PATIENCE: Duration = Duration::from_millis(30);

/// Carries out the steps of one batch.
pub(crate) trait Runner<A>: Send + Sync {
    fn run(&self, action: A, allowance: &mut dyn Allowance) -> Ended<A>;
}

/// How a step ended.
pub(crate) enum Ended<A> {
    /// With the further work that it found.
    Done(Graph<A>),
    /// It is run once more, alone.
    OutOfMemory,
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
    free_memory: fn() -> Option<u64>,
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
    /// The memory that was free when nothing ran, and how much of it the running steps are expected to take.
    budget: Option<u64>,
    reserved: u64,
    /// Whether a step runs that must have nothing beside it.
    is_exclusive: bool,
    /// Tokens that running steps would like on top of their own.
    spares_wanted: usize,
    /// `None` if the limit alone decides.
    jobserver: Option<HelperThread>,
    held: Vec<Acquired>,
    requested: usize,
}

impl<A: Copy + Send + 'static> Scheduler<A> {
    pub(crate) fn new(limit: usize, jobserver: Option<Client>, free_memory: fn() -> Option<u64>) -> Self {
        let state = State {
            batches: Vec::new(),
            busy: 0,
            budget: None,
            reserved: 0,
            is_exclusive: false,
            spares_wanted: 0,
            jobserver: None,
            held: Vec::new(),
            requested: 0,
        };
        let shared =
            Arc::new(Shared { limit: limit.max(1), free_memory, state: Mutex::new(state), changed: Condvar::new() });
        let weak = Arc::downgrade(&shared);
        let receive = move |token: std::io::Result<Acquired>| {
            // After an error the request stays counted, so that it is not made again and again.
            if let (Ok(token), Some(shared)) = (token, weak.upgrade()) {
                let mut state = lock(&shared.state);
                state.requested -= 1;
                state.held.push(token);
                shared.dispatch(&mut state);
            }
        };
        lock(&shared.state).jobserver = jobserver.and_then(|client| client.into_helper_thread(receive).ok());
        Self(shared)
    }

    /// Runs `graph` beside the batches of other threads. Returns when it is done, or when a step has failed and
    /// those that were running have ended.
    pub(crate) fn run(&self, graph: Graph<A>, runner: Arc<dyn Runner<A>>) {
        let mut state = lock(&self.0.state);
        let batch = state.batches.len();
        state.batches.push(Some(Batch { queue: Queue::new(graph, usize::max(32, self.0.limit * 2 + 4)), runner }));
        self.0.dispatch(&mut state);
        while state.batches[batch].as_ref().is_some_and(|batch| !batch.queue.is_over()) {
            state = self.0.changed.wait(state).unwrap_or_else(PoisonError::into_inner);
        }
        state.batches[batch] = None;
    }

    /// Cancels every batch, and returns when no step runs.
    pub(crate) fn cancel_all(&self) {
        let mut state = lock(&self.0.state);
        state.batches.iter_mut().flatten().for_each(|batch| batch.queue.cancel());
        self.0.dispatch(&mut state);
        while state.busy > 0 {
            state = self.0.changed.wait(state).unwrap_or_else(PoisonError::into_inner);
        }
    }
}

impl<A> Drop for Scheduler<A> {
    fn drop(&mut self) {
        // Dropping the helper waits for its thread, which may be waiting for the lock.
        let helper = lock(&self.0.state).jobserver.take();
        drop(helper);
    }
}

impl<A: Copy + Send + 'static> Shared<A> {
    fn free_tokens(&self, state: &State<A>) -> usize {
        let owned = if state.jobserver.is_some() { self.limit.min(1 + state.held.len()) } else { self.limit };
        owned.saturating_sub(state.busy)
    }

    fn has_room(&self, state: &mut State<A>, batch: usize, step: usize) -> bool {
        let Some(Batch { queue, .. }) = &state.batches[batch] else { return false };
        let bytes = queue.cost(step).bytes;
        if state.busy > 0 && (state.is_exclusive || queue.runs_alone(step)) {
            return false;
        }
        // A step takes its memory bit by bit, so what is free now counts only the other processes for sure.
        let free = if bytes > 0 { (self.free_memory)() } else { None };
        if state.reserved == 0 {
            state.budget = free;
        }
        let fits = |room: Option<u64>, needed| room.is_none_or(|room| needed <= room);
        bytes == 0 || state.reserved == 0 || (fits(free, bytes) && fits(state.budget, state.reserved + bytes))
    }

    /// Starts what can start, asks for the tokens that are missing, and gives back those that nothing wants.
    fn dispatch(self: &Arc<Self>, state: &mut MutexGuard<'_, State<A>>) {
        let mut is_held_back = false;
        loop {
            let mut best = None;
            for (batch, entry) in state.batches.iter().enumerate() {
                match (entry.as_ref().and_then(|entry| entry.queue.next()), best) {
                    (Some((priority, _)), Some((most, _, _))) if priority <= most => {}
                    (Some((priority, step)), _) => best = Some((priority, batch, step)),
                    (None, _) => {}
                }
            }
            let Some((_, batch, step)) = best else { break };
            // Nothing overtakes the most urgent step, or smaller ones could keep it waiting to the end.
            is_held_back = !self.has_room(state, batch, step);
            if is_held_back || self.free_tokens(state) == 0 {
                break;
            }
            self.start(state, batch, step);
        }
        let startable: usize = state.batches.iter().flatten().map(|batch| batch.queue.startable()).sum();
        let wanted = self.limit.min(state.busy + state.spares_wanted + if is_held_back { 0 } else { startable });
        while let Some(helper) = state.jobserver.as_ref().filter(|_| 1 + state.held.len() + state.requested < wanted) {
            helper.request_token();
            state.requested += 1;
        }
        state.held.truncate(wanted.saturating_sub(1));
        self.changed.notify_all();
    }

    fn start(self: &Arc<Self>, state: &mut State<A>, batch: usize, step: usize) {
        let Some(Batch { queue, runner }) = &mut state.batches[batch] else { return };
        let (action, runner) = (queue.start(step), Arc::clone(runner));
        let (cost, is_alone) = (queue.cost(step), queue.runs_alone(step));
        let mut slot = Slot { shared: Arc::clone(self), batch, step, tokens: 1, cost, is_alone };
        let work = move || {
            // A panic must not leave the batch waiting for ever.
            let result = catch_unwind(AssertUnwindSafe(|| runner.run(action, &mut slot))).unwrap_or(Ended::Failed);
            drop(runner);
            let mut state = lock(&slot.shared.state);
            state.busy -= slot.tokens;
            state.reserved -= cost.bytes;
            state.is_exclusive = false;
            if let Some(batch) = &mut state.batches[batch] {
                batch.queue.finish(step, result);
            }
            slot.shared.dispatch(&mut state);
        };
        match std::thread::Builder::new().spawn(work) {
            Ok(_) => {
                (state.busy, state.reserved, state.is_exclusive) =
                    (state.busy + 1, state.reserved + cost.bytes, is_alone)
            }
            Err(_) => queue.finish(step, Ended::Failed),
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

impl<A: Copy + Send + 'static> Allowance for Slot<A> {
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
