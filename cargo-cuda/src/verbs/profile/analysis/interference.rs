//! What besides the program may have changed its times.

use serde::{Deserialize, Serialize};

use crate::verbs::profile::tools::launch::PciAddress;
use crate::verbs::profile::tools::nvml::{Reading, Throttle};

/// A desktop that only draws its windows stays below this.
const BUSY_PERCENT: u32 = 10;
const NOTICEABLE_THROTTLING_NS: u64 = 10_000_000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Interference {
    /// As `nvidia-smi` numbers it.
    pub gpu: u32,
    #[serde(flatten)]
    pub kind: Kind,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Kind {
    OtherProcess {
        pid: u32,
        name: Option<String>,
    },
    /// Just before the run, with no process to be seen.
    Busy {
        load_percent: u32,
    },
    /// The time is unknown where the driver only says that it is so.
    Throttled {
        cause: Throttle,
        time_ns: Option<u64>,
    },
}

/// From readings on either side of a run on the GPUs at `used`. If those are unknown, every GPU counts.
pub fn find(before: &[Reading], after: &[Reading], used: &[PciAddress]) -> Vec<Interference> {
    let was_used = |gpu: &&Reading| used.is_empty() || gpu.address.is_none_or(|address| used.contains(&address));
    let mut found = Vec::new();
    for before in before.iter().filter(was_used) {
        let after = after.iter().find(|after| after.index == before.index).unwrap_or(before);
        let mut processes = after.processes.clone();
        processes.extend(before.processes.clone());
        let is_busy = before.processes.is_empty() && before.load_percent >= BUSY_PERCENT;
        let busy = is_busy.then_some(Kind::Busy { load_percent: before.load_percent });
        let throttled = |cause| {
            let times = before.throttled_ns.get(&cause).zip(after.throttled_ns.get(&cause));
            let time_ns = times.map(|(a, b)| b.saturating_sub(*a)).filter(|&ns| ns >= NOTICEABLE_THROTTLING_NS);
            let is_seen = [before, after].iter().any(|reading| reading.throttled_now.contains(&cause));
            (is_seen || time_ns.is_some()).then_some(Kind::Throttled { cause, time_ns })
        };
        let kinds = processes.into_iter().map(|(pid, name)| Kind::OtherProcess { pid, name }).chain(busy);
        let causes = [Throttle::Power, Throttle::Temperature, Throttle::Hardware];
        let kinds = kinds.chain(causes.into_iter().filter_map(throttled));
        found.extend(kinds.map(|kind| Interference { gpu: before.index, kind }));
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_gpus_that_were_used_count() {
        let address = |bus| PciAddress { domain: 0, bus, device: 0 };
        let gpu =
            |index, load_percent| Reading { index, address: Some(address(index)), load_percent, ..Reading::default() };
        let gpus = [gpu(0, 3), gpu(1, 90)];
        assert_eq!(find(&gpus, &gpus, &[address(0)]), []);
        let busy = [Interference { gpu: 1, kind: Kind::Busy { load_percent: 90 } }];
        assert_eq!(find(&gpus, &gpus, &[address(1)]), busy);
        assert_eq!(find(&gpus, &gpus, &[]), busy);
    }

    #[test]
    fn the_programs_own_load_and_earlier_throttling_do_not_count() {
        let gpu = |load_percent| Reading {
            load_percent,
            throttled_ns: [(Throttle::Power, 9 << 30)].into(),
            ..Reading::default()
        };
        assert_eq!(find(&[gpu(0)], &[gpu(56)], &[]), []);
    }
}
