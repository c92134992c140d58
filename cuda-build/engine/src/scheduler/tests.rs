//! The scheduler on made-up graphs, whose actions are numbers.

use std::sync::Barrier;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use jobserver::Client;
use proptest::prelude::*;

use super::*;

struct Closure<F>(F);

impl<F: Fn(usize, &mut dyn Allowance) -> Ended<usize> + Send + Sync> Runner<usize> for Closure<F> {
    fn run(&self, action: usize, threads: &mut dyn Allowance) -> Ended<usize> {
        self.0(action, threads)
    }
}

/// Each step is its action, its cost and the indices of those that it waits for.
fn graph(steps: &[(usize, Cost, &[usize])]) -> Graph<usize> {
    let mut graph = Graph::new();
    steps.iter().for_each(|&(action, cost, after)| _ = graph.push(action, cost, after));
    graph
}

fn independent(count: usize) -> Graph<usize> {
    graph(&(0..count).map(|action| (action, long(1), &[][..])).collect::<Vec<_>>())
}

fn long(millis: u64) -> Cost {
    Cost::long(millis, 0)
}

fn with_jobserver(jobs: usize, client: Client) -> Limits {
    Limits { jobserver: Some(client), ..Limits::jobs(jobs) }
}

fn done() -> Ended<usize> {
    Ended::Done(Graph::new())
}

