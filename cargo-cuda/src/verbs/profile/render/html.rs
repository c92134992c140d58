//! A profile as one web page that needs nothing else. `maud` escapes every name and source line.

use maud::{Markup, html};

use super::advice::{self, Advice};
use super::names::Names;
use super::tables::{self, Table};
use super::{against, roofline_chart, timeline_chart, units, warnings};
use crate::ui::page;
use crate::verbs::profile::analysis::against::contrasts;
use crate::verbs::profile::analysis::baseline::Comparison;
use crate::verbs::profile::analysis::{Counters, HotLines, Kernel, Profile};

const ROWS: usize = 200;
/// With a longer name, the table of kernels needs the whole width, and the roofline goes below it.
const NARROW_NAME: usize = 40;

pub fn page(profiles: &[Profile], comparison: Option<&Comparison>) -> String {
    let programs: Vec<_> = profiles.iter().map(|profile| profile.program.as_str()).collect();
    let body = html! {
        @for warning in warnings(profiles, comparison) { p.problem { b { "warning" } ": " (warning) } }
        @for (number, profile) in profiles.iter().enumerate() { (program(number, profile)) }
        @if let Some(comparison) = comparison {
            (table(&tables::changes(comparison), |_| None))
        }
    };
    page::document(&format!("{}: CUDA profile", programs.join(", ")), body)
}

fn program(number: usize, profile: &Profile) -> Markup {
    let names = &Names::of(profile);
    let name = |kernel: &Kernel| html! { span.name title=(kernel.name) { (names.get(&kernel.symbol)) } };
    let anchor = |at: usize| format!("kernel-{number}-{at}");
    let explained = |at: usize| profile.kernels[at].detailed_counters();
    let swatch = |at: usize| html! { span class={ "swatch " (timeline_chart::colour(at)) } { (at + 1) } };
    let is_narrow = profile.kernels.iter().all(|kernel| names.get(&kernel.symbol).len() <= NARROW_NAME);
    let kernel_cell = |at: usize| {
        let name = name(&profile.kernels[at]);
        Some(
            html! { (swatch(at)) @if explained(at).is_some() { a href={ "#" (anchor(at)) } { (name) } } @else { (name) } },
        )
    };
    html! {
        header {
            h1 { (profile.program) small { " on " (tables::gpus(&profile.gpus)) } }
            @for device in profile.timeline.iter().flat_map(|timeline| &timeline.devices) {
                p { (tables::activity(device)) }
            }
        }
        @if let Some(timeline) = &profile.timeline { (timeline_chart::chart(&timeline.chart, &profile.kernels, names)) }
        div.columns[is_narrow].overview {
            (table(&tables::kernels(profile, names, ROWS), kernel_cell))
            (roofline_chart::chart(&profile.kernels, profile.reference.as_ref(), names))
        }
        (table(&against::table(profile, names), |_| None))
        @for contrast in contrasts(profile) { (problem(&against::advice(&contrast, names))) }
        @for (at, kernel) in profile.kernels.iter().enumerate() {
            @if let Some(counters) = explained(at) {
                section.kernel id=(anchor(at)) { h2 { (swatch(at)) (name(kernel)) } (details(kernel, counters)) }
            }
        }
        @if let Some(timeline) = profile.timeline.as_ref().filter(|timeline| !timeline.lost_time.is_empty()) {
            section {
                h2 { "Lost time" }
                @for lost in &timeline.lost_time { (problem(&advice::for_lost_time(lost, timeline, names))) }
            }
        }
        div.columns {
            @for own in profile.timeline.iter().flat_map(|timeline| tables::of_timeline(timeline, ROWS)) {
                (table(&own, |_| None))
            }
        }
    }
}

/// `last_cell` may replace the last cell of a row.
fn table(table: &Table, last_cell: impl Fn(usize) -> Option<Markup>) -> Markup {
    html! {
        @if !table.rows.is_empty() {
            section {
                h2 { (table.title) }
                table {
                    thead { tr {
                        @for (column, heading) in table.headings.iter().enumerate() {
                            th.number[table.is_numeric(column)] { (heading) }
                        }
                    } }
                    @for (at, row) in table.rows.iter().enumerate() {
                        tr {
                            @for (column, cell) in row.iter().enumerate() {
                                @let replaced = (column + 1 == row.len()).then(|| last_cell(at)).flatten();
                                td.number[table.is_numeric(column)] { (replaced.unwrap_or(html! { (cell) })) }
                            }
                        }
                    }
                }
                @if table.omitted > 0 { p.dim { "and " (units::count(table.omitted as u64)) " more" } }
            }
        }
    }
}

fn details(kernel: &Kernel, counters: &Counters) -> Markup {
    let verdict = advice::for_bound(counters);
    let healthy = counters.verdict.is_healthy();
    html! {
        div.columns {
            div {
                div.healthy[healthy].problem[!healthy] { b { (verdict.seen) } (next(&verdict)) }
                @for &found in &counters.verdict.problems { (problem(&advice::for_problem(found, counters))) }
                @if matches!(counters.hot_lines, HotLines::NoLineInfo) { p.dim { (tables::no_line_info(counters)) } }
                @for line in counters.hot_lines.found() {
                    div.line {
                        div.dim { (line.file.display()) ":" (line.line) " — " (tables::hot_line_reasons(line)) }
                        @if !line.text.is_empty() { pre { code { (line.text) } } }
                    }
                }
            }
            dl { @for (label, metrics) in tables::metrics(kernel, counters) { dt { (label) } dd { (metrics) } } }
        }
    }
}

fn problem(advice: &Advice) -> Markup {
    html! {
        div.problem {
            b { (advice.code) } ": " (advice.seen)
            @for detail in &advice.details { div.dim { (detail) } }
            (next(advice))
        }
    }
}

fn next(advice: &Advice) -> Markup {
    html! { @if !advice.next.is_empty() { div { span.dim { "Try next: " } (advice.next) } } }
}
