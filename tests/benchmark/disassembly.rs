//! `objdump --sass` against cuobjdump, on one cubin of many small kernels.

use std::process::Command;

use cuda_tests::{Cuda, Headers, Run};

use crate::workload::seconds;

pub fn run() {
    let (cuda, folder) = (Cuda::standard(), tempfile::tempdir().unwrap());
    for count in [100, 500, 2000] {
        let kernel = |at| format!("__global__ void k{at}(float* p) {{ p[threadIdx.x] = p[{at}] * {at}.5f; }}\n");
        std::fs::write(folder.path().join("k.cu"), (0..count).map(kernel).collect::<String>()).unwrap();
        let mut nvcc = cuda.tool("nvcc");
        nvcc.args(["-cubin", "-lineinfo", "-arch=sm_90", "k.cu"])
            .envs(Headers::Few.variable())
            .current_dir(&folder)
            .ok();

        let time = |command: &mut Command| seconds(|| drop(command.arg("k.cubin").current_dir(&folder).ok()));
        let (mut theirs, mut ours) = (f64::MAX, f64::MAX);
        for _ in 0..3 {
            theirs = theirs.min(time(cuda.tool("cuobjdump").arg("-sass")));
            ours = ours.min(time(cuda.cargo_cuda().args(["objdump", "--sass", "--file"])));
        }
        println!(
            "{count:4} kernels: cuobjdump {theirs:.2} s, objdump --sass {ours:.2} s, {:.2} times as long (best of three)",
            ours / theirs
        );
    }
}
