//! Finds start-up in a trace: creating contexts, loading modules and compiling PTX.
//!
//! The SQLite export has only the API calls. What the driver did inside them is in the JSON export alone.

use std::io::BufRead;

use serde::Deserialize;

use super::trace::{Phase, Span, StartUp, Thread, Trace};

/// The profiler's own event that marks a new context, inside whichever call made it.
pub(super) const CONTEXT_MARK: &str = "on context created";

/// Those calls of `trace` that are start-up. `marks` are the moments at which a thread had created a context.
pub(super) fn in_calls(trace: &Trace, marks: &[(Thread, u64)]) -> Vec<StartUp> {
    let by_name = |name: &String| {
        let starts = |starts: &[&str]| starts.iter().any(|start| name.starts_with(start));
        if starts(&["cuModuleLoad", "cuLibraryLoad", "cudaLibraryLoad"]) {
            return Some(Phase::ModuleLoading);
        }
        starts(&["cuCtxCreate", "cuDevicePrimaryCtxRetain"]).then_some(Phase::ContextCreation)
    };
    let phases: Vec<_> = trace.names.iter().map(by_name).collect();
    let found = trace.calls.iter().filter_map(|call| {
        let is_marked =
            marks.iter().any(|&(by, at)| by == call.thread && (call.span.start..call.span.end).contains(&at));
        let phase = is_marked.then_some(Phase::ContextCreation).or(phases[call.name.0 as usize])?;
        Some(StartUp { span: call.span, thread: call.thread, phase })
    });
    found.collect()
}

#[derive(Deserialize)]
struct Strings {
    data: Vec<String>,
}

#[derive(Deserialize)]
struct Row {
    #[serde(rename = "TraceProcessEvent")]
    event: Event,
}

/// Its 64-bit numbers are written as strings.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Event {
    start_ns: String,
    end_ns: String,
    global_tid: String,
    name: String,
}

/// What the driver itself reports, from `nsys export --type json`. `None` if that is not in the form that we know.
pub(super) fn in_json(export: impl BufRead) -> Option<Vec<StartUp>> {
    let mut rows = export.split(b'\n').map_while(Result::ok);
    let Strings { data: names } = serde_json::from_str(&String::from_utf8_lossy(&rows.next()?)).ok()?;
    let (mut found, mut is_understood) = (Vec::new(), false);
    for Row { event } in rows.filter_map(|row| serde_json::from_slice(&row).ok()) {
        is_understood = true;
        let phase = match names.get(event.name.parse::<usize>().ok()?)?.as_str() {
            "JIT Compilation" | "JIT Cache Store" => Phase::PtxCompilation,
            "JIT Cache Load" => Phase::PtxCacheLoad,
            "Lazy Function Loading" | "Runtime Triggered Module Loading" => Phase::ModuleLoading,
            _ => continue,
        };
        let time = |text: &str| text.parse::<i64>().ok().map(|ns| ns.max(0) as u64);
        let span = Span { start: time(&event.start_ns)?, end: time(&event.end_ns)? };
        found.push(StartUp { span, thread: Thread::unpack(event.global_tid.parse().ok()?), phase });
    }
    is_understood.then_some(found)
}
