//! The timings as one web page that needs nothing else. `maud` escapes every name.

mod advice;
mod chart;
mod tables;
mod words;

use std::path::Path;

use cuda_build::manifest::Outcome;
use maud::{Markup, html};

use self::words::time;
use super::analysis::{Timings, findings};
use crate::ui::{self, page, words::count};

/// `fresh_scripts` counts the scripts that use cuda-build and did not run.
pub fn page(timings: &Timings<'_>, workspace: &Path, fresh_scripts: usize) -> String {
    let name = workspace.file_name().unwrap_or_default().to_string_lossy();
    let body = html! {
        h1 { (name) small { " CUDA build timings" } }
        @if fresh_scripts > 0 { p.dim { "Left out: " (count(fresh_scripts, "build script")) " that did not run." } }
        @if timings.files.is_empty() {
            p.healthy {
                "No build script ran cuda-build, so there is nothing to time. For a full build, run "
                code { "cargo clean -p" } " on the package, and build with " code { "CUDA_BUILD_CACHE=off" } "."
            }
        } @else {
            (report(timings, workspace))
        }
    };
    page::document(&format!("{name}: CUDA build timings"), body)
}

fn report(timings: &Timings<'_>, workspace: &Path) -> Markup {
    let found = findings(timings);
    html! {
        div.figures { @for (figure, label) in figures(timings) { div { b { (figure) } span.dim { (label) } } } }
        @if let Some(schedule) = &timings.schedule { (chart::chart(timings, schedule, workspace)) }
        @if !found.is_empty() {
            section {
                h2 { "What to do" }
                @for advice in found.iter().map(|finding| advice::advice(finding, timings, workspace)) {
                    div.problem { b { (advice.seen) } div { (with_code(advice.next)) } }
                }
            }
        }
        div.columns {
            @if !timings.critical_path.is_empty() { (tables::critical_path(timings, workspace)) }
            (tables::tools(timings))
        }
        @if timings.files_that_were(Outcome::Compiled) > 0 {
            (tables::files(timings, workspace))
            (tables::kernels(timings, workspace))
        }
    }
}

/// The headline figures, each with its label.
fn figures(timings: &Timings<'_>) -> Vec<(String, String)> {
    let (schedule, cores) = (timings.schedule.as_ref(), timings.machine.usable_cores());
    let (hits, ran) = timings.tools.iter().fold((0, 0), |(hits, ran), tool| (hits + tool.hits, ran + tool.ran));
    let cached = timings.files_that_were(Outcome::Cached);
    let figures = [
        schedule.map(|it| (time(it.length_ms), "first step to last".into())),
        Some((time(timings.floor_ms()), format!("floor on {}", count(cores, "core")))),
        Some((time(timings.cpu_ms()), "CPU time".into())),
        Some((time(timings.critical_path_ms()), "critical path".into())),
        schedule.map(|it| (format!("{:.0}%", 100.0 * it.idle_share(cores)), "cores idle".into())),
        schedule.and_then(|it| it.peak_bytes()).map(|bytes| (ui::bytes(bytes), "peak memory".into())),
        Some((format!("{cached} of {}", timings.files.len()), "files from the cache".into())),
        (hits + ran > 0).then(|| (format!("{hits} of {}", hits + ran), "steps from the cache".into())),
    ];
    figures.into_iter().flatten().collect()
}

/// Sets what stands between backticks as code.
fn with_code(text: &str) -> Markup {
    html! { @for (at, part) in text.split('`').enumerate() { @if at % 2 == 1 { code { (part) } } @else { (part) } } }
}
