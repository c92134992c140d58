//! Programs find their shared libraries, under Cargo and outside it.

use cuda_build::Cudart;
use cuda_tests::{Project, Run, Spec};

const MAIN: &str = r#"extern "C" { fn cudaGetErrorName(code: i32) -> *const std::ffi::c_char; }
    fn main() { println!("{:?}", unsafe { std::ffi::CStr::from_ptr(cudaGetErrorName(0)) }) }"#;

fn shared_runtime() -> Spec {
    Spec::new().cudart(Cudart::None).link("cudart")
}

/// The library `demo` links the shared runtime, and the program `app` depends on it.
fn with_a_dependant() -> Project {
    let project = Project::prebuilt(&[shared_runtime().compile("k")]);
    let manifest = std::fs::read_to_string(project.path("Cargo.toml")).unwrap();
    project
        .write("Cargo.toml", manifest + "members = ['app']")
        .write("app/src/main.rs", format!("use demo as _; {MAIN}"));
    project.write("app/Cargo.toml", "[package]\nname = 'app'\nedition = '2021'\n[dependencies]\ndemo.path = '..'");
    project
}

#[test]
fn cargo_starts_a_program_whose_build_folder_is_elsewhere() {
    let project = with_a_dependant();
    project.write(".cargo/config.toml", format!("build.build-dir = {:?}", project.outside("build folder")));
    let target = format!("--target {}-unknown-linux-gnu", std::env::consts::ARCH);
    for flags in ["", "--release", &target] {
        project.cargo(&format!("run -p app {flags}")).ok().says("cudaSuccess");
    }
}

#[test]
#[cfg_attr(system_toolkit, ignore = "needs a machine without a toolkit of its own")]
fn build_says_what_a_program_needs_and_an_rpath_provides_it() {
    let project = with_a_dependant();
    let built = project.cargo_cuda("build -p app").ok();
    built.says("app needs at run time: libcudart.so.13");
    let folder = built.stdout.lines().find_map(|line| line.split_once("LD_LIBRARY_PATH=")).unwrap().1;
    project.command(project.binary("app")).exits(127).says("libcudart.so.13");
    project.command(project.binary("app")).env("LD_LIBRARY_PATH", folder).ok().says("cudaSuccess");

    // A library's own rpath would not reach the program, so the program's script asks for one.
    let own = Project::prebuilt(&[Spec::new().rpath(true).compile("paths")]);
    std::fs::copy(own.path("build.rs"), project.path("app/build.rs")).unwrap();
    let needs = project.cargo_cuda("build -p app --message-format json").ok().messages("runtime");
    assert_eq!(
        needs[0]["libraries"],
        serde_json::json!([{ "name": "libcudart.so.13", "folder": folder, "is_found": true }])
    );
    project.command(project.binary("app")).ok().says("cudaSuccess");
}

#[test]
fn an_rpath_may_hold_spaces_and_commas() {
    let mut project = Project::prebuilt(&[shared_runtime().rpath(true).compile("k")]);
    let root = project.outside("CUDA 13, wheels");
    project.command("cp").arg("-rs").arg(cuda_tests::Cuda::wheels("13.2", &[]).root).arg(&root).ok();
    project
        .command("cp")
        .arg("--remove-destination")
        .arg(root.join("bin/nvcc").read_link().unwrap())
        .arg(root.join("bin"))
        .ok();
    project.cuda.root = root;
    project.write("src/main.rs", format!("use demo as _; {MAIN}")).cargo("build").ok();
    project.command("readelf").arg("--dynamic").arg(project.binary("demo")).ok().says("CUDA 13, wheels/lib]");
    project.command(project.binary("demo")).ok().says("cudaSuccess");
}
