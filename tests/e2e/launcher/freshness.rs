//! A foreign script runs again when it has to, and nothing else does.

use cuda_tests::{Cuda, Headers, Project, Run};

use super::{EMBEDS_PTX, PRINTS_PTX, foreign, in_shell, kernel, package};

#[test]
fn a_script_that_watches_nothing_and_skips_what_exists_is_never_stale() {
    let skips = r#"std::path::Path::new(&std::env::var("OUT_DIR").unwrap()).join("k.ptx").exists()"#;
    let mut project = foreign(&format!("if !{skips} {{ {} }}", EMBEDS_PTX.replace("-Iinclude", "-Ifirst -Iinclude")));
    project.write("k.cu", format!("#include <v.h>\n{}", kernel("k", "V"))).write("include/v.h", "#define V 1001");
    project.write("src/main.rs", PRINTS_PTX);
    in_shell(&project, "--archs 86", &format!("{} run", env!("CARGO"))).ok().says(".target sm_86");

    let run = |project: &Project, flags: &str| project.cargo_cuda(&format!("run {flags}")).ok();
    run(&project, "").says(".target sm_75").says(" 1001;").says(".loc");
    run(&project, "").never_says("Compiling");
    run(project.write("include/v.h", "#define V 1002"), "").says("include/v.h changed").says(" 1002;");
    run(project.write("first/v.h", "#define V 1003"), "").says("appeared").says(" 1003;");
    run(&project, "--archs 90").says(".target sm_90");
    run(&project, "--archs hopper").never_says("Compiling");
    run(&project, "--release --archs 90").says(" 1003;");
    run(project.write("first/v.h", "#define V 1004"), "--release --archs 80").says(" 1004;").says(".target sm_80");
    run(&project, "").says(".target sm_75").says(" 1004;");
    project.cuda = Cuda::conda("12.9", &[]);
    run(&project, "").says("release 12.9");

    let path = format!("{}/bin:{}", project.cuda.root.display(), std::env::var("PATH").unwrap());
    project.cargo_cuda("run --no-launcher").env("PATH", path).ok().says(" 1004;").never_says(".loc");
    project.cargo("clean --workspace --release").ok();
}

#[test]
fn a_call_that_nvcc_runs_itself_has_its_headers_watched_too() {
    let project = foreign(&EMBEDS_PTX.replace("-ptx", "-ptx --keep --keep-dir OUT"));
    project.write("k.cu", format!("#include <v.h>\n{}", kernel("k", "V"))).write("include/v.h", "#define V 1001");
    project
        .write("src/main.rs", PRINTS_PTX)
        .cargo_cuda("run -v")
        .ok()
        .says("`--keep` is not understood")
        .says(" 1001;");
    project.cargo_cuda("run").ok().never_says("Compiling");
    project.write("include/v.h", "#define V 1002").cargo_cuda("run").ok().says(" 1002;");
}

#[test]
fn a_script_that_fails_on_its_own_stale_object_starts_over() {
    let script = r#"if !std::path::Path::new(&(std::env::var("OUT_DIR").unwrap() + "/k.o")).exists() { nvcc("-dc k.cu -o OUT/k.o") }
                    nvcc("-dlink OUT/k.o -o OUT/link.o")"#;
    let project = foreign(script).with_headers(Headers::Few);
    project.write("k.cu", format!("#include \"f.h\"\n{}", kernel("k", "f()"))).write("f.h", "__device__ int f();");
    project.cargo_cuda("build").exits(101).says("error: Undefined reference to 'f'").never_says("Stale");
    project.write("f.h", "__device__ int f() { return 1; }").cargo_cuda("build").ok().says("f.h changed");
}

#[test]
fn a_source_that_the_script_removes_is_no_change() {
    let script = r#"std::fs::copy("k.cu", "made.cu").unwrap(); nvcc("-ptx made.cu -o OUT/k.ptx");
                    std::fs::remove_file("made.cu").unwrap()"#;
    let project = foreign(script);
    project.cargo_cuda("build").ok().never_says("Stale");
    project.cargo_cuda("build").ok().never_says("Compiling");
}

#[test]
fn a_header_that_the_script_removes_costs_a_rebuild_and_fails_nothing() {
    let script = r#"std::fs::write("v.h", "").unwrap(); nvcc("-ptx -include v.h k.cu -o OUT/k.ptx");
                    std::fs::remove_file("v.h").unwrap()"#;
    let project = foreign(script);
    let warning = format!("demo: during its build, {} is gone", project.path("v.h").display());
    project.cargo_cuda("build").ok().says(&warning);
}

#[test]
fn without_foreign_cuda_nothing_is_rebuilt_on_switching() {
    let project = Project::new("").with_headers(Headers::None);
    let script = r#"Build::new().file("k.cu").archs("80").compile_ptx("k")"#;
    project.package("", "demo", "[dependencies]\nother.path = \"other\"\n[workspace]\n", script);
    let watched =
        ["PATH", "LIBRARY_PATH", "CUDA_ARCHS"].map(|name| format!("println!(\"cargo:rerun-if-env-changed={name}\");"));
    package(&project, "other", "other", "", "");
    project.write("other/build.rs", format!("fn main() {{ {} }}", watched.concat())).write("other/src/lib.rs", "");
    project.write("k.cu", kernel("k", "1")).cargo("build").ok();
    for verb in ["build", "run"] {
        project.cargo_cuda(verb).ok().never_says("Compiling");
    }
    project.cargo("build").ok().never_says("Compiling");
    project.cargo_cuda("build").env("CUDA_BUILD_LAUNCHER", "on").ok().says("Compiling other");
}
