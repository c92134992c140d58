//! The state of one batch's steps, and which to start next. It starts no thread and no program.

use super::Ended;
use crate::graph::{Cost, Graph, Kind};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    /// For this many steps.
    Waiting(usize),
    Ready,
    Running,
    /// It has run, and this many steps of the graph that it gave are not done.
    Expanded(usize),
    Done,
}

struct Node<A> {
    /// `None` once it has started, so that what it holds is freed when it ends.
    action: Option<A>,
    cost: Cost,
    /// Milliseconds of the longest chain that waits for it.
    chain_after: u64,
    state: State,
    dependents: Vec<usize>,
    parent: Option<usize>,
    /// Whether it ran out of memory, and is to run once more with nothing beside it.
    runs_alone: bool,
}

/// Higher goes first: by kind, and then the step at the head of the longest chain.
pub(super) type Priority = (Kind, u64);

pub(super) struct Queue<A> {
    nodes: Vec<Node<A>>,
    ready: Vec<usize>,
    running: usize,
    /// Top-level steps that have started and are not done. Each holds files on disk, so their number is limited.
    open: usize,
    most_open: usize,
    is_cancelled: bool,
}

impl<A> Queue<A> {
    pub(super) fn new(graph: Graph<A>, most_open: usize) -> Self {
        let mut queue =
            Self { nodes: Vec::new(), ready: Vec::new(), running: 0, open: 0, most_open, is_cancelled: false };
        queue.insert(graph, None);
        queue
    }

    fn insert(&mut self, graph: Graph<A>, parent: Option<usize>) {
        let (first, chains) = (self.nodes.len(), graph.longest_chains_after());
        let after_parent = parent.map_or(0, |parent| self.nodes[parent].chain_after);
        for (at, step) in graph.steps.into_iter().enumerate() {
            for &earlier in &step.after {
                self.nodes[first + earlier].dependents.push(first + at);
            }
            let state = if step.after.is_empty() { State::Ready } else { State::Waiting(step.after.len()) };
            if state == State::Ready {
                self.ready.push(first + at);
            }
            let chain_after = chains[at] + after_parent;
            let (action, cost) = (Some(step.action), step.cost);
            self.nodes.push(Node {
                action,
                cost,
                chain_after,
                state,
                dependents: Vec::new(),
                parent,
                runs_alone: false,
            });
        }
    }

    fn may_start(&self, id: usize) -> bool {
        !self.is_cancelled
            && (self.nodes[id].parent.is_some() || self.nodes[id].runs_alone || self.open < self.most_open)
    }

    /// How many steps wait only for a token.
    pub(super) fn startable(&self) -> usize {
        self.ready.iter().filter(|&&id| self.may_start(id) && self.nodes[id].cost.kind != Kind::Transfer).count()
    }

    /// The most urgent step that can start, of a kind up to `most`. Of equals, the one that has been ready longest.
    pub(super) fn next(&self, most: Kind) -> Option<(Priority, usize)> {
        let mut best: Option<(Priority, usize)> = None;
        for &id in &self.ready {
            let node = &self.nodes[id];
            let priority = (node.cost.kind, node.cost.millis + node.chain_after);
            if node.cost.kind <= most && self.may_start(id) && best.is_none_or(|(best, _)| priority > best) {
                best = Some((priority, id));
            }
        }
        best
    }

    pub(super) fn cost(&self, id: usize) -> Cost {
        self.nodes[id].cost
    }

    pub(super) fn runs_alone(&self, id: usize) -> bool {
        self.nodes[id].runs_alone
    }

    /// Notes that a running step has taken its threads, and needs none kept for it.
    pub(super) fn has_threads(&mut self, id: usize) {
        self.nodes[id].cost.millis = 0;
    }

    /// The milliseconds of work, in the running steps and after them, that has not got its threads yet.
    pub(super) fn work_to_come(&self) -> u64 {
        let running = self.nodes.iter().filter(|node| node.state == State::Running);
        running.fold(0, |sum, node| sum + node.cost.millis + node.chain_after)
    }

    pub(super) fn start(&mut self, id: usize) -> Option<A> {
        self.ready.retain(|&other| other != id);
        self.running += 1;
        self.open += usize::from(self.nodes[id].parent.is_none() && !self.nodes[id].runs_alone);
        self.nodes[id].state = State::Running;
        self.nodes[id].action.take()
    }

    pub(super) fn finish(&mut self, id: usize, result: Ended<A>) {
        self.running -= 1;
        match result {
            Ended::OutOfMemory(action) if !self.nodes[id].runs_alone => {
                self.nodes[id].action = Some(action);
                (self.nodes[id].runs_alone, self.nodes[id].state) = (true, State::Ready);
                self.ready.push(id);
            }
            Ended::Failed | Ended::OutOfMemory(_) => self.cancel(),
            Ended::Done(graph) if graph.steps.is_empty() => self.complete(id),
            Ended::Done(graph) => {
                self.nodes[id].state = State::Expanded(graph.steps.len());
                self.insert(graph, Some(id));
            }
        }
    }

    fn complete(&mut self, id: usize) {
        self.nodes[id].state = State::Done;
        for dependent in std::mem::take(&mut self.nodes[id].dependents) {
            self.nodes[dependent].state = match self.nodes[dependent].state {
                State::Waiting(count) if count > 1 => State::Waiting(count - 1),
                _ => {
                    self.ready.push(dependent);
                    State::Ready
                }
            };
        }
        match self.nodes[id].parent {
            None => self.open -= 1,
            Some(parent) => match self.nodes[parent].state {
                State::Expanded(count) if count > 1 => self.nodes[parent].state = State::Expanded(count - 1),
                _ => self.complete(parent),
            },
        }
    }

    /// Nothing more starts. The steps that are running end by themselves.
    pub(super) fn cancel(&mut self) {
        self.is_cancelled = true;
    }

    pub(super) fn is_over(&self) -> bool {
        self.running == 0 && (self.is_cancelled || self.ready.is_empty())
    }
}
