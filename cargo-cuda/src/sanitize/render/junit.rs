//! `--junit`: a suite for each program, and a case for each test and tool.

use std::io;

use quick_xml::Writer;
use quick_xml::events::{BytesDecl, BytesText, Event};

use super::human;
use crate::sanitize::analysis::{Outcome, Run};
use crate::source::Sources;

type Xml = Writer<Vec<u8>>;

/// `problem` is why the whole is no success though no run says so. It becomes a case of its own,
/// so that a reader of this file alone gets no false all-clear.
pub fn document(runs: &[Run], problem: Option<&str>, sources: &mut Sources) -> io::Result<Vec<u8>> {
    let mut sorted: Vec<&Run> = runs.iter().collect();
    sorted.sort_by_key(|run| &run.program);
    let mut xml = Writer::new_with_indent(Vec::new(), ' ', 2);
    xml.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
    suite(&mut xml, "testsuites", "cargo cuda sanitize", &sorted, problem.is_some(), |xml| {
        for runs in sorted.chunk_by(|a, b| a.program == b.program) {
            let cases = |xml: &mut Xml| runs.iter().try_for_each(|run| case(xml, run, sources));
            suite(xml, "testsuite", &runs[0].program, runs, false, cases)?;
        }
        let Some(problem) = problem else { return Ok(()) };
        suite(xml, "testsuite", "cargo cuda sanitize", &[], true, |xml| {
            let case = xml.create_element("testcase").with_attributes([("name", "checked"), ("classname", "sanitize")]);
            case.write_inner_content(|xml| detail(xml, "error", "unchecked", problem, problem)).map(drop)
        })
    })?;
    Ok([xml.into_inner(), b"\n".into()].concat())
}

fn suite(
    xml: &mut Xml,
    element: &str,
    name: &str,
    runs: &[&Run],
    with_problem: bool,
    content: impl FnOnce(&mut Xml) -> io::Result<()>,
) -> io::Result<()> {
    let tally = |kind| runs.iter().filter(|run| element_of(&run.report.outcome) == Some(kind)).count();
    let attributes = [
        ("name", text(name)),
        ("tests", (runs.len() + usize::from(with_problem)).to_string()),
        ("failures", tally("failure").to_string()),
        ("errors", (tally("error") + usize::from(with_problem)).to_string()),
        ("time", format!("{:.3}", runs.iter().map(|run| run.time).sum::<std::time::Duration>().as_secs_f64())),
    ];
    let attributes = attributes.iter().map(|(name, value)| (*name, value.as_str()));
    xml.create_element(element).with_attributes(attributes).write_inner_content(content).map(drop)
}

fn element_of(outcome: &Outcome) -> Option<&'static str> {
    match outcome {
        Outcome::Clean | Outcome::NoCudaCall => None,
        Outcome::Findings | Outcome::Failed(_) => Some("failure"),
        Outcome::Unchecked(_) | Outcome::Interrupted => Some("error"),
    }
}

fn case(xml: &mut Xml, run: &Run, sources: &mut Sources) -> io::Result<()> {
    let name = text(&format!("{} [{}]", run.test.as_ref().unwrap_or(&run.program), run.tool));
    let (class, time) = (text(&run.program), format!("{:.3}", run.time.as_secs_f64()));
    let outcome = &run.report.outcome;
    let case =
        xml.create_element("testcase").with_attributes([("name", &*name), ("classname", &class), ("time", &time)]);
    case.write_inner_content(|xml| match element_of(outcome) {
        Some(element) => {
            let message =
                run.report.findings.first().map_or_else(|| outcome.to_string(), |first| first.message.clone());
            detail(xml, element, outcome.name(), &message, human::run(run, sources).trim_end())
        }
        None => xml.create_element("system-out").write_text_content(BytesText::new(&outcome.to_string())).map(drop),
    })
    .map(drop)
}

fn detail(xml: &mut Xml, element: &str, kind: &str, message: &str, body: &str) -> io::Result<()> {
    let element = xml.create_element(element).with_attributes([("type", kind), ("message", &text(message))]);
    element.write_text_content(BytesText::new(&text(body))).map(drop)
}

/// Without styles, and without the characters that XML cannot hold.
fn text(text: &str) -> String {
    crate::ui::plain(&anstream::adapter::strip_str(text).to_string()).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}
