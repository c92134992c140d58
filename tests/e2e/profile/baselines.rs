//! `--save` and `--baseline`.

use super::timeline::edit;
use super::*;
use crate::released;

#[test]
fn a_slower_kernel_fails_and_the_others_do_not() {
    let bench = Bench::new();
    bench.read(&["ailments.sqlite"], "--save saved/before.json").ok();
    let compare = |flags: &str| bench.profile(&format!("--from ailments.sqlite --baseline saved/before.json {flags}"));
    compare("").ok().says("+0.0%").never_says("SLOWER").never_says("another GPU");

    let slow_down = "UPDATE CUPTI_ACTIVITY_KIND_KERNEL SET end = end + (end - start) / 10 WHERE gridX = 4";
    edit(&bench, &bench.path("ailments.sqlite"), slow_down);
    let changes = compare(JSON).exits(1).messages("kernel-change");
    let moved: Vec<_> = changes.iter().filter(|change| change["result"] != "same").collect();
    assert_eq!(
        json!([changes.len(), moved.len(), moved[0]["name"], moved[0]["result"]]),
        json!([10, 1, "tiny_grid", "slower"])
    );
    compare("--threshold 12").ok();
    compare("--kernel fma*").ok().never_says("gone");

    edit(&bench, &bench.path("ailments.sqlite"), "UPDATE TARGET_INFO_GPU SET name = 'NVIDIA L4'");
    compare("--threshold 12")
        .ok()
        .says("warning: the baseline is from another GPU: NVIDIA H200 (132 SMs), not NVIDIA L4");
}

#[test]
fn nsight_computes_fix_shows_as_faster_and_its_undoing_as_slower() {
    let bench = Bench::new();
    let read = |sample, flags| {
        let mut command = bench.profile(flags);
        command.arg("--from").arg(bench.sample(&format!("sharedBankConflicts/{sample}")));
        command
    };
    read("transposeCoalesced", "--save saved.json").ok();
    let fixed = read("transposeNoBankConflicts", "--baseline saved.json --save saved.json").ok();
    fixed.says("-29.8%").says("faster  transposeNoBankConflicts (was transposeCoalesced; memory, bank-conflicts)");
    read("transposeCoalesced", "--baseline saved.json --save saved.json").exits(1).says("was left as it is");
    read("transposeCoalesced", "--baseline saved.json").exits(1).says("SLOWER");
}

#[test]
fn the_released_saved_profile_opens_whole() {
    let (bench, saved) = (Bench::new(), released::stored("saved-profile-1.json"));
    for (recording, timing) in [("ailments.sqlite", "traced"), ("ailments.ncu-rep", "replayed")] {
        let mut compare = bench.read(&[recording], &format!("--top 10 {JSON}"));
        let changes = compare
            .arg("--baseline")
            .arg(released::fixture("formats/saved-profile-1.json"))
            .ok()
            .messages("kernel-change");
        assert_eq!(changes.len(), 10);
        for kernel in saved["kernels"].as_array().unwrap() {
            let change = changes.iter().find(|change| change["symbol"] == kernel["symbol"]).unwrap();
            let read = json!([change["result"], change["same_gpu"], change["before_ns"]]);
            assert_eq!(read, json!(["same", true, kernel[timing]["typical_ns"]]), "{change}");
        }
    }
}
