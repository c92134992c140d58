//! The trials, for people and as JSON.

use cuda_build_formats::names::demangle;
use serde_json::json;

use super::analysis::compare::Difference;
use super::analysis::ratio::Timing;
use super::protocol::{Baseline, Check, Usage};
use super::recording::{Memory, Recording};
use super::trial::{Outcome, Trial};
use crate::ui;

pub fn json(recording: &Recording, baseline: &Baseline, trial: &Trial) {
    let (measured, variant) = (
        trial.measured(),
        serde_json::Map::from_iter(trial.variant.0.iter().map(|(name, value)| (name.clone(), json!(value)))),
    );
    let (timing, usage) = (measured.map(|it| it.timing), measured.map(|it| it.usage));
    let fields = json!({
        "kernel": demangle(&recording.symbol), "variant": variant, "same_output": trial.has_same_output(baseline),
        "median_ns": timing.map(|it| it.median_ns), "recorded_ns": timing.map(|it| it.recorded_ns), "ratio": timing.map(|it| it.ratio),
        "ratio_low": timing.map(|it| it.ratio_low), "ratio_high": timing.map(|it| it.ratio_high),
        "registers": usage.map(|it| it.registers), "local_bytes": usage.map(|it| it.local_bytes), "occupancy": usage.map(|it| it.occupancy),
        "spill_store_bytes": trial.spill_bytes, "difference": measured.and_then(|it| it.difference.as_ref()), "error": error(trial),
    });
    ui::json("trial", &fields);
}

fn error(trial: &Trial) -> Option<String> {
    Some(match &trial.outcome {
        Outcome::Measured(_) => return None,
        Outcome::NotCompiled(messages) => format!("it does not compile:\n{}", messages.trim_end()),
        Outcome::Changed => "it has no one kernel of that name with the recorded parameters".to_owned(),
        Outcome::Refused(cause) => format!("the driver refuses it: {cause}"),
        Outcome::Fault(cause) => format!("it faults: {cause}"),
        Outcome::Hung => "it hangs".to_owned(),
    })
}

fn describe(Difference { place, offset, recorded, now }: &Difference) -> String {
    format!("{place}, at byte {offset}: {} in place of {}", now.join(", "), recorded.join(", "))
}

fn time(ns: f64) -> String {
    if ns < 1e6 { format!("{:.2} µs", ns / 1e3) } else { format!("{:.3} ms", ns / 1e6) }
}

fn verdict(timing: &Timing) -> &'static str {
    match () {
        () if timing.is_faster() => "faster",
        () if timing.is_slower() => "slower",
        () => "no difference",
    }
}

fn resources(usage: Usage, spill_bytes: Option<u64>) -> [String; 3] {
    let spills = spill_bytes.map_or(format!("≤ {} B", usage.local_bytes), |bytes| format!("{bytes} B"));
    [
        usage.registers.to_string(),
        if usage.local_bytes == 0 { "none".to_owned() } else { spills },
        format!("{:.0}%", usage.occupancy * 100.0),
    ]
}

