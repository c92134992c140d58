//! How long a kernel's launches took, and how much they vary.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::verbs::profile::tools::launch::Shape;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Timing {
    pub launches: u64,
    pub total_ns: u64,
    pub median_ns: f64,
    /// The median for each launch shape, averaged over the launches. Unlike the plain median, it
    /// moves when a kernel's few large launches slow down among many small ones.
    pub typical_ns: f64,
    /// The interquartile range within each shape, averaged likewise.
    pub spread_ns: f64,
}

/// The durations of one kernel's launches.
#[derive(Debug, Default)]
pub struct Durations(BTreeMap<Shape, Vec<u64>>);

impl Durations {
    pub fn push(&mut self, shape: Shape, ns: u64) {
        self.0.entry(shape).or_default().push(ns);
    }

    /// The shapes, from the one that took the most time.
    pub fn shapes(&self) -> Vec<Shape> {
        let mut shapes: Vec<_> = self.0.keys().copied().collect();
        shapes.sort_by_cached_key(|shape| std::cmp::Reverse(total(self.0[shape].iter().copied())));
        shapes
    }

    pub fn timing(self) -> Timing {
        let (mut all, mut typical, mut spread) = (Vec::new(), 0.0, 0.0);
        for mut group in self.0.into_values() {
            group.sort_unstable();
            let weight = group.len() as f64;
            typical += weight * quantile(&group, 0.5);
            spread += weight * (quantile(&group, 0.75) - quantile(&group, 0.25));
            all.append(&mut group);
        }
        let launches = all.len().max(1) as f64;
        Timing {
            launches: all.len() as u64,
            total_ns: total(all.iter().copied()),
            median_ns: median(&mut all),
            typical_ns: typical / launches,
            spread_ns: spread / launches,
        }
    }
}

/// A sum that a damaged report cannot overflow.
pub fn total(values: impl IntoIterator<Item = u64>) -> u64 {
    values.into_iter().fold(0, u64::saturating_add)
}

/// `part` as a percentage of `whole`, or 0 of nothing.
pub fn percent(part: u64, whole: u64) -> f64 {
    if whole == 0 { 0.0 } else { part as f64 * 100.0 / whole as f64 }
}

pub fn median(values: &mut [u64]) -> f64 {
    values.sort_unstable();
    quantile(values, 0.5)
}

fn quantile(sorted: &[u64], q: f64) -> f64 {
    let Some(last) = sorted.len().checked_sub(1) else { return 0.0 };
    let at = last as f64 * q;
    let (below, above) = (sorted[at.floor() as usize] as f64, sorted[at.ceil() as usize] as f64);
    below + (above - below) * at.fract()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn different_sizes_are_not_mistaken_for_noise() {
        let mut durations = Durations::default();
        let (small, large) = (Shape { blocks: 1, threads: 32 }, Shape { blocks: 99, threads: 32 });
        for (shape, ns) in [(small, 10), (small, 10), (small, 10), (large, 1000), (large, 1000)] {
            durations.push(shape, ns);
        }
        assert_eq!(durations.shapes(), [large, small]);
        let expected = Timing { launches: 5, total_ns: 2030, median_ns: 10.0, typical_ns: 406.0, spread_ns: 0.0 };
        assert_eq!(durations.timing(), expected);
    }
}
