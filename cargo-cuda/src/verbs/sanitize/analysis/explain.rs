//! Puts a group of records into words, with a hint where the usual cause is known.

use cuda_build_formats::names::demangle;

use super::frames::{Caller, OwnCrates, bare_name, fault_frame, plain_name};
use super::group::{Group, address, thread_of};
use crate::nvidia::runtime::Thread;
use crate::source::location::{Location, Span};
use crate::ui::words::count;
use crate::verbs::sanitize::sanitizer::{Access, Allocation, ApiError, Fault, Frame, Problem, RaceSide, Record, Tool};

/// An access this far from every allocation is no overrun of one.
const FAR: u64 = 1 << 32;
/// Addresses below this come from a null pointer.
const NULL_PAGE: u64 = 1 << 20;

/// What the tool calls a failed `assert`.
const ASSERTION: &str = "Warp assert";

/// One fault, however many threads ran into it.
#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    pub tool: Tool,
    /// A stable name for the kind of fault, such as `out-of-bounds`.
    pub kind: &'static str,
    pub message: String,
    pub kernel: Option<String>,
    /// The lines to show. The first is where the finding is filed.
    pub spans: Vec<Span>,
    /// How often it happened: accesses, hazards, allocations or calls.
    pub count: u64,
    pub threads: u64,
    pub first_thread: Option<Thread>,
    pub address: Option<u64>,
    pub nearest: Option<Allocation>,
    pub notes: Vec<String>,
    /// What the host was doing: `launched`, `allocated` or `called`.
    pub host_action: &'static str,
    /// The user's host frames, innermost first.
    pub callers: Vec<Caller>,
    /// How many later API errors and leaks are folded under this.
    pub folded: u64,
    pub hints: Vec<String>,
}

impl Finding {
    /// The innermost Rust frame, or in a program that has none, the innermost frame.
    pub fn caller(&self) -> Option<&Caller> {
        self.callers.iter().find(|caller| caller.is_rust).or(self.callers.first())
    }

    /// The device line, or for a fault on the host, the caller's.
    pub fn location(&self) -> Option<&Location> {
        self.spans.first().map(|span| &span.location).or_else(|| self.caller()?.frame.location.as_ref())
    }
}

pub(super) fn explain(group: &Group, tool: Tool, own: &OwnCrates) -> Finding {
    let record = &group.first;
    let (kind, message) = headline(group);
    let kernel = kernel(record);
    // nvcc makes a host function of the kernel's name, which launches it.
    let is_stub =
        |host: &Caller| !host.is_rust && kernel.as_deref().map(bare_name) == Some(bare_name(&host.frame.function));
    let callers = own.callers(&record.host).into_iter().filter(|host| !is_stub(host));
    let later_errors: u64 = group.later_errors.iter().map(|(_, times)| times).sum();
    let mut finding = Finding {
        tool: record.fault.tool().unwrap_or(tool),
        kind,
        message,
        kernel: kernel.clone(),
        spans: Vec::new(),
        count: group.records.max(group.hazards),
        threads: group.threads,
        first_thread: thread_of(record),
        address: address(record),
        nearest: None,
        notes: group.details.clone(),
        host_action: "launched",
        callers: callers.collect(),
        folded: later_errors + group.later_leaks,
        hints: hint(&record.fault).into_iter().map(str::to_owned).collect(),
    };
    match &record.fault {
        Fault::Race(race) => finding.place_race(&race.sides),
        Fault::Leak { .. } => finding.host_action = "allocated",
        _ if record.device.is_empty() => finding.host_action = "called",
        _ => finding.place_on_device(record),
    }
    if finding.threads == 0 && finding.count > 1 && matches!(record.fault, Fault::Api(_)) {
        finding.notes.push(format!("this happened {}", count(finding.count, "time")));
    }
    finding.note_what_followed(group, later_errors);
    if finding.caller().is_some_and(|caller| caller.is_rust && caller.frame.location.is_none()) {
        finding.hints.push("for Rust lines, set `debug = \"line-tables-only\"` in this Cargo profile".into());
    } else if finding.callers.is_empty() && record.host.iter().any(|frame| frame.function.is_empty()) {
        finding.hints.push("a stripped program shows no callers, and no memory pool; build it without `strip`".into());
    }
    finding
}

