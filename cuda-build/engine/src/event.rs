//! What the engine tells its callers: events while it works, and a result for each request.

use std::process::ExitStatus;
use std::sync::Arc;

use cuda_build_toolkit::Error;
use cuda_build_toolkit::arch::Arch;
pub use cuda_build_toolkit::process::Run;

use crate::inputs::Inputs;
use crate::inputs::included::Included;
use crate::inputs::pass_text::PassText;
use crate::nvcc::tools::Tool;

pub(crate) type Result<T> = std::result::Result<T, Stop>;

/// Gets each event with the index of its request. It is called from several threads.
pub type Observer = Arc<dyn Fn(usize, Event) + Send + Sync>;

keywords! {
    /// Where an output came from.
    pub enum Outcome {
        /// It was already in place.
        Fresh = "fresh",
        /// It was in the cache, whole.
        Cached = "cached",
        /// Compilers ran.
        Compiled = "compiled",
    }
}

/// Something that happened to one request.
#[derive(Clone, Debug)]
pub enum Event {
    /// The output that is in place will not do, for this reason.
    Outdated(String),
    /// nvcc is called whole and not step by step, for this reason.
    WholeCall(String),
    /// Its kernels were to be compiled in groups and are not, for this reason.
    NotSplit(&'static str),
    /// A program has started.
    StepStarted {
        /// Which.
        tool: Tool,
        /// Its architecture, if it has one.
        arch: Option<Arch>,
    },
    /// A step has ended.
    StepFinished {
        /// Which.
        tool: Tool,
        /// Its architecture, if it has one.
        arch: Option<Arch>,
        /// What it took; `None` if its result came from the cache.
        run: Option<Run>,
    },
    /// Something that the user should know, though the build goes on.
    Notice(String),
    /// The output is in place.
    Finished(Outcome),
}

/// What one program printed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message {
    /// The program.
    pub tool: Tool,
    /// The architecture that it worked on, if it was only one.
    pub arch: Option<Arch>,
    /// Its standard output.
    pub stdout: String,
    /// Its standard error.
    pub stderr: String,
}

impl Message {
    /// Both outputs.
    pub fn text(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }
}

/// An output that is in place.
#[derive(Clone, Debug)]
pub struct Done {
    /// What the compilers printed when they made it, in nvcc's order.
    pub messages: Vec<Message>,
    /// What it depends on.
    pub inputs: Inputs,
    /// The headers that it includes. They are all there only if the inputs can be cached.
    pub included: Included,
    /// What each of its device passes was given. It is empty where nvcc's commands could not be had.
    pub texts: Vec<PassText>,
}

/// Why a request has no output.
#[derive(Clone, Debug)]
pub enum Stop {
    /// Programs failed. Several architectures may do so at once.
    Failed(Vec<Failure>),
    /// Something else had failed, or the process was interrupted.
    Cancelled,
    /// A file could not be read or written, or a setting is wrong.
    Error(Error),
}

/// A program that failed.
#[derive(Clone, Debug)]
pub struct Failure {
    /// How it ended.
    pub status: ExitStatus,
    /// What it printed.
    pub message: Message,
}

impl Failure {
    /// Whether it, or a program that it started, was killed as the kernel kills for memory, or was refused memory.
    pub fn is_for_memory(&self) -> bool {
        #[cfg(unix)]
        let by_signal = std::os::unix::process::ExitStatusExt::signal(&self.status) == Some(libc::SIGKILL);
        #[cfg(not(unix))]
        let by_signal = false;
        let signs =
            ["due to signal 9", "Killed", "out of memory", "Memory allocation failure", "virtual memory exhausted"];
        // An indented line quotes the source.
        let says = |line: &str| !line.starts_with(' ') && signs.iter().any(|sign| line.contains(sign));
        by_signal || self.status.code() == Some(137) || self.message.text().lines().any(says)
    }
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

impl Stop {
    /// The graver of two reasons, or both if programs failed.
    pub(crate) fn with(self, later: Self) -> Self {
        match (self, later) {
            (Self::Failed(failures), Self::Failed(more)) => Self::Failed([failures, more].concat()),
            (first @ Self::Error(_), _) | (first, Self::Cancelled) => first,
            (_, later) => later,
        }
    }
}
