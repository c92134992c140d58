//! Which launches ncu should replay.

use std::collections::BTreeSet;

use super::timeline::TracedKernel;
use super::timing::{percent, total};
use crate::verbs::profile::tools::ncu::{Kernels, Launches};

/// Once this much of the time is explained, further kernels are examined only if the user asks.
const MOST_PERCENT: f64 = 80.0;
const DEFAULT_KERNELS: usize = 5;
/// With more launch shapes than this, a few launches of each would take too long.
const MANY_SHAPES: usize = 20;

/// What the user asked for.
#[derive(Clone, Copy, Debug)]
pub struct ReplayOptions {
    /// How many kernels, if that was given.
    pub top: Option<usize>,
    /// Whether the kernels were picked by name.
    pub named: bool,
    pub in_range: bool,
    pub skip: u32,
    pub count: u32,
}

impl ReplayOptions {
    /// How many kernels are shown in detail.
    pub fn kernels(self) -> usize {
        self.top.unwrap_or(if self.named { usize::MAX } else { DEFAULT_KERNELS })
    }

    /// The launches to take when nothing is known about the program.
    pub fn launches(self) -> Launches {
        let Self { skip, count, .. } = self;
        if self.in_range {
            // ncu numbers a kernel's launches from the program's start, so the numbers say nothing
            // about a range.
            Launches::OfEachShape { skip, count }
        } else {
            Launches::Numbered((1..=u64::from(count)).map(|n| n + u64::from(skip)).collect())
        }
    }

    /// The kernels and launches to take. `traced` runs from the longest total time down, and lacks the `reference`.
    pub fn choose(self, traced: &[&TracedKernel], reference: Option<&TracedKernel>) -> (Kernels, Launches) {
        let time_of = |kernels: &[&TracedKernel]| total(kernels.iter().map(|kernel| kernel.timing.total_ns));
        let asked = self.named || self.top.is_some();
        let enough = |count: &usize| !asked && percent(time_of(&traced[..*count]), time_of(traced)) >= MOST_PERCENT;
        let most = self.kernels().min(traced.len());
        let chosen = &traced[..(1..most).find(enough).unwrap_or(most)];
        let chosen: Vec<_> = chosen.iter().copied().chain(reference).collect();

        let shapes: usize = chosen.iter().map(|kernel| kernel.shapes.len()).sum();
        let launches = match self.launches() {
            Launches::Numbered(numbers) => {
                // A kernel's first launches may be small ones that say nothing about its time.
                let heavy = chosen.iter().map(|kernel| kernel.first_heavy_launch);
                let heavy: BTreeSet<_> = heavy.filter(|&n| n > u64::from(self.skip)).collect();
                Launches::Numbered(&numbers | &heavy)
            }
            _ if shapes > MANY_SHAPES.max(chosen.len()) => {
                Launches::InAll { skip: self.skip, count: self.count.saturating_mul(chosen.len() as u32) }
            }
            of_each_shape => of_each_shape,
        };
        (Kernels::Symbols(chosen.iter().map(|kernel| kernel.symbol.clone()).collect()), launches)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::verbs::profile::analysis::timing::Timing;

    const DEFAULT: ReplayOptions = ReplayOptions { top: None, named: false, in_range: false, skip: 0, count: 3 };

    fn choose(options: ReplayOptions, kernels: &[(u64, u64)]) -> (usize, Launches) {
        let traced = kernels.iter().map(|&(total_ns, first_heavy_launch)| TracedKernel {
            symbol: "k".into(),
            timing: Timing { total_ns, ..Timing::default() },
            shapes: vec![Default::default(); first_heavy_launch as usize],
            first_heavy_launch,
        });
        let traced: Vec<_> = traced.collect();
        match options.choose(&traced.iter().collect::<Vec<_>>(), None) {
            (Kernels::Symbols(symbols), launches) => (symbols.len(), launches),
            other => panic!("{other:?}"),
        }
    }

    #[test]
    fn only_the_kernels_that_matter_are_replayed() {
        assert_eq!(choose(DEFAULT, &[(100, 1); 9]).0, 5);
        assert_eq!(choose(DEFAULT, &[(1000, 1), (100, 1), (1, 1)]).0, 1);
        assert_eq!(choose(DEFAULT, &[(1000, 1), (300, 1), (100, 1)]).0, 2);
        assert_eq!(choose(ReplayOptions { top: Some(3), ..DEFAULT }, &[(1000, 1), (100, 1), (1, 1)]).0, 3);
        assert_eq!(choose(ReplayOptions { named: true, ..DEFAULT }, &[(100, 1); 9]).0, 9);
    }

    #[test]
    fn a_late_heavy_launch_is_not_missed() {
        assert_eq!(choose(DEFAULT, &[(9, 7)]).1, Launches::Numbered([1, 2, 3, 7].into()));
        let skipping = ReplayOptions { skip: 10, count: 1, ..DEFAULT };
        assert_eq!(choose(skipping, &[(9, 7)]).1, Launches::Numbered([11].into()));
    }

    #[test]
    fn a_range_with_endless_shapes_is_still_bounded() {
        let options = ReplayOptions { in_range: true, ..DEFAULT };
        assert_eq!(choose(options, &[(9, 2)]).1, Launches::OfEachShape { skip: 0, count: 3 });
        assert_eq!(choose(options, &[(9, 500)]).1, Launches::InAll { skip: 0, count: 3 });
    }
}
