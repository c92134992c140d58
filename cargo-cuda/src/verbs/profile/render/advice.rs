//! Findings in words: what was seen, with its measurements, and the next thing to try.

use cuda_build::Arch;

use super::names::Names;
use super::units::{self, count, percent, time, whole_time};
use crate::verbs::profile::analysis::Counters;
use crate::verbs::profile::analysis::lost_time::{Cause, Copies, Evidence, Gap, LostTime, PtxOrigin};
use crate::verbs::profile::analysis::timeline::Timeline;
use crate::verbs::profile::analysis::verdict::{self, Bound, Limiter, Problem, Traffic, Unit};
use crate::verbs::profile::tools::ncu::Metric;

#[derive(Debug)]
pub struct Advice {
    /// A fixed word, for programs and for looking up in the manual.
    pub code: String,
    pub seen: String,
    pub details: Vec<String>,
    pub next: String,
}

impl Advice {
    pub fn new(code: impl Into<String>, seen: String, next: impl Into<String>) -> Self {
        Self { code: code.into(), seen, details: Vec::new(), next: next.into() }
    }
}

/// The word for a [`Bound`] or a [`Problem`], which is the one that JSON and saved profiles have.
pub fn word(value: impl serde::Serialize) -> String {
    serde_json::json!(value).as_str().unwrap_or_default().to_owned()
}

pub fn limiter_words(limiter: Limiter) -> &'static str {
    match limiter {
        Limiter::Warps => "warps",
        Limiter::Registers => "registers",
        Limiter::SharedMemory => "shared memory",
        Limiter::Blocks => "blocks per SM",
        Limiter::Barriers => "barriers",
    }
}

/// What a sampled warp was waiting for, where ncu's word for it does not say.
pub fn stall_meaning(reason: &str) -> Option<&'static str> {
    Some(match reason {
        "long_scoreboard" => "global or local memory",
        "short_scoreboard" => "shared memory or special math",
        "mio_throttle" => "shared memory queue full",
        "lg_throttle" => "load/store queue full",
        "tex_throttle" => "texture or FP64 queue full",
        "math_pipe_throttle" => "math pipe busy",
        "not_selected" => "ready, but another warp ran",
        "wait" => "the previous instruction",
        "drain" => "stores at exit",
        "no_instructions" => "instruction fetch",
        "imc_miss" => "constant cache",
        _ => return None,
    })
}

pub fn for_lost_time(lost: &LostTime, timeline: &Timeline, names: &Names) -> Advice {
    let cost = whole_time(lost.cost_ns);
    let mut advice = match &lost.kind {
        Cause::LongGaps { count: gaps, longest } => Advice {
            details: longest.iter().map(|gap| describe_gap(gap, timeline.chart.span.start)).collect(),
            ..Advice::new(
                "long-gaps",
                format!(
                    "the GPU sat idle for {cost}, in {} of 1 ms or more",
                    crate::ui::words::count(*gaps as u64, "gap")
                ),
                "queue the next work before the host turns to other things, and allocate once, outside loops",
            )
        },
        Cause::ContextCreation => Advice::new(
            "context-creation",
            format!("the GPU sat idle for {cost} while a CUDA context was created"),
            "keep one context for the life of the program, and one process for the work",
        ),
        Cause::ModuleLoading => Advice::new(
            "module-loading",
            format!("the GPU sat idle for {cost} while modules were loaded, which happens once, at first use"),
            "load at the start, with CUDA_MODULE_LOADING=EAGER or a warm-up; `--nvtx` leaves a warm-up out",
        ),
        Cause::PtxCompilation { evidence, symbol, origin } => {
            let seen = match evidence {
                Evidence::Compiled => format!("the driver compiled PTX for {cost}"),
                Evidence::Cached => {
                    format!("the driver compiles PTX on a machine's first run, and took {cost} to fetch the result")
                }
                Evidence::SlowLoad => {
                    format!("by their length, loads of {cost} were the driver compiling PTX")
                }
            };
            let before = symbol.as_ref().map_or(String::new(), |symbol| format!(", ahead of {}", names.get(symbol)));
            let device = timeline.devices.iter().find(|device| device.number == lost.device);
            let next = against_ptx_compilation(*origin, device.and_then(|device| device.gpu.as_ref()?.arch));
            Advice::new("ptx-compilation", seen + &before, next)
        }
        Cause::TinyLaunches { launches, median_ns, symbol } => Advice::new(
            "tiny-launches",
            format!(
                "{} launches, chiefly of {}, ran for only {} each, and the GPU waited {cost} for them",
                count(*launches as u64),
                names.get(symbol),
                time(*median_ns),
            ),
            "give each launch more work, fuse neighbouring kernels, or replay them as a CUDA graph",
        ),
        Cause::SyncAfterLaunch { launches, symbol } => Advice::new(
            "sync-after-launch",
            format!(
                "the host synchronised after each of {} launches, chiefly of {}, which left the GPU idle for {cost}",
                count(*launches),
                names.get(symbol),
            ),
            "a stream runs its launches in order: synchronise once, where the host needs the result",
        ),
        Cause::PageableCopies { copies, bytes } => Advice::new(
            "pageable-copies",
            format!(
                "{} in {} went through pageable memory, taking {cost} at {}",
                crate::ui::bytes(*bytes),
                crate::ui::words::count(*copies as u64, "copy"),
                units::bandwidth(*bytes as f64 * 1e9 / lost.cost_ns.max(1) as f64),
            ),
            "pin the host buffers with cudaMallocHost or cudaHostRegister, and reuse them",
        ),
        Cause::NoOverlap { copy_ns, compute_ns } => Advice::new(
            "no-overlap",
            format!(
                "copies ({}) never overlap kernels ({}), which could hide up to {cost}",
                whole_time(*copy_ns),
                whole_time(*compute_ns),
            ),
            "split the data, and use cudaMemcpyAsync from pinned memory on two or more streams",
        ),
        Cause::MostlyCopies { copy_ns, compute_ns, copies } => Advice::new(
            "mostly-copies",
            format!(
                "copies take {} and kernels only {}, so faster kernels would gain little",
                whole_time(*copy_ns),
                whole_time(*compute_ns)
            ),
            match copies {
                Copies::Small => {
                    "most of that is in small copies: join them, or pass single values as a kernel's arguments"
                }
                Copies::OverTheBus => {
                    "leave data on the GPU between steps, send it in a narrower type, and fetch only the result"
                }
                Copies::OnTheGpu => "most of that is within the GPU: work in place, or pass a view in place of a copy",
            },
        ),
    };
    if timeline.devices.len() > 1 {
        advice.seen = format!("on GPU {}, {}", lost.device, advice.seen);
    }
    advice
}

