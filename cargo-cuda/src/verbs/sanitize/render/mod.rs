//! The results of `cargo cuda sanitize`, in each of their forms.

mod github;
mod human;
mod json;
pub mod junit;
pub mod status;

use std::path::Path;

use super::analysis::{Run, Summary};
use crate::source::Sources;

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
        crate::ui::out(format_args!("{text}"));
    }
}
