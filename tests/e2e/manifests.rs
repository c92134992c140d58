//! What the verbs make of a build script's manifest: placeholders, one that is left over, and an old report.

use cuda_tests::{Headers, Project, Run, Spec, cargo_cuda_path};

const KERNEL: &str = "extern \"C\" __global__ void first(int* p) { int unused; *p = 1; }\n";

fn fatbin_project(names: &[&str]) -> Project {
    let call = |name: &&str| Spec::new().file(format!("{name}.cu")).archs("80-real").compile_fatbin(name);
    let project =
        Project::new("").with_headers(Headers::None).with_prebuilt_script(&Vec::from_iter(names.iter().map(call)));
    for name in names {
        project.write(format!("{name}.cu"), KERNEL.replace("first", name));
    }
    project
}

#[test]
fn every_verb_refuses_placeholders() {
    let project = fatbin_project(&["first"]);
    project.write("src/lib.rs", "").write("src/main.rs", "use demo as _;\nfn main() {}");
    let verbs = ["report", "objdump", "sanitize", "debug", "profile", "prune --archs 80 -o pruned"];
    // These tools must be found, but are never asked to run the program.
    let tools = ["CARGO_CUDA_CUDA_GDB", "CARGO_CUDA_NCU", "CARGO_CUDA_NSYS"].map(|name| (name, "true"));
    for verb in verbs.iter().chain(&["build", "build --verify", "matrix --archs 80"]) {
        let ran = project.cargo_cuda(verb).envs(tools).env("CUDA_BUILD_SKIP", "1").run();
        ran.says("demo holds placeholders").says("built with CUDA_BUILD_SKIP set");
        assert_ne!(ran.code, Some(0), "{verb}");
    }

    let build = project.build(&[("DOCS_RS", "1")]);
    for verb in verbs {
        let ran = project.cargo_cuda(verb).envs(tools).arg("--file").arg(project.binary("demo")).exits(2);
        ran.says("demo holds placeholders").says("built with DOCS_RS set");
    }
    for file in [&build.files[0], &project.binary("libdemo.rlib")] {
        project.cargo_cuda("report --file").arg(file).exits(2).says("holds placeholders").says("DOCS_RS set");
    }
    for knows_the_mark in [cargo_cuda_path(), std::env::current_exe().unwrap()] {
        project.cargo_cuda("prune --archs 80 -o pruned --file").arg(knows_the_mark).exits(2).says("already linked");
    }
}

#[test]
fn kernels_that_a_script_no_longer_builds_do_not_pass_a_baseline() {
    let project = fatbin_project(&["first", "second"]);
    project.cargo_cuda("report --save baseline.json").ok();
    let project =
        project.with_prebuilt_script(&[Spec::new().file("first.cu").archs("80-real").compile_fatbin("first")]);
    project
        .cargo_cuda("report --baseline baseline.json")
        .ok()
        .says("warning: the build lacks 1 kernel of the baseline: second");
    project.cargo_cuda("report --baseline baseline.json --fail-on removed").exits(1).says("1 regression");

    project.write("build.rs", "fn main() {}");
    project.cargo_cuda("report --baseline baseline.json").exits(3).says("there is no device code");
}

#[test]
fn the_report_of_an_unchanged_build_is_repeated_only_on_request() {
    let project = fatbin_project(&["first"]);
    let report = "warning: demo@0.1.0: first: ";
    project.cargo_cuda("build").ok().says(report);
    for verb in ["build", "report", "objdump"] {
        project.cargo_cuda(verb).ok().never_says(report).says("variable \"unused\" was declared");
    }
    project.cargo_cuda("build -v").ok().says(report);
    project
        .write("src/main.rs", "fn main() { let idle = 1; }")
        .cargo_cuda("build")
        .ok()
        .says("idle")
        .never_says(report);
    project.write("first.cu", KERNEL.replace('1', "2")).cargo_cuda("build").ok().says(report);
}
