//! Passing on Cargo's stderr, with the CUDA compilers' messages in rustc's form and no report of an earlier build.

use std::collections::{BTreeMap, HashSet};

use cargo_metadata::{Artifact, PackageId};

use super::failed_script::{Explanation, FailedScript};
use super::messages::Messages;
use super::script::Script;
use crate::diagnostics::{self, Diagnostic, Level};
use crate::launcher::log::Log;
use crate::project::package_name;
use crate::ui;

/// A line that a build script printed with `cargo:warning`.
struct Warning {
    package: String,
    text: String,
    /// As Cargo printed it.
    line: String,
}

impl Warning {
    /// From `warning: name@1.0.0: text`. `text` is the line without its styles.
    fn parse(line: &str, text: &str) -> Option<Self> {
        let (package, text) = text.strip_prefix("warning: ")?.split_once(':')?;
        let (name, version) = package.split_once('@')?;
        let (package, text) = (name.to_owned(), text.strip_prefix(' ').unwrap_or(text).to_owned());
        semver::Version::parse(version).is_ok().then(|| Self { package, text, line: line.to_owned() })
    }
}

/// What cannot be printed until Cargo has ended.
#[derive(Default)]
pub struct Held {
    /// Those of scripts that may not have run, and those from a compiler's first message on.
    warnings: Vec<Warning>,
    /// The lines from "Finished" on, which should stay the last.
    ending: Vec<String>,
    /// The errors of each script that failed, which people have been shown.
    errors: Vec<(Artifact, Vec<Diagnostic>)>,
    /// Whether the next run of Cargo shows what the scripts printed as warnings.
    is_left_to_cargo: bool,
}

impl Held {
    /// Passes on the rest of Cargo's stderr as it comes.
    pub fn filter(stderr: impl Iterator<Item = String>, messages: &Messages<'_>, log: &Log) -> Self {
        let (mut held, mut compiling, mut failed) = (Self::default(), HashSet::new(), None::<FailedScript>);
        for line in stderr {
            let text = anstream::adapter::strip_str(&line).to_string();
            if failed.as_mut().is_some_and(|failed| failed.take(&line, &text)) {
                continue;
            }
            failed.iter().for_each(|failed| held.explain(failed, messages, log));
            failed = FailedScript::start(&line, &text);
            // Cargo prints "Compiling" before it runs a script.
            if let Some(rest) = text.trim_start().strip_prefix("Compiling ") {
                compiling.extend(rest.split(' ').next().map(str::to_owned));
            }
            let must_wait = |warning: &Warning| {
                messages.is_repeated()
                    || (!compiling.contains(&warning.package) && ui::common().verbose == 0)
                    || diagnostics::is_from_a_compiler(&warning.text)
                    || held.warnings.iter().any(|earlier| earlier.package == warning.package)
            };
            // rustc's errors then come by way of stdout, and their count must not overtake them.
            let is_late = messages.is_repeated() && text.starts_with("error: could not compile `");
            match Warning::parse(&line, &text).filter(must_wait) {
                Some(warning) => held.warnings.push(warning),
                None if failed.is_some() => {}
                None if text.starts_with("    Finished ") || is_late || !held.ending.is_empty() => {
                    held.ending.push(line)
                }
                None => ui::err(line),
            }
        }
        failed.iter().for_each(|failed| held.explain(failed, messages, log));
        held
    }

    fn explain(&mut self, failed: &FailedScript, messages: &Messages<'_>, log: &Log) {
        let own: Vec<Warning> = self.warnings.extract_if(.., |warning| warning.package == failed.package).collect();
        let warnings: String = own.iter().flat_map(|warning| [&warning.text, "\n"]).collect();
        let Explanation { mut diagnostics, summary } = failed.explain(&warnings, log);
        let others = diagnostics::parse(&warnings).1;
        own.iter().filter(|warning| others.contains(&warning.text)).for_each(|warning| ui::err(&warning.line));

        let is_its = |script: &Artifact| {
            package_name(&script.package_id) == failed.package && script.package_id.repr.ends_with(&failed.version)
        };
        match messages.wait_for_script(is_its) {
            Some(script) => {
                messages.show(&script, &diagnostics);
                summary.iter().for_each(ui::err);
                if diagnostics.iter().all(|diagnostic| diagnostic.level != Level::Error) {
                    diagnostics.push(failed.as_diagnostic());
                }
                self.errors.push((script, diagnostics));
            }
            None => failed.lines.iter().for_each(ui::err),
        }
    }

