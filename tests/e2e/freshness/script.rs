//! What a script itself goes by, where its helper keeps old results.

use std::fs;

use cuda_tests::{Headers, Run};

use super::{by_hand, copy_old, gives, source, with_helper};
use crate::launcher::{EMBEDS_PTX, package};

#[test]
fn a_define_in_a_bindgen_cuda_script() {
    let script = r#"bindgen_cuda::Builder::default().kernel_paths(vec!["k.cu"]).arg("-DN=1001").build_ptx().unwrap()"#;
    let project = with_helper(by_hand(""), "bindgen", r#"bindgen_cuda = "=0.1.6""#, script);
    gives(project.write("v.h", "#define V N"), "--archs 80", 1001);
    let edited = fs::read_to_string(project.path("build.rs")).unwrap().replace("N=1001", "N=1002");
    gives(project.write("build.rs", edited), "--archs 80", 1002);
}

#[test]
fn a_header_that_a_cudaforge_script_generates() {
    let script = r##"println!("cargo:rerun-if-env-changed=VALUE");
        let out = std::env::var("OUT_DIR").unwrap();
        std::fs::write(format!("{out}/made.h"), format!("#define V {}", std::env::var("VALUE").unwrap())).unwrap();
        cudaforge::KernelBuilder::new().source_files(["k.cu", "j.cu"]).arg(&format!("-I{out}")).build_ptx().unwrap()"##;
    let project = with_helper(by_hand(""), "cudaforge", r#"cudaforge = "=0.1.6""#, script);
    project.write("v.h", "#include <made.h>").write("j.cu", source());
    let run = |value: &str| project.cargo_cuda("run --archs 80").env("VALUE", value).ok();
    run("1001").says(" 1001;");
    run("1002").says(" 1002;").says("Stale");

    // The script compiles that source again by itself, and the other is still right.
    project.write("k.cu", source().replace("= V", "= V + 1"));
    run("1002").says(" 1003;").never_says("Stale");
}

#[test]
fn a_cmake_file_that_the_script_does_not_watch() {
    let script = r#"cmake::Config::new("native").profile("Release").build()"#;
    let project = with_helper(
        by_hand("").with_headers(Headers::Few).with_programs(&["cmake", "make"]),
        "cmake",
        r#"cmake = "0.1""#,
        script,
    );
    let lists = "cmake_minimum_required(VERSION 3.24)\nproject(k CUDA)\ninclude(../../shared/flags.cmake)\nadd_library(k OBJECT ../k.cu)\n\
                 set_property(TARGET k PROPERTY CUDA_PTX_COMPILATION ON)\ninstall(FILES $<TARGET_OBJECTS:k> DESTINATION .)\n";
    project.write("native/CMakeLists.txt", lists).write("v.h", "#define V N");
    gives(project.write("../shared/flags.cmake", "add_definitions(-DN=1001)"), "--archs 80-virtual", 1001);
    project.write("../shared/flags.cmake", "add_definitions(-DN=1002)");
    gives(&project, "--archs 80-virtual", 1002).says("flags.cmake changed");
}

#[test]
fn a_file_that_the_script_reads_and_does_not_watch() {
    let project =
        by_hand(r#"nvcc(&format!("-ptx k.cu -DN={} -o OUT/k.ptx", std::fs::read_to_string("n.txt").unwrap()))"#);
    gives(project.write("v.h", "#define V N").write("n.txt", "1001"), "", 1001);
    project.write("README.md", "no input").cargo_cuda("run").ok().never_says("Compiling");
    gives(project.write("n.txt", "1002"), "", 1002).says("n.txt changed");
}

/// Compiles with `N` as `value` gives it, unless the output is there.
fn skipping(value: &str) -> String {
    let exists = r#"std::path::Path::new(&(std::env::var("OUT_DIR").unwrap() + "/k.ptx")).exists()"#;
    format!(r#"let n = {value}; if !{exists} {{ nvcc(&format!("-ptx k.cu -DN={{n}} -o OUT/k.ptx")) }}"#)
}

#[test]
fn a_module_a_watched_folder_and_what_a_dependency_tells() {
    let project = by_hand("");
    let value = r#"{ println!("cargo:rerun-if-changed=../conf");
        let number = |text: String| text.parse::<u32>().unwrap();
        let file = std::fs::read_dir("../conf").unwrap().next().unwrap().unwrap().path();
        include!("part.rs") + number(std::fs::read_to_string(file).unwrap()) + number(std::env::var("DEP_TILES_SIZE").unwrap()) }"#;
    package(&project, "", "demo", "[workspace]\n[dependencies]\ntiles.path = \"tiles\"", &skipping(value));
    let tell = |size: u32| {
        package(&project, "tiles", "tiles", "links = \"tiles\"", &format!(r#"println!("cargo:size={size}")"#))
    };
    tell(1);
    project.write("tiles/src/lib.rs", "").write("part.rs", "1000").write("../conf/n", "10").write("v.h", "#define V N");
    gives(&project, "", 1011);
    copy_old(&project.path("part.rs"), "2000");
    gives(&project, "", 2011).says("part.rs changed");
    copy_old(&project.outside("conf/n"), "20");
    gives(&project, "", 2021);
    tell(2);
    gives(&project, "", 2022).says("DEP_TILES_SIZE changed");
}

#[test]
fn any_file_of_a_package_whose_script_watches_nothing() {
    let project = by_hand(&skipping(r#"std::fs::read_to_string(["conf", "n"].join("/")).unwrap()"#));
    let script = fs::read_to_string(project.path("build.rs")).unwrap().replace("cargo:rerun-if-changed=build.rs", "");
    gives(project.write("build.rs", script).write("conf/n", "1001").write("v.h", "#define V N"), "", 1001);
    copy_old(&project.path("conf/n"), "1002");
    gives(&project, "", 1002);
}

#[test]
fn calls_that_write_one_file_in_turn_and_a_file_that_the_script_writes() {
    let project = by_hand(&format!(
        r#"std::fs::write("stamp", format!("{{:?}}", std::time::SystemTime::now())).unwrap();
           let out = std::env::var("OUT_DIR").unwrap();
           for name in ["k", "j"] {{ {}; std::fs::rename(format!("{{out}}/tmp.ptx"), format!("{{out}}/{{name}}.ptx")).unwrap() }}"#,
        EMBEDS_PTX.replace("(\"", "(&format!(\"").replace("k.cu -o OUT/k.ptx\"", "{name}.cu -o OUT/tmp.ptx\")")
    ));
    project.write("j.cu", "").write("v.h", "#include \"../far.h\"").write("../far.h", "#define V 1001");
    for profile in ["", "--release", ""] {
        gives(&project, profile, 1001).never_says("Stale");
    }
    gives(project.write("../far.h", "#define V 1002"), "", 1002);
    project.cargo("clean --workspace --release").ok();
}

#[test]
fn an_input_that_is_edited_between_the_script_reading_it_and_the_call() {
    let project = by_hand(
        r#"println!("cargo:rerun-if-changed=n");
           let n = std::fs::read_to_string("n").unwrap();
           if std::fs::rename("../next", "n").is_ok() { std::fs::write("n", "1002").unwrap() }
           std::thread::sleep(std::time::Duration::from_millis(20));
           if !std::path::Path::new(&(std::env::var("OUT_DIR").unwrap() + "/k.ptx")).exists() {
               nvcc(&format!("-ptx k.cu -DN={n} -o OUT/k.ptx"))
           }"#,
    );
    project.write("n", "1001").write("../next", "").write("v.h", "#define V N");
    gives(&project, "", 1002).says("demo/n was written");
}
