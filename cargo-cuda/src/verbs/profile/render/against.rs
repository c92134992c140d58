//! `--against`, as a table and in words.

use super::advice::Advice;
use super::names::Names;
use super::tables::{Table, UNKNOWN};
use super::units::{percent, significant, time};
use crate::verbs::profile::analysis::against::{Contrast, Figure, contrasts};
use crate::verbs::profile::analysis::{Kernel, Profile};

/// The kernels, and last the reference.
pub fn table(profile: &Profile, names: &Names) -> Table {
    let headings =
        &["time", "ratio", "SM", "DRAM", "L2 hits", "occupancy", "tensor", "arithmetic", "conflicts", "kernel"];
    let row = |kernel: &Kernel, ns: f64, ratio: String, suffix: &str| {
        let figures = Figure::ALL.map(|figure| figure.of(kernel).map_or(UNKNOWN.into(), percent));
        [time(ns), ratio].into_iter().chain(figures).chain([names.get(&kernel.symbol).to_owned() + suffix]).collect()
    };
    let own = |contrast: Contrast| {
        let ns = contrast.times_ns().map_or(contrast.kernel.timing().typical_ns, |(own, _)| own);
        row(contrast.kernel, ns, contrast.time_ratio().map_or(UNKNOWN.into(), times), "")
    };
    let reference = profile.reference.iter().map(|it| row(it, it.timing().typical_ns, String::new(), " (reference)"));
    let rows = contrasts(profile).map(own).chain(reference).collect();
    Table { title: "Against the reference", headings, words: 1, rows, omitted: 0 }
}

fn times(ratio: f64) -> String {
    format!("{}×", significant(ratio))
}

pub fn advice(contrast: &Contrast, names: &Names) -> Advice {
    let name = names.get(&contrast.kernel.symbol);
    let took = contrast.time_ratio().map_or(String::new(), |ratio| format!(" takes {} the time, and", times(ratio)));
    let (gap, next) = match contrast.largest_gap() {
        Some(gap) => {
            let (figure, next) = words(gap.figure);
            let is_slower = contrast.time_ratio().is_none_or(|ratio| ratio > 1.0);
            let (own, reference) = (percent(gap.own), percent(gap.reference));
            (format!("is furthest behind in {figure}: {own} against {reference}"), if is_slower { next } else { "" })
        }
        None if contrast.kernel.counters.is_none() || contrast.reference.counters.is_none() => {
            ("has no gap to name without ncu's counters of both".into(), "")
        }
        None => ("is behind in none of these figures".into(), ""),
    };
    Advice::new("largest-gap", format!("{name}{took} {gap}"), next)
}

fn words(figure: Figure) -> (&'static str, &'static str) {
    match figure {
        Figure::Sm => ("SM throughput", "its warps wait more: see its stalls and its verdict"),
        Figure::Dram => {
            ("DRAM throughput", "have more loads in flight: wider loads, or several elements for each thread")
        }
        Figure::L2Hit => ("L2 hit rate", "order the blocks so that those that run together read the same data"),
        Figure::Occupancy => ("occupancy", "use fewer registers or less shared memory, or launch more blocks"),
        Figure::Tensor => {
            ("tensor use", "multiply on the tensor cores, with wmma or CUTLASS, from tiles in shared memory")
        }
        Figure::Arithmetic => (
            "use of the arithmetic peak",
            "do more arithmetic for each load: let a thread compute a tile of results in registers",
        ),
        Figure::BankConflicts => {
            ("bank conflicts", "pad each row of shared memory by one element, or swizzle the index")
        }
    }
}
