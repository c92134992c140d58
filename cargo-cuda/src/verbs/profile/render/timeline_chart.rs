//! The page's timeline: a lane for each stream, level of ranges and thread.

use std::collections::{BTreeSet, HashMap};

use maud::{Markup, html};

use super::names::Names;
use super::tables;
use super::units::{count, whole_time};
use crate::ui::page::{self, Lane};
use crate::verbs::profile::analysis::Kernel;
use crate::verbs::profile::analysis::chart::{Activity, Chart, LaneKind, Mark};

/// As many as page.css has.
const COLOURS: usize = 10;
/// A range's name can run to kilobytes, and each mark repeats it.
const LABEL_CHARS: usize = 120;

/// The class for the kernel of this rank.
pub fn colour(rank: usize) -> String {
    if rank < COLOURS { format!("k{rank}") } else { "other".into() }
}

pub fn chart(chart: &Chart, kernels: &[Kernel], names: &Names) -> Markup {
    let ranks: HashMap<&str, usize> = kernels.iter().zip(0..).map(|(kernel, rank)| (&*kernel.symbol, rank)).collect();
    let threads = chart.lanes.iter().filter_map(|lane| match lane.kind {
        LaneKind::Ranges { thread, .. } | LaneKind::Calls { thread } | LaneKind::StartUp { thread } => Some(thread),
        LaneKind::Stream { .. } => None,
    });
    let several_threads = threads.collect::<BTreeSet<_>>().len() > 1;
    let processes = chart.lanes.iter().filter_map(|lane| match lane.kind {
        LaneKind::Stream { process, .. } => Some(process),
        _ => None,
    });
    let several_processes = processes.collect::<BTreeSet<_>>().len() > 1;
    let label = |kind| match kind {
        LaneKind::Stream { device, process, stream } if several_processes => {
            format!("GPU {device}, process {process}, stream {stream}")
        }
        LaneKind::StartUp { thread } if several_threads => format!("Start-up, thread {}", thread.id),
        LaneKind::StartUp { .. } => "Start-up".into(),
        LaneKind::Stream { device, stream, .. } => format!("GPU {device}, stream {stream}"),
        LaneKind::Ranges { thread, .. } if several_threads => format!("NVTX, thread {}", thread.id),
        LaneKind::Calls { thread } if several_threads => format!("API, thread {}", thread.id),
        LaneKind::Ranges { .. } => "NVTX".into(),
        LaneKind::Calls { .. } => "CUDA API".into(),
    };
    let lanes = chart.lanes.iter().map(|lane| Lane {
        label: label(lane.kind),
        is_graph: false,
        content: html! { @for own in &lane.marks { (mark(chart, own, names, &ranks)) } },
    });
    let notes = html! {
        @if chart.hidden_lanes > 0 { p.dim { "The " (chart.hidden_lanes) " least busy lanes are left out." } }
    };
    page::timeline(chart.span.ns(), &lanes.collect::<Vec<_>>(), notes)
}

fn mark(chart: &Chart, mark: &Mark, names: &Names, ranks: &HashMap<&str, usize>) -> Markup {
    let (class, name) = match &mark.activity {
        Activity::Kernel(_) => (colour(*ranks.get(&*mark.name).unwrap_or(&COLOURS)), names.get(&mark.name).to_owned()),
        Activity::StartUp(phase) => ("idle".into(), tables::phase(*phase).to_owned()),
        Activity::Graph => ("other".into(), "CUDA graph".into()),
        Activity::Transfer(kind) => ("copy".into(), tables::transfer(*kind)),
        Activity::Range(_) => ("range".into(), mark.name.clone()),
        Activity::Call(_) => ("call".into(), mark.name.clone()),
    };
    let name: String = name.chars().take(LABEL_CHARS).collect();
    let start = mark.span.start.saturating_sub(chart.span.start);
    let (length, at) = (whole_time(mark.busy_ns), whole_time(start));
    let title = match mark.events {
        1 => format!("{name}\n{length}, at {at}"),
        events => format!("{} events, chiefly {name}\n{length} in all, from {at}", count(events)),
    };
    let share = |ns: u64| ns as f64 * 100.0 / chart.span.ns().max(1) as f64;
    let mut style = format!("left:{:.5}%;width:{:.5}%", share(start), share(mark.span.overlap(chart.span)));
    if mark.events > 1 {
        // The opacity of merged events shows how much of their span was busy.
        let busy = (mark.busy_ns as f64 / mark.span.ns().max(1) as f64).min(1.0);
        style += &format!(";opacity:{:.2}", 0.35 + 0.65 * busy);
    }
    html! { i class=(class) style=(style) title=(title) { @if mark.events == 1 { (name) } } }
}
