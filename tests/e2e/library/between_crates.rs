//! Headers and device code that pass from crate to crate.

use cuda_tests::{GpuStep, Headers, Project, Run, export_for_gpu, passes_on_gpu};

use super::{ONE, kernel};

const HEADER: &str = r#"#pragma once
#include <string>
#define BASE_STEP 1
extern __device__ int calls;
__device__ int base(int x);
// Launches a kernel of one thread, and returns what it stored.
template <typename Kernel> int result_of(Kernel kernel) {
    int *out, got = -1;
    cudaMalloc(&out, sizeof got);
    kernel<<<1, 1>>>(out);
    if (cudaGetLastError() == cudaSuccess) cudaMemcpy(&got, out, sizeof got, cudaMemcpyDeviceToHost);
    return std::stoi(std::to_string(got));
}
"#;

const BASE: &str = r#"#include "base.cuh"
__device__ int calls;
__device__ int base(int x) { ++calls; return x + BASE_STEP; }
__global__ void count_calls(int* out) { *out = calls; }
struct Greeter { Greeter() : text("inline constructors are in COMDAT groups") {} virtual ~Greeter() {} std::string text; } greeter;
extern "C" int base_calls() { return result_of(count_calls); }
"#;

/// Calls `base` from a child kernel, so that each side of the diamond needs the device runtime too.
const SIDE: &str = r#"#include "base.cuh"
__device__ int SIDE(int x) { return base(x) * FACTOR; }
__global__ void SIDE_child(int* out) { *out = SIDE(1); *out += 1000 * calls; }
__global__ void SIDE_parent(int* out) { SIDE_child<<<1, 1>>>(out); }
extern "C" int SIDE_result() { return result_of(SIDE_parent); }
"#;

const TOP: &str = r#"#include "base.cuh"
__device__ int left(int x), right(int x);
__global__ void top(int* out) { *out = left(2) + right(3) + base(BASE_STEP); *out += 1000 * calls; }
extern "C" int top_result() { return result_of(top); }
"#;

const MAIN: &str = r#"extern crate left; extern crate right;
extern "C" { fn base_calls() -> i32; fn left_result() -> i32; fn right_result() -> i32; fn top_result() -> i32; }
fn main() {
    // The thousands count the calls of `base`: each library has its own copy of that variable.
    assert_eq!(unsafe { [left_result(), right_result(), top_result(), base_calls()] }, [1020, 1200, 3432, 0]);
}"#;

