//! Verdicts and figures, from reports that the real ncu reads.

use super::*;

#[test]
fn each_ailment_gets_its_verdict_and_ncus_own_figures() {
    let bench = Bench::new();
    let ran = bench.read(&["ailments.sqlite", "ailments.ncu-rep"], &format!("{JSON} --top 10")).ok();
    assert_diagnoses_the_ailments(&ran);

    let flags = ["--csv", "--page=raw", "--print-units=base", "--print-kernel-base=mangled", "--import"];
    let table = rows(&bench.ncu().args(flags).arg(bench.path("ailments.ncu-rep")).ok().stdout, "\"ID\"");
    for kernel in kernels(&ran).values() {
        let counters = &kernel["counters"];
        let row = table.iter().find(|row| row["ID"].parse::<u64>().ok() == counters["launch_id"].as_u64()).unwrap();
        assert_eq!(kernel["symbol"], row["Kernel Name"]);
        for (field, metric) in [
            ("duration_ns", "gpu__time_duration.sum"),
            ("sm_percent", "sm__throughput.avg.pct_of_peak_sustained_elapsed"),
            ("memory_percent", "gpu__compute_memory_throughput.avg.pct_of_peak_sustained_elapsed"),
            ("dram_percent", "gpu__dram_throughput.avg.pct_of_peak_sustained_elapsed"),
            ("l2_hit_percent", "lts__t_sector_hit_rate.pct"),
            ("achieved_occupancy_percent", "sm__warps_active.avg.pct_of_peak_sustained_active"),
            ("theoretical_occupancy_percent", "sm__maximum_warps_per_active_cycle_pct"),
            ("fma_percent", "sm__pipe_fma_cycles_active.avg.pct_of_peak_sustained_active"),
            ("tensor_percent", "sm__pipe_tensor_cycles_active.avg.pct_of_peak_sustained_active"),
            ("registers", "launch__registers_per_thread"),
            ("spill_instructions", "sass__inst_executed_register_spilling"),
        ] {
            assert_eq!(counters[field].as_f64().unwrap(), row[metric].parse::<f64>().unwrap(), "{field} of {kernel}");
        }
    }

    // The kernel does 8 FMAs in each of 1,024 rounds and 15 additions, on 8,192 blocks of 256 threads.
    let chain = &kernels(&ran)["fma_chain"]["counters"];
    let flops = chain["roofline"]["flops_per_second"].as_f64().unwrap() * chain["duration_ns"].as_f64().unwrap() / 1e9;
    assert!((flops / ((2.0 * 8.0 * 1024.0 + 15.0) * 8192.0 * 256.0) - 1.0).abs() < 0.01, "{flops}");
    assert_eq!(kernels(&ran)["copy_few_warps"]["counters"]["occupancy_limiter"], "shared-memory");
    let spilling = &kernels(&ran)["spilling"]["counters"];
    assert_eq!(spilling["occupancy_limiter"], "registers");

    // Each spill moves four sectors for its warp, so both counts give a line the same share.
    for line in spilling["hot_lines"].as_array().unwrap() {
        let spills = line["spill_stores"].as_f64().unwrap() + line["spill_loads"].as_f64().unwrap();
        let share = spills * 100.0 / spilling["spill_instructions"].as_f64().unwrap();
        assert!((share - line["local_sectors_percent"].as_f64().unwrap()).abs() < 0.01, "{line}");
    }
}

#[test]
fn the_terminal_gives_the_verdict_the_cure_and_the_line() {
    let bench = Bench::new();
    let ran = bench.read(&["ailments.sqlite", "ailments.ncu-rep"], "--kernel strided* --kernel copy_float4").ok();
    ran.says("22.6%  5.90 ms         5  1.18 ms  memory, uncoalesced  strided_read")
        .says("uncoalesced: global accesses take 4.5× the ideal sectors")
        .says("let neighbouring threads touch neighbouring addresses")
        .says("cuda/kernels.cuh:15")
        .says("15 | if (i < n) out[i] = in[row * 32 + column];")
        .says("copy_float4: memory-bound, at the roof: DRAM at 86.0% of peak")
        .says("ncu-ui ailments.ncu-rep")
        .never_says("fma_chain");
}

#[test]
fn nsight_computes_own_samples_are_judged_as_their_names_say() {
    let bench = Bench::new();
    for (sample, expected) in [
        ("sharedBankConflicts/transposeCoalesced", json!(["memory", ["bank-conflicts"], "l1", [95]])),
        ("sharedBankConflicts/transposeNoBankConflicts", json!(["memory", [], "dram", []])),
        ("uncoalescedGlobalAccesses/addConstDouble3", json!(["memory", ["uncoalesced"], "dram", [55, 59]])),
        ("uncoalescedGlobalAccesses/addConstDouble", json!(["memory", [], "dram", []])),
        ("instructionMix/sobelDouble", json!(["compute", [], "fp64", []])),
        ("instructionMix/sobelFloat", json!(["compute", [], "sm", []])),
    ] {
        let kernel = &bench.profile(JSON).arg("--from").arg(bench.sample(sample)).ok().messages("kernel-profile")[0];
        let counters = &kernel["counters"];
        let wasteful =
            |line: &&Value| line["global_sectors_ratio"].is_number() || line["shared_wavefronts_ratio"].is_number();
        let lines: Vec<_> =
            counters["hot_lines"].as_array().unwrap().iter().filter(wasteful).map(|line| &line["line"]).collect();
        assert_eq!(json!([kernel["bound"], kernel["problems"], counters["busiest"], lines]), expected, "{sample}");
        assert_eq!(counters["unchecked"], json!([]), "{sample}");
    }
}

