//! Narrows a trace to the work that was asked for inside an NVTX range.

use std::collections::HashMap;

use super::spans::Spans;
use crate::verbs::profile::tools::nsys::{NameId, Range, Span, Thread, Trace};

/// The names of the trace's ranges, each once.
pub fn range_names(trace: &Trace) -> Vec<&str> {
    let mut names: Vec<NameId> = trace.ranges.iter().map(|range| range.name).collect();
    names.sort_unstable();
    names.dedup();
    names.into_iter().map(|name| trace.name(name)).collect()
}

/// The time during which the GPU was working on the whole program: first work to last.
pub fn whole(trace: &Trace) -> Spans {
    let busy: Spans = trace.work.iter().map(|work| work.span).collect();
    busy.extent().into_iter().collect()
}

/// Keeps the calls made inside a range called `name`, and the work that they asked for, which may
/// run after the range has closed. Returns when the GPU was working on each instance of the range.
pub fn narrow(trace: &mut Trace, name: &str) -> Spans {
    let scope = |range: &Range| (range.thread.process, range.push_pop.then_some(range.thread.id));
    let mut instances: HashMap<_, Vec<Span>> = HashMap::new();
    for range in trace.ranges.iter().filter(|range| trace.name(range.name) == name) {
        instances.entry(scope(range)).or_default().push(range.span);
    }
    let instances: HashMap<_, Spans> =
        instances.into_iter().map(|(scope, spans)| (scope, spans.into_iter().collect())).collect();
    let instance = |thread: Thread, moment| {
        let mut scopes = [Some(thread.id), None].into_iter().map(|id| (thread.process, id));
        scopes.find_map(|scope| Some((scope, instances.get(&scope)?.index_at(moment)?)))
    };

    trace.calls.retain(|call| instance(call.thread, call.span.start).is_some());
    trace.ranges.retain(|range| instance(range.thread, range.span.start).is_some());
    trace.startup.retain(|event| instance(event.thread, event.span.start).is_some());
    let calls = &trace.calls;
    let mut by_origin: Vec<usize> = (0..calls.len()).collect();
    by_origin.sort_unstable_by_key(|&at| calls[at].origin());

    let mut windows: HashMap<_, Span> = HashMap::new();
    trace.work.retain(|work| {
        let found = by_origin.binary_search_by_key(&work.origin, |&at| calls[at].origin());
        let Ok(call) = found.map(|at| &calls[by_origin[at]]) else { return false };
        let window = windows.entry(instance(call.thread, call.span.start)).or_insert(work.span);
        window.end = window.end.max(work.span.end);
        true
    });
    let mut windows: Vec<Span> = windows.into_values().collect();
    windows.sort_unstable();
    windows.into_iter().collect()
}
