//! The order of steps, and memory.

use std::fs;
use std::path::PathBuf;

use cuda_build::manifest::{BuildRecord, StepRecord};
use cuda_tests::{Headers, Run, Script, Spec};

use super::{ONE, kernel, read};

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
