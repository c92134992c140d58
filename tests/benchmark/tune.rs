//! `tune` against `profile`: the time from an edit to a verdict, and the time that each gives a kernel. It needs a GPU.

use cuda_tests::third_party::patched_candle;
use cuda_tests::{Cuda, Project, Run, require_gpu};

use crate::row;
use crate::workload::seconds;

pub fn small() {
    let (project, source) =
        (Project::new(r#"Build::new().file("k.cu").compile("k");"#), include_str!("../fixtures/tune/kernels.cu"));
    project.write("k.cu", source).write("src/main.rs", r#"extern "C" { fn run(); } fn main() { unsafe { run() } }"#);
    let tune = || project.cargo_cuda("tune --profile dev --kernel matmul").ok();
    tune();
    project.write("k.cu", source.replace("sum * scale + bias", "bias + sum * scale"));
    println!("a small file: {:.2} s", seconds(|| drop(tune())));
}

/// Prints the time of a kernel that the program launches once, in a replay and under nsys.
fn against_nsys(project: &Project, flags: &str) {
    let verb = |verb: &str| project.cargo_cuda(&format!("{verb} {flags} --message-format=json")).ok();
    let trial = verb("tune --record").messages("trial").remove(0);
    let traced = verb("profile --tool nsys").messages("kernel-profile").remove(0);
    assert!(trial["same_output"] == true && traced["launches"] == 1, "{trial}\n{traced}");
    let [replayed, nsys] = [&trial["recorded_ns"], &traced["median_ns"]].map(|ns| ns.as_f64().unwrap() / 1e3);
    println!("{replayed:8.2} µs replayed, {nsys:8.2} µs under nsys: {:.3}   {}", replayed / nsys, traced["name"]);
}

pub fn example() {
    let (mut project, gpu) = (Project::example(), require_gpu().number());
    project.cuda = Cuda::standard_with(&["cublas", "curand"]);
    for kernel in ["matmul_naive", "matmul_tiled*", "*gemm*"] {
        against_nsys(&project, &format!("--profile dev --features vendor-libs --archs {gpu} --kernel {kernel}"));
    }
}

pub fn candle() {
    let (project, gpu) = (patched_candle("vec![1f32; 1 << 24]"), require_gpu().number());
    let flags = format!("--profile dev --archs {gpu} --kernel affine_f32");
    let verb = |verb: &str| project.cargo_cuda(&format!("{verb} {flags}")).ok();
    against_nsys(&project, &flags);
    let path = project.outside("candle-kernels/src/affine.cu");
    let source = std::fs::read_to_string(&path).unwrap();
    std::fs::write(path, source.replace("x * mul + add", "add + mul * x")).unwrap();
    let tuning = seconds(|| print!("{}", verb("tune").stdout));
    row("an edit of affine.cu", ("profile", seconds(|| _ = verb("profile").says("affine_f32"))), tuning);
}