/// The fastest of those that are right come first.
pub fn human(recording: &Recording, baseline: &Baseline, recorded_spills: Option<u64>, trials: &[Trial]) {
    let shape = recording.launch.shape;
    outln!(
        "{}, recorded with {:?} blocks of {:?} threads",
        ui::plain(&demangle(&recording.symbol)),
        shape.grid,
        shape.block
    );
    let mut ranked = Vec::from_iter(trials.iter().filter_map(|trial| Some((trial, trial.measured()?))));
    let is_wrong = |trial: &Trial| trial.has_same_output(baseline) == Some(false);
    ranked.sort_by(|(one, its), (other, theirs)| {
        is_wrong(one).cmp(&is_wrong(other)).then(its.timing.ratio.total_cmp(&theirs.timing.ratio))
    });
    let name = |trial: &Trial| Some(trial.variant.to_string()).filter(|it| !it.is_empty()).unwrap_or("now".to_owned());
    let mut table =
        ui::table(&["", ">Time", ">Ratio", ">Interval", "", ">Registers", ">Spills", ">Occupancy", "Output"]);
    let first =
        ["recorded".to_owned(), time(ranked.first().map_or(baseline.ns as f64, |(_, it)| it.timing.recorded_ns))];
    table.add_row(
        first.into_iter().chain([const { String::new() }; 3]).chain(resources(baseline.usage, recorded_spills)),
    );
    for (trial, measured) in &ranked {
        let Timing { median_ns, ratio, ratio_low, ratio_high, .. } = measured.timing;
        let output =
            trial.has_same_output(baseline).map_or("not known", |same| if same { "the same" } else { "WRONG" });
        let speed = if is_wrong(trial) { "" } else { verdict(&measured.timing) };
        let cells = [
            name(trial),
            time(median_ns),
            format!("{ratio:.3}"),
            format!("{ratio_low:.3}–{ratio_high:.3}"),
            speed.to_owned(),
        ];
        table.add_row(cells.into_iter().chain(resources(measured.usage, trial.spill_bytes)).chain([output.to_owned()]));
    }
    outln!("{}", table.trim_fmt());
    for trial in trials {
        let difference =
            trial.measured().filter(|_| is_wrong(trial)).and_then(|it| it.difference.as_ref()).map(describe);
        error(trial).or(difference).iter().for_each(|text| outln!("{}: {}", name(trial), ui::plain(text)));
    }

    let best = ranked
        .first()
        .filter(|(trial, _)| !trial.variant.0.is_empty() && trial.has_same_output(baseline) == Some(true));
    let Some(((best, measured), source)) = best.zip(recording.source.as_ref().ok()) else { return };
    let flag = |(name, value): &(String, String)| {
        if source.is_foreign { format!("-D{name}={value} ") } else { format!(".define({name:?}, {value:?})") }
    };
    match measured.timing.is_faster() {
        true => outln!(
            "{best} is the fastest. Launch it with its shape, and put this in build.rs:\n    {}",
            String::from_iter(best.variant.0.iter().map(flag)).trim_end(),
            best = best.variant
        ),
        false => outln!("No variant is faster than the recorded kernel."),
    }
}

/// What limits the verdicts.
pub fn caveats(recording: &Recording, baseline: &Baseline, has_tolerance: bool) -> Vec<String> {
    let has_other_memory = recording.launch.regions.iter().any(|region| region.kind != Memory::Device);
    let unknown = |cause: &str, difference| format!("the output cannot be checked: {cause} ({})", describe(difference));
    let check = match &baseline.check {
        Check::Reproduced => None,
        Check::NoEffect => Some(
            "the output cannot be checked: the recorded launch changes no memory; choose another `--launch`".to_owned(),
        ),
        Check::Varies(difference) if has_tolerance => Some(unknown(
            "the recorded kernel's own varies by more than `--tolerance`, or in values of no floating-point type",
            difference,
        )),
        Check::Varies(difference) => {
            Some(unknown("the recorded kernel's own varies, as with atomics or a race; give `--tolerance`", difference))
        }
        Check::Differs(difference) if has_other_memory => Some(unknown(
            "a replay differs from the program's run, in which the host may have written its memory",
            difference,
        )),
        Check::Differs(difference) => Some(unknown(
            "a replay differs from the program's run; atomics, another stream, or pointers in an allocation over 1 MiB can cause that",
            difference,
        )),
    };
    let memory = has_other_memory.then(|| {
        "the launch uses host or managed memory, and a replay the GPU's own, so its time may differ".to_owned()
    });
    let source = recording
        .source
        .as_ref()
        .err()
        .map(|cause| format!("the kernel is only replayed, and not compiled again: {cause}"));
    check.into_iter().chain(memory).chain(source).collect()
}
