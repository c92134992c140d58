//! The verbs of Cargo and of its extensions, and `exec`.

use cuda_tests::{Project, Run};

use super::{EMBEDS_PTX, PRINTS_PTX, foreign, kernel};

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
    project.cargo_cuda("install --path .").exits(3).says("cargo cuda env");
}
