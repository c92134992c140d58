//! Where the bytes go, as tables and as JSON.

use std::cmp::Reverse;

use anstyle::Style;
use cuda_build_formats::names::demangle;
use cuda_build_formats::programs::Size;
use serde_json::{Value, json};

use super::totals::{Counted, Totals};
use crate::files::binary::Binary;
use crate::ui::columns::{Columns, joined};
use crate::ui::words::{count, short_names};
use crate::ui::{self, BOLD, DIM, NOTE};

/// How many rows a table has without `-v`.
const MAX_ROWS: usize = 12;
/// From this share of the stored bytes on, line info is worth a hint.
const NOTABLE_LINE_INFO: f64 = 0.1;
const UNKNOWN: &str = "(unknown)";

pub fn human(files: &[&Binary], totals: &Totals) {
    let (stored, whole) = (totals.all.stored, files.iter().map(|file| file.data().len() as u64).sum());
    let names = ui::one_line(&joined(files.iter().map(|file| file.path.display()), ", "));
    let (device, share) = (ui::bytes(stored.total()), percent(stored.total(), whole));
    outln!("{BOLD}{names}{BOLD:#}: the images take {device} of {} ({share})\n", ui::bytes(whole));

    let mut table = Columns::new(&[">Stored", ">Share", ">Unpacked", "Content"]);
    let kinds = ["machine code", "PTX", "line info", "other: constants, symbols, attributes"];
    for ((own, unpacked), kind) in stored.parts().into_iter().zip(totals.all.unpacked.parts()).zip(kinds) {
        table.row(vec![amount(own), percent(own, stored.total()), amount(unpacked), kind.to_owned()], Style::new());
    }
    table.print();

    let group = |heading: &str, rows: Vec<(String, Size)>| print_group(heading, rows, stored.total());
    let name = |name: &Option<String>| name.as_deref().unwrap_or(UNKNOWN).to_owned();
    if totals.crates.keys().any(Option::is_some) {
        group("Crate", totals.crates.iter().map(|(package, &size)| (name(package), size)).collect());
    }
    let source = |((package, source), &size): (&(Option<String>, _), _)| {
        (joined([name(source)].iter().chain(package), " in "), size)
    };
    group("Source", totals.sources.iter().map(source).collect());
    group("Architecture", totals.archs.iter().map(|(target, &size)| (target.to_string(), size)).collect());
    let template = |(name, it): (String, Counted)| (format!("{name}, {}", count(it.count, "instance")), it.size);
    group("Template", totals.by_template().into_iter().map(template).collect());
    let short = short_names(totals.kernels.keys().map(|symbol| demangle(symbol)));
    let kernel = |(symbol, it): (&str, Counted)| {
        let copies = if it.count > 1 { format!(", in {} modules", it.count) } else { String::new() };
        (format!("{}{copies}", short.get(&demangle(symbol))), it.size)
    };
    group("Kernel", totals.by_kernel().map(kernel).collect());

    if stored.line_info as f64 > NOTABLE_LINE_INFO * stored.total() as f64 {
        let saving = ui::bytes(stored.line_info);
        outln!("\n{NOTE}help{NOTE:#}: `cargo cuda prune --strip-lines` removes the line info, about {saving}");
    }
}

/// Largest first. The four kinds of content are as stored.
fn print_group(heading: &str, mut rows: Vec<(String, Size)>, all: u64) {
    if rows.is_empty() {
        return;
    }
    rows.sort_by_key(|(_, size)| Reverse(size.stored.total()));
    let rest = if rows.len() > MAX_ROWS + 1 && ui::common().verbose == 0 { rows.split_off(MAX_ROWS) } else { vec![] };
    let mut table =
        Columns::new(&[">Stored", ">Share", ">Machine code", ">PTX", ">Line info", ">Other", ">Unpacked", heading]);
    let mut row = |name: String, Size { stored, unpacked }, style| {
        let sizes = stored.parts().into_iter().chain([unpacked.total()]).map(amount);
        let start = [amount(stored.total()), percent(stored.total(), all)];
        table.row(start.into_iter().chain(sizes).chain([name]).collect(), style);
    };
    rows.into_iter().for_each(|(name, size)| row(name, size, Style::new()));
    if !rest.is_empty() {
        let mut sum = Size::default();
        rest.iter().for_each(|&(_, size)| sum += size);
        row(format!("{} more, which `-v` lists", rest.len()), sum, DIM);
    }
    outln!();
    table.print();
}

fn amount(bytes: u64) -> String {
    if bytes == 0 { "-".to_owned() } else { ui::bytes(bytes) }
}

fn percent(part: u64, whole: u64) -> String {
    format!("{:.1}%", 100.0 * part as f64 / whole.max(1) as f64)
}

pub fn json(totals: &Totals) {
    let message = |reason: &str, size: Size, mut fields: Value| {
        (fields["stored"], fields["unpacked"]) = (json!(size.stored), json!(size.unpacked));
        ui::json(reason, &fields);
    };
    for (symbol, archs) in &totals.kernels {
        let name = demangle(symbol);
        for (arch, Counted { size, count }) in archs {
            let bytes = size.unpacked.code();
            let fields = json!({ "name": name, "symbol": symbol, "arch": arch, "bytes": bytes, "copies": count });
            message("size", *size, fields);
        }
    }
    let total = |size, fields| message("size-total", size, fields);
    for (package, &size) in &totals.crates {
        total(size, json!({ "by": "crate", "name": package }));
    }
    for ((package, source), &size) in &totals.sources {
        total(size, json!({ "by": "source", "name": source, "crate": package }));
    }
    for (target, &size) in &totals.archs {
        total(size, json!({ "by": "arch", "name": target }));
    }
    for (name, Counted { size, count }) in totals.by_template() {
        total(size, json!({ "by": "template", "name": name, "instances": count }));
    }
    total(totals.all, json!({ "by": "all", "name": null }));
}
