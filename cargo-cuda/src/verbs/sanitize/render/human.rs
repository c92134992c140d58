//! Findings as rustc would print them, and the summary.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

use annotate_snippets::{Group, Level};

use crate::source::Sources;
use crate::source::diagnostic::{excerpts, render};
use crate::source::location::Span;
use crate::ui::columns::joined;
use crate::ui::words::count;
use crate::ui::{BAD, BOLD, GOOD, WARN, one_line};
use crate::verbs::sanitize::analysis::{Caller, Finding, Outcome, Run, Summary};
use crate::verbs::sanitize::sanitizer::Tool;

/// How many host frames beyond the first are listed.
const OUTER_CALLERS: usize = 4;
/// How much of the end of a test's output is shown.
const OUTPUT_BYTES: u64 = 8 << 10;

/// The text for one run, which is empty if it was clean.
pub fn run(run: &Run, sources: &mut Sources) -> String {
    let mut blocks: Vec<String> = run.report.findings.iter().map(|found| finding(found, run, sources)).collect();
    if let Outcome::Failed(_) | Outcome::Unchecked(_) = run.report.outcome {
        blocks.push(failure(run));
    }
    blocks.extend(run.report.caveats.iter().map(|caveat| format!("{WARN}warning{WARN:#}: {}", one_line(caveat))));
    if !run.report.outcome.passed() {
        blocks.extend(output(run).map(|text| format!("{BOLD}output of {}{BOLD:#}\n{text}", one_line(&run.name()))));
        blocks.extend(run.log.iter().map(|log| format!("{BOLD}raw log{BOLD:#}: {}", one_line(&log.to_string_lossy()))));
    }
    blocks.iter().map(|block| format!("{block}\n\n")).collect()
}

pub fn finding(finding: &Finding, run: &Run, sources: &mut Sources) -> String {
    let note = |text: String| Level::NOTE.message(one_line(&text));
    let kernel = finding.kernel.as_ref().map(|kernel| format!("kernel `{kernel}`"));
    let test = run.test.as_ref().map(|test| format!("test `{test}` of {}", run.program));
    let place = kernel.into_iter().chain(test).collect::<Vec<_>>().join(", in ");
    let notes = (!place.is_empty()).then(|| format!("in {place}")).into_iter().chain(finding.notes.iter().cloned());

    let mut main = Level::ERROR.primary_title(one_line(&finding.message)).id(finding.tool.name()).elements(excerpts(
        &finding.spans,
        if finding.tool == Tool::Racecheck { 2 } else { 1 },
        sources,
    ));
    let mut notes: Vec<_> = notes.map(note).collect();
    let mut host = None;
    if let Some(caller) = finding.caller() {
        let (inner, outer) = finding.callers.split_at(finding.callers.iter().position(|c| c == caller).unwrap_or(0));
        let inner = inner.iter().map(|inner| ("through", inner));
        let others = inner.chain(outer.iter().skip(1).take(OUTER_CALLERS).map(|outer| ("called from", outer)));
        let others: Vec<_> = others.map(|(how, other)| note(format!("{how} {}", frame(other, sources)))).collect();
        let what = one_line(&format!("{} from `{}`", finding.host_action, caller.frame.function));
        let mut excerpt = |label| {
            excerpts(caller.frame.location.clone().map(|location| Span { location, label }).as_slice(), 1, sources)
        };
        // With no device line, the host's line is the one to look at.
        if finding.spans.is_empty() && caller.frame.location.is_some() {
            main = main.elements(excerpt(what));
            notes.extend(others);
        } else {
            host = Some(Level::NOTE.secondary_title(what).elements(excerpt(String::new())).elements(others));
        }
    }
    let mut groups: Vec<_> = [main.elements(notes)].into_iter().chain(host).collect();
    groups.extend(finding.hints.iter().map(|hint| Group::with_title(Level::HELP.secondary_title(one_line(hint)))));
    render(&groups)
}

