//! The table of resource usage, and what changed since a baseline: for a terminal, as Markdown, and as JSON.

use std::collections::{BTreeMap, BTreeSet};

use anstyle::{AnsiColor, Style};
use serde::Serialize;

use super::regressions::{Change, Comparison, Delta, OtherToolkit, Status};
use crate::device_code::launch::Launch;
use crate::device_code::usage::{Basis, OccupancyEstimate, ResourceUsage, Row};
use crate::ui::columns::{Columns, joined};
use crate::ui::words::{count, short_names};
use crate::ui::{self, BAD, GOOD};

const SPILLING: Style = AnsiColor::Yellow.on_default();
const FAILING: Style = AnsiColor::Red.on_default();

/// Headings and cells, which a terminal and Markdown lay out each in its own way. The last column is a kernel.
struct Table {
    headings: Vec<&'static str>,
    rows: Vec<(Vec<String>, Style)>,
}

fn percent(fraction: f64) -> String {
    format!("{}%", (fraction * 100.0).round())
}

fn usage_table(rows: &[Row], launch: &Launch) -> Table {
    let mut headings = vec!["Arch", ">Regs", ">Shared", ">Const", ">Stack", ">Spills", ">Block", ">Occupancy", "Limit"];
    let shows_best = !launch.block_size.is_empty() || rows.iter().any(|row| row.usage.max_threads.is_some());
    headings.extend(shows_best.then_some("Best block"));
    headings.extend(["Next step", "Kernel"]);

    // A kernel is shown by its name alone, unless another has the same name.
    let mut same_name = BTreeMap::<_, Vec<&ResourceUsage>>::new();
    for Row { usage, .. } in rows {
        same_name.entry((&usage.name, usage.arch)).or_default().push(usage);
    }
    let label = |usage: &ResourceUsage| {
        let same_name = &same_name[&(&usage.name, usage.arch)];
        match (same_name.len(), same_name.iter().filter(|other| other.signature == usage.signature).count()) {
            (1, _) => usage.name.clone(),
            (_, 1) => usage.signature.clone(),
            _ => joined([&usage.name].into_iter().chain(&usage.source), " in "),
        }
    };
    let row = |Row { usage, basis, symbol, .. }: &Row| {
        let spills = match usage.spill_store_bytes.zip(usage.spill_load_bytes) {
            Some((0, 0)) => "0".to_owned(),
            Some((stores, loads)) => format!("{stores}/{loads}"),
            None => "?".to_owned(),
        };
        let mut cells = vec![
            format!("{}{}", usage.arch, mark(*basis).map_or("", |(sign, _)| sign)),
            usage.registers.to_string(),
            usage.shared_bytes.to_string(),
            usage.all_constant_bytes().to_string(),
            usage.stack_bytes.to_string(),
            spills,
        ];
        let estimate = usage.estimate(launch, symbol);
        cells.extend(estimate.iter().flat_map(|estimate| occupancy_cells(estimate, shows_best)));
        cells.resize(headings.len() - 1, "?".to_owned());
        cells.push(label(usage));
        let style = match estimate {
            Some(estimate) if estimate.blocks_per_sm == 0 => FAILING,
            _ if usage.spill_bytes() > 0 => SPILLING,
            _ => Style::new(),
        };
        (cells, style)
    };
    let rows = rows.iter().map(row).collect();
    Table::new(headings, rows)
}

fn occupancy_cells(estimate: &OccupancyEstimate, shows_best: bool) -> Vec<String> {
    let limiters = joined(estimate.limiters.iter().map(|limiter| limiter.name()), ",");
    let mut cells = vec![
        estimate.block_size.to_string(),
        if estimate.blocks_per_sm == 0 { "no launch".to_owned() } else { percent(estimate.occupancy) },
        if estimate.occupancy < 1.0 { limiters } else { "-".to_owned() },
    ];
    cells.extend(shows_best.then(|| format!("{}: {}", estimate.best_block_size, percent(estimate.best_occupancy))));
    let step = estimate.next_step.map(|step| format!("-{} regs: {}", step.fewer_registers, percent(step.occupancy)));
    cells.push(step.unwrap_or_else(|| "-".to_owned()));
    cells
}

