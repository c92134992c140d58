//! The listing of a file's images and kernels.

use std::collections::BTreeSet;

use anstyle::Style;
use cuda_build_formats::names::{demangle, signature};
use cuda_build_formats::programs::{Kind, Module};
use serde_json::json;

use crate::device_code::coverage::{describe, source_name};
use crate::device_code::inventory::{Inventory, Item};
use crate::ui::columns::{Columns, joined};
use crate::ui::words::{count, short_names};
use crate::ui::{self, BOLD, NOTE};

fn device_bytes(modules: &[Module<'_>]) -> u64 {
    modules.iter().map(|module| module.bytes as u64).sum()
}

pub fn human(inventory @ Inventory { file, modules, .. }: &Inventory<'_>) {
    let path = ui::plain(&file.path.display().to_string());
    if modules.is_empty() {
        return outln!("{BOLD}{path}{BOLD:#} has no device code");
    }
    let (device, whole) = (device_bytes(modules), file.data().len() as u64);
    outln!(
        "{BOLD}{path}{BOLD:#}: {} in {}; device code is {} of {} ({:.1}%)\n",
        count(modules.iter().map(|module| module.images.len()).sum::<usize>(), "image"),
        count(modules.len(), "module"),
        ui::bytes(device),
        ui::bytes(whole),
        100.0 * device as f64 / whole as f64,
    );

    let mut table = Columns::new(&[">Module", "Kind", "Arch", ">Size", ">Unpacked", "Compression", "Lines", "Source"]);
    for Item { number, module, image, contents, .. } in &inventory.items {
        let lines = contents.as_ref().map_or("?", |contents| if contents.line_info { "yes" } else { "no" });
        let cells = vec![
            number.to_string(),
            image.target.kind.name().into(),
            image.target.to_string(),
            ui::bytes(image.stored_bytes),
            ui::bytes(image.unpacked_bytes()),
            image.payload.compression.name().into(),
            lines.into(),
            describe(module, contents.as_ref()),
        ];
        table.row(cells, Style::new());
    }
    table.print();
    let empty = modules.iter().filter(|module| module.images.is_empty()).count();
    if empty > 0 {
        outln!("{} with no image", count(empty, "module"));
    }
    outln!();
    match inventory.unopened_bytes {
        Some(bytes) => outln!(
            "{NOTE}note{NOTE:#}: the images unpack to {}, so their kernels were not read; `--kernel '*'` lists them",
            ui::bytes(bytes)
        ),
        None => kernels(inventory),
    }
}

/// The kernels, under the set of images that have them.
fn kernels(inventory: &Inventory<'_>) {
    let mut groups = std::collections::BTreeMap::<_, BTreeSet<_>>::new();
    for (symbol, targets) in inventory.kernels() {
        groups.entry(targets).or_default().insert((signature(symbol), symbol));
    }
    let names = short_names(groups.values().flatten().map(|(name, _)| name));
    if groups.is_empty() {
        outln!("No kernels");
    }
    for (targets, kernels) in groups {
        outln!("{BOLD}{} in {}{BOLD:#}", count(kernels.len(), "kernel"), joined(targets, ", "));
        let line = |(name, symbol): &(String, &str)| match ui::common().verbose {
            0 => format!("  {}", names.get(name)),
            _ => format!("  {name}  [{symbol}]"),
        };
        outln!("{}", joined(kernels.iter().map(line), "\n"));
    }
}

pub fn json(inventory @ Inventory { file, modules, .. }: &Inventory<'_>) {
    let path = file.path.to_string_lossy();
    for Item { number, module, image, contents, .. } in &inventory.items {
        let kernel = |symbol: &String| json!({ "name": demangle(symbol), "symbol": symbol });
        let (major, minor) = image.version;
        let fields = json!({
            "file": path,
            "kind": image.target.kind,
            "arch": image.target,
            "bytes": image.stored_bytes,
            "unpacked_bytes": image.unpacked_bytes(),
            "compression": image.payload.compression,
            "ptx_version": (image.target.kind == Kind::Ptx).then(|| format!("{major}.{minor}")),
            "line_info": contents.as_ref().map(|contents| contents.line_info),
            "source": source_name(module, contents.as_ref()),
            "kernels": contents.as_ref().map(|contents| contents.kernels.iter().map(kernel).collect::<Vec<_>>()),
            "module": number,
            "offset": module.offset,
            "member": module.member,
            "section": module.section,
            "form": module.form,
            "linkage": module.linkage,
            "embedded": module.embedded,
        });
        ui::json("image", &fields);
    }
    let totals = json!({
        "file": path,
        "bytes": file.data().len(),
        "device_bytes": device_bytes(modules),
        "modules": modules.len(),
    });
    ui::json("file", &totals);
}
