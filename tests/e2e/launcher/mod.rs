//! The launcher, with crates that do not use cuda-build.

mod archs;
mod callers;
mod cargos_verbs;
mod corpus;
mod freshness;
mod habits;
mod jobs;
mod published;
mod split;
mod stand_in;
mod unchecked;
mod verbs;

use std::path::PathBuf;

use cuda_tests::{Headers, Project, Ran, Run};

/// What a hand-written script has: `nvcc(…)` takes words, in which `OUT` stands for `OUT_DIR`.
const PRELUDE: &str = r#"
    #[allow(unused)]
    fn nvcc(line: &str) {
        let out = std::env::var("OUT_DIR").unwrap();
        let status = std::process::Command::new("nvcc").args(line.split(' ').map(|word| word.replace("OUT", &out))).status();
        assert!(status.unwrap().success(), "the compiler failed");
    }"#;

/// A program with `k.cu` in it as PTX, which it prints.
pub const EMBEDS_PTX: &str = r#"nvcc("-ptx -arch=sm_75 -Iinclude k.cu -o OUT/k.ptx")"#;
pub const PRINTS_PTX: &str = r#"fn main() { print!("{}", include_str!(concat!(env!("OUT_DIR"), "/k.ptx"))) }"#;

pub fn kernel(name: &str, value: &str) -> String {
    format!("extern \"C\" __global__ void {name}(int* out) {{ *out = {value}; }}\n")
}

/// Writes a package whose script watches only itself. `manifest` follows its `[package]` table.
pub fn package(project: &Project, folder: &str, name: &str, manifest: &str, script: &str) {
    let path = |file: &str| PathBuf::from(folder).join(file);
    let watch = r#"println!("cargo:rerun-if-changed=build.rs")"#;
    project
        .write(
            path("Cargo.toml"),
            format!("[package]\nname = \"{name}\"\nversion = \"0.1.0\"\nedition = \"2021\"\n{manifest}"),
        )
        .write(path("build.rs"), format!("{PRELUDE}\nfn main() {{ {watch}; {script}; }}\n"));
}

/// A binary crate `demo` with such a script and `k.cu`.
pub fn foreign(script: &str) -> Project {
    let project = Project::new("").with_headers(Headers::None);
    package(&project, "", "demo", "[workspace]\n", script);
    project.write("k.cu", kernel("k", "1001"));
    project
}

/// Makes `folder` a git repository, and gives its URL.
fn commit(project: &Project, folder: &str) -> String {
    let line = "git init -q && git add -A && git -c user.name=tests -c user.email=tests@example.org commit -qm all";
    project.command("sh").args(["-c", line]).current_dir(project.path(folder)).ok();
    format!("file://{}", project.path(folder).display())
}

/// The files of the one foreign build that `cargo cuda build --message-format=json` told of.
fn files(ran: &Ran) -> Vec<PathBuf> {
    serde_json::from_value(ran.messages("build").remove(0)["files"].take()).unwrap()
}

/// `line` in a shell that has evaluated `cargo cuda env` with `flags`.
pub fn in_shell(project: &Project, flags: &str, line: &str) -> std::process::Command {
    let exports = project.cargo_cuda(&format!("env {flags}")).ok().stdout;
    let mut shell = project.command("sh");
    shell.arg("-c").arg(format!("{exports}{line}"));
    shell
}
