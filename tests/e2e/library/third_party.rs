//! Other projects' kernels. Their sources are fetched when the test runs.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use cuda_tests::third_party::{boojum, candle};
use cuda_tests::{Project, Run, Script, Spec, ptx_entries};

use super::read;

/// The flags that both projects use.
fn spec() -> Spec {
    Spec::new().std("c++17").flag("--expt-relaxed-constexpr")
}

#[test]
fn candles_first_kernels_build() {
    let source = candle().join("src");
    let script = Script::new([
        spec().file(source.join("affine.cu")).compile_ptx("ptx"),
        spec().file(source.join("sort.cu")).compile_fatbin("sort"),
    ]);
    let [ptx, fatbin] = &script.builds(&[("CUDA_ARCHS", "80")])[..] else { panic!("two builds") };
    assert!(ptx_entries(&read(&ptx.files[0])).contains("affine_bf16"));
    let symbols: BTreeSet<String> = fatbin.kernels.iter().map(|kernel| kernel.symbol.clone()).collect();
    assert!(symbols.contains("asort_asc_f32") && symbols == script.cuda.kernels(&fatbin.files[0]), "{symbols:?}");
}

#[test]
#[ignore = "slow: large kernels"]
fn candles_kernels_build_as_ptx_and_as_a_library() {
    let source = candle().join("src");
    let script = Script::new([
        spec().dir(&source).exclude("moe").exclude("mmq_gguf").exclude("mmvq_gguf.cu").compile_ptx("ptx"),
        spec().file(source.join("moe/moe_gguf.cu")).compile("moe"),
    ]);
    let [ptx, library] = &script.builds(&[("CUDA_ARCHS", "80")])[..] else { panic!("two builds") };
    assert_eq!(ptx.files.len(), 11);
    assert!(ptx_entries(&read(&ptx.files[0])).contains("affine_bf16"));
    let symbols: BTreeSet<String> = library.kernels.iter().map(|kernel| kernel.symbol.clone()).collect();
    assert_eq!(symbols, script.cuda.kernels(&library.files[0]));
    assert!(
        library.report.iter().any(|line| line.contains(" moe_gemm_gguf_kernel<256, 32, block_q4_K, 2, ")),
        "{:?}",
        library.report
    );
}

#[test]
#[ignore = "slow: large kernels"]
fn boojums_ntt_builds_with_rdc() {
    let native = boojum().join("native");
    let script =
        Script::new([spec().files(["context.cu", "ntt.cu"].map(|name| native.join(name))).rdc(true).compile("ntt")]);
    let build = script.build(&[("CUDA_ARCHS", "80-real")]);
    let symbols: BTreeSet<String> = build.kernels.iter().map(|kernel| kernel.symbol.clone()).collect();
    assert!(symbols.len() > 5 && symbols == script.cuda.kernels(&build.files[0]), "{symbols:?}");
}

/// A copy of `source` whose build script is `script` from docs/migrating.md, and whose other dependencies are gone.
fn migrated(source: &Path, name: &str) -> Project {
    let manual = read(&cuda_tests::repository().join("docs/migrating.md"));
    let script = manual.split("```rust\n").find(|block| block.starts_with(&format!("// build.rs of {name}"))).unwrap();
    let script = script.split("```").next().unwrap();
    assert!(script.lines().count() < 30);
    let project = Project::new("");
    for folder in ["src", "native"].map(|folder| source.join(folder)).iter().filter(|folder| folder.exists()) {
        project.command("cp").arg("-r").arg(folder).arg(".").ok();
    }
    project.write("build.rs", script);
    project
}

fn plain_nvcc(project: &Project, flags: &str, inputs: &[PathBuf], output: &str) -> PathBuf {
    let output = project.outside(output);
    let shared = "-std=c++17 --expt-relaxed-constexpr -O3 -gencode=arch=compute_80,code=sm_80";
    project.cuda.tool("nvcc").args(shared.split(' ').chain(flags.split(' '))).args(inputs).arg("-o").arg(&output).ok();
    output
}

/// `assert` puts its file's path in the code.
const AS_THEY_DO: [(&str, &str); 3] =
    [("CUDA_ARCHS", "80-real"), ("CUDA_BUILD_DEBUG", "none"), ("CUDA_BUILD_PATHS", "absolute")];

#[test]
#[ignore = "slow: all of candle-kernels, twice"]
fn candle_migrates() {
    let project = migrated(&candle(), "candle-kernels");
    project.write("src/main.rs", "fn main() { assert!(demo::AFFINE.ptx().contains(\"affine_f32\")) }");
    let [ptx, library] = &project.builds(&AS_THEY_DO)[..] else { panic!("two builds") };
    project.command(project.binary("demo")).ok();
    assert_eq!((ptx.sources.len(), library.sources.len()), (11, 15));
    for (source, ours) in ptx.sources.iter().zip(&ptx.files) {
        let plain = read(&plain_nvcc(
            &project,
            "-ptx --default-stream per-thread",
            std::slice::from_ref(&source.path),
            "plain.ptx",
        ));
        assert!(read(ours) == plain, "{}", source.path.display());
    }
    let sources: Vec<PathBuf> = library.sources.iter().map(|source| source.path.clone()).collect();
    let plain = plain_nvcc(&project, "-lib -t2 --default-stream per-thread -Xcompiler -fPIC", &sources, "plain.a");
    assert!(project.cuda.machine_code(&library.files[0]) == project.cuda.machine_code(&plain));
    println!("candle: {} kernels in the library", library.kernels.len());
}

#[test]
#[ignore = "slow: boojum-cuda's CUDA part, twice"]
fn boojum_migrates() {
    let project = migrated(&boojum(), "boojum-cuda");
    // Its Rust part needs a nightly compiler.
    std::fs::remove_file(project.path("src/lib.rs")).unwrap();
    let build = project.build(&AS_THEY_DO);
    let sources: Vec<PathBuf> =
        build.sources.iter().filter(|source| source.archs.is_some()).map(|source| source.path.clone()).collect();
    let objects = plain_nvcc(&project, "-lib -t2 -rdc=true -DNDEBUG -Xcompiler -fPIC", &sources, "plain.a");
    // CUB's own kernels have private names, which hold a hash of how they were compiled.
    let names = |symbols: BTreeSet<String>| {
        BTreeSet::from_iter(symbols.iter().map(|symbol| cuda_build_formats::names::signature(symbol)))
    };
    assert_eq!(
        names(build.kernels.iter().map(|kernel| kernel.symbol.clone()).collect()),
        names(project.cuda.kernels(&objects))
    );
    let (ours, plain) = (project.cuda.machine_code(&build.files[0]), project.cuda.machine_code(&objects));
    let code = |function: &String| function.split_once('\n').unwrap().1.to_owned();
    assert!(BTreeSet::from_iter(plain.iter().map(code)).is_subset(&ours.iter().map(code).collect()));
    println!("boojum: {} sources, {} kernels", sources.len(), build.kernels.len());
}
