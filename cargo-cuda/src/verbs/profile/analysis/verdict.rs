//! What limits a kernel, and what is wrong with it.
//!
//! Traffic is judged against the ideal for the same instructions, never per request, and a fault
//! counts only if it is large beside the kernel's own run time.

use serde::{Deserialize, Serialize};

use super::lost_time::TINY_KERNEL_NS;
use super::roofline::{Arithmetic, Precision};
use crate::verbs::profile::tools::ncu::{Launch, Metric};

/// Below this share of every peak, a kernel is waiting rather than working.
const BUSY_PERCENT: f64 = 60.0;
/// From here on, only doing less work makes a kernel much faster.
const ROOF_PERCENT: f64 = 80.0;
const LOW_OCCUPANCY_PERCENT: f64 = 50.0;
/// A misaligned but contiguous access needs 1.25 times the ideal, and is not reported.
const UNCOALESCED_RATIO: f64 = 1.5;
const CONFLICT_RATIO: f64 = 1.2;
/// Needless sectors for each cycle of each SM. A kernel at the DRAM roof moves about 0.5 in all.
const NOTICEABLE_SECTORS: f64 = 0.02;
/// Shared memory serves one wavefront a cycle, so this is the share of time lost to conflicts.
const NOTICEABLE_WAVEFRONTS: f64 = 0.05;
/// Of the instructions executed.
const NOTICEABLE_SPILL_PERCENT: f64 = 1.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Bound {
    Compute,
    Memory,
    Latency,
    Launch,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Problem {
    Uncoalesced,
    BankConflicts,
    Spills,
    LowOccupancy,
    SmallGrid,
}

/// The busiest part of the GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Unit {
    Sm,
    Fp64,
    /// FP16 and BF16, outside the tensor cores.
    Half,
    Integer,
    Tensor,
    /// With shared memory, and the pipe that issues loads and stores.
    L1,
    L2,
    Dram,
}

/// What keeps more blocks from running on an SM.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Limiter {
    Warps,
    Registers,
    SharedMemory,
    Blocks,
    Barriers,
}

#[derive(Clone, Debug, Default)]
pub struct Verdict {
    /// `None` where the throughputs were not collected.
    pub bound: Option<Bound>,
    /// With its share of its peak.
    pub busiest: Option<(Unit, f64)>,
    pub problems: Vec<Problem>,
    /// The problems that could not be looked for, for want of their counters.
    pub unchecked: Vec<Problem>,
}

impl Verdict {
    pub fn of(launch: &Launch) -> Self {
        let busiest = busiest(launch);
        let tiny = launch.get(Metric::Duration).is_some_and(|ns| ns < TINY_KERNEL_NS as f64);
        let bound = busiest.map(|(unit, percent)| match unit {
            _ if percent < BUSY_PERCENT && tiny => Bound::Launch,
            _ if percent < BUSY_PERCENT => Bound::Latency,
            Unit::Sm | Unit::Fp64 | Unit::Half | Unit::Integer | Unit::Tensor => Bound::Compute,
            Unit::L1 | Unit::L2 | Unit::Dram => Bound::Memory,
        });
        let mut verdict = Self { bound, busiest, ..Self::default() };
        if bound == Some(Bound::Launch) {
            // Launch overhead dominates so short a kernel, so its other problems cost little.
            return verdict;
        }
        let small_grid = bound.and_then(|bound| Some(bound == Bound::Latency && small_grid(launch)?));
        let low_occupancy = bound.and_then(|bound| {
            let low = launch.get(Metric::AchievedOccupancy)? < LOW_OCCUPANCY_PERCENT;
            Some(low && bound == Bound::Latency && small_grid != Some(true))
        });
        // Extra traffic does not slow a compute-bound kernel while the memory system has spare capacity.
        let hidden = bound == Some(Bound::Compute) && launch.get(Metric::MemoryPercent) < Some(BUSY_PERCENT);
        let wasteful = |traffic: Option<Traffic>, ratio, noticeable| {
            let traffic = traffic?;
            if hidden {
                return Some(false);
            }
            Some(traffic.ratio() >= Some(ratio) && per_sm_cycle(launch, traffic.excess())? >= noticeable)
        };
        let checks = [
            (Problem::Uncoalesced, wasteful(Traffic::global(launch), UNCOALESCED_RATIO, NOTICEABLE_SECTORS)),
            (Problem::BankConflicts, wasteful(Traffic::shared(launch), CONFLICT_RATIO, NOTICEABLE_WAVEFRONTS)),
            (Problem::Spills, spills(launch)),
            (Problem::LowOccupancy, low_occupancy),
            (Problem::SmallGrid, small_grid),
        ];
        for (problem, found) in checks {
            match found {
                Some(true) => verdict.problems.push(problem),
                Some(false) => {}
                None => verdict.unchecked.push(problem),
            }
        }
        verdict
    }

