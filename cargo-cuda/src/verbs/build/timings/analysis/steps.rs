//! The manifests' records as files and steps, which the rest of the analysis works on.

use cuda_build::manifest::{BuildRecord, SourceRecord, StepRecord};
use cuda_build_engine::Tool;

/// A build script that ran.
pub struct ScriptRun<'a> {
    pub package: &'a str,
    pub builds: &'a [BuildRecord],
}

/// One source of a build, or its device link.
#[derive(Clone, Copy, Debug)]
pub struct File<'a> {
    pub package: &'a str,
    pub build: &'a BuildRecord,
    pub source: &'a SourceRecord,
}

/// A program that ran for a file.
#[derive(Clone, Copy, Debug)]
pub struct Step<'a> {
    pub file: File<'a>,
    pub record: &'a StepRecord,
    /// In milliseconds since 1970.
    pub start_ms: u64,
    /// `None` for a tool that only a later release knows.
    pub tool: Option<Tool>,
}

impl<'a> ScriptRun<'a> {
    pub fn files_of(&self, build: &'a BuildRecord) -> impl Iterator<Item = File<'a>> {
        build.sources.iter().map(move |source| File { package: self.package, build, source })
    }

    pub fn files(&self) -> impl Iterator<Item = File<'a>> {
        self.builds.iter().flat_map(|build| self.files_of(build))
    }
}

impl<'a> File<'a> {
    /// The steps that ran. Those that the cache served have no start.
    pub fn steps(self) -> impl Iterator<Item = Step<'a>> {
        self.source.steps.iter().filter_map(move |record| {
            Some(Step { file: self, record, start_ms: record.started_ms?, tool: record.tool.parse().ok() })
        })
    }

    pub fn cpu_ms(self) -> u64 {
        self.steps().map(|step| step.cpu_ms()).sum()
    }

    pub fn cpu_ms_of(self, tool: Tool) -> u64 {
        self.steps().filter(|step| step.tool == Some(tool)).map(|step| step.cpu_ms()).sum()
    }

    pub fn peak_bytes(self) -> Option<u64> {
        self.steps().filter_map(|step| step.peak_bytes()).max()
    }
}

impl Step<'_> {
    /// A wrapper's own figures say nothing of the compiler, which its server runs.
    fn measured(&self, figure: Option<u64>) -> Option<u64> {
        figure.filter(|_| self.tool != Some(Tool::Wrapper))
    }

    /// Where it was not measured, the step counts as one busy core.
    pub fn cpu_ms(&self) -> u64 {
        self.measured(self.record.cpu_ms).unwrap_or(self.record.ms)
    }

    pub fn peak_bytes(&self) -> Option<u64> {
        self.measured(self.record.peak_bytes)
    }

    /// How many cores it kept busy on average: more than one if it ran on several threads.
    pub fn cores(&self) -> f64 {
        self.cpu_ms() as f64 / self.record.ms.max(1) as f64
    }

    pub fn end_ms(&self) -> u64 {
        self.start_ms.saturating_add(self.record.ms)
    }
}
