//! The least time in which a build's steps could have run.

use std::collections::BTreeMap;

use cuda_build::manifest::{BuildRecord, SourceRecord, StepRecord};

pub fn steps(build: &BuildRecord) -> impl Iterator<Item = &StepRecord> {
    build.sources.iter().flat_map(|source| &source.steps)
}

/// The steps of the slowest architecture, and those that belong to none. The runs of one tool can all overlap.
fn chain_ms(source: &SourceRecord) -> u64 {
    let compiling = || source.steps.iter().filter(|step| step.tool != "preprocess");
    let through = |one: &StepRecord| {
        let mut longest = BTreeMap::<&str, u64>::new();
        for step in compiling().filter(|step| step.arch.is_none() || step.arch == one.arch) {
            longest.entry(&step.tool).and_modify(|ms| *ms = step.ms.max(*ms)).or_insert(step.ms);
        }
        longest.values().sum()
    };
    compiling().map(through).max().unwrap_or(0)
}

/// No schedule of these steps can beat the larger of the two.
pub fn print_floor(build: &BuildRecord, jobs: usize) {
    let cpu = steps(build).filter_map(|step| step.cpu_ms).sum::<u64>() as f64 / 1e3;
    let longest = build.sources.iter().max_by_key(|source| chain_ms(source)).unwrap();
    println!(
        "floor: {cpu:.0} s of processor time over {jobs} cores is {:.1} s; the longest chain, of {}, is {:.1} s",
        cpu / jobs as f64,
        longest.path.file_name().unwrap().display(),
        chain_ms(longest) as f64 / 1e3
    );
}
