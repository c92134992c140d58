//! One kernel's time against another's, from launches in turns.

use serde::{Deserialize, Serialize};

/// With fewer, even the least and the greatest ratio would not give 99% confidence.
pub const LEAST_PAIRS: usize = 8;
/// Two loads of the same code can differ by about this much, however often they are run.
const PLACEMENT: f64 = 0.005;
/// The step of a GPU's timer.
const TICK_NS: f64 = 32.0;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Timing {
    pub recorded_ns: f64,
    pub median_ns: f64,
    /// The new time over the old.
    pub ratio: f64,
    pub ratio_low: f64,
    pub ratio_high: f64,
}

fn sorted(values: impl Iterator<Item = f64>) -> Vec<f64> {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    values
}

impl Timing {
    /// Each pair has the old and the new time. The interval is the median's by rank, which assumes no distribution.
    pub fn of(pairs: &[[u64; 2]]) -> Self {
        let (count, ns) = (pairs.len(), |pair: &[u64; 2], at: usize| pair[at].max(1) as f64);
        let [recorded_ns, median_ns] = [0, 1].map(|at| sorted(pairs.iter().map(|pair| ns(pair, at)))[count / 2]);
        let ratios = sorted(pairs.iter().map(|pair| ns(pair, 1) / ns(pair, 0)));
        let rank = ((count as f64 - 2.58 * (count as f64).sqrt() - 1.0) / 2.0) as usize;
        let margin = 1.0 + PLACEMENT.max(TICK_NS / recorded_ns.min(median_ns));
        Self {
            recorded_ns,
            median_ns,
            ratio: ratios[count / 2],
            ratio_low: ratios[rank] / margin,
            ratio_high: ratios[count - 1 - rank] * margin,
        }
    }

    /// Whether more launches would hardly narrow the interval.
    pub fn is_settled(&self) -> bool {
        self.ratio_high / self.ratio_low < 1.0 + 2.5 * PLACEMENT.max(TICK_NS / self.recorded_ns.min(self.median_ns))
    }

    pub fn is_faster(&self) -> bool {
        self.ratio_high < 1.0
    }

    pub fn is_slower(&self) -> bool {
        self.ratio_low > 1.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn drift_and_outliers_hide_no_slowdown_and_make_none() {
        let pairs = |factor: f64| {
            let noise = |at: u64| if at.is_multiple_of(17) { 2.0 } else { 1.0 + (at * 7919 % 100) as f64 / 1e4 };
            Vec::from_iter((0..64).map(|at| {
                let clock = 50_000.0 + 300.0 * at as f64;
                [(clock * noise(at)) as u64, (clock * factor * noise(at + 40)) as u64]
            }))
        };
        let verdicts =
            [1.0, 1.03, 0.97].map(|factor| Timing::of(&pairs(factor))).map(|it| (it.is_slower(), it.is_faster()));
        assert_eq!(verdicts, [(false, false), (true, false), (false, true)]);
    }

    #[test]
    fn one_tick_of_the_timer_is_no_difference() {
        assert!(!Timing::of(&[[1984, 2016]; 64]).is_slower() && Timing::of(&[[1984, 2080]; 64]).is_slower());
    }
}
