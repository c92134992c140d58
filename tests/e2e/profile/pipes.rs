//! The roofline's pipes and `--against`, from a run of cuBLAS and of a kernel for each pipe.

use super::*;

const RECORDINGS: [&str; 2] = ["pipes.sqlite", "pipes.ncu-rep"];

#[test]
fn each_kernel_is_judged_against_the_pipe_that_it_uses() {
    let bench = Bench::new();
    let kernels = kernels(&bench.read(&RECORDINGS, &format!("{JSON} --top 1")).ok());
    let (chains, large, small) = (2.0 * 8.0 * 1024.0 * 4096.0 * 256.0, 2.0 * 4096f64.powi(3), 2.0 * 2048f64.powi(3));
    // The work is what pipes.cu asks for, and the peak is the GPU's own, in operations for each cycle of an SM.
    for (name, expected, work, peak) in [
        ("chains<__half2>", json!(["fp16", false, "half"]), 2.0 * chains, 512.0),
        ("chains<int>", json!(["int32", false, "integer"]), chains / 2.0, 128.0),
        ("matmul_naive", json!(["fp32", false, "l1"]), small, 256.0),
        ("matmul_wmma", json!(["fp16", true, "l1"]), small, 4096.0),
        ("gemm_f32f32_f32f32", json!(["fp32", false, "sm"]), small, 256.0),
        ("gemm_f32f32_tf32f32", json!(["tf32", true, "tensor"]), large, 2048.0),
        ("_hsh_", json!(["fp16", true, "tensor"]), large, 4096.0),
        ("_tst_", json!(["bf16", true, "tensor"]), large, 4096.0),
        ("gemm_i8i32", json!(["int8", true, "tensor"]), large, 8192.0),
        ("gemm_f64f64", json!(["fp64", true, "tensor"]), small, 256.0),
    ] {
        let counters = &kernels.iter().find(|(own, _)| own.contains(name)).unwrap().1["counters"];
        let place = &counters["roofline"];
        assert_eq!(json!([place["precision"], place["tensor"], counters["busiest"]]), expected, "{name}");
        let done = place["flops_per_second"].as_f64().unwrap() * counters["duration_ns"].as_f64().unwrap() / 1e9;
        assert!((done / work - 1.0).abs() < 0.03, "{name}: {done} for {work}");
        let gigahertz = place["peak_flops_per_second"].as_f64().unwrap() / (peak * 132.0) / 1e9;
        assert!((1.7..2.0).contains(&gigahertz), "{name}: {gigahertz}");
    }
}

#[test]
fn a_vendors_kernel_gets_no_advice_for_its_source() {
    let ran = Bench::new().read(&RECORDINGS, "--kernel *_hsh_* --kernel sm80_xmma_gemm_f32f32_…").ok();
    ran.says("TFLOP/s FP16 tensor at").says("the tensor cores at 9").says("it is from one of NVIDIA's libraries");
    ran.says("bank-conflicts").never_says("pad each row").never_says("-lineinfo").never_says("execute_kernel");
}

#[test]
fn kernels_are_set_against_a_reference_and_the_largest_gap_is_named() {
    let bench = Bench::new();
    let ran =
        bench.read(&RECORDINGS, &format!("{JSON} --kernel matmul_* --against *f32f32_f32f32* --save s.json")).ok();
    let (kernels, pairs) = (kernels(&ran), ran.messages("kernel-against"));
    assert_eq!(Vec::from_iter(kernels.keys()), ["matmul_naive", "matmul_wmma"]);
    assert!(!fs::read_to_string(bench.path("s.json")).unwrap().contains("xmma"));
    let (naive, own) = (&pairs[0], &kernels["matmul_naive"]);
    assert_eq!(json!([pairs.len(), naive["name"], naive["largest_gap"]]), json!([2, "matmul_naive", "arithmetic"]));
    assert_eq!(
        ["sm", "dram", "l2_hit", "occupancy", "tensor"].map(|figure| &naive["percent"][figure]),
        ["sm", "dram", "l2_hit", "achieved_occupancy", "tensor"].map(|it| &own["counters"][format!("{it}_percent")])
    );
    let ratio = own["median_ns"].as_f64().unwrap() / naive["reference"]["typical_ns"].as_f64().unwrap();
    assert!(ratio > 8.0 && (naive["time_ratio"].as_f64().unwrap() - ratio).abs() < 1e-9, "{naive}");

    let ran = bench.read(&RECORDINGS, "--kernel matmul_naive --against nvjet_* --html page.html").ok();
    ran.says("`--against` fits 2 kernels").says("(reference)").says("furthest behind in tensor use: 0.0% against 9");
    let page = cuda_tests::in_browser(&bench.path("page.html"));
    for shown in
        ["Against the reference", "furthest behind in tensor use", "16 tensor 9", ">R</text>", ">module loading</i>"]
    {
        assert!(page.contains(shown), "{shown}");
    }

    // The kernel with the most time is the reference here, and must not take the one place that `--top` gives.
    let ran = bench.read(&RECORDINGS, &format!("{JSON} --top 1 --against matmul_naive")).ok();
    assert_eq!(
        Value::from_iter(ran.messages("kernel-against").iter().map(|it| it["name"].clone())),
        json!(["matmul_wmma"])
    );

    bench.read(&["pipes.sqlite"], "--against matmul_wmma").ok().says("has no gap to name without ncu's counters");
    bench
        .read(&["pipes.sqlite"], "--against sgemm")
        .exits(3)
        .says("no kernel matched `sgemm`")
        .says("give `--against`");
}
