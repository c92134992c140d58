//! The scheduler on made-up graphs, whose actions are numbers.

use std::sync::Barrier;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use proptest::prelude::*;

use super::*;
use crate::graph::Cost::{self, Long, Short};

struct Closure<F>(F);

impl<F: Fn(usize, &mut dyn Threads) -> Option<Graph<usize>> + Send + Sync> Runner<usize> for Closure<F> {
    fn run(&self, action: usize, threads: &mut dyn Threads) -> Option<Graph<usize>> {
        self.0(action, threads)
    }
}

/// Each step is its action, its cost and the indices of those that it waits for.
fn graph(steps: &[(usize, Cost, &[usize])]) -> Graph<usize> {
    let mut graph = Graph::new();
    steps.iter().for_each(|&(action, cost, after)| _ = graph.add(action, cost, after));
    graph
}

fn independent(count: usize) -> Graph<usize> {
    graph(&(0..count).map(|action| (action, Long(1), &[][..])).collect::<Vec<_>>())
}

fn done() -> Option<Graph<usize>> {
    Some(Graph::new())
}

/// Runs `graph`, and returns its actions in the order that they ended.
fn order(
    scheduler: &Scheduler<usize>,
    graph: Graph<usize>,
    step: impl Fn(usize, &mut dyn Threads) -> Option<Graph<usize>> + Send + Sync + 'static,
) -> Vec<usize> {
    let ended = Arc::new(Mutex::new(Vec::new()));
    let log = Arc::clone(&ended);
    let run = move |action, threads: &mut dyn Threads| {
        let result = step(action, threads);
        lock(&log).push(action);
        result
    };
    scheduler.run(graph, Arc::new(Closure(run)));
    lock(&ended).clone()
}

#[test]
fn short_steps_go_first_and_then_the_longest_chain() {
    let steps =
        graph(&[(0, Long(5), &[]), (1, Long(1), &[]), (2, Long(9), &[1]), (3, Short(0), &[]), (4, Long(7), &[])]);
    assert_eq!(order(&Scheduler::new(1, None), steps, |_, _| done()), [3, 1, 2, 4, 0]);
}

#[test]
fn a_step_is_done_when_the_graph_that_it_gave_is() {
    let steps = graph(&[(0, Short(0), &[]), (1, Long(100), &[0]), (2, Long(50), &[])]);
    let expand = |action, _: &mut dyn Threads| match action {
        0 => Some(graph(&[(10, Long(1), &[]), (11, Long(1), &[0])])),
        11 => Some(graph(&[(20, Long(1), &[])])),
        _ => done(),
    };
    assert_eq!(order(&Scheduler::new(1, None), steps, expand), [0, 10, 11, 20, 1, 2]);
}

#[test]
fn a_failure_cancels_its_dependents_and_waits_for_what_runs() {
    let steps = graph(&[(0, Long(9), &[]), (1, Long(9), &[]), (2, Long(1), &[0]), (3, Long(1), &[2])]);
    let (scheduler, both_run) = (Scheduler::new(2, None), Barrier::new(2));
    let step = move |action, _: &mut dyn Threads| {
        both_run.wait();
        std::thread::sleep(Duration::from_millis(50 * action as u64));
        done().filter(|_| action != 0)
    };
    let mut ended = order(&scheduler, steps, step);
    ended.sort();
    assert_eq!(ended, [0, 1]);
    assert_eq!(order(&scheduler, independent(1), |_, _| done()), [0], "the next batch is not affected");
}

#[test]
fn a_panic_is_a_failure() {
    let steps = graph(&[(0, Long(1), &[]), (1, Long(1), &[0])]);
    let step = |action, _: &mut dyn Threads| if action == 0 { panic!("on purpose") } else { done() };
    assert_eq!(order(&Scheduler::new(2, None), steps, step), [0; 0]);
}

