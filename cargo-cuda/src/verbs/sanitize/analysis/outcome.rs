//! Decides what a run showed. A run is clean only if its exit status and both reports show that it was checked.

use std::collections::BTreeSet;
use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use super::aggregator::Aggregator;
use super::explain::Finding;
use super::pools;
use crate::failure::Exit;
use crate::process::termination::Termination;
use crate::ui::words::count;
use crate::verbs::sanitize::sanitizer::log::Totals;
use crate::verbs::sanitize::sanitizer::xml::ReadError;
use crate::verbs::sanitize::sanitizer::{Impact, Tool};

/// All that is known of one run of one tool.
#[derive(Debug)]
pub struct RunData {
    pub aggregator: Aggregator,
    /// How reading the XML report went; `None` if there is none.
    pub xml: Option<Result<(), ReadError>>,
    /// `None` for a saved XML report with no log beside it.
    pub log: Option<Totals>,
    /// `None` for saved reports.
    pub termination: Option<Termination>,
}

/// What a run showed.
#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    Clean,
    NoCudaCall,
    Findings,
    /// The program failed or timed out, and nothing was found.
    Failed(Termination),
    Unchecked(UncheckedReason),
    Interrupted,
}

/// Why a run did not check the program.
#[derive(Clone, Debug, PartialEq)]
pub enum UncheckedReason {
    NoGpu(String),
    /// The tool's own words.
    Refused(String),
    /// The tool warns, in these words, that it could not check everything.
    Partial(String),
    NotStarted,
    ToolDied,
    CutOff,
    Damaged(String),
    /// The tool counted errors, and its report has none.
    Unlisted(u64),
}

/// The verdict on a run.
#[derive(Clone, Debug)]
pub struct Report {
    pub outcome: Outcome,
    pub findings: Vec<Finding>,
    /// Reasons why the findings may be incomplete.
    pub caveats: Vec<String>,
    /// Errors that the tool counted and that are in no finding's count.
    pub unrecorded: u64,
}

/// One program or test under one tool.
#[derive(Clone, Debug)]
pub struct Run {
    /// The program or test binary.
    pub program: String,
    pub test: Option<String>,
    pub tool: Tool,
    pub report: Report,
    pub time: Duration,
    /// The raw reports, where they exist.
    pub log: Option<PathBuf>,
    pub xml: Option<PathBuf>,
    /// Where a test's own output was saved.
    pub output: Option<PathBuf>,
    /// The symbols of the kernels that were checked, where a filter made that a question.
    pub kernels: Option<BTreeSet<String>>,
}

/// The totals of all runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize)]
pub struct Summary {
    pub findings: usize,
    pub runs: usize,
    pub clean: usize,
    pub with_findings: usize,
    pub no_cuda_call: usize,
    pub failed: usize,
    pub unchecked: usize,
    pub interrupted: usize,
    /// Runs that were planned and never started.
    pub not_run: usize,
    /// Tests that are marked `#[ignore]`.
    pub ignored: usize,
}

impl RunData {
    pub fn evaluate(mut self, tool: Tool) -> Report {
        let findings = self.aggregator.findings(tool);
        let without_findings = self.outcome_without_findings();
        let unrecorded = self.log.map_or(0, |log| log.unrecorded).saturating_add(self.aggregator.omitted);
        let is_the_outcome = |text: &str| {
            findings.is_empty() && without_findings == Outcome::Unchecked(UncheckedReason::Partial(text.into()))
        };
        let warnings =
            self.aggregator.notices.iter().filter(|(text, impact)| *impact != Impact::Fatal && !is_the_outcome(text));
        let mut caveats: Vec<String> = warnings.map(|(text, _)| format!("compute-sanitizer says: {text}")).collect();
        caveats.extend(self.aggregator.has_pool.then(|| pools::CAVEAT.to_owned()));
        if findings.is_empty() {
            return Report { outcome: without_findings, findings, caveats, unrecorded };
        }
        if unrecorded > 0 {
            let more = count(unrecorded, "further error");
            caveats.push(format!("{more} went unrecorded, so counts are at least as shown (see `--record-limit`)"));
        }
        match without_findings {
            // A program is expected to fail after a fault, so that needs no caveat.
            Outcome::Unchecked(UncheckedReason::Unlisted(_) | UncheckedReason::Partial(_))
            | Outcome::Failed(Termination::Exited(_) | Termination::Failed)
            | Outcome::Clean => {}
            other => caveats.push(format!("there may be more, since the run did not finish: {other}")),
        }
        Report { outcome: Outcome::Findings, findings, caveats, unrecorded }
    }

    fn outcome_without_findings(&self) -> Outcome {
        if self.termination == Some(Termination::Interrupted) {
            return Outcome::Interrupted;
        }
        match (self.unchecked_reason(), self.termination) {
            (Some(reason), _) => Outcome::Unchecked(reason),
            (None, Some(termination)) if termination != Termination::Exited(0) => Outcome::Failed(termination),
            (None, None) if self.log.is_some_and(|log| log.program_failed) => Outcome::Failed(Termination::Failed),
            (None, _) if self.made_no_cuda_call() => Outcome::NoCudaCall,
            (None, _) => Outcome::Clean,
        }
    }

    fn made_no_cuda_call(&self) -> bool {
        self.xml.is_none() && self.log.is_some_and(|log| log.no_cuda_call)
    }

