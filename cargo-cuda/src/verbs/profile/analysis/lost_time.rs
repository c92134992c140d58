//! Ways of driving a GPU that waste its time. Each is reported only if it costs enough to matter.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};

use super::spans::Spans;
use super::startup;
use super::timing::{median, percent, total};
use crate::verbs::profile::tools::nsys::{NameId, Origin, Phase, SLOW_LOAD_NS, Span, Task, Trace, Transfer, Work};

/// A kernel this short takes about as long to launch as to run.
pub const TINY_KERNEL_NS: u64 = 10_000;
const MANY_TINY_LAUNCHES: usize = 100;
const LONG_GAP_NS: u64 = 1_000_000;
const GAPS_SHOWN: usize = 3;
const MANY_SYNCHRONISED_LAUNCHES: u64 = 10;
const LARGE_COPY_BYTES: u64 = 64 << 10;
const MOSTLY_COPIES_PERCENT: f64 = 80.0;
/// A cause is reported only if it costs this much of the timeline.
const NOTICEABLE_PERCENT: f64 = 2.0;
/// Every program has a few gaps, so they must cost more.
const NOTICEABLE_GAPS_PERCENT: f64 = 10.0;

#[derive(Debug)]
pub struct LostTime {
    pub device: u32,
    /// The most that fixing it could save.
    pub cost_ns: u64,
    pub kind: Cause,
}

#[derive(Debug)]
pub enum Cause {
    LongGaps {
        count: usize,
        longest: Vec<Gap>,
    },
    /// The GPU idled while a context was created.
    ContextCreation,
    /// The GPU idled while modules were loaded.
    ModuleLoading,
    /// The driver made machine code from PTX, whether the GPU waited or not. `symbol` is the kernel that ran next.
    PtxCompilation {
        evidence: Evidence,
        symbol: Option<String>,
        /// Known only where the program is at hand.
        origin: Option<PtxOrigin>,
    },
    /// `symbol` is the kernel with the most such launches.
    TinyLaunches {
        launches: usize,
        median_ns: f64,
        symbol: String,
    },
    SyncAfterLaunch {
        launches: u64,
        symbol: String,
    },
    PageableCopies {
        copies: usize,
        bytes: u64,
    },
    NoOverlap {
        copy_ns: u64,
        compute_ns: u64,
    },
    /// The kernels could hide little of the copies' time.
    MostlyCopies {
        copy_ns: u64,
        compute_ns: u64,
        copies: Copies,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PtxOrigin {
    Fatbin,
    /// The program embeds the PTX by itself, so no list of architectures adds machine code to it.
    Text,
    Nvrtc,
}

/// The copies that take the most time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Copies {
    Small,
    OverTheBus,
    OnTheGpu,
}

/// How it is known that PTX was compiled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Evidence {
    Compiled,
    /// The driver kept the result of an earlier run.
    Cached,
    /// The trace lacks the driver's events, and a load took as long as compiling does.
    SlowLoad,
}

#[derive(Debug)]
pub struct Gap {
    pub start_ns: u64,
    /// Without any start-up in it.
    pub idle_ns: u64,
    /// The API call and the innermost NVTX range that the host spent most of the gap in.
    pub call: Option<String>,
    pub range: Option<String>,
}

/// `work` and `busy` are one device's.
pub fn find(trace: &Trace, device: u32, work: &[&Work], busy: &Spans, windows: &Spans) -> Vec<LostTime> {
    let overhead = trace.overhead.iter().copied().collect();
    let processes: HashSet<u32> = work.iter().map(|work| work.origin.process).collect();
    let events = trace.startup.iter().filter(|event| processes.contains(&event.thread.process));
    let mut phases = startup::phases(events, &overhead);
    if let Some(loads) = phases.get_mut(&Phase::ModuleLoading).filter(|_| !trace.has_driver_events) {
        let slow: Spans = loads.iter().filter(|load| load.ns() >= SLOW_LOAD_NS).collect();
        *loads = loads.difference(&slow);
        phases.insert(Phase::PtxCompilation, slow);
    }
    let explained = phases.values().fold(overhead, |all, phase| all.union(phase));
    let view = DeviceTrace { trace, work, busy, windows, phases, explained };
    let found = [
        (view.idle_during(Phase::ContextCreation).map(|ns| (Cause::ContextCreation, ns)), NOTICEABLE_GAPS_PERCENT),
        (view.idle_during(Phase::ModuleLoading).map(|ns| (Cause::ModuleLoading, ns)), NOTICEABLE_GAPS_PERCENT),
        (view.ptx_compilation(), 0.0),
        (view.long_gaps(), NOTICEABLE_GAPS_PERCENT),
        (view.tiny_launches(), NOTICEABLE_PERCENT),
        (view.sync_after_launch(), NOTICEABLE_PERCENT),
        (view.pageable_copies(), NOTICEABLE_PERCENT),
        (view.no_overlap(), NOTICEABLE_PERCENT),
        (view.mostly_copies(), NOTICEABLE_PERCENT),
    ];
    let noticeable = |(found, least): (Option<_>, f64)| {
        let (kind, cost_ns) = found?;
        (percent(cost_ns, windows.ns()) >= least).then_some(LostTime { device, cost_ns, kind })
    };
    found.into_iter().filter_map(noticeable).collect()
}