fn against_ptx_compilation(origin: Option<PtxOrigin>, arch: Option<Arch>) -> String {
    const KEEP: &str =
        "keep the driver's cache between runs: CUDA_CACHE_PATH names its folder, ~/.nv/ComputeCache by default";
    let (gpu, list) =
        arch.map_or(("this GPU".to_owned(), "native".to_owned()), |arch| (arch.to_string(), arch.short_name()));
    let build = format!("build machine code for {gpu}: add {list} to CUDA_ARCHS or `archs`");
    match origin {
        Some(PtxOrigin::Fatbin) => format!("{build}; `cargo cuda objdump --runs-on {list}` checks it"),
        Some(PtxOrigin::Text) => format!(
            "the program embeds PTX alone: in your own script, make `fatbins` instead; for a dependency, {KEEP}"
        ),
        Some(PtxOrigin::Nvrtc) => format!(
            "the PTX is from NVRTC: ask it for machine code for {gpu} (nvrtcGetCUBIN) and store that; for a dependency, {KEEP}"
        ),
        None => format!("{build}; if the program embeds PTX alone or uses NVRTC, {KEEP}"),
    }
}

fn describe_gap(gap: &Gap, origin_ns: u64) -> String {
    format!(
        "{} at {}: the host was in {}{}",
        whole_time(gap.idle_ns),
        whole_time(gap.start_ns.saturating_sub(origin_ns)),
        gap.call.as_deref().unwrap_or("its own code"),
        gap.range.as_ref().map_or(String::new(), |range| format!(", inside the range `{range}`")),
    )
}

/// The verdict. Its `next` is empty where a problem's own advice comes first.
pub fn for_bound(counters: &Counters) -> Advice {
    let verdict = &counters.verdict;
    let (Some(bound), Some((unit, used))) = (verdict.bound, verdict.busiest) else {
        let seen = "no verdict: the SM and memory throughputs are unknown".to_owned();
        return Advice::new("unknown", seen, "profile with `cargo cuda profile`, or give ncu `--set full`");
    };
    let (part, remedy) = match unit {
        Unit::Sm => ("the SMs' arithmetic", "do fewer operations: lower precision, tensor cores, or fast math"),
        Unit::Fp64 => ("the FP64 pipe", "use float where it will do: a literal such as 0.5 makes an expression double"),
        Unit::Half => ("half-precision arithmetic", "work on pairs, with half2 or bfloat162, or use the tensor cores"),
        Unit::Integer => (
            "integer arithmetic",
            "use 32-bit indexes, move index arithmetic out of loops, and divide only by constants",
        ),
        Unit::Tensor => ("the tensor cores", "use a narrower type, or structured sparsity"),
        Unit::L1 => ("L1 and shared memory", "load less often: keep values in registers, and use wider loads"),
        Unit::L2 => ("the L2 cache", "reuse data within a block, through shared memory or registers"),
        Unit::Dram => ("DRAM", "move fewer bytes: fuse with a neighbouring kernel, or use smaller types"),
    };
    let used = percent(used);
    let (seen, next) = match bound {
        Bound::Launch => (
            format!(
                "launch-bound: it runs for {}, about the cost of a launch",
                time(counters.launch.get(Metric::Duration).unwrap_or(0.0))
            ),
            "give each launch more work, fuse it with a neighbour, or use a CUDA graph",
        ),
        Bound::Latency => (
            format!("latency-bound: no part of the GPU is above {used} of its peak"),
            latency_advice(counters.stalls().first().map(|&(reason, _)| reason)),
        ),
        Bound::Compute | Bound::Memory => {
            // Needless traffic can saturate a unit too, so only a healthy kernel is said to be at the roof.
            let place = if verdict.at_roof() && verdict.is_healthy() { ", at the roof" } else { "" };
            (format!("{}-bound{place}: {part} at {used} of peak", word(bound)), remedy)
        }
    };
    let next = match next {
        _ if counters.is_vendors() => {
            "change the call, since the code is NVIDIA's: a narrower type, aligned sizes, or batches"
        }
        _ if !verdict.problems.is_empty() => "",
        next => next,
    };
    Advice::new(word(bound), seen, next)
}

