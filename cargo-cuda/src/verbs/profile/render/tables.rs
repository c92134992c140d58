//! The tables and metrics that the terminal and the page both show, as text.

use super::advice::{limiter_words, stall_meaning, word};
use super::names::Names;
use super::units::{self, count, percent, time, whole_time};
use crate::ui::columns::joined;
use crate::verbs::profile::analysis::baseline::{Change, Comparison, Outcome};
use crate::verbs::profile::analysis::hot_lines::HotLine;
use crate::verbs::profile::analysis::roofline::{Memory, Pipe, Precision, Roofline};
use crate::verbs::profile::analysis::timeline::{Device, Tally, Timeline};
use crate::verbs::profile::analysis::verdict::{self, Bound, Problem, Traffic};
use crate::verbs::profile::analysis::{Counters, Kernel, Profile, timing};
use crate::verbs::profile::tools::launch::Gpu;
use crate::verbs::profile::tools::ncu::Metric;
use crate::verbs::profile::tools::nsys::{Direction, Phase, Transfer};

const STALLS_SHOWN: usize = 3;
pub const UNKNOWN: &str = "unknown";

/// Numbers come first and are set to the right. The last `words` columns are set to the left, so that a long name
/// does not shift other columns.
pub struct Table {
    pub title: &'static str,
    pub headings: &'static [&'static str],
    pub words: usize,
    pub rows: Vec<Vec<String>>,
    pub omitted: usize,
}

