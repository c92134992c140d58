//! Looks at this machine, so that the tests that it cannot run count as ignored. The test harness can ignore a test
//! only when it is compiled.

use std::path::Path;
use std::process::Command;

fn on_path(program: &str) -> bool {
    std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).any(|folder| folder.join(program).is_file())
}

fn has_gpu() -> bool {
    println!("cargo::rerun-if-env-changed=CUDA_TESTS_GPU");
    match std::env::var("CUDA_TESTS_GPU").as_deref() {
        Ok("1") => true,
        Ok("0") => false,
        Ok("") | Err(_) => {
            Command::new("nvidia-smi").arg("-L").output().is_ok_and(|listed| listed.stdout.starts_with(b"GPU "))
        }
        Ok(other) => panic!("CUDA_TESTS_GPU={other} is not understood: use 1 or 0"),
    }
}

fn main() {
    let exists = |path| Path::new(path).exists();
    for (name, is_set) in [
        ("gpu", has_gpu()),
        ("system_toolkit", on_path("nvcc") || exists("/usr/local/cuda") || exists("/opt/cuda")),
        ("system_nsight", on_path("ncu") || on_path("nsys") || exists("/opt/nvidia")),
    ] {
        println!("cargo::rustc-check-cfg=cfg({name})");
        if is_set {
            println!("cargo::rustc-cfg={name}");
        }
    }
}
