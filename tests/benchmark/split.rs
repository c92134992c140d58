//! One large file as groups of kernels, against plain nvcc: cold on every core, and edited on two. It needs no Cargo.

use cuda_tests::{Run, Script, Spec, ran, third_party};

use crate::floor::print_floor;
use crate::row;
use crate::workload::seconds;

const SOURCE: &str = "src/quantized.cu";

/// The name of each case, and what it replaces. Each is made on what the one before left.
const EDITS: [(&str, &str, &str); 4] = [
    ("a kernel edited", "if (row > nrows) return;", "if (row >= nrows) return;"),
    ("with a line added", "if (row >= nrows) return;", "if (row >= nrows) return;\n    if (ncols == 0) return;"),
    ("a costly kernel edited", "MMQ_Y_Q5_0_AMPERE;", "MMQ_Y_Q5_0_AMPERE;\n    if (ncols_x == 0) return;"),
    (
        "a device function edited",
        "    sumi = ggml_cuda_dp4a(v[i], u[i], sumi);",
        "    sumi += ggml_cuda_dp4a(v[i], u[i], 0);",
    ),
];

pub fn run() {
    let jobs = std::thread::available_parallelism().unwrap().get();
    let spec = Spec::new().file(SOURCE).std("c++17").flag("--expt-relaxed-constexpr").archs("90").split_kernels(true);
    let script = Script::new([spec.compile_fatbin("k")]).with_jobs(jobs);
    script.command("cp").arg("-r").arg(third_party::candle().join("src")).arg("src").ok();

    let cold = seconds(|| drop(script.invoke().ok()));
    let (build, plain) = (script.records().remove(0), script.path("plain.fatbin"));
    let arguments = &build.sources[0].call.as_ref().unwrap().arguments;
    // nvcc uses one core for one architecture, and does the same work after an edit.
    let nvcc = seconds(|| drop(script.nvcc().current_dir(&script.root).args(arguments).arg("-o").arg(&plain).ok()));
    row(&format!("cold, {jobs} cores"), ("nvcc", nvcc), cold);
    print_floor(&build, jobs);
    let [ours, theirs] = std::thread::scope(|scope| {
        let cuda = &script.cuda;
        [&build.files[0], &plain].map(|file| scope.spawn(move || cuda.machine_code(file))).map(|it| it.join().unwrap())
    });
    println!("{} of nvcc's {} kernels have the same SASS", ours.intersection(&theirs).count(), theirs.len());
    let [ours, theirs] = [&build.files[0], &plain].map(|file| file.metadata().unwrap().len());
    println!("the fatbin has {ours} bytes, and nvcc's {theirs}");

    let (script, cores) = (script.with_jobs(2), two_cores());
    for (case, old, new) in EDITS {
        let text = std::fs::read_to_string(script.path(SOURCE)).unwrap();
        assert!(text.contains(old), "{old}");
        script.write(SOURCE, text.replacen(old, new, 1));
        row(case, ("nvcc", nvcc), seconds(|| drop(script.invoke_under(&["taskset", "-c", &cores]).ok())));
        let [cicc, ptxas] = ["cicc", "ptxas"].map(|tool| ran(&script.records()[0], tool).len());
        println!("{:24} on 2 cores; cicc ran for {cicc} groups, and ptxas for {ptxas}", "");
    }
}

/// The first and the last core that this process may use, as `taskset` takes them.
fn two_cores() -> String {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let list = status.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:")).unwrap().trim();
    let cores: Vec<&str> = list.split([',', '-']).collect();
    format!("{},{}", cores[0], cores[cores.len() - 1])
}
