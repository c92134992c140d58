//! Code that has only moved is not compiled again, and gives what compiling it would.

use cuda_build::manifest::BuildRecord;
use cuda_tests::{Cuda, Headers, Script, Spec, ran, third_party};

use super::differential::{assert_same_as_plain_nvcc, corpus};
use super::{ONE, Seeded, read};

const ABSOLUTE: [(&str, &str); 1] = [("CUDA_BUILD_PATHS", "absolute")];

const HEADER: &str = "// Inlined, and called.
__device__ inline int twice(int x) {
    if (x > 9) return x * x;
    return x + x;
}
__device__ __noinline__ int apart(int* p) {
    return *p * p[1];
}
";

const SOURCE: &str = "#include \"h.cuh\"
namespace { __device__ int count; }
static __global__ void hidden(int* p) {
    *p = count++;
}
extern \"C\" __global__ void k(int* p, int n) {
    for (int i = 0; i < n; i++)
        p[i] += twice(p[n + i]);
    p[9] = apart(p);
}
";

/// The header, from about this line on. Lines that it shares with the source can keep ptxas's result from being used.
fn header_at(line: usize) -> String {
    "\n".repeat(line) + &HEADER.replace("__noinline__", "__attribute__((noinline))")
}

/// `text` with up to `most` comments after some of its lines.
fn spread(text: &str, numbers: &mut Seeded, most: usize) -> String {
    let line = |line: &str| {
        let count = if line.ends_with('\\') || numbers.below(3) > 0 { 0 } else { numbers.below(most + 1) };
        format!("{line}\n{}", "// moved\n".repeat(count))
    };
    text.lines().map(line).collect()
}

fn outputs(builds: &[BuildRecord]) -> Vec<Vec<u8>> {
    let sources = builds.iter().flat_map(|build| &build.sources);
    sources.map(|source| std::fs::read(&source.call.as_ref().unwrap().output).unwrap()).collect()
}

/// Builds, and then again with no cache and nothing in place. Returns the first.
#[track_caller]
fn build_as_if_cold(script: &Script) -> Vec<BuildRecord> {
    let builds = script.builds(&[]);
    let warm = outputs(&builds);
    let cold = script.clean().builds(&[("CUDA_BUILD_CACHE", "off")]);
    assert!(warm == outputs(&cold), "the cache gave other bytes");
    assert_eq!(builds[0].report, cold[0].report);
    builds
}

#[test]
fn moved_code_equals_nvccs_with_no_optimiser_run() {
    for cuda in Cuda::generations().into_iter().chain([Cuda::wheels("13.0", &[])]) {
        let spec = Spec::new().file("k.cu").archs("80-real,120");
        let mut script = Script::new([spec.compile_fatbin("k")]).with_headers(Headers::None);
        script.cuda = cuda;
        script
            .write("h.cuh", header_at(400).replace("__attribute__((noinline))", "inline"))
            .write("k.cu", SOURCE)
            .build(&ABSOLUTE);
        // Small and large steps are written in different ways, and the sections behind a longer table move.
        script.write("k.cu", SOURCE.replace("{\n", &format!("{{{}", "\n".repeat(70))));
        script.write("h.cuh", read(&script.path("h.cuh")).replace(";\n", ";\n\n"));
        let build = script.build(&ABSOLUTE);
        assert_eq!((ran(&build, "cicc"), ran(&build, "ptxas")), (vec![], vec![]));
        assert_same_as_plain_nvcc(&script, &build, &[]);
    }
}

#[test]
fn a_moved_library_has_new_stubs_and_warnings() {
    let spec = Spec::new().file("k.cu").archs("90");
    let script = Script::new([spec.compile("k"), spec.rdc(true).compile("rdc")]).with_headers(Headers::Few);
    let source = SOURCE.replace("p[9] =", "int unused; p[9] =");
    script.write("h.cuh", header_at(400)).write("k.cu", &source).builds(&[]);
    script.write("k.cu", source.replace("{\n", "{\n\n\n"));
    let builds = build_as_if_cold(&script);
    assert_eq!(["cicc", "front-end", "ptxas"].map(|tool| ran(&builds[0], tool)), [vec![], vec![90], vec![]]);
    assert!(builds[0].report.concat().contains("k.cu:13: "), "{:?}", builds[0].report);
    assert_eq!(["cicc", "ptxas"].map(|tool| ran(&builds[1], tool)), [vec![], vec![90]]);
}

