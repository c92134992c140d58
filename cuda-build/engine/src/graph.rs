//! Work as plain data: steps, and what each waits for.

/// What a step does. Of two that can start, the later kind goes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Kind {
    Long,
    /// It may add long steps, which should be known when they are chosen among.
    Short,
    /// It waits for the remote store, and needs no job token.
    Transfer,
}

/// What a step is expected to take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Cost {
    pub(crate) kind: Kind,
    /// Unless the step is long, the time of the chain that it will add to the graph.
    pub(crate) millis: u64,
    pub(crate) bytes: u64,
}

impl Cost {
    pub(crate) fn short(millis: u64) -> Self {
        Self { kind: Kind::Short, millis, bytes: 0 }
    }

    pub(crate) fn transfer(millis: u64) -> Self {
        Self { kind: Kind::Transfer, millis, bytes: 0 }
    }

    pub(crate) fn long(millis: u64, bytes: u64) -> Self {
        Self { kind: Kind::Long, millis, bytes }
    }

    /// A small file takes cicc about 140 MB, and one that takes a minute about ten times as much.
    pub(crate) fn estimate(millis: u64) -> Self {
        Self::long(millis, 200_000_000 + 20_000 * millis.min(60_000))
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Step<A> {
    pub(crate) action: A,
    pub(crate) cost: Cost,
    /// Indices of earlier steps, so a graph has no cycle.
    pub(crate) after: Vec<usize>,
}

/// A step may give a further graph as its result. It counts as done when that graph is.
#[derive(Clone, Debug)]
pub(crate) struct Graph<A> {
    pub(crate) steps: Vec<Step<A>>,
}

impl<A> Graph<A> {
    pub(crate) fn new() -> Self {
        Self { steps: Vec::new() }
    }

    /// Returns the new step's index.
    pub(crate) fn push(&mut self, action: A, cost: Cost, after: &[usize]) -> usize {
        debug_assert!(after.iter().all(|&earlier| earlier < self.steps.len()));
        self.steps.push(Step { action, cost, after: after.to_vec() });
        self.steps.len() - 1
    }

    pub(crate) fn map<B>(self, mut change: impl FnMut(A) -> B) -> Graph<B> {
        let step = |Step { action, cost, after }| Step { action: change(action), cost, after };
        Graph { steps: self.steps.into_iter().map(step).collect() }
    }

    /// For each step, the milliseconds of the longest chain that waits for it.
    pub(crate) fn longest_chains_after(&self) -> Vec<u64> {
        let mut chains = vec![0; self.steps.len()];
        for at in (0..self.steps.len()).rev() {
            for &earlier in &self.steps[at].after {
                chains[earlier] = u64::max(chains[earlier], chains[at] + self.steps[at].cost.millis);
            }
        }
        chains
    }
}
