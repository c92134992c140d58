//! Late loading.

use std::fs;
use std::path::PathBuf;

use cuda_build::{Cudart, Load};
use cuda_tests::{Cuda, GpuStep, Project, Run, Spec, export_for_gpu, passes_on_gpu, repository};

use super::{linking, needed};

const LATE: [(&str, &str); 1] = [("CUDA_BUILD_LOAD", "late")];

pub fn asking_program() -> String {
    fs::read_to_string(repository().join("tests/fixtures/late/main.rs")).unwrap()
}

fn library(project: &Project, name: &str) -> PathBuf {
    project.cuda.root.join("lib").join(name).canonicalize().unwrap()
}

fn starts_with_and_without_its_libraries(project: &Project) {
    let program = project.binary("demo");
    assert!(!needed(&program).contains("libcu") && !needed(&program).contains("libnv"));
    if cfg!(not(system_toolkit)) {
        project
            .command(&program)
            .ok()
            .says("runtime 100 is 0, nvrtc 11 is 0")
            .says("libnvrtc.so.13 could not be loaded");
    }
    let ran = project.command(&program).env("LD_LIBRARY_PATH", library(project, "libcudart.so").parent().unwrap()).ok();
    ran.says("runtime 0 is 13, nvrtc 0 is 13").says("NVRTC_SUCCESS");
    ran.says(if cfg!(gpu) { "driver 0 with" } else { "driver 100 with 0" });
}

#[test]
fn a_script_asks_for_it_and_the_variable_overrides_that() {
    let spec = Spec::new().cudart(Cudart::None).link("cudart").link("nvrtc").link("cuda").load(Load::Late);
    let mut project = Project::prebuilt(&[spec.compile("k")]);
    project.write("src/main.rs", asking_program() + "use demo as _;");
    for cuda in [Cuda::wheels("13.2", &[]), Cuda::standard()] {
        project.cuda = cuda;
        project.cargo("build").ok();
        assert!(!needed(&project.binary("demo")).contains("libcu"));
    }
    starts_with_and_without_its_libraries(&project);

    std::os::unix::fs::symlink(library(&project, "libcudart.so"), project.binary("libcudart.so.13")).unwrap();
    project.command(project.binary("demo")).ok().says("runtime 0 is 13");
    project.cargo("build").env("CUDA_BUILD_LOAD", "start").ok();
    assert!(needed(&project.binary("demo")).contains("libnvrtc.so.13"));
    project.cargo("build").env("CUDA_BUILD_LOAD", "lazy").exits(101).says("late");
}

#[test]
fn a_foreign_crate_gets_it_with_no_edit_and_keeps_the_users_flags() {
    let project =
        linking("cuda cudart nvrtc", &(asking_program() + "#[cfg(not(all(one, two)))] compile_error!(\"lost\");"));
    project.write(".cargo/config.toml", "include = ['more.toml']\nbuild.rustflags = ['--cfg=outranked']");
    project.write(".cargo/more.toml", "[target.'cfg(unix)']\nrustflags = ['--cfg', 'one']");
    let flag = format!("--config=target.{}-unknown-linux-gnu.rustflags=['--cfg=two']", std::env::consts::ARCH);
    project.cargo_cuda("build").arg(&flag).envs(LATE).ok();
    starts_with_and_without_its_libraries(&project);
    project.cargo_cuda("build").arg(&flag).envs(LATE).ok().never_says("Compiling");
    project.cargo_cuda("build").arg(&flag).ok();
    assert!(needed(&project.binary("demo")).contains("libcuda.so.1"));
}

#[test]
fn a_library_that_is_linked_by_its_path_is_a_finding() {
    let project = linking("cuda", &asking_program());
    let links = ["libcudart.so", "libnvrtc.so"]
        .map(|name| format!("cargo:rustc-link-arg={}\n", library(&project, name).display()));
    project.write("build.rs", format!("fn main() {{ print!({:?}) }}", links.concat() + "cargo:rustc-link-lib=cuda\n"));
    project.cargo_cuda("build").envs(LATE).exits(1).says("cannot start without lib");
}

