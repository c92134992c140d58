//! The toolkit's libraries, and every kind of Rust output.

use std::path::Path;

use cuda_tests::{
    Cuda, GpuStep, Headers, Project, Ran, Run, Script, Spec, export_for_gpu, local_gpu, passes_on_gpu, require_gpu,
};

use super::{ONE, kernel};

const CALL_MAIN: &str = "extern \"C\" { fn value() -> i32; } fn main() { print!(\"value={}\", unsafe { value() }) }";

fn needed_libraries(project: &Project, program: &Path) -> String {
    project.command("readelf").arg("--dynamic").arg(program).ok().stdout
}

#[test]
fn every_kind_of_output_links_under_both_linkers_with_lto_and_strip() {
    let project = Project::new("").with_headers(Headers::Few);
    let script = r#"Build::new().file("unused.cu").compile("unused");
        Build::new().file("k.cu").rdc(true).compile("k");
        Build::new().file("embedded.cu").compile_fatbin("fatbins")"#;
    project.package("", "demo", "[workspace]\n[lib]\ncrate-type = [\"rlib\", \"cdylib\", \"staticlib\"]", script);
    project.write("unused.cu", kernel("unused", "1")).write("embedded.cu", kernel("embedded", "1"));
    project.write(
        "k.cu",
        format!("#include <string>\n{}extern \"C\" int value() {{ return std::stoi(\"42\"); }}", kernel("linked", "1")),
    );
    project.write(
        "src/lib.rs",
        r#"mod fatbins { include!(concat!(env!("OUT_DIR"), "/fatbins.rs")); }
        extern "C" { fn value() -> i32; }
        #[no_mangle] pub extern "C" fn answer() -> i32 { unsafe { value() + i32::from(fatbins::EMBEDDED.len() < 16) } }
        #[test] fn answers() { assert_eq!(answer(), 42) }"#,
    );
    project.write("src/main.rs", "fn main() { print!(\"value={}\", demo::answer()) }");
    project.write("user.c", "int answer(void); int main(void) { return answer(); }");
    project.cargo("test --lib").envs(ONE).ok().says("1 passed");

    let optimised = ["-Clto=fat", "-Cembed-bitcode=yes", "-Copt-level=2", "-Cstrip=symbols"];
    for flags in [&[][..], &["-Clinker-features=-lld"], &optimised] {
        project.cargo("rustc --lib --crate-type=cdylib --crate-type=staticlib --").args(flags).envs(ONE).ok();
        for library in ["libdemo.so", "libdemo.a"].map(|name| project.binary(name)) {
            let toolkit = project.cuda.root.join("targets/x86_64-linux/lib");
            let mut link = project.command("g++");
            link.args(["-xc", "user.c", "-xnone"])
                .arg(&library)
                .arg("-L")
                .arg(toolkit)
                .args(["-lcudart_static", "-o", "../user"])
                .ok();
            project.command(project.outside("user")).exits(42);
        }
        assert!(
            project
                .cuda
                .kernels(&project.binary("libdemo.so"))
                .is_superset(&["embedded", "linked"].map(String::from).into())
        );
        let flags = flags.iter().filter(|flag| !flag.contains("lto"));
        project.cargo("rustc --bin demo --").args(flags).envs(ONE).ok();
        project.command(project.binary("demo")).ok().says("value=42");
    }
}