    /// Whether it keeps some part of the GPU busy, and every check was made and passed.
    pub fn is_healthy(&self) -> bool {
        matches!(self.bound, Some(Bound::Compute | Bound::Memory))
            && self.problems.is_empty()
            && self.unchecked.is_empty()
    }

    pub fn at_roof(&self) -> bool {
        self.busiest.is_some_and(|(_, percent)| percent >= ROOF_PERCENT)
    }
}

/// Sectors of global memory or wavefronts of shared memory, and the fewest that would have done.
#[derive(Clone, Copy, Debug)]
pub struct Traffic {
    pub actual: f64,
    pub ideal: f64,
}

impl Traffic {
    pub fn global(launch: &Launch) -> Option<Self> {
        Self::read(launch, Metric::GlobalSectors, Metric::IdealGlobalSectors)
    }

    pub fn shared(launch: &Launch) -> Option<Self> {
        Self::read(launch, Metric::SharedWavefronts, Metric::IdealSharedWavefronts)
    }

    fn read(launch: &Launch, actual: Metric, ideal: Metric) -> Option<Self> {
        Some(Self { actual: launch.get(actual)?, ideal: launch.get(ideal)? })
    }

    /// `None` where there is no such traffic.
    pub fn ratio(self) -> Option<f64> {
        (self.ideal > 0.0).then(|| self.actual / self.ideal)
    }

    pub fn excess(self) -> f64 {
        (self.actual - self.ideal).max(0.0)
    }
}

/// The share of executed instructions that spill a register or fetch it back.
pub fn spill_percent(launch: &Launch) -> Option<f64> {
    let all = launch.get(Metric::Instructions).filter(|&all| all > 0.0)?;
    Some(launch.get(Metric::SpillInstructions)? * 100.0 / all)
}

pub fn limiter(launch: &Launch) -> Option<Limiter> {
    let limits = [
        (Limiter::Warps, Metric::BlocksByWarps),
        (Limiter::Blocks, Metric::BlocksByCount),
        (Limiter::Registers, Metric::BlocksByRegisters),
        (Limiter::SharedMemory, Metric::BlocksByShared),
        (Limiter::Barriers, Metric::BlocksByBarriers),
    ];
    let known = limits.into_iter().filter_map(|(limiter, blocks)| Some((limiter, launch.get(blocks)?)));
    known.min_by(|a, b| a.1.total_cmp(&b.1)).map(|(limiter, _)| limiter)
}

fn busiest(launch: &Launch) -> Option<(Unit, f64)> {
    let (sm, memory) = (launch.get(Metric::SmPercent)?, launch.get(Metric::MemoryPercent)?);
    // A throughput is the highest of its parts, so the part that comes near it is the cause.
    let explains = |part, whole: f64| launch.get(part).is_some_and(|part| part >= whole * 0.97);
    let unit = if memory >= sm {
        let parts = [(Metric::DramPercent, Unit::Dram), (Metric::L1Percent, Unit::L1)];
        parts.into_iter().find(|&(part, _)| explains(part, memory)).map_or(Unit::L2, |(_, unit)| unit)
    } else {
        let plain = Arithmetic::of(launch).filter(|used| !used.pipe.tensor && used.is_the_limit(launch));
        match plain.map(|used| used.pipe.precision) {
            _ if explains(Metric::LoadStorePercent, sm) => Unit::L1,
            // Some GPUs run half of these on the tensor pipe, which then looks full.
            Some(Precision::Fp16 | Precision::Bf16) => Unit::Half,
            _ if explains(Metric::TensorPercent, sm) => Unit::Tensor,
            _ if explains(Metric::Fp64Percent, sm) => Unit::Fp64,
            Some(Precision::Int32) => Unit::Integer,
            _ => Unit::Sm,
        }
    };
    Some((unit, sm.max(memory)))
}

