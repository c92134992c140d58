//! A default compiler or a C library that is too new for the toolkit, and `doctor`.

use std::os::unix::fs::symlink;

use cuda_tests::{Cuda, Headers, Run, Spec, conda_package, program, shell_script};

use super::{ONE, script};

#[test]
fn an_installed_compiler_that_fits_is_picked() {
    let mut script = script(Spec::new().dir("cuda").compile_ptx("k"), Headers::Few, "1");
    script.cuda = Cuda::conda("12.9", &[]);
    let (too_new, bin) = (conda_package("gcc-15", &["gxx_impl_linux-64=15"]), script.outside("bin"));
    for name in ["c++", "g++", "gcc"] {
        shell_script(&bin.join(name), &format!("exec {:?} \"$@\"", too_new.join("bin/x86_64-conda-linux-gnu-g++")));
    }
    let cause = "gcc 15 is too new for CUDA 12.9, which accepts up to 14";
    let (mut build, mut doctor) = (script.invoke(), script.cargo_cuda("doctor --no-build"));
    let refused = build.envs(ONE).env("PATH", &bin).exits(1);
    assert!(refused.stderr.starts_with(&format!("error: {cause}: install g++-14, or")), "{}", refused.stderr);
    doctor.env("PATH", &bin).exits(3).says("install g++-14, or");

    symlink(program("g++"), bin.join("g++-13")).unwrap();
    build.ok().says(&format!("using {}/g++-13, because {cause}", bin.display()));
    doctor.ok().says(&format!("/g++-13, because {cause}"));
    build.env("CXX", "g++").exits(1).says("install g++-14 and set NVCC_CCBIN=g++-14");
}

/// The two headers stand in for what glibc 2.41 adds, since no package has it for a machine with an older one.
#[test]
fn a_glibc_that_clashes_with_the_toolkit_is_named() {
    let mut script = script(Spec::new().dir("cuda").compile_ptx("k"), Headers::All, "1");
    script.cuda = Cuda::conda("12.9", &[]);
    let glibc = script.outside("glibc");
    let features = "#include_next <features.h>\n#undef __GLIBC_MINOR__\n#define __GLIBC_MINOR__ 41\n";
    let math = "#include_next <math.h>\nextern \"C\" double sinpi(double) noexcept(true);\n";
    script.write(glibc.join("features.h"), features).write(glibc.join("math.h"), math);
    let variables = [ONE[0], ("CXX", "g++"), ("CXXFLAGS", &format!("-isystem {}", glibc.display()))];
    let (cause, failed) = ("glibc 2.41 is too new for CUDA 12.9", script.invoke().envs(variables).exits(1));
    assert!(failed.says("use CUDA 13.2").stderr.starts_with(&format!("error: {cause}")), "{}", failed.stderr);
    script.cargo_cuda("doctor --no-build").envs(variables).exits(3).says(cause);
    script.cuda = Cuda::standard();
    script.cargo_cuda("doctor --no-build").envs(variables).ok();
}

#[test]
fn doctor_finds_what_only_a_real_build_shows() {
    let script = script(Spec::new().compile("k"), Headers::Few, "1");
    let kernel = |name: &str, value: &str| {
        let mut doctor = script.cargo_cuda("doctor --message-format=json");
        let checks = doctor.env(name, value).env("CUDA_BUILD_SKIP", "1").exits(3).messages("check");
        let failed = Vec::from_iter(checks.iter().filter(|check| check["status"] == "error"));
        assert!(failed.len() == 1 && failed[0]["subject"] == "kernel" && failed[0]["cure"].is_string(), "{failed:?}");
        failed[0]["detail"].to_string()
    };
    assert!(kernel("NVCC_APPEND_FLAGS", "-include absent.h").contains("absent.h: No such file"));
    assert!(kernel("CXXSTDLIB", "absent").contains("it compiles, but does not link"));
}
