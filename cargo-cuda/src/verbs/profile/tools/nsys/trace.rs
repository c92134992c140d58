//! What Nsight Systems saw, as plain records. They are small, since a trace may hold millions.

use cuda_build::Arch;
use serde::Serialize;

use crate::verbs::profile::tools::launch::{Gpu, PciAddress, Shape};

/// A stretch of time, in nanoseconds since tracing began.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span {
    pub start: u64,
    pub end: u64,
}

impl Span {
    pub fn ns(self) -> u64 {
        self.end.saturating_sub(self.start)
    }

    /// Orders spans by their start, and of two that start together puts the outer one first.
    pub(super) fn outer_first(self) -> (u64, std::cmp::Reverse<u64>) {
        (self.start, std::cmp::Reverse(self.end))
    }

    /// How long both spans last at once.
    pub fn overlap(self, other: Span) -> u64 {
        self.end.min(other.end).saturating_sub(self.start.max(other.start))
    }
}

/// An index into [`Trace::names`]. Equal texts have equal indexes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct NameId(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Thread {
    pub process: u32,
    pub id: u32,
}

impl Thread {
    /// A global id packs the process and the thread into 24 bits each.
    pub(super) fn unpack(global: u64) -> Self {
        Self { process: (global >> 24) as u32 & 0xFF_FFFF, id: global as u32 & 0xFF_FFFF }
    }
}

/// Ties work on the GPU to the API call that asked for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Origin {
    pub process: u32,
    pub correlation: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Direction {
    ToDevice,
    ToHost,
    WithinDevice,
    BetweenDevices,
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Transfer {
    Copy { direction: Direction, pageable: bool },
    Memset,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Task {
    Kernel {
        symbol: NameId,
        shape: Shape,
        in_graph: bool,
    },
    /// A CUDA graph that was traced as a whole, without its kernels.
    Graph,
    Transfer {
        kind: Transfer,
        bytes: u64,
    },
}

/// Something that a GPU did.
#[derive(Clone, Copy, Debug)]
pub struct Work {
    pub span: Span,
    pub device: u32,
    pub stream: u32,
    pub origin: Origin,
    pub task: Task,
}

impl Work {
    pub fn computes(&self) -> bool {
        matches!(self.task, Task::Kernel { .. } | Task::Graph)
    }

    /// Whether this is a copy between the host and a GPU.
    pub fn crosses_bus(&self) -> bool {
        let Task::Transfer { kind: Transfer::Copy { direction, .. }, .. } = self.task else { return false };
        matches!(direction, Direction::ToDevice | Direction::ToHost)
    }
}

/// A call of the CUDA runtime or driver.
#[derive(Clone, Copy, Debug)]
pub struct Call {
    pub span: Span,
    pub name: NameId,
    pub thread: Thread,
    pub correlation: u32,
}

impl Call {
    pub fn origin(&self) -> Origin {
        Origin { process: self.thread.process, correlation: self.correlation }
    }
}

/// One instance of an NVTX range. Its name is `domain@range` outside the default domain.
#[derive(Clone, Copy, Debug)]
pub struct Range {
    pub span: Span,
    pub name: NameId,
    pub thread: Thread,
    /// A push/pop range covers its own thread, and a start/end range the whole process.
    pub push_pop: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Phase {
    ContextCreation,
    ModuleLoading,
    PtxCompilation,
    /// Fetching what the driver compiled on an earlier run.
    PtxCacheLoad,
}

/// A stretch in which a thread got ready to use the GPU.
#[derive(Clone, Copy, Debug)]
pub struct StartUp {
    pub span: Span,
    pub thread: Thread,
    pub phase: Phase,
}

#[derive(Clone, Debug)]
pub struct TracedGpu {
    pub gpu: Gpu,
    pub arch: Option<Arch>,
    pub address: Option<PciAddress>,
}

/// A whole trace. Every list of events is in order of start.
#[derive(Debug, Default)]
pub struct Trace {
    pub names: Vec<String>,
    /// By CUDA's number for the device, or by the profiler's where processes number them differently.
    pub gpus: std::collections::BTreeMap<u32, TracedGpu>,
    pub work: Vec<Work>,
    pub calls: Vec<Call>,
    pub ranges: Vec<Range>,
    pub startup: Vec<StartUp>,
    /// Whether `startup` has the driver's own events. Without them, compiling PTX looks like a slow load.
    pub has_driver_events: bool,
    /// When the profiler itself held the program up.
    pub overhead: Vec<Span>,
    /// The profiler's own warnings about the trace.
    pub warnings: Vec<String>,
}

impl Trace {
    pub fn name(&self, id: NameId) -> &str {
        &self.names[id.0 as usize]
    }
}
