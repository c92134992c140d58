//! The check raises no false alarm, and takes nothing with it.

use std::fs;

use cuda_tests::{Cuda, Headers, Project, Run, Spec};
use walkdir::WalkDir;

use super::{by_hand, copy_old, gives, source, with_cuda_build};
use crate::launcher::EMBEDS_PTX;

#[test]
fn a_target_folder_from_an_archive_is_fresh() {
    for mut project in [by_hand(EMBEDS_PTX), with_cuda_build(Spec::new().archs("80"))] {
        project.target = project.outside("own/target");
        gives(&project, "", 1001);
        let again = "tar --format=posix -cf saved.tar target && rm -r target && tar -xf saved.tar";
        project.command("sh").args(["-c", again]).current_dir(project.outside("own")).ok();
        project.cargo_cuda("run").ok().never_says("Stale").never_says("Compiling");
    }
}

#[test]
fn stale_says_what_changed_and_leaves_the_other_programs() {
    let project = by_hand(EMBEDS_PTX);
    project.write("src/bin/other.rs", "fn main() {}").cargo_cuda("build").ok();
    for verb in ["build", "report"] {
        copy_old(&project.path("v.h"), format!("#define V {}", verb.len()));
        let stale = project.cargo_cuda(&format!("{verb} --bin demo --message-format=json")).ok().messages("stale");
        let cause = format!("{} changed", project.path("v.h").display());
        assert_eq!(stale, [serde_json::json!({ "reason": "stale", "package": "demo", "cause": cause })]);
    }
    assert!(project.binary("other").exists());
}

#[test]
fn a_build_that_failed_keeps_what_it_had_compiled() {
    let skips = r#"if !std::path::Path::new(&(std::env::var("OUT_DIR").unwrap() + "/j.ptx")).exists()"#;
    let project = by_hand(&format!(r#"{skips} {{ nvcc("-ptx j.cu -o OUT/j.ptx") }} {EMBEDS_PTX}"#));
    project.write("j.cu", source()).write("k.cu", "error").cargo_cuda("run").exits(101);
    gives(project.write("k.cu", source()), "", 1001).never_says("Stale");
}

#[test]
fn a_target_folder_holds_no_link() {
    let call = Spec::new().file("k.cu").archs("80").cudart(cuda_build::Cudart::Shared).link("nvrtc").compile("k");
    let mut project = Project::prebuilt(&[call]).with_headers(Headers::Few);
    project.cuda = Cuda::wheels("13.2", &["nvrtc"]);
    project.write("k.cu", "extern \"C\" int version() { int v; cudaRuntimeGetVersion(&v); return v; }");
    fs::remove_file(project.path("src/lib.rs")).unwrap();
    project.write(
        "src/main.rs",
        r#"extern "C" { fn version() -> i32; } fn main() { print!("{}", unsafe { version() }) }"#,
    );
    let run = || project.cargo("run").env("CARGO_CUDA_HOME", project.outside("home")).ok();
    assert_eq!(run().stdout, "13020");
    let links = WalkDir::new(&project.target).into_iter().flatten().filter(|entry| entry.path_is_symlink());
    assert_eq!(Vec::from_iter(links.map(|entry| entry.into_path())), [""; 0].map(std::path::PathBuf::from));

    // As on a machine that was given the target folder alone.
    fs::remove_dir_all(project.outside("home")).unwrap();
    assert_eq!(run().stdout, "13020");
    run().never_says("Compiling");
}

#[test]
fn a_cache_that_cannot_be_written_warns_once_behind_the_launcher() {
    let project = by_hand(&format!(r#"{EMBEDS_PTX}; nvcc("-ptx k.cu -o OUT/j.ptx")"#));
    let ran =
        project.write("../file", "").cargo_cuda("run").env("CUDA_BUILD_CACHE", project.outside("file/cache")).ok();
    assert_eq!(ran.says(" 1001;").stderr.matches("going on without the cache").count(), 1, "{}", ran.stderr);
}
