//! Passing on Cargo's JSON messages, and adding the CUDA compilers' errors and warnings in the same form.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::{Condvar, Mutex};
use std::time::Duration;

use cargo_metadata::diagnostic::DiagnosticLevel;
use cargo_metadata::{Artifact, Message};
use cuda_build_toolkit::sync::lock;
use serde_json::json;

use super::message_format::Reporting;
use crate::diagnostics::{Diagnostic, Package};
use crate::freshness::program;
use crate::ui;

/// The messages of one build, in which Cargo may run more than once.
pub struct Messages<'a> {
    reporting: &'a Reporting,
    workspace: &'a Path,
    /// Each compiled build script.
    scripts: Mutex<Vec<Artifact>>,
    script_arrived: Condvar,
    /// The lines that have been passed on.
    printed: Mutex<HashSet<String>>,
    /// rustc's warnings that are printed only if the build fails.
    held: Mutex<Vec<String>>,
}

impl<'a> Messages<'a> {
    pub fn new(reporting: &'a Reporting, workspace: &'a Path) -> Self {
        let (scripts, script_arrived, printed, held) = Default::default();
        Self { reporting, workspace, scripts, script_arrived, printed, held }
    }

    /// Whether another run of Cargo prints the warnings, if this build succeeds.
    pub fn is_repeated(&self) -> bool {
        self.reporting.is_repeated
    }

    /// Reads a line of Cargo's stdout, and passes it on if JSON was asked for.
    pub fn read_line(&self, line: String) -> Option<Message> {
        let reporting = self.reporting;
        let Ok(message) = serde_json::from_str(&line) else {
            if reporting.passes_text {
                outln!("{line}");
            }
            return None;
        };
        match &message {
            Message::CompilerArtifact(it) if it.target.is_custom_build() => {
                program::note(it);
                lock(&self.scripts).push(it.clone());
                self.script_arrived.notify_all();
            }
            Message::CompilerMessage(it) if reporting.holds_rustcs_warnings() => {
                // Cargo sends a message for each target that has it.
                let is_new = |text: &&String| lock(&self.printed).insert((*text).clone());
                let text =
                    it.message.rendered.iter().filter(is_new).map(|text| text.strip_suffix('\n').unwrap_or(text));
                match it.message.level {
                    DiagnosticLevel::Warning => lock(&self.held).extend(text.map(str::to_owned)),
                    _ => {
                        self.show_held_warnings();
                        text.for_each(ui::err);
                    }
                }
            }
            // It must follow our own messages.
            Message::BuildFinished(_) => return None,
            _ => {}
        }
        if reporting.is_json() && lock(&self.printed).insert(line.clone()) {
            outln!("{line}");
            if let (Message::CompilerMessage(it), true) = (&message, reporting.has_readable_log) {
                it.message.rendered.iter().for_each(|text| ui::err(text.trim_end().to_owned() + "\n"));
            }
        }
        Some(message)
    }

    pub fn show_held_warnings(&self) {
        lock(&self.held).drain(..).for_each(ui::err);
    }

    pub fn script(&self, is_meant: impl Fn(&Artifact) -> bool) -> Option<Artifact> {
        lock(&self.scripts).iter().rfind(|script| is_meant(script)).cloned()
    }

    /// For the reader of stderr, which can be ahead of that of stdout. Cargo names a script before it runs it.
    pub fn wait_for_script(&self, is_meant: impl Fn(&Artifact) -> bool) -> Option<Artifact> {
        let is_missing = |scripts: &mut Vec<Artifact>| !scripts.iter().any(&is_meant);
        drop(self.script_arrived.wait_timeout_while(lock(&self.scripts), Duration::from_secs(10), is_missing));
        self.script(is_meant)
    }

    fn package(&self, script: &Artifact) -> Package {
        Package {
            workspace: self.workspace.to_owned(),
            folder: script.manifest_path.parent().map(PathBuf::from).unwrap_or_default(),
            script: script.target.src_path.clone().into(),
        }
    }

    /// Prints for people, on stderr. Cargo does that with a build script's output whatever the format.
    pub fn show(&self, script: &Artifact, diagnostics: &[Diagnostic]) {
        let is_short = self.reporting.is_short();
        for diagnostic in diagnostics {
            ui::err(self.package(script).locate(diagnostic).render(is_short));
        }
    }

    /// Prints `compiler-message` objects, if those were asked for.
    pub fn emit(&self, script: &Artifact, diagnostics: &[Diagnostic]) {
        let reporting = self.reporting;
        for diagnostic in diagnostics.iter().filter(|_| reporting.has_json_diagnostics()) {
            let package = self.package(script);
            let located = package.locate(diagnostic);
            let styled = located.render(reporting.is_short()) + "\n";
            let rendered = if reporting.is_ansi() { styled } else { anstream::adapter::strip_str(&styled).to_string() };
            let Artifact { package_id, manifest_path, target, .. } = script;
            let message = located.json(&package, rendered);
            ui::json(
                "compiler-message",
                &json!({ "package_id": package_id, "manifest_path": manifest_path, "target": target, "message": message }),
            );
        }
    }

    pub fn finish(&self, success: bool) {
        if self.reporting.is_json() {
            ui::json("build-finished", &json!({ "success": success }));
        }
    }
}
