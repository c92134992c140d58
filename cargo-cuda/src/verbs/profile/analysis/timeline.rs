//! The totals of a trace: kernels, copies, API calls, ranges, and how busy each GPU was.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use super::chart::Chart;
use super::lost_time::{self, LostTime};
use super::range_groups::RangeGroups;
use super::spans::Spans;
use super::startup;
use super::timing::{self, Durations, Timing, total};
use crate::verbs::profile::tools::launch::Shape;
use crate::verbs::profile::tools::nsys::{NameId, Phase, Span, Task, Trace, TracedGpu, Transfer, Work};

#[derive(Debug)]
pub struct Timeline {
    pub devices: Vec<Device>,
    /// Like the other lists, from the longest total time down.
    pub kernels: Vec<TracedKernel>,
    pub transfers: Vec<Transfers>,
    pub calls: Vec<Tally>,
    pub ranges: Vec<Tally>,
    /// The time of each phase, before the first work too.
    pub startup: Vec<(Phase, u64)>,
    pub lost_time: Vec<LostTime>,
    pub chart: Chart,
    /// Graphs that were traced as a whole, whose kernels are therefore not listed.
    pub opaque_graphs: usize,
    /// The whole trace, which is kept only if it is to be written out.
    pub events: Option<Trace>,
}

/// One GPU's time between the first work and the last, so that start-up does not count as idle.
#[derive(Debug)]
pub struct Device {
    pub number: u32,
    pub gpu: Option<TracedGpu>,
    pub busy_ns: u64,
    pub idle_ns: u64,
}

#[derive(Debug)]
pub struct TracedKernel {
    pub symbol: String,
    pub timing: Timing,
    /// From the shape that took the most time.
    pub shapes: Vec<Shape>,
    /// Which launch, counted from 1, was the first of that shape.
    pub first_heavy_launch: u64,
}

#[derive(Debug)]
pub struct Transfers {
    pub kind: Transfer,
    pub count: u64,
    pub bytes: u64,
    pub total_ns: u64,
}

impl Transfers {
    pub fn bytes_per_second(&self) -> f64 {
        self.bytes as f64 * 1e9 / self.total_ns.max(1) as f64
    }
}

/// All API calls, or all ranges, of one name.
#[derive(Debug, serde::Serialize)]
pub struct Tally {
    pub name: String,
    pub count: u64,
    #[serde(rename = "time_ns")]
    pub total_ns: u64,
    pub median_ns: f64,
}

impl Timeline {
    /// Idle time counts only within `windows`.
    pub fn of(trace: &Trace, windows: &Spans) -> Self {
        let mut by_device: BTreeMap<u32, Vec<&Work>> = BTreeMap::new();
        for work in &trace.work {
            by_device.entry(work.device).or_default().push(work);
        }
        let (mut devices, mut found) = (Vec::new(), Vec::new());
        for (number, work) in by_device {
            let busy: Spans = work.iter().map(|work| work.span).collect();
            found.extend(lost_time::find(trace, number, &work, &busy, windows));
            devices.push(Device {
                number,
                gpu: trace.gpus.get(&number).cloned(),
                busy_ns: busy.ns(),
                idle_ns: windows.ns().saturating_sub(busy.ns()),
            });
        }
        found.sort_by_key(|lost| Reverse(lost.cost_ns));
        let phases = startup::phases(trace.startup.iter(), &trace.overhead.iter().copied().collect());
        let groups = RangeGroups::of(trace.ranges.iter().map(|range| trace.name(range.name)));
        Self {
            devices,
            startup: phases.into_iter().map(|(phase, spans)| (phase, spans.ns())).collect(),
            events: None,
            kernels: kernels(trace),
            transfers: transfers(&trace.work),
            calls: tallies(trace.calls.iter().map(|call| (trace.name(call.name), call.span))),
            ranges: tallies(trace.ranges.iter().map(|range| (groups.name_of(trace.name(range.name)), range.span))),
            lost_time: found,
            chart: Chart::of(trace, windows.extent().unwrap_or_default()),
            opaque_graphs: trace.work.iter().filter(|work| work.task == Task::Graph).count(),
        }
    }
}

fn kernels(trace: &Trace) -> Vec<TracedKernel> {
    let mut kernels: BTreeMap<NameId, (Durations, u64, HashMap<Shape, u64>)> = BTreeMap::new();
    for work in &trace.work {
        if let Task::Kernel { symbol, shape, .. } = work.task {
            let (durations, launches, firsts) = kernels.entry(symbol).or_default();
            durations.push(shape, work.span.ns());
            *launches += 1;
            firsts.entry(shape).or_insert(*launches);
        }
    }
    let summarise = |(symbol, (durations, _, firsts)): (_, (Durations, _, HashMap<_, _>))| {
        let shapes = durations.shapes();
        TracedKernel {
            symbol: trace.name(symbol).to_owned(),
            first_heavy_launch: firsts[&shapes[0]],
            timing: durations.timing(),
            shapes,
        }
    };
    let mut kernels: Vec<_> = kernels.into_iter().map(summarise).collect();
    kernels.sort_by_key(|kernel| Reverse(kernel.timing.total_ns));
    kernels
}

fn transfers(all: &[Work]) -> Vec<Transfers> {
    let mut kinds = BTreeMap::new();
    for work in all {
        let Task::Transfer { kind, bytes } = work.task else { continue };
        let sum = kinds.entry(kind).or_insert(Transfers { kind, count: 0, bytes: 0, total_ns: 0 });
        sum.count += 1;
        sum.bytes = sum.bytes.saturating_add(bytes);
        sum.total_ns = sum.total_ns.saturating_add(work.span.ns());
    }
    let mut kinds: Vec<_> = kinds.into_values().collect();
    kinds.sort_by_key(|sum| Reverse(sum.total_ns));
    kinds
}

fn tallies<'a>(events: impl Iterator<Item = (&'a str, Span)>) -> Vec<Tally> {
    let mut durations: BTreeMap<&str, Vec<u64>> = BTreeMap::new();
    for (name, span) in events {
        durations.entry(name).or_default().push(span.ns());
    }
    let tally = |(name, mut durations): (&str, Vec<u64>)| Tally {
        name: name.to_owned(),
        count: durations.len() as u64,
        total_ns: total(durations.iter().copied()),
        median_ns: timing::median(&mut durations),
    };
    let mut tallies: Vec<_> = durations.into_iter().map(tally).collect();
    tallies.sort_by_key(|tally| Reverse(tally.total_ns));
    tallies
}
