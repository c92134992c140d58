//! A kernel's place under the two roofs: arithmetic, and DRAM bandwidth.

use serde::Serialize;

use crate::profile::tools::ncu::{Launch, Metric};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Precision {
    Fp32,
    Fp64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Roofline {
    /// The one whose peak the kernel comes closer to.
    pub precision: Precision,
    pub flops_per_second: f64,
    pub peak_flops_per_second: f64,
    pub dram_bytes_per_second: f64,
    pub peak_dram_bytes_per_second: f64,
}

impl Roofline {
    pub fn of(launch: &Launch) -> Option<Self> {
        use Metric::*;
        let positive = |metric| launch.get(metric).filter(|&value| value > 0.0);
        let place = |precision, [adds, muls, fmas, peak]: [Metric; 4]| {
            let hertz = positive(SmHertz)?;
            let per_cycle = launch.get(adds)? + launch.get(muls)? + 2.0 * launch.get(fmas)?;
            Some(Self {
                precision,
                flops_per_second: per_cycle * hertz,
                peak_flops_per_second: 2.0 * positive(peak)? * hertz,
                dram_bytes_per_second: launch.get(DramBytesPerSecond)?,
                peak_dram_bytes_per_second: positive(DramPeakPerCycle)? * positive(DramHertz)?,
            })
        };
        let both = [
            place(Precision::Fp64, [Fp64Adds, Fp64Muls, Fp64Fmas, Fp64PeakFmas]),
            place(Precision::Fp32, [Fp32Adds, Fp32Muls, Fp32Fmas, Fp32PeakFmas]),
        ];
        let used = |place: &Self| place.flops_per_second / place.peak_flops_per_second;
        both.into_iter().flatten().max_by(|a, b| used(a).total_cmp(&used(b)))
    }

    /// Operations for each byte of DRAM traffic. `None` for a kernel that has none of either.
    pub fn intensity(&self) -> Option<f64> {
        Some(self.flops_per_second / self.dram_bytes_per_second).filter(|ratio| ratio.is_normal())
    }

    /// The intensity at which the two roofs meet.
    pub fn ridge(&self) -> f64 {
        self.peak_flops_per_second / self.peak_dram_bytes_per_second
    }

    /// The most operations a second that the GPU allows at this intensity.
    pub fn roof_at(&self, intensity: f64) -> f64 {
        self.peak_flops_per_second.min(intensity * self.peak_dram_bytes_per_second)
    }
}
