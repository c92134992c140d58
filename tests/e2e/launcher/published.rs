//! Published crates, unchanged, and the first release of cuda-build.

use cuda_tests::third_party::{candle_user, patched_candle, user_of};
use cuda_tests::{Project, Run, conda_package, repository, require_gpu};

use super::{foreign, package};

fn builds_for_80(project: &Project, package: &str) {
    let builds = project.cargo_cuda("build --archs 80-real --message-format=json").ok().messages("build");
    let build = builds.iter().find(|build| build["package"] == package).unwrap();
    let mut files = build["files"].as_array().unwrap().iter().filter_map(|file| file.as_str());
    assert_eq!(project.cuda.images(files.find(|file| file.ends_with(".a")).unwrap().as_ref()), ["sm_80"]);
    assert!(!build["kernels"].as_array().unwrap().is_empty());
    project.cargo_cuda("run --archs 80-real").ok().never_says("Compiling");
}

#[test]
#[ignore = "slow: compiles all of candle's kernels"]
fn candle_builds_for_a_list() {
    builds_for_80(&candle_user(), "candle-kernels");
}

/// The driver compiles candle's PTX, so the toolkit must be no newer than it.
#[test]
#[ignore = "slow: compiles all of candle's kernels, and needs a GPU"]
fn on_a_gpu_candle_runs_an_edit_that_has_an_old_time() {
    let (project, gpu) = (patched_candle("&[1f32, 2.]"), require_gpu());
    let run = || project.cargo_cuda(&format!("run --archs {}", gpu.number())).ok();
    assert_eq!(run().stdout, "[3.0, 5.0]");

    let source = std::fs::read_to_string(project.outside("candle-kernels/src/affine.cu")).unwrap();
    project.write("../edited.cu", source.replace("x * mul + add", "x * mul - add"));
    let copy = "touch -d 2020-01-01 ../edited.cu && cp -p ../edited.cu ../candle-kernels/src/affine.cu";
    project.command("sh").args(["-c", copy]).ok();
    assert_eq!(run().says("affine.cu changed").stdout, "[1.0, 3.0]");
    run().never_says("Stale");
}

#[test]
#[ignore = "slow: compiles a prover's kernels"]
fn a_cc_crate_builds_for_a_list() {
    builds_for_80(&user_of("cc", r#"pasta-msm = "=0.1.5""#), "pasta-msm");
}

/// boojum needs features that a later Rust has dropped.
#[test]
#[ignore = "slow: compiles all of boojum's kernels"]
fn boojum_builds_for_a_list() {
    let project = user_of("boojum", r#"boojum-cuda = "=0.156.2""#).with_programs(&["cmake"]);
    let rust = conda_package("rust-1.88", &["rust=1.88"]).join("bin");
    let mut build = project.cargo_cuda("build --archs 90-real --message-format=json");
    build.env("CARGO", rust.join("cargo")).env("RUSTC", rust.join("rustc")).env("RUSTC_BOOTSTRAP", "1");
    let ran = build.env("CARGO_RESOLVER_INCOMPATIBLE_RUST_VERSIONS", "fallback").ok();
    assert!(super::files(&ran).iter().all(|file| project.cuda.images(file) == ["sm_90"]));
}

#[test]
#[ignore = "slow: compiles the first release from the repository's history"]
fn the_first_release_is_refused_with_the_way_out() {
    let project = foreign("");
    let (archive, released) = (project.outside("released.tar"), project.outside("released"));
    std::fs::create_dir(&released).unwrap();
    project.command("git").args(["archive", "2290dcd", "-o"]).arg(&archive).current_dir(repository()).ok();
    project.command("tar").arg("-xf").arg(&archive).current_dir(&released).ok();
    let library = released.join("cuda-build");
    let manifest = format!("[build-dependencies]\ncuda-build.path = {library:?}\n[workspace]\n");
    package(&project, "", "demo", &manifest, r#"cuda_build::Build::new().file("k.cu").compile_fatbin("own")"#);
    project.cargo_cuda("build --archs 80").exits(2).says("cargo update cuda-build");
}
