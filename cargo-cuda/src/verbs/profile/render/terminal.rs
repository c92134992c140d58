//! A profile as text.

use std::path::Path;

use super::advice::{self, Advice};
use super::names::Names;
use super::tables::{self, Table};
use super::{against, units};
use crate::ui::{self, BOLD, DIM, GOOD, NOTE, WARN, plain};
use crate::verbs::profile::analysis::against::contrasts;
use crate::verbs::profile::analysis::baseline::Comparison;
use crate::verbs::profile::analysis::{Counters, HotLines, Kernel, Profile};

const KERNEL_ROWS: usize = 15;
const OTHER_ROWS: usize = 6;

pub fn profiles(profiles: &[Profile]) {
    for (at, one) in profiles.iter().enumerate() {
        if at > 0 {
            outln!();
        }
        profile(one);
    }
}

fn profile(profile: &Profile) {
    let all = ui::common().verbose > 0;
    let names = &Names::of(profile);
    let rows = |few| if all { usize::MAX } else { few };
    outln!("{BOLD}{}{BOLD:#} on {}", plain(&profile.program), plain(&tables::gpus(&profile.gpus)));
    for device in profile.timeline.iter().flat_map(|timeline| &timeline.devices) {
        outln!("{}", tables::activity(device));
    }
    table(&tables::kernels(profile, names, rows(KERNEL_ROWS)));
    if let Some(timeline) = &profile.timeline {
        tables::of_timeline(timeline, rows(OTHER_ROWS)).iter().for_each(table);
        if !timeline.lost_time.is_empty() {
            outln!("\n{BOLD}Lost time{BOLD:#}");
        }
        timeline.lost_time.iter().for_each(|lost| problem(&advice::for_lost_time(lost, timeline, names)));
    }
    for kernel in &profile.kernels {
        kernel.detailed_counters().into_iter().for_each(|counters| details(kernel, counters, names));
    }
    table(&against::table(profile, names));
    contrasts(profile).for_each(|contrast| problem(&against::advice(&contrast, names)));
    let reports = [("nsys-ui", &profile.nsys_report), ("ncu-ui", &profile.ncu_report)];
    if reports.iter().any(|(_, report)| report.is_some()) {
        outln!("\n{BOLD}Open the full reports with{BOLD:#}");
    }
    for (viewer, report) in reports {
        report.iter().for_each(|report| outln!("  {viewer} {}", for_shell(report)));
    }
}

pub fn comparison(comparison: &Comparison) {
    table(&tables::changes(comparison));
}

fn table(table: &Table) {
    if table.rows.is_empty() {
        return;
    }
    let aligned = |(column, heading)| format!("{}{heading}", if table.is_numeric(column) { ">" } else { "" });
    let headings: Vec<String> = table.headings.iter().enumerate().map(aligned).collect();
    let mut text = ui::table(&headings.iter().map(String::as_str).collect::<Vec<_>>());
    text.add_rows(table.rows.iter().map(|row| row.iter().map(|cell| one_line(cell))));
    outln!("\n{BOLD}{}{BOLD:#}", table.title);
    for (at, line) in text.lines().enumerate() {
        let style = if at == 0 { DIM } else { anstyle::Style::new() };
        outln!("  {style}{}{style:#}", line.trim_end());
    }
    if table.omitted > 0 {
        outln!("  {DIM}and {} more, which -v lists{DIM:#}", units::count(table.omitted as u64));
    }
}

fn details(kernel: &Kernel, counters: &Counters, names: &Names) {
    let verdict = advice::for_bound(counters);
    let style = if counters.verdict.is_healthy() { GOOD } else { WARN };
    outln!("\n{BOLD}{}{BOLD:#}: {style}{}{style:#}", one_line(names.get(&kernel.symbol)), verdict.seen);
    for (label, metrics) in tables::metrics(kernel, counters) {
        outln!("  {DIM}{label:<11}{DIM:#} {}", one_line(&metrics));
    }
    next(&verdict);
    counters.verdict.problems.iter().for_each(|&found| problem(&advice::for_problem(found, counters)));

    if matches!(counters.hot_lines, HotLines::NoLineInfo) {
        outln!("  {DIM}{}{DIM:#}", tables::no_line_info(counters));
    }
    for line in counters.hot_lines.found() {
        let place = one_line(&line.file.to_string_lossy());
        outln!("  {NOTE}-->{NOTE:#} {place}:{}  {DIM}{}{DIM:#}", line.line, tables::hot_line_reasons(line));
        if !line.text.is_empty() {
            outln!("  {NOTE}{:>5} |{NOTE:#} {}", line.line, one_line(&line.text));
        }
    }
}

fn problem(advice: &Advice) {
    outln!("  {WARN}{}{WARN:#}: {}", advice.code, one_line(&advice.seen));
    advice.details.iter().for_each(|detail| outln!("    {}", one_line(detail)));
    next(advice);
}

fn next(advice: &Advice) {
    if !advice.next.is_empty() {
        outln!("  {NOTE}{:<11}{NOTE:#} {}", "try next", advice.next);
    }
}

fn one_line(text: &str) -> String {
    plain(text).replace(['\n', '\t'], " ")
}

/// A path that can be pasted into a shell, as short as the current folder allows.
fn for_shell(path: &Path) -> String {
    let here = std::env::current_dir().unwrap_or_default();
    let text = one_line(&path.strip_prefix(here).unwrap_or(path).to_string_lossy());
    let safe = text.chars().all(|c| c.is_alphanumeric() || "/._-+".contains(c));
    if safe { text } else { format!("'{}'", text.replace('\'', r"'\''")) }
}
