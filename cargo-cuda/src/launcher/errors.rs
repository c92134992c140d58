//! Putting nvcc's error first in Cargo's account of a build script that failed.

use super::log::{Entry, Log};
use crate::ui::{self, BAD};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Section {
    /// Anything but the account of a script whose nvcc failed.
    Outside,
    Cause,
    Stdout,
    Stderr,
}

/// Cargo's stderr, line by line. Of such a script it leaves out the standard output, which lists variables.
pub fn nvcc_first<'a>(lines: impl Iterator<Item = String> + 'a, log: &'a Log) -> impl Iterator<Item = String> + 'a {
    let (mut section, mut shown) = (Section::Outside, String::new());
    lines.flat_map(move |line| {
        let text = anstream::adapter::strip_str(&line).to_string();
        if let Some(rest) = text.strip_prefix("error: failed to run custom build command for `") {
            let is_its = |entry: &Entry| rest.split(' ').next() == Some(&entry.package) && entry.error.is_some();
            section = Section::Outside;
            let Some(Entry { package, error: Some(error), .. }) = log.entries().into_iter().rfind(is_its) else {
                return vec![line];
            };
            (section, shown) = (Section::Cause, ui::plain(error.trim_end()));
            return vec![format!("{BAD}error{BAD:#}: nvcc failed in {package}"), shown.clone(), String::new(), line];
        }
        if section == Section::Outside || ui::common().verbose > 0 {
            return vec![line];
        }
        section = match text.as_str() {
            "  --- stdout" => {
                section = Section::Stdout;
                return vec!["  --- stdout: `--verbose` shows it".to_owned()];
            }
            "  --- stderr" => Section::Stderr,
            _ if section != Section::Cause && !text.is_empty() && !text.starts_with(' ') => Section::Outside,
            _ => section,
        };
        let is_repeated = section == Section::Stderr && shown.lines().any(|earlier| earlier.trim() == text.trim());
        if section == Section::Stdout || is_repeated { Vec::new() } else { vec![line] }
    })
}
