//! Libraries that compile, and would not link.

use cuda_tests::{Headers, Run, Spec, conda_package};

use super::{ONE, kernel, rustc, script, value};

#[test]
fn a_build_may_have_the_name_of_a_library_that_it_links() {
    let mut script = script(Spec::new().dir("cuda").compile("cuda"), Headers::Few, "1");
    let call = "extern \"C\" int cuInit(unsigned);\nextern \"C\" int value() { return cuInit(0); }";
    script.write("cuda/k.cu", kernel("k", "1") + call);
    script.invoke().envs(ONE).ok().says("this library hides CUDA's libcuda from the linker");

    script.calls = vec![Spec::new().dir("cuda").link("cuda").compile("cuda")];
    rustc(&script, script.invoke().envs(ONE).ok().never_says("hides")).ok();
    script.command("readelf").args(["--dynamic", "main"]).ok().says("[libcuda.so.1]");
}

#[test]
fn a_compiler_newer_than_the_linker_brings_its_library_when_that_is_needed() {
    let script = script(Spec::new().file("a.cpp").compile("k"), Headers::Few, "1");
    let newer = conda_package("gcc-15", &["gxx_impl_linux-64=15"]).join("bin/x86_64-conda-linux-gnu-g++");
    let mut build = script.invoke();
    build.envs(ONE).env("NVCC_CCBIN", newer);
    let linked_as_shared = || script.command("readelf").args(["--dynamic", "main"]).ok().stdout.contains("libstdc++");

    script.write("a.cpp", "int* volatile kept;\nextern \"C\" int value() { return *(kept = new int(7)); }");
    assert!(value(&script, &build.ok()) == "7" && linked_as_shared());

    // Only gcc 15's library has this function, which its <format> calls.
    let newest = "extern \"C\" void _ZNSt8__format26__with_encoding_conversionERKSt6locale();\n\
                  void (*volatile kept)() = _ZNSt8__format26__with_encoding_conversionERKSt6locale;\n\
                  extern \"C\" int value() { return kept ? 8 : 0; }";
    script.write("a.cpp", newest);
    assert!(value(&script, &build.ok()) == "8" && !linked_as_shared());
}

/// The linker's error is real. The device code is 3 GB of nothing, which takes no room on disk.
#[test]
#[cfg(target_arch = "x86_64")]
fn a_link_that_overflows_comes_with_the_way_out() {
    let mut project = cuda_tests::Project::prebuilt(&[]);
    project.target = project.outside("target");
    let source = r#"std::arch::global_asm!(".section .bss.nv_fatbin,\"aw\",@nobits", "start: .skip 3<<30", "end: .skip 1",
        ".text", ".globl value", "value: lea rax, [rip + start]", "lea rax, [rip + end]", "ret");
        extern "C" { fn value(); } fn main() { unsafe { value() } }"#;
    let failed = project.write("src/main.rs", source).cargo_cuda("build").exits(101);
    failed.says("the program is too large to link").says("`compress(true)`").says("cargo cuda prune");
}

#[test]
#[cfg(target_arch = "x86_64")]
#[ignore = "slow: writes several GB"]
fn a_script_that_builds_over_two_gb_says_so() {
    let script = script(Spec::new().file("a.cpp").compile("k"), Headers::Few, "1");
    let source = r#"asm(".section .nv_fatbin,\"a\"\ncode: .skip 2200000000\n.text\n.globl value\nvalue: lea code(%rip), %rax\nret");"#;
    let built = script.write("a.cpp", source).invoke().envs(ONE).env("CUDA_BUILD_CACHE", "off").ok();
    built.says("this script has built 2.2 GB").says("`compress(true)`");
    rustc(&script, &built).exits(1).says("relocation");
}
