//! What each tool and each kernel cost.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use cuda_build_engine::Tool;

use super::steps::File;

#[derive(Debug, Default, PartialEq)]
pub struct ToolCost<'a> {
    pub name: &'a str,
    pub ran: usize,
    /// Steps whose result came from the cache.
    pub hits: usize,
    pub cpu_ms: u64,
    pub peak_bytes: Option<u64>,
}

/// ptxas's time for one kernel, over its architectures. cicc gives no such figure.
#[derive(Debug)]
pub struct KernelCost<'a> {
    pub file: File<'a>,
    pub symbol: &'a str,
    pub archs: usize,
    pub ms: u64,
}

/// The costliest first.
pub fn tools<'a>(files: &[File<'a>]) -> Vec<ToolCost<'a>> {
    let mut tools = BTreeMap::<&str, ToolCost<'a>>::new();
    for file in files {
        for record in file.source.steps.iter().filter(|record| !record.ran) {
            tools.entry(&record.tool).or_default().hits += 1;
        }
        for step in file.steps() {
            let cost = tools.entry(&step.record.tool).or_default();
            cost.ran += 1;
            cost.cpu_ms += step.cpu_ms();
            cost.peak_bytes = cost.peak_bytes.max(step.peak_bytes());
        }
    }
    let mut tools: Vec<_> = tools.into_iter().map(|(name, cost)| ToolCost { name, ..cost }).collect();
    tools.sort_by_key(|cost| Reverse(cost.cpu_ms));
    tools
}

/// The costliest first. A cache replays what ptxas once printed, so a time counts only where ptxas ran now.
pub fn kernels<'a>(files: &[File<'a>]) -> Vec<KernelCost<'a>> {
    let mut kernels = Vec::new();
    for &file in files {
        let is_whole_call = file.steps().any(|step| matches!(step.tool, Some(Tool::Nvcc | Tool::DeviceLink)));
        let timed = file.steps().filter(|step| step.tool == Some(Tool::Ptxas));
        let archs: Vec<_> = timed.filter_map(|step| step.record.arch).collect();
        let mut own = BTreeMap::<&str, (usize, u64)>::new();
        for time in file.source.kernel_times.iter().flatten().filter(|it| is_whole_call || archs.contains(&it.arch)) {
            let (archs, micros) = own.entry(&time.symbol).or_default();
            (*archs, *micros) = (*archs + 1, *micros + time.micros);
        }
        let cost = |(symbol, (archs, micros)): (_, (_, u64))| KernelCost { file, symbol, archs, ms: micros / 1_000 };
        kernels.extend(own.into_iter().map(cost));
    }
    kernels.sort_by_key(|cost| Reverse(cost.ms));
    kernels
}
