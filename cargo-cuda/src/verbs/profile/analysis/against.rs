//! Kernels beside a reference kernel of the same run.

use serde::Serialize;

use super::verdict::Traffic;
use super::{Kernel, Profile};
use crate::verbs::profile::tools::ncu::Metric;

/// A smaller gap is within what two launches of one kernel show.
const NOTICEABLE_POINTS: f64 = 5.0;

/// What is compared. Each is a percentage, so that the gaps can be ranked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Figure {
    Sm,
    Dram,
    L2Hit,
    Occupancy,
    Tensor,
    /// Of the peak of the pipe that the kernel is judged against.
    Arithmetic,
    /// The share of shared memory's wavefronts that conflicts add.
    BankConflicts,
}

impl Figure {
    pub const ALL: [Self; 7] =
        [Self::Sm, Self::Dram, Self::L2Hit, Self::Occupancy, Self::Tensor, Self::Arithmetic, Self::BankConflicts];

    pub fn of(self, kernel: &Kernel) -> Option<f64> {
        let counters = kernel.counters.as_ref()?;
        let launch = &counters.launch;
        match self {
            Self::Sm => launch.get(Metric::SmPercent),
            Self::Dram => launch.get(Metric::DramPercent),
            Self::L2Hit => launch.get(Metric::L2HitPercent),
            Self::Occupancy => launch.get(Metric::AchievedOccupancy),
            Self::Tensor => launch.get(Metric::TensorPercent),
            Self::Arithmetic => counters.roofline.map(|place| place.arithmetic.percent()),
            Self::BankConflicts => Traffic::shared(launch).map(|it| it.excess() * 100.0 / it.actual.max(1.0)),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Gap {
    pub figure: Figure,
    pub own: f64,
    pub reference: f64,
}

impl Gap {
    /// How far the kernel is behind.
    fn points(self) -> f64 {
        if self.figure == Figure::BankConflicts { self.own - self.reference } else { self.reference - self.own }
    }
}

pub struct Contrast<'a> {
    pub kernel: &'a Kernel,
    pub reference: &'a Kernel,
}

/// Each kernel that is set beside the reference: those shown in detail, or all if none is.
pub fn contrasts(profile: &Profile) -> impl Iterator<Item = Contrast<'_>> {
    let has_details = profile.kernels.iter().any(|kernel| kernel.detailed_counters().is_some());
    let shown = profile.kernels.iter().filter(move |kernel| !has_details || kernel.detailed_counters().is_some());
    let pairs = shown.filter_map(|kernel| Some(Contrast { kernel, reference: profile.reference.as_ref()? }));
    pairs.filter(|pair| pair.kernel.symbol != pair.reference.symbol)
}

impl Contrast<'_> {
    /// The typical launch of the kernel and of the reference, as one tool timed both.
    pub fn times_ns(&self) -> Option<(f64, f64)> {
        let (own, reference) = (self.kernel, self.reference);
        let (own, reference) = own.traced.zip(reference.traced).or(own.replayed.zip(reference.replayed))?;
        Some((own.typical_ns, reference.typical_ns))
    }

    pub fn time_ratio(&self) -> Option<f64> {
        self.times_ns().map(|(own, reference)| own / reference.max(1.0))
    }

    /// The figure in which the kernel is furthest behind.
    pub fn largest_gap(&self) -> Option<Gap> {
        let gap =
            |figure: Figure| Some(Gap { figure, own: figure.of(self.kernel)?, reference: figure.of(self.reference)? });
        let gaps = Figure::ALL.into_iter().filter_map(gap).filter(|gap| gap.points() >= NOTICEABLE_POINTS);
        gaps.max_by(|a, b| a.points().total_cmp(&b.points()))
    }
}
