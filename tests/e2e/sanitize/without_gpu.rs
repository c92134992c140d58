//! The real sanitizer, where it cannot work.

use cuda_tests::{Cuda, Project, Run, cargo_cuda, conda_package};

/// With this, a machine that has a GPU behaves like one without.
const HIDDEN: (&str, &str) = ("CUDA_VISIBLE_DEVICES", "-1");

#[test]
fn planted_faults_without_a_gpu_are_never_an_all_clear() {
    let cuda = Cuda::conda("13.2", &[]);
    let project = Project::example();
    let sanitize = |arguments: &str| {
        let mut command = project.cargo_cuda(&format!("sanitize -p faults {arguments}"));
        command
            .env("CARGO_CUDA_COMPUTE_SANITIZER", cuda.root.join("bin/compute-sanitizer"))
            .envs([HIDDEN, ("CUDA_ARCHS", "90")]);
        command
    };
    sanitize("-- race").exits(3).says("no usable GPU").says("cargo cuda doctor").says("NOT CHECKED");
    // These tests pass where there is no GPU.
    let ran = sanitize("--tests --tool all --message-format json").exits(3);
    let summary = &ran.messages("sanitize-summary")[0];
    assert_eq!([&summary["unchecked"], &summary["not_run"]], [1, 59]);
    let log = std::fs::read_to_string(ran.messages("sanitize-run")[0]["log"].as_str().unwrap()).unwrap();
    assert!(log.starts_with("========= COMPUTE-SANITIZER"), "{log}");

    sanitize("--kernel pair_smus").exits(2).says("no kernel matches `pair_smus`").says("pair_sums");
    sanitize("--kernel pair_sums --skip-kernel pair*").exits(2).says("`--skip-kernel` leaves none");
    let filters = "-v --kernel pair* --skip-kernel *_misaligned";
    let flags = "--kernel-name kne=pair_sums --kernel-name kne=pair_sums_misaligned \
                 --kernel-name-exclude kne=pair_sums_misaligned --";
    sanitize(&format!("{filters} -- race")).exits(3).says(flags);
    let mut built = cuda.cargo_cuda();
    built.arg("sanitize").args(filters.split(' ')).arg("--log-dir").arg(project.outside("logs"));
    built.arg("--file").arg(project.binary("faults")).envs([HIDDEN]).exits(3).says(flags);
}

#[test]
fn every_generation_takes_our_flags() {
    // That of 12.6 has neither `--strip-paths` nor `--`.
    let old = Cuda { root: conda_package("sanitizer-12.6", &["cuda-version=12.6", "cuda-sanitizer-api"]) };
    for cuda in Cuda::generations().into_iter().chain([old]) {
        let logs = tempfile::tempdir().unwrap();
        let sanitize = |arguments: &[&str]| {
            let mut command = cargo_cuda();
            command.env("CARGO_CUDA_COMPUTE_SANITIZER", cuda.root.join("bin/compute-sanitizer"));
            command.args(["sanitize", "--message-format=json", "--file", "/bin/true", "--log-dir"]);
            command.arg(logs.path().join("100% é")).args(arguments).envs([HIDDEN]);
            command
        };
        for tool in ["memcheck", "racecheck", "initcheck", "synccheck"] {
            let ran = sanitize(&["--tool", tool, "--allow-api-errors", "-X", "--padding=32"]).exits(3);
            assert!(ran.messages("sanitize-run")[0]["log"].is_string(), "it refused its flags:\n{}", ran.all());
        }
        sanitize(&["-X", "--no-such-flag"]).exits(2).says("unrecognised option");
    }
}

#[test]
fn a_wheel_that_cannot_start_programs_is_named() {
    let cuda = Cuda::wheels("13.2", &[]);
    cuda.cargo_cuda().args(["sanitize", "--file", "/bin/true"]).exits(3).says("TreeLauncherSubreaper");
    cuda.cargo_cuda().arg("doctor").ok().says("cannot start programs").says("use the sanitizer of a full toolkit");
}
