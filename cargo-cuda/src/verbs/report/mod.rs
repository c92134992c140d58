//! `cargo cuda report`

mod args;
mod regressions;
mod render;
mod spills;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use cuda_build_formats::names::signature;

use self::args::{Format, Sort};
use self::regressions::{Comparison, Criteria, OtherToolkit, Rule};
use crate::device_code::gather::{Gathered, gather};
use crate::device_code::inventory::Filter;
use crate::device_code::usage::{ResourceUsage, Row};
use crate::failure::{Exit, Failure, Result};
use crate::files::{self, stored};
use crate::source::Sources;

pub use args::Args;

const BASELINE: stored::Format =
    stored::Format { name: "cargo-cuda-report", version: 1, writer: "cargo cuda report --save" };

#[derive(serde::Serialize, serde::Deserialize)]
struct Baseline {
    /// The first release did not record them.
    #[serde(default)]
    toolkits: BTreeSet<String>,
    kernels: Vec<ResourceUsage>,
}

pub fn run(args: &Args) -> Result<Exit> {
    let baseline = args.baseline.as_deref().map(|path| BASELINE.load::<Baseline>(path)).transpose()?;
    let found = args.input.find()?;
    files::check_outputs(&[("--save", args.save.as_deref())], found.inputs())?;
    let (builds, inputs) = (found.built.builds_by_package(), [found.files, found.dependencies].concat());
    let gathered = gather(&builds, &inputs, &args.filter)?;
    check_not_empty(&gathered, &args.filter)?;
    Filter { kernels: args.launch.globs(), ..Filter::default() }.check_kernels(&gathered.symbols)?;
    let Gathered { rows, failures, .. } = gathered;

    let usage: Vec<ResourceUsage> = rows.iter().map(|row| row.usage.clone()).collect();
    let rules = if args.fail_on.is_empty() { Rule::DEFAULT } else { &args.fail_on };
    // A kernel that has lost the architecture of `--arch` must not be mistaken for one that was removed.
    let mut elsewhere = Vec::new();
    if baseline.is_some() && !args.filter.archs.is_empty() {
        let everywhere = gather(&builds, &inputs, &Filter { archs: Vec::new(), ..args.filter.clone() })?;
        elsewhere.extend(everywhere.rows.into_iter().map(|row| row.usage));
    }
    let is_narrowed = !args.filter.kernels.is_empty() || !args.filter.archs.is_empty();
    let toolkits: BTreeSet<String> = rows.iter().filter_map(|row| row.toolkit.clone()).collect();
    let symbols = BTreeMap::from_iter(rows.iter().map(|row| (&row.usage.signature, &row.symbol)));
    let occupancy =
        |usage: &ResourceUsage| Some(usage.estimate(&args.launch, symbols.get(&usage.signature)?)?.occupancy);
    let comparison =
        baseline.filter(|_| failures.is_empty()).map(|Baseline { toolkits: saved, kernels: mut before }| {
            before.retain(|usage| is_wanted(usage, &args.filter));
            let criteria = Criteria { rules, tolerance: args.tolerance };
            let other_toolkit = OtherToolkit::between(saved, toolkits.clone(), is_narrowed);
            Comparison { other_toolkit, ..regressions::compare(&before, &usage, &elsewhere, &occupancy, criteria) }
        });
    let shown = arrange(rows.clone(), args);
    match args.message_format {
        Format::Human => render::human(&shown, &rows, &args.launch, comparison.as_ref()),
        Format::Markdown => render::markdown(&shown, &rows, &args.launch, comparison.as_ref()),
        Format::Json => render::json(&shown, &args.launch, comparison.as_ref()),
    }
    spills::show(&shown, args, comparison.as_ref(), &mut Sources::of_workspace(Some(found.built.root)));
    if let Some(failure) = incomplete(failures) {
        return Err(failure.note("the report is incomplete, so nothing was compared or saved"));
    }

    comparison.iter().for_each(render::warn_of_removals);
    comparison.iter().filter_map(render::other_toolkit).for_each(crate::ui::warning);
    let regressed = comparison.as_ref().is_some_and(|comparison| comparison.regressions() > 0);
    // Saving what was tolerated would let small steps add up.
    let is_worse = regressed || comparison.as_ref().is_some_and(Comparison::used_tolerance);
    let checked_nothing = comparison.is_some_and(|comparison| comparison.compared == 0);
    if let Some(path) = &args.save {
        let protected = args.baseline.as_deref().filter(|_| is_worse || checked_nothing || is_narrowed);
        BASELINE.save_unless_protected(path, &Baseline { toolkits, kernels: usage }, protected)?;
    }
    if !regressed && checked_nothing {
        return Err(Failure::unavailable("the baseline has none of these kernels, so nothing was checked")
            .help("check that it is this program's, or write it again with `--save`"));
    }
    Ok(if regressed { Exit::Findings } else { Exit::Clean })
}

