//! Drivers and GPUs that are newer or older than the toolkit. A script stands in for `nvidia-smi`.

use std::path::Path;

use cuda_tests::{Headers, Project, Run, Spec, shell_script};

use super::{kernel, path_with, script};

/// The `PATH` of a machine whose driver is for CUDA `cuda`, with one GPU.
fn machine(folder: &Path, cuda: &str, gpu: &str) -> (&'static str, String) {
    let body = format!(
        "case \"$1\" in\n--query-gpu=compute_cap) echo {gpu};;\n--query-gpu=*) echo '580.1, {gpu}, 0, 81559, 0, A GPU';;\n\
         *) echo '| CUDA Version: {cuda} |';;\nesac"
    );
    path_with(shell_script(&folder.join(format!("{cuda}-{gpu}/nvidia-smi")), &body).parent().unwrap())
}

#[test]
fn a_build_says_when_it_does_not_suit_this_machine() {
    let script = script(Spec::new().dir("cuda").compile_fatbin("k"), Headers::None, "1");
    let (own, torch) = ("CUDA_ARCHS", "TORCH_CUDA_ARCH_LIST");
    let cases = [
        (
            "13.0",
            "9.0",
            own,
            "80",
            "sm_90 gets only PTX, and this machine's driver 580.1 (CUDA 13.0) cannot read the PTX",
        ),
        ("13.0", "8.6", own, "80", ""),
        ("13.2", "9.0", own, "80", ""),
        ("14.0", "9.0", own, "80", ""),
        (
            "12.4",
            "8.0",
            own,
            "80",
            "cannot run code from CUDA 13.2: update the driver, or use `cargo cuda setup --version 12.4`",
        ),
        ("13.2", "7.5", own, "80", "none of this code runs on this machine's sm_75; CUDA_ARCHS=native builds for it"),
        ("13.2", "7.0", own, "80", "sm_70, which CUDA 13.2 cannot build for"),
        ("14.0", "14.0", own, "", "sm_140 is newer than CUDA 13.2, so the driver compiles PTX"),
        ("13.2", "8.6", torch, "8.0;8.6", "CUDA_ARCHS=native builds for its sm_86 alone"),
        ("13.2", "8.6", torch, "8.6", ""),
    ];
    for (cuda, gpu, variable, list, expected) in cases {
        let (name, path) = machine(&script.outside("smi"), cuda, gpu);
        let report = script.build(&[(name, &path), (variable, list)]).report;
        let is_right = match &Vec::from_iter(report[1..].iter().filter(|line| !line.starts_with(' ')))[..] {
            [warning] => !expected.is_empty() && warning.contains(expected),
            others => expected.is_empty() && others.is_empty(),
        };
        assert!(is_right, "{gpu} on {cuda} with {variable}={list}: {report:?}");
    }
}

#[test]
fn a_driver_that_hangs_does_not_stop_a_build() {
    let script = script(Spec::new().dir("cuda").compile_ptx("k"), Headers::None, "1");
    let hanging = shell_script(&script.outside("bin/nvidia-smi"), "exec sleep 100000");
    script.invoke().envs([path_with(hanging.parent().unwrap())]).env("CUDA_ARCHS", "80").ok();
}

#[test]
fn ptx_of_a_crate_that_calls_nvcc_itself_is_checked_too() {
    let mut project = Project::prebuilt(&[]).with_headers(Headers::None);
    let call = r#"let out = std::env::var("OUT_DIR").unwrap() + "/k.ptx";
        assert!(std::process::Command::new("nvcc").args(["-ptx", "k.cu", "-o", &out]).status().unwrap().success())"#;
    project.write("build.rs", format!("fn main() {{ {call} }}")).write("k.cu", kernel("k", "1"));
    project.target = project.outside("target");
    let mut build = project.cargo_cuda("build");
    build.env("CUDA_BUILD_LAUNCHER", "on").envs([machine(&project.outside("smi"), "13.0", "9.0")]);
    build.ok().says("demo: sm_90 gets only PTX").says("error 222");
}
