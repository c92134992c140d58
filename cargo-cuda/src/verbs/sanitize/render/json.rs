//! `--message-format json`

use std::path::Path;

use serde_json::{Value, json};

use super::human;
use crate::source::Sources;
use crate::source::location::Location;
use crate::ui;
use crate::verbs::sanitize::analysis::{Caller, Run, Summary};

pub fn run(run: &Run, sources: &mut Sources) {
    for finding in &run.report.findings {
        let rendered = anstream::adapter::strip_str(&human::finding(finding, run, sources)).to_string();
        let mut at = |location: Option<&Location>, mut fields: Value| {
            fields["file"] = json!(location.map(|at| sources.shown_path(&at.path).to_string_lossy().into_owned()));
            fields["line"] = json!(location.map(|at| at.line));
            fields
        };
        let spans = finding.spans.iter().map(|span| at(Some(&span.location), json!({ "label": span.label })));
        let spans: Vec<_> = spans.collect();
        let mut frame =
            |caller: &Caller| at(caller.frame.location.as_ref(), json!({ "function": caller.frame.function }));
        let (caller, stack) = (finding.caller().map(&mut frame), Vec::from_iter(finding.callers.iter().map(frame)));
        let allocation = finding.nearest.map(|block| {
            let offset = finding.address.map(|address| address.wrapping_sub(block.address) as i64);
            json!({ "address": format!("{:#x}", block.address), "bytes": block.bytes, "offset": offset })
        });
        let fields = json!({
            "tool": finding.tool, "kind": finding.kind, "message": finding.message, "kernel": finding.kernel,
            "count": finding.count, "threads": finding.threads, "first_thread": finding.first_thread,
            "address": finding.address.map(|address| format!("{address:#x}")), "allocation": allocation,
            "spans": spans, "caller": caller, "host_stack": stack, "folded": finding.folded,
            "notes": finding.notes, "hints": finding.hints,
            "program": run.program, "test": run.test, "rendered": rendered,
        });
        ui::json("finding", &at(finding.location(), fields));
    }
    let fields = json!({
        "program": run.program, "test": run.test, "tool": run.tool,
        "outcome": run.report.outcome.name(), "message": run.report.outcome.to_string(),
        "findings": run.report.findings.len(), "unrecorded": run.report.unrecorded, "caveats": run.report.caveats,
        "kernels": run.kernels, "seconds": run.time.as_secs_f64(),
        "log": path(run.log.as_deref()), "xml": path(run.xml.as_deref()), "output": path(run.output.as_deref()),
    });
    ui::json("sanitize-run", &fields);
}

pub fn summary(summary: &Summary, passed: bool, logs: Option<&Path>) {
    let mut fields = json!(summary);
    (fields["success"], fields["logs"]) = (passed.into(), path(logs));
    ui::json("sanitize-summary", &fields);
}

fn path(path: Option<&Path>) -> Value {
    json!(path.map(Path::to_string_lossy))
}