/// Too few blocks to reach every SM, or to half fill those that could hold enough warps.
fn small_grid(launch: &Launch) -> Option<bool> {
    let idle_sms = (launch.shape.blocks as f64) < launch.get(Metric::SmCount)?;
    let waves = launch.get(Metric::Waves).zip(launch.get(Metric::TheoreticalOccupancy));
    Some(idle_sms || waves.is_some_and(|(waves, full)| waves < 1.0 && waves * full < LOW_OCCUPANCY_PERCENT))
}

/// Local memory holds spills and arrays with run-time indexes alike. Older tools cannot tell them
/// apart, and either costs the same.
fn spills(launch: &Launch) -> Option<bool> {
    let spilling = spill_percent(launch).map(|percent| percent >= NOTICEABLE_SPILL_PERCENT);
    let local = launch.get(Metric::LocalSectors).and_then(|sectors| per_sm_cycle(launch, sectors));
    spilling.max(local.map(|rate| rate >= NOTICEABLE_SECTORS))
}

/// `count` for each cycle of each SM that had work.
fn per_sm_cycle(launch: &Launch, count: f64) -> Option<f64> {
    let cycles = launch.get(Metric::Duration)? * launch.get(Metric::SmHertz)? / 1e9;
    let sms = launch.get(Metric::SmCount)?.min(launch.shape.blocks as f64);
    Some(count / (cycles * sms).max(1.0))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::verbs::profile::tools::launch::Shape;
    use Metric::*;

    /// A millisecond on 100 SMs at 1 GHz, at the compute roof, with nothing wrong.
    fn verdict_with(changes: &[(Metric, f64)], without: &[Metric]) -> Verdict {
        let healthy = [
            (Duration, 1e6),
            (SmHertz, 1e9),
            (SmCount, 100.0),
            (SmPercent, 95.0),
            (MemoryPercent, 10.0),
            (AchievedOccupancy, 90.0),
            (Instructions, 1e8),
            (SpillInstructions, 0.0),
            (LocalSectors, 0.0),
            (GlobalSectors, 1e5),
            (IdealGlobalSectors, 1e5),
            (SharedWavefronts, 0.0),
            (IdealSharedWavefronts, 0.0),
        ];
        let values = healthy.iter().chain(changes).filter(|(metric, _)| !without.contains(metric));
        let shape = Shape { blocks: 1000, threads: 256 };
        Verdict::of(&Launch { shape, values: values.copied().collect(), ..Launch::default() })
    }

    #[test]
    fn a_fault_too_small_to_cost_time_is_not_reported() {
        let small = [(GlobalSectors, 8e5), (SharedWavefronts, 32e3), (IdealSharedWavefronts, 1e3)];
        assert_eq!(verdict_with(&[&small[..], &[(MemoryPercent, 99.0)]].concat(), &[]).problems, []);
        assert_eq!(verdict_with(&[(SpillInstructions, 1e3), (LocalSectors, 4e3)], &[]).problems, []);
        assert_eq!(verdict_with(&[(GlobalSectors, 8e6)], &[]).problems, []);
        assert_eq!(verdict_with(&[(GlobalSectors, 8e6), (MemoryPercent, 70.0)], &[]).problems, [Problem::Uncoalesced]);
    }

    #[test]
    fn a_kernel_that_only_issues_loads_is_bound_by_memory() {
        let verdict = verdict_with(&[(LoadStorePercent, 95.0)], &[]);
        assert_eq!((verdict.bound, verdict.busiest), (Some(Bound::Memory), Some((Unit::L1, 95.0))));
    }

    #[test]
    fn local_traffic_stands_in_for_the_spill_counter() {
        assert_eq!(verdict_with(&[(LocalSectors, 5e7)], &[SpillInstructions]).problems, [Problem::Spills]);
    }

    #[test]
    fn a_kernel_with_missing_counters_is_not_called_healthy() {
        assert!(verdict_with(&[], &[]).is_healthy() && !verdict_with(&[], &[IdealGlobalSectors]).is_healthy());
        assert_eq!(verdict_with(&[], &[IdealGlobalSectors]).unchecked, [Problem::Uncoalesced]);
        let verdict = verdict_with(&[], &[MemoryPercent]);
        assert_eq!(verdict.bound, None);
        assert_eq!(verdict.unchecked, [Problem::LowOccupancy, Problem::SmallGrid]);
    }
}