impl Finding {
    fn place_on_device(&mut self, record: &Record) {
        if let Fault::Invalid { nearest, .. } = record.fault {
            self.nearest = nearest;
        }
        let distance = self.address.zip(self.nearest).map(|(at, nearest)| distance(at, nearest));
        let mut frames = record.device.iter().skip(fault_frame(&record.device).unwrap_or(0));
        match frames.next() {
            Some(Frame { location: Some(location), .. }) => {
                self.spans.push(Span { location: location.clone(), label: distance.unwrap_or_default() });
            }
            _ if matches!(&record.fault, Fault::Exception(text) if text == ASSERTION) => {}
            _ => {
                self.notes.extend(distance.map(|distance| format!("the access is {distance}")));
                self.hint_line_info();
            }
        }
        let mut calls: Vec<&Location> = frames.filter_map(|frame| frame.location.as_ref()).collect();
        calls.dedup();
        calls.retain(|call| self.spans.iter().all(|span| span.location != **call));
        let call = |location: &Location| Span { location: location.clone(), label: "called from here".into() };
        self.spans.extend(calls.into_iter().take(4).map(call));

        if let Some(first) = self.first_thread {
            let address = self.address.map(|at| format!(", at address {at:#x}")).unwrap_or_default();
            let mut note = format!("first in {first}{address}");
            if self.threads > 1 {
                note += &format!(", and in {}", count(self.threads - 1, "other thread"));
            }
            if self.count > self.threads {
                note += &format!(" ({} in all)", count(self.count, "time"));
            }
            self.notes.push(note);
        }
    }

    fn place_race(&mut self, sides: &[RaceSide; 2]) {
        let mut sides = sides.each_ref();
        sides.sort_by_key(|side| (!side.is_write, &side.frame.location));
        for side in sides {
            let who = side.thread.map_or("a thread".into(), |thread| thread.to_string());
            let label = format!("{} by {who}", if side.is_write { "written" } else { "read" });
            match side.frame.location.clone() {
                Some(location) => self.spans.push(Span { location, label }),
                None => self.notes.push(format!("{label}, in `{}`", plain_name(&side.frame.function))),
            }
        }
        if self.spans.is_empty() {
            self.hint_line_info();
        }
        let among = (self.threads > 0).then(|| format!(" among {}", count(self.threads, "thread")));
        self.notes.push(count(self.count, "hazard") + &among.unwrap_or_default());
    }

    fn hint_line_info(&mut self) {
        self.hints.push("for the line, compile the kernel with `-lineinfo` (`CUDA_BUILD_DEBUG=lines`)".into());
    }

    fn note_what_followed(&mut self, group: &Group, later_errors: u64) {
        if let Some((first, _)) = group.later_errors.first() {
            let calls: Vec<_> = group.later_errors.iter().map(|(error, _)| error.call.as_str()).collect();
            let (times, calls) = (count(later_errors, "later call"), calls.join(", "));
            self.notes.push(format!("as a result, {times} failed with {} ({calls})", first.name));
        }
        if group.later_leaks > 0 {
            self.notes.push(format!("{} could then not be freed", count(group.later_leaks, "allocation")));
        }
    }
}

fn headline(group: &Group) -> (&'static str, String) {
    let describe = |Access { direction, bytes, space, .. }: &Access| {
        format!("{direction} of {} in {space} memory", count(*bytes, "byte"))
    };
    match &group.first.fault {
        Fault::Invalid { access, problem, .. } => match problem {
            Problem::OutOfBounds => ("out-of-bounds", format!("out-of-bounds {}", describe(access))),
            Problem::Misaligned => ("misaligned", format!("misaligned {}", describe(access))),
            Problem::Other(why) => ("invalid-access", format!("invalid {}: {why}", describe(access))),
        },
        Fault::Uninitialised(access) => ("uninitialised", format!("uninitialised {}", describe(access))),
        Fault::UninitialisedCopy { bytes } => {
            ("uninitialised", format!("a copy of {} reads uninitialised device memory", count(*bytes, "byte")))
        }
        Fault::Barrier(why) => ("barrier", format!("bad barrier: {}", why.to_lowercase())),
        Fault::Race(race) => {
            let pair = if race.sides.iter().all(|side| side.is_write) { "two writes" } else { "a write and a read" };
            ("race", format!("race between {pair} in shared memory"))
        }
        Fault::Leak { device_heap, .. } => {
            let memory = if *device_heap { "the device heap" } else { "device memory" };
            let (bytes, blocks) = (count(group.leaked_bytes, "byte"), count(group.records, "allocation"));
            ("leak", format!("leak of {bytes} of {memory} in {blocks}"))
        }
        Fault::Api(ApiError { call, name, code, message }) => {
            ("api-error", format!("{call} failed with {name} ({code}): {message}"))
        }
        Fault::ApiDetail(text) => ("api-error", text.clone()),
        Fault::Exception(text) => (
            "exception",
            match text.as_str() {
                ASSERTION => "an assertion failed on the device".into(),
                "Trace/breakpoint trap" => "trap on the device".into(),
                other => other.to_lowercase(),
            },
        ),
        Fault::Other(text) | Fault::Notice { text, .. } => ("other", text.clone()),
    }
}

