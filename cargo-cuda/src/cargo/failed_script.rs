//! Cargo's report of a build script that failed, and the compilers' errors in it.

use cuda_build::Error;

use crate::diagnostics::{self, Diagnostic, Level};
use crate::launcher::log::Log;
use crate::ui::words::count;
use crate::ui::{self, BAD};

/// The lines from "failed to run custom build command" to the end of the script's output.
pub struct FailedScript {
    pub package: String,
    pub version: String,
    pub lines: Vec<String>,
}

/// What a [`FailedScript`] comes to.
pub struct Explanation {
    /// The compilers' errors and warnings.
    pub diagnostics: Vec<Diagnostic>,
    /// What to print after them.
    pub summary: Vec<String>,
}

impl FailedScript {
    /// `None` if `line` starts none. `text` is the line without its styles.
    pub fn start(line: &str, text: &str) -> Option<Self> {
        let mut words = text.strip_prefix("error: failed to run custom build command for `")?.split([' ', '`']);
        let (package, version) = (words.next()?.to_owned(), words.next()?.trim_start_matches('v').to_owned());
        Some(Self { package, version, lines: vec![line.to_owned()] })
    }

    /// Adds the line if it belongs to the report.
    pub fn take(&mut self, line: &str, text: &str) -> bool {
        let is_hint = text.starts_with("note: ") && self.lines.len() == 1;
        let belongs = text.is_empty() || text.starts_with("  ") || text == "Caused by:" || is_hint;
        self.lines.extend(belongs.then(|| line.to_owned()));
        belongs
    }

    /// What the script wrote to stderr.
    fn stderr(&self) -> String {
        let lines = self.lines.iter().skip_while(|line| *line != "  --- stderr").skip(1);
        let text: String = lines.flat_map(|line| [line.strip_prefix("  ").unwrap_or(line), "\n"]).collect();
        anstream::adapter::strip_str(&text).to_string()
    }

    /// `warnings` is what the script printed as Cargo warnings, as `cc` does with a compiler's errors.
    pub fn explain(&self, warnings: &str, log: &Log) -> Explanation {
        // A script may garble nvcc's text or drop it, and the launcher has it whole.
        let calls = log.entries().into_iter().filter(|entry| entry.package == self.package);
        let from_launcher: String = calls.filter_map(|entry| entry.error).collect();
        // The rest of Cargo's report would bury cuda-build's own error.
        let own = log.error_of(&self.package);
        let (headline, notes, helps) = own.as_ref().map_or(("", &[][..], &[][..]), Error::parts);
        let said = if own.is_some() { notes.join("\n") } else { self.stderr() };
        let (mut diagnostics, _) = diagnostics::parse(&format!("{from_launcher}\n{warnings}\n{said}"));
        let errors = diagnostics.iter().filter(|diagnostic| diagnostic.level == Level::Error).count();
        let failed = format!("{BAD}error{BAD:#}: could not compile `{}` (build script)", self.package);
        let is_verbose = ui::common().verbose > 0;
        let Some(last) = diagnostics.iter_mut().rfind(|diagnostic| diagnostic.level == Level::Error) else {
            let mut summary = Vec::from_iter(from_launcher.lines().map(ui::plain));
            match own.filter(|_| !is_verbose) {
                Some(error) => {
                    let lines = Vec::from_iter(error.to_string().lines().map(ui::plain));
                    summary.extend([format!("{BAD}error{BAD:#}: {}", lines.join("\n")), failed]);
                }
                None => summary.extend_from_slice(&self.lines),
            }
            return Explanation { diagnostics: diagnostics::parse(warnings).0, summary };
        };

        last.children.extend(helps.iter().map(|help| Diagnostic::new(Level::Help, help)));
        // A headline that ends with the file which the error is in adds nothing.
        let is_known = last.location.as_ref().is_some_and(|place| headline.ends_with(&*place.path.to_string_lossy()));
        let others = diagnostics::parse(&said).1;
        let headline = Some(headline).filter(|line| !line.is_empty() && (!is_known || line.contains(", ")));
        let others = headline.into_iter().chain(others.iter().map(|line| line.trim().trim_start_matches("error: ")));
        let mut summary = vec![format!("{failed} due to {}", count(errors, "previous error"))];
        summary.extend(others.map(|line| format!("  {}", ui::plain(line))));
        Explanation { diagnostics, summary: if is_verbose { self.lines.clone() } else { summary } }
    }

    /// The failure as one error, for an editor, which would otherwise show a clean crate.
    pub fn as_diagnostic(&self) -> Diagnostic {
        let stderr = self.stderr();
        let cause = stderr.trim().strip_prefix("error: ").unwrap_or(stderr.trim());
        let message = format!("the build script of `{}` failed: {cause}", self.package);
        Diagnostic::new(Level::Error, message.trim_end_matches([':', ' ']))
    }
}
