//! Asks the driver's management library who is using each GPU, and what holds its clocks down.

use std::collections::BTreeMap;

use nvml_wrapper::bitmasks::device::ThrottleReasons;
use nvml_wrapper::enum_wrappers::device::PerformancePolicy;
use nvml_wrapper::{Device, Nvml};
use serde::{Deserialize, Serialize};

use super::launch::PciAddress;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Throttle {
    Power,
    Temperature,
    /// The board's emergency brake, for either.
    Hardware,
}

/// One GPU at one moment. What the driver does not say is left empty.
#[derive(Clone, Debug, Default)]
pub struct Reading {
    /// As `nvidia-smi` numbers it.
    pub index: u32,
    pub address: Option<PciAddress>,
    /// Those with a CUDA context, by number, with their programs. A container sees only its own.
    pub processes: BTreeMap<u32, Option<String>>,
    /// The share of the last moments in which it ran anything.
    pub load_percent: u32,
    pub throttled_now: Vec<Throttle>,
    /// Since the driver was loaded.
    pub throttled_ns: BTreeMap<Throttle, u64>,
}

pub struct Monitor(Nvml);

impl Monitor {
    /// `None` on a system without the library, such as an older Jetson.
    pub fn open() -> Option<Self> {
        Nvml::init().ok().map(Self)
    }

    pub fn read(&self) -> Vec<Reading> {
        let indexes = 0..self.0.device_count().unwrap_or(0);
        indexes.filter_map(|index| Some(self.reading(index, &self.0.device_by_index(index).ok()?))).collect()
    }

    fn reading(&self, index: u32, gpu: &Device) -> Reading {
        const LONGEST_NAME: usize = 256;
        let processes = gpu.running_compute_processes().unwrap_or_default().into_iter();
        // An idle GPU lowers its clocks by choice, and some then name a limit as well.
        let reasons = gpu.current_throttle_reasons().ok().filter(|now| !now.contains(ThrottleReasons::GPU_IDLE));
        let flags = [
            (Throttle::Power, ThrottleReasons::SW_POWER_CAP),
            (Throttle::Temperature, ThrottleReasons::SW_THERMAL_SLOWDOWN),
            (Throttle::Hardware, ThrottleReasons::HW_SLOWDOWN),
        ];
        let is_set = |(cause, flag)| reasons.as_ref()?.contains(flag).then_some(cause);
        let policies =
            [(Throttle::Power, PerformancePolicy::Power), (Throttle::Temperature, PerformancePolicy::Thermal)];
        let time = |(cause, policy)| Some((cause, gpu.violation_status(policy).ok()?.violation_time));
        Reading {
            index,
            address: gpu.pci_info().ok().and_then(|pci| PciAddress::parse(&pci.bus_id)),
            processes: processes.map(|it| (it.pid, self.0.sys_process_name(it.pid, LONGEST_NAME).ok())).collect(),
            load_percent: gpu.utilization_rates().map_or(0, |rates| rates.gpu),
            throttled_now: flags.into_iter().filter_map(is_set).collect(),
            throttled_ns: policies.into_iter().filter_map(time).collect(),
        }
    }
}
