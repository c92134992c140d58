//! Workflow commands, which GitHub Actions shows beside the lines of a pull request.

use std::path::Path;

use super::human;
use crate::source::Sources;
use crate::verbs::sanitize::analysis::{Outcome, Run};

pub fn annotations(run: &Run, sources: &mut Sources) -> Vec<String> {
    let mut lines = Vec::new();
    for finding in &run.report.findings {
        let place = finding.location().map(|at| {
            // GitHub wants paths from the root of the checkout, where the workspace need not be.
            let checkout = std::env::var_os("GITHUB_WORKSPACE").unwrap_or_default();
            let found = sources.file(&at.path).map_or(&*at.path, |file| file.path());
            let inside = found.strip_prefix(&checkout).ok().filter(|_| !checkout.is_empty()).map(Path::to_owned);
            let path = inside.unwrap_or_else(|| sources.shown_path(&at.path));
            format!("file={},line={},", property(&path.to_string_lossy()), at.line)
        });
        let title = property(&format!("{}: {}", finding.tool, finding.message));
        let text = anstream::adapter::strip_str(&human::finding(finding, run, sources)).to_string();
        lines.push(format!("::error {}title={title}::{}", place.unwrap_or_default(), message(&text)));
    }
    if let Outcome::Failed(_) | Outcome::Unchecked(_) = run.report.outcome {
        lines.push(format!("::error title={}::{}", run.tool, message(&human::headline(run))));
    }
    lines
}

fn message(text: &str) -> String {
    text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A")
}

fn property(text: &str) -> String {
    message(text).replace(':', "%3A").replace(',', "%2C")
}
