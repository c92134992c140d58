//! Threads inside a step, the order of steps, and memory.

use std::fs;
use std::path::PathBuf;

use cuda_build::manifest::{BuildRecord, StepRecord};
use cuda_tests::{Cuda, Headers, Run, Script, Spec, ran};

use super::{ONE, kernel, read};

const THREADS: &str = "CUDA_BUILD_PTXAS_THREADS";

/// A kernel that is slow to compile for its size. Each step of `depth` doubles its PTX.
fn unrolled(name: &str, depth: u32) -> String {
    format!(
        "template <int N> __device__ int {name}_of(int x) {{\n\
         if constexpr (N) return {name}_of<N - 1>(x) * {name}_of<N - 1>(x + N); else return x; }}\n{}",
        kernel(name, &format!("{name}_of<{depth}>(*out)"))
    )
}

fn steps<'a>(build: &'a BuildRecord, tool: &'a str) -> impl Iterator<Item = &'a StepRecord> {
    build.sources.iter().flat_map(|source| &source.steps).filter(move |step| step.tool == tool)
}

/// A script whose PTX is large enough for threads. A table makes it so, at no cost in time.
fn with_large_ptx(cuda: Cuda, source: &str) -> Script {
    let calls = [Spec::new().file("k.cu").archs("80-real,120-real").compile_fatbin("k")];
    // Enough jobs for both runs of ptxas to have as many threads as one may.
    let mut script = Script::new(calls).with_jobs(32).with_headers(Headers::None);
    script.cuda = cuda;
    script.write("k.cu", format!("{source}\n__device__ char padding[] = {{{}}};\n", "111,".repeat(25_000)));
    script
}

/// Builds, and counts the runs of ptxas that had threads.
fn runs_on_threads(script: &Script, setting: &str) -> usize {
    let strace = ["strace", "-f", "--seccomp-bpf", "-e", "trace=execve", "-o", "../trace"];
    let mut build = script.invoke_under(&strace);
    // A step waits only briefly for a jobserver's tokens, so with one the count would depend on the load.
    build.env_remove("CARGO_MAKEFLAGS").env(THREADS, setting).env("CUDA_BUILD_PATHS", "absolute").ok();
    let trace = read(&script.outside("trace"));
    trace.lines().filter(|line| line.contains("--split-compile") && !line.contains("ENOENT")).count()
}

/// The last build's output, and plain nvcc's with `more` arguments.
fn ours_and_plain(script: &Script, more: &[&str]) -> (PathBuf, PathBuf) {
    let (call, plain) = (script.records().remove(0).sources.remove(0).call.unwrap(), script.outside("plain.fatbin"));
    script.nvcc().current_dir(&call.folder).args(&call.arguments).args(more).arg("-o").arg(&plain).ok();
    (call.output, plain)
}

#[test]
fn ptxas_gets_the_idle_tokens_only_if_asked() {
    // A division calls a function of ptxas's own.
    let source = "template <int N> __global__ void k(float* out) { *out = out[N] / out[1]; }\n\
                  template __global__ void k<2>(float*); template __global__ void k<3>(float*);";
    for cuda in Cuda::generations() {
        let script = with_large_ptx(cuda, source);
        assert_eq!(runs_on_threads(&script, "on"), 2);
        let (ours, plain) = ours_and_plain(&script, &[]);
        assert!(script.cuda.machine_code(&ours) == script.cuda.machine_code(&plain), "{:?}", script.cuda);

        // The cache now holds what the threads made, and must not serve it.
        assert_eq!((runs_on_threads(&script, ""), ran(&script.records()[0], "ptxas")), (0, vec![80, 120]));
        assert!(fs::read(&ours).unwrap() == fs::read(&plain).unwrap(), "{:?}", script.cuda);
        script.invoke().env(THREADS, "4").exits(1).says("give `on` or `off`");
    }
}

