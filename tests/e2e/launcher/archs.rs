//! A list of architectures is followed, or the build says who did not.

use cuda_tests::{Headers, Run};
use serde_json::{Value, json};

use super::{EMBEDS_PTX, PRINTS_PTX, files, foreign, kernel, package};

#[test]
fn a_list_replaces_even_one_that_the_toolkit_refuses() {
    let project = foreign(r#"nvcc("-fatbin -gencode arch=compute_35,code=sm_35 k.cu -o OUT/k.fatbin")"#);
    project.cargo_cuda("build").exits(101).says("compute_35");
    let ran = project.cargo_cuda("build --archs 80,90 --message-format=json").ok();
    assert_eq!(project.cuda.images(&files(&ran)[0]), ["compute_90", "sm_80", "sm_90"]);
    let ran = project.cargo_cuda("report").env("CUDA_ARCHS", "86").ok();
    ran.says("sm_86").never_says("sm_90");
    project.cargo_cuda("build --archs 50").exits(2).says("cannot build sm_50");
}

#[test]
fn a_pinned_target_is_kept_and_named_and_may_leave_a_gap() {
    let project = foreign(r#"nvcc("-fatbin -gencode=arch=compute_90a,code=sm_90a k.cu -o OUT/k.fatbin")"#);
    let ran = project.cargo_cuda("build --archs 90 --message-format=json").ok();
    assert_eq!(project.cuda.images(&files(ran.says("demo: its script pins sm_90a for k.cu"))[0]), ["sm_90a"]);
    for _ in ["built", "fresh"] {
        let ran = project.cargo_cuda("build --archs 80,90").exits(1);
        ran.says("the device code of demo does not cover").says("k.cu has sm_90a, and lacks sm_80");
    }
}

#[test]
fn code_that_the_launcher_never_saw_is_still_read() {
    let script = r#"println!("cargo:rustc-link-search=shipped"); println!("cargo:rustc-link-lib=static=k")"#;
    let project = foreign(script.replace("=shipped\"", "={}/shipped\", env!(\"CARGO_MANIFEST_DIR\")").as_str());
    let project = project.with_headers(Headers::Few);
    project.write("shipped/notes", "");
    project.nvcc().args(["-lib", "-arch=sm_80", "k.cu", "-o", "shipped/libk.a"]).current_dir(&project.root).ok();
    std::fs::remove_file(project.path("k.cu")).unwrap();
    project.cargo_cuda("build --archs 86").ok();
    project.cargo_cuda("build --archs 90").exits(1).says("demo").says("has sm_80 compute_80, and lacks sm_90");
    project.cargo_cuda("build --no-launcher").env("CUDA_ARCHS", "90").ok();
}

#[test]
fn the_matrix_lists_only_what_each_file_has() {
    let mut project = foreign(EMBEDS_PTX);
    project.target = project.outside("target");
    project.write("src/main.rs", PRINTS_PTX);
    project.cargo_cuda("matrix --archs 80 --archs 90 --out-dir dist").ok();
    let index: Value = serde_json::from_slice(&std::fs::read(project.path("dist/index.json")).unwrap()).unwrap();
    for (entry, arch) in index["entries"].as_array().unwrap().iter().zip([80, 90]) {
        assert_eq!(entry["images"], json!([format!("compute_{arch}")]));
        project.command(project.path(format!("dist/sm{arch}/demo"))).ok().says(&format!(".target sm_{arch}\n"));
    }
    let mut without = project.cargo_cuda("matrix --archs 90 --out-dir dist --no-launcher");
    let path = format!("{}/bin:{}", project.cuda.root.display(), std::env::var("PATH").unwrap());
    without.env("PATH", path).exits(1).says("has compute_75, and lacks sm_90");
    assert!(!project.path("dist/sm90/demo").exists());
}

#[test]
fn in_a_mixed_graph_each_crate_is_built_once_by_its_own_means() {
    let project = foreign("");
    let own = r#"Build::new().file("own.cu").file_with("own.cu", |file| file.archs("90")).compile_fatbin("own")"#;
    project.package("", "demo", "[dependencies]\ntheirs.path = \"theirs\"\n[workspace]\n", own);
    project.write("own.cu", kernel("own", "1")).write("theirs/k.cu", kernel("k", "2")).write("theirs/src/lib.rs", "");
    package(&project, "theirs", "theirs", "", r#"nvcc("-fatbin k.cu -o OUT/k.fatbin")"#);
    for (flags, expected) in [("", "sm_86"), ("--archs 80", "sm_80")] {
        let mut build = project.cargo_cuda(&format!("build -v --message-format=json {flags}"));
        let ran = build.env("NVCC_APPEND_FLAGS", "-arch=sm_86").env("CUDA_BUILD_STEPS", "off").ok();
        ran.says("`-arch=sm_86` in NVCC_APPEND_FLAGS is left out");
        assert_eq!(ran.stderr.matches("as given:").count(), 1);
        let machine_code =
            |build: &Value| project.cuda.images(build["files"][0].as_str().unwrap().as_ref())[1..].join(" ");
        assert_eq!(Vec::from_iter(ran.messages("build").iter().map(machine_code)), ["sm_90", expected]);
    }
}