impl Table {
    fn new<T>(
        (title, headings, words): (&'static str, &'static [&'static str], usize),
        items: &[T],
        limit: usize,
        row: impl Fn(&T) -> Vec<String>,
    ) -> Self {
        let rows = items.iter().take(limit).map(row).collect();
        Self { title, headings, words, rows, omitted: items.len().saturating_sub(limit) }
    }

    pub fn is_numeric(&self, column: usize) -> bool {
        column + self.words < self.headings.len()
    }
}

pub fn kernels(profile: &Profile, names: &Names, limit: usize) -> Table {
    let title = if profile.timeline.is_some() { "Kernels" } else { "Kernels (replayed launches only)" };
    let headings = &["share", "total", "launches", "median", "verdict", "kernel"];
    Table::new((title, headings, 2), &profile.kernels, limit, |kernel| {
        let timing = kernel.timing();
        let verdict = kernel.counters.as_ref().map(|counters| &counters.verdict);
        vec![
            percent(kernel.share_percent),
            whole_time(timing.total_ns),
            count(timing.launches),
            time(timing.median_ns),
            verdict.map_or(String::new(), |verdict| verdict_summary(verdict.bound, &verdict.problems)),
            names.get(&kernel.symbol).to_owned(),
        ]
    })
}

/// Copies, API calls, ranges and start-up, where there were any.
pub fn of_timeline(timeline: &Timeline, limit: usize) -> Vec<Table> {
    let tally =
        |tally: &Tally| vec![whole_time(tally.total_ns), count(tally.count), time(tally.median_ns), tally.name.clone()];
    let copies = ("Copies", &["total", "count", "size", "bandwidth", "kind"][..], 1);
    let mut tables = vec![
        Table::new(copies, &timeline.transfers, limit, |sum| {
            vec![
                whole_time(sum.total_ns),
                count(sum.count),
                crate::ui::bytes(sum.bytes),
                units::bandwidth(sum.bytes_per_second()),
                transfer(sum.kind),
            ]
        }),
        Table::new(("API time", &["total", "calls", "median", "function"], 1), &timeline.calls, limit, tally),
        Table::new(("NVTX ranges", &["total", "count", "median", "range"], 1), &timeline.ranges, limit, tally),
        Table::new(("Start-up", &["total", "phase"], 1), &timeline.startup, limit, |&(kind, ns)| {
            vec![whole_time(ns), phase(kind).to_owned()]
        }),
    ];
    tables.retain(|table| !table.rows.is_empty());
    tables
}

pub fn changes(comparison: &Comparison) -> Table {
    let headings = &["before", "after", "change", "allowed", "result", "kernel"];
    let sides = comparison.changes.iter().flat_map(|change| change.before.iter().chain(&change.after));
    let names = Names::new(sides.map(|kernel| &*kernel.symbol));
    Table::new(("Since the baseline", headings, 2), &comparison.changes, usize::MAX, |change| {
        let mut row = change.times.map_or(vec![String::new(); 4], |times| {
            vec![
                time(times.before_ns),
                time(times.after_ns),
                format!("{:+.1}%", times.change_percent()),
                format!("±{}", percent(times.percent(times.allowed_ns))),
            ]
        });
        let outcome = match change.outcome {
            Outcome::Slower => "SLOWER",
            Outcome::Faster => "faster",
            Outcome::Same => "same",
            Outcome::New => "new",
            Outcome::Gone => "gone",
            Outcome::Incomparable => "other tool",
        };
        row.extend([outcome.to_owned(), changed_kernel(change, &names)]);
        row
    })
}

/// The kernel's name, and whatever else about it has changed.
fn changed_kernel(change: &Change, names: &Names) -> String {
    let name = names.get(&change.kernel().symbol).to_owned();
    let Some((before, after)) = change.before.as_ref().zip(change.after.as_ref()) else {
        return name;
    };
    let mut was = Vec::new();
    if before.name != after.name {
        was.push(names.get(&before.symbol).to_owned());
    }
    if let Some((old, _)) = before.traced.zip(after.traced).filter(|(a, b)| a.launches != b.launches) {
        was.push(format!("launched {}", crate::ui::words::count(old.launches, "time")));
    }
    let has_verdicts = before.bound.is_some() && after.bound.is_some();
    if has_verdicts && (before.bound, &before.problems) != (after.bound, &after.problems) {
        was.push(verdict_summary(before.bound, &before.problems));
    }
    if was.is_empty() { name } else { format!("{name} (was {})", was.join("; ")) }
}

fn verdict_summary(bound: Option<Bound>, problems: &[Problem]) -> String {
    joined([bound.map_or(UNKNOWN.into(), word)].into_iter().chain(problems.iter().map(word)), ", ")
}

pub fn transfer(kind: Transfer) -> String {
    let Transfer::Copy { direction, pageable } = kind else { return "memset".into() };
    let direction = match direction {
        Direction::ToDevice => "host to device",
        Direction::ToHost => "device to host",
        Direction::WithinDevice => "device to device",
        Direction::BetweenDevices => "between devices",
        Direction::Other => "other",
    };
    format!("{direction}{}", if pageable { ", pageable" } else { "" })
}

pub fn gpus(gpus: &[Gpu]) -> String {
    if gpus.is_empty() { "an unknown GPU".into() } else { joined(gpus, " and ") }
}

pub fn phase(phase: Phase) -> &'static str {
    match phase {
        Phase::ContextCreation => "context creation",
        Phase::ModuleLoading => "module loading",
        Phase::PtxCompilation => "PTX compilation",
        Phase::PtxCacheLoad => "compiled PTX from the driver's cache",
    }
}

pub fn activity(device: &Device) -> String {
    let all = device.busy_ns.saturating_add(device.idle_ns);
    format!(
        "GPU {} was busy for {} ({}) and idle for {}, of {} from first work to last",
        device.number,
        whole_time(device.busy_ns),
        percent(timing::percent(device.busy_ns, all)),
        whole_time(device.idle_ns),
        whole_time(all),
    )
}

/// A label and its values, for each line of a kernel's details.
pub fn metrics(kernel: &Kernel, counters: &Counters) -> Vec<(&'static str, String)> {
    let launch = &counters.launch;
    let shown = |metric, show: fn(f64) -> String| launch.get(metric).map_or(UNKNOWN.into(), show);
    let shares = |parts: &[(&str, Metric)]| {
        joined(parts.iter().map(|&(part, metric)| format!("{part} {}", shown(metric, percent))), ", ")
    };
    let duration = format!(
        "{} for {} of {} threads (ID {} in the report, of {} replayed)",
        shown(Metric::Duration, time),
        crate::ui::words::count(launch.shape.blocks, "block"),
        launch.shape.threads,
        launch.id,
        kernel.replayed.map_or(0, |timing| timing.launches),
    );
    let throughput = shares(&[
        ("SM", Metric::SmPercent),
        ("memory", Metric::MemoryPercent),
        ("DRAM", Metric::DramPercent),
        ("L2 hit rate", Metric::L2HitPercent),
    ]);
    let pipes =
        shares(&[("FMA", Metric::FmaPercent), ("FP64", Metric::Fp64Percent), ("tensor", Metric::TensorPercent)]);
    let occupancy = format!(
        "{}, limited by {}",
        shares(&[("achieved", Metric::AchievedOccupancy), ("theoretical", Metric::TheoreticalOccupancy)]),
        verdict::limiter(launch).map_or(UNKNOWN, limiter_words),
    );
    let shared = launch.get(Metric::StaticShared).zip(launch.get(Metric::DynamicShared));
    let spills = match (launch.get(Metric::SpillInstructions), launch.get(Metric::LocalSectors)) {
        (Some(0.0), _) | (None, Some(0.0)) => "none".to_owned(),
        (Some(executed), _) => format!("{} instructions", count(executed as u64)),
        (None, _) => UNKNOWN.to_owned(),
    };
    let resources = format!(
        "registers {}, shared memory {}, spills {spills}",
        shown(Metric::Registers, |registers| registers.to_string()),
        shared.map_or(UNKNOWN.into(), |(fixed, dynamic)| crate::ui::bytes((fixed + dynamic) as u64)),
    );
    let against_ideal = |traffic: Option<Traffic>| match traffic.map(Traffic::ratio) {
        Some(Some(ratio)) => format!("{ratio:.1}× the ideal"),
        Some(None) => "none".to_owned(),
        None => UNKNOWN.to_owned(),
    };
    let (global, shared) = (against_ideal(Traffic::global(launch)), against_ideal(Traffic::shared(launch)));
    let mut metrics = vec![
        ("duration", duration),
        ("throughput", throughput),
        ("traffic", format!("global {global}, shared {shared}")),
        ("pipes", pipes),
        ("occupancy", occupancy),
        ("resources", resources),
        ("stalls", stalls(counters)),
        ("roofline", counters.roofline.as_ref().map_or(UNKNOWN.into(), roofline)),
    ];
    let unchecked: Vec<_> = counters.verdict.unchecked.iter().map(word).collect();
    if !unchecked.is_empty() {
        metrics.push(("not checked", format!("{} (the report lacks their counters)", unchecked.join(", "))));
    }
    metrics
}

fn stalls(counters: &Counters) -> String {
    let stalls = counters.stalls();
    let describe = |(at, &(reason, share)): (usize, &(&str, f64))| {
        let meaning = stall_meaning(reason).filter(|_| at == 0);
        format!("{reason} {}{}", percent(share), meaning.map_or(String::new(), |m| format!(" ({m})")))
    };
    match stalls.as_slice() {
        [] if counters.launch.stalls.is_empty() => UNKNOWN.into(),
        [] => "too few samples to tell".into(),
        _ => stalls.iter().take(STALLS_SHOWN).enumerate().map(describe).collect::<Vec<_>>().join(", "),
    }
}

/// Such as `FP32` or `BF16 tensor`.
pub fn pipe(pipe: Pipe) -> String {
    let precision = match pipe.precision {
        Precision::Int32 => "integer".to_owned(),
        other => format!("{other:?}").to_uppercase(),
    };
    [&*precision, if pipe.sparse { " sparse" } else { "" }, if pipe.tensor { " tensor" } else { "" }].concat()
}

pub fn operation(pipe: Pipe) -> &'static str {
    if pipe.precision.is_integer() { "OP" } else { "FLOP" }
}

