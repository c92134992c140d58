//! `run`, `test` and `env`, and what the verbs say of a foreign build.

use cuda_tests::{Run, conda_package};

use super::{EMBEDS_PTX, PRINTS_PTX, foreign, kernel};

#[test]
fn run_and_test_find_the_shared_runtime_and_pass_the_result_through() {
    let project = foreign(&format!(r#"{EMBEDS_PTX}; println!("cargo:rustc-link-lib=cudart")"#));
    project.write(
        "src/main.rs",
        r#"extern "C" { fn cudaRuntimeGetVersion(version: *mut i32) -> i32; }
           fn version() -> i32 { let mut version = 0; unsafe { cudaRuntimeGetVersion(&mut version) }; version }
           fn main() { println!("{} {:?}", version(), Vec::from_iter(std::env::args().skip(1))); std::process::exit(7) }
           #[test] fn passes() { assert_eq!(version(), 13020) }
           #[test] fn fails() { panic!() }"#,
    );
    let ran = project.cargo_cuda("run -- --quiet b").exits(7);
    ran.never_says("__runner");
    assert_eq!(ran.stdout, "13020 [\"--quiet\", \"b\"]\n");
    project.cargo_cuda("test passes -- --exact").ok().says("1 passed");
    project.cargo_cuda("test").exits(101).says("1 failed");
}

#[test]
fn a_failed_build_starts_with_nvccs_error() {
    let project = foreign(&format!(r#"println!("TARGET = Some(noise)"); {EMBEDS_PTX}"#));
    let ran = project.write("k.cu", kernel("k", "missing")).cargo_cuda("build").exits(101);
    let first = ran.stderr.split_once("error").unwrap().1;
    assert!(first.starts_with(": identifier \"missing\" is undefined\n --> k.cu:1:"), "{}", ran.stderr);
    assert_eq!(ran.never_says("noise").says("the compiler failed").stderr.matches("is undefined").count(), 1);
    project.cargo_cuda("build -v").exits(101).says("noise");
}

#[test]
fn a_scripts_own_device_debug_is_kept_and_named_unless_the_variable_says_otherwise() {
    let project = foreign(&EMBEDS_PTX.replace("-ptx", "-ptx -G"));
    project.write("src/main.rs", PRINTS_PTX);
    project.cargo_cuda("run").ok().says("sm_75, debug").says("compiles k.cu with `-G`").says("many times slower");
    let ran = project.cargo_cuda("run").env("CUDA_BUILD_DEBUG", "lines").ok();
    ran.says(".loc").never_says("sm_75, debug").never_says("`-G`");
}

#[test]
fn each_shell_gets_the_same_values_whatever_the_path_holds() {
    let project = foreign("");
    let env = |shell: &str| {
        let mut command = project.cargo_cuda(&format!("env --archs 80,90a --shell {shell}"));
        command.env("CARGO_CUDA_HOME", project.outside("it's $HOME `x` \\")).ok().stdout
    };
    let expected = env("github");
    assert!(
        expected.contains("\nCUDAARCHS=80;90a-real\n") && expected.contains("\nCUDA_COMPUTE_CAP=80\n"),
        "{expected}"
    );
    for shell in ["sh".into(), conda_package("fish", &["fish"]).join("bin/fish")] {
        let script = env(shell.file_name().unwrap().to_str().unwrap()) + "env";
        let actual = project.command(&shell).arg("-c").arg(script).ok().stdout;
        assert!(expected.lines().all(|line| actual.lines().any(|own| own == line)), "{expected}\n{actual}");
    }
    assert!(env("powershell").contains("it''s $HOME `x` \\/launchers/"));
    project.cargo_cuda("env").env_remove("CUDA_PATH").env("NVCC", "nowhere").exits(2).says("is not a program");
}