/// The sign after an architecture, and what it means.
fn mark(basis: Basis) -> Option<(&'static str, &'static str)> {
    match basis {
        Basis::MachineCode => None,
        Basis::Ptx => Some(("*", "assembled from PTX; a driver's own compiler may differ")),
        Basis::Unlinked => Some(("~", "before the device link, which can raise the resource usage")),
    }
}

fn footnotes(shown: &[Row], all: &[Row], launch: &Launch) -> Vec<String> {
    let kernels = |keep: fn(&ResourceUsage) -> bool| {
        all.iter().map(|row| &row.usage).filter(|it| keep(it)).map(|it| &it.signature).collect::<BTreeSet<_>>().len()
    };
    let archs: BTreeSet<_> = all.iter().map(|row| row.usage.arch).collect();
    let mut total = format!("{} for {}; ", count(kernels(|_| true), "kernel"), joined(archs, ", "));
    total += &format!("{} with spills", kernels(|usage| usage.spill_bytes() > 0));
    match kernels(|usage| usage.spill_store_bytes.is_none()) {
        0 => {}
        unknown => total += &format!(", and {unknown} whose cubins do not say"),
    }
    if shown.len() < all.len() {
        total += &format!(" ({} of {} rows shown)", shown.len(), all.len());
    }
    let block = if launch.block_size.is_empty() {
        "the launch bounds, or else the best block size"
    } else {
        "this block size, within launch bounds"
    };
    let legend = format!("Sizes are in bytes, and spills are stores/loads. Occupancy is theoretical, at {block}.");
    let marks: BTreeSet<_> = shown.iter().filter_map(|row| mark(row.basis)).collect();
    let marks = marks.into_iter().map(|(sign, meaning)| format!("({sign}) {meaning}"));
    [format!("{total}."), legend].into_iter().chain(marks).collect()
}

fn changes_table(comparison: &Comparison) -> Table {
    let delta = |delta: &Delta| {
        let unit = if delta.field.ends_with("percent") { "%" } else { "" };
        let field = delta.field.trim_end_matches("_bytes").trim_end_matches("_percent").replace('_', " ");
        let mark = if delta.tolerated { " (tolerated)" } else { "" };
        format!("{field} {}{unit} -> {}{unit}{mark}", delta.before, delta.after)
    };
    let row = |change: &Change| {
        let status = match change.status {
            Status::Changed => None,
            Status::Added => Some("new"),
            Status::Removed => Some("removed"),
            Status::LostArch => Some("no longer built for this architecture"),
        };
        let what = joined(status.map(str::to_owned).into_iter().chain(change.deltas.iter().map(delta)), ", ");
        let (verdict, style) = if change.regression { ("regression", FAILING) } else { ("ok", Style::new()) };
        (vec![verdict.to_owned(), change.arch.to_string(), what, change.signature.clone()], style)
    };
    Table::new(vec!["Verdict", "Arch", "Change", "Kernel"], comparison.changes.iter().map(row).collect())
}

/// A kernel that dropped out of the build by accident would otherwise look like a pass.
pub fn warn_of_removals(comparison: &Comparison) {
    const NAMED: usize = 5;
    let removed = comparison.tolerated_removals();
    if !removed.is_empty() {
        let more = if removed.len() > NAMED { format!(" and {} more", removed.len() - NAMED) } else { String::new() };
        let short = short_names(&removed);
        let names = joined(removed.iter().take(NAMED).map(|name| short.get(name)), ", ");
        let kernels = count(removed.len(), "kernel");
        crate::ui::warning(format_args!(
            "the build lacks {kernels} of the baseline: {}{more}; `--fail-on removed` makes that a regression",
            crate::ui::plain(&names)
        ));
    }
}