pub fn memory(memory: Memory) -> &'static str {
    match memory {
        Memory::Dram => "DRAM",
        Memory::L2 => "L2",
    }
}

pub fn roofline(place: &Roofline) -> String {
    let (used, memory) = (place.arithmetic, memory(place.memory));
    let unit = operation(used.pipe);
    let rate = format!("{} {}", units::operations(used.rate, unit), pipe(used.pipe));
    match place.intensity() {
        _ if used.rate == 0.0 => format!(
            "none of the arithmetic that the report counts; {} of {memory}'s {}",
            units::bandwidth(place.bytes_per_second),
            units::bandwidth(place.peak_bytes_per_second),
        ),
        None => format!("{rate} of {}, with no {memory} traffic", units::operations(used.peak, unit)),
        Some(intensity) => format!(
            "{rate} at {} {unit}/byte, {} of the {} roof",
            units::significant(intensity),
            percent(used.rate * 100.0 / place.roof_at(intensity)),
            if intensity < place.ridge() { memory } else { "compute" },
        ),
    }
}

/// Why a line is shown.
pub fn hot_line_reasons(line: &HotLine) -> String {
    let parts = [
        line.samples_percent.map(|share| format!("{share:.0}% of stall samples")),
        line.global_sectors_ratio.map(|ratio| format!("{ratio:.1}× the ideal sectors")),
        line.shared_wavefronts_ratio.map(|ratio| format!("{ratio:.1}× the ideal wavefronts")),
        line.local_sectors_percent.map(|share| format!("{share:.0}% of local traffic")),
        line.spill_stores
            .zip(line.spill_loads)
            .map(|(stores, loads)| format!("{} spills and {} reloads", count(stores), count(loads))),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

pub fn no_line_info(counters: &Counters) -> &'static str {
    if counters.is_vendors() {
        "no source lines: it is from one of NVIDIA's libraries"
    } else {
        "no source lines: if it is yours, build with -lineinfo, which is cuda-build's default"
    }
}
