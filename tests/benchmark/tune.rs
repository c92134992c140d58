//! From an edit to a verdict, with `tune` and with `profile`. It needs a GPU.

use cuda_tests::third_party::patched_candle;
use cuda_tests::{Project, Run, require_gpu};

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

pub fn candle() {
    let (project, gpu) = (patched_candle("vec![1f32; 1 << 24]"), require_gpu().number());
    let verb = |verb: &str| project.cargo_cuda(&format!("{verb} --profile dev --archs {gpu} --kernel affine_f32")).ok();
    print!("{}", verb("tune").stdout);
    let path = project.outside("candle-kernels/src/affine.cu");
    let source = std::fs::read_to_string(&path).unwrap();
    std::fs::write(path, source.replace("x * mul + add", "add + mul * x")).unwrap();
    let tuning = seconds(|| print!("{}", verb("tune").stdout));
    row("an edit of affine.cu", ("profile", seconds(|| _ = verb("profile").says("affine_f32"))), tuning);
}
