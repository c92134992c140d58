//! Outputs that outlive `cargo clean`.

use std::fs;

use cuda_tests::{Headers, Project, Run};

use super::hidden::second_checkout;
use super::{by_hand, gives, source};
use crate::launcher::{foreign, in_shell};

/// Prints what the host code has for `V`.
const MAIN: &str = r#"extern "C" { fn value() -> i32; } fn main() { print!(" {};", unsafe { value() }) }"#;

/// A script that links `../kept/libk.a`, and runs `making` only if that is not there.
fn keeping_its_library(making: &str) -> Project {
    let script = format!(
        r#"let kept = std::path::Path::new("../kept").canonicalize().unwrap();
           if !kept.join("libk.a").exists() {{ {making} }}
           println!("cargo:rustc-link-search={{}}", kept.display());
           for name in ["static=k", "cudart_static", "stdc++"] {{ println!("cargo:rustc-link-lib={{name}}") }}"#
    );
    let project = foreign(&script).with_headers(Headers::Few);
    project.write("k.cu", source() + "extern \"C\" int value() { return V; }").write("v.h", "#define V 1001");
    project.write("src/main.rs", MAIN).write("../kept/notes", "the user's");
    project
}

#[test]
fn what_nvcc_wrote_is_removed_when_stale_and_kept_when_not() {
    let project = keeping_its_library(r#"nvcc("-c k.cu -o ../kept/k.o"); nvcc("--lib ../kept/k.o -o ../kept/libk.a")"#);
    gives(&project, "", 1001);
    gives(project.write("v.h", "#define V 1002"), "", 1002);

    project.cargo("clean -p demo").ok();
    gives(&project, "", 1002).never_says("Stale");
    project.cargo("clean -p demo").ok();
    gives(project.write("v.h", "#define V 1003"), "", 1003).says("v.h changed");
    assert_eq!(fs::read_to_string(project.outside("kept/notes")).unwrap(), "the user's");
}

#[test]
fn an_archive_that_no_call_wrote_stays_and_fails_every_build() {
    let archive = r#"std::process::Command::new("ar").args(["rcs", "../kept/libk.a"])
                         .arg(std::env::var("OUT_DIR").unwrap() + "/k.o").status().unwrap();"#;
    let project = keeping_its_library(&format!(r#"nvcc("-c k.cu -o OUT/k.o"); {archive}"#));
    gives(&project, "", 1001);
    project.write("v.h", "#define V 1002");
    for clean in [false, false, true] {
        if clean {
            project.cargo("clean -p demo").ok();
        }
        project.cargo_cuda("run").exits(1).says("old device code from").says("kept/libk.a").never_says(" 1001;");
    }
    gives(project.write("v.h", "#define V 1001"), "", 1001);
    fs::remove_file(project.outside("kept/libk.a")).unwrap();
    gives(project.write("v.h", "#define V 1002"), "", 1002);
}

#[test]
fn a_library_from_before_the_launcher_follows_its_sources_from_then_on() {
    let project = keeping_its_library(r#"nvcc("-lib k.cu -o ../kept/libk.a")"#);
    project.nvcc().args(["-lib", "-lineinfo", "k.cu", "-o", "../kept/libk.a"]).current_dir(&project.root).ok();
    gives(&project, "", 1001).never_says("Stale");
    project.write("v.h", "#define V 1002").cargo_cuda("run").exits(1).says("kept/libk.a");
    fs::remove_file(project.outside("kept/libk.a")).unwrap();
    gives(&project, "", 1002);
}

#[test]
fn an_output_that_the_user_changed_is_not_removed() {
    let project = by_hand(r#"if !std::path::Path::new("src/k.ptx").exists() { nvcc("-ptx k.cu -o src/k.ptx") }"#);
    gives(project.write("src/main.rs", r#"fn main() { print!("{}", include_str!("k.ptx")) }"#), "", 1001);
    gives(project.write("v.h", "#define V 1002"), "", 1002);

    let edited = fs::read_to_string(project.path("src/k.ptx")).unwrap() + "// mine\n";
    project.write("src/k.ptx", &edited).write("v.h", "#define V 1003");
    project.cargo_cuda("run").exits(1).says("src/k.ptx");
    assert_eq!(fs::read_to_string(project.path("src/k.ptx")).unwrap(), edited);
}

#[test]
fn a_file_that_is_checked_in_is_not_removed() {
    let script = r#"println!("cargo:rerun-if-env-changed=AGAIN"); if std::env::var("AGAIN").is_ok() { nvcc("-ptx k.cu -o src/k.ptx") }"#;
    let project = by_hand(script);
    project.write("src/main.rs", r#"fn main() { print!("{}", include_str!("k.ptx")) }"#);
    project.cargo_cuda("run").env("AGAIN", "1").ok();
    project.command("sh").args(["-c", "git init -q && git add src"]).ok();
    gives(&project, "", 1001).never_says("Stale");
    project.write("v.h", "#define V 1002").cargo_cuda("run").exits(1).says("src/k.ptx");
    project.cargo_cuda("run").env("AGAIN", "1").ok().says(" 1002;");
}

#[test]
fn an_output_that_is_no_plain_file_is_not_removed() {
    let project = by_hand(r#"nvcc("-ptx k.cu -o ../link"); nvcc("-ptx k.cu -o OUT/k.ptx")"#);
    std::os::unix::fs::symlink("/dev/null", project.outside("link")).unwrap();
    gives(&project, "", 1001);
    gives(project.write("v.h", "#define V 1002"), "", 1002);
    assert!(project.outside("link").is_symlink());
}

#[test]
fn profiles_and_plain_cargo_share_what_make_keeps_in_the_package() {
    let project = by_hand(
        r#"println!("cargo:rerun-if-changed=v.h");
           assert!(std::process::Command::new("make").status().unwrap().success()); if false { nvcc("") }
           std::fs::copy("k.ptx", std::env::var("OUT_DIR").unwrap() + "/k.ptx").unwrap()"#,
    )
    .with_programs(&["make"]);
    project.write("Makefile", "k.ptx: k.cu v.h\n\tnvcc -ptx k.cu -o k.ptx\n");
    for value in [1001, 1002] {
        project.write("v.h", format!("#define V {value}"));
        ["", "--release"].iter().for_each(|profile| _ = gives(&project, profile, value));
    }
    project.cargo("clean -p demo").ok();
    gives(&project, "--release", 1002).never_says("Stale");

    let path = format!("{}/bin:{}", project.cuda.root.display(), project.search_path);
    project.write("v.h", "#define V 1003").cargo("check --release").env("PATH", path).ok();
    gives(&project, "--release", 1003);
    gives(project.write("v.h", "#define V 1004"), "--release", 1004);
    project.cargo("clean --workspace --release").ok();
}

#[test]
fn other_features_do_not_get_the_code_that_is_kept() {
    let project = by_hand(
        r#"let n = if cfg!(feature = "more") { 1002 } else { 1001 };
           if !std::path::Path::new("../k.ptx").exists() { nvcc(&format!("-ptx k.cu -DN={n} -o ../k.ptx")) }
           std::fs::copy("../k.ptx", std::env::var("OUT_DIR").unwrap() + "/k.ptx").unwrap()"#,
    );
    let manifest = fs::read_to_string(project.path("Cargo.toml")).unwrap();
    project.write("Cargo.toml", manifest + "[features]\nmore = []").write("v.h", "#define V N");
    for (flags, value) in [("", 1001), ("--features more", 1002), ("", 1001)] {
        gives(&project, flags, value);
    }
}

const COPIES_FROM_OUTSIDE: &str = r#"if !std::path::Path::new("../k.ptx").exists() { nvcc("-ptx k.cu -o ../k.ptx") }
    std::fs::copy("../k.ptx", std::env::var("OUT_DIR").unwrap() + "/k.ptx").unwrap()"#;

#[test]
fn a_copy_of_what_another_checkout_left_is_not_taken_for_new() {
    let project = by_hand(COPIES_FROM_OUTSIDE);
    let second = second_checkout(&project, &[("v.h", "1001", "1002")]);
    gives(&project, "", 1001);
    project.cargo("clean -p demo").ok();
    project.cargo_cuda("run").current_dir(&second).ok().says("another checkout").says(" 1002;");
}

#[test]
fn a_call_is_remembered_though_no_verb_saw_it_end() {
    let project = by_hand(COPIES_FROM_OUTSIDE);
    in_shell(&project, "", "cargo build").ok();
    project.cargo("clean -p demo").ok();
    gives(project.write("v.h", "#define V 1002"), "", 1002).says("v.h changed");
}