#[test]
fn ptxas_gets_no_threads_where_they_would_change_the_machine_code() {
    let source = "template <int N> __device__ __attribute__((noinline)) float f(float* p, int n) {
            float a[N] = {};
            for (int r = 0; r < n; r++) for (int i = 0; i < N; i++) a[i] = a[i] * p[r] + i;
            for (int i = 1; i < N; i++) a[0] += a[i];
            return a[0];
        }
        __device__ float (*table[])(float*, int) = {f<4>, f<16>};
        __global__ void one(float* p, int n) { *p = f<4>(p, n); }
        __global__ void two(float* p, int n) { *p = f<16>(p, n) + f<7>(p, n); }";
    let script = with_large_ptx(Cuda::standard(), source);
    assert_eq!(runs_on_threads(&script, "on"), 0);
    let (ours, plain) = ours_and_plain(&script, &[]);
    assert!(fs::read(&ours).unwrap() == fs::read(&plain).unwrap());

    let (_, on_threads) = ours_and_plain(&script, &["-Xptxas=--split-compile=4"]);
    assert!(script.cuda.machine_code(&ours) != script.cuda.machine_code(&on_threads), "the source shows nothing");
}

#[test]
fn the_source_that_took_longest_last_time_goes_first() {
    let script = Script::new([Spec::new().dir("cuda").compile_ptx("k")]).with_jobs(1).with_headers(Headers::None);
    let first_compiled = |value: &str| {
        let filler: String = (0..400).map(|at| format!("typedef int unused_{at};\n")).collect();
        script.write("cuda/large.cu", filler + &kernel("large", value));
        script.write("cuda/slow.cu", unrolled("slow", 11) + &kernel("other", value));
        let build = script.build(&ONE);
        let starts: Vec<_> = steps(&build, "cicc").map(|step| step.started_ms.unwrap()).collect();
        assert!(steps(&build, "cicc").all(|step| step.peak_bytes > Some(10 << 20) && step.cpu_ms.is_some()));
        if starts[0] < starts[1] { "large" } else { "slow" }
    };
    assert_eq!([first_compiled("1"), first_compiled("2")], ["large", "slow"]);
}

/// A control group below this process's own, with a limit on memory.
struct MemoryLimit(PathBuf);

impl MemoryLimit {
    fn new(bytes: u64) -> Self {
        let groups = read("/proc/self/cgroup".as_ref());
        let own = |start: &str| groups.lines().find_map(|line| line.split_once(':')?.1.strip_prefix(start));
        let (parent, file) = match own("memory:") {
            Some(group) => (format!("/sys/fs/cgroup/memory{group}"), "memory.limit_in_bytes"),
            None => (format!("/sys/fs/cgroup{}", own(":").unwrap()), "memory.max"),
        };
        let group = Self(PathBuf::from(parent).join(format!("cuda-test-{}", std::process::id())));
        fs::create_dir(&group.0).expect("this test needs the right to make a control group");
        fs::write(group.0.join(file), bytes.to_string()).expect("this test needs the memory controller");
        group
    }
}

impl Drop for MemoryLimit {
    fn drop(&mut self) {
        let _ = fs::remove_dir(&self.0);
    }
}

#[test]
#[ignore = "slow, and needs the right to make a control group with a limit on memory"]
fn a_build_fits_a_limit_that_holds_one_compiler_and_not_two() {
    let script = Script::new([Spec::new().dir("cuda").compile_ptx("k")]).with_jobs(4).with_headers(Headers::None);
    let write = |value: u32| {
        for name in ["a", "b"] {
            // Nothing in so short a text tells that cicc will need hundreds of megabytes.
            script.write(format!("cuda/{name}.cu"), format!("__device__ char {name}[30000000] = {{{value}}};"));
        }
    };
    write(1);
    let peak = steps(&script.build(&[ONE[0], ("CUDA_BUILD_CACHE", "off")]), "cicc").map(|step| step.peak_bytes).max();
    let limit = MemoryLimit::new(peak.flatten().unwrap() * 5 / 4);
    let join = format!("echo $$ > {:?} && exec \"$@\"", limit.0.join("cgroup.procs"));
    let limited = |value| {
        write(value);
        script
            .invoke_under(&["sh", "-c", &join, "sh"])
            .envs(ONE)
            .ok()
            .says("cargo:")
            .stdout
            .matches("ran again alone")
            .count()
    };
    let (unknown, recorded) = (limited(2), limited(3));
    println!("each cicc holds {peak:?} bytes; {unknown} were killed at first, and {recorded} once that was known");
    let build = script.records().remove(0);
    let mut spans: Vec<_> = steps(&build, "cicc").map(|step| (step.started_ms.unwrap(), step.ms)).collect();
    spans.sort();
    assert!(
        unknown > 0
            && recorded == 0
            && spans.len() == 2
            && spans.windows(2).all(|pair| pair[0].0 + pair[0].1 <= pair[1].0),
        "{spans:?}"
    );
}
