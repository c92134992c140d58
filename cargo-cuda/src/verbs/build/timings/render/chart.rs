//! The timeline: the critical path, every step, and the cores and memory in use.

use std::path::Path;

use cuda_build_engine::Tool;
use maud::{Markup, html};

use super::words::{file_name, step_name, time};
use crate::ui::page::{self, Lane};
use crate::ui::words::count;
use crate::ui::{self};
use crate::verbs::build::timings::analysis::{Load, Schedule, Step, Timings};

/// Below this, more CPU time than wall time may come from rounding.
const THREADED_CORES: f64 = 1.1;

/// The class that colours a tool's steps.
fn colour(tool: Option<Tool>) -> &'static str {
    match tool {
        Some(Tool::Cicc | Tool::FrontEnd) => "k0",
        Some(Tool::Ptxas) => "k1",
        Some(Tool::Preprocess) => "k2",
        Some(Tool::Cudafe) => "k5",
        Some(Tool::Fatbinary) => "k4",
        Some(Tool::HostCompiler) => "k8",
        Some(Tool::DeviceLink | Tool::Nvlink) => "k6",
        _ => "other",
    }
}

pub fn chart(timings: &Timings<'_>, schedule: &Schedule<'_>, workspace: &Path) -> Markup {
    let marks = |label: String, steps: &[Step<'_>]| Lane {
        label,
        is_graph: false,
        content: html! { @for step in steps { (mark(step, schedule, workspace)) } },
    };
    let mut lanes = vec![marks("critical path".into(), &timings.critical_path)];
    lanes.extend(schedule.lanes.iter().zip(1..).map(|(steps, number)| marks(format!("job {number}"), steps)));

    let cores = timings.machine.usable_cores();
    let content = graph(schedule, Some("idle"), "k9", |load| load.cores / cores as f64);
    lanes.push(Lane { label: format!("CPU\n0 to {}", count(cores, "core")), is_graph: true, content });
    lanes.extend(schedule.peak_bytes().map(|peak| Lane {
        label: format!("memory\n0 to {}", ui::bytes(peak)),
        is_graph: true,
        content: graph(schedule, None, "range", |load| load.bytes as f64 / peak as f64),
    }));

    let notes = html! {
        p.legend.dim {
            @for tool in timings.tools.iter().filter(|tool| tool.ran > 0) {
                span class={ "swatch " (colour(tool.name.parse().ok())) } {} (tool.name)
            }
            span.swatch.k9 {} "busy cores" span.swatch.idle {} "idle cores"
        }
        p.dim {
            "Only CUDA steps are counted: rustc or other programs may have had the idle cores. "
            "Memory is the sum of the running steps' peaks."
        }
    };
    page::timeline(schedule.length_ms.saturating_mul(1_000_000), &lanes, notes)
}

fn mark(step: &Step<'_>, schedule: &Schedule<'_>, workspace: &Path) -> Markup {
    let (start, ms) = (step.start_ms - schedule.origin_ms, step.record.ms);
    let mut title =
        format!("{}\n{}: {}, at {}", file_name(step.file, workspace), step_name(step), time(ms), time(start));
    title.extend((step.cores() >= THREADED_CORES).then(|| format!("\nseveral threads: {:.1} cores", step.cores())));
    title.extend(step.peak_bytes().map(|bytes| format!("\n{} at its peak", ui::bytes(bytes))));
    let share = |ms: u64| ms as f64 * 100.0 / schedule.length_ms.max(1) as f64;
    let style = format!("left:{:.4}%;width:{:.4}%", share(start), share(ms));
    html! {
        i class=(colour(step.tool)) style=(style) title=(title) {
            (step.file.source.path.file_name().unwrap_or_default().to_string_lossy())
            @if let Some(arch) = step.record.arch { " " (arch) }
        }
    }
}

/// An area of class `filled`, whose `height` is from 0 to 1, on a ground of class `ground`.
fn graph(schedule: &Schedule<'_>, ground: Option<&str>, filled: &str, height: impl Fn(&Load) -> f64) -> Markup {
    let edge = |load: &Load| format!("V{:.1}H{}", 100.0 - 100.0 * height(load).min(1.0), load.end_ms);
    let outline: String = schedule.loads.iter().map(edge).collect();
    html! {
        svg viewBox={ "0 0 " (schedule.length_ms.max(1)) " 100" } preserveAspectRatio="none" {
            @if let Some(ground) = ground { rect class=(ground) width="100%" height="100" {} }
            path class=(filled) d={ "M0 100" (outline) "V100Z" } {}
        }
    }
}