fn check_not_empty(gathered: &Gathered, filter: &Filter) -> Result<()> {
    if gathered.rows.is_empty() {
        incomplete(gathered.failures.clone()).map_or(Ok(()), Err)?;
    }
    if gathered.archs.is_empty() {
        return Err(Failure::unavailable("there is no device code to report on")
            .help("select a package that builds kernels, or give a built file with `--file`"));
    }
    if gathered.failures.is_empty() {
        let reported = gathered.rows.iter().map(|row| row.usage.arch);
        let jit = filter.archs.iter().copied().filter(|_| gathered.rows.is_empty() && !gathered.symbols.is_empty());
        filter.check_archs(gathered.archs.iter().copied().chain(reported).chain(jit).collect())?;
        filter.check_kernels(&gathered.symbols)?;
    }
    if gathered.rows.is_empty() {
        return Err(Failure::unavailable("the device code has no kernels that can be read")
            .help("for device functions or LTO IR, report on the program that links them"));
    }
    Ok(())
}

/// The first reason why some PTX could not be assembled.
fn incomplete(failures: Vec<Failure>) -> Option<Failure> {
    let others = failures.len().checked_sub(1)?;
    let first = failures.into_iter().next()?;
    Some(if others == 0 { first } else { first.note(format!("and likewise for {others} more")) })
}

/// A baseline has no symbols, so a mangled `--kernel` is matched by its signature.
fn is_wanted(usage: &ResourceUsage, filter: &Filter) -> bool {
    filter.wants_arch(usage.arch)
        && (filter.wants_symbol(&usage.name)
            || filter.wants_symbol(&usage.signature)
            || filter.kernels.iter().any(|pattern| signature(pattern) == usage.signature))
}

fn arrange(mut rows: Vec<Row>, args: &Args) -> Vec<Row> {
    rows.retain(|Row { usage, .. }| !args.spills || usage.spill_bytes() > 0 || usage.spill_store_bytes.is_none());
    let mut most_first = |field: fn(&ResourceUsage) -> u64| rows.sort_by_key(|row| Reverse(field(&row.usage)));
    match args.sort {
        Sort::Name => {}
        Sort::Registers => most_first(|usage| usage.registers.into()),
        Sort::Shared => most_first(|usage| usage.shared_bytes),
        Sort::Constant => most_first(ResourceUsage::all_constant_bytes),
        Sort::Stack => most_first(|usage| usage.stack_bytes),
        Sort::Spills => most_first(ResourceUsage::spill_bytes),
        Sort::Arch => rows.sort_by_key(|row| row.usage.arch),
        Sort::Occupancy => rows.sort_by_cached_key(|row| {
            row.usage
                .estimate(&args.launch, &row.symbol)
                .map_or(u32::MAX, |estimate| (estimate.occupancy * 1000.0) as u32)
        }),
    }
    rows.truncate(args.limit.unwrap_or(usize::MAX));
    rows
}
