use cuda_build::manifest::BuildRecord;
use serde_json::{Value, json};

use super::*;

const RELEASED: &str = include_str!("../../../../../../tests/fixtures/released/formats/build-manifest-1.json");
const MIB: u64 = 1 << 20;

/// A step on one thread that holds 1 MiB.
fn step(tool: &str, arch: Option<&str>, start: u64, ms: u64) -> Value {
    json!({ "tool": tool, "arch": arch, "ran": true, "ms": ms, "started_ms": 5_000 + start, "cpu_ms": ms, "peak_bytes": MIB })
}

fn with(mut record: Value, field: &str, value: impl Into<Value>) -> Value {
    record[field] = value.into();
    record
}

fn source(path: &str, steps: &[Value]) -> Value {
    json!({ "path": path, "outcome": "compiled", "steps": steps, "archs": { "origin": "a test", "targets": [] } })
}

fn build(sources: &[Value]) -> BuildRecord {
    let released = serde_json::from_str::<Value>(RELEASED).unwrap()["builds"][0].take();
    serde_json::from_value(with(released, "sources", sources)).unwrap()
}

fn on(cores: usize, builds: &[BuildRecord]) -> Timings<'_> {
    Timings::of(&[ScriptRun { package: "demo", builds }], Machine { cores, jobs: cores })
}

fn path(timings: &Timings<'_>) -> Vec<u64> {
    timings.critical_path.iter().map(|step| step.record.ms).collect()
}

/// The name of each finding's variant.
fn kinds(timings: &Timings<'_>) -> Vec<String> {
    findings(timings).iter().map(|found| format!("{found:?}").split(' ').next().unwrap().to_owned()).collect()
}

fn two_passes() -> Vec<Value> {
    vec![
        step("preprocess", Some("sm_80"), 0, 10),
        step("preprocess", Some("sm_90"), 0, 20),
        step("cicc", Some("sm_80"), 20, 500),
        step("cicc", Some("sm_90"), 20, 300),
        step("ptxas", Some("sm_80"), 520, 100),
        step("ptxas", Some("sm_90"), 520, 400),
        step("fatbinary", None, 920, 5),
    ]
}

#[test]
fn the_critical_path_keeps_to_one_architecture_and_ends_in_the_link() {
    let link = source("link.o", &[step("device link", None, 925, 7)]);
    let builds = [build(&[source("a.cu", &two_passes()), source("b.cu", &[step("nvcc", None, 0, 700)]), link])];
    assert_eq!(path(&on(4, &builds)), [20, 300, 400, 5, 7]);
}

#[test]
fn builds_add_up_unless_they_overlap() {
    let one = |start, ms| build(&[source("a.cu", &[step("nvcc", None, start, ms)])]);
    let in_turn = [one(0, 2_000), build(&[]), one(2_000, 3_000)];
    assert_eq!(path(&on(4, &in_turn)), [2_000, 3_000]);
    assert_eq!(kinds(&on(4, &in_turn)), ["BuildsInTurn"]);
    assert_eq!(path(&on(4, &[one(0, 2_000), build(&[]), one(1_000, 3_000)])), [3_000]);
}

#[test]
fn threads_count_as_cores_and_memory_adds_up_only_while_steps_overlap() {
    let threaded = with(step("nvcc", None, 200, 100), "cpu_ms", 300);
    let builds = [build(&[source("a.cu", &[step("cicc", None, 0, 100), threaded, step("cicc", None, 50, 50)])])];
    let schedule = on(4, &builds).schedule.unwrap();
    let loads: Vec<_> = schedule.loads.iter().map(|load| (load.end_ms, load.cores, load.bytes / MIB)).collect();
    assert_eq!(loads, [(50, 1.0, 1), (100, 2.0, 2), (200, 0.0, 0), (300, 3.0, 1)]);
    assert_eq!((schedule.lanes.len(), schedule.peak_bytes(), schedule.idle_share(4)), (2, Some(2 * MIB), 0.625));
}