#[test]
fn shared_libraries_and_the_driver_link_and_load_on_conda_and_wheels() {
    let mut project = Project::new("").with_headers(Headers::Few);
    project.write("src/main.rs", CALL_MAIN).write(
        "k.cu",
        r#"#include <cuda.h>
        #include <nvrtc.h>
        extern "C" int value() {
        #ifdef DRIVER
            return cuInit(0) + cuMemFree(0);
        #endif
            nvrtcProgram program;
            int version = 0;
            nvrtcCreateProgram(&program, "__global__ void k() {}", "k.cu", 0, nullptr, nullptr);
            return nvrtcCompileProgram(program, 0, nullptr) + cudaRuntimeGetVersion(&version) + version;
        }"#,
    );
    for cuda in [Cuda::conda("13.2", &["nvrtc"]), Cuda::wheels("13.2", &["nvrtc"])] {
        project.cuda = cuda;
        project.script(r#"Build::new().file("k.cu").cudart(Cudart::Shared).link("nvrtc").compile("k")"#);
        project.cargo("run").envs(ONE).ok().says("value=13020");
        assert!(needed_libraries(&project, &project.binary("demo")).contains("[libcudart.so.13]"));

        project.script(r#"Build::new().file("k.cu").define("DRIVER", None).link("cuda").compile("k")"#);
        project.build(&ONE);
        assert!(needed_libraries(&project, &project.binary("demo")).contains("[libcuda.so.1]"));
    }
    project.script(r#"Build::new().file("k.cu").link("cublast").compile("k")"#);
    // The slow tests add libraries to 13.2, and none to this toolkit.
    project.cuda = Cuda::wheels("13.5", &[]);
    project.cargo("build").envs(ONE).exits(101).says("has no library `cublast`").says("it has: cudadevrt cudart");
}

#[test]
fn openmp_runs_host_code_on_threads() {
    let project = Project::new(r#"Build::new().file("k.cu").openmp(true).compile("k")"#).with_headers(Headers::Few);
    let source = "extern \"C\" int value() { int n = 0;\n#pragma omp parallel num_threads(3) reduction(+ : n)\n++n;\nreturn n; }";
    project.write("k.cu", source).write("src/main.rs", CALL_MAIN).cargo("run").envs(ONE).ok().says("value=3");
}

fn link_a_prebuilt_device_library(on_gpu: GpuStep) {
    let project = Project::new(r#"Build::new().file("k.cu").device_library("vendor/libsolver.a").compile("k")"#)
        .with_headers(Headers::Few);
    let host = "extern \"C\" int value() { int *out, got = 0; cudaMalloc(&out, 4); k<<<1, 1>>>(out); cudaMemcpy(&got, out, 4, cudaMemcpyDefault); return got; }";
    project.write("k.cu", format!("__device__ int solve();\n{}{host}", kernel("k", "solve()")));
    project.write(
        "src/main.rs",
        "extern \"C\" { fn value() -> i32; } fn main() { assert_eq!(unsafe { value() }, 0x1235) }",
    );
    for answer in ["0x00001234", "0x00001235"] {
        project.write("vendor/solver.cu", format!("__device__ int solve() {{ return {answer}; }}"));
        let _ = std::fs::remove_file(project.path("vendor/libsolver.a"));
        let flags = "-lib -rdc=true -arch=sm_90 -Xcompiler=-fPIC solver.cu -o libsolver.a";
        project.nvcc().args(flags.split(' ')).current_dir(project.path("vendor")).ok();
        assert!(project.cuda.dump("-sass", &project.build(&[("CUDA_ARCHS", "90")]).files[0]).contains(answer));
    }
    on_gpu("prebuilt-device-library", &project.binary("demo"));
}

#[test]
fn a_prebuilt_device_library_joins_the_link() {
    link_a_prebuilt_device_library(export_for_gpu);
}

#[test]
#[cfg_attr(not(gpu), ignore = "needs a GPU")]
fn on_a_gpu_a_prebuilt_device_library_runs() {
    link_a_prebuilt_device_library(passes_on_gpu);
}

#[test]
fn a_link_with_more_inputs_than_a_command_line_holds_works() {
    let folders = (0..200).map(|at| format!("a rather long name for the folder of headers number {at}"));
    let script =
        Script::new([Spec::new().file("k.cu").includes(folders).rdc(true).compile("k")]).with_headers(Headers::Few);
    script.write("a rather long name for the folder of headers number 199/value.h", "#define VALUE 1");
    script.write("k.cu", format!("#include <value.h>\n{}", kernel("k", "VALUE")));
    assert_eq!(script.build(&[ONE[0], ("CUDA_BUILD_STEPS", "off")]).kernels.len(), 1);
}

#[test]
#[ignore = "slow: installs several gigabytes of libraries"]
fn the_maths_libraries_link_shared_and_static() {
    let mut project = Project::new("");
    project.write("src/main.rs", CALL_MAIN).write(
        "k.cu",
        r#"#include <cublas_v2.h>
        #include <cufft.h>
        #include <curand.h>
        #include <nvrtc.h>
        extern "C" int value() {
            int versions[4] = {}, minor;
            cublasGetProperty(MAJOR_VERSION, versions), cufftGetVersion(versions + 1), curandGetVersion(versions + 2), nvrtcVersion(versions + 3, &minor);
            return (versions[0] > 0) + (versions[1] > 0) + (versions[2] > 0) + (versions[3] > 0);
        }"#,
    );
    let (shared, fixed) =
        (["cublas", "cufft", "curand", "nvrtc"], ["cublas-static", "cufft-static", "curand-static", "nvrtc-static"]);
    for (cuda, parts) in [
        (Cuda::conda("13.2", &shared), shared),
        (Cuda::wheels("13.2", &shared), shared),
        (Cuda::conda("12.8", &fixed), fixed),
    ] {
        project.cuda = cuda;
        let links: String = parts.iter().map(|part| format!(".link({:?})", part.replace('-', "_"))).collect();
        project
            .script(&format!(r#"Build::new().file("k.cu"){links}.compile("k")"#))
            .cargo("run")
            .envs(ONE)
            .ok()
            .says("value=4");
        assert_eq!(needed_libraries(&project, &project.binary("demo")).contains("libcublas"), parts == shared);
    }
    // GNU ld reads each archive once, so only it minds the order of static libraries.
    project.cargo("rustc -- -Clink-arg=-fuse-ld=bfd").envs(ONE).ok();
    project.command(project.binary("demo")).ok().says("value=4");

    if local_gpu().is_none() {
        run_the_example_with_vendor_libraries().says("There is no GPU");
    }
}

fn run_the_example_with_vendor_libraries() -> Ran {
    let mut example = Project::example();
    example.cuda = Cuda::standard_with(&["cublas", "cufft", "curand"]);
    example.cargo("run --features vendor-libs").env("CUDA_ARCHS", "90").run()
}

#[test]
#[ignore = "slow, and needs a GPU: installs several gigabytes of libraries"]
fn on_a_gpu_the_example_uses_the_maths_libraries() {
    require_gpu();
    run_the_example_with_vendor_libraries().says("ok      cuBLAS and NVRTC");
}
