//! candle-kernels as it is published, with and without the launcher.

use cuda_tests::{Project, Run};

use crate::workload::time;

const PROBES: u32 = 200;

pub fn run() {
    let project = Project::new("");
    let manifest =
        "[package]\nname = \"demo\"\nedition = \"2021\"\n[workspace]\n[dependencies]\ncandle-kernels = \"=0.11.1\"\n";
    // This compiles the script's dependencies, and then fails before any kernel.
    project.write("Cargo.toml", manifest).cargo("build").env("CUDA_COMPUTE_CAP", "none").exits(101);
    let path = format!("{}/bin:{}", project.cuda.root.display(), std::env::var("PATH").unwrap());
    let build = |flags: &str| {
        project.cargo("clean -p candle-kernels").ok();
        let mut command = project.cargo_cuda(&format!("build -p candle-kernels {flags}"));
        // cudaforge uses half the cores unless it is told otherwise.
        let threads = std::thread::available_parallelism().unwrap().to_string();
        time(command.env("PATH", &path).env("CUDA_COMPUTE_CAP", "80").env("CUDAFORGE_THREADS", threads))
    };
    let plain = build("--no-launcher");
    println!("{:24} {:7.2} s ({:.1} s of CPU)", "without the launcher", plain[0], plain[1]);
    for case in ["cold", "after cargo clean -p"] {
        let [wall, processor] = build("");
        println!("{case:24} {wall:7.2} s ({processor:.1} s of CPU)   {:.2} times as fast", plain[0] / wall);
    }

    let exports = project.cargo_cuda("env").ok().stdout;
    let probes = |exports: &str| {
        let script = format!("{exports}for _ in $(seq {PROBES}); do nvcc --version; done");
        time(project.command("sh").arg("-c").arg(script).env("PATH", &path))[0] * 1000.0 / f64::from(PROBES)
    };
    println!("nvcc --version: {:.1} ms, and {:.1} ms through the launcher", probes(""), probes(&exports));
}
