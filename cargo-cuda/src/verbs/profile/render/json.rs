//! A profile as one JSON object a line. `help.txt` lists the fields.

use serde_json::{Value, json};

use super::names::Names;
use super::{advice, against, tables};
use crate::ui;
use crate::verbs::profile::analysis::against::{Contrast, Figure, contrasts};
use crate::verbs::profile::analysis::baseline::Comparison;
use crate::verbs::profile::analysis::roofline::{Memory, Roofline};
use crate::verbs::profile::analysis::timeline::Timeline;
use crate::verbs::profile::analysis::verdict::{self, Traffic};
use crate::verbs::profile::analysis::{Counters, Kernel, Profile};
use crate::verbs::profile::tools::ncu::Metric;

pub fn profile(profile: &Profile) {
    let emit = |reason: &str, mut fields: Value| {
        fields["program"] = profile.program.as_str().into();
        ui::json(reason, &fields);
    };
    let names = &Names::of(profile);
    if let Some(timeline) = &profile.timeline {
        of_timeline(timeline, names, emit);
    }
    for kernel in &profile.kernels {
        let (timing, verdict) = (kernel.timing(), kernel.counters.as_ref().map(|counters| &counters.verdict));
        let fields = json!({
            "name": kernel.name,
            "symbol": kernel.symbol,
            "launches": timing.launches,
            "time_ns": timing.total_ns,
            "median_ns": timing.median_ns,
            "share_percent": kernel.share_percent,
            "timed_by": if kernel.traced.is_some() { "nsys" } else { "ncu" },
            "bound": verdict.and_then(|verdict| verdict.bound),
            "problems": verdict.map_or(&[][..], |verdict| &verdict.problems),
            "counters": kernel.counters.as_ref().map(of_counters),
        });
        emit("kernel-profile", fields);
    }
    contrasts(profile).for_each(|contrast| emit("kernel-against", of_contrast(&contrast, names)));
    let path = |report: &Option<std::path::PathBuf>| report.as_ref().map(|path| path.to_string_lossy().into_owned());
    let (nsys, ncu) = (path(&profile.nsys_report), path(&profile.ncu_report));
    emit(
        "profile",
        json!({ "gpus": profile.gpus, "nsys_report": nsys, "ncu_report": ncu, "interference": profile.interference }),
    );
}

pub fn comparison(comparison: &Comparison) {
    for change in &comparison.changes {
        let kernel = change.kernel();
        let fields = json!({
            "program": kernel.program,
            "name": kernel.name,
            "symbol": kernel.symbol,
            "result": change.outcome,
            "before_ns": change.times.map(|times| times.before_ns),
            "after_ns": change.times.map(|times| times.after_ns),
            "allowed_ns": change.times.map(|times| times.allowed_ns),
            "change_percent": change.times.map(|times| times.change_percent()),
            "same_gpu": comparison.other_gpus.is_none(),
        });
        ui::json("kernel-change", &fields);
    }
}

fn of_contrast(contrast: &Contrast, names: &Names) -> Value {
    let side = |kernel: &Kernel, time_ns: Option<f64>| {
        let percent = std::collections::BTreeMap::from(Figure::ALL.map(|figure| (figure, figure.of(kernel))));
        json!({ "name": kernel.name, "symbol": kernel.symbol, "typical_ns": time_ns, "percent": percent })
    };
    let ((own_ns, reference_ns), advice) = (contrast.times_ns().unzip(), against::advice(contrast, names));
    let mut fields = side(contrast.kernel, own_ns);
    fields["reference"] = side(contrast.reference, reference_ns);
    fields["time_ratio"] = json!(contrast.time_ratio());
    fields["largest_gap"] = json!(contrast.largest_gap().map(|gap| gap.figure));
    fields["message"] = json!(advice.seen);
    fields["next"] = json!(Some(advice.next).filter(|next| !next.is_empty()));
    fields
}

