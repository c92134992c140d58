//! Another machine gets the bytes that it would have built.

use std::fs;

use cuda_build::manifest::{BuildRecord, Outcome};
use cuda_tests::{Call, Cuda, Headers, Project, Run, Script, Spec, ran, with_outcome};

use super::{Variables, forget_all, with_mode};
use crate::launcher::{foreign, package};

const SOURCE: &str = r#"#include <cassert>
#include <cuda_fp8.h>
#include "own.h"
#warning look here
namespace { __global__ void hidden(const char** p) { *p = __FILE__; } }
__global__ void k(__half* p) { assert(p); *p = twice(*p); }
#if __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1208
__global__ void asserts(unsigned char* p) { *p = __nv_cvt_float_to_e8m0(*p, __NV_NOSAT, cudaRoundMode(p[1])); }
#endif
void launch() { hidden<<<1, 1>>>(0); }
"#;
const HEADER: &str = "inline __device__ __half twice(__half x) {\n    return __hadd(x, x);\n}\n";

/// Two with nothing in the same place. The first is given `store` to write to.
fn machines(cuda: &Cuda, calls: &[Call], source: &str) -> ([Script; 2], Variables) {
    let mut scripts = [(); 2].map(|()| Script::new(calls));
    scripts[1].root = scripts[1].outside("é/the package");
    (scripts[0].cuda, scripts[1].cuda) = (cuda.clone(), cuda.moved());
    for script in &scripts {
        script.write("k.cu", source).write("include/own.h", HEADER);
        script.write("host.cpp", "#include <cuda_runtime.h>\nint host(int** p) { return cudaMalloc(p, 4); }\n");
    }
    let store = vec![("CUDA_BUILD_REMOTE", format!("file://{}", scripts[0].outside("store").display()))];
    (scripts, store)
}

fn build(script: &Script, in_workspace: bool, variables: Variables) -> (Vec<BuildRecord>, Vec<Vec<u8>>) {
    let mut command = script.invoke();
    command
        .env("HOME", script.outside("home"))
        .envs(variables)
        .envs((!in_workspace).then_some(("CUDA_BUILD_ROOT", "")))
        .ok();
    let builds = script.records();
    let outputs = builds
        .iter()
        .flat_map(|it| &it.sources)
        .map(|it| fs::read(&it.call.as_ref().unwrap().output).unwrap())
        .collect();
    (builds, outputs)
}

/// What the second machine's builds record, once they are known to give the bytes of its own cold build.
fn travelled(cuda: &Cuda, calls: &[Call], source: &str, in_workspace: bool) -> Vec<BuildRecord> {
    let ([first, second], store) = machines(cuda, calls, source);
    // What is in place already is sent too.
    build(&first, in_workspace, Vec::new());
    build(&first, in_workspace, with_mode(&store, "write"));
    let (builds, fetched) = build(&second, in_workspace, with_mode(&store, "read"));
    let (cold, compiled) = build(forget_all(&second), in_workspace, Vec::new());
    for (at, source) in builds.iter().flat_map(|it| &it.sources).enumerate() {
        assert!(fetched[at] == compiled[at], "{} differs", source.call.as_ref().unwrap().output.display());
    }
    assert!(builds.iter().map(|it| &it.warnings).eq(cold.iter().map(|it| &it.warnings)));
    builds
}

fn whole_outputs_travel(cuda: &Cuda, archs: &str, in_workspace: bool) {
    let spec = Spec::new().file("k.cu").include("include").archs(archs);
    let calls =
        [spec.file("host.cpp").compile("library"), spec.compile_fatbin("fatbin"), spec.archs("80").compile_ptx("ptx")];
    for build in travelled(cuda, &calls, SOURCE, in_workspace) {
        assert_eq!(with_outcome(&build, Outcome::Cached).len(), build.sources.len(), "{:#?}", build.sources);
        assert!(
            build.warnings.as_ref().unwrap().concat().contains("look here") && ran(&build, "preprocess").is_empty()
        );
    }
}

#[test]
fn a_registrys_crate_is_not_compiled_again_at_other_paths() {
    whole_outputs_travel(&Cuda::standard(), "100", false);
}

#[test]
fn a_workspaces_crate_is_not_compiled_again_at_other_paths() {
    whole_outputs_travel(&Cuda::standard(), "80", true);
}

#[test]
#[ignore = "slow: copies two toolkits"]
fn outputs_travel_with_every_release() {
    for cuda in [Cuda::wheels("13.5", &[]), Cuda::conda("12.9", &[])] {
        whole_outputs_travel(&cuda, "80,90a,120", false);
    }
}

#[test]
fn where_the_whole_cannot_travel_the_costly_steps_do_and_the_reason_is_given() {
    let spec = Spec::new().file("k.cu").include("include").archs("80-real").host_flag("-gdwarf-4");
    let build = travelled(&Cuda::standard(), &[spec.compile("k")], SOURCE, false).remove(0);
    assert_eq!((ran(&build, "cicc"), ran(&build, "ptxas")), (vec![], vec![]));
    assert!(build.sources[0].reason.as_ref().unwrap().contains("only for other paths, and its host code names"));
}

