//! Whole programs for aarch64, built by the real Cargo and started under QEMU.

use std::path::{Path, PathBuf};

use cuda_tests::{Headers, Project, Run, aarch64_runtime, conda_package, program};

const TARGET: &str = "aarch64-unknown-linux-gnu";

#[test]
#[ignore = "slow: installs a second Rust, and compiles cuda-build with it"]
fn cargo_and_the_matrix_build_a_program_that_starts_on_aarch64() {
    // A target's standard library serves only its own release of rustc.
    let rust = conda_package("rust-aarch64", &["rust=1.94", &format!("rust-std-{TARGET}=1.94")]).join("bin");
    let (linker, qemu) = (program("aarch64-linux-gnu-gcc"), program("qemu-aarch64"));
    let project = Project::new("").with_headers(Headers::Few).with_programs(&["aarch64-linux-gnu-g++"]);
    // conda keeps libstdc++ outside the folder that has glibc.
    let [libc, libstdcxx] = ["libc.so.6", "libstdc++.so.6"]
        .map(|name| PathBuf::from(project.command(&linker).arg(format!("-print-file-name={name}")).ok().stdout.trim()));
    let start = |built: &Path| {
        let mut command = project.command(&qemu);
        command.arg("-L").arg(libc.ancestors().nth(2).unwrap());
        command.arg("-E").arg(format!("LD_LIBRARY_PATH={}", libstdcxx.parent().unwrap().display())).arg(built).ok()
    };
    let entry = format!("[[workspace.metadata.cuda.matrix]]\nname = 'orin'\narchs = '87-real'\ntarget = '{TARGET}'");
    project.package("", "demo", &entry, r#"Build::new().dir("cuda").rdc(true).compile("k")"#);
    project.write(".cargo/config.toml", format!("[target.{TARGET}]\nlinker = {linker:?}"));
    project.write("cuda/twice.cu", "__device__ int twice(int x) { return 2 * x; }").write(
        "cuda/k.cu",
        r#"#include <string>
        __device__ int twice(int);
        __global__ void k(int* out) { *out = twice(*out); }
        extern "C" int value() { k<<<1, 1>>>(nullptr); return std::stoi("42") * (cudaGetLastError() != cudaSuccess); }"#,
    );
    let main = r#"extern "C" { fn value() -> i32; }
        fn main() { print!("{} on {}", unsafe { value() }, std::env::consts::ARCH) }"#;
    project.write("src/main.rs", main);

    let target_dir = cuda_tests::lasting_dir("aarch64-target");
    let variables = [
        ("CARGO", rust.join("cargo")),
        ("RUSTC", rust.join("rustc")),
        ("CARGO_TARGET_DIR", target_dir.clone()),
        ("CUDA_BUILD_TARGET_ROOT", aarch64_runtime()),
    ];
    let check = |built: &Path, image: &str| {
        assert!(project.cuda.images(built).iter().all(|found| found == image));
        assert_eq!(project.cuda.kernels(built), ["_Z1kPi".to_owned()].into());
        start(built).says("42 on aarch64");
    };
    let mut cargo = project.command(rust.join("cargo"));
    cargo.args(["build", "--target", TARGET]).envs(variables.clone()).env("CUDA_ARCHS", "90-real").ok();
    check(&target_dir.join(TARGET).join("debug/demo"), "sm_90");
    project.cargo_cuda("matrix --out-dir dist").envs(variables.clone()).ok();
    check(&project.path("dist/orin/demo"), "sm_87");

    project.script(r#"Build::new().dir("cuda").rdc(true).cudart(Cudart::Shared).link("cuda").compile("k")"#);
    let main = r#"extern "C" { fn value() -> i32; fn cuInit(flags: u32) -> i32; fn cudaRuntimeGetVersion(version: *mut i32) -> i32; }
        fn main() { unsafe {
            let mut version = 0;
            cudaRuntimeGetVersion(&mut version);
            print!("{} on {}, {} {version}", value(), std::env::consts::ARCH, cuInit(0))
        } }"#;
    project.write("src/main.rs", main).cargo_cuda("matrix --bundle --out-dir dist").envs(variables).ok();
    let bundled = project.path("dist/orin/bin/demo");
    start(&bundled).says("42 on aarch64, 100 13020");
    std::fs::remove_file(project.path("dist/orin/lib/libcudart.so.13")).unwrap();
    start(&bundled).says("42 on aarch64, 100 0");
}