#[test]
fn a_metric_that_is_lacking_is_unknown_and_no_all_clear() {
    let bench = Bench::new();
    let kernel = &kernels(&bench.read(&["shapes.ncu-rep"], &format!("{JSON} --kernel add_one")).ok())["add_one"];
    assert_eq!(
        json!([kernel["time_ns"], kernel["bound"], kernel["counters"]["dram_percent"]]),
        json!([47968, null, null])
    );

    // This one has the throughputs, but nothing to judge traffic by, and a last launch that faulted.
    let ran = bench.read(&["crash.ncu-rep"], "").ok();
    ran.says("traffic     global unknown, shared unknown").says("not checked uncoalesced, bank-conflicts, spills");
    ran.never_says("crash:");
}

#[test]
fn kernels_and_ranges_are_picked_from_a_report() {
    let bench = Bench::new();
    for (range, name) in
        [("a/b,c@d [é]", "ops::scale<float, 3>"), ("across threads", "add_one"), ("solver@step", "in_graph")]
    {
        let ran = bench.read(&["shapes.ncu-rep"], JSON).args(["--nvtx", range]).ok();
        assert_eq!(Vec::from_iter(kernels(&ran).into_keys()), [name]);
    }
    bench.read(&["shapes.ncu-rep"], "--nvtx other").exits(3).says("no work was launched inside");
    bench
        .read(&["shapes.ncu-rep"], "--kernel gemm")
        .exits(3)
        .says("no kernel matched `gemm`")
        .says("ops::scale<float, 3>");
}

#[test]
fn an_excerpt_is_the_same_however_its_file_was_saved() {
    let bench = Bench::new();
    fs::create_dir(bench.path("cuda")).unwrap();
    for (text, ending) in [("\tx = 1; // café".as_bytes(), &b"\r\n"[..]), (b"    x = 1; // caf\xE9", b"\n")] {
        bench.report_with_line(text, ending);
        fs::write(bench.path("cuda/kernels.cuh"), [b"\xEF\xBB\xBF", &ending.repeat(14)[..], text].concat()).unwrap();
        let ran = bench.profile(&format!("--from ailments.ncu-rep --kernel strided_read {JSON}")).ok();
        let line = &kernels(&ran)["strided_read"]["counters"]["hot_lines"][0];
        assert_eq!(
            json!([line["line"], line["text"], line["global_sectors_ratio"]]),
            json!([15, "x = 1; // café", 4.5])
        );
    }
}

#[test]
fn the_locale_changes_no_number() {
    let bench = Bench::new();
    cuda_tests::german_locale(bench.scratch.path());
    let german = [("LOCPATH", bench.scratch.path()), ("LC_ALL", "de_DE".as_ref())];
    let sample = bench.sample("sharedBankConflicts/transposeCoalesced");
    let flags = ["--csv", "--page=raw", "--print-units=base", "--metrics=gpu__time_duration.sum", "--import"];
    bench.ncu().envs(german).args(flags).arg(&sample).ok().says("1.420.832");

    let read = || {
        let mut command = bench.profile(JSON);
        command.arg("--from").arg(&sample);
        command
    };
    let ran = read().envs(german).ok();
    assert_eq!(ran.messages("kernel-profile")[0]["time_ns"], 1_420_832);
    assert_eq!(ran.stdout, read().ok().stdout);
}

#[test]
fn a_file_that_is_no_whole_report_is_refused_with_its_cure() {
    let bench = Bench::new();
    for (name, length) in [("shapes.ncu-rep", 30_000), ("shapes.sqlite", 9_000)] {
        fs::write(bench.path(&format!("cut-{name}")), &fs::read(bench.recording(name)).unwrap()[..length]).unwrap();
    }
    fs::write(bench.path("cut.nsys-rep"), "NVIDIA Tegra Profiler Report 1.").unwrap();
    fs::write(bench.path("notes.txt"), "hello").unwrap();
    for (arguments, message) in [
        ("--from cut-shapes.ncu-rep", "ncu could not read cut-shapes.ncu-rep"),
        ("--from cut-shapes.sqlite", "is not a complete export"),
        ("--from cut.nsys-rep", "nsys could not read cut.nsys-rep"),
        ("--from notes.txt", "is not a report"),
        ("--from shapes.ncu-rep --from cut-shapes.ncu-rep", "at most one report of each tool"),
        ("--from shapes.sqlite --html ./shapes.sqlite", "would overwrite"),
    ] {
        bench.profile(arguments).exits(2).says(message).says("help:");
    }
    bench.profile("--from absent.ncu-rep").exits(2).says("could not read absent.ncu-rep");
}
