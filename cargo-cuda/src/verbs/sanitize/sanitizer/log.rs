//! Reads the text log as a stream.

use std::io::{self, BufRead};

use super::input::Utf8Lines;
use super::record::*;
use super::tool::Tool;
use crate::nvidia::runtime::{Thread, triple_after};
use crate::source::location::Location;

/// What every line of the log starts with.
const PREFIX: &str = "========= ";
/// Further lines of one record are dropped: only an endless stack has so many.
const MAX_RECORD_BYTES: usize = 4 << 20;

/// How the lines start that say nothing of what was checked or found. Any other line keeps a run from being clean.
const HARMLESS: [&str; 15] = [
    "Generating coredump",
    "It can be loaded in the debugger",
    "cuda-gdb -ex",
    // Races that store the same value, under `--print-level info`.
    "Info: Potential ",
    "Info: Race reported between ",
    // `--print-session-details`
    "Process ID:",
    "Created:",
    "System OS:",
    "OS build:",
    "System CPU:",
    "CPU architecture:",
    "Computer Name:",
    "Target application:",
    "CUDA version:",
    "Display Driver version:",
];

/// The log's closing lines.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Totals {
    /// How many errors the tool counted. `None` if it never got as far as its summary.
    pub errors: Option<u64>,
    /// How many of them it left out of its reports.
    pub unrecorded: u64,
    /// Whether it says that the program ended before any CUDA call.
    pub no_cuda_call: bool,
    /// Whether it says that the program failed.
    pub program_failed: bool,
    /// Whether it counts leaks in a summary of their own.
    pub has_leaks: bool,
    /// Runs that began and have no summary. One file may hold several runs.
    pub unfinished: u64,
    /// The tool, if it has a summary of its own.
    pub tool: Option<Tool>,
}

/// Gives each record to `sink`. Lines without the prefix are the program's own, and are skipped.
pub fn read(input: impl BufRead, mut sink: impl FnMut(Record)) -> io::Result<Totals> {
    let (mut lines, mut totals) = (Utf8Lines::new(input), Totals::default());
    let (mut block, mut block_bytes) = (Vec::<String>::new(), 0);
    loop {
        let line = lines.next_line()?;
        let text = own_text(line);
        if line.is_empty() || text.is_some_and(|text| !text.starts_with("   ")) {
            if let Some((head, body)) = block.split_first()
                && !totals.read_line(head, body)
            {
                records(head, body).into_iter().for_each(&mut sink);
            }
            block.clear();
            block_bytes = 0;
        }
        match text {
            _ if line.is_empty() => return Ok(totals),
            Some(text) if !text.is_empty() && block_bytes < MAX_RECORD_BYTES => {
                block_bytes += line.len();
                block.push(text.trim_start().to_owned());
            }
            _ => {}
        }
    }
}

/// What follows the prefix. That may follow a CI system's timestamp, or output of the program with no line break.
pub fn own_text(line: &str) -> Option<&str> {
    let (before, text) =
        line.split_once(PREFIX).or_else(|| Some((line.trim_end().strip_suffix(PREFIX.trim_end())?, "")))?;
    let is_rule = before.ends_with('=') && (text.is_empty() || text.trim_end().ends_with("=="));
    (!is_rule).then_some(text.trim_end())
}

