//! Reads the SQLite file that `nsys export` writes.
//!
//! nsys leaves out the tables that would be empty, and columns come and go between its versions.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;

use cuda_build::Arch;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, OpenFlags, Result, Row};

use super::startup::{self, CONTEXT_MARK};
use super::trace::{Call, Direction, NameId, Origin, Range, Span, Task, Thread, Trace, TracedGpu, Transfer, Work};
use crate::verbs::profile::tools::launch::{Gpu, PciAddress, Shape};

/// More events than this are refused, rather than filling the memory.
pub const MAX_EVENTS: u64 = 50_000_000;

const KERNELS: &str = "CUPTI_ACTIVITY_KIND_KERNEL";
const GRAPHS: &str = "CUPTI_ACTIVITY_KIND_GRAPH_TRACE";
const COPIES: &str = "CUPTI_ACTIVITY_KIND_MEMCPY";
const MEMSETS: &str = "CUPTI_ACTIVITY_KIND_MEMSET";
const CALLS: &str = "CUPTI_ACTIVITY_KIND_RUNTIME";
const NVTX: &str = "NVTX_EVENTS";

/// The first columns of every query for work on the GPU.
const WORK: [&str; 6] = ["start", "end", "deviceId", "streamId", "globalPid", "correlationId"];
const PAGEABLE: u64 = 0;
const NVTX_PUSH_POP: u64 = 59;
const NVTX_START_END: u64 = 60;
const NVTX_DOMAIN: u64 = 75;

pub struct Database {
    connection: Connection,
}

impl Database {
    /// Fails unless `path` is an export of Nsight Systems.
    pub fn open(path: &Path) -> Result<Self> {
        let connection = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
        connection.prepare("SELECT id, value FROM StringIds")?;
        Ok(Self { connection })
    }

    pub fn events(&self) -> Result<u64> {
        let mut events = 0;
        for table in [KERNELS, GRAPHS, COPIES, MEMSETS, CALLS, NVTX] {
            if !self.columns(table)?.is_empty() {
                let count = format!("SELECT count(*) FROM {table}");
                events += self.connection.query_row(&count, [], |row| Ok(number(row, 0)))?;
            }
        }
        Ok(events)
    }

    pub fn trace(&self) -> Result<Trace> {
        let mut names = Names::default();
        self.each("StringIds", &["id", "value"], |row| {
            names.stored.insert(number(row, 0), text(row, 1).unwrap_or_default());
        })?;
        let mut trace = Trace { work: self.work(&mut names)?, calls: self.calls(&mut names)?, ..Trace::default() };
        trace.gpus = self.gpus(&mut trace.work)?;
        let ends = trace.work.iter().map(|work| work.span.end);
        let last = ends.chain(trace.calls.iter().map(|call| call.span.end)).max();
        trace.ranges = self.ranges(&mut names, last.unwrap_or(0))?;
        let mut new_contexts = Vec::new();
        self.each("PROFILER_OVERHEAD", &["start", "end", "globalTid", "nameId"], |row| {
            trace.overhead.push(span(row));
            if names.stored.get(&number(row, 3)).is_some_and(|name| name.ends_with(CONTEXT_MARK)) {
                new_contexts.push((thread(row, 2), number(row, 0)));
            }
        })?;
        trace.overhead.sort_unstable();
        self.each("DIAGNOSTIC_EVENT", &["severity", "text"], |row| {
            let warns = matches!(number(row, 0), 2 | 3);
            let new_warning = text(row, 1).filter(|text| warns && !trace.warnings.contains(text));
            trace.warnings.extend(new_warning);
        })?;
        trace.names = names.texts;
        trace.startup = startup::in_calls(&trace, &new_contexts);
        Ok(trace)
    }

