//! The verbs of Cargo and of its extensions, and `exec`.

use cuda_tests::{Project, Run, cargo_cuda_path};

use super::{EMBEDS_PTX, PRINTS_PTX, commit, foreign, kernel, package};

const TEST: &str = r#"#[test] fn shows() { main(); panic!() }"#;

/// Its script watches only itself, so plain Cargo would miss an edit of the kernel.
fn project() -> Project {
    let project = foreign(EMBEDS_PTX);
    project.write("src/main.rs", format!("{PRINTS_PTX}\n{TEST}"));
    project
}

#[test]
fn a_program_that_starts_cargo_gets_fresh_kernels_for_the_list() {
    let project = project();
    let by_path = || project.cargo_cuda("exec --archs 86 -- sh -c").arg("cargo -q run").ok();
    by_path().says(".target sm_86").says("1001");
    project.write("k.cu", kernel("k", "2002"));
    by_path().says("2002");

    project.write("k.cu", kernel("k", "3003"));
    let mut by_variable = project.cargo_cuda("exec --archs 86 -- sh -c");
    let built = by_variable
        .arg("$CARGO metadata --no-deps --format-version 1 && $CARGO rustc --bin demo --message-format json")
        .ok();
    built.says("workspace_root").says(r#""reason":"build-finished""#);
    let artifacts = built.messages("compiler-artifact");
    let program = artifacts.iter().find_map(|artifact| artifact["executable"].as_str()).unwrap();
    project.command(program).ok().says("3003");
    project.cargo_cuda("build --archs 86").ok().never_says("Compiling");
}

#[test]
fn nextest_and_aliases_run_fresh_kernels() {
    let project = project().with_programs(&["cargo-nextest"]);
    project.cargo_cuda("nextest run --archs 86").exits(100).says(".target sm_86").says("1001");
    project.write("k.cu", kernel("k", "2002"));
    project.cargo_cuda("nextest run --archs 86").exits(100).says("2002");

    project.write("k.cu", kernel("k", "3003")).write(".cargo/config.toml", "[alias]\ngo = \"t shows\"\n");
    project.cargo_cuda("go --archs 86").exits(101).says("3003");
}

#[test]
fn bench_clippy_and_doc_find_the_toolkit_and_keep_their_own_flags() {
    let project = project();
    project.cargo_cuda("bench --archs 80 shows").ok().says("1 ignored");
    project.cargo_cuda("doc --archs 80 --no-deps").ok().says("Generated");
    project.write("src/main.rs", "fn main() { let x = 1; let _ = x == x; }");
    project.cargo_cuda("clippy --archs 80").exits(101).says("eq_op");
    project.cargo_cuda("clippy --archs 80 -- -A clippy::all").ok();
    project.cargo_cuda("rustc --archs 80 -- --print cfg").run().says("target_os=");
    project.cargo_cuda("tree").ok().says("demo v0.1.0");
}

#[test]
fn a_flag_of_the_programs_and_our_own_verbs_below_exec_keep_the_list() {
    let project = project();
    let aliases = "[alias]\nxt = 'run --'\nours = 'cuda run'\nbench2 = 'cuda bench2'\nclippy = 'cuda clippy'\n";
    project.write(".cargo/config.toml", aliases);
    let exec = |line: &str| {
        let mut command = project.cargo_cuda("exec --archs 86 -- sh -c");
        command.arg(line).env("OURS", cargo_cuda_path());
        command
    };
    for (at, line) in ["cargo run x --help", "cargo xt -h", "cargo ours", "cargo -v run -vj 1"].iter().enumerate() {
        project.write("k.cu", kernel("k", &format!("770{at}")));
        exec(line).ok().says(".target sm_86").says(&format!("770{at}"));
    }
    exec("$OURS run --archs 89").ok().says(".target sm_89");
    exec("cargo run --help").ok().says("Usage: cargo run");
    exec("cargo test --no-run").ok().says("Executable");
    exec("cargo clippy -- -D clippy::print_stdout").exits(101).says("print_stdout");
    project.cargo_cuda("bench2").exits(2).says("leads back to itself");
}

#[test]
fn only_a_checked_program_is_installed() {
    let project = project();
    let install = |flags: &str| {
        let mut command = project.cargo_cuda(&format!("install --debug {flags} --root"));
        command.arg(project.outside("root"));
        command
    };
    let installed = || project.command(project.outside("root/bin/demo")).ok();
    install("--path . --archs 86").ok().never_says("trial");
    project.write("k.cu", kernel("k", "2002"));
    install("--path=. --archs 86").ok();
    installed().says(".target sm_86").says("2002");

    package(&project, "", "demo", "[workspace]\n", &EMBEDS_PTX.replace("sm_75", "sm_90a"));
    install("--path . --archs 86").exits(1).says("does not cover");
    installed().says(".target sm_86");
    project.cargo_cuda("install --list --root").arg(project.outside("root")).ok().says("demo v0.1.0");

    package(&project, "", "demo", "[workspace]\n", EMBEDS_PTX);
    let url = commit(&project, "");
    install(&format!("--git {url} -f --archs 89"))
        .env_remove("CARGO_TARGET_DIR")
        .env("CARGO_HOME", project.outside("cargo"))
        .current_dir(project.outside(""))
        .ok();
    installed().says(".target sm_89");
}

#[test]
fn tests_that_use_no_gpu_run_with_no_driver() {
    let project = foreign(r#"println!("cargo:rustc-link-lib=cuda")"#).with_programs(&["cargo-nextest"]);
    let source = r#"extern "C" { fn cuInit(flags: u32) -> u32; }
        fn main() { unsafe { cuInit(0) }; }
        #[test] fn adds() { std::hint::black_box(main as fn()); assert_eq!(1 + 1, 2) }"#;
    project.write("src/main.rs", source);
    project.cargo_cuda("test").ok().says("1 passed");
    project.cargo_cuda("nextest run").ok().says("1 passed");
}
