//! A kernel's spills, on the lines that they come from.

use std::collections::BTreeMap;

use serde::Serialize;

use super::line_table::{LineTable, Origin};
use crate::cubin::{Cubin, Spills};

/// One line's part of a kernel's spills.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct SpillLine {
    /// The line.
    #[serde(flatten)]
    pub origin: Origin,
    /// To local memory.
    pub store_bytes: u64,
    /// Back from it.
    pub load_bytes: u64,
}

impl Cubin<'_> {
    /// For each of these kernels, the lines that spill in it and in the functions that it calls, from the worst down.
    pub fn spill_lines(&self, symbols: &[&str]) -> Vec<Vec<SpillLine>> {
        let table = LineTable::read(self);
        let of_kernel = |instructions: Vec<(usize, u32, Spills)>| {
            let mut by_line = BTreeMap::<&Origin, Spills>::new();
            for (section, offset, spills) in instructions {
                let Some(origin) = table.origin(section, offset) else { continue };
                let sum = by_line.entry(origin).or_default();
                *sum = [*sum, spills].into_iter().sum();
            }
            let line = |(origin, Spills { store_bytes, load_bytes }): (&Origin, _)| SpillLine {
                origin: origin.clone(),
                store_bytes,
                load_bytes,
            };
            let mut lines: Vec<_> = by_line.into_iter().map(line).collect();
            lines.sort_by_key(|line| std::cmp::Reverse(line.store_bytes + line.load_bytes));
            lines
        };
        self.spill_instructions(symbols).into_iter().map(of_kernel).collect()
    }
}
