//! How long each step of a source took the last time that it ran, and how much memory. It only guides the scheduler.

use std::sync::Mutex;

use cuda_build_toolkit::arch::Arch;
use cuda_build_toolkit::digest::{Digest, Key};
use cuda_build_toolkit::sync::lock;
use serde::{Deserialize, Serialize};

use crate::event::Run;
use crate::graph::Cost;
use crate::nvcc::tools::Tool;
use crate::nvcc::variables;
use crate::request::Request;
use crate::store::{Kind, Store};

#[derive(Serialize, Deserialize)]
struct Measurement {
    tool: Tool,
    arch: Option<Arch>,
    millis: u64,
    peak_bytes: u64,
}

pub(crate) struct History {
    key: Digest,
    measurements: Mutex<Vec<Measurement>>,
}

impl History {
    pub(super) fn read(store: &Store, request: &Request) -> Self {
        // The step of a split source is one of its groups.
        let is_split = variables::splits_kernels(&request.env).unwrap_or(false);
        let mut key = Key::new(if is_split { "history of groups" } else { "history" });
        // The end of the source's path, so that edits, other flags and other checkouts all find it.
        request.subject().iter().rev().take(3).for_each(|part| _ = key.bytes(part.as_encoded_bytes()));
        let stored = store.get(Kind::History, key.finish()).and_then(|it| serde_json::from_slice(it.first()?).ok());
        Self { key: key.finish(), measurements: Mutex::new(stored.unwrap_or_default()) }
    }

    pub(crate) fn write(&self, store: &Store) {
        store.put(Kind::History, self.key, &[&serde_json::to_vec(&*lock(&self.measurements)).unwrap_or_default()]);
    }

    pub(super) fn add(&self, tool: Tool, arch: Option<Arch>, run: &Run) {
        // Processor time does not depend on the threads that a step got, or on what ran beside it.
        let (millis, peak_bytes) = (run.cpu_time.unwrap_or(run.time).as_millis() as u64, run.peak_bytes.unwrap_or(0));
        let mut measurements = lock(&self.measurements);
        measurements.retain(|old| (old.tool, old.arch) != (tool, arch));
        measurements.push(Measurement { tool, arch, millis, peak_bytes });
    }

    /// What was measured for this architecture, or else for another, or else a guess from `millis`.
    pub(super) fn cost(&self, tool: Tool, arch: Option<Arch>, millis: u64) -> Cost {
        let measurements = lock(&self.measurements);
        let best = measurements.iter().filter(|it| it.tool == tool).max_by_key(|it| it.arch == arch);
        best.map_or(Cost::estimate(millis), |it| Cost::long(it.millis, it.peak_bytes))
    }

    /// The longest chain of its steps, if that is known.
    pub(crate) fn chain_millis(&self) -> Option<u64> {
        let time = |tool| self.cost(tool, None, 0).millis;
        Some(u64::max(time(Tool::Cicc) + time(Tool::Ptxas), time(Tool::Nvcc))).filter(|&known| known > 0)
    }
}