    /// The GPUs, under the numbers that `work` is left with.
    fn gpus(&self, work: &mut [Work]) -> Result<BTreeMap<u32, TracedGpu>> {
        let mut gpus = BTreeMap::new();
        let columns = ["id", "name", "smCount", "computeMajor", "computeMinor", "busLocation"];
        self.each("TARGET_INFO_GPU", &columns, |row| {
            let Some(name) = text(row, 1) else { return };
            let gpu = Gpu { name, sm_count: optional(row, 2).map(|count| count as u32) };
            let arch = optional(row, 3).and_then(|major| format!("{major}.{}", number(row, 4)).parse::<Arch>().ok());
            let address = text(row, 5).and_then(|text| PciAddress::parse(&text));
            gpus.insert(number(row, 0) as u32, TracedGpu { gpu, arch, address });
        })?;
        // Events carry the number that CUDA gave, which CUDA_VISIBLE_DEVICES sets for each process.
        let mut ids: BTreeMap<(u32, u32), u32> = BTreeMap::new();
        self.each("TARGET_INFO_CUDA_DEVICE", &["pid", "cudaId", "gpuId"], |row| {
            ids.extend(optional(row, 2).map(|id| ((number(row, 0) as u32, number(row, 1) as u32), id as u32)));
        })?;
        let by_number: BTreeMap<u32, u32> = ids.iter().map(|(&(_, number), &id)| (number, id)).collect();
        let by_id: BTreeMap<u32, u32> = ids.iter().map(|(&(_, number), &id)| (id, number)).collect();
        let numbers_match = ids.iter().all(|(&(_, number), &id)| by_number[&number] == id && by_id[&id] == number);
        if numbers_match && !ids.is_empty() {
            return Ok(by_number.into_iter().filter_map(|(number, id)| Some((number, gpus.remove(&id)?))).collect());
        }
        for work in work {
            work.device = ids.get(&(work.origin.process, work.device)).copied().unwrap_or(work.device);
        }
        Ok(gpus)
    }

    fn work(&self, names: &mut Names) -> Result<Vec<Work>> {
        let mut all = Vec::new();
        let mut read = |table, own: &[&str], task: &mut dyn FnMut(&Row) -> Task| {
            self.each(table, &[&WORK, own].concat(), |row| {
                all.push(Work {
                    span: span(row),
                    device: number(row, 2) as u32,
                    stream: number(row, 3) as u32,
                    origin: Origin { process: thread(row, 4).process, correlation: number(row, 5) as u32 },
                    task: task(row),
                });
            })
        };
        let sizes = ["gridX", "gridY", "gridZ", "blockX", "blockY", "blockZ"];
        let kernel = [&["mangledName", "demangledName", "graphNodeId"][..], &sizes].concat();
        read(KERNELS, &kernel, &mut |row| {
            let product = |at| (at..at + 3).map(|at| number(row, at)).fold(1, u64::saturating_mul);
            Task::Kernel {
                symbol: names.stored(optional(row, 6).unwrap_or(number(row, 7)), |name| name),
                in_graph: optional(row, 8).is_some(),
                shape: Shape { blocks: product(9), threads: product(12) as u32 },
            }
        })?;
        read(GRAPHS, &[], &mut |_| Task::Graph)?;
        read(COPIES, &["bytes", "copyKind", "srcKind", "dstKind"], &mut |row| {
            let direction = match number(row, 7) {
                1 | 3 | 11 => Direction::ToDevice,
                2 | 4 | 12 => Direction::ToHost,
                5..=8 => Direction::WithinDevice,
                10 | 13 => Direction::BetweenDevices,
                _ => Direction::Other,
            };
            let pageable = [8, 9].iter().any(|&at| optional(row, at) == Some(PAGEABLE));
            Task::Transfer { kind: Transfer::Copy { direction, pageable }, bytes: number(row, 6) }
        })?;
        read(MEMSETS, &["bytes"], &mut |row| Task::Transfer { kind: Transfer::Memset, bytes: number(row, 6) })?;
        all.sort_unstable_by_key(|work| work.span);
        Ok(all)
    }

    fn calls(&self, names: &mut Names) -> Result<Vec<Call>> {
        let mut calls = Vec::new();
        self.each(CALLS, &["start", "end", "nameId", "globalTid", "correlationId"], |row| {
            calls.push(Call {
                span: span(row),
                name: names.stored(number(row, 2), without_version),
                thread: thread(row, 3),
                correlation: number(row, 4) as u32,
            });
        })?;
        calls.sort_unstable_by_key(|call| call.span.outer_first());
        Ok(calls)
    }

