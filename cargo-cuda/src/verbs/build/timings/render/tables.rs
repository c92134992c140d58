//! The page's tables.

use std::path::Path;

use cuda_build::manifest::Outcome;
use cuda_build_engine::Tool;
use cuda_build_formats::names::demangle;
use maud::{Markup, html};

use super::words::{file_name, percent, step_name, time};
use crate::ui;
use crate::ui::words::{grouped, short_names};
use crate::verbs::build::timings::analysis::{File, Step, Timings};

const ROWS: usize = 20;

/// A heading that starts with `>` puts its column on the right. `note` goes below the table.
fn table<const N: usize>(
    title: &str,
    headings: [&str; N],
    mut rows: impl Iterator<Item = [String; N]>,
    note: &str,
) -> Markup {
    let shown: Vec<_> = rows.by_ref().take(ROWS).collect();
    let omitted = rows.count();
    html! {
        section {
            h2 { (title) }
            @if !shown.is_empty() {
                table {
                    thead { tr { @for it in headings { th.number[it.starts_with('>')] { (it.trim_start_matches('>')) } } } }
                    @for row in &shown {
                        tr { @for (cell, heading) in row.iter().zip(headings) { td.number[heading.starts_with('>')] { (cell) } } }
                    }
                }
            }
            @if omitted > 0 { p.dim { "and " (grouped(omitted)) " more" } }
            @if !note.is_empty() { p.dim { (note) } }
        }
    }
}

fn memory(bytes: Option<u64>) -> String {
    bytes.map(ui::bytes).unwrap_or_default()
}

pub fn critical_path(timings: &Timings<'_>, workspace: &Path) -> Markup {
    let row = |step: &Step<'_>| [time(step.record.ms), step_name(step), file_name(step.file, workspace)];
    let note = "The longest chain of one script's steps in which each needs the one before.";
    table("Critical path", [">Time", "Step", "File"], timings.critical_path.iter().map(row), note)
}

pub fn tools(timings: &Timings<'_>) -> Markup {
    let rows = timings.tools.iter().map(|tool| {
        let (cpu, share) = (time(tool.cpu_ms), percent(tool.cpu_ms, timings.cpu_ms()));
        [cpu, share, memory(tool.peak_bytes), grouped(tool.ran), grouped(tool.hits), tool.name.to_owned()]
    });
    let [compiled, cached, fresh] =
        [Outcome::Compiled, Outcome::Cached, Outcome::Fresh].map(|outcome| timings.files_that_were(outcome));
    let note = format!("Files: {compiled} compiled, {cached} whole from the cache, {fresh} already in place.");
    table("Tools and cache hits", [">CPU", ">Share", ">Memory", ">Ran", ">Hits", "Tool"], rows, &note)
}

pub fn files(timings: &Timings<'_>, workspace: &Path) -> Markup {
    let (total, root) = (timings.cpu_ms(), format!("{}/", workspace.display()));
    let row = |&file: &File<'_>| {
        let of = |tool| Some(file.cpu_ms_of(tool)).filter(|ms| *ms > 0).map(time).unwrap_or_default();
        let reason = file.source.reason.as_deref().unwrap_or_default().replace(&root, "");
        [
            time(file.cpu_ms()),
            percent(file.cpu_ms(), total),
            of(Tool::Cicc),
            of(Tool::Ptxas),
            memory(file.peak_bytes()),
            format!("{}/{}", file.package, file.build.name),
            file_name(file, workspace),
            reason,
        ]
    };
    let compiled = timings.files.iter().filter(|file| file.source.outcome == Outcome::Compiled);
    let headings = [">CPU", ">Share", ">cicc", ">ptxas", ">Memory", "Build", "File", "Compiled because"];
    table("Files", headings, compiled.map(row), "")
}

pub fn kernels(timings: &Timings<'_>, workspace: &Path) -> Markup {
    let names = short_names(timings.kernels.iter().map(|kernel| demangle(kernel.symbol)));
    let rows = timings.kernels.iter().map(|kernel| {
        let name = names.get(&demangle(kernel.symbol)).to_owned();
        [time(kernel.ms), kernel.archs.to_string(), file_name(kernel.file, workspace), name]
    });
    let note = match timings.kernels.is_empty() {
        true => "No kernel has a time: ptxas did not run, ran behind a wrapper, or its times were not recorded.",
        false => "ptxas's own times, summed over the architectures that it ran for. cicc gives none by kernel.",
    };
    table("Kernels", [">ptxas", ">Architectures", "File", "Kernel"], rows, note)
}
