//! Each kind of caller, with and without the launcher.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use cuda_tests::{Headers, Project, Ran, Run, lasting_dir};

use super::{kernel, package};

/// The package, its build dependency and its script. Each makes `libk.a`, and some `k.ptx` too.
const CALLERS: [(&str, &str, &str); 5] = [
    (
        "by-cc",
        r#"cc = { version = "1", features = ["parallel"] }"#,
        r#"cc::Build::new().cuda(true).cudart("none").debug(false).flag("-arch=sm_86").files(["src/k.cu", "j.cu"]).compile("k")"#,
    ),
    (
        "by-cudaforge",
        r#"cudaforge = "=0.1.6""#,
        r#"let builder = cudaforge::KernelBuilder::new().source_files(["src/k.cu"]);
           builder.build_ptx().unwrap();
           builder.build_lib(std::env::var("OUT_DIR").unwrap() + "/libk.a").unwrap()"#,
    ),
    (
        "by-bindgen",
        r#"bindgen_cuda = "=0.1.6""#,
        r#"let builder = || bindgen_cuda::Builder::default().kernel_paths(vec!["src/k.cu"]);
           builder().build_ptx().unwrap();
           builder().build_lib(std::env::var("OUT_DIR").unwrap() + "/libk.a")"#,
    ),
    ("by-cmake", r#"cmake = "0.1""#, r#"cmake::Config::new(".").profile("Release").build()"#),
    ("by-hand", "", r#"nvcc("-t0 -arch=sm_86 -lib src/k.cu j.cu -o OUT/libk.a")"#),
];

const CMAKE: &str = "cmake_minimum_required(VERSION 3.24)\nset(CMAKE_CUDA_ARCHITECTURES 86)\nproject(k CUDA)\n\
                     add_library(k STATIC src/k.cu)\ninstall(TARGETS k DESTINATION .)\n";

/// Each caller's `OUT_DIR`.
fn out_dirs(ran: &Ran) -> BTreeMap<&'static str, PathBuf> {
    let runs = ran.messages("build-script-executed");
    let of = |name: &str| runs.iter().find(|run| run["package_id"].as_str().unwrap().contains(name)).unwrap();
    CALLERS.map(|(name, ..)| (name, of(name)["out_dir"].as_str().unwrap().into())).into()
}

/// The instructions in a PTX file, without line information.
fn instructions(path: &Path) -> Vec<String> {
    let text = std::fs::read_to_string(path).unwrap_or_default();
    text.lines().filter(|line| line.ends_with(';') || line.starts_with(".target")).map(String::from).collect()
}

#[test]
fn each_gets_the_code_that_it_gets_without_us_and_then_follows_a_list_and_a_header() {
    let mut project = Project::new("").with_headers(Headers::Few).with_programs(&["cmake", "make"]);
    // The callers' own dependencies are compiled once.
    project.target = lasting_dir("callers");
    project.write("Cargo.toml", format!("[workspace]\nresolver = \"2\"\nmembers = {:?}\n", CALLERS.map(|it| it.0)));
    for (name, dependency, script) in CALLERS {
        package(&project, name, name, &format!("[build-dependencies]\n{dependency}\n"), script);
        let source = format!("#include \"../../value.h\"\n{}", kernel("k", "*out * VALUE + threadIdx.x"));
        project.write(format!("{name}/src/k.cu"), source).write(format!("{name}/j.cu"), kernel("j", "2"));
        project.write(format!("{name}/src/lib.rs"), "");
    }
    project.write("by-cmake/CMakeLists.txt", CMAKE).write("value.h", "#define VALUE 0x1234\n");
    project.cargo("clean --workspace").ok();

    // Without the launcher, the callers need nvcc on PATH and the headers where NVIDIA's installer puts them.
    let path = format!("{}/bin:{}", project.cuda.root.display(), project.search_path);
    let headers = std::fs::read_dir(project.cuda.root.join("targets")).unwrap().next().unwrap().unwrap().path();
    let mut plain = project.cargo("build --message-format=json-render-diagnostics");
    let folders = out_dirs(&plain.env("PATH", path).env("CUDA_ROOT", headers).env("CUDA_COMPUTE_CAP", "86").ok());
    let code = |folder: &PathBuf| {
        let library = folder.join("libk.a");
        (project.cuda.images(&library), project.cuda.code_words(&library), instructions(&folder.join("k.ptx")))
    };
    let expected: Vec<_> = folders.values().map(code).collect();

    let ran = project.cargo_cuda("build -v").env("CUDA_COMPUTE_CAP", "86").ok();
    for ((name, folder), expected) in folders.iter().zip(&expected) {
        assert_eq!(code(folder), *expected, "{name}");
        assert!(project.cuda.dump("-elf", &folder.join("libk.a")).contains(".debug_line"), "{name} has no line info");
        ran.says(&format!("{name}: CUDA 13.2"));
        ran.says(&format!(
            "{name}: {}",
            if *name == "by-hand" { "passed to nvcc, because it links" } else { "compiled" }
        ));
    }
    ran.says(" registers, ").says("as given: nvcc").says("as run:   nvcc -lineinfo");
    project.cargo_cuda("build").env("CUDA_COMPUTE_CAP", "86").ok().never_says("Compiling by-").never_says("Stale");

    // CMake is given a list that this toolkit refuses.
    project.write("by-cmake/CMakeLists.txt", CMAKE.replace("86", "52"));
    project.cargo_cuda("build --archs 80-real").ok();
    project.write("value.h", "#define VALUE 0x4321\n");
    project.cargo_cuda("build --archs 80-real").ok().says("value.h changed");
    for (name, folder) in &folders {
        let (images, words, ptx) = code(folder);
        assert_eq!(images, ["sm_80"], "{name}");
        assert!(words.contains("0x00004321") && !words.contains("0x00001234"), "{name}: {words}");
        assert!(ptx.is_empty() || (ptx[0] == ".target sm_80" && ptx.concat().contains("17185")), "{name}: {ptx:?}");
    }
}