impl Totals {
    /// Counts `line` if it is about the run, and says whether it was. Any other line starts a record.
    fn read_line(&mut self, line: &str, body: &[String]) -> bool {
        let mut numbers = line.split([' ', '(']).filter_map(number);
        if line.starts_with("Error: process didn't terminate successfully") {
            self.program_failed = true;
        } else if !body.is_empty() {
            return line.starts_with("Info: ") && is_harmless(line) || line.starts_with("It can be loaded");
        } else if line == "COMPUTE-SANITIZER" {
            self.unfinished += 1;
        } else if line.contains(" were not printed") || line.contains(" were skipped") {
            self.unrecorded = self.unrecorded.saturating_add(numbers.next().unwrap_or(1));
        } else if line.contains("terminated before first instrumented") {
            self.no_cuda_call = true;
            self.unfinished = self.unfinished.saturating_sub(1);
        } else if line.starts_with("Tracking kernels launched by child processes") {
            return self.no_cuda_call;
        } else if line.starts_with("LEAK SUMMARY:") {
            self.tool = Some(Tool::Memcheck);
            self.has_leaks |= numbers.any(|number| number > 0);
        } else if line == "Target application returned an error" {
            self.program_failed = true;
        } else if line.starts_with("ERROR SUMMARY:") {
            numbers.next().into_iter().for_each(|errors| self.finish_run(errors));
        } else if line.starts_with("RACECHECK SUMMARY:") {
            self.tool = Some(Tool::Racecheck);
            if let (Some(shown), Some(errors), Some(warnings)) = (numbers.next(), numbers.next(), numbers.next()) {
                let all = errors.saturating_add(warnings);
                self.finish_run(all);
                self.unrecorded = self.unrecorded.max(all.saturating_sub(shown));
            }
        } else {
            return is_harmless(line);
        }
        true
    }

    fn finish_run(&mut self, errors: u64) {
        self.errors = Some(self.errors.unwrap_or(0).saturating_add(errors));
        self.unfinished = self.unfinished.saturating_sub(1);
    }
}

fn is_harmless(line: &str) -> bool {
    HARMLESS.iter().any(|start| line.starts_with(start))
}

fn records(head: &str, body: &[String]) -> Vec<Record> {
    let frames = |labels: &[&str]| -> Vec<Frame> {
        let labelled = |line: &String| labels.iter().find_map(|label| line.strip_prefix(label).map(frame));
        body.iter().filter_map(labelled).collect()
    };
    let thread = after(body, "by ").and_then(|line| thread(line, "thread", line));
    let record =
        |fault| Record { fault, thread, device: frames(&["at ", "Device Frame:"]), host: frames(&["Host Frame:"]) };
    let faults = race(head, body).or_else(|| Some(vec![fault(head, body)?]));
    faults.unwrap_or_else(|| vec![Fault::Other(head.to_owned())]).into_iter().map(record).collect()
}

fn fault(head: &str, body: &[String]) -> Option<Fault> {
    // `Access to 0x4 is out of bounds`; older tools write `Address` for `Access to`.
    let address = after(body, "Access to ").or_else(|| after(body, "Address "));
    let access = || Access::parse(head, number(address?.split(' ').next()?)?);
    let is_notice = ["Error:", "Warning:", "Fatal:", "Info:", "Internal Sanitizer", "CUDA API "];
    Some(if head.starts_with("Invalid ") && head.contains(" of size ") {
        let problem = Problem::parse(address?.split_once(" is ")?.1);
        Fault::Invalid { access: access()?, problem, nearest: nearest(body) }
    } else if head.starts_with("Uninitialized ") {
        Fault::Uninitialised(access()?)
    } else if head.starts_with("Host API memory access error") {
        Fault::UninitialisedCopy { bytes: size(head)? }
    } else if let Some(problem) = head.strip_prefix("Barrier error detected. ") {
        Fault::Barrier(problem.trim_end_matches('.').to_owned())
    } else if let Some(leak) = head.strip_prefix("Leaked ") {
        let bytes = number(leak.split_once(" bytes")?.0)?;
        Fault::Leak { bytes, device_heap: leak.ends_with("device heap") }
    } else if let Some(error) = head.strip_prefix("Program hit ") {
        Fault::Api(api_error(error)?)
    } else if let Some(detail) = head.strip_prefix("CUDA API Error: ") {
        Fault::ApiDetail(detail.to_owned())
    } else if let Some(problem) = head.strip_prefix("Malloc/Free Error encountered : ") {
        Fault::Exception(problem.to_owned())
    } else if ["Warp ", "Trace/breakpoint", "Stack overflow"].iter().any(|s| head.starts_with(s)) {
        Fault::Exception(head.to_owned())
    } else if is_notice.iter().any(|start| head.starts_with(start)) && after(body, "at ").is_none() {
        let level = head.split_once(':')?.0;
        Fault::notice(head, !level.ends_with("Warning") && level != "Info")
    } else if ["Try using --", "Tracking kernels launched by"].iter().any(|start| head.starts_with(start)) {
        Fault::notice(head, false)
    } else {
        return None;
    })
}

