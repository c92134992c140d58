//! Cargo's account of a build script that failed, and the compilers' errors in it.

use cuda_build::manifest::ANNOUNCEMENT;

use crate::diagnostics::{self, Diagnostic, Level};
use crate::launcher::log::Log;
use crate::ui::words::count;
use crate::ui::{self, BAD};

/// The lines from "failed to run custom build command" to the end of the script's output.
pub struct Account {
    pub package: String,
    pub version: String,
    pub lines: Vec<String>,
}

/// What an [`Account`] comes to.
pub struct Explanation {
    /// The compilers' errors and warnings.
    pub diagnostics: Vec<Diagnostic>,
    /// What to print after them.
    pub summary: Vec<String>,
}

impl Account {
    /// `None` if `line` starts none. `text` is the line without its styles.
    pub fn start(line: &str, text: &str) -> Option<Self> {
        let mut words = text.strip_prefix("error: failed to run custom build command for `")?.split([' ', '`']);
        let (package, version) = (words.next()?.to_owned(), words.next()?.trim_start_matches('v').to_owned());
        Some(Self { package, version, lines: vec![line.to_owned()] })
    }

    /// Adds the line if it belongs to the account.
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

    /// Only the cause, if cuda-build ended the script, as for a missing toolkit. The rest of the account would bury it.
    fn cuda_builds_error(&self) -> Option<Vec<String>> {
        let uses_cuda_build = self.lines.iter().any(|line| line.contains(ANNOUNCEMENT));
        let stderr = self.stderr();
        let cause = stderr.strip_prefix("error: ").filter(|_| uses_cuda_build && ui::common().verbose == 0)?;
        let mut lines: Vec<String> = cause.trim_end().lines().map(ui::plain).collect();
        lines.first_mut()?.insert_str(0, &format!("{BAD}error{BAD:#}: "));
        lines.push(format!("{BAD}error{BAD:#}: could not compile `{}` (build script)", self.package));
        Some(lines)
    }

    /// `warnings` is what the script printed as Cargo warnings, as `cc` does with a compiler's errors.
    pub fn explain(&self, warnings: &str, log: &Log) -> Explanation {
        // A script may garble nvcc's text or drop it, and the launcher has it whole.
        let calls = log.entries().into_iter().filter(|entry| entry.package == self.package);
        let from_launcher: String = calls.filter_map(|entry| entry.error).collect();
        let text = format!("{from_launcher}\n{warnings}\n{}", self.stderr());
        let (mut diagnostics, _) = diagnostics::parse(&text);
        let errors = diagnostics.iter().filter(|diagnostic| diagnostic.level == Level::Error).count();
        let Some(last) = diagnostics.iter_mut().rfind(|diagnostic| diagnostic.level == Level::Error) else {
            let from_launcher = from_launcher.lines().map(ui::plain);
            let summary = from_launcher.chain(self.cuda_builds_error().unwrap_or_else(|| self.lines.clone())).collect();
            return Explanation { diagnostics: diagnostics::parse(warnings).0, summary };
        };

        let (package, errors) = (&self.package, count(errors, "previous error"));
        let mut summary =
            vec![format!("{BAD}error{BAD:#}: could not compile `{package}` (build script) due to {errors}")];
        // cuda-build's own headline adds nothing if it names only the file that the error is in.
        let headline = last.location.as_ref().map(|place| format!("error: could not compile {}", place.path.display()));
        let others = diagnostics::parse(&self.stderr()).1;
        for line in others.iter().map(|line| line.trim()).filter(|line| Some(*line) != headline.as_deref()) {
            match line.strip_prefix("help: ") {
                Some(help) => last.children.push(Diagnostic::new(Level::Help, help)),
                None => summary.push(format!("  {}", ui::plain(line.strip_prefix("error: ").unwrap_or(line)))),
            }
        }
        Explanation { diagnostics, summary: if ui::common().verbose > 0 { self.lines.clone() } else { summary } }
    }

    /// The failure as one error, for an editor, which would otherwise show a clean crate.
    pub fn as_diagnostic(&self) -> Diagnostic {
        let stderr = self.stderr();
        let cause = stderr.trim().strip_prefix("error: ").unwrap_or(stderr.trim());
        let message = format!("the build script of `{}` failed: {cause}", self.package);
        Diagnostic::new(Level::Error, message.trim_end_matches([':', ' ']))
    }
}
