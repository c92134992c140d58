//! What published scripts do, each in a small crate, on a machine with no GPU and no driver.

use cuda_tests::{Headers, Project, Run, lasting_dir};

use super::{files, foreign, in_shell, kernel, package};

#[test]
fn the_list_breaks_no_call_that_worked() {
    let project = foreign("");
    project.write("main.cu", kernel("k", "1") + "int main() {}");
    let nvcc = |line: &str| in_shell(&project, "--archs 80,90", &format!("nvcc -arch=sm_86 {line}")).ok();
    nvcc("--optix-ir k.cu -o k.optixir");
    assert!(project.path("k.optixir").is_file());
    nvcc("-M k.cu").says("k.o : k.cu");
    for (line, output) in [("-dlto -lib k.cu", "libk.a"), ("-dlto main.cu", "main")] {
        let mut command =
            in_shell(&project, "--archs 80-real,90-real", &format!("nvcc -arch=sm_86 {line} -o {output}"));
        command.env_remove(Headers::None.variable().unwrap().0).ok();
        let images = project.cuda.images(&project.path(output));
        assert!(["sm_80", "sm_90"].iter().all(|arch| images.iter().any(|it| it == arch)), "{line}: {images:?}");
    }
}

#[test]
fn a_verbose_call_is_cached_and_still_shows_its_commands() {
    let project = foreign("");
    in_shell(&project, "", "nvcc --verbose -ptx k.cu").ok().says("#$ ").says("cicc");
    let project = foreign(r#"nvcc("--verbose -ptx k.cu -o OUT/k.ptx")"#);
    project.cargo_cuda("build -v").ok().never_says("passed to nvcc").says("--verbose");
}

#[test]
fn host_code_links_into_a_shared_library() {
    let script = r#"nvcc("-lib k.cu -o OUT/libk.a");
        println!("cargo:rustc-link-search={}", std::env::var("OUT_DIR").unwrap());
        println!("cargo:rustc-link-lib=static=k\ncargo:rustc-link-lib=cudart\ncargo:rustc-link-lib=stdc++")"#;
    let project = foreign("").with_headers(Headers::Few);
    package(&project, "", "demo", "[lib]\ncrate-type = [\"cdylib\"]\n[workspace]\n", script);
    project.write("k.cu", "thread_local int counter;\nextern \"C\" int next() { return ++counter; }\n");
    project.write("src/lib.rs", r#"extern "C" { fn next() -> i32; } #[no_mangle] unsafe fn go() -> i32 { next() }"#);
    project.cargo_cuda("build --lib --archs 80").ok();
}

#[test]
fn cmakes_native_is_the_list() {
    let mut project = Project::new("").with_headers(Headers::All).with_programs(&["cmake", "make"]);
    project.target = lasting_dir("native");
    let script = r#"cmake::Config::new(".").profile("Release").build()"#;
    package(&project, "", "demo", "[build-dependencies]\ncmake = \"0.1\"\n[workspace]\n", script);
    project.write("k.cu", kernel("k", "1")).write(
        "CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.24)\nset(CMAKE_CUDA_ARCHITECTURES native)\nproject(k CUDA)\n\
         file(WRITE ${CMAKE_SOURCE_DIR}/../heard \"${CMAKE_CUDA_ARCHITECTURES_NATIVE} $ENV{CUDAARCHS}\")\n\
         add_library(k STATIC k.cu)\ninstall(TARGETS k DESTINATION .)\n",
    );
    project.cargo("clean -p demo").ok();
    let built = project.cargo_cuda("build --archs 80-real,100f-real --message-format=json").ok();
    assert_eq!(std::fs::read_to_string(project.outside("heard")).unwrap(), "80-real;100-real 80-real;100-real");
    assert!(files(&built).iter().all(|file| project.cuda.images(file).len() == 2));
}

#[test]
fn a_failed_cmake_configuration_does_not_outlast_its_cause() {
    let mut project = Project::new("").with_programs(&["cmake", "make"]);
    project.target = lasting_dir("sticky");
    let script = r#"cmake::Config::new(".").build_target("all").build()"#;
    package(&project, "", "demo", "[build-dependencies]\ncmake = \"0.1\"\n[workspace]\n", script);
    project.write("k.cu", kernel("k", "1")).write(
        "CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.24)\nproject(k NONE)\nset(FOUND \"$ENV{CUDACXX}\" CACHE STRING \"\")\n\
         if(NOT FOUND)\nmessage(FATAL_ERROR \"no CUDA\")\nendif()\n",
    );
    project.cargo("clean -p demo").ok();
    project.cargo("build").exits(101).says("no CUDA");
    project.cargo_cuda("build --archs 80").ok().says("Retrying");
    project
        .write("CMakeLists.txt", "message(FATAL_ERROR broken)")
        .write("build.rs", format!("fn main() {{ {script}; }}"));
    assert!(project.cargo_cuda("build --archs 80").exits(101).stderr.matches("Retrying").count() <= 1);
}

#[test]
fn a_scripts_failed_call_ends_in_help() {
    let wgmma = r#"__global__ void k() { asm volatile("wgmma.fence.sync.aligned;"); }"#;
    for (call, source, flags, help) in [
        ("-cubin", wgmma, "--archs 90", "such as `90a`"),
        ("-cubin -arch=sm_35", "", "", "as in `--archs 80`"),
        ("-cubin -ccbin no-such-compiler", "", "", "install g++"),
        ("-cubin", "#include <cusolverDn.h>", "", "--with cusolver`"),
    ] {
        let project = foreign(&format!(r#"nvcc("{call} k.cu -o OUT/k.cubin")"#));
        let ran = project.write("k.cu", source).cargo_cuda(&format!("build {flags}")).exits(101);
        assert!(ran.stderr.lines().last().unwrap().contains(help), "{}", ran.stderr);
    }
}

/// A program that calls into a `-sys` crate, which has no script and only names `libraries`.
fn user_of_sys_crate(libraries: &[&str]) -> Project {
    let project = foreign("");
    package(&project, "", "demo", "[dependencies]\nold-cuda-sys.path = \"sys\"\n[workspace]\n", "");
    std::fs::remove_file(project.path("k.cu")).unwrap();
    let links: String = libraries.iter().map(|name| format!("#[link(name = {name:?})] ")).collect();
    project
        .write("sys/Cargo.toml", "[package]\nname = \"old-cuda-sys\"\nedition = \"2021\"\n")
        .write("sys/src/lib.rs", format!(r#"{links} extern "C" {{ pub fn cuInit(flags: u32) -> u32; }}"#))
        .write("src/main.rs", "fn main() { unsafe { old_cuda_sys::cuInit(0) }; }");
    project
}

#[test]
fn a_crate_that_only_names_its_libraries_links_or_is_told_what_to_install() {
    user_of_sys_crate(&["cuda", "cudart", "culibos"]).cargo_cuda("build").ok();
    user_of_sys_crate(&["cuda", "cusolver"]).cargo_cuda("build").exits(101).says("--version 13.2 --with cusolver`");
}

#[test]
#[cfg_attr(system_toolkit, ignore = "needs a machine without a toolkit of its own")]
fn setup_installs_the_libraries_that_the_build_lacks() {
    let project = user_of_sys_crate(&["cuda", "curand"]);
    let in_home = |arguments| {
        let mut command = project.cargo_cuda(arguments);
        command.env_remove("CUDA_PATH").env("CARGO_CUDA_HOME", project.outside("home"));
        command.env("PIP_USER", "1").env("PIP_REQUIRE_VIRTUALENV", "1").env("PIP_NO_CACHE_DIR", "1");
        command
    };
    in_home("setup --from wheels").ok();
    in_home("build --setup").ok().says("with curand");
    in_home("build --setup").ok().never_says("Installing");
}

#[test]
fn on_github_the_launcher_comes_before_what_earlier_steps_added() {
    let project = foreign("");
    let file = project.write("path", "/usr/local/cuda/bin\n").path("path");
    let printed = project.cargo_cuda("env --shell github").env("GITHUB_PATH", &file).ok().stdout;
    let added = std::fs::read_to_string(file).unwrap();
    assert!(added.starts_with("/usr/local/cuda/bin\n"));
    assert!(printed.contains(&format!("\nNVCC={}/nvcc\n", added.lines().last().unwrap())), "{added}{printed}");
}

#[test]
fn an_output_with_no_architectures_is_no_fault() {
    foreign(r#"nvcc("--optix-ir k.cu -o OUT/k.optixir")"#).cargo_cuda("build --archs 80").ok();
}

#[test]
fn a_scripts_own_program_hears_the_list_only_while_the_script_runs() {
    let script = r#"nvcc("-lcuda ask.cu -o ../ask"); assert_eq!(std::process::Command::new("../ask").status().unwrap().code(), Some(86))"#;
    let project = foreign(script).with_headers(Headers::All);
    project.write(
        "ask.cu",
        "int main() { cudaDeviceProp it; return cudaGetDeviceProperties(&it, 0) ? 1 : it.major * 10 + it.minor; }",
    );
    project.cargo_cuda("build --archs 86").ok();
    project.command(project.outside("ask")).env("CUDA_VISIBLE_DEVICES", "").exits(1);
}

#[test]
fn a_scripts_own_debug_flag_gives_way_to_trimmed_paths() {
    let project = super::foreign(r#"nvcc("-ptx -G -arch=sm_75 k.cu -o OUT/k.ptx")"#);
    project.write("src/main.rs", super::PRINTS_PTX);
    project.cargo_cuda("run").env("CUDA_BUILD_PATHS", "trimmed").ok().says("1001").never_says(", debug");
}
