//! The results of `cargo cuda sanitize`, in each of their forms.

mod github;
mod human;
mod json;
pub mod junit;

use std::path::Path;

use super::analysis::{Outcome, Run, Summary};
use crate::source::Sources;
use crate::ui;

/// `--message-format`
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// For people
    #[default]
    Human,
    /// One JSON object a line
    Json,
    /// For people, with annotations for GitHub Actions
    Github,
}

impl Format {
    /// Prints what one run found.
    pub fn run(self, run: &Run, sources: &mut Sources) {
        match self {
            Self::Json => json::run(run, sources),
            Self::Human | Self::Github => self.print(&human::run(run, sources)),
        }
        if self == Self::Github {
            github::annotations(run, sources).iter().for_each(|line| outln!("{line}"));
        }
    }

    /// Prints the one summary of all runs.
    pub fn summary(self, runs: &[Run], summary: &Summary, passed: bool, logs: Option<&Path>) {
        match self {
            Self::Json => json::summary(summary, passed, logs),
            Self::Human | Self::Github => self.print(&(human::summary(runs, summary, passed, logs) + "\n")),
        }
    }

    fn print(self, text: &str) {
        // GitHub's older form of command, `##[error]`, counts anywhere in a line.
        let text = if self == Self::Github { &text.replace("##[", "## [") } else { text };
        ui::out(format_args!("{text}"));
    }
}

/// The line of progress for a finished run.
pub fn show_status(run: &Run, number: usize, of: usize) {
    let (style, word) = match run.report.outcome {
        Outcome::Clean => (ui::GOOD, "Clean"),
        Outcome::NoCudaCall => (ui::DIM, "No CUDA"),
        Outcome::Findings => (ui::BAD, "Findings"),
        Outcome::Failed(_) => (ui::BAD, "Failed"),
        Outcome::Unchecked(_) => (ui::BAD, "Unchecked"),
        Outcome::Interrupted => (ui::WARN, "Interrupted"),
    };
    if !ui::common().quiet {
        let (name, seconds) = (ui::one_line(&run.name()), run.time.as_secs_f64());
        ui::err(format_args!("{style}{word:>12}{style:#} [{number}/{of}] {} {name} ({seconds:.1} s)", run.tool));
    }
}