    /// A range that was never closed ends at `last`.
    fn ranges(&self, names: &mut Names, last: u64) -> Result<Vec<Range>> {
        let columns = ["start", "end", "eventType", "globalTid", "domainId", "text", "textId"];
        let label = |row: &Row, names: &Names| {
            let registered = optional(row, 6).and_then(|id| names.stored.get(&id).cloned());
            registered.or_else(|| text(row, 5)).unwrap_or_default()
        };
        let domain = |row: &Row| (thread(row, 3).process, number(row, 4));
        let mut domains = HashMap::new();
        self.each(NVTX, &columns, |row| {
            if number(row, 2) == NVTX_DOMAIN {
                domains.insert(domain(row), label(row, names));
            }
        })?;
        let mut ranges = Vec::new();
        self.each(NVTX, &columns, |row| {
            let kind @ (NVTX_PUSH_POP | NVTX_START_END) = number(row, 2) else { return };
            let name = match domains.get(&domain(row)) {
                Some(domain) => format!("{domain}@{}", label(row, names)),
                None => label(row, names),
            };
            let start = number(row, 0);
            ranges.push(Range {
                span: Span { start, end: optional(row, 1).unwrap_or(last).max(start) },
                name: names.intern(&name),
                thread: thread(row, 3),
                push_pop: kind == NVTX_PUSH_POP,
            });
        })?;
        ranges.sort_unstable_by_key(|range| range.span.outer_first());
        Ok(ranges)
    }

    fn columns(&self, table: &str) -> Result<HashSet<String>> {
        let mut query = self.connection.prepare("SELECT name FROM pragma_table_info(?1)")?;
        query.query_map([table], |row| row.get(0))?.collect()
    }

    /// Visits each row of `table`, if there is one. A column that it lacks reads as null.
    fn each(&self, table: &str, wanted: &[&str], mut visit: impl FnMut(&Row)) -> Result<()> {
        let present = self.columns(table)?;
        if present.is_empty() {
            return Ok(());
        }
        let column = |&name| if present.contains(name) { name } else { "NULL" };
        let list = wanted.iter().map(column).collect::<Vec<_>>().join(", ");
        let mut query = self.connection.prepare(&format!("SELECT {list} FROM {table}"))?;
        let mut rows = query.query([])?;
        while let Some(row) = rows.next()? {
            visit(row);
        }
        Ok(())
    }
}

#[derive(Default)]
struct Names {
    /// The export's own table of strings.
    stored: HashMap<u64, String>,
    by_stored: HashMap<u64, NameId>,
    by_text: HashMap<String, NameId>,
    texts: Vec<String>,
}

impl Names {
    fn intern(&mut self, text: &str) -> NameId {
        if let Some(&id) = self.by_text.get(text) {
            return id;
        }
        let id = NameId(self.texts.len() as u32);
        self.texts.push(text.to_owned());
        self.by_text.insert(text.to_owned(), id);
        id
    }

    fn stored(&mut self, key: u64, tidy: fn(&str) -> &str) -> NameId {
        if let Some(&id) = self.by_stored.get(&key) {
            return id;
        }
        let text = self.stored.get(&key).map_or("(unnamed)", |text| tidy(text)).to_owned();
        let id = self.intern(&text);
        self.by_stored.insert(key, id);
        id
    }
}

/// `cudaMalloc_v3020` is the `cudaMalloc` of CUDA 3.2. The `_v2` of a driver call is part of its name.
fn without_version(name: &str) -> &str {
    match name.rsplit_once("_v") {
        Some((base, tail)) if tail.len() >= 4 && tail.bytes().all(|b| b.is_ascii_digit()) => base,
        _ => name,
    }
}

fn thread(row: &Row, column: usize) -> Thread {
    Thread::unpack(number(row, column))
}

fn span(row: &Row) -> Span {
    let start = number(row, 0);
    Span { start, end: number(row, 1).max(start) }
}

/// Events from before a delayed start have negative times, which count as zero.
fn optional(row: &Row, column: usize) -> Option<u64> {
    row.get_ref_unwrap(column).as_i64().ok().map(|value| value.max(0) as u64)
}

fn number(row: &Row, column: usize) -> u64 {
    optional(row, column).unwrap_or(0)
}

/// A program may put any bytes in a range's name.
fn text(row: &Row, column: usize) -> Option<String> {
    match row.get_ref_unwrap(column) {
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => Some(String::from_utf8_lossy(bytes).into()),
        _ => None,
    }
}
