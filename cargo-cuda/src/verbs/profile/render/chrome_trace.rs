//! The timeline in the Trace Event format, which Perfetto and chrome://tracing open.

use std::collections::HashMap;
use std::fmt;
use std::io::{self, Write};

use cuda_build_formats::names::demangle;
use serde_json::json;

use super::names::Names;
use super::tables;
use crate::verbs::profile::analysis::Profile;
use crate::verbs::profile::analysis::chart::LaneKind;
use crate::verbs::profile::tools::nsys::{NameId, Origin, Span, Task, Thread, Trace, Work};

/// Events that overlap on all of a lane's rows go to the last one, so that a damaged trace takes bounded time.
const MAX_ROWS: usize = 256;

/// What the viewer shows as a process.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Group {
    Host { process: u32 },
    Gpu { process: u32, device: u32 },
}

#[derive(Clone, Copy)]
struct Place {
    pid: u32,
    tid: u32,
}

/// One of the viewer's threads, and the ends of the events that are open on it, from the outermost.
struct Row {
    place: Place,
    open: Vec<u64>,
}

/// Nanoseconds, written as the format's microseconds with nothing rounded.
struct Micros(u64);

impl fmt::Display for Micros {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{:03}", self.0 / 1000, self.0 % 1000)
    }
}

/// The document so far. A trace may hold millions of events, so they are written as they come.
struct Document<W> {
    out: W,
    is_empty: bool,
    /// The last number given to a process, a thread or an arrow.
    last_id: u32,
}

/// One program's part of the document.
struct Part<'a, W> {
    document: &'a mut Document<W>,
    program: &'a str,
    trace: &'a Trace,
    groups: HashMap<Group, u32>,
    /// The viewer shows a lane as a thread, or as several where events overlap. It nests ranges by itself.
    lanes: HashMap<LaneKind, Vec<Row>>,
}