fn latency_advice(commonest_stall: Option<&str>) -> &'static str {
    match commonest_stall.unwrap_or_default() {
        "barrier" | "membar" => "synchronise less often, or even out the work of a block's warps",
        "short_scoreboard" | "mio_throttle" => "use fewer and wider shared memory accesses, and less special math",
        "wait" | "math_pipe_throttle" => "give each thread independent chains of arithmetic",
        "no_instructions" | "branch_resolving" => "branch less, and unroll less if the code is large",
        _ => "have more loads in flight: wider loads, or several elements for each thread",
    }
}

pub fn for_problem(problem: Problem, counters: &Counters) -> Advice {
    let launch = &counters.launch;
    let value = |metric| launch.get(metric).unwrap_or(0.0);
    let excess = |traffic: Option<Traffic>, what: &str| {
        let traffic = traffic.unwrap_or(Traffic { actual: 0.0, ideal: 0.0 });
        let (actual, ideal) = (count(traffic.actual as u64), count(traffic.ideal as u64));
        format!("{:.1}× the ideal {what} ({actual} for {ideal})", traffic.ratio().unwrap_or(1.0))
    };
    let (seen, next) = match problem {
        Problem::Uncoalesced => (
            format!("global accesses take {}", excess(Traffic::global(launch), "sectors")),
            "let neighbouring threads touch neighbouring addresses: swap the indexes, use a struct of arrays, or go through shared memory",
        ),
        Problem::BankConflicts => (
            format!("shared memory takes {}", excess(Traffic::shared(launch), "wavefronts")),
            "pad each row by one element, as in tile[32][33], or swizzle the index",
        ),
        Problem::Spills => match verdict::spill_percent(launch).filter(|&share| share > 0.0) {
            Some(share) => (
                format!(
                    "{} of its instructions spill or reload, at {} registers",
                    percent(share),
                    value(Metric::Registers)
                ),
                "keep fewer values live, or allow more registers: smaller blocks in __launch_bounds__, or a higher max_registers",
            ),
            None => (
                format!("it moves {} sectors of local memory", count(value(Metric::LocalSectors) as u64)),
                "allow more registers if `cargo cuda report` shows spills; if not, index local arrays only by constants",
            ),
        },
        Problem::LowOccupancy => {
            let (achieved, possible) = (value(Metric::AchievedOccupancy), value(Metric::TheoreticalOccupancy));
            // With room for far more warps than ran, the limiter is not the cause.
            let limiter = verdict::limiter(launch).filter(|_| possible < 100.0 && achieved > possible / 2.0);
            let next = match limiter {
                Some(Limiter::Registers) => "use fewer registers, with __launch_bounds__ or max_registers",
                Some(Limiter::SharedMemory) => {
                    "use less shared memory for each block, or more threads with the same amount"
                }
                Some(Limiter::Blocks | Limiter::Barriers) => "use larger blocks, of 128 threads or more",
                Some(Limiter::Warps) => "use a block size that divides the SM's warps, such as 128 or 256",
                None => "even out the work between warps and between blocks, and give very short blocks more to do",
            };
            let (achieved, possible) = (percent(achieved), percent(possible));
            (format!("{achieved} occupancy, of a possible {possible}, is too little to hide the waiting"), next)
        }
        Problem::SmallGrid => (
            format!(
                "{} of {} threads is too little work to fill {} SMs",
                crate::ui::words::count(launch.shape.blocks, "block"),
                launch.shape.threads,
                value(Metric::SmCount),
            ),
            "launch several blocks for each SM, each with less work, or run other kernels beside it",
        ),
    };
    Advice::new(word(problem), seen, if counters.is_vendors() { "" } else { next })
}
