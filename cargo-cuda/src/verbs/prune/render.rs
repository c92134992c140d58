//! Sizes before and after pruning.

use std::collections::BTreeMap;
use std::path::Path;

use anstyle::Style;
use cuda_build_formats::programs::Target;
use serde_json::json;

use super::policy::Change;
use crate::ui::columns::Columns;
use crate::ui::{self, BOLD, DIM};

pub fn human(output: &Path, sizes: &BTreeMap<Target, Change>, whole: Change) {
    let mut table = Columns::new(&["Code", ">Before", ">After", ""]);
    let mut row = |name: String, change: Change, style| {
        let after = if change.bytes_after == 0 { "-".to_owned() } else { ui::bytes(change.bytes_after) };
        table.row(vec![name, ui::bytes(change.bytes_before), after, String::new()], style);
    };
    let mut device = Change::default();
    for (target, &change) in sizes {
        row(target.to_string(), change, if change.bytes_after == 0 { DIM } else { Style::new() });
        device.bytes_before += change.bytes_before;
        device.bytes_after += change.bytes_after;
    }
    row("all images".into(), device, BOLD);
    row("whole file".into(), whole, BOLD);
    table.print();
    let share = 100.0 * whole.bytes_after as f64 / whole.bytes_before as f64;
    ui::status("Wrote", format_args!("{}, {share:.0}% of the original", output.display()));
}

pub fn json(output: &Path, sizes: &BTreeMap<Target, Change>, whole: Change) {
    let image = |(target, Change { bytes_before, bytes_after }): (&Target, &Change)| json!({ "kind": target.kind, "arch": target, "bytes_before": bytes_before, "bytes_after": bytes_after });
    let fields = json!({
        "path": output.to_string_lossy(),
        "bytes_before": whole.bytes_before,
        "bytes_after": whole.bytes_after,
        "images": sizes.iter().map(image).collect::<Vec<_>>(),
    });
    ui::json("pruned", &fields);
}
