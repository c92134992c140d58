//! The table of built entries.

use anstyle::Style;

use super::index::{Record, Role};
use crate::ui::columns::Columns;
use crate::ui::{self, BAD};

pub(super) fn summarise(records: &[Record]) {
    let mut table = Columns::new(&["Entry", "Code", ">Size", ">Device code", "Needs", "Artifact"]);
    for record in records {
        let needs = record.least_driver["cuda"].as_str().map_or(String::new(), |cuda| format!("CUDA {cuda} driver"));
        let mut row = |sizes: [String; 2], outcome: String, style| {
            let [size, device] = sizes;
            table.row(vec![record.name.clone(), record.images.join(" "), size, device, needs.clone(), outcome], style);
        };
        if let Some(error) = &record.error {
            row(Default::default(), format!("failed: {}", error.lines().next().unwrap_or_default()), BAD);
        }
        for file in record.files.iter().filter(|file| file.role == Role::Artifact) {
            row([file.bytes, file.device_bytes].map(ui::bytes), file.path.clone(), Style::new());
        }
    }
    table.print();
}
