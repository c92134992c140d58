//! The shared cache, and the steps that it saves.

use std::fs;

use cuda_build::manifest::{BuildRecord, Outcome};
use cuda_tests::{
    GpuStep, Headers, Project, Run, Script, Spec, export_for_gpu, passes_on_gpu, ran, shell_script, with_outcome,
};

use super::{ONE, kernel, read};

#[test]
fn a_hit_starts_no_compiler_and_replays_the_report() {
    let script = Script::new([Spec::new().dir("cuda").rdc(true).compile("k")]);
    script.write("cuda/k.cu", "__global__ void k(int* out) { int idle; *out = 1; }");
    let calls = script.outside("calls");
    let logged = |name: &str, real: &str| {
        let path = shell_script(
            &script.outside("bin").join(name),
            &format!("echo {name} \"$@\" >> {calls:?}\nexec {real:?} \"$@\""),
        );
        path.to_str().unwrap().to_owned()
    };
    let (nvcc, host) = (logged("nvcc", script.cuda.root.join("bin/nvcc").to_str().unwrap()), logged("g++", "g++"));
    // What a program says of itself is remembered only once its file has settled.
    std::thread::sleep(std::time::Duration::from_millis(2100));
    let variables = [ONE[0], ("NVCC", &nvcc), ("CXX", &host)];
    let first = script.build(&variables);
    let library = fs::read(&first.files[0]).unwrap();
    assert!(first.report[0].contains("\"idle\" was declared"));

    // As CI would: the cache is restored to another folder, with new times, and the target folder is gone.
    let restored = script.outside("restored");
    script.command("cp").arg("-r").arg(&script.cache).arg(&restored).ok();
    script.clean();
    fs::remove_file(&calls).unwrap();
    let second = script.build(&[&variables[..], &[("CUDA_BUILD_CACHE", restored.to_str().unwrap())]].concat());
    assert_eq!(with_outcome(&second, Outcome::Cached), ["k.cu", "device-link.o"]);
    // Where its libstdc++ is decides the link, and is asked each time.
    let calls = read(&calls);
    assert!(calls.lines().all(|call| call.ends_with("-print-file-name=libstdc++.so")), "{calls}");
    assert_eq!((&second.report, &second.kernels), (&first.report, &first.kernels));
    assert!(fs::read(&second.files[0]).unwrap() == library);
}

#[test]
fn profiles_and_crates_share_their_work() {
    let script = r#"Build::new().dir("../cuda").compile("k")"#;
    let project = Project::new("").with_headers(Headers::Few);
    project.package("", "demo", "[workspace]\nmembers = [\"one\", \"two\"]", "").write("cuda/k.cu", kernel("k", "1"));
    for name in ["one", "two"] {
        project.package(name, name, "", script).write(format!("{name}/src/lib.rs"), "");
    }
    project
        .cargo_cuda("build -v -p one")
        .envs(ONE)
        .ok()
        .says("one/k: 1 compiled")
        .says("it had not been built here")
        .says("cicc");
    project.cargo_cuda("build -v -p one").envs(ONE).ok().says("the build script did not run");
    let optimised = "--config profile.dev.package.one.opt-level=3 --config profile.dev.package.one.debug=false";
    project
        .cargo_cuda(&format!("build -v -p one {optimised}"))
        .envs(ONE)
        .ok()
        .says("one/k: 0 compiled, 1 from the cache");
    // The host's line table names the package's folder.
    let two = project.cargo_cuda("build -p two --message-format json").envs(ONE).ok().messages("build").remove(0);
    let two: BuildRecord = serde_json::from_value(two).unwrap();
    assert_eq!((ran(&two, "cicc"), ran(&two, "ptxas")), (vec![], vec![]));
    project
        .write("cuda/k.cu", kernel("k", "2"))
        .cargo_cuda("build -v -p one")
        .envs(ONE)
        .ok()
        .says("cuda/k.cu: cuda/k.cu changed");
}