#[test]
fn code_that_knows_its_position_is_compiled_again() {
    let script = Script::new([Spec::new().file("k.cu").compile_ptx("k")]).with_headers(Headers::None);
    for (value, moved, wanted) in [
        ("__LINE__", "\n\n__LINE__", ", 3;"),
        ("__builtin_LINE()", "\n\n__builtin_LINE()", ", 3;"),
        ("\nsizeof(R\"(\n)\")", "\nsizeof(R\"(\n\n\n)\")", ", 4;"),
    ] {
        script.write("k.cu", super::kernel("k", &format!("\n{value}"))).build(&ONE);
        let build = script.write("k.cu", super::kernel("k", moved)).build(&ONE);
        assert!(read(&build.files[0]).contains(wanted), "{value}");
    }
}

/// ptxas files the rows of this `apart` under the kernel's file, whose lines 3 and 4 stay where they are.
#[test]
fn rows_that_ptxas_gives_the_wrong_file_do_not_move_with_that_file() {
    let script =
        Script::new([Spec::new().file("k.cu").archs("90-real").compile_fatbin("k")]).with_headers(Headers::None);
    let header = header_at(0).replace("*p * p[1]", "twice(*p) + p[1]");
    script.write("h.cuh", &header).write("k.cu", SOURCE).build(&[]);
    script.write("h.cuh", header.replace("    if", "\n    if")).write("k.cu", SOURCE.replace("extern", "\nextern"));
    assert_eq!(ran(&build_as_if_cold(&script)[0], "cicc"), Vec::<u32>::new());
}

/// Short files make lines of different files coincide, which changes the rows that ptxas writes.
/// Returns how many builds needed no cicc, and how many no ptxas.
fn walk(script: &Script, files: &[(&str, String)], steps: usize, most: usize) -> [usize; 2] {
    let (mut numbers, mut reused) = (Seeded(5), [0; 2]);
    for _ in 0..steps {
        for (name, text) in files {
            script.write(name, spread(text, &mut numbers, most));
        }
        let builds = build_as_if_cold(script);
        for (count, tool) in reused.iter_mut().zip(["cicc", "ptxas"]) {
            *count += usize::from(builds.iter().all(|build| ran(build, tool).is_empty()));
        }
    }
    println!("of {steps} builds, {reused:?} needed no cicc and no ptxas");
    reused
}

fn walk_small_files(cuda: Cuda, archs: &str, steps: usize) {
    let mut script =
        Script::new([Spec::new().file("k.cu").archs(archs).compile_fatbin("k")]).with_headers(Headers::None);
    script.cuda = cuda;
    let [_, without_ptxas] = walk(&script, &[("h.cuh", header_at(7)), ("k.cu", SOURCE.into())], steps, 3);
    assert!(without_ptxas > 0);
}

#[test]
fn any_move_gives_the_bytes_of_a_cold_build() {
    walk_small_files(Cuda::standard(), "100-real", 12);
}

#[test]
#[ignore = "slow: many more moves, on every release, and on real kernels"]
fn any_move_gives_the_bytes_of_a_cold_build_on_real_kernels() {
    let candle = third_party::candle().join("src");
    for cuda in Cuda::generations() {
        walk_small_files(cuda.clone(), "80-real,100-real", 40);
        let spec = Spec::new().file("zoo.cu").file("sort.cu").std("c++17").archs("86-real,120-real");
        let mut script = Script::new([spec.compile_fatbin("k")]);
        script.cuda = cuda;
        let mut files = vec![("zoo.cu", read(&corpus("zoo.cu")))];
        files.extend(["sort.cu", "cuda_utils.cuh", "compatibility.cuh"].map(|name| (name, read(&candle.join(name)))));
        // Moves all over a real file change what ptxas writes, so that is reused only after a move of the whole.
        assert_eq!(walk(&script, &files, 3, 12)[0], 2);
        for (name, _) in &files {
            script.write(name, format!("// moved\n{}", read(&script.path(name))));
        }
        let build = build_as_if_cold(&script).remove(0);
        assert!(ran(&build, "cicc").is_empty() && ran(&build, "ptxas").len() < 4, "{:?}", ran(&build, "ptxas"));
    }
}