fn of_roofline(place: Roofline) -> Value {
    let (used, in_dram) = (place.arithmetic, |value| (place.memory == Memory::Dram).then_some(value));
    json!({
        "precision": used.pipe.precision,
        "tensor": used.pipe.tensor,
        "sparse": used.pipe.sparse,
        "flops_per_second": used.rate,
        "peak_flops_per_second": used.peak,
        "memory": place.memory,
        "bytes_per_second": place.bytes_per_second,
        "peak_bytes_per_second": place.peak_bytes_per_second,
        "dram_bytes_per_second": in_dram(place.bytes_per_second),
        "peak_dram_bytes_per_second": in_dram(place.peak_bytes_per_second),
    })
}

fn of_timeline(timeline: &Timeline, names: &Names, emit: impl Fn(&str, Value)) {
    for device in &timeline.devices {
        emit("gpu-time", json!({ "device": device.number, "busy_ns": device.busy_ns, "idle_ns": device.idle_ns }));
    }
    for sum in &timeline.transfers {
        let (kind, rate) = (tables::transfer(sum.kind), sum.bytes_per_second());
        let fields = json!({ "kind": kind, "count": sum.count, "bytes": sum.bytes, "time_ns": sum.total_ns, "bytes_per_second": rate });
        emit("copies", fields);
    }
    timeline.calls.iter().for_each(|tally| emit("api-calls", json!(tally)));
    timeline.ranges.iter().for_each(|tally| emit("nvtx-range", json!(tally)));
    for (phase, ns) in &timeline.startup {
        emit("start-up", json!({ "phase": phase, "time_ns": ns }));
    }
    for lost in &timeline.lost_time {
        let advice = advice::for_lost_time(lost, timeline, names);
        let fields = json!({
            "kind": advice.code,
            "device": lost.device,
            "cost_ns": lost.cost_ns,
            "message": advice.seen,
            "details": advice.details,
            "next": advice.next,
        });
        emit("lost-time", fields);
    }
}

fn of_counters(counters: &Counters) -> Value {
    let (launch, verdict) = (&counters.launch, &counters.verdict);
    let whole = |metric| launch.get(metric).map(|value| value as u64);
    let problems = verdict.problems.iter().map(|&problem| advice::for_problem(problem, counters));
    let advice = [advice::for_bound(counters)].into_iter().chain(problems).map(|advice| {
        json!({ "kind": advice.code, "message": advice.seen, "next": Some(advice.next).filter(|next| !next.is_empty()) })
    });
    let stalls = counters.stalls().into_iter().map(|(reason, percent)| json!({ "reason": reason, "percent": percent }));
    json!({
        "launch_id": launch.id,
        "blocks": launch.shape.blocks,
        "threads_per_block": launch.shape.threads,
        "duration_ns": whole(Metric::Duration),
        "sm_percent": launch.get(Metric::SmPercent),
        "memory_percent": launch.get(Metric::MemoryPercent),
        "dram_percent": launch.get(Metric::DramPercent),
        "l2_hit_percent": launch.get(Metric::L2HitPercent),
        "fma_percent": launch.get(Metric::FmaPercent),
        "fp64_percent": launch.get(Metric::Fp64Percent),
        "tensor_percent": launch.get(Metric::TensorPercent),
        "achieved_occupancy_percent": launch.get(Metric::AchievedOccupancy),
        "theoretical_occupancy_percent": launch.get(Metric::TheoreticalOccupancy),
        "occupancy_limiter": verdict::limiter(launch),
        "registers": whole(Metric::Registers),
        "spill_instructions": whole(Metric::SpillInstructions),
        "local_sectors": whole(Metric::LocalSectors),
        "global_sectors_ratio": Traffic::global(launch).and_then(Traffic::ratio),
        "shared_wavefronts_ratio": Traffic::shared(launch).and_then(Traffic::ratio),
        "busiest": verdict.busiest.map(|(unit, _)| unit),
        "unchecked": verdict.unchecked,
        "stalls": stalls.collect::<Vec<_>>(),
        "roofline": counters.roofline.map(of_roofline),
        "hot_lines": counters.hot_lines.found(),
        "advice": advice.collect::<Vec<_>>(),
    })
}
