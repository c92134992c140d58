//! From the profilers' records to what should be fixed.

pub mod against;
pub mod baseline;
pub mod chart;
pub mod focus;
pub mod hot_lines;
pub mod interference;
pub mod lost_time;
pub mod plan;
mod range_groups;
pub mod roofline;
mod spans;
mod startup;
pub mod timeline;
pub mod timing;
mod vendor;
pub mod verdict;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use cuda_build_formats::names::demangle;

use self::hot_lines::HotLine;
use self::interference::Interference;
use self::roofline::Roofline;
use self::timeline::Timeline;
use self::timing::{Durations, Timing, percent, total};
use self::verdict::Verdict;
use super::tools::launch::{Gpu, PciAddress, Shape};
use super::tools::ncu::{Launch, Metric};

/// All that was learnt about one program.
#[derive(Debug, Default)]
pub struct Profile {
    pub program: String,
    pub gpus: Vec<Gpu>,
    /// Of those GPUs, where the reports have them.
    pub addresses: Vec<PciAddress>,
    pub timeline: Option<Timeline>,
    /// From the longest total time down.
    pub kernels: Vec<Kernel>,
    /// The kernel that `--against` names. It is among `kernels` only if it was asked for there too.
    pub reference: Option<Kernel>,
    /// `None` if the driver was not asked.
    pub interference: Option<Vec<Interference>>,
    pub nsys_report: Option<PathBuf>,
    pub ncu_report: Option<PathBuf>,
}

#[derive(Clone, Debug)]
pub struct Kernel {
    pub symbol: String,
    pub name: String,
    /// Of every launch, as the program ran.
    pub traced: Option<Timing>,
    /// Of the launches that ncu replayed, alone and with cold caches.
    pub replayed: Option<Timing>,
    /// Of the time of all kernels.
    pub share_percent: f64,
    pub counters: Option<Counters>,
}

/// Every value comes from one launch, so that each can be found again in ncu's own views.
#[derive(Clone, Debug)]
pub struct Counters {
    pub launch: Launch,
    pub verdict: Verdict,
    pub roofline: Option<Roofline>,
    pub hot_lines: HotLines,
}

#[derive(Clone, Debug)]
pub enum HotLines {
    NotRead,
    NoLineInfo,
    Found(Vec<HotLine>),
}

impl Profile {
    pub fn new(program: String, timeline: Option<Timeline>, mut launches: Vec<Launch>) -> Self {
        // A launch that faulted, or was interrupted, is in the report with no metrics.
        launches.retain(|launch| launch.get(Metric::Duration).is_some());
        let devices = timeline.iter().flat_map(|timeline| &timeline.devices);
        let traced = devices.filter_map(|device| device.gpu.as_ref());
        let replayed = launches.iter().filter_map(|launch| launch.gpu.as_ref());
        let gpus: BTreeSet<Gpu> = traced.clone().map(|it| &it.gpu).chain(replayed).cloned().collect();
        let addresses =
            traced.map(|it| it.address).chain(launches.iter().map(|launch| launch.address)).flatten().collect();

        let mut by_symbol: BTreeMap<String, Vec<Launch>> = BTreeMap::new();
        for launch in launches {
            by_symbol.entry(launch.symbol.clone()).or_default().push(launch);
        }
        let mut kernels = Vec::new();
        for traced in timeline.iter().flat_map(|timeline| &timeline.kernels) {
            let launches = by_symbol.remove(&traced.symbol).unwrap_or_default();
            kernels.push(Kernel::new(&traced.symbol, Some(traced.timing), &traced.shapes, launches));
        }
        kernels.extend(by_symbol.into_iter().map(|(symbol, own)| Kernel::new(&symbol, None, &[], own)));

        let all = total(kernels.iter().map(|kernel| kernel.timing().total_ns));
        for kernel in &mut kernels {
            kernel.share_percent = percent(kernel.timing().total_ns, all);
        }
        kernels.sort_by_key(|kernel| Reverse(kernel.timing().total_ns));
        Self { program, gpus: gpus.into_iter().collect(), addresses, timeline, kernels, ..Self::default() }
    }
}

impl Kernel {
    /// `shapes` ranks the launch shapes by their time in the whole run, where that is known.
    fn new(symbol: &str, traced: Option<Timing>, shapes: &[Shape], mut launches: Vec<Launch>) -> Self {
        let ns = |launch: &Launch| launch.get(Metric::Duration).unwrap_or(0.0) as u64;
        let mut durations = Durations::default();
        launches.iter().for_each(|launch| durations.push(launch.shape, ns(launch)));

        // The launch that stands for the kernel is the median one of its heaviest shape.
        let replayed_shapes = durations.shapes();
        let mut ranked = shapes.iter().chain(&replayed_shapes);
        let heaviest = ranked.find(|shape| replayed_shapes.contains(shape));
        launches.retain(|launch| Some(&launch.shape) == heaviest);
        launches.sort_by_key(ns);
        let middle = launches.len() / 2;
        let counters = launches.into_iter().nth(middle).map(|launch| Counters {
            verdict: Verdict::of(&launch),
            roofline: Roofline::of(&launch),
            hot_lines: HotLines::NotRead,
            launch,
        });
        Self {
            symbol: symbol.to_owned(),
            name: demangle(symbol),
            traced,
            replayed: counters.is_some().then(|| durations.timing()),
            share_percent: 0.0,
            counters,
        }
    }

    /// The counters, if this is one of the few kernels that are shown in detail.
    pub fn detailed_counters(&self) -> Option<&Counters> {
        self.counters.as_ref().filter(|counters| !matches!(counters.hot_lines, HotLines::NotRead))
    }

    /// The timeline's timing, or without one ncu's.
    pub fn timing(&self) -> Timing {
        self.traced.or(self.replayed).unwrap_or_default()
    }
}

impl Counters {
    /// A kernel with line information is the user's, whatever it is called.
    pub fn is_vendors(&self) -> bool {
        !matches!(&self.hot_lines, HotLines::Found(lines) if !lines.is_empty())
            && vendor::has_vendors_name(&self.launch.symbol)
    }

    /// Why warps waited, each reason with its share of all samples, from the commonest.
    pub fn stalls(&self) -> Vec<(&str, f64)> {
        let all: f64 = self.launch.stalls.values().sum();
        // A warp that was selected is not stalled: it is the one that runs.
        let stalls =
            self.launch.stalls.iter().filter(|&(reason, &samples)| {
                reason != "selected" && samples > 0.0 && all >= hot_lines::ENOUGH_SAMPLES
            });
        let mut stalls: Vec<_> = stalls.map(|(reason, n)| (reason.as_str(), n * 100.0 / all)).collect();
        stalls.sort_by(|a, b| b.1.total_cmp(&a.1));
        stalls
    }
}

impl HotLines {
    pub fn found(&self) -> &[HotLine] {
        match self {
            Self::Found(lines) => lines,
            Self::NotRead | Self::NoLineInfo => &[],
        }
    }
}