/// `cudaErrorX (error 2) due to "out of memory" on CUDA API call to cudaMalloc.`
fn api_error(text: &str) -> Option<ApiError> {
    let (name, rest) = text.split_once(" (error ")?;
    let (code, rest) = rest.split_once(')')?;
    let (reason, call) = rest.rsplit_once(" on CUDA API call to ")?;
    Some(ApiError {
        call: call.trim_end_matches('.').to_owned(),
        name: name.to_owned(),
        code: code.parse().ok()?,
        message: reason.trim_start_matches(" due to ").trim_matches('"').to_owned(),
    })
}

/// `and is 1 bytes after the nearest allocation at 0x7f00 of size 1,024 bytes`
fn nearest(body: &[String]) -> Option<Allocation> {
    let text = after(body, "and is ")?.split_once("nearest allocation at ")?.1;
    Some(Allocation { address: number(text.split(' ').next()?)?, bytes: size(text)? })
}

fn size(text: &str) -> Option<u64> {
    number(text.split_once(" of size ")?.1.split_once(" bytes")?.0)
}

fn race(head: &str, body: &[String]) -> Option<Vec<Fault>> {
    let side = |text: &str| {
        let (access, place) = text.split_once(" at ")?;
        let thread = thread(access, "Thread", head);
        Some(RaceSide { is_write: !access.starts_with("Read"), frame: frame(place), thread })
    };
    if head.contains(" hazard detected") {
        let sides = [side(body.first()?)?, side(body.get(1)?)?];
        return Some(vec![Fault::Race(Race { sides, hazards: None })]);
    }
    let first = side(head.split_once("Race reported between ")?.1)?;
    let pair = |line: &str| {
        let (other, hazards) = line.rsplit_once(" [")?;
        let hazards = Some(number(hazards.split_once(" hazard")?.0)?);
        Some(Fault::Race(Race { sides: [first.clone(), side(other)?], hazards }))
    };
    let pairs = body.iter().filter_map(|line| line.strip_prefix("and ")).map(pair);
    pairs.collect::<Option<Vec<_>>>().filter(|pairs| !pairs.is_empty())
}

fn thread(text: &str, label: &str, with_block: &str) -> Option<Thread> {
    Some(Thread { block: triple_after(with_block, "in block")?, thread: triple_after(text, label)? })
}

/// `kernel(int *)+0x70 in k.cu:28` on the device, and `function in f.rs:7 [0x7ba31]` on the host.
fn frame(text: &str) -> Frame {
    let text = text.rsplit_once(" [0x").map_or(text, |(before, _)| before).trim();
    let located = text.split_once(" in ").and_then(|(function, place)| {
        let (path, line) = place.rsplit_once(':')?;
        Some((function, Some(Location { path: path.into(), line: line.parse().ok()? })))
    });
    let (function, location) = located.unwrap_or((text, None));
    let function = function.rsplit_once("+0x").map_or(function, |(name, _)| name);
    // A device function that was copied for one kernel is `[clone KERNEL] FUNCTION`.
    let own = function.strip_prefix("[clone ").and_then(|rest| rest.rsplit_once("] "));
    Frame { function: own.map_or(function, |(_, own)| own).to_owned(), location }
}

fn after<'a>(body: &'a [String], start: &str) -> Option<&'a str> {
    body.iter().find_map(|line| line.strip_prefix(start))
}
