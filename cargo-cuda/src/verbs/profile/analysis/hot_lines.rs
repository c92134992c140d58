//! The lines of source where a kernel stalls, and where its needless traffic comes from.

use std::path::PathBuf;

use serde::Serialize;

use super::verdict::{Problem, Traffic};
use crate::verbs::profile::tools::ncu::{Launch, Line, Metric};

/// For each reason to be shown.
const LINES_SHOWN: usize = 3;
const NOTICEABLE_PERCENT: f64 = 10.0;
/// With fewer samples than this, a line's share is mostly noise.
pub const ENOUGH_SAMPLES: f64 = 100.0;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct HotLine {
    pub file: PathBuf,
    pub line: u32,
    pub text: String,
    /// The line's share of the kernel's sampled warps.
    pub samples_percent: Option<f64>,
    /// The next three are given only where the kernel has that problem and the line has a part in it.
    pub global_sectors_ratio: Option<f64>,
    pub shared_wavefronts_ratio: Option<f64>,
    pub local_sectors_percent: Option<f64>,
    /// The executed instructions that spill and reload here, if the kernel uses local memory for nothing else.
    pub spill_stores: Option<u64>,
    pub spill_loads: Option<u64>,
}

/// In the order of the source.
pub fn find(launch: &Launch, problems: &[Problem], lines: &[Line]) -> Vec<HotLine> {
    let global =
        |line: &Line| Traffic { actual: line.get(Metric::GlobalSectors), ideal: line.get(Metric::IdealGlobalSectors) };
    let shared = |line: &Line| Traffic {
        actual: line.get(Metric::SharedWavefronts),
        ideal: line.get(Metric::IdealSharedWavefronts),
    };
    let had = |problem, whole: Option<f64>| whole.filter(|_| problems.contains(&problem));
    let samples = launch.get(Metric::Samples).filter(|&samples| samples >= ENOUGH_SAMPLES);
    let local = had(Problem::Spills, launch.get(Metric::LocalSectors));
    // ncu counts spills for the whole kernel only, but gives each line's instructions.
    let local_instructions: f64 = lines.iter().map(|line| line.unlisted_local).sum();
    let only_spills = local_instructions > 0.0 && launch.get(Metric::SpillInstructions) >= Some(local_instructions);

    let stalling = worst(lines, samples, |line| line.get(Metric::Samples));
    let spilling = worst(lines, local, |line| line.get(Metric::LocalSectors));
    let excess = had(Problem::Uncoalesced, Traffic::global(launch).map(Traffic::excess));
    let scattering = worst(lines, excess, |line| global(line).excess());
    let excess = had(Problem::BankConflicts, Traffic::shared(launch).map(Traffic::excess));
    let conflicting = worst(lines, excess, |line| shared(line).excess());

    let mut chosen = [&stalling[..], &spilling, &scattering, &conflicting].concat();
    chosen.sort_unstable();
    chosen.dedup();
    let describe = |at: usize| {
        let line = &lines[at];
        let share = |metric, whole: Option<f64>| Some(line.get(metric) * 100.0 / whole?);
        let spills = |count: f64| (only_spills && spilling.contains(&at)).then_some(count as u64);
        HotLine {
            file: line.file.clone(),
            line: line.number,
            text: line.text.clone(),
            samples_percent: share(Metric::Samples, samples),
            global_sectors_ratio: global(line).ratio().filter(|_| scattering.contains(&at)),
            shared_wavefronts_ratio: shared(line).ratio().filter(|_| conflicting.contains(&at)),
            local_sectors_percent: share(Metric::LocalSectors, local).filter(|_| spilling.contains(&at)),
            spill_stores: spills(line.local_stores),
            spill_loads: spills(line.local_loads),
        }
    };
    chosen.into_iter().map(describe).collect()
}

/// The indexes of the lines with the largest parts of `whole`. The worst is kept however small its
/// part, since an unrolled kernel may spread one fault over many lines.
fn worst(lines: &[Line], whole: Option<f64>, part: impl Fn(&Line) -> f64) -> Vec<usize> {
    let Some(whole) = whole else { return Vec::new() };
    let mut order: Vec<usize> =
        (0..lines.len()).filter(|&at| !lines[at].is_callers && part(&lines[at]) > 0.0).collect();
    order.sort_by(|&a, &b| part(&lines[b]).total_cmp(&part(&lines[a])));
    let noticeable = order.iter().take_while(|&&at| part(&lines[at]) * 100.0 >= whole * NOTICEABLE_PERCENT);
    order.truncate(noticeable.count().clamp(1, LINES_SHOWN));
    order
}
