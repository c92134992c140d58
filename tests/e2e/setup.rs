//! `cargo cuda setup` and `doctor`.

use std::os::unix::process::CommandExt;
use std::process::Stdio;

use cuda_tests::{Cuda, Project, Run, cargo_cuda, shell_script, wait_until};

#[test]
fn each_generation_installs_with_its_tools() {
    for cuda in Cuda::generations() {
        for tool in ["nvcc", "cuobjdump", "nvdisasm", "compute-sanitizer"] {
            cuda.tool(tool).arg("--version").ok().says("NVIDIA");
        }
    }
}

#[test]
#[cfg_attr(system_toolkit, ignore = "needs a machine without a toolkit of its own")]
fn setup_survives_being_killed_and_run_twice_at_once() {
    let project = Project::new(r#"cuda_build::Build::new().file("k.cu").compile("k")"#);
    let home = project.write("k.cu", "__global__ void k() {}").outside("home");
    let in_home = |arguments| {
        let mut command = project.cargo_cuda(arguments);
        command.env_remove("CUDA_PATH").env("CARGO_CUDA_HOME", &home).env("CUDA_ARCHS", "80");
        command
    };
    in_home("doctor").run().says("no CUDA toolkit was found");
    in_home("build").exits(101).says("run `cargo cuda setup`");

    let mut interrupted = in_home("setup").process_group(0).stderr(Stdio::null()).spawn().unwrap();
    wait_until("files arrive", || std::fs::read_dir(home.join("toolkits")).is_ok_and(|entries| entries.count() > 1));
    assert!(cuda_tests::signal("TERM", interrupted.id()));
    assert!(!interrupted.wait().unwrap().success());
    in_home("doctor").exits(3).says("no CUDA toolkit was found");

    let other = in_home("setup").stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let built = in_home("build --setup").ok();
    let other = other.wait_with_output().unwrap();
    let both = format!("{}{}", built.says("1 kernel").stderr, String::from_utf8_lossy(&other.stderr));
    assert!(other.status.success() && both.matches("NVIDIA's licence").count() == 1, "{both}");
    in_home("doctor --no-build").ok().says("chosen by `cargo cuda setup`");

    let root = in_home("setup --message-format=json").ok().messages("toolkit")[0]["root"].as_str().unwrap().to_owned();
    let modified = || std::fs::metadata(&root).unwrap().modified().unwrap();
    let before = modified();
    in_home("setup").ok().never_says("Installing");
    assert_eq!(modified(), before);
}

#[test]
fn what_cannot_be_installed_is_explained() {
    let home = tempfile::tempdir().unwrap();
    let setup = |arguments: &str| {
        let mut command = cargo_cuda();
        command.env("CARGO_CUDA_HOME", home.path()).arg("setup").args(arguments.split(' '));
        command
    };
    setup("--version 11.8").exits(2).says("from 12.1 on");
    setup("--with tensorrt").exits(2).says("nsight");
    setup("--from wheels --version 12.9").exits(3).says("hold no nvcc").says("--from conda");
    setup("--from wheels --with nsight").exits(3).says("wheels lack nsight-compute");
    setup("--version 13.2")
        .env("PATH", home.path())
        .env_remove("MAMBA_EXE")
        .env_remove("CONDA_EXE")
        .exits(3)
        .says("neither conda nor Python");
}

/// The wheels have no CUDA 12, so the choice shows with nothing downloaded.
#[test]
fn a_gpu_that_cuda_13_dropped_gets_cuda_12() {
    let home = tempfile::tempdir().unwrap();
    let volta = "case $1 in --query-gpu=compute_cap) echo 7.0;; --query*) echo '580.65.06, 7.0, 0, 16384, 0, Tesla V100';; \
                 *) echo 'CUDA Version: 13.0';; esac";
    shell_script(&home.path().join("nvidia-smi"), volta);
    let mut setup = cargo_cuda();
    setup.args(["setup", "--from=wheels"]).current_dir(&home).env("CARGO_CUDA_HOME", home.path());
    let ran = setup.env("PATH", home.path()).exits(3);
    ran.says("CUDA 12.9, because CUDA 13 cannot build for this machine's sm_70 GPU").says("--from conda");
}

#[test]
fn doctor_gives_a_cure_for_everything_that_is_missing() {
    let wheels = Cuda::wheels("13.5", &[]);
    let checks = wheels.cargo_cuda().args(["doctor", "--message-format=json"]).ok().messages("check");
    let check = |subject: &str| checks.iter().find(|check| check["subject"] == subject).unwrap();
    assert!(check("toolkit")["detail"].as_str().unwrap().contains("CUDA 13.5"));
    assert!(check("host compiler")["detail"].as_str().unwrap().contains("accepts up to"));
    assert!(check("kernel")["detail"].as_str().unwrap().contains("links"));
    assert_eq!(check("cuobjdump")["status"], "ok");
    assert!(checks.iter().all(|check| (check["status"] == "ok") == check["cure"].is_null()));
}
