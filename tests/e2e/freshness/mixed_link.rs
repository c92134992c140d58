//! Two crates in one program keep their own functions, kernels and runtime, or the build names them both.

use cuda_tests::{Cuda, GpuStep, Headers, Project, Run, export_for_gpu, passes_on_gpu};

use crate::launcher::package;

const BUILDS: &str = r#"Build::new().file("k.cu").archs("90").compile(env!("CARGO_PKG_NAME"))"#;
const BY_HAND: &str = r#"let name = env!("CARGO_PKG_NAME"); nvcc(&format!("-lib -arch=sm_90 k.cu -o OUT/lib{name}.a"));
    println!("cargo:rustc-link-search={}", std::env::var("OUT_DIR").unwrap());
    for name in [name, "cudart_static", "stdc++"] { println!("cargo:rustc-link-lib={name}") }"#;

/// A program that prints what `left` and `right` give. Each has `source` with its `NAME` and `VALUE`, and calls
/// `function` of it.
fn pair(uses_cuda_build: bool, source: &str, function: &str) -> Project {
    let project = Project::new("").with_headers(Headers::Few);
    project.package("", "demo", "[workspace]\n[dependencies]\nleft.path = \"left\"\nright.path = \"right\"", "");
    for (name, value) in [("left", "1"), ("right", "2")] {
        match uses_cuda_build {
            true => _ = project.package(name, name, "", BUILDS),
            false => package(&project, name, name, "", BY_HAND),
        }
        let function = function.replace("NAME", name);
        project.write(format!("{name}/k.cu"), source.replace("NAME", name).replace("VALUE", value));
        let library =
            format!("extern \"C\" {{ fn {function}() -> i64; }} pub fn get() -> i64 {{ unsafe {{ {function}() }} }}");
        project.write(format!("{name}/src/lib.rs"), library);
    }
    project.write("src/main.rs", r#"fn main() { print!("{} {}", left::get(), right::get()) }"#);
    project
}

const ANSWER: &str = r#"__global__ void k() {}
static __attribute__((noipa)) long inner() { return VALUE; }
extern "C" long answer() { return inner(); }"#;

#[test]
fn one_function_in_two_crates_is_a_finding_unless_it_is_the_same() {
    let project = pair(true, ANSWER, "answer");
    let ran = project.cargo_cuda("run").exits(1);
    ran.says("left and right both define `answer`, `k`,").never_says("1 1");
    project.cargo_cuda("build -p left -p right").ok();
    project.write("right/k.cu", ANSWER.replace("VALUE", "1")).cargo_cuda("run").ok().says("1 1");
}

/// The kernel's address is what a launch finds its code by.
const TEMPLATE: &str = r#"template <class T> __global__ void fill(T* out) { *out = VALUE; }
template <class T> __attribute__((noinline)) T launch() {
    T *out, got = -1;
    cudaMalloc(&out, sizeof got);
    fill<T><<<1, 1>>>(out);
    cudaMemcpy(&got, out, sizeof got, cudaMemcpyDeviceToHost);
    return got;
}
extern "C" long NAME_result() { return launch<long>(); }
extern "C" long NAME_kernel() { return (long)&fill<long>; }
extern "C" long NAME_launcher() { return (long)&launch<long>; }

template <class T> __attribute__((noipa)) long remembered(T* out) {
    static long kernel = (long)&fill<T> + (long)out;
    if (out) fill<T><<<1, 1>>>(out);
    return kernel;
}
struct Base { virtual long kernel() = 0; };
template <class T> struct Launcher : Base {
    long first;
    __attribute__((noipa)) Launcher() : first((long)&fill<T>) {}
    long kernel() override { return (long)&fill<T>; }
};
static __attribute__((noipa)) long ask(Base* base) { return base->kernel(); }
extern "C" bool NAME_agrees() {
    Launcher<long> own;
    return own.first == NAME_kernel() && ask(&own) == NAME_kernel() && remembered<long>(nullptr) == NAME_kernel();
}
"#;

fn keep_templates_apart(on_gpu: GpuStep) {
    let mut project = pair(true, TEMPLATE, "NAME_result");
    let main = r#"extern "C" { fn left_kernel() -> i64; fn right_kernel() -> i64; fn left_launcher() -> i64; fn right_launcher() -> i64; }
        extern "C" { fn left_agrees() -> bool; fn right_agrees() -> bool; }
        fn main() {
            unsafe { assert!(left_agrees() && right_agrees()) };
            unsafe { assert!(left_kernel() != right_kernel() && left_launcher() != right_launcher()) };
            assert!(std::env::args().len() > 1 || [left::get(), right::get()] == [1, 2]);
        }"#;
    for (version, cuda) in [(12, Cuda::conda("12.9", &[])), (13, Cuda::standard())] {
        project.cuda = cuda;
        project.write("src/main.rs", main).cargo("run -- without-a-launch").ok();
        on_gpu(&format!("templates-{version}"), &project.binary("demo"));
        project.cargo_cuda("build --verify").ok().says("2 files the same");
    }
}

#[test]
fn template_kernels_of_one_name_stay_apart_under_plain_cargo() {
    keep_templates_apart(export_for_gpu);
}

#[test]
#[cfg_attr(not(gpu), ignore = "needs a GPU")]
fn on_a_gpu_each_crate_launches_its_own_template_kernel() {
    keep_templates_apart(passes_on_gpu);
}

#[test]
fn template_kernels_that_would_merge_behind_the_launcher_are_a_finding() {
    let mut project = pair(false, TEMPLATE, "NAME_kernel");
    project.cuda = Cuda::conda("12.9", &[]);
    project.cargo_cuda("build").exits(1).says("both define `fill<long>`").says("left").says("right");
}

const VERSION: &str =
    "__global__ void NAME_kernel() {}\nextern \"C\" long NAME() { int v; cudaRuntimeGetVersion(&v); return v; }";

/// Gives the program a script of its own, which comes first in the link and names the libraries of CUDA 12.9.
fn add_older_runtime(project: &Project, library: &str) {
    let older =
        std::fs::read_dir(Cuda::conda("12.9", &[]).root.join("targets")).unwrap().next().unwrap().unwrap().path();
    let link = if library.is_empty() { String::new() } else { format!("cargo:rustc-link-lib={library}") };
    project.write(
        "build.rs",
        format!(r#"fn main() {{ println!("cargo:rustc-link-search={}/lib\n{link}") }}"#, older.display()),
    );
}

#[test]
fn another_releases_runtime_is_not_linked_under_plain_cargo() {
    let project = pair(true, VERSION, "NAME");
    for library in ["", "cudart"] {
        add_older_runtime(&project, library);
        assert_eq!(project.cargo("run").ok().stdout, "13020 13020", "{library}");
        project.cargo_cuda("run").ok().says("13020 13020");
    }
    add_older_runtime(&project, "cudart_static");
    project.cargo("run").exits(101);
    project.cargo_cuda("run").exits(1).says("is compiled with CUDA 13.2, and demo links another runtime");
}

#[test]
fn another_releases_runtime_behind_the_launcher_is_a_finding() {
    let project = pair(false, VERSION, "NAME");
    project.cargo_cuda("run").ok().says("13020 13020");
    add_older_runtime(&project, "");
    project.cargo_cuda("run").exits(1).says("is compiled with CUDA 13.2, and demo links another runtime");
}
