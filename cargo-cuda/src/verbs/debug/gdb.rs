//! cuda-gdb: its arguments in, and the transcript of a batch run out.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use crate::failure::{Failure, Result};
use crate::nvidia::runtime::{Thread, is_sticky_code, triple_after};
use crate::source::location::Location;

/// Starts each of our sections in the transcript.
const MARK: &str = "@@cargo-cuda ";
/// The commands of a batch run once the program has stopped, with the section that each fills.
const QUERIES: [(&str, &str); 3] =
    [("backtrace", "backtrace 64"), ("locals", "info locals"), ("fault", "info line *$errorpc")];

/// A batch run reads no script of the user's or of the program's.
pub const BATCH_FLAGS: [&str; 6] =
    ["-batch", "-nx", "-iex", "set auto-load no", "-iex", "set auto-load libthread-db on"];

/// The commands that every session starts with. `runner` is the user's, and may be empty.
pub fn setup(runner: &[OsString], has_driver: bool) -> Result<Vec<String>> {
    // cuda-gdb attaches to the driver when it is first loaded, and never again. Loaders such as
    // cudarc open and close it once as a probe, so it is pinned from the start.
    let inherited = std::env::var("LD_PRELOAD").unwrap_or_default();
    let pin = format!("set environment LD_PRELOAD {}", format!("{inherited} libcuda.so.1").trim());
    let mut commands = Vec::from_iter(has_driver.then_some(pin));
    if !runner.is_empty() {
        let words: Vec<String> = runner.iter().map(|word| one_line(word).map(quote)).collect::<Result<_>>()?;
        commands.push(format!("set exec-wrapper {}", words.join(" ")));
    }
    Ok(commands)
}

/// The commands that run to the first fault, and write all that the debugger says to `transcript`.
pub fn batch(transcript: &Path) -> Result<Vec<String>> {
    let settings = [
        "set width 0",
        "set print thread-events off",
        // A source that nvcc was given by a relative path would be named without its package.
        "set filename-display absolute",
        "set cuda context_events on",
        // This prints each failed call and goes on.
        "set cuda api_failures ignore",
        "handle SIGPIPE nostop noprint pass",
        "set logging overwrite on",
        "set logging redirect on",
    ];
    let mut commands: Vec<String> = settings.map(Into::into).into();
    commands.extend([format!("set logging file {}", one_line(transcript.as_ref())?), "set logging enabled on".into()]);
    commands.push("run".into());
    for (section, query) in QUERIES {
        commands.extend([format!("echo {MARK}{section}\\n"), query.into()]);
    }
    commands.push(format!("echo {MARK}end\\n"));
    Ok(commands)
}

fn one_line(text: &OsStr) -> Result<&str> {
    text.to_str().filter(|text| !text.contains('\n')).ok_or_else(|| {
        Failure::bad_input(format!("{text:?} cannot be put in a command of cuda-gdb"))
            .help("use a name that is UTF-8 and holds no line break")
    })
}

fn quote(word: &str) -> String {
    format!("'{}'", word.replace('\'', r"'\''"))
}

/// What a batch run showed.
#[derive(Debug, Default, PartialEq)]
pub struct Transcript {
    /// `None` if the debugger never said.
    pub stop: Option<Stop>,
    /// Whether the debugger saw a CUDA context being made.
    pub saw_context: bool,
    /// The first call to return an error that only a faulting kernel causes.
    pub sticky_error: Option<String>,
    /// The GPU thread in focus. Without one, the frames are the host's.
    pub thread: Option<Thread>,
    /// The line of the instruction that faulted, which the thread may have left already.
    pub fault_line: Option<Location>,
    pub frames: Vec<Frame>,
    pub locals: Vec<String>,
    /// What the debugger said of its own troubles.
    pub debugger_errors: Vec<String>,
}

/// Why the program stopped.
#[derive(Debug, PartialEq)]
pub enum Stop {
    Exited(i32),
    /// A fault on the device, such as "Warp Misaligned Address".
    Exception(String),
    /// Such as "SIGSEGV".
    Signal(String),
}

/// One line of a backtrace.
#[derive(Debug, PartialEq)]
pub struct Frame {
    pub function: String,
    /// For a kernel, its grid and block: `(1,1,1),(256,1,1)`.
    pub shape: Option<String>,
    pub arguments: String,
    pub location: Option<Location>,
}

impl Transcript {
    pub fn parse(lines: impl IntoIterator<Item = String>) -> Self {
        let (mut transcript, mut section) = (Self::default(), String::new());
        for line in lines {
            match (line.strip_prefix(MARK), section.as_str()) {
                (Some(next), _) => section = next.to_owned(),
                (_, "") => transcript.read_event(&line),
                (_, "backtrace") => transcript.frames.extend(Frame::parse(&line)),
                (_, "locals") if line.contains(" = ") => transcript.locals.push(line),
                (_, "fault") => transcript.fault_line = transcript.fault_line.take().or_else(|| fault_line(&line)),
                _ => {}
            }
        }
        transcript
    }

