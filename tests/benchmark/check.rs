//! `cargo cuda check` against `cargo cuda build`, after an edit that changes the code.

use cuda_tests::Run;

use crate::workload::{ARCHS, FATBINS, Workload, seconds};

pub fn run() {
    let project = Workload::ours(&FATBINS, "compile_fatbin").project;
    let flags = format!("-j2 --archs {}", ARCHS.map(|arch| arch.to_string()).join(","));
    let time = |mut command: std::process::Command| seconds(|| drop(command.ok()));
    let (build, check) = (|| time(project.cargo_cuda(&format!("build {flags}"))), || time(project.check(&flags)));
    let mut edits = 0;
    let mut add_kernel = |file: &str| {
        edits += 1;
        let kernel =
            format!("\n#ifndef ADDED_{edits}\n#define ADDED_{edits}\n__global__ void added_{edits}() {{}}\n#endif\n");
        let path = project.path("cuda").join(file);
        project.write(&path, [std::fs::read(&path).unwrap(), kernel.into_bytes()].concat());
    };
    let _cold = (build(), check());
    for file in ["reduce.cu", "affine.cu", "compatibility.cuh"] {
        // A shared machine's speed drifts, so the check is timed on both sides of the build.
        add_kernel(file);
        let before = check();
        add_kernel(file);
        let (built, checked) = (build(), (before + check()) / 2.0);
        println!("{file:24} build {built:7.2} s   check {checked:6.2} s   {:6.2} times as fast", built / checked);
    }
}