pub fn other_toolkit(comparison: &Comparison) -> Option<String> {
    // The baseline's are text from a file, and this also goes into Markdown.
    let versions = |all: &BTreeSet<String>| {
        joined(all.iter().map(|version| version.replace(|c: char| !c.is_ascii_digit() && c != '.', "?")), " and ")
    };
    let OtherToolkit { before, after } = comparison.other_toolkit.as_ref()?;
    Some(format!(
        "the baseline is from another toolkit, CUDA {}, and this code from CUDA {}, so changes may be the compiler's",
        versions(before),
        versions(after)
    ))
}

fn verdict(comparison: &Comparison) -> String {
    let others = comparison.changes.len() - comparison.regressions();
    let counts = [count(comparison.regressions(), "regression"), count(others, "other change")];
    format!("{} and {} against the baseline; {} compared", counts[0], counts[1], count(comparison.compared, "row"))
}

impl Table {
    fn new(headings: Vec<&'static str>, mut rows: Vec<(Vec<String>, Style)>) -> Self {
        let names = short_names(rows.iter().filter_map(|(cells, _)| cells.last()));
        for kernel in rows.iter_mut().filter_map(|(cells, _)| cells.last_mut()) {
            *kernel = names.get(kernel).to_owned();
        }
        Self { headings, rows }
    }

    fn print(self) {
        let mut columns = Columns::new(&self.headings);
        self.rows.into_iter().for_each(|(cells, style)| columns.row(cells, style));
        columns.print();
    }

    fn markdown(self) -> String {
        let line = |cells: Vec<String>| format!("| {} |\n", cells.join(" | "));
        let rule = |heading: &&str| if heading.starts_with('>') { "--:" } else { "---" }.to_owned();
        let mut text = line(self.headings.iter().map(|heading| heading.trim_start_matches('>').to_owned()).collect());
        text += &line(self.headings.iter().map(rule).collect());
        for (mut cells, _) in self.rows {
            // In a code span a name is only text, as long as it cannot end the span or the cell.
            if let Some(kernel) = cells.last_mut() {
                *kernel = format!(
                    "`{}`",
                    kernel.replace(['`', '\\'], "'").replace('|', "\\|").replace(char::is_control, " ")
                );
            }
            text += &line(cells);
        }
        text
    }
}

/// `shown` is the part of `all` to print. With a baseline, a terminal gets only the changes.
pub fn human(shown: &[Row], all: &[Row], launch: &Launch, comparison: Option<&Comparison>) {
    let Some(comparison) = comparison else {
        usage_table(shown, launch).print();
        return outln!("\n{}", footnotes(shown, all, launch).join("\n"));
    };
    if !comparison.changes.is_empty() {
        changes_table(comparison).print();
        outln!();
    }
    let style = if comparison.regressions() > 0 { BAD } else { GOOD };
    outln!("{style}{}{style:#}", verdict(comparison));
}

pub fn markdown(shown: &[Row], all: &[Row], launch: &Launch, comparison: Option<&Comparison>) {
    let table = format!("{}\n{}", usage_table(shown, launch).markdown(), footnotes(shown, all, launch).join("\n"));
    outln!("### CUDA kernel resources\n");
    let Some(comparison) = comparison else { return outln!("{table}") };
    outln!("**{}**\n", verdict(comparison));
    other_toolkit(comparison).iter().for_each(|text| outln!("> Note: {text}.\n"));
    if !comparison.changes.is_empty() {
        outln!("{}", changes_table(comparison).markdown());
    }
    outln!("<details><summary>All kernels</summary>\n\n{table}\n\n</details>");
}

pub fn json(shown: &[Row], launch: &Launch, comparison: Option<&Comparison>) {
    #[derive(Serialize)]
    struct Message<'a> {
        #[serde(flatten)]
        row: &'a Row,
        #[serde(flatten)]
        estimate: Option<OccupancyEstimate>,
    }
    for row in shown {
        ui::json("kernel", &Message { row, estimate: row.usage.estimate(launch, &row.symbol) });
    }
    for change in comparison.iter().flat_map(|comparison| &comparison.changes) {
        ui::json("change", change);
    }
    if let Some(toolkits) = comparison.and_then(|comparison| comparison.other_toolkit.as_ref()) {
        ui::json("other-toolkit", toolkits);
    }
}