/// Runs `graph`, and returns its actions in the order that they ended.
fn order(
    scheduler: &Scheduler<usize>,
    graph: Graph<usize>,
    step: impl Fn(usize, &mut dyn Allowance) -> Ended<usize> + Send + Sync + 'static,
) -> Vec<usize> {
    let ended = Arc::new(Mutex::new(Vec::new()));
    let log = Arc::clone(&ended);
    let run = move |action, threads: &mut dyn Allowance| {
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
        graph(&[(0, long(5), &[]), (1, long(1), &[]), (2, long(9), &[1]), (3, Cost::short(0), &[]), (4, long(7), &[])]);
    assert_eq!(order(&Scheduler::new(Limits::jobs(1), || None), steps, |_, _| done()), [3, 1, 2, 4, 0]);
}

#[test]
fn a_step_is_done_when_the_graph_that_it_gave_is() {
    let steps = graph(&[(0, Cost::short(0), &[]), (1, long(100), &[0]), (2, long(50), &[])]);
    let expand = |action, _: &mut dyn Allowance| match action {
        0 => Ended::Done(graph(&[(10, long(1), &[]), (11, long(1), &[0])])),
        11 => Ended::Done(graph(&[(20, long(1), &[])])),
        _ => done(),
    };
    assert_eq!(order(&Scheduler::new(Limits::jobs(1), || None), steps, expand), [0, 10, 11, 20, 1, 2]);
}

#[test]
fn a_failure_cancels_its_dependents_and_waits_for_what_runs() {
    let steps = graph(&[(0, long(9), &[]), (1, long(9), &[]), (2, long(1), &[0]), (3, long(1), &[2])]);
    let (scheduler, both_run) = (Scheduler::new(Limits::jobs(2), || None), Barrier::new(2));
    let step = move |action, _: &mut dyn Allowance| {
        both_run.wait();
        std::thread::sleep(Duration::from_millis(50 * action as u64));
        if action == 0 { Ended::Failed } else { done() }
    };
    let mut ended = order(&scheduler, steps, step);
    ended.sort();
    assert_eq!(ended, [0, 1]);
    assert_eq!(order(&scheduler, independent(1), |_, _| done()), [0], "the next batch is not affected");
}

#[test]
fn a_limit_of_no_jobs_runs_one() {
    assert_eq!(order(&Scheduler::new(Limits::jobs(0), || None), independent(1), |_, _| done()), [0]);
}

#[test]
fn a_panic_is_a_failure() {
    let steps = graph(&[(0, long(1), &[]), (1, long(1), &[0])]);
    let step = |action, _: &mut dyn Allowance| if action == 0 { panic!("on purpose") } else { done() };
    assert_eq!(order(&Scheduler::new(Limits::jobs(2), || None), steps, step), [0; 0]);
}

#[test]
fn the_batches_of_two_threads_overlap_and_fail_apart() {
    let (scheduler, both_run) =
        (Scheduler::new(with_jobserver(2, Client::new(1).unwrap()), || None), Arc::new(Barrier::new(2)));
    let batch = |fails: bool| {
        let both_run = Arc::clone(&both_run);
        order(&scheduler, graph(&[(0, long(1), &[]), (1, long(1), &[0])]), move |action, _| {
            if action == 0 {
                both_run.wait();
            }
            if fails { Ended::Failed } else { done() }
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
        let scheduler = Scheduler::new(with_jobserver(limit, client.clone()), || None);
        let (running, most, full) = (AtomicUsize::new(0), Arc::new(AtomicUsize::new(0)), Barrier::new(expected));
        let seen = Arc::clone(&most);
        order(&scheduler, independent(12), move |_, _| {
            seen.fetch_max(running.fetch_add(1, SeqCst) + 1, SeqCst);
            full.wait();
            std::thread::sleep(Duration::from_millis(5));
            running.fetch_sub(1, SeqCst);
            done()
        });
        assert_eq!((most.load(SeqCst), lock(&scheduler.0.state).admission.tokens()), (expected, 0));
        drop(scheduler);
        assert_eq!(client.available().unwrap(), tokens);
    }
}

#[test]
fn a_steps_threads_are_the_jobservers_tokens_and_go_back() {
    let (client, got) = (Client::new(2).unwrap(), Arc::new(AtomicUsize::new(0)));
    let (scheduler, seen) = (Scheduler::new(with_jobserver(8, client.clone()), || None), Arc::clone(&got));
    order(&scheduler, independent(1), move |_, allowance| {
        // On a busy machine a token can come later than one call waits.
        seen.store((0..200).map(|_| allowance.threads(16)).find(|&threads| threads >= 3).unwrap_or(0), SeqCst);
        done()
    });
    drop(scheduler);
    assert_eq!((got.load(SeqCst), client.available().unwrap()), (3, 2));
}

#[test]
fn a_step_gets_only_the_threads_that_no_step_wants() {
    let threads_of_first = |others: usize| {
        let (got, all_run) = (Arc::new(AtomicUsize::new(0)), Barrier::new((1 + others).min(4)));
        let (seen, started) = (Arc::clone(&got), AtomicUsize::new(0));
        let mut steps = independent(1 + others);
        steps.steps[0].cost = long(1000);
        order(&Scheduler::new(Limits::jobs(4), || None), steps, move |action, threads| {
            if action == 0 {
                seen.store(threads.threads(16), SeqCst);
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
fn threads_are_left_for_a_longer_step_that_is_yet_to_come() {
    let steps = graph(&[(0, long(1000), &[]), (1, long(1), &[]), (2, long(5999), &[1])]);
    let (got, both_run) = (Arc::new(AtomicUsize::new(0)), Barrier::new(2));
    let seen = Arc::clone(&got);
    order(&Scheduler::new(Limits::jobs(16), || None), steps, move |action, allowance| {
        if action == 0 {
            seen.store(allowance.threads(16), SeqCst);
        }
        if action < 2 {
            both_run.wait();
        }
        done()
    });
    assert_eq!(got.load(SeqCst), 1 + 14 / 7);
}

/// The most steps that ran beside each run of each action, itself included.
fn crowds(graph: Graph<usize>, result: fn(usize, bool) -> Ended<usize>) -> Vec<(usize, usize)> {
    let (running, seen) = (AtomicUsize::new(0), Arc::new(Mutex::new(Vec::new())));
    let log = Arc::clone(&seen);
    order(&Scheduler::new(Limits::jobs(4), || Some(1000)), graph, move |action, allowance| {
        let before = running.fetch_add(1, SeqCst) + 1;
        std::thread::sleep(Duration::from_millis(10));
        lock(&log).push((action, before.max(running.fetch_sub(1, SeqCst))));
        result(action, allowance.is_last_try())
    });
    lock(&seen).clone()
}

#[test]
fn steps_wait_for_memory_and_one_that_can_never_fit_runs_alone() {
    let sizes = [400, 400, 400, 400, 400, 5000].into_iter().enumerate();
    let steps = graph(&sizes.map(|(action, bytes)| (action, Cost::long(1, bytes), &[][..])).collect::<Vec<_>>());
    let crowds = crowds(steps, |_, _| done());
    assert!(crowds.len() == 6 && crowds.contains(&(5, 1)) && crowds.iter().all(|run| run.1 <= 2), "{crowds:?}");
}

#[test]
#[cfg(unix)]
fn the_processes_of_a_script_share_its_token_its_limit_and_its_memory() {
    for (jobs, tokens, bytes, expected) in [(8, 1, 0, 2), (3, 8, 0, 3), (8, 8, 400, 2), (8, 8, 5000, 1)] {
        let (folder, client) = (tempfile::tempdir().unwrap(), Client::new(tokens).unwrap());
        let counts = Arc::new((AtomicUsize::new(0), AtomicUsize::new(0), Barrier::new(expected)));
        let process = || {
            let folder = Some(folder.path().to_owned());
            let limits = Limits { has_token: false, folder, ..with_jobserver(jobs, client.clone()) };
            let counts = Arc::clone(&counts);
            order(&Scheduler::new(limits, || Some(1000)), graph(&[(0, Cost::long(1, bytes), &[])]), move |_, _| {
                counts.1.fetch_max(counts.0.fetch_add(1, SeqCst) + 1, SeqCst);
                counts.2.wait();
                std::thread::sleep(Duration::from_millis(40));
                counts.0.fetch_sub(1, SeqCst);
                done()
            })
        };
        std::thread::scope(|scope| (0..6).for_each(|_| _ = scope.spawn(process)));
        assert_eq!((counts.1.load(SeqCst), client.available().unwrap()), (expected, tokens));
    }
}

#[test]
fn a_step_that_ran_out_of_memory_gets_one_more_try_alone() {
    let tries = |result| crowds(independent(12), result).into_iter().filter(|run| run.0 == 0).collect::<Vec<_>>();
    let once = tries(|action, is_last| if action == 0 && !is_last { Ended::OutOfMemory(action) } else { done() });
    let always = tries(|action, _| if action == 0 { Ended::OutOfMemory(action) } else { done() });
    assert_eq!((&once[1..], &always[1..]), (&[(0, 1)][..], &[(0, 1)][..]));
}

#[test]
fn only_so_many_top_level_steps_are_open() {
    let mut queue =
        Queue::new(graph(&[(0, Cost::short(0), &[]), (1, Cost::short(0), &[]), (2, Cost::short(0), &[])]), 2);
    let mut started = Vec::new();
    while let Some((_, id)) = queue.next(Kind::Transfer) {
        let action = queue.start(id).unwrap();
        started.push(action);
        queue.finish(id, if action < 10 { Ended::Done(graph(&[(action + 10, long(1), &[])])) } else { done() });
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
            graph.push(at, long(*cost), &after.iter().filter_map(|pick| pick.checked_rem(at)).collect::<Vec<_>>());
        }
        let ended = order(&Scheduler::new(Limits::jobs(limit), || None), graph.clone(), |_, _| done());
        let place = |action| ended.iter().position(|&other| other == action).unwrap();
        prop_assert_eq!(ended.len(), steps.len());
        for step in &graph.steps {
            prop_assert!(step.after.iter().all(|&earlier| place(earlier) < place(step.action)));
        }
    }
}

#[test]
fn transfers_run_side_by_side_and_leave_the_token_to_others() {
    let mut steps = independent(1);
    (1..=MOST_TRANSFERS).for_each(|action| _ = steps.push(action, Cost::transfer(0), &[]));
    let (running, deadline) = (AtomicUsize::new(0), Instant::now() + Duration::from_secs(20));
    let step = move |_, _: &mut dyn Allowance| {
        running.fetch_add(1, SeqCst);
        while running.load(SeqCst) <= MOST_TRANSFERS && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(1));
        }
        if running.load(SeqCst) > MOST_TRANSFERS { done() } else { Ended::Failed }
    };
    assert_eq!(order(&Scheduler::new(Limits::jobs(1), || None), steps, step).len(), MOST_TRANSFERS + 1);
}