fn mix_cached_and_fresh_steps(on_gpu: GpuStep) {
    let project = Project::new(r#"Build::new().dir("cuda").compile("k")"#).with_headers(Headers::Few);
    let source = |host: u32| {
        format!(
            "#include \"shared.h\"\nnamespace {{ __global__ void k(int* out) {{ *out = VALUE; }} }}\n\
             extern \"C\" int run() {{ int *out, got = 0; cudaMalloc(&out, 4); k<<<1, 1>>>(out);\n\
             cudaMemcpy(&got, out, 4, cudaMemcpyDeviceToHost); return got + {host}; }}\n"
        )
    };
    project.write("src/main.rs", "extern \"C\" { fn run() -> i32; } fn main() { assert_eq!(unsafe { run() }, 42) }");
    project.write("cuda/k.cu", source(1)).write("cuda/shared.h", "#define VALUE 40\n");
    let steps = |archs| {
        let build = project.build(&[("CUDA_ARCHS", archs)]);
        assert_eq!(with_outcome(&build, Outcome::Compiled), ["k.cu"]);
        (ran(&build, "cicc"), ran(&build, "ptxas"))
    };
    assert_eq!(steps("80,90"), (vec![80, 90], vec![80, 90]));
    assert_eq!(steps("75,80,90"), (vec![75], vec![75]));
    assert_eq!(steps("75,80,86,90"), (vec![86], vec![86]));
    project.write("cuda/shared.h", "#define VALUE 40\n// A comment.\n");
    let commented = project.build(&[("CUDA_ARCHS", "75,80,86,90")]);
    let run = commented.sources[0].steps.iter().filter(|step| step.ran).map(|step| step.tool.as_str());
    assert_eq!(run.collect::<Vec<_>>(), ["preprocess"; 6], "four architectures, the host, and the generated code");
    assert_eq!(steps("80,90"), (vec![], vec![]));
    project.write("cuda/k.cu", source(2));
    assert_eq!(steps("80,90,100"), (vec![80, 90, 100], vec![100]));
    on_gpu("cached-and-fresh-steps", &project.binary("demo"));
}

#[test]
fn no_step_is_done_twice() {
    mix_cached_and_fresh_steps(export_for_gpu);
}

#[test]
#[cfg_attr(not(gpu), ignore = "needs a GPU")]
fn on_a_gpu_a_mix_of_cached_and_fresh_steps_runs() {
    mix_cached_and_fresh_steps(passes_on_gpu);
}

#[test]
fn every_architecture_gets_its_own_run_of_cicc() {
    let script = Script::new([Spec::new().dir("cuda").compile_fatbin("k")]).with_headers(Headers::None);
    script.write("cuda/k.cu", kernel("k", "__CUDA_ARCH__"));
    let own = script.build(&[("CUDA_ARCHS", "80+PTX,86+PTX")]);
    let ptx = script.cuda.dump("-ptx", &own.files[0]);
    assert!(ran(&own, "cicc") == [80, 86] && ptx.contains(", 800;") && ptx.contains(", 860;"));

    script.write("cuda/k.cu", kernel("k", "1"));
    assert_eq!(ran(&script.build(&[("CUDA_ARCHS", "100,103a,120f,121a")]), "cicc"), [100, 103, 120, 121]);
}

fn write_kernel_with_header(project: &Project) {
    project
        .write("cuda/k.cu", format!("#include \"value.h\"\n{}", kernel("k", "VALUE")))
        .write("include/value.h", "#define VALUE 1001");
}

#[track_caller]
fn assert_gives(build: &BuildRecord, outcome: Outcome, value: u32) {
    let (got, ptx) = (build.sources[0].outcome, read(&build.files[0]));
    assert!(got == outcome && ptx.contains(&format!(", {value};")), "{got} {ptx}");
}

#[test]
fn the_cache_is_not_fooled() {
    let script = Script::new([Spec::new().dir("cuda").include("include").compile_ptx("k")]).with_headers(Headers::None);
    write_kernel_with_header(&script);
    let from_clean = || script.clean().build(&ONE);
    assert_gives(&from_clean(), Outcome::Compiled, 1001);
    script.write("cuda/value.h", "#define VALUE 1002");
    assert_gives(&from_clean(), Outcome::Compiled, 1002);
    fs::remove_file(script.path("cuda/value.h")).unwrap();
    assert_gives(&from_clean(), Outcome::Cached, 1001);

    script.write("include/value.h", "#define VALUE __TIME__[7]");
    assert_eq!([from_clean(), from_clean()].map(|build| build.sources[0].outcome), [Outcome::Compiled; 2]);
}

#[test]
fn a_header_saved_during_the_build_fools_neither_cargo_nor_the_cache() {
    let project =
        Project::new(r#"Build::new().dir("cuda").include("include").compile_ptx("k")"#).with_headers(Headers::None);
    write_kernel_with_header(&project);
    // The header is saved just after the preprocessor has read it, and keeps its time.
    let (header, trigger) = (project.path("include/value.h"), project.outside("trigger"));
    let edit = format!(
        "rm {trigger:?} 2>/dev/null && echo '#define VALUE 1003' > {header:?} && touch -d 2020-01-01 {header:?}"
    );
    let editor = shell_script(
        &project.outside("bin/g++"),
        &format!("g++ \"$@\" || exit\ncase \"$*\" in *k.cu*) {edit};; esac\ntrue"),
    );
    let variables = [ONE[0], ("CXX", editor.to_str().unwrap())];
    project.write(&trigger, "");
    assert_gives(&project.build(&variables), Outcome::Compiled, 1001);
    assert!(read(&project.build(&variables).files[0]).contains(", 1003;"));
    project.cargo("clean -p demo").ok();
    assert_gives(&project.build(&variables), Outcome::Cached, 1003);
}

#[test]
fn an_unknown_flag_means_one_whole_call_and_says_so() {
    let project =
        Project::new(r#"Build::new().dir("cuda").flag("-src-in-ptx").compile_ptx("k")"#).with_headers(Headers::None);
    project.write("cuda/k.cu", kernel("k", "1"));
    project
        .cargo_cuda("build -v")
        .envs(ONE)
        .ok()
        .says("one nvcc call, because the flag `-src-in-ptx` is not understood");
    project.script(r#"Build::new().dir("cuda").ptxas_flag("--preserve-relocs").compile_fatbin("k")"#);
    project
        .cargo_cuda("build -v")
        .envs(ONE)
        .ok()
        .says("because the option `--preserve-relocs` of ptxas is not understood");
}

#[test]
fn the_cache_keeps_to_its_limit_and_clear_takes_only_its_own() {
    let script = Script::new([Spec::new().dir("cuda").compile("k")]);
    script.write("cuda/k.cu", kernel("k", "1")).write(script.cache.join("mine.txt"), "keep");
    script.build(&[ONE[0], ("CUDA_BUILD_CACHE_SIZE", "100K")]);
    let bytes =
        || script.cargo_cuda("cache stats --message-format json").ok().messages("cache")[0]["bytes"].as_u64().unwrap();
    assert!((1..=100 << 10).contains(&bytes()));
    script.cargo_cuda("cache clear").ok().says("Removed");
    assert_eq!((bytes(), fs::read_dir(&script.cache).unwrap().count()), (0, 1));
    script.cargo_cuda("cache stats").env("CUDA_BUILD_CACHE_SIZE", "lots").exits(2).says("write it as 500M or 5G");
}

#[test]
fn builds_from_one_place_are_identical_cached_or_not() {
    let script = Script::new([Spec::new().dir("cuda").file("host.cpp").rdc(true).compile("k")]);
    script.write("cuda/private.cu", "namespace { __global__ void k() {} }\nstatic auto keep = k;");
    script.write("cuda/nested.cu", "__global__ void child() {}\n__global__ void parent() { child<<<1, 1>>>(); }");
    script.write("host.cpp", "int f() { return 1; }");
    let library = |variable| {
        script.clean();
        fs::read(&script.build(&[("CUDA_ARCHS", "80,86"), ("CUDA_BUILD_PATHS", "absolute"), variable]).files[0])
            .unwrap()
    };
    let uncached = library(("CUDA_BUILD_CACHE", "off"));
    for variable in [("CUDA_BUILD_STEPS", "off"), ("CUDA_BUILD_STEPS", "on"), ("CUDA_BUILD_CACHE", "off")] {
        assert!(library(variable) == uncached, "{variable:?}");
    }
}