#[test]
fn a_wrappers_own_figures_are_not_taken_for_the_compilers() {
    let builds = [build(&[source("a.cu", &[with(step("wrapper", None, 0, 900), "cpu_ms", 3)])])];
    let timings = on(2, &builds);
    assert_eq!((timings.cpu_ms(), timings.schedule.unwrap().peak_bytes()), (900, None));
}

#[test]
fn a_time_that_the_cache_replayed_is_no_cost() {
    let time = |symbol, arch, ms: u64| json!({ "symbol": symbol, "arch": arch, "micros": 1_000 * ms });
    let steps =
        [step("ptxas", Some("sm_80"), 0, 3_000), json!({ "tool": "ptxas", "arch": "sm_90", "ran": false, "ms": 0 })];
    let times = vec![time("light", "sm_80", 100), time("heavy", "sm_80", 2_500), time("light", "sm_90", 9_000)];
    let builds = [build(&[with(source("a.cu", &steps), "kernel_times", times)])];
    let timings = on(2, &builds);
    let costs: Vec<_> = timings.kernels.iter().map(|kernel| (kernel.symbol, kernel.archs, kernel.ms)).collect();
    assert_eq!(costs, [("heavy", 1, 2_500), ("light", 1, 100)]);
    assert_eq!((timings.tools[0].ran, timings.tools[0].hits), (1, 1));
    assert_eq!(kinds(&timings), ["LongFile", "CostlyKernel"]);
}

#[test]
fn the_same_steps_are_bound_by_cores_on_a_small_machine_and_by_a_file_on_a_large_one() {
    let file = |name, arch, ms| source(name, &[step("cicc", Some(arch), 0, ms)]);
    let builds = [build(&[file("a.cu", "sm_80", 3_000), file("b.cu", "sm_90", 4_000), file("c.cu", "sm_90", 3_000)])];
    assert_eq!(kinds(&on(2, &builds)), ["CpuBound", "ManyArchs"]);
    let large = on(16, &builds);
    assert!(matches!(
        findings(&large)[..],
        [Finding::LongFile { file, ms: 4_000 }, Finding::ManyArchs { archs: 2, spare_ms: 3_000 }]
            if file.source.path.ends_with("b.cu")
    ));
    assert_eq!(kinds(&Timings { machine: Machine { cores: 16, jobs: 2 }, ..large })[0], "FewJobs");
}

#[test]
fn overheads_are_found_only_where_they_are_large() {
    let found = |steps: &[Value]| kinds(&on(1, &[build(&[source("a.cu", steps)])]));
    let steps =
        |ms| [step("preprocess", None, 0, 2 * ms), step("cicc", None, 0, 2 * ms), step("fatbinary", None, 0, ms)];
    assert_eq!(found(&steps(1_000)), ["CpuBound", "Preprocessing", "Packing"]);
    assert_eq!(found(&steps(100)), [""; 0]);
    assert_eq!(found(&[with(step("cicc", None, 0, 1), "peak_bytes", 9_000 * MIB)]), ["MuchMemory"]);
}

#[test]
fn only_a_whole_call_that_was_not_asked_for_is_a_finding() {
    let whole = |tool| with(source("a.cu", &[step(tool, None, 0, 9)]), "whole_call", "of a flag");
    assert_eq!(kinds(&on(2, &[build(&[with(whole("nvcc"), "not_cached", "__TIME__")])])), ["WholeCalls", "NotCached"]);
    assert_eq!(kinds(&on(2, &[build(&[whole("wrapper"), with(whole("nvcc"), "archs", ())])])), [""; 0]);
}

#[test]
fn idle_cores_are_not_called_the_limit() {
    let one_by_one: Vec<_> = (0..8).map(|at| source("a.cu", &[step("cicc", None, at * 1_000, 1_000)])).collect();
    assert_eq!(kinds(&on(4, &[build(&one_by_one)])), ["Waiting"]);
}