/// demo imports left and right, which both import base. Each arm of the diamond is a chain.
fn diamond(options: &str) -> Project {
    let project = Project::new("");
    let script = |calls: &str| format!(r#"Build::new().dir("cuda"){options}{calls}.compile(env!("CARGO_PKG_NAME"))"#);
    let manifest = "[workspace]\n[dependencies]\nleft.path = \"left\"\nright.path = \"right\"";
    project.package("", "demo", manifest, &script(r#".import("left-side").import("right-side").rdc(true)"#));
    project.write("cuda/top.cu", TOP).write("src/main.rs", MAIN);
    project.package(
        "base",
        "base",
        "links = \"base\"",
        &script(r#".export_include("include").export_device_code(true)"#),
    );
    project.write("base/include/base.cuh", HEADER).write("base/cuda/base.cu", BASE).write("base/src/lib.rs", "");
    for (side, factor) in [("left", "10"), ("right", "100")] {
        let manifest = format!("links = \"{side}-side\"\n[dependencies]\nbase.path = \"../base\"");
        project.package(side, side, &manifest, &script(r#".import("base").export_device_code(true)"#));
        project.write(format!("{side}/cuda/side.cu"), SIDE.replace("SIDE", side).replace("FACTOR", factor));
        project.write(format!("{side}/src/lib.rs"), "extern crate base;");
    }
    project
}

fn link_and_edit_a_diamond(on_gpu: GpuStep) {
    let project = diamond("");
    let variables = [("CUDA_ARCHS", "90")];
    let builds = project.builds(&variables);
    let names = |name: &str| -> Vec<String> {
        builds
            .iter()
            .find(|build| build.name == name)
            .unwrap()
            .kernels
            .iter()
            .map(|kernel| kernel.name.clone())
            .collect()
    };
    assert_eq!([names("left"), names("demo")].concat(), ["left_child", "left_parent", "top"]);
    on_gpu("diamond", &project.binary("demo"));

    // Every object of every library must register with its own link, or that library's kernels never load.
    let symbols = project.command("nm").arg(project.binary("demo")).ok().stdout;
    let registrations = |module: &str| {
        symbols.lines().filter(|line| line.contains(" __cudaRegisterLinkedBinary_") && line.contains(module)).count()
    };
    assert_eq!(["base_cu", "side_cu", "cuda_device_runtime"].map(registrations), [4, 4, 3]);

    project.cargo("rustc --bin demo -- -Clinker-features=-lld").envs(variables).ok();
    on_gpu("diamond-gnu-ld", &project.binary("demo"));
    project.write("base/include/base.cuh", HEADER.replace("BASE_STEP 1", "BASE_STEP 2"));
    project.cargo_cuda("build -v").envs(variables).ok().says("cuda/top.cu: base/include/base.cuh changed");
}

#[test]
fn a_diamond_of_rdc_crates_links_and_follows_edits() {
    link_and_edit_a_diamond(export_for_gpu);
}

#[test]
#[cfg_attr(not(gpu), ignore = "needs a GPU")]
fn on_a_gpu_a_diamond_of_rdc_crates_computes_the_right_answers() {
    link_and_edit_a_diamond(passes_on_gpu);
}

fn optimise_a_diamond(on_gpu: GpuStep) {
    let project = diamond(".lto(true)");
    let builds = project.builds(&[("CUDA_ARCHS", "90")]);
    let top = builds.iter().find(|build| build.name == "demo").unwrap();
    assert!(top.kernels.len() == 1 && top.kernels[0].spill_store_bytes == Some(0), "{:?}", top.kernels);
    on_gpu("diamond-lto", &project.binary("demo"));
}

#[test]
fn a_diamond_is_optimised_across_crates() {
    optimise_a_diamond(export_for_gpu);
}

#[test]
#[cfg_attr(not(gpu), ignore = "needs a GPU")]
fn on_a_gpu_an_optimised_diamond_computes_the_right_answers() {
    optimise_a_diamond(passes_on_gpu);
}

#[test]
fn differing_lists_and_a_missing_links_key_are_explained() {
    let project = Project::new("").with_headers(Headers::Few);
    let importer = r#"Build::new().dir("cuda").archs("90").rdc(true).import("base").compile("demo")"#;
    let exporter = r#"Build::new().dir("cuda").archs("80").export_device_code(true).compile("base")"#;
    project
        .package("", "demo", "[workspace]\n[dependencies]\nbase.path = \"base\"", importer)
        .write("cuda/k.cu", kernel("k", "1"));
    project
        .package("base", "base", "", exporter)
        .write("base/cuda/k.cu", "__device__ int f() { return 1; }")
        .write("base/src/lib.rs", "");
    project.cargo("build").exits(101).says("add `links = \"base\"`");
    project.package("base", "base", "links = \"other\"", exporter);
    project.cargo("build").exits(101).says("no dependency exports anything under that name").says("these do: other");
    project.package("base", "base", "links = \"base\"", exporter);
    project
        .cargo("build")
        .exits(101)
        .says("this build: 90+PTX (from build.rs)")
        .says("base/base: 80+PTX (from build.rs)");
    project.cargo("build").envs(ONE).ok();
}

#[test]
fn headers_come_from_a_crate_of_headers_and_from_one_that_only_follows_the_convention() {
    let project = Project::new("").with_headers(Headers::None);
    let manifest = "[workspace]\n[dependencies]\nheaders.path = \"headers\"\nforeign.path = \"foreign\"";
    project.package(
        "",
        "demo",
        manifest,
        r#"Build::new().dir("cuda").import("headers").import("foreign").compile_ptx("k")"#,
    );
    project.package(
        "headers",
        "headers",
        "links = \"headers\"",
        r#"Build::new().export_include("include").compile("headers")"#,
    );
    project.package(
        "foreign",
        "foreign",
        "links = \"foreign\"",
        r#"println!("cargo:include={}/include", env!("CARGO_MANIFEST_DIR"))"#,
    );
    for (name, value) in [("headers", 1000), ("foreign", 234)] {
        project
            .write(format!("{name}/include/{name}.h"), format!("#define {name} {value}"))
            .write(format!("{name}/src/lib.rs"), "");
    }
    project.write(
        "cuda/k.cu",
        format!("#include <headers.h>\n#include <foreign.h>\n{}", kernel("k", "headers + foreign")),
    );
    let builds = project.builds(&ONE);
    assert!(super::read(&builds.iter().find(|build| build.name == "k").unwrap().files[0]).contains(", 1234;"));
}