fn frame(caller: &Caller, sources: &mut Sources) -> String {
    let at =
        caller.frame.location.as_ref().map(|at| format!(" at {}:{}", sources.shown_path(&at.path).display(), at.line));
    format!("`{}`{}", caller.frame.function, at.unwrap_or_default())
}

/// One line on a run that failed or was not checked.
pub fn headline(run: &Run) -> String {
    match &run.report.outcome {
        Outcome::Failed(termination) => format!("{} {termination}, and {} found nothing", run.name(), run.tool),
        other => format!("{} was not checked: {other}", run.name()),
    }
}

fn failure(run: &Run) -> String {
    let help = match &run.report.outcome {
        Outcome::Unchecked(reason) => Some(reason.help()),
        _ if run.tool != Tool::Memcheck => Some("only memcheck sees bad accesses and failed calls: run that first"),
        _ => None,
    };
    render(&[Level::ERROR.primary_title(one_line(&headline(run))).elements(help.map(|help| Level::HELP.message(help)))])
}

/// The end of a test's saved output. The bar keeps a CI system from taking a line of it for a command.
pub fn output(run: &Run) -> Option<String> {
    let mut file = File::open(run.output.as_ref()?).ok()?;
    let start = file.metadata().ok()?.len().saturating_sub(OUTPUT_BYTES);
    let mut bytes = Vec::new();
    file.seek(SeekFrom::Start(start)).and_then(|_| file.take(OUTPUT_BYTES).read_to_end(&mut bytes)).ok()?;
    let text = anstream::adapter::strip_str(&String::from_utf8_lossy(&bytes)).to_string();
    let is_harness = |line: &str| line == "running 1 test" || line.starts_with("test result: ");
    let lines = text.lines().filter(|line| !line.trim().is_empty() && !is_harness(line));
    let lines: Vec<_> =
        (start > 0).then_some("…").into_iter().chain(lines).map(|l| format!("  | {}", one_line(l))).collect();
    (!lines.is_empty()).then(|| lines.join("\n"))
}

pub fn summary(runs: &[Run], summary: &Summary, passed: bool, logs: Option<&Path>) -> String {
    let mut lines = Vec::new();
    if runs.len() > 1 {
        for run in runs.iter().filter(|run| !run.report.outcome.passed()) {
            let what = match run.report.findings.len() {
                0 => run.report.outcome.to_string(),
                findings => count(findings as u64, "finding"),
            };
            lines.push(one_line(&format!("  {:9} {}: {what}", run.tool.name(), run.name())));
        }
    }
    let parts = [
        (summary.clean, "clean"),
        (summary.with_findings, "with findings"),
        (summary.no_cuda_call, "made no CUDA call"),
        (summary.failed, "failed"),
        (summary.unchecked, "not checked"),
        (summary.interrupted, "interrupted"),
        (summary.not_run, "not run"),
        (summary.ignored, "ignored"),
    ];
    let parts: Vec<_> = parts.iter().filter(|(n, _)| *n > 0).map(|(n, what)| format!("{n} {what}")).collect();
    let tools = joined(BTreeSet::from_iter(runs.iter().map(|run| run.tool)), ", ");
    let verdict = match (passed, summary.findings + summary.failed) {
        (true, _) => format!("{GOOD}ok{GOOD:#}"),
        (false, 0) => format!("{BAD}NOT CHECKED{BAD:#}"),
        (false, _) => format!("{BAD}FAILED{BAD:#}"),
    };
    let (findings, all) = (count(summary.findings as u64, "finding"), count(summary.runs as u64, "run"));
    lines.push(format!("sanitize result: {verdict}. {findings} in {all} ({tools}): {}", parts.join(", ")));
    lines.extend(logs.map(|logs| format!("raw logs: {}", one_line(&logs.to_string_lossy()))));
    lines.join("\n")
}