struct DeviceTrace<'a> {
    trace: &'a Trace,
    work: &'a [&'a Work],
    busy: &'a Spans,
    windows: &'a Spans,
    /// The start-up of the processes that use this device.
    phases: BTreeMap<Phase, Spans>,
    /// That, and the profiler's own overhead.
    explained: Spans,
}

impl DeviceTrace<'_> {
    /// The part of a gap that is neither start-up nor the profiler's own overhead.
    fn idle_ns(&self, gap: Span) -> u64 {
        self.windows.overlap(gap).saturating_sub(self.explained.overlap(gap))
    }

    /// The idle time just before some work, unless it is a long gap, which has another cause.
    fn wait_before(&self, work: &Work) -> u64 {
        let idle = self.busy.gap_before(work.span.start).map_or(0, |gap| self.idle_ns(gap));
        if idle < LONG_GAP_NS { idle } else { 0 }
    }

    fn long_gaps(&self) -> Option<(Cause, u64)> {
        let gaps = self.busy.gaps().filter(|gap| gap.ns() >= LONG_GAP_NS);
        let mut gaps: Vec<_> = gaps.filter(|&gap| self.idle_ns(gap) >= LONG_GAP_NS).collect();
        gaps.sort_by_cached_key(|&gap| Reverse(self.idle_ns(gap)));
        let longest = gaps.iter().take(GAPS_SHOWN).map(|&span| self.explain(span)).collect();
        let cost = total(gaps.iter().map(|&gap| self.idle_ns(gap)));
        (!gaps.is_empty()).then_some((Cause::LongGaps { count: gaps.len(), longest }, cost))
    }

    fn idle_during(&self, phase: Phase) -> Option<u64> {
        let idle = self.phases.get(&phase)?.difference(self.busy);
        Some(total(idle.iter().map(|span| self.windows.overlap(span)))).filter(|&ns| ns >= LONG_GAP_NS)
    }

    fn ptx_compilation(&self) -> Option<(Cause, u64)> {
        let seen = |phase, evidence| Some((evidence, self.phases.get(&phase)?));
        let compiled = if self.trace.has_driver_events { Evidence::Compiled } else { Evidence::SlowLoad };
        let (evidence, spans) =
            seen(Phase::PtxCompilation, compiled).or(seen(Phase::PtxCacheLoad, Evidence::Cached))?;
        let longest = spans.iter().max_by_key(|span| span.ns())?;
        let symbol = self.work.iter().find_map(|work| match work.task {
            Task::Kernel { symbol, .. } if work.span.start >= longest.end => Some(self.trace.name(symbol).to_owned()),
            _ => None,
        });
        Some((Cause::PtxCompilation { evidence, symbol, origin: None }, spans.ns()))
    }

    fn explain(&self, span: Span) -> Gap {
        let rest = Spans::from_iter([span]).difference(&self.explained);
        let mut in_call: BTreeMap<NameId, u64> = BTreeMap::new();
        for call in self.trace.calls.iter().filter(|call| rest.overlap(call.span) > 0) {
            let ns = in_call.entry(call.name).or_default();
            *ns = ns.saturating_add(rest.overlap(call.span));
        }
        let most = |ns: u64| ns > rest.ns() / 2;
        let call = in_call.into_iter().filter(|&(_, ns)| most(ns)).max_by_key(|&(_, ns)| ns);
        let ranges = self.trace.ranges.iter().filter(|range| most(rest.overlap(range.span)));
        let range = ranges.min_by_key(|range| range.span.ns());
        Gap {
            start_ns: span.start,
            idle_ns: rest.ns(),
            call: call.map(|(name, _)| self.trace.name(name).to_owned()),
            range: range.map(|range| self.trace.name(range.name).to_owned()),
        }
    }

    fn tiny_launches(&self) -> Option<(Cause, u64)> {
        let (mut durations, mut counts, mut cost) = (Vec::new(), BTreeMap::new(), 0);
        for work in self.work.iter().filter(|work| work.span.ns() < TINY_KERNEL_NS) {
            // The advice is to use a graph, so kernels that are already in one do not count.
            if let Task::Kernel { symbol, in_graph: false, .. } = work.task {
                durations.push(work.span.ns());
                *counts.entry(symbol).or_insert(0) += 1;
                cost += self.wait_before(work);
            }
        }
        let symbol = self.commonest(counts).filter(|_| durations.len() >= MANY_TINY_LAUNCHES)?;
        let (launches, median_ns) = (durations.len(), median(&mut durations));
        Some((Cause::TinyLaunches { launches, median_ns, symbol }, cost))
    }

    fn sync_after_launch(&self) -> Option<(Cause, u64)> {
        #[derive(Default)]
        struct Seen {
            launches: u64,
            waited_for: u64,
            idle_ns: u64,
        }
        let waited_for = self.launches_waited_for();
        let mut kernels: BTreeMap<NameId, Seen> = BTreeMap::new();
        for (at, work) in self.work.iter().enumerate() {
            if let Task::Kernel { symbol, in_graph: false, .. } = work.task {
                let seen = kernels.entry(symbol).or_default();
                seen.launches += 1;
                if waited_for.binary_search(&work.origin).is_ok() {
                    seen.waited_for += 1;
                    seen.idle_ns += self.work.get(at + 1).map_or(0, |next| self.wait_before(next));
                }
            }
        }
        kernels.retain(|_, seen| percent(seen.waited_for, seen.launches) >= 90.0);
        let launches = total(kernels.values().map(|seen| seen.waited_for));
        let cost = total(kernels.values().map(|seen| seen.idle_ns));
        let symbol = self.commonest(kernels.iter().map(|(&name, seen)| (name, seen.waited_for)))?;
        (launches >= MANY_SYNCHRONISED_LAUNCHES).then_some((Cause::SyncAfterLaunch { launches, symbol }, cost))
    }

    /// The launches after which their thread synchronised before it launched again, in order.
    fn launches_waited_for(&self) -> Vec<Origin> {
        let calls_with = |word| -> Vec<bool> {
            let is_call = |name: &String| name.starts_with("cu") && name.contains(word);
            self.trace.names.iter().map(is_call).collect()
        };
        let (launches, waits) = (calls_with("Launch"), calls_with("Synchronize"));
        let (mut latest, mut waited_for) = (HashMap::new(), Vec::new());
        for call in &self.trace.calls {
            if launches[call.name.0 as usize] {
                latest.insert(call.thread, call.origin());
            } else if waits[call.name.0 as usize] {
                waited_for.extend(latest.remove(&call.thread));
            }
        }
        waited_for.sort_unstable();
        waited_for
    }

    fn pageable_copies(&self) -> Option<(Cause, u64)> {
        // Pinning memory for a small copy costs more than it saves.
        let large = self.work.iter().filter(|work| work.crosses_bus()).filter_map(|work| match work.task {
            Task::Transfer { kind: Transfer::Copy { pageable: true, .. }, bytes } if bytes >= LARGE_COPY_BYTES => {
                Some((bytes, work))
            }
            _ => None,
        });
        let (copies, bytes) = (large.clone().count(), total(large.clone().map(|(bytes, _)| bytes)));
        let cost = total(large.map(|(_, work)| work.span.ns()));
        (copies > 0).then_some((Cause::PageableCopies { copies, bytes }, cost))
    }

    fn mostly_copies(&self) -> Option<(Cause, u64)> {
        let mut kinds = BTreeMap::<Copies, Vec<Span>>::new();
        for work in self.work {
            let Task::Transfer { kind: Transfer::Copy { .. }, bytes } = work.task else { continue };
            let large = if work.crosses_bus() { Copies::OverTheBus } else { Copies::OnTheGpu };
            kinds.entry(if bytes < LARGE_COPY_BYTES { Copies::Small } else { large }).or_default().push(work.span);
        }
        let copy_ns = Spans::from_iter(kinds.values().flatten().copied()).ns();
        let compute_ns = Spans::from_iter(self.work.iter().filter(|work| work.computes()).map(|work| work.span)).ns();
        let (copies, _) = kinds.into_iter().max_by_key(|(_, spans)| total(spans.iter().map(|span| span.ns())))?;
        (percent(copy_ns, total([copy_ns, compute_ns])) >= MOSTLY_COPIES_PERCENT)
            .then_some((Cause::MostlyCopies { copy_ns, compute_ns, copies }, copy_ns.saturating_sub(compute_ns)))
    }

    fn no_overlap(&self) -> Option<(Cause, u64)> {
        let time_of = |wanted: fn(&Work) -> bool| -> Spans {
            self.work.iter().filter(|work| wanted(work)).map(|work| work.span).collect()
        };
        let (copying, computing) = (time_of(Work::crosses_bus), time_of(Work::computes));
        let both = total(copying.iter().map(|span| computing.overlap(span)));
        let (copy_ns, compute_ns) = (copying.ns(), computing.ns());
        let could_hide = copy_ns.min(compute_ns);
        (percent(both, could_hide) < 1.0).then_some((Cause::NoOverlap { copy_ns, compute_ns }, could_hide))
    }

    fn commonest(&self, counts: impl IntoIterator<Item = (NameId, u64)>) -> Option<String> {
        let (name, _) = counts.into_iter().max_by_key(|&(_, count)| count)?;
        Some(self.trace.name(name).to_owned())
    }
}