fn kernel(record: &Record) -> Option<String> {
    // A race has no device stack, and that of a failed assertion does not reach the kernel.
    // The stub through which the runtime launched it then has its name.
    let stub = || record.host.iter().find_map(|frame| frame.function.strip_prefix("__device_stub_")).map(demangle);
    let name = |frame: &Frame| Some(plain_name(&frame.function).to_owned()).filter(|name| !name.is_empty());
    match (&record.fault, record.device.last()) {
        (Fault::Race(race), last) => last.and_then(name).or_else(stub).or_else(|| name(&race.sides[0].frame)),
        (_, Some(last)) if last.function == "__assertfail" => stub(),
        (_, last) => name(last?),
    }
}

fn distance(address: u64, nearest: Allocation) -> String {
    let block = format!("an allocation of {}", count(nearest.bytes, "byte"));
    match address.checked_sub(nearest.address) {
        _ if address.abs_diff(nearest.address).saturating_sub(nearest.bytes) >= FAR => {
            "far from every allocation".into()
        }
        None => format!("{} before {block}", count(nearest.address - address, "byte")),
        Some(offset) if offset < nearest.bytes => format!("at byte {offset} of {block}"),
        Some(offset) if offset == nearest.bytes => format!("just past the end of {block}"),
        Some(offset) => format!("{} past the end of {block}", count(offset - nearest.bytes, "byte")),
    }
}

fn hint(fault: &Fault) -> Option<&'static str> {
    Some(match fault {
        Fault::Invalid { problem: Problem::Misaligned, .. } => {
            "an address must be a multiple of the access's size: look for a cast to a wider type"
        }
        Fault::Invalid { problem: Problem::OutOfBounds, access, nearest } => match nearest {
            _ if access.space == "shared" => {
                "this often means too little dynamic shared memory at launch, which is given in bytes, not elements"
            }
            _ if access.space != "global" => "check the index into this thread's own array",
            _ if access.address < NULL_PAGE => "the pointer is probably null",
            Some(block) if access.address.abs_diff(block.address).saturating_sub(block.bytes) >= FAR => {
                "the pointer may be a host pointer or a freed one, or the index may have wrapped round"
            }
            Some(block) if access.address < block.address => "look for a negative index, or for a freed buffer",
            _ => "look for a missing `if (i < n)`, a size in elements where bytes are meant, or a freed buffer",
        },
        Fault::Uninitialised(_) | Fault::UninitialisedCopy { .. } => {
            "a new allocation holds no zeros: fill it, or have a kernel write it, before it is read"
        }
        Fault::Barrier(why) if why.starts_with("Invalid arg") => {
            "every thread that makes the call must be in its mask, and every thread in the mask must make it"
        }
        Fault::Barrier(why) if why.starts_with("Divergent") => {
            "all threads must reach the same barrier: move it out of the branch"
        }
        Fault::Race(race) if race.sides.iter().all(|side| side.is_write) => {
            "let one thread write, use an atomic, or put `__syncthreads()` between the writes"
        }
        Fault::Race(_) => "put `__syncthreads()` between them, or `__syncwarp()` if they are in one warp",
        Fault::Leak { device_heap: true, .. } => "a kernel's `malloc` needs a `free` on the device",
        Fault::Leak { .. } => {
            "a `static`, `mem::forget` and `process::exit` skip `Drop`; if the leak is meant, pass `--allow-leaks`"
        }
        Fault::Api(error) if error.is_sticky() => {
            "an earlier kernel faulted; if a kernel filter is set, try without it"
        }
        Fault::Api(error) => match error.code {
            209 | 500 => "the program may have no code for this GPU: build with `CUDA_ARCHS=native`",
            222 => "the PTX is newer than the driver: build machine code for this GPU with `CUDA_ARCHS=native`",
            701 => "the block needs more registers or shared memory than the GPU has: see `cargo cuda report`",
            _ => "if a test provokes this error on purpose, pass `--allow-api-errors`",
        },
        Fault::Exception(text) if text == ASSERTION => "the program's own output names the assertion and its line",
        Fault::Exception(text) if text == "Stack overflow" => {
            "recurse less deeply, or raise `cudaLimitStackSize` with `cudaDeviceSetLimit`"
        }
        _ => return None,
    })
}
