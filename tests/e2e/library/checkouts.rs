//! Another checkout gets what the first one compiled, and its line information leads to its own files.

use std::path::Path;

use cuda_build::Paths;
use cuda_build::manifest::{BuildRecord, Outcome};
use cuda_tests::{Headers, Project, Run, Script, Spec, ran, with_outcome};

use super::{ONE, kernel, read};

const SOURCE: &str = "#include \"shared.h\"
namespace { __global__ void hidden(const char** p) { *p = __FILE__; } }
__global__ void k(int* p) { *p = twice(*p); }
void launch() { hidden<<<1, 1>>>(0); }
";
const SHARED: &str = "inline __device__ int twice(int x) {\n    return x * x + 2;\n}\n";

fn holds(file: &Path, text: impl AsRef<Path>) -> bool {
    let text = text.as_ref().as_os_str().as_encoded_bytes();
    cuda_build_formats::bytes::find(&std::fs::read(file).unwrap(), text).is_some()
}

fn outputs(build: &BuildRecord) -> Vec<&Path> {
    build.sources.iter().map(|source| source.call.as_ref().unwrap().output.as_path()).collect()
}

/// A member `k` of a workspace, with the target folder in the workspace.
fn build_in(script: &Script, checkout: &Path, variables: &[(&str, &str)]) -> Vec<BuildRecord> {
    let out_dir = checkout.join("target/debug/build/k-0123/out");
    let generated = out_dir.join("generated.cu");
    script.write(&generated, kernel("generated", "1"));
    let spec = Spec::new().file("k.cu").include("../include").compress(false).archs("80");
    let calls = [spec.file("host.cpp").file(&generated).compile("library"), spec.compile_ptx("ptx")];
    let given = script.invoke();
    let mut command = std::process::Command::new(given.get_program());
    command.envs(given.get_envs().filter_map(|(name, value)| Some((name, value?)))).env_remove("CARGO_MAKEFLAGS");
    command.arg(serde_json::to_string(&calls).unwrap()).current_dir(checkout.join("k")).env("OUT_DIR", &out_dir);
    command.env("CARGO_MANIFEST_DIR", checkout.join("k")).env("CUDA_BUILD_ROOT", checkout);
    command.envs(variables.iter().copied()).ok();
    cuda_build::manifest::Manifest::read(&out_dir).unwrap().unwrap().builds
}

fn check_out(script: &Script, name: &str) -> std::path::PathBuf {
    let root = script.outside(name);
    script.write(root.join("k/k.cu"), SOURCE).write(root.join("include/shared.h"), SHARED);
    script.write(root.join("k/host.cpp"), "int host() { return 1; }\n");
    root
}

#[test]
fn a_second_checkout_runs_no_compiler_and_names_no_other_folder() {
    let script = Script::new([]).with_headers(Headers::Few);
    let (first, second) = (check_out(&script, "first"), check_out(&script, "deeper/é second"));
    build_in(&script, &first, &[]);
    std::fs::remove_dir_all(&first).unwrap();
    let builds = build_in(&script, &second, &[]);
    assert_eq!(with_outcome(&builds[0], Outcome::Cached), ["k.cu", "host.cpp", "generated.cu"]);
    assert_eq!(with_outcome(&builds[1], Outcome::Cached), ["k.cu"]);
    let ptx = read(&builds[1].files[0]);
    assert!(ptx.contains(" \"k/k.cu\"") && ptx.contains(" \"include/shared.h\""), "{ptx}");

    let cached: Vec<_> = outputs(&builds[0]).into_iter().map(|file| std::fs::read(file).unwrap()).collect();
    assert!(outputs(&builds[0]).iter().all(|file| !holds(file, script.outside("")) && !holds(file, "/proc/self")));
    let lines = std::process::Command::new("addr2line").arg("-e").arg(outputs(&builds[0])[1]).arg("0").ok().stdout;
    assert!(second.join(lines.trim().strip_suffix(":1").unwrap()).is_file(), "{lines}");
    std::fs::remove_dir_all(second.join("target")).unwrap();
    let cold = build_in(&script, &second, &[("CUDA_BUILD_CACHE", "off")]);
    assert!(outputs(&cold[0]).into_iter().map(|file| std::fs::read(file).unwrap()).eq(cached));
}

/// compute-sanitizer shows a host frame's file without the folder that the debug information gives for it.
#[test]
fn host_code_names_its_files_from_the_root_or_absolutely() {
    let script = Script::new([]).with_headers(Headers::Few).with_programs(&["clang++"]);
    let root = check_out(&script, "checkout");
    for (compiler, debug) in [("g++", "lines"), ("clang++", "lines"), ("g++", "full"), ("clang++", "full")] {
        let builds = build_in(&script, &root, &[("NVCC_CCBIN", compiler), ("CUDA_BUILD_DEBUG", debug)]);
        let table = script.command("readelf").arg("--debug-dump=rawline").arg(outputs(&builds[0])[0]).ok().stdout;
        let (folders, files) = table.split_once("The File Name Table").unwrap();
        let words = |line: &str| Vec::from_iter(line.split_whitespace().map(str::to_owned));
        let file = words(files.lines().find(|line| line.ends_with("k.cu")).unwrap());
        let folder = folders.lines().map(words).find(|row| row.first() == Some(&file[1])).unwrap();
        let named = Path::new(folder.last().unwrap()).join(file.last().unwrap());
        let expected = if debug == "full" { root.join("k/k.cu") } else { "k/k.cu".into() };
        assert_eq!(named, expected, "{compiler} {debug}");
        let found = script.command("addr2line").arg("-e").arg(outputs(&builds[0])[1]).arg("0").ok().stdout;
        assert!(root.join(found.trim().strip_suffix(":1").unwrap()).is_file(), "{compiler} {debug}: {found}");
    }
}

