//! A finding in words: what was seen, and what to do.

use std::path::Path;

use cuda_build_formats::names::demangle;

use super::words::{file_name, percent, time};
use crate::ui;
use crate::ui::words::{count, short_name};
use crate::verbs::build::timings::analysis::{File, Finding, Timings};

pub struct Advice {
    pub seen: String,
    /// Code stands between backticks. It holds no name from the build.
    pub next: &'static str,
}

pub fn advice(finding: &Finding<'_>, timings: &Timings<'_>, workspace: &Path) -> Advice {
    let name = |file: File<'_>| file_name(file, workspace);
    let names = |files: &[File<'_>]| match files.len() {
        1 => name(files[0]),
        all => format!("{} and {}", name(files[0]), count(all - 1, "more file")),
    };
    let of_cpu = |ms: u64| format!("{}, {} of the CPU time", time(ms), percent(ms, timings.cpu_ms()));
    let (machine, per_core) = (timings.machine, time(timings.cpu_ms_per_core()));
    let (seen, next) = match finding {
        Finding::LongFile { file, ms } => (
            format!("The build waits for {}: {} of the critical path.", name(*file), time(*ms)),
            "Move its kernels or template instances into several `.cu` files, which compile side by side and are \
             cached apart. `split_kernels(true)` or `CUDA_BUILD_SPLIT=on` can do that for you.",
        ),
        Finding::BuildsInTurn { package, builds } => (
            format!("The script of {package} runs {builds} builds in turn, and each waits for its slowest file."),
            "Give the files to one `Build`, with `file_with` for their own options, or run the builds in \
             `std::thread::scope`.",
        ),
        Finding::Waiting { elapsed_ms } => (
            format!("The steps took {}, where {} would do.", time(*elapsed_ms), time(timings.floor_ms())),
            "They waited for cores, job tokens, memory or other crates. Look for a low `CUDA_BUILD_JOBS` and for other \
             load on the machine; `cargo build --timings` shows what Cargo ran meanwhile.",
        ),
        Finding::FewJobs => (
            format!("The job limit allows {} of {} cores, with {per_core} of work each.", machine.jobs, machine.cores),
            "Raise `--jobs`, or `build.jobs` in Cargo's configuration.",
        ),
        Finding::CpuBound => (
            format!("The cores are the limit: {per_core} of work each, on {}.", count(machine.cores, "core")),
            "Only less work or more cores will help. In CI, keep the folder `CUDA_BUILD_CACHE` from run to run.",
        ),
        Finding::ManyArchs { archs, spare_ms } => (
            format!("Of {archs} architectures, all but the costliest took {}.", of_cpu(*spare_ms)),
            "While you develop, build for your own GPU alone: `--archs native`, or `CUDA_ARCHS=native`.",
        ),
        Finding::CostlyKernel { kernel, of_ms } => (
            format!(
                "{} in {} has {} of ptxas's time.",
                short_name(&demangle(kernel.symbol)),
                name(kernel.file),
                percent(kernel.ms, *of_ms)
            ),
            "Give it a file of its own, so that edits to its neighbours leave it cached. Look at its `#pragma unroll` \
             and `__forceinline__`.",
        ),
        Finding::Preprocessing { ms } => (
            format!("Preprocessing took {}.", of_cpu(*ms)),
            "It runs for each file and architecture. Include fewer headers, or join very small files.",
        ),
        Finding::Packing { ms } => (
            format!("Packing the images took {}.", of_cpu(*ms)),
            "`compress(false)` saves most of that, and gives larger binaries.",
        ),
        Finding::MuchMemory { bytes } => (
            format!("The steps that ran together held up to {}.", ui::bytes(*bytes)),
            "To leave more for other programs, cap each script's steps with `CUDA_BUILD_JOBS`.",
        ),
        Finding::WholeCalls { reason, files } => (
            format!("{}: one whole nvcc call, because {reason}.", names(files)),
            "Remove that cause if you can: the steps of a whole call are not cached or scheduled one by one.",
        ),
        Finding::NotCached { reason, files } => (
            format!("{}: not cached whole: {reason}.", names(files)),
            "Remove that cause if you can: it makes the build script run on every build.",
        ),
    };
    Advice { seen, next }
}
