//! Kernels' resource usage, its report and its budgets.

use cuda_build::manifest::BuildRecord;
use cuda_tests::{Cuda, Headers, Limit, Project, Run, Script, Spec};

use super::{ONE, kernel};

/// A function that needs many registers, and shared memory.
const HEAVY: &str = r#"
__device__ __noinline__ float heavy(float* p) {
    __shared__ float tile[512];
    float held[64], sum = 0;
    tile[threadIdx.x] = p[0];
#pragma unroll
    for (int i = 0; i < 64; ++i) held[i] = p[i * 32];
    __syncthreads();
#pragma unroll
    for (int i = 0; i < 64; ++i) sum += held[i] * held[63 - i] * p[i];
    return sum + tile[3];
}
"#;

const CALLERS: &str = r#"
__device__ float heavy(float* p);
namespace math { template <int N> __global__ void caller(float* p) { p[N] = heavy(p); } }
template __global__ void math::caller<2>(float*);
extern "C" __global__ void light(int* p) { *p = 1; }
"#;

/// Each kernel's registers and stack must be in cuobjdump's listing of its architecture.
fn assert_usage_is_cuobjdumps(cuda: &Cuda, build: &BuildRecord) {
    let listing = cuda.tool("cuobjdump").arg("-res-usage").arg(&build.files[0]).ok().stdout;
    assert_eq!(build.kernels.len(), 4, "{:?}", build.report);
    for kernel in &build.kernels {
        let image = listing
            .rsplit("arch = ")
            .find(|image| image.starts_with(&format!("{}\n", kernel.arch)) && image.contains("REG:"));
        let expected = format!("Function {}:\n  REG:{} STACK:{} ", kernel.symbol, kernel.registers, kernel.stack_bytes);
        assert!(image.unwrap().contains(&expected), "{expected} in {listing}");
        let is_heavy = kernel.name == "math::caller<2>";
        assert_eq!(
            (kernel.shared_bytes, kernel.spill_bytes() > 0),
            (if is_heavy { 2048 } else { 0 }, is_heavy),
            "{kernel:?}"
        );
    }
}

#[test]
fn resource_usage_is_final_and_a_callees_spills_show() {
    let spec = Spec::new().archs("80,90").max_registers(32);
    let linked = spec.files(["heavy.cu", "callers.cu"]).rdc(true);
    let mut script = Script::new([
        spec.file("whole.cu").compile("whole"),
        linked.compile("linked"),
        linked.compile_fatbin("fatbin"),
        linked.lto(true).compile("optimised"),
    ])
    .with_headers(Headers::Few);
    script.write("whole.cu", format!("{HEAVY}{CALLERS}")).write("heavy.cu", HEAVY).write("callers.cu", CALLERS);
    for cuda in Cuda::generations() {
        script.cuda = cuda.clone();
        for build in script.builds(&[]) {
            assert_usage_is_cuobjdumps(&cuda, &build);
            let lines: Vec<_> = build.report.iter().filter(|line| line.contains(" registers, ")).collect();
            assert!(
                lines.len() == 2 && lines[0].contains("math::caller<2>") && lines[0].contains("on sm_80 sm_90"),
                "{lines:?}"
            );
        }
    }
}

#[test]
fn a_budget_names_kernel_architecture_usage_and_limit() {
    let mut script = Script::new([]).with_headers(Headers::Few);
    script.write("k.cu", format!("{HEAVY}{CALLERS}"));
    let over = Spec::new().file("k.cu").budget("caller", Limit::SharedBytes(2047));
    for call in [over.compile("k"), over.compile_ptx("k")] {
        script.calls = vec![call];
        let failed = script.invoke().envs(ONE).exits(1);
        failed
            .says("math::caller<2> on sm_80: 2048 bytes of shared memory, and the limit is 2047")
            .never_says("panicked");
    }
    script.calls = vec![Spec::new().file("k.cu").budget("light", Limit::SharedBytes(0)).compile_fatbin("k")];
    script.invoke().envs(ONE).ok().never_says("not checked");
    script.invoke().env("CUDA_ARCHS", "compute_80").ok().says("a budget was not checked");
}

#[test]
fn the_report_has_three_sizes_and_survives_a_fresh_build() {
    let project = Project::new(r#"Build::new().dir("cuda").compile_fatbin("k")"#).with_headers(Headers::None);
    project.write("cuda/k.cu", (0..30).map(|at| kernel(&format!("k{at}"), "1")).collect::<String>());
    for (report, lines) in [("", 20), ("kernels", 31), ("off", 0), ("summary", 20), ("summary", 20)] {
        let ran = project.cargo("build").envs(ONE).env("CUDA_BUILD_REPORT", report).ok();
        assert_eq!(ran.stderr.matches("warning: demo").count(), lines, "{}", ran.stderr);
    }
    project.cargo("build").env("CUDA_BUILD_REPORT", "all").exits(101).says("use one of: off, summary, kernels");
}

#[test]
fn a_link_that_yields_no_kernels_is_an_error() {
    let mut script = Script::new([Spec::new().dir("cuda").rdc(true).flag("-Xnvlink=--kernels-used=none").compile("k")])
        .with_headers(Headers::Few);
    script.write("cuda/k.cu", kernel("k", "1"));
    script.invoke().envs(ONE).exits(1).says("the device link yielded no kernels for sm_80");
    script.calls = vec![Spec::new().dir("cuda").rdc(true).compile_fatbin("k")];
    script.invoke().env("CUDA_ARCHS", "compute_80").exits(1).says("would yield no kernels");
    let linked = script.build(&[("CUDA_ARCHS", "80")]);
    assert!(script.cuda.kernels(&linked.files[0]).contains("k") && linked.archs.to_string() == "80");
}

#[test]
fn cargo_cuda_build_shows_progress_and_the_report_that_cargo_hides() {
    let project = Project::new("").with_headers(Headers::None);
    // A vendored registry, whose packages Cargo treats as it does any other registry's.
    project.package("../vendor/remote", "remote", "", r#"Build::new().dir("cuda").compile_fatbin("k")"#);
    let manifest = "[package]\nname = \"remote\"\nversion = \"0.1.0\"\nedition = \"2021\"\n[build-dependencies]\ncuda-build = \"*\"";
    project
        .write("../vendor/remote/Cargo.toml", manifest)
        .write("../vendor/remote/.cargo-checksum.json", r#"{"files":{}}"#);
    project.write("../vendor/remote/src/lib.rs", "").write("../vendor/remote/cuda/k.cu", kernel("hidden_kernel", "1"));
    let config = format!(
        "[registries.own]\nindex = \"file:///nowhere\"\n[source.own]\nregistry = \"file:///nowhere\"\nreplace-with = \"vendor\"\n\
         [source.vendor]\ndirectory = {:?}\n[patch.crates-io]\ncuda-build.path = {:?}\n",
        project.outside("vendor"),
        cuda_tests::repository().join("cuda-build")
    );
    project.write(".cargo/config.toml", config);
    project.package("", "demo", "[workspace]\n[dependencies]\nremote = { version = \"0.1\", registry = \"own\" }", "");
    project.cargo("clean -p remote").run();

    let ran = project.cargo_cuda("build --archs 80").ok();
    assert!(
        ran.stdout.contains("remote:   hidden_kernel") && ran.stderr.contains("Kernels remote/k 0/1"),
        "{}",
        ran.all()
    );
    project.cargo("build").env("CUDA_ARCHS", "80").ok().never_says("hidden_kernel").never_says("Compiling");
}