    fn read_event(&mut self, line: &str) {
        let signal = line.split_once("received signal ").or_else(|| line.split_once("terminated with signal "));
        if let Some((name, meaning)) = signal.and_then(|(_, signal)| signal.split_once(", ")) {
            let is_device = name.starts_with("CUDA_EXCEPTION");
            let meaning = meaning.trim_end_matches('.').to_owned();
            self.stop = Some(if is_device { Stop::Exception(meaning) } else { Stop::Signal(name.to_owned()) });
        } else if let Some((_, how)) = line.strip_prefix("[Inferior 1 ").and_then(|rest| rest.split_once(") exited ")) {
            let code = how.strip_prefix("with code ").map(|code| i32::from_str_radix(code.trim_end_matches(']'), 8));
            self.stop = code.unwrap_or(Ok(0)).ok().map(Stop::Exited);
        } else if line.starts_with("[Context Create") {
            self.saw_context = true;
        } else if line.starts_with("[Switching focus to CUDA") {
            let (block, thread) = (triple_after(line, "block"), triple_after(line, "thread"));
            self.thread = block.zip(thread).map(|(block, thread)| Thread { block, thread });
        } else if let Some((_, error)) = line.split_once("API error detected: ") {
            // `cudaFree returned cudaErrorAssert(CUresult=710): …`, or from older debuggers `… returned (0x2c6)`.
            let digits = |start| error.split_once(start)?.1.split(')').next();
            let code = digits("(CUresult=").and_then(|code| code.parse().ok());
            let code = code.or_else(|| u32::from_str_radix(digits("(0x")?, 16).ok());
            if code.is_some_and(is_sticky_code) {
                self.sticky_error.get_or_insert_with(|| error.trim().to_owned());
            }
        } else if is_debugger_error(line) && self.debugger_errors.len() < 8 {
            self.debugger_errors.push(line.to_owned());
        }
    }
}

fn is_debugger_error(line: &str) -> bool {
    let signs = ["fatal:", "error:", "during startup", "ptrace", "not supported", "incompatible", "no executable"];
    signs.iter().any(|sign| line.to_lowercase().contains(sign))
}

/// `Line 21 of "/a/k.cu" starts at address …`
fn fault_line(line: &str) -> Option<Location> {
    let (number, rest) = line.strip_prefix("Line ")?.split_once(" of \"")?;
    Some(Location { path: rest.rsplit_once("\" ")?.0.into(), line: number.parse().ok()? })
}

impl Frame {
    /// `#1  0x7f00 in k<<<(1,1,1),(4,1,1)>>> (n=3) at /a/k.cu:18`; an inlined frame has no address.
    fn parse(line: &str) -> Option<Self> {
        let text = line.strip_prefix('#')?.split_once(' ')?.1.trim_start();
        let text =
            text.split_once(" in ").filter(|(address, _)| address.starts_with("0x")).map_or(text, |(_, rest)| rest);
        let located = text.rsplit_once(") at ").and_then(|(call, place)| {
            let (path, line) = place.rsplit_once(':')?;
            Some((call, Some(Location { path: path.into(), line: line.parse().ok()? })))
        });
        let unlocated = || text.rsplit_once(") from ").map_or(text.strip_suffix(')').unwrap_or(text), |(call, _)| call);
        let (call, location) = located.unwrap_or_else(|| (unlocated(), None));
        let (function, shape, arguments) =
            match call.split_once("<<<(").and_then(|(name, rest)| Some((name, rest.split_once(">>> (")?))) {
                Some((name, (shape, arguments))) => (name, Some(format!("({shape}")), arguments),
                None => {
                    // Template arguments may hold ` (` too, but only outside them does the list of arguments start.
                    let is_outside = |at: &usize| call[..*at].matches('<').count() <= call[..*at].matches('>').count();
                    let start = call.match_indices(" (").map(|(at, _)| at).find(is_outside);
                    start.map_or((call, None, ""), |at| (&call[..at], None, &call[at + 2..]))
                }
            };
        Some(Self { function: function.to_owned(), shape, arguments: arguments.to_owned(), location })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn frames_of_every_shape() {
        let parts = |line| {
            let Frame { function, shape, arguments, location } = Frame::parse(line).unwrap();
            let place = location.map(|at| format!("{}:{}", at.path.display(), at.line));
            [function, shape.unwrap_or_default(), arguments, place.unwrap_or_default()]
        };
        let kernel = "#1  0x7f00 in ns::k<float><<<(1,1,1),(4,1,1)>>> (p=0x10, n=3) at /a (b)/k in.cu:18";
        assert_eq!(parts(kernel), ["ns::k<float>", "(1,1,1),(4,1,1)", "p=0x10, n=3", "/a (b)/k in.cu:18"]);
        assert_eq!(parts("#0  f<fn (), ()> (x=(1, 2)) at a.rs:1"), ["f<fn (), ()>", "", "x=(1, 2)", "a.rs:1"]);
        assert_eq!(parts("#12 0x7f00 in ?? () from /lib/libcuda.so.1"), ["??", "", "", ""]);
    }

    #[test]
    fn an_exit_code_is_octal() {
        let transcript = Transcript::parse(["[Inferior 1 (process 7) exited with code 0145]".to_owned()]);
        assert_eq!(transcript.stop, Some(Stop::Exited(101)));
    }

    #[test]
    fn only_an_error_that_a_kernel_causes_is_a_fault() {
        let is_fault = |error: &str| {
            let line = format!("warning: Cuda Runtime API error detected: cudaFree returned {error}");
            Transcript::parse([line]).sticky_error.is_some()
        };
        assert!(is_fault("cudaErrorIllegalAddress(CUresult=700): an illegal memory access") && is_fault("(0x2bc)"));
        assert!(!is_fault("cudaErrorMemoryAllocation(CUresult=2): out of memory"));
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn every_numbered_line_is_a_frame(text in r"(0x1 in | \(|\)|\) at |<<<\(|>>> \(|<|>|:7|é|f){0,12}") {
            let lines = [format!("{MARK}backtrace"), format!("#0  {text}"), format!("{MARK}fault"), text];
            prop_assert_eq!(Transcript::parse(lines).frames.len(), 1);
        }
    }
}