#[test]
fn the_batches_of_two_threads_overlap_and_fail_apart() {
    let (scheduler, both_run) = (Scheduler::new(2, Some(Client::new(1).unwrap())), Arc::new(Barrier::new(2)));
    let batch = |fails: bool| {
        let both_run = Arc::clone(&both_run);
        order(&scheduler, graph(&[(0, Long(1), &[]), (1, Long(1), &[0])]), move |action, _| {
            if action == 0 {
                both_run.wait();
            }
            done().filter(|_| !fails)
        })
    };
    std::thread::scope(|scope| {
        let failing = scope.spawn(|| batch(true));
        assert_eq!((batch(false), failing.join().unwrap()), (vec![0, 1], vec![0]));
    });
}

#[test]
fn the_jobserver_and_the_limit_both_hold_and_every_token_goes_back() {
    for (limit, tokens, expected) in [(8, 2, 3), (2, 5, 2), (4, 0, 1)] {
        let client = Client::new(tokens).unwrap();
        let scheduler = Scheduler::new(limit, Some(client.clone()));
        let (running, most, full) = (AtomicUsize::new(0), Arc::new(AtomicUsize::new(0)), Barrier::new(expected));
        let seen = Arc::clone(&most);
        order(&scheduler, independent(12), move |_, _| {
            seen.fetch_max(running.fetch_add(1, SeqCst) + 1, SeqCst);
            full.wait();
            std::thread::sleep(Duration::from_millis(5));
            running.fetch_sub(1, SeqCst);
            done()
        });
        assert_eq!((most.load(SeqCst), lock(&scheduler.0.state).held.len()), (expected, 0));
        drop(scheduler);
        assert_eq!(client.available().unwrap(), tokens);
    }
}

#[test]
fn a_step_gets_only_the_threads_that_no_step_wants() {
    let threads_of_first = |others: usize| {
        let (got, all_run) = (Arc::new(AtomicUsize::new(0)), Barrier::new((1 + others).min(4)));
        let (seen, started) = (Arc::clone(&got), AtomicUsize::new(0));
        order(&Scheduler::new(4, None), independent(1 + others), move |action, threads| {
            if action == 0 {
                seen.store(threads.up_to(16), SeqCst);
            }
            if action < 4 && started.fetch_add(1, SeqCst) < 4 {
                all_run.wait();
            }
            done()
        });
        got.load(SeqCst)
    };
    assert_eq!([0, 1, 6].map(threads_of_first), [4, 3, 1]);
}

#[test]
fn only_so_many_top_level_steps_are_open() {
    let mut queue = Queue::new(graph(&[(0, Short(0), &[]), (1, Short(0), &[]), (2, Short(0), &[])]), 2);
    let mut started = Vec::new();
    while let Some((_, id)) = queue.next() {
        let action = queue.start(id);
        started.push(action);
        queue.finish(id, if action < 10 { Some(graph(&[(action + 10, Long(1), &[])])) } else { done() });
    }
    assert_eq!((started, queue.is_over()), (vec![0, 1, 10, 2, 11, 12], true));
}

proptest! {
    #![proptest_config(crate::seeded::config())]

    #[test]
    fn every_step_runs_once_and_after_those_it_waits_for(
        steps in prop::collection::vec((0..20u64, prop::collection::vec(any::<usize>(), 0..3)), 1..20),
        limit in 1..5usize,
    ) {
        let mut graph = Graph::new();
        for (at, (cost, after)) in steps.iter().enumerate() {
            graph.add(at, Long(*cost), &after.iter().filter_map(|pick| pick.checked_rem(at)).collect::<Vec<_>>());
        }
        let ended = order(&Scheduler::new(limit, None), graph.clone(), |_, _| done());
        let place = |action| ended.iter().position(|&other| other == action).unwrap();
        prop_assert_eq!(ended.len(), steps.len());
        for step in &graph.steps {
            prop_assert!(step.after.iter().all(|&earlier| place(earlier) < place(step.action)));
        }
    }
}
