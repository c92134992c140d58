//! `bindings(true)`. rustc compiles the generated modules, and the shipped cubins and plain nvcc are the oracles.

mod calls;
mod copy;
mod families;
mod kernels;
mod layout;
mod sources;
mod values;

use std::process::Command;

use cuda_tests::{
    Cuda, GpuStep, Headers, Project, Ran, Run, Script, Spec, export_for_gpu, local_gpu, passes_on_gpu, repository,
};

use super::{ONE, read};

fn spec() -> Spec {
    Spec::new().dir("cuda").bindings(true)
}

/// A script that builds `source` as the PTX module `k`.
fn small(source: &str) -> Script {
    let script = Script::new([spec().compile_ptx("k")]).with_headers(Headers::None);
    script.write("cuda/k.cu", source);
    script
}

/// rustc on a program that has the module `k` and this body of `main`.
fn rustc(script: &Script, body: &str) -> Command {
    let module = "mod k { include!(concat!(env!(\"OUT_DIR\"), \"/k.rs\")); }";
    script.write("main.rs", format!("#![deny(warnings)]\n{module}\nfn main() {{ {body} }}"));
    let mut rustc = script.command("rustc");
    rustc.env("OUT_DIR", &script.out_dir).args(["--edition=2021", "main.rs"]);
    rustc
}

/// Builds that program with the script's `cfg`s and libraries, and runs it.
fn run(script: &Script, built: &Ran, body: &str) -> Ran {
    let mut rustc = rustc(script, body);
    for (key, flag) in [("rustc-link-search", "-L"), ("rustc-link-lib", "-l"), ("rustc-cfg", "--cfg=")] {
        rustc.args(built.directives(key).iter().map(|value| format!("{flag}{value}")));
    }
    rustc.ok();
    script.command(script.path("main")).ok()
}

fn check(script: &Script, body: &str) -> Command {
    let mut rustc = rustc(script, body);
    rustc.arg("--emit=metadata");
    rustc
}

fn use_the_zoo(cuda: Cuda, host_compiler: &str, on_gpu: GpuStep) {
    let fixtures = repository().join("tests/fixtures/bindings");
    let zoo = Spec::new().file(fixtures.join("zoo.cu")).bindings(true);
    let mut script = Script::new([zoo.compile_fatbin("k"), zoo.define("HOST", None).compile("library")]);
    script.cuda = cuda;
    let arch = local_gpu().map_or("90".to_owned(), |arch| arch.short_name());
    let ran = script.invoke().env("NVCC_CCBIN", host_compiler).env("CUDA_ARCHS", format!("{arch}-real")).ok();
    ran.says("`by_owner` has no binding, because Rust cannot pass `owner` by value").says("`by_gap` has no binding");
    ran.never_says("could not be asked");
    assert!(!read(&script.out_dir.join("library.rs")).contains("fn by_"));

    let mut rustc = script.command("rustc");
    rustc.env("OUT_DIR", &script.out_dir).arg("--edition=2024").arg(fixtures.join("zoo.rs"));
    rustc.args(ran.directives("rustc-link-search").iter().map(|folder| format!("-L{folder}")));
    rustc.args(ran.directives("rustc-link-lib").iter().map(|library| format!("-l{library}"))).ok();
    script.command(script.path("zoo")).arg("host").ok().says("all right");
    on_gpu(&format!("bindings-{}", script.records()[0].toolkit.as_ref().unwrap().version), &script.path("zoo"));
}

#[test]
fn every_kind_of_declaration_is_bound() {
    use_the_zoo(Cuda::standard(), "g++", export_for_gpu);
}

#[test]
#[ignore = "slow: further toolkits"]
fn other_toolkits_and_clang_give_the_same_bindings() {
    use_the_zoo(Cuda::conda("12.9", &[]), cuda_tests::program("clang++").to_str().unwrap(), export_for_gpu);
    use_the_zoo(Cuda::wheels("13.5", &[]), "g++", |_, _| {});
}

#[test]
#[cfg_attr(not(gpu), ignore = "needs a GPU")]
fn on_a_gpu_typed_launches_give_right_results() {
    use_the_zoo(Cuda::standard(), "g++", passes_on_gpu);
}

#[test]
fn a_changed_parameter_is_a_compile_error() {
    let script = small("#include \"k.cuh\"\nextern \"C\" __global__ void k(PARAMETERS) {}");
    let call = "let _ = k::k::Args { data: k::DevicePtr::<f32>::NULL, count: 1i32 };";
    let with = |parameters: &str| {
        script.write("cuda/k.cuh", format!("typedef unsigned long size_t;\n#define PARAMETERS {parameters}\n"));
        script.build(&ONE);
        check(&script, call)
    };
    with("const float* data, int count").ok();
    with("const float* data, size_t count").exits(1).says("expected `usize`, found `i32`");
    with("float* data, int count").exits(1).says("expected `DeviceMutPtr<f32>`, found `DevicePtr<f32>`");
    with("const double* data, int count").exits(1).says("expected `DevicePtr<f64>`");
    with("const float* data, int count, int stride").exits(1).says("missing field `stride`");
}

#[test]
fn bindings_change_no_shipped_code_and_cost_a_warm_build_no_compiler() {
    let source =
        "#ifdef __CUDACC_DEBUG__\n#error\n#endif\nstruct P { int a, b; };\n__global__ void k(P* p) { p->a = 1; }";
    let mut script = Script::new([Spec::new().dir("cuda").compile_fatbin("k")]).with_headers(Headers::None);
    script.write("cuda/k.cu", source);
    let variables = [("CUDA_ARCHS", "80,86"), ("CUDA_BUILD_CACHE", "off")];
    let plain = std::fs::read(&script.build(&variables).files[0]).unwrap();

    script.calls = vec![spec().compile_fatbin("k")];
    let started = |script: &Script| {
        script.clean().invoke_under(&["strace", "-f", "-e", "execve", "-o", "../trace"]).envs([variables[0]]).ok();
        let trace = read(&script.outside("trace"));
        trace.lines().filter(|line| line.split('"').nth(1).is_some_and(|path| path.ends_with("/cicc"))).count()
    };
    // One for each architecture. Both have the same declarations, so there is one probe, and one round of questions.
    assert_eq!(started(&script), 4);
    assert!(std::fs::read(&script.records()[0].files[0]).unwrap() == plain);
    let module = read(&script.out_dir.join("k.rs"));
    assert_eq!(started(&script), 0);
    assert!(!read(&script.outside("trace")).contains("--dryrun"));
    assert_eq!(read(&script.out_dir.join("k.rs")), module);
}

#[test]
fn without_the_feature_the_error_names_it() {
    let project = Project::new(r#"Build::new().dir("cuda").bindings(true).compile_ptx("k")"#);
    project.cargo("build").exits(101).says("add `features = [\"bindings\"]` to cuda-build");
}
