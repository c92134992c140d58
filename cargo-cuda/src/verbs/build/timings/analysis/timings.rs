//! Every figure of one build.

use std::cmp::Reverse;

use cuda_build::manifest::Outcome;

use super::costs::{self, KernelCost, ToolCost};
use super::critical_path::{self, Chain};
use super::schedule::Schedule;
use super::steps::{File, ScriptRun};

#[derive(Clone, Copy, Debug)]
pub struct Machine {
    pub cores: usize,
    /// Cargo's job limit.
    pub jobs: usize,
}

impl Machine {
    pub fn usable_cores(self) -> usize {
        self.cores.min(self.jobs).max(1)
    }
}

#[derive(Debug)]
pub struct Timings<'a> {
    pub machine: Machine,
    /// The costliest first.
    pub files: Vec<File<'a>>,
    pub tools: Vec<ToolCost<'a>>,
    pub kernels: Vec<KernelCost<'a>>,
    pub critical_path: Chain<'a>,
    /// `None` if no step ran.
    pub schedule: Option<Schedule<'a>>,
}

impl<'a> Timings<'a> {
    pub fn of(scripts: &[ScriptRun<'a>], machine: Machine) -> Self {
        let mut files: Vec<_> = scripts.iter().flat_map(ScriptRun::files).collect();
        let steps: Vec<_> = files.iter().flat_map(|file| file.steps()).collect();
        files.sort_by_cached_key(|file| Reverse(file.cpu_ms()));
        Self {
            machine,
            tools: costs::tools(&files),
            kernels: costs::kernels(&files),
            critical_path: critical_path::of_scripts(scripts),
            schedule: Schedule::of(steps),
            files,
        }
    }

    pub fn cpu_ms(&self) -> u64 {
        self.tools.iter().map(|tool| tool.cpu_ms).sum()
    }

    /// What the steps would take if they could be spread evenly over the cores.
    pub fn cpu_ms_per_core(&self) -> u64 {
        self.cpu_ms() / self.machine.usable_cores() as u64
    }

    pub fn critical_path_ms(&self) -> u64 {
        critical_path::length_ms(&self.critical_path)
    }

    /// The least time in which any schedule could run these steps on these cores.
    pub fn floor_ms(&self) -> u64 {
        self.critical_path_ms().max(self.cpu_ms_per_core())
    }

    pub fn files_that_were(&self, outcome: Outcome) -> usize {
        self.files.iter().filter(|file| file.source.outcome == outcome).count()
    }
}
