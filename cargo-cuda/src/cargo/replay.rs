//! Keeping Cargo from repeating the warnings of kernels that were not compiled this time.

use std::collections::HashSet;

use super::script::Script;
use crate::ui;

/// Warnings of build scripts that may not have run, each with its package.
pub struct HeldWarnings(Vec<(String, String)>);

impl HeldWarnings {
    /// Passes on the rest of Cargo's stderr as it comes. Cargo prints "Compiling" before it runs a script.
    pub fn filter(stderr: impl Iterator<Item = String>) -> Self {
        let (mut compiling, mut held) = (HashSet::new(), Vec::new());
        for line in stderr {
            let text = anstream::adapter::strip_str(&line).to_string();
            if let Some(rest) = text.trim_start().strip_prefix("Compiling ") {
                compiling.extend(rest.split(' ').next().map(str::to_owned));
            }
            match warning_package(&text).filter(|name| !compiling.contains(*name) && ui::common().verbose == 0) {
                Some(package) => held.push((package.to_owned(), line)),
                None => ui::err(line),
            }
        }
        Self(held)
    }

    /// Prints those that are new, or that come from a script which does not use cuda-build.
    pub fn release(self, scripts: &[Script]) {
        for (package, line) in self.0 {
            let mut own = scripts.iter().filter(|script| script.package() == package).peekable();
            if own.peek().is_none() || own.any(|script| script.has_run) {
                ui::err(line);
            }
        }
    }
}

/// The package in `warning: name@1.0.0: text`.
fn warning_package(line: &str) -> Option<&str> {
    let (package, _) = line.strip_prefix("warning: ")?.split_once(':')?;
    let (name, version) = package.split_once('@')?;
    semver::Version::parse(version).is_ok().then_some(name)
}
