//! The least time in which a build's steps could have run.

use std::collections::BTreeMap;

use cuda_build::manifest::{BuildRecord, SourceRecord, StepRecord};

/// Milliseconds for each tool.
type ByTool<'a> = BTreeMap<&'a str, u64>;

pub fn steps(build: &BuildRecord) -> impl Iterator<Item = &StepRecord> {
    build.sources.iter().flat_map(|source| &source.steps)
}

fn total(times: &ByTool<'_>) -> u64 {
    times.values().sum()
}

/// The steps of the slowest architecture, and those that belong to none. The runs of one tool can all overlap, and
/// the host compiler runs beside ptxas.
fn chain(source: &SourceRecord) -> ByTool<'_> {
    let compiling = || source.steps.iter().filter(|step| !["preprocess", "host-compiler"].contains(&&*step.tool));
    let through = |one: &StepRecord| {
        let mut longest = ByTool::new();
        for step in compiling().filter(|step| step.arch.is_none() || step.arch == one.arch) {
            longest.entry(&step.tool).and_modify(|ms| *ms = step.ms.max(*ms)).or_insert(step.ms);
        }
        longest
    };
    compiling().map(through).max_by_key(total).unwrap_or_default()
}

fn listed(times: &ByTool<'_>) -> String {
    times.iter().map(|(tool, &ms)| format!("{tool} {:.1}", ms as f64 / 1e3)).collect::<Vec<_>>().join(", ")
}

/// No schedule of these steps can beat the larger of the two.
pub fn print_floor(build: &BuildRecord, jobs: usize) {
    let mut cpu = ByTool::new();
    for step in steps(build) {
        *cpu.entry(&step.tool).or_default() += step.cpu_ms.unwrap_or(0);
    }
    let chains = build.sources.iter().map(|source| (source, chain(source)));
    let (source, longest) = chains.max_by_key(|(_, chain)| total(chain)).unwrap();
    println!(
        "floor: processor time over {jobs} cores is {:.1} s ({})",
        total(&cpu) as f64 / 1e3 / jobs as f64,
        listed(&cpu)
    );
    println!(
        "floor: the longest chain, of {}, is {:.1} s ({})",
        source.path.file_name().unwrap().display(),
        total(&longest) as f64 / 1e3,
        listed(&longest)
    );
}