pub fn write(profiles: &[Profile], mut out: impl Write) -> io::Result<()> {
    out.write_all(br#"{"displayTimeUnit":"ns","traceEvents":["#)?;
    let mut document = Document { out, is_empty: true, last_id: 0 };
    for profile in profiles {
        if let Some(trace) = profile.timeline.as_ref().and_then(|timeline| timeline.events.as_ref()) {
            let (document, program) = (&mut document, &profile.program);
            Part { document, program, trace, groups: HashMap::new(), lanes: HashMap::new() }
                .write(&Names::of(profile))?;
        }
    }
    document.out.write_all(b"\n]}\n")?;
    document.out.flush()
}

fn quoted(text: &str) -> String {
    json!(text).to_string()
}

impl<W: Write> Document<W> {
    fn event(&mut self, Place { pid, tid }: Place, fields: fmt::Arguments) -> io::Result<()> {
        let comma = if std::mem::take(&mut self.is_empty) { "" } else { "," };
        write!(self.out, "{comma}\n{{\"pid\":{pid},\"tid\":{tid},{fields}}}")
    }

    fn new_id(&mut self) -> u32 {
        self.last_id += 1;
        self.last_id
    }

    fn name(&mut self, place: Place, what: &str, name: &str) -> io::Result<()> {
        self.event(place, format_args!(r#""ph":"M","name":"{what}","args":{{"name":{}}}"#, quoted(name)))
    }

    fn arrow(&mut self, from: (Place, u64), to: (Place, u64)) -> io::Result<()> {
        let id = self.new_id();
        [(r#""s""#, from), (r#""f","bp":"e""#, to)].into_iter().try_for_each(|(end, (place, ns))| {
            self.event(
                place,
                format_args!(r#""ph":{end},"cat":"launch","name":"launch","id":{id},"ts":{}"#, Micros(ns)),
            )
        })
    }
}

impl<W: Write> Part<'_, W> {
    fn write(&mut self, names: &Names) -> io::Result<()> {
        let trace = self.trace;
        let texts: Vec<String> = trace.names.iter().map(|name| quoted(name)).collect();
        let text = |name: NameId| &texts[name.0 as usize];
        for range in &trace.ranges {
            self.slice(LaneKind::Ranges { thread: range.thread, depth: 0 }, range.span, "nvtx", text(range.name), "")?;
        }
        let mut calls: HashMap<Origin, (Place, u64)> = HashMap::new();
        for call in &trace.calls {
            let place = self.slice(LaneKind::Calls { thread: call.thread }, call.span, "api", text(call.name), "")?;
            calls.insert(call.origin(), (place, call.span.start));
        }
        for event in &trace.startup {
            let name = quoted(tables::phase(event.phase));
            self.slice(LaneKind::StartUp { thread: event.thread }, event.span, "start-up", &name, "")?;
        }
        let mut kernels = HashMap::new();
        for work in &trace.work {
            let place = self.work(work, names, &mut kernels)?;
            if let Some(&call) = calls.get(&work.origin) {
                self.document.arrow(call, (place, work.span.start))?;
            }
        }
        Ok(())
    }

    /// `kernels` remembers each one's short and whole name, quoted.
    fn work(&mut self, work: &Work, names: &Names, kernels: &mut HashMap<NameId, [String; 2]>) -> io::Result<Place> {
        let (category, name, args) = match work.task {
            Task::Kernel { symbol: id, shape, .. } => {
                let symbol = self.trace.name(id);
                let [short, whole] =
                    kernels.entry(id).or_insert_with(|| [names.get(symbol), &demangle(symbol)].map(quoted));
                let whole = if whole == short { String::new() } else { format!(r#","name":{whole}"#) };
                ("kernel", short.clone(), format!(r#""blocks":{},"threads":{}{whole}"#, shape.blocks, shape.threads))
            }
            Task::Graph => ("graph", quoted("CUDA graph"), String::new()),
            Task::Transfer { kind, bytes } => {
                ("memory", quoted(&tables::transfer(kind)), format!(r#""bytes":{bytes}"#))
            }
        };
        let lane = LaneKind::Stream { process: work.origin.process, device: work.device, stream: work.stream };
        self.slice(lane, work.span, category, &name, &args)
    }

    /// `name` is a JSON string, and `args` the inside of an object.
    fn slice(&mut self, lane: LaneKind, span: Span, category: &str, name: &str, args: &str) -> io::Result<Place> {
        let place = self.place(lane, span)?;
        let (start, length) = (Micros(span.start), Micros(span.ns()));
        let fields =
            format_args!(r#""ph":"X","cat":"{category}","name":{name},"ts":{start},"dur":{length},"args":{{{args}}}"#);
        self.document.event(place, fields).map(|()| place)
    }

    /// A viewer drops an event that overlaps another of its thread without lying inside it. Such a one gets a further
    /// row, as does any overlap on a stream, where nothing is part of anything else.
    fn place(&mut self, lane: LaneKind, span: Span) -> io::Result<Place> {
        let may_nest = !matches!(lane, LaneKind::Stream { .. });
        let rows = self.lanes.entry(lane).or_default();
        let is_full = rows.len() == MAX_ROWS;
        for row in rows.iter_mut() {
            row.open.truncate(row.open.partition_point(|&end| end > span.start));
            if row.open.last().is_none_or(|&end| may_nest && span.end <= end) {
                row.open.push(span.end);
                return Ok(row.place);
            }
        }
        if let Some(row) = rows.last().filter(|_| is_full) {
            return Ok(row.place);
        }
        let host =
            |thread: Thread, what| (Group::Host { process: thread.process }, format!("thread {}: {what}", thread.id));
        let (group, name) = match lane {
            LaneKind::Ranges { thread, .. } => host(thread, "NVTX"),
            LaneKind::Calls { thread } => host(thread, "CUDA API"),
            LaneKind::StartUp { thread } => host(thread, "start-up"),
            LaneKind::Stream { process, device, stream } => {
                (Group::Gpu { process, device }, format!("stream {stream}"))
            }
        };
        let place = Place { pid: self.pid(group)?, tid: self.document.new_id() };
        self.lanes.entry(lane).or_default().push(Row { place, open: vec![span.end] });
        self.document.name(place, "thread_name", &name).map(|()| place)
    }

    fn pid(&mut self, group: Group) -> io::Result<u32> {
        if let Some(&pid) = self.groups.get(&group) {
            return Ok(pid);
        }
        let name = match group {
            Group::Host { process } => format!("{} (process {process})", self.program),
            Group::Gpu { process, device } => {
                let model = self.trace.gpus.get(&device).map_or(String::new(), |it| format!(", {}", it.gpu.name));
                format!("GPU {device}{model} (process {process})")
            }
        };
        let pid = self.document.new_id();
        self.groups.insert(group, pid);
        self.document.name(Place { pid, tid: 0 }, "process_name", &name).map(|()| pid)
    }
}
