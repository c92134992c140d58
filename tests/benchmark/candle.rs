//! The whole of candle-kernels for sm_90, cold and on every core, against CMake with ninja. It needs no Cargo.

use std::fs;
use std::path::Path;

use cuda_build::manifest::BuildRecord;
use cuda_tests::{Call, Run, Script, Spec, third_party};

use crate::floor::{print_floor, steps};
use crate::row;
use crate::workload::{FLAGS, HOST_FLAGS, seconds};

/// When its first program started and its last ended, in seconds after `origin`.
fn span(build: &BuildRecord, origin: u64) -> (f64, f64) {
    let times =
        || steps(build).filter_map(|step| Some((step.started_ms? - origin, step.started_ms? - origin + step.ms)));
    (
        times().map(|(start, _)| start).min().unwrap() as f64 / 1e3,
        times().map(|(_, end)| end).max().unwrap() as f64 / 1e3,
    )
}

fn with_cmake(script: &Script, sources: &[&Path], jobs: usize) -> f64 {
    let flags = [&FLAGS[..], &HOST_FLAGS, &["--default-stream=per-thread"]].concat().join(" ");
    let sources: Vec<String> = sources.iter().map(|source| format!("{source:?}")).collect();
    let project = format!(
        "cmake_minimum_required(VERSION 3.20)\nset(CMAKE_CUDA_ARCHITECTURES 90-real)\nproject(k CUDA)\n\
         set(CMAKE_CUDA_FLAGS \"{flags}\")\nadd_library(k STATIC {})\n",
        sources.join(" ")
    );
    script.write("CMakeLists.txt", project);
    script
        .command("cmake")
        .args(["-G", "Ninja", "-B", "../cmake"])
        .env("CUDACXX", script.cuda.root.join("bin/nvcc"))
        .ok();
    seconds(|| drop(script.command("ninja").args(["-C", "../cmake", &format!("-j{jobs}")]).ok()))
}

pub fn candle() {
    let (source, jobs) = (third_party::candle().join("src"), std::thread::available_parallelism().unwrap().get());
    let common =
        Spec::new().std("c++17").flag("--expt-relaxed-constexpr").per_thread_default_stream(true).archs("90-real");
    let library = common.dir(source.join("moe")).dir(source.join("mmq_gguf")).file(source.join("mmvq_gguf.cu"));
    let library = library.exclude("moe_align.cu");
    let (library, split) = (library.compile("library"), library.split_kernels(true).compile("library"));
    let ptx = common.dir(&source).exclude("moe").exclude("mmq_gguf").exclude("mmvq_gguf.cu").compile_ptx("ptx");

    let alone = Script::new([library.clone()]).with_jobs(jobs);
    let ours = seconds(|| drop(alone.invoke().ok()));
    let build = alone.records().remove(0);
    let sources: Vec<&Path> = build.sources.iter().map(|source| source.path.as_path()).collect();
    let cmake = with_cmake(&alone, &sources, jobs);
    row("the library, cold", ("CMake", cmake), ours);
    print_floor(&build, jobs);

    let split = Script::new([split]).with_jobs(jobs);
    row("with split kernels", ("CMake", cmake), seconds(|| drop(split.invoke().ok())));
    let in_groups = split.records().remove(0);
    print_floor(&in_groups, jobs);
    for source in &in_groups.sources {
        source
            .not_split
            .iter()
            .for_each(|reason| println!("{} is whole: {reason}", source.path.file_name().unwrap().display()));
    }

    let both = Script::new([Call::Threads(vec![ptx, library])]).with_jobs(jobs);
    let whole = seconds(|| drop(both.invoke().ok()));
    let mut builds = both.records();
    builds.sort_by(|one, other| one.name.cmp(&other.name));
    let origin = builds.iter().flat_map(steps).filter_map(|step| step.started_ms).min().unwrap();
    let [of_library, of_ptx] = [0, 1].map(|at| span(&builds[at], origin));
    println!(
        "with the PTX on a second thread: {whole:.1} s; the library from {of_library:.1?}, the PTX from {of_ptx:.1?}"
    );
    std::thread::scope(|scope| {
        let code = [build.files[0].clone(), in_groups.files[0].clone(), alone.outside("cmake/libk.a")].map(|file| {
            scope.spawn({
                let cuda = &alone.cuda;
                move || cuda.machine_code(&file)
            })
        });
        for call in builds[1].sources.iter().map(|source| source.call.as_ref().unwrap()) {
            let (mut nvcc, plain) = (both.nvcc(), call.output.with_extension("plain"));
            scope.spawn(move || {
                nvcc.current_dir(&call.folder).args(&call.arguments).arg("-o").arg(&plain).ok();
                assert!(fs::read(plain).unwrap() == fs::read(&call.output).unwrap(), "{}", call.output.display());
            });
        }
        let [ours, of_groups, theirs] = code.map(|thread| thread.join().unwrap());
        println!("{} of nvcc's {} functions have the same SASS", ours.intersection(&theirs).count(), theirs.len());
        println!("with split kernels, {}", of_groups.intersection(&theirs).count());
        assert!(ours == theirs && of_groups.len() == theirs.len());
    });
    let repeats = fs::read(&builds[0].files[0]).unwrap() == fs::read(&build.files[0]).unwrap();
    assert!(repeats, "the library did not repeat to the byte");
    println!("all {} PTX files equal nvcc's", builds[1].files.len());
}