    fn unchecked_reason(&self) -> Option<UncheckedReason> {
        let first = |wanted: Impact| self.aggregator.notices.iter().find(|(_, impact)| *impact == wanted);
        let (refusal, partial) = (first(Impact::Fatal), first(Impact::Partial));
        // The tool counts its own warnings as errors.
        let unlisted = self.log.map_or(0, |log| {
            log.errors
                .unwrap_or(0)
                .saturating_sub(self.aggregator.notice_records + self.aggregator.excused)
                .max(log.unrecorded)
                .max((log.has_leaks && self.aggregator.excused == 0).into())
        });
        if let Some(error) = &self.aggregator.no_gpu {
            return Some(UncheckedReason::NoGpu(format!(
                "{} failed with {}: {}",
                error.call, error.name, error.message
            )));
        }
        Some(match (self.termination, refusal, &self.xml, self.log) {
            (_, Some((text, _)), ..) => UncheckedReason::Refused(text.clone()),
            (Some(Termination::NotStarted), ..) => UncheckedReason::NotStarted,
            (Some(Termination::TimedOut(_)), ..) => return None,
            (Some(Termination::Lost), ..) => UncheckedReason::ToolDied,
            _ if self.made_no_cuda_call() => UncheckedReason::Partial(partial?.0.clone()),
            (_, _, Some(Err(ReadError::Damaged(why))), _) => UncheckedReason::Damaged(why.clone()),
            (_, _, Some(Err(_)), _) | (Some(_), _, None, _) => UncheckedReason::CutOff,
            (.., Some(Totals { errors: None, .. } | Totals { unfinished: 1.., .. })) => UncheckedReason::CutOff,
            _ if unlisted > 0 => UncheckedReason::Unlisted(unlisted),
            _ => UncheckedReason::Partial(partial?.0.clone()),
        })
    }
}

impl Outcome {
    /// Its name in JSON.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Clean => "clean",
            Self::NoCudaCall => "no-cuda-call",
            Self::Findings => "findings",
            Self::Failed(Termination::TimedOut(_)) => "timed-out",
            Self::Failed(_) => "failed",
            Self::Unchecked(_) => "unchecked",
            Self::Interrupted => "interrupted",
        }
    }

    pub fn passed(&self) -> bool {
        matches!(self, Self::Clean | Self::NoCudaCall)
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Clean => f.write_str("clean"),
            Self::NoCudaCall => f.write_str("made no CUDA call"),
            Self::Findings => f.write_str("has findings"),
            Self::Failed(termination) => termination.fmt(f),
            Self::Unchecked(reason) => reason.fmt(f),
            Self::Interrupted => f.write_str("interrupted"),
        }
    }
}

impl UncheckedReason {
    /// Whether every other run would fail in the same way.
    pub fn affects_every_run(&self) -> bool {
        match self {
            Self::NoGpu(_) | Self::NotStarted => true,
            Self::Refused(text) => text.contains("Device not supported"),
            _ => false,
        }
    }

    pub fn help(&self) -> &'static str {
        match self {
            Self::NoGpu(_) => "run `cargo cuda doctor`; or build here, and use `--file` on a machine with a GPU",
            Self::Refused(_) => {
                "the sanitizer must know this GPU and driver, and some containers and virtual GPUs do not allow it"
            }
            Self::Partial(text) if text.contains("Dynamic Parallelism") => {
                "only memcheck supports it; run this tool on a program or test that has no such kernel"
            }
            Self::Partial(_) => "a run is clean only without this warning; if it names a flag, pass that with `-X`",
            Self::NotStarted => {
                "see the tool's own message, above or in the saved output; then run `cargo cuda doctor`"
            }
            Self::ToolDied | Self::CutOff => {
                "check for a full disk or a lack of memory, lower `--record-limit`, and run again"
            }
            Self::Damaged(_) | Self::Unlisted(_) => "read the raw log, and run again",
        }
    }
}

impl fmt::Display for UncheckedReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoGpu(why) => write!(f, "no usable GPU: {why}"),
            Self::Refused(text) | Self::Partial(text) => write!(f, "compute-sanitizer says: {text}"),
            Self::NotStarted => f.write_str("compute-sanitizer did not start the program"),
            Self::ToolDied => f.write_str("compute-sanitizer died before the end"),
            Self::CutOff => f.write_str("the sanitizer's report is cut off"),
            Self::Damaged(why) => write!(f, "the sanitizer's report is damaged: {why}"),
            Self::Unlisted(errors) => {
                write!(f, "compute-sanitizer counted {} and listed none", count(*errors, "error"))
            }
        }
    }
}

impl Run {
    /// The test with its binary, or the program.
    pub fn name(&self) -> String {
        self.test.as_ref().map_or_else(|| self.program.clone(), |test| format!("{} {test}", self.program))
    }
}

impl Summary {
    /// `planned` is how many runs there would have been had nothing stopped them.
    pub fn new(runs: &[Run], planned: usize, ignored: usize) -> Self {
        let mut summary = Self { runs: runs.len(), not_run: planned - runs.len(), ignored, ..Self::default() };
        for Run { report, .. } in runs {
            summary.findings += report.findings.len();
            *match report.outcome {
                Outcome::Clean => &mut summary.clean,
                Outcome::NoCudaCall => &mut summary.no_cuda_call,
                Outcome::Findings => &mut summary.with_findings,
                Outcome::Failed(_) => &mut summary.failed,
                Outcome::Unchecked(_) => &mut summary.unchecked,
                Outcome::Interrupted => &mut summary.interrupted,
            } += 1;
        }
        summary
    }

    /// With `needs_cuda`, at least one run must have made a CUDA call.
    pub fn exit(&self, needs_cuda: bool) -> Exit {
        if self.findings > 0 {
            Exit::Findings
        } else if self.unchecked + self.interrupted + self.not_run > 0 {
            Exit::Unavailable
        } else if self.failed > 0 {
            Exit::ProgramFailed
        } else if self.clean == 0 && needs_cuda {
            Exit::Unavailable
        } else {
            Exit::Clean
        }
    }
}
