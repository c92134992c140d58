//! `--junit`: a suite for each program, and a case for each test and tool.

use std::io;
use std::path::Path;

use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use super::human;
use crate::source::Sources;
use crate::verbs::sanitize::analysis::{Outcome, Run};

const NAME: &str = "cargo cuda sanitize";

/// Whether the file at `path` starts as a JUnit report does.
pub fn is_report(path: &Path) -> bool {
    path.is_file() && crate::files::head(path, 256).is_ok_and(|head| head.contains("<testsuite"))
}

/// `problem` is a failure of the whole that no single run shows. It becomes a case of its own, so that
/// this file does not report success when the command failed.
pub fn document(runs: &[Run], problem: Option<&str>, sources: &mut Sources) -> io::Result<Vec<u8>> {
    let mut sorted: Vec<&Run> = runs.iter().collect();
    sorted.sort_by_key(|run| &run.program);

    let mut report = Report::new(NAME);
    report.set_time(runs.iter().map(|run| run.time).sum());
    for runs in sorted.chunk_by(|a, b| a.program == b.program) {
        report.add_test_suite(suite(&runs[0].program, runs.iter().map(|run| case(run, sources)).collect()));
    }
    if let Some(problem) = problem {
        let mut case = TestCase::new("checked", not_passed(NonSuccessKind::Error, "unchecked", problem, problem));
        case.set_classname("sanitize");
        report.add_test_suite(suite(NAME, vec![case]));
    }
    let mut xml = Vec::new();
    report.serialize(&mut xml).map_err(io::Error::other)?;
    Ok(xml)
}

fn suite(name: &str, cases: Vec<TestCase>) -> TestSuite {
    let mut suite = TestSuite::new(text(name));
    suite.set_time(cases.iter().filter_map(|case| case.time).sum()).add_test_cases(cases);
    suite
}

fn case(run: &Run, sources: &mut Sources) -> TestCase {
    let outcome = &run.report.outcome;
    let kind = match outcome {
        Outcome::Clean | Outcome::NoCudaCall => None,
        Outcome::Findings | Outcome::Failed(_) => Some(NonSuccessKind::Failure),
        Outcome::Unchecked(_) | Outcome::Interrupted => Some(NonSuccessKind::Error),
    };
    let name = format!("{} [{}]", run.test.as_ref().unwrap_or(&run.program), run.tool);
    let mut case = TestCase::new(text(&name), TestCaseStatus::success());
    case.set_classname(text(&run.program)).set_time(run.time);
    if let Some(kind) = kind {
        let message = run.report.findings.first().map_or_else(|| outcome.to_string(), |first| first.message.clone());
        case.status = not_passed(kind, outcome.name(), &message, human::run(run, sources).trim_end());
    } else {
        case.set_system_out(outcome.to_string());
    }
    case
}

fn not_passed(kind: NonSuccessKind, type_name: &str, message: &str, body: &str) -> TestCaseStatus {
    let mut status = TestCaseStatus::non_success(kind);
    status.set_type(type_name).set_message(text(message)).set_description(text(body));
    status
}

/// Without styles, and without the characters that XML cannot hold. `quick-junit` lets U+FFFE and U+FFFF through.
fn text(text: &str) -> String {
    crate::ui::plain(&anstream::adapter::strip_str(text).to_string()).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_of_the_whole_is_an_error_in_valid_xml() {
        let xml = document(&[], Some("a < b\u{1}\u{ffff}"), &mut Sources::default()).unwrap();
        let lines: Vec<_> = str::from_utf8(&xml).unwrap().lines().map(str::trim).skip(1).take(4).collect();
        let expected = [
            r#"<testsuites name="cargo cuda sanitize" tests="1" skipped="0" failures="0" errors="1" time="0.000">"#,
            r#"<testsuite name="cargo cuda sanitize" tests="1" skipped="0" errors="1" failures="0" time="0.000">"#,
            r#"<testcase name="checked" classname="sanitize">"#,
            "<error message=\"a &lt; b\u{fffd}\" type=\"unchecked\">a &lt; b\u{fffd}</error>",
        ];
        assert_eq!(lines, expected);
    }
}
