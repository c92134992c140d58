//! The steps over time: in lanes, and as the cores and memory in use.

use super::steps::Step;

/// Times count from the start of the first step.
#[derive(Debug)]
pub struct Schedule<'a> {
    pub origin_ms: u64,
    pub length_ms: u64,
    /// As few as hold the steps without overlap.
    pub lanes: Vec<Vec<Step<'a>>>,
    /// In order and without gaps, from the start to the end.
    pub loads: Vec<Load>,
}

/// A stretch of time in which no step began or ended.
#[derive(Debug, PartialEq)]
pub struct Load {
    pub start_ms: u64,
    pub end_ms: u64,
    pub cores: f64,
    /// The sum of the running steps' peaks, which they need not reach at the same moment.
    pub bytes: u64,
}

impl<'a> Schedule<'a> {
    pub fn of(mut steps: Vec<Step<'a>>) -> Option<Self> {
        steps.sort_by_key(|step| step.start_ms);
        let origin_ms = steps.first()?.start_ms;

        let mut lanes: Vec<Vec<Step<'a>>> = Vec::new();
        for &step in &steps {
            match lanes.iter_mut().find(|lane| lane.last().map(Step::end_ms) <= Some(step.start_ms)) {
                Some(lane) => lane.push(step),
                None => lanes.push(vec![step]),
            }
        }

        let mut moments: Vec<u64> = steps.iter().flat_map(|step| [step.start_ms, step.end_ms()]).collect();
        moments.sort_unstable();
        moments.dedup();
        let (mut waiting, mut running, mut loads) = (steps.iter().peekable(), Vec::<&Step<'_>>::new(), Vec::new());
        for pair in moments.windows(2) {
            running.extend(std::iter::from_fn(|| waiting.next_if(|step| step.start_ms <= pair[0])));
            running.retain(|step| step.end_ms() > pair[0]);
            loads.push(Load {
                start_ms: pair[0] - origin_ms,
                end_ms: pair[1] - origin_ms,
                cores: running.iter().map(|step| step.cores()).sum(),
                bytes: running.iter().filter_map(|step| step.peak_bytes()).sum(),
            });
        }
        Some(Self { origin_ms, length_ms: moments.last()? - origin_ms, lanes, loads })
    }

    /// The share of these cores' time that no step used, from 0 to 1.
    pub fn idle_share(&self, cores: usize) -> f64 {
        let idle = |load: &Load| (cores as f64 - load.cores).max(0.0) * (load.end_ms - load.start_ms) as f64;
        self.loads.iter().map(idle).fold(0.0, |sum, ms| sum + ms) / (cores as f64 * self.length_ms as f64).max(1.0)
    }

    /// `None` where no step's memory was measured.
    pub fn peak_bytes(&self) -> Option<u64> {
        self.loads.iter().map(|load| load.bytes).max().filter(|bytes| *bytes > 0)
    }
}