#[test]
fn another_header_or_a_path_in_the_code_is_never_a_hit() {
    let source = "#include \"own.h\"\n__global__ void k(const char** p) { *p = WHERE; }";
    let ([mut first, mut second], store) = machines(&Cuda::standard(), &[], source);
    for script in [&mut first, &mut second] {
        let place = format!("\"{}\"", script.out_dir.display());
        script.calls =
            vec![Spec::new().file("k.cu").include("include").define("PLACE", &*place).archs("80").compile_ptx("k")];
    }
    let [first, second] = [first, second].map(|script| script.with_headers(Headers::None));
    for (theirs, ours, reason) in
        [("PLACE", "PLACE", "its code has the path"), ("\"a\"", "\"b\"", "only with another ./include/own.h")]
    {
        let _ = fs::remove_dir_all(first.outside("store"));
        build(first.write("include/own.h", format!("#define WHERE {theirs}")), false, with_mode(&store, "write"));
        let second = forget_all(second.write("include/own.h", format!("#define WHERE {ours}")));
        let builds = build(second, false, with_mode(&store, "read")).0;
        assert_eq!(ran(&builds[0], "cicc"), [80]);
        assert!(builds[0].sources[0].reason.as_ref().unwrap().contains(reason), "{:?}", builds[0].sources[0].reason);
    }
}

/// Its dependency is outside the workspace, and runs nvcc as CMake does: in another folder, with absolute paths.
fn behind_the_launcher() -> Project {
    let mut project = foreign("").with_headers(Headers::All);
    let script = r#"let root = std::env::var("CARGO_MANIFEST_DIR").unwrap();
        nvcc("-ptx -Iinclude k.cu -o OUT/k.ptx");
        std::env::set_current_dir(std::env::var("OUT_DIR").unwrap()).unwrap();
        nvcc(&format!("-c -I{root}/include -I{}/include {root}/k.cu -o k.o", std::env::var("CUDA_PATH").unwrap()))"#;
    package(&project, "../far", "far", "", script);
    package(&project, "", "demo", "[dependencies]\nfar.path = '../far'\n[workspace]", "");
    project.write("../far/src/lib.rs", "").write("../far/k.cu", SOURCE).write("../far/include/own.h", HEADER);
    project.target = project.outside("target");
    project
}

#[test]
fn behind_the_launcher_the_verbs_and_a_shell_share_one_store() {
    let (first, mut second) = (behind_the_launcher(), behind_the_launcher());
    second.cuda = second.cuda.moved();
    let store = first.outside("store");
    let mut write = first.cargo_cuda("build --archs 80");
    write.env("CUDA_BUILD_REMOTE", &store).env("CUDA_BUILD_REMOTE_MODE", "write").ok().says("Remote 0 hits");

    let outputs = || {
        let list = "cat $(find . -name k.o -o -name k.ptx | sort) | sha256sum; rm -r debug";
        second.command("sh").args(["-c", list]).current_dir(&second.target).ok().stdout
    };
    let verb = |arguments| {
        let mut command = second.cargo_cuda(arguments);
        command.env("CARGO_CUDA_HOME", second.outside("home")).env("CUDA_BUILD_REMOTE", &store);
        command
    };
    verb("build --archs 80").env("CUDA_BUILD_CACHE", "off").env_remove("CUDA_BUILD_REMOTE").ok().never_says("Remote");
    let cold = outputs();
    verb("build --archs 80").ok().says("Remote 2 hits, 0 misses").says("0 B sent");
    assert_eq!(outputs(), cold);
    verb("cache stats").ok().says("remote: 2 hits, 0 misses");
    verb("cache clear").ok();
    verb("exec --archs 80 -- cargo build").ok().says("Remote 2 hits, 0 misses");
    assert_eq!(outputs(), cold);

    verb("cache clear").ok();
    let exports = verb("env --archs 80").ok().stdout;
    second.command("sh").arg("-c").arg(exports + env!("CARGO") + " build").env("CUDA_BUILD_REMOTE", &store).ok();
    assert_eq!(verb("cache stats --message-format json").ok().messages("cache")[0]["remote"]["hits"], 2);
    assert_eq!(outputs(), cold);
}

#[test]
fn the_toolkits_source_location_travels_only_while_no_path_comes_of_it() {
    let call = [Spec::new().file("k.cu").archs("80").compile_ptx("k")];
    let header = "#include <cuda/std/source_location>\n";
    let build = travelled(&Cuda::standard(), &call, &format!("{header}__global__ void k() {{}}"), false).remove(0);
    assert_eq!(with_outcome(&build, Outcome::Cached).len(), 1, "{:#?}", build.sources);

    let own = "__global__ void k(char* p) { *p = cuda::std::source_location::current().file_name()[9]; }";
    let build = travelled(&Cuda::standard(), &call, &format!("{header}{own}"), false).remove(0);
    assert!(build.sources[0].reason.as_ref().unwrap().contains("its code uses source_location"));
}
