//! What would make the build faster.

use std::collections::BTreeMap;

use cuda_build_engine::Tool;

use super::costs::KernelCost;
use super::steps::File;
use super::timings::Timings;
use crate::verbs::build::reasons::by_reason;

/// A build that costs less than this is not worth changing for speed.
const WORTH_CHANGING_MS: u64 = 2_000;
const MUCH_MEMORY: u64 = 8 << 30;
/// Reasons can name files, and then there is one for each.
const MOST_REASONS: usize = 3;

#[derive(Debug)]
pub enum Finding<'a> {
    /// The build waits for this file's steps, which take `ms` of the critical path.
    LongFile {
        file: File<'a>,
        ms: u64,
    },
    /// The critical path leads through this many builds of one script.
    BuildsInTurn {
        package: &'a str,
        builds: usize,
    },
    /// The steps took far longer than their floor, so something else held them back.
    Waiting {
        elapsed_ms: u64,
    },
    /// The cores are the limit, and the job limit leaves some out.
    FewJobs,
    /// The cores are the limit.
    CpuBound,
    /// `spare_ms` went to all but the costliest of the architectures.
    ManyArchs {
        archs: usize,
        spare_ms: u64,
    },
    /// A kernel that has a good part of ptxas's time, in a file with others.
    CostlyKernel {
        kernel: &'a KernelCost<'a>,
        of_ms: u64,
    },
    Preprocessing {
        ms: u64,
    },
    Packing {
        ms: u64,
    },
    MuchMemory {
        bytes: u64,
    },
    WholeCalls {
        reason: &'a str,
        files: Vec<File<'a>>,
    },
    NotCached {
        reason: &'a str,
        files: Vec<File<'a>>,
    },
}

pub fn findings<'a>(timings: &'a Timings<'a>) -> Vec<Finding<'a>> {
    let (mut found, cpu_ms) = (Vec::new(), timings.cpu_ms());
    if cpu_ms >= WORTH_CHANGING_MS {
        let of_tool = |tool| timings.files.iter().map(|file| file.cpu_ms_of(tool)).sum::<u64>();
        let over = |percent: u64, ms: u64| (ms >= cpu_ms / 100 * percent).then_some(ms);
        found.extend(limit(timings));
        found.extend(many_archs(timings));
        found.extend(costly_kernel(&timings.kernels, of_tool(Tool::Ptxas)));
        found.extend(over(35, of_tool(Tool::Preprocess)).map(|ms| Finding::Preprocessing { ms }));
        found.extend(over(10, of_tool(Tool::Fatbinary)).map(|ms| Finding::Packing { ms }));
    }
    let peak = timings.schedule.as_ref().and_then(|schedule| schedule.peak_bytes());
    found.extend(peak.filter(|bytes| *bytes >= MUCH_MEMORY).map(|bytes| Finding::MuchMemory { bytes }));

    // Host code has no steps to lose, and whoever set a wrapper asked for whole calls.
    let lost_steps = timings.files.iter().filter(|file| file.source.archs.is_some() && file.cpu_ms_of(Tool::Nvcc) > 0);
    let whole_calls = by_reason(lost_steps.copied(), |file| file.source.whole_call.as_deref()).into_iter();
    found.extend(whole_calls.take(MOST_REASONS).map(|(reason, files)| Finding::WholeCalls { reason, files }));
    let not_cached = by_reason(timings.files.iter().copied(), |file| file.source.not_cached.as_deref()).into_iter();
    found.extend(not_cached.take(MOST_REASONS).map(|(reason, files)| Finding::NotCached { reason, files }));
    found
}

/// What bounds the build's time: the cores, the critical path, or neither.
fn limit<'a>(timings: &Timings<'a>) -> Option<Finding<'a>> {
    let elapsed_ms = timings.schedule.as_ref().map_or(0, |schedule| schedule.length_ms);
    if elapsed_ms > timings.floor_ms() / 2 * 3 {
        return Some(Finding::Waiting { elapsed_ms });
    }
    if timings.critical_path_ms() <= timings.cpu_ms_per_core() || timings.machine.usable_cores() == 1 {
        return Some(if timings.machine.jobs < timings.machine.cores { Finding::FewJobs } else { Finding::CpuBound });
    }
    let path = &timings.critical_path;
    let files = path.chunk_by(|a, b| std::ptr::eq(a.file.source, b.file.source));
    let (file, ms) =
        files.map(|steps| (steps[0].file, steps.iter().map(|step| step.record.ms).sum())).max_by_key(|(_, ms)| *ms)?;
    Some(match path.chunk_by(|a, b| std::ptr::eq(a.file.build, b.file.build)).count() {
        builds @ 2.. if ms < timings.critical_path_ms() / 3 * 2 => {
            Finding::BuildsInTurn { package: file.package, builds }
        }
        _ => Finding::LongFile { file, ms },
    })
}

fn many_archs<'a>(timings: &Timings<'a>) -> Option<Finding<'a>> {
    let mut archs = BTreeMap::<u32, u64>::new();
    for step in timings.files.iter().flat_map(|file| file.steps()) {
        if let Some(arch) = step.record.arch {
            *archs.entry(arch.number()).or_default() += step.cpu_ms();
        }
    }
    let spare_ms = archs.values().sum::<u64>() - archs.values().max()?;
    (spare_ms >= timings.cpu_ms() / 4).then_some(Finding::ManyArchs { archs: archs.len(), spare_ms })
}

fn costly_kernel<'a>(kernels: &'a [KernelCost<'a>], ptxas_ms: u64) -> Option<Finding<'a>> {
    let (kernel, others) = kernels.split_first()?;
    // Some runs of ptxas give no kernel times, and a whole call has no such step.
    let of_ms = ptxas_ms.max(kernels.iter().map(|kernel| kernel.ms).sum());
    let shares_file = others.iter().any(|other| std::ptr::eq(other.file.source, kernel.file.source));
    (shares_file && kernel.ms >= (of_ms / 4).max(WORTH_CHANGING_MS / 2))
        .then_some(Finding::CostlyKernel { kernel, of_ms })
}