    pub fn leave_warnings_to_cargo(&mut self) {
        self.warnings.clear();
        self.is_left_to_cargo = true;
    }

    /// Prints the compilers' messages, which `printed` has by package. Of the scripts' other warnings it prints those
    /// that are new, or that come from a script which does not use cuda-build.
    pub fn release(mut self, messages: &Messages<'_>, printed: Vec<(&PackageId, Vec<String>)>, scripts: &[Script]) {
        let mut texts = BTreeMap::<&PackageId, Vec<String>>::new();
        // Like rustc's, the warnings of a dependency from a registry or git are left out.
        for (package, own) in
            printed.into_iter().filter(|(id, _)| id.repr.starts_with("path+") || ui::common().verbose > 0)
        {
            texts.entry(package).or_default().extend(own);
        }
        for (package, text) in texts {
            let Some(script) = messages.script(|script| script.package_id == *package) else { continue };
            let text = text.join("\n");
            let (diagnostics, others) = diagnostics::parse(&text);
            // A script that calls nvcc itself may keep its warnings from Cargo.
            if !self.is_left_to_cargo || !scripts.iter().any(|own| own.package_id == *package) {
                messages.show(&script, &diagnostics);
            }
            messages.emit(&script, &diagnostics);
            let mut shown: HashSet<&str> =
                text.lines().filter(|line| !others.iter().any(|other| other == line)).collect();
            let builds = scripts.iter().filter(|own| own.package_id == *package).flat_map(|own| &own.builds);
            let for_these = builds.flat_map(|build| build.warning_lines.iter().flatten()).flat_map(|it| it.lines());
            shown.extend(for_these.filter(|line| !others.iter().any(|other| other == line)));
            self.warnings.retain(|warning| warning.package != package_name(package) || !shown.contains(&*warning.text));
        }
        for Warning { package, line, .. } in self.warnings {
            let mut own = scripts.iter().filter(|script| script.package() == package).peekable();
            if own.peek().is_none() || own.any(|script| script.has_run) || ui::common().verbose > 0 {
                ui::err(line);
            }
        }
        self.errors.iter().for_each(|(script, diagnostics)| messages.emit(script, diagnostics));
        self.ending.iter().for_each(ui::err);
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;
    use std::process::Command;
    use std::sync::mpsc;
    use std::time::Duration;

    use super::*;
    use crate::cargo::message_format::Reporting;

    #[test]
    fn a_failed_script_is_explained_though_stdout_is_read_late() {
        let script = serde_json::json!({
            "reason": "compiler-artifact", "package_id": "path+file:///demo#0.1.0", "manifest_path": "/demo/Cargo.toml",
            "target": { "name": "build-script-build", "kind": ["custom-build"], "src_path": "/demo/build.rs" },
            "profile": { "opt_level": "0", "debug_assertions": true, "overflow_checks": true, "test": false },
            "features": [], "filenames": [], "fresh": true,
        });
        let (reporting, log) = (Reporting::default(), Log::start(&mut Command::new("cargo")).unwrap());
        let (messages, (stderr_ended, go)) = (&Messages::new(&reporting, Path::new("/demo")), mpsc::channel());
        let report = "error: failed to run custom build command for `demo v0.1.0 (/demo)`".to_owned();
        let stderr = [report].into_iter().chain(std::iter::from_fn(|| stderr_ended.send(()).ok().and(None)));
        let held = std::thread::scope(|scope| {
            scope.spawn(move || {
                go.recv().unwrap();
                std::thread::sleep(Duration::from_millis(50));
                messages.read_line(script.to_string()).unwrap();
            });
            Held::filter(stderr, messages, &log)
        });
        assert_eq!(held.errors.len(), 1);
    }
}