/// Each checkout has its own neighbour, and both may name one of the first checkout's files outright.
#[test]
fn a_checkout_is_never_given_the_code_of_another_ones_files() {
    let script = Script::new([Spec::new().file("k.cu").compile_ptx("k")]).with_headers(Headers::None);
    let source = format!(
        "#include \"../beside.h\"\n#include \"{}\"\n{}",
        script.outside("a/p/own.h").display(),
        kernel("k", "BESIDE + OWN")
    );
    let build = |root: &str| {
        let root = script.outside(root);
        script.write(root.join("k.cu"), &source).clean();
        script
            .invoke()
            .current_dir(&root)
            .env("CARGO_MANIFEST_DIR", &root)
            .env("CUDA_BUILD_ROOT", &root)
            .envs(ONE)
            .ok();
        read(&script.records()[0].files[0])
    };
    for (file, text) in
        [("a/beside.h", "BESIDE 100"), ("b/beside.h", "BESIDE 200"), ("a/p/own.h", "OWN 1"), ("b/p/own.h", "OWN 1")]
    {
        script.write(script.outside(file), format!("#define {text}\n"));
    }
    assert!(build("a/p").contains(", 101;"));
    assert!(build("b/p").contains(", 201;"));
    script.write(script.outside("a/p/own.h"), "#define OWN 2\n");
    assert!(build("b/p").contains(", 202;"));
}

#[test]
fn a_source_generated_in_another_target_folder_is_not_optimised_again() {
    let mut script = Script::new([]).with_headers(Headers::None);
    let mut build = |target: &str| {
        script.out_dir = script.outside(target);
        let source = script.out_dir.join("made.cu");
        script.write(&source, "\nnamespace { __device__ int n; }\n__global__ void k(int* p) { *p = n++; }\n");
        script.calls = vec![Spec::new().file(&source).compress(false).compile_fatbin("k")];
        script.build(&ONE)
    };
    let (_, second) = (build("first"), build("the second"));
    assert_eq!((ran(&second, "cicc"), ran(&second, "ptxas")), (vec![], vec![]));
    assert!(holds(&second.files[0], script.outside("the second")) && !holds(&second.files[0], script.outside("first")));
    let moved = std::fs::read(&second.files[0]).unwrap();
    std::fs::remove_file(&second.files[0]).unwrap();
    assert!(moved == std::fs::read(&script.build(&[ONE[0], ("CUDA_BUILD_CACHE", "off")]).files[0]).unwrap());
}

#[test]
fn cargo_shows_a_script_the_root_of_its_workspace() {
    let project = Project::new("").with_headers(Headers::None);
    project.package(
        "",
        "demo",
        "[dependencies]\nk = { path = \"crates/k\" }\nfar = { path = \"../far\" }\n[workspace]",
        "",
    );
    for (folder, name) in [("crates/k", "k"), ("../far", "far")] {
        project.package(folder, name, "", &format!("Build::new().file(\"k.cu\").compile_ptx(\"{name}\")"));
        project.write(format!("{folder}/src/lib.rs"), "").write(format!("{folder}/k.cu"), kernel("k", "1"));
    }
    let builds = project.builds(&ONE);
    let ptx = |name| read(&builds.iter().find(|build| build.name == name).unwrap().files[0]);
    assert!(ptx("k").contains("1 \"crates/k/k.cu\""), "{}", ptx("k"));
    assert!(ptx("far").contains(&format!("1 {:?}", project.outside("far/k.cu"))), "{}", ptx("far"));
}

#[test]
fn trimmed_outputs_name_no_folder_of_this_machine_or_the_build_fails() {
    let spec = Spec::new().file("k.cu").include("include").compress(false).archs("80").paths(Paths::Trimmed);
    let mut script = Script::new([spec.file("host.cpp").rdc(true).compile("library"), spec.compile_fatbin("fatbin")]);
    script.write("k.cu", SOURCE).write("include/shared.h", SHARED.replace("x * x", "__shfl_sync(~0u, x, 1)"));
    script.write("host.cpp", "const char* host() { return __FILE__; }\n");
    // As for a crate from a registry.
    let outside = [("CUDA_BUILD_ROOT", "")];
    let builds = script.builds(&outside);
    for file in builds.iter().flat_map(outputs) {
        assert!(!holds(file, script.outside("")) && !holds(file, &script.cuda.root), "{}", file.display());
    }
    assert!(holds(&builds[1].files[0], "demo-0.1.0/include"));

    let named = format!("\"{}\"", script.path("data").display());
    script.calls = vec![spec.define("__FILE_OF_DATA", &*named).compile_fatbin("fatbin")];
    script.write("k.cu", "__global__ void k(const char** p) { *p = __FILE_OF_DATA; }");
    script.invoke().exits(1).says("paths are to be trimmed, but the code of").says("CUDA_BUILD_PATHS=relative");
    script.invoke().env("CUDA_BUILD_DEBUG", "full").exits(1).says("cannot be trimmed: it is built with -G");
    script.invoke().env("CUDA_BUILD_PATHS", "short").exits(1).says("absolute, relative, trimmed");
}
