//! A picture of the timeline whose size does not depend on the number of events.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use super::timing::total;
use crate::verbs::profile::tools::nsys::{NameId, Phase, Span, Task, Thread, Trace, Transfer};

/// A lane with more events than this draws close neighbours as one mark.
const MARKS_PER_LANE: u64 = 600;
/// Of each kind: streams, levels of ranges, and threads.
const MAX_LANES: usize = 8;

#[derive(Debug, Default)]
pub struct Chart {
    pub span: Span,
    pub lanes: Vec<Lane>,
    /// The least busy lanes, which are left out.
    pub hidden_lanes: usize,
}

#[derive(Debug)]
pub struct Lane {
    pub kind: LaneKind,
    pub marks: Vec<Mark>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum LaneKind {
    Stream { device: u32, process: u32, stream: u32 },
    Ranges { thread: Thread, depth: usize },
    Calls { thread: Thread },
    StartUp { thread: Thread },
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Activity {
    /// By its symbol.
    Kernel(NameId),
    Graph,
    Transfer(Transfer),
    Range(NameId),
    Call(NameId),
    StartUp(Phase),
}

/// One event, or several that lie too close to tell apart.
#[derive(Debug)]
pub struct Mark {
    pub span: Span,
    /// Of several, the one that took the most time.
    pub activity: Activity,
    /// The text of the activity's name, if it has one.
    pub name: String,
    pub events: u64,
    pub busy_ns: u64,
}

type Event = (LaneKind, Span, Activity);

impl Chart {
    pub fn of(trace: &Trace, span: Span) -> Self {
        let mut chart = Self { span, ..Self::default() };
        chart.add(trace, || {
            trace.work.iter().map(|work| {
                let activity = match work.task {
                    Task::Kernel { symbol, .. } => Activity::Kernel(symbol),
                    Task::Graph => Activity::Graph,
                    Task::Transfer { kind, .. } => Activity::Transfer(kind),
                };
                let lane = LaneKind::Stream { device: work.device, process: work.origin.process, stream: work.stream };
                (lane, work.span, activity)
            })
        });
        chart.add(trace, || {
            let mut open: HashMap<Thread, Vec<u64>> = HashMap::new();
            trace.ranges.iter().map(move |range| {
                // Each range takes the first level that is free, which also places start/end ranges.
                let ends = open.entry(range.thread).or_default();
                let free = ends.iter().position(|&end| end <= range.span.start);
                let depth = free.unwrap_or(ends.len().min(MAX_LANES));
                ends.resize(ends.len().max(depth + 1), 0);
                ends[depth] = range.span.end;
                (LaneKind::Ranges { thread: range.thread, depth }, range.span, Activity::Range(range.name))
            })
        });
        chart.add(trace, || {
            let calls = trace.calls.iter();
            calls.map(|call| (LaneKind::Calls { thread: call.thread }, call.span, Activity::Call(call.name)))
        });
        chart.add(trace, || {
            let events = trace.startup.iter();
            events.map(|event| (LaneKind::StartUp { thread: event.thread }, event.span, Activity::StartUp(event.phase)))
        });
        chart
    }

    /// Goes over the events twice, to size the lanes and then to fill them, and stores none.
    fn add<I: Iterator<Item = Event>>(&mut self, trace: &Trace, events: impl Fn() -> I) {
        let shown = self.span;
        let events = || events().filter(|(_, span, _)| span.end >= shown.start && span.start <= shown.end);
        let mut sizes: BTreeMap<LaneKind, (u64, u64)> = BTreeMap::new();
        for (lane, span, _) in events() {
            let (count, ns) = sizes.entry(lane).or_default();
            (*count, *ns) = (*count + 1, ns.saturating_add(span.ns()));
        }
        let mut sizes: Vec<_> = sizes.into_iter().collect();
        sizes.sort_by_key(|&(_, (_, ns))| Reverse(ns));
        self.hidden_lanes += sizes.len().saturating_sub(MAX_LANES);

        let start = |(lane, (count, _)): (LaneKind, (u64, u64))| {
            let resolution_ns = if count > MARKS_PER_LANE { shown.ns() / (MARKS_PER_LANE / 2) + 1 } else { 0 };
            (lane, Merger { resolution_ns, ..Merger::default() })
        };
        let mut lanes: BTreeMap<_, _> = sizes.into_iter().take(MAX_LANES).map(start).collect();
        for (lane, span, activity) in events() {
            if let Some(merger) = lanes.get_mut(&lane) {
                merger.push(trace, span, activity);
            }
        }
        for (kind, mut merger) in lanes {
            merger.flush(trace);
            self.lanes.push(Lane { kind, marks: merger.marks });
        }
    }
}

#[derive(Default)]
struct Merger {
    /// Events shorter than this that start within this of each other become one mark.
    resolution_ns: u64,
    marks: Vec<Mark>,
    span: Span,
    events: u64,
    time: BTreeMap<Activity, u64>,
}

impl Merger {
    fn push(&mut self, trace: &Trace, span: Span, activity: Activity) {
        let near = span.start - self.span.start < self.resolution_ns;
        // Long events that overlap one another could otherwise each claim a mark.
        let alike = span.ns() < self.resolution_ns || span.start < self.span.end;
        if self.events == 0 || !(near && alike) {
            self.flush(trace);
            self.span = span;
        }
        self.span.end = self.span.end.max(span.end);
        self.events += 1;
        let ns = self.time.entry(activity).or_default();
        *ns = ns.saturating_add(span.ns());
    }

    fn flush(&mut self, trace: &Trace) {
        let (time, events) = (std::mem::take(&mut self.time), std::mem::take(&mut self.events));
        let busy_ns = total(time.values().copied());
        let Some((activity, _)) = time.into_iter().max_by_key(|&(_, ns)| ns) else { return };
        let name = match activity {
            Activity::Kernel(name) | Activity::Range(name) | Activity::Call(name) => trace.name(name).to_owned(),
            Activity::Graph | Activity::Transfer(_) | Activity::StartUp(_) => String::new(),
        };
        self.marks.push(Mark { span: self.span, activity, name, events, busy_ns });
    }
}
