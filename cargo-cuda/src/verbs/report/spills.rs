//! The lines of source where kernels spill.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use cuda_build_formats::cubin::{Place, SpillLine};

use super::args::{Args, Format};
use super::regressions::Comparison;
use crate::device_code::usage::Row;
use crate::source::Sources;
use crate::ui::words::{count, short_names};
use crate::ui::{self, BOLD, DIM, NOTE, plain};

const KERNELS_SHOWN: usize = 5;
const LINES_SHOWN: usize = 3;

/// Follows the tables. Beside a baseline, it is for the regressions alone.
pub fn show(shown: &[Row], args: &Args, comparison: Option<&Comparison>, sources: &mut Sources) {
    let is_regression = |row: &Row| {
        let mut changes = comparison.iter().flat_map(|comparison| &comparison.changes);
        changes.any(|it| it.regression && (&it.signature, it.arch) == (&row.usage.signature, row.usage.arch))
    };
    let spilling =
        shown.iter().filter(|row| row.usage.spill_bytes() > 0 && (comparison.is_none() || is_regression(row)));
    let rows = worst_of_each_kernel(spilling);
    let all_lines = ui::common().verbose > 0;
    let most = if args.spills || all_lines { rows.len() } else { rows.len().min(KERNELS_SHOWN) };
    let names = short_names(rows.iter().map(|row| &row.usage.name));

    let mut text = String::new();
    for Row { usage, spill_lines: lines, .. } in &rows[..most] {
        text += &format!("\n{BOLD}{}{BOLD:#} spills on {}", plain(names.get(&usage.name)), usage.arch);
        text += if lines.is_empty() { ", on lines that its cubin does not give\n" } else { "\n" };
        let most = if all_lines { lines.len() } else { lines.len().min(LINES_SHOWN) };
        text.extend(lines[..most].iter().map(|line| excerpt(line, sources)));
        if most < lines.len() {
            text += &format!("  {DIM}and on {}, which -v lists{DIM:#}\n", count(lines.len() - most, "more line"));
        }
    }
    if most < rows.len() {
        text += &format!("\n{DIM}--spills gives the lines of {}{DIM:#}\n", count(rows.len() - most, "more kernel"));
    }
    match args.message_format {
        Format::Human => ui::out(format_args!("{text}")),
        // In an indented block, whatever the source holds is only text.
        Format::Markdown => anstream::adapter::strip_str(&text)
            .to_string()
            .lines()
            .for_each(|line| outln!("{}", format!("    {line}").trim_end())),
        Format::Json => {}
    }
}

/// Of each kernel the architecture that spills the most, from the worst kernel down.
fn worst_of_each_kernel<'a>(rows: impl Iterator<Item = &'a Row>) -> Vec<&'a Row> {
    let mut worst = BTreeMap::new();
    for row in rows {
        let kept = worst.entry((&row.usage.signature, &row.usage.source)).or_insert(row);
        *kept = std::cmp::max_by_key(*kept, row, |row| row.usage.spill_bytes());
    }
    let mut rows: Vec<_> = worst.into_values().collect();
    rows.sort_by_key(|row| Reverse(row.usage.spill_bytes()));
    rows
}

fn excerpt(SpillLine { origin, store_bytes, load_bytes }: &SpillLine, sources: &mut Sources) -> String {
    let mut shown = |place: &Place| {
        let path = sources.shown_path(&place.file);
        format!("{}:{}", crate::source::printable(path.to_string_lossy().chars()), place.line)
    };
    let inlined = origin.inlined_at.as_ref().map_or(String::new(), |caller| format!(", inlined at {}", shown(caller)));
    let (place, number) = (shown(&origin.place), origin.place.line);
    let source =
        sources.line(&origin.place.file, number).map(|text| format!("  {NOTE}{number:>5} |{NOTE:#} {}\n", text.trim()));
    format!(
        "  {NOTE}-->{NOTE:#} {place}  {DIM}{store_bytes} B stored, {load_bytes} B loaded{inlined}{DIM:#}\n{}",
        source.unwrap_or_default()
    )
}