/// No library of the standard toolkit has data, or a function with arguments in every register.
#[test]
fn every_argument_arrives_and_data_fails_to_link() {
    let main = r#"extern "C" { fn curandSum(a: i64, b: i64, c: i64, d: i64, e: i64, f: i64, g: i64, x: f64, y: f32, ...) -> f64; }
        fn main() { print!("{}", unsafe { curandSum(1, 2, 3, 4, 5, 6, 7, 0.5, 0.25, 100.0) }) }"#;
    let mut project = linking("curand", main);
    let root = project.outside("toolkit");
    project.command("cp").arg("-rs").arg(Cuda::wheels("13.2", &[]).root).arg(&root).ok();
    project
        .command("cp")
        .arg("--remove-destination")
        .arg(root.join("bin/nvcc").read_link().unwrap())
        .arg(root.join("bin"))
        .ok();
    let source = "#include <stdarg.h>\n#include <stdio.h>\nint curandData = 1;
        __attribute__((constructor)) static void spoil(void) { fprintf(stderr, \"%f %f %d\", 9.0, 8.0, 7); }
        double curandSum(long a, long b, long c, long d, long e, long f, long g, double x, float y, ...) {
            va_list rest; va_start(rest, y); return a + b + c + d + e + f + g + x + y + va_arg(rest, double); }";
    let _ = ["", ".10"].map(|end| fs::remove_file(root.join(format!("lib/libcurand.so{end}"))));
    let mut cc = project.write("curand.c", source).command("cc");
    cc.args(["-shared", "-fPIC", "curand.c", "-Wl,-soname,libcurand.so.10", "-o"])
        .arg(root.join("lib/libcurand.so.10"))
        .ok();
    project.cuda.root = root;
    assert_eq!(project.cargo_cuda("run").envs(LATE).ok().stdout, "128.75");

    project.write(
        "src/main.rs",
        r#"extern "C" { static curandData: i32; } fn main() { print!("{}", unsafe { curandData }) }"#,
    );
    project.cargo_cuda("build").envs(LATE).exits(101).says("curandData_is_data_and_cannot_be_loaded_late");
}

#[test]
fn a_python_module_finds_nvidias_wheels_beside_it() {
    let project = linking("cuda cudart nvrtc", "");
    let manifest = fs::read_to_string(project.path("Cargo.toml")).unwrap() + "[lib]\ncrate-type = ['cdylib']";
    fs::remove_file(project.path("src/main.rs")).unwrap();
    project.write("Cargo.toml", manifest);
    project.write("src/lib.rs", asking_program().replace("fn main", "#[no_mangle] pub extern \"C\" fn run"));
    project.cargo_cuda("build").envs(LATE).ok();
    let module = "site-packages/demo/inner/_demo.so";
    project.write(module, fs::read(project.binary("libdemo.so")).unwrap());
    project.command("nm").args(["-D", module]).ok().says(" run").never_says("cuInit");
    let import =
        || project.command("python3").args(["-c", &format!("import ctypes; ctypes.CDLL('./{module}').run()")]).ok();
    if cfg!(not(system_toolkit)) {
        import().says("nvrtc 11 is 0");
    }
    let wheels = Cuda::wheels("13.2", &[]).root;
    std::os::unix::fs::symlink(wheels.parent().unwrap(), project.path("site-packages/nvidia")).unwrap();
    import().says("runtime 0 is 13, nvrtc 0 is 13");
}

#[test]
fn a_static_program_is_refused_on_both_routes() {
    let own = Project::prebuilt(&[Spec::new().link("cuda").compile("k")]);
    for project in [own, crate::launcher::foreign(crate::launcher::EMBEDS_PTX)] {
        let mut build = project.cargo_cuda(&format!("build --target {}-unknown-linux-gnu", std::env::consts::ARCH));
        let ran = build.env("RUSTFLAGS", "-Ctarget-feature=+crt-static").exits(101);
        ran.says("with `crt-static` cannot use a GPU").says("cargo cuda bundle");
    }
}

fn launches_through_the_late_driver(step: GpuStep) {
    let source = r#"#include <cuda.h>
        __global__ void fill(int* out) { *out = 42; }
        extern "C" int value() {
            CUdeviceptr out; int result = 0;
            if (cudaFree(0) || cuMemAlloc(&out, 4)) return -1;
            fill<<<1, 1>>>((int*)out);
            return cuMemcpyDtoH(&result, out, 4) || cuMemFree(out) ? -2 : result;
        }"#;
    let project = Project::prebuilt(&[Spec::new().file("k.cu").link("cuda").load(Load::Late).compile("k")]);
    let main = r#"use demo as _; extern "C" { fn value() -> i32; } fn main() { assert_eq!(unsafe { value() }, 42) }"#;
    project.write("k.cu", source).write("src/main.rs", main).cargo("build").ok();
    if cfg!(not(gpu)) {
        project.command(project.binary("demo")).exits(101).says("left: -1");
    }
    step("late", &project.binary("demo"));
}

#[test]
fn a_program_with_kernels_goes_on_without_a_driver() {
    launches_through_the_late_driver(export_for_gpu);
}

#[test]
#[cfg_attr(not(gpu), ignore = "needs a GPU")]
fn on_a_gpu_a_program_launches_through_the_late_driver() {
    launches_through_the_late_driver(passes_on_gpu);
}
