//! `cargo cuda check` against `cargo cuda build`, after an edit that changes the code.

use crate::workload::{ARCHS, FATBINS, Workload, time};

pub fn run() {
    let project = Workload::ours(&FATBINS, "compile_fatbin").project;
    let flags = format!("-j2 --archs {}", ARCHS.map(|arch| arch.to_string()).join(","));
    let (build, check) =
        (|| time(&mut project.cargo_cuda(&format!("build {flags}"))), || time(&mut project.check(&flags)));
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
        let (built, after) = (build(), check());
        for (at, clock) in ["elapsed", "CPU"].into_iter().enumerate() {
            let (built, checked) = (built[at], (before[at] + after[at]) / 2.0);
            let ratio = built / checked;
            println!("{file:18} {clock:7} build {built:7.2} s   check {checked:6.2} s   {ratio:6.2} times as fast");
        }
    }
}
