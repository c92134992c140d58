//! A table whose last column is free text, and whose rows can be coloured.

use std::fmt::Write;

use anstyle::Style;

use super::BOLD;
use crate::ui;

/// Kernel names run to thousands of characters, so the last column is not padded.
pub struct Columns {
    table: comfy_table::Table,
    tails: Vec<(String, Style)>,
}

impl Columns {
    /// As for [`ui::table`], a heading that starts with `>` puts its column on the right.
    pub fn new(headings: &[&str]) -> Self {
        let (tail, padded) = headings.split_last().map_or(("", headings), |(tail, padded)| (tail, padded));
        Self { table: ui::table(padded), tails: vec![(tail.to_owned(), BOLD)] }
    }

    pub fn row(&mut self, mut cells: Vec<String>, style: Style) {
        self.tails.push((cells.pop().unwrap_or_default(), style));
        self.table.add_row(cells);
    }

    pub fn print(&self) {
        let mut text = String::new();
        for (line, (tail, style)) in self.table.lines().zip(&self.tails) {
            let _ = writeln!(text, "{style}{}{style:#}", ui::plain(format!("{line}{tail}").trim_end()));
        }
        ui::out(format_args!("{text}"));
    }
}

pub fn joined<T: ToString>(items: impl IntoIterator<Item = T>, separator: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}
