//! Cargo's flags for what a build reports.

use clap::ValueEnum;

use crate::failure::{Failure, Result};
use crate::ui;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum Format {
    Human,
    Short,
    Json,
    JsonDiagnosticShort,
    JsonDiagnosticRenderedAnsi,
    JsonRenderDiagnostics,
}

#[derive(Debug, clap::Args)]
pub struct MessageFormat {
    /// How to print errors, warnings and results
    #[arg(long, value_name = "FORMAT", value_delimiter = ',', ignore_case = true)]
    message_format: Vec<Format>,
}

/// What the build of a verb reports. By default that is errors and warnings, for people.
#[derive(Clone, Debug, Default)]
pub struct Reporting {
    formats: Vec<Format>,
    timings: bool,
    /// Whether rustc's messages also go to stderr when they are JSON.
    pub has_readable_log: bool,
    /// Whether another run of Cargo follows a build that succeeds, and prints its warnings.
    pub is_repeated: bool,
    /// Whether what else Cargo prints on stdout is passed on, such as the answer to `rustc --print`.
    pub passes_text: bool,
}

impl Reporting {
    /// `timings` asks for Cargo's own page.
    pub fn new(format: &MessageFormat, timings: bool) -> Result<Self> {
        let reporting = Self { formats: format.message_format.clone(), timings, ..Self::default() };
        if reporting.formats.len() > 1 && (reporting.has(Format::Human) || reporting.has(Format::Short)) {
            return Err(Failure::bad_input("`--message-format` names two kinds of format")
                .help("give `human`, or `short`, or any of the `json` ones"));
        }
        Ok(reporting)
    }

    fn has(&self, format: Format) -> bool {
        self.formats.contains(&format)
    }

    pub fn is_json(&self) -> bool {
        !matches!(self.formats[..], [] | [Format::Human | Format::Short])
    }

    /// Whether errors and warnings are `compiler-message` objects.
    pub(super) fn has_json_diagnostics(&self) -> bool {
        self.is_json() && !self.has(Format::JsonRenderDiagnostics)
    }

    /// Whether Cargo leaves it to us to print rustc's messages, so that warnings can be kept back.
    pub(super) fn holds_rustcs_warnings(&self) -> bool {
        self.is_repeated && !self.is_json()
    }

    pub(super) fn is_short(&self) -> bool {
        self.has(Format::Short) || self.has(Format::JsonDiagnosticShort)
    }

    pub(super) fn is_ansi(&self) -> bool {
        self.has(Format::JsonDiagnosticRenderedAnsi)
    }

    /// The flags for a run of Cargo whose output we do not read.
    pub fn as_given(&self) -> Vec<String> {
        let formats = self.formats.iter().filter_map(Format::to_possible_value);
        let flags = formats.map(|format| format!("--message-format={}", format.get_name()));
        let color = ui::common().color.map(|when| format!("--color={when}"));
        flags.chain(self.timings.then(|| "--timings".to_owned())).chain(color).collect()
    }

    /// Cargo always prints JSON, since that is how we learn what it made.
    pub(super) fn cargo_flags(&self) -> impl Iterator<Item = &'static str> {
        let is_rendered_by_cargo = !self.has_json_diagnostics() && !self.holds_rustcs_warnings();
        let flags = [
            (!is_rendered_by_cargo, "--message-format=json"),
            (is_rendered_by_cargo, "--message-format=json-render-diagnostics"),
            (self.is_short(), "--message-format=json-diagnostic-short"),
            (self.is_ansi() || self.holds_rustcs_warnings(), "--message-format=json-diagnostic-rendered-ansi"),
            (self.timings, "--timings"),
        ];
        flags.into_iter().filter_map(|(is_on, flag)| is_on.then_some(flag))
    }
}
