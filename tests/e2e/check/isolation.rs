//! What a check runs, and that no other build sees what it made.

use std::path::Path;

use cuda_build::manifest::{CHECK_VARIABLE, Manifest};
use cuda_tests::{Cuda, Headers, Project, Run};

use super::{BAD, GOOD, places, printing_ptx};

#[test]
fn a_check_leaves_nothing_for_a_build_and_takes_nothing_from_it() {
    let project = printing_ptx();
    project.check("").ok().never_says("warning");
    project.cargo("run").ok().says("1001").never_says("placeholder");

    project.check("").ok();
    project.cargo("build").ok().never_says("Compiling");
    project.write("cuda/k.cu", GOOD.replace("1001", "1002")).check("").ok();
    project.cargo("run").env(CHECK_VARIABLE, project.check_target()).ok().says("1002");

    // Even a build that is sent to the check's own folder compiles the kernels.
    project.cargo("run").env("CARGO_TARGET_DIR", project.check_target()).ok().says("1002");
    project.write("cuda/k.cu", BAD).check("").exits(101);
    project.check("").env("CUDA_BUILD_SKIP", "1").exits(2).says("it was built with CUDA_BUILD_SKIP set");
}

#[test]
fn a_build_folder_of_cargos_is_kept_apart_too() {
    let project = printing_ptx();
    let mut check = project.check("--message-format=json --target-dir ../elsewhere");
    let scripts = check.env("CARGO_BUILD_BUILD_DIR", &project.target).ok().messages("build-script-executed");
    let out_dir = Path::new(scripts.last().unwrap()["out_dir"].as_str().unwrap());
    assert!(out_dir.starts_with(project.check_target()), "{out_dir:?}");
    assert!(std::fs::read_to_string(out_dir.join("k/k.ptx")).unwrap().starts_with("cuda-build placeholder:"));
}

#[test]
fn every_architecture_is_checked_and_no_code_is_made() {
    let script = r#"let output = Build::new().dir("cuda").archs("80,86,90,120").rdc(true).compile_fatbin("k");
        assert!(output.is_placeholder() && output.kernels().is_empty())"#;
    let project = Project::new(script).with_headers(Headers::None);
    // ptxas would refuse this instruction.
    let source = "__global__ void k() { asm(\"nonsense;\"); }\n#if __CUDA_ARCH__ == 900\nint x = ONLY_THERE;\n#endif\n";
    let ran = project.write("cuda/k.cu", source).check("--message-format=json").exits(101);
    assert_eq!(places(&ran), ["Error cuda/k.cu:3:9-19 identifier \"ONLY_THERE\" is undefined"]);

    let ran = project.write("cuda/k.cu", source.replace("ONLY_THERE", "1")).check("--message-format=json").ok();
    let scripts = ran.messages("build-script-executed");
    let manifest = Manifest::read(scripts.last().unwrap()["out_dir"].as_str().unwrap().as_ref()).unwrap().unwrap();
    assert_eq!(manifest.builds[0].sources[0].whole_call, None);
}

#[test]
fn a_script_that_calls_nvcc_itself_is_built_for_real() {
    let project = crate::launcher::foreign(crate::launcher::EMBEDS_PTX);
    project.write("k.cu", GOOD.replace("{ ", "{ int idle; "));
    // The second time the script does not run.
    for _ in 0..2 {
        let ran = project.check("--message-format=json").ok();
        assert_eq!(places(&ran), ["Warning k.cu:1:46-50 variable \"idle\" was declared but never referenced"]);
        let out_dir = ran.messages("build-script-executed").remove(0)["out_dir"].take();
        assert!(std::fs::read_to_string(Path::new(out_dir.as_str().unwrap()).join("k.ptx")).unwrap().contains("1001"));
    }
    // Its script does not watch the source, so only the launcher knows of the edit.
    let ran = project.write("k.cu", BAD).check("--message-format=json").exits(101);
    assert_eq!(places(&ran), ["Error k.cu:2:12-19 identifier \"missing\" is undefined"]);
    assert_eq!(ran.messages("build-finished").len(), 1);
}

#[test]
#[ignore = "slow: installs four toolkits"]
fn every_kind_of_build_is_checked_on_every_toolkit() {
    let script = r#"let mut build = Build::new(); build.dir("cuda").archs("80,86,90").std("c++17");
        build.compile_ptx("p"); build.compile_fatbin("f"); build.compile("plain");
        build.clone().debug_info(DebugInfo::Full).compile("debug"); build.clone().rdc(true).compile("linked");
        build.clone().lto(true).compile("lto")"#;
    let zoo = std::fs::read_to_string(cuda_tests::repository().join("tests/corpus/zoo.cu")).unwrap();
    for (cuda, compiles) in
        Cuda::generations().map(|cuda| (cuda, false)).into_iter().chain([(Cuda::conda("12.1", &[]), true)])
    {
        let mut project = Project::new(script);
        project.cuda = cuda;
        // A toolkit that cannot stop after its front end compiles, and so finds the recursion.
        let ran = project.write("cuda/k.cu", &zoo).check("").ok();
        let mut warnings = ran.stderr.lines().filter(|line| line.contains("warning"));
        assert!(warnings.all(|line| compiles && line.contains("Stack size for entry function")), "{}", ran.stderr);
        let ran = project.write("cuda/k.cu", BAD).check("--message-format=json").exits(101);
        assert_eq!(places(&ran), ["Error cuda/k.cu:2:12-19 identifier \"missing\" is undefined"]);
    }
}

#[test]
#[ignore = "slow: compiles the released cuda-build"]
fn a_crate_on_the_released_library_is_checked() {
    let project = printing_ptx();
    let url = format!("file://{}", cuda_tests::repository().display());
    let manifest = format!(
        "[package]\nname = \"demo\"\nedition = \"2021\"\n[workspace]\n\
         [build-dependencies]\ncuda-build = {{ git = {url:?}, rev = \"6e210b3\" }}\n"
    );
    project.write("Cargo.toml", manifest).write("cuda/k.cu", GOOD.replace("{ ", "{ int idle; "));
    let ran = project.check("--message-format=json").ok();
    assert_eq!(places(&ran), ["Warning cuda/k.cu:1:46-50 variable \"idle\" was declared but never referenced"]);
    let ran = project.write("cuda/k.cu", BAD).check("--message-format=json").exits(101);
    assert_eq!(places(&ran), ["Error cuda/k.cu:2:12-19 identifier \"missing\" is undefined"]);
}
