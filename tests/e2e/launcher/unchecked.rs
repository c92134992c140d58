//! `check`, `clippy` and `doc` compile no kernel of a dependency, unless a script needs it.

use std::process::Command;

use cuda_tests::{Headers, Project, Run};

use super::{EMBEDS_PTX, commit, foreign, kernel, package};

const LIBRARY: &str = r#"pub const PTX: &str = include_str!(concat!(env!("OUT_DIR"), "/k.ptx"));"#;

/// A program whose `table` names a git dependency with this script and library.
fn user(table: &str, script: &str, library: &str, main: &str) -> Project {
    let mut project = foreign("").with_headers(Headers::Few);
    project.target = project.outside("target");
    package(&project, "../theirs", "theirs", "", script);
    project.write("../theirs/k.cu", kernel("k", "1001")).write("../theirs/src/lib.rs", library);
    let url = commit(&project, "../theirs");
    package(&project, "", "demo", &format!("[{table}]\ntheirs = {{ git = {url:?} }}\n[workspace]\n"), main);
    std::fs::remove_file(project.path("k.cu")).unwrap();
    project
}

fn verb(project: &Project, line: &str) -> Command {
    let mut command = project.cargo_cuda(&format!("{line} -v --archs 80"));
    command.env("CARGO_HOME", project.outside("cargo"));
    command
}

#[test]
fn nothing_is_compiled_and_a_build_gets_the_real_code() {
    let script = format!(r#"{EMBEDS_PTX}; nvcc("-c k.cu -o OUT/k.o"); nvcc("--lib OUT/k.o -o OUT/libk.a")"#);
    let project = user("dependencies", &script, LIBRARY, "");
    project.write("src/main.rs", r#"fn main() { print!("{}", theirs::PTX) }"#);
    for line in ["check", "clippy", "doc"] {
        verb(&project, line).ok().never_says("theirs: compiled").never_says("Stale");
    }
    assert!(project.target.join("doc/demo/index.html").is_file());
    project.write("src/lib.rs", "const WRONG: u8 = 1.5;");
    verb(&project, "check").exits(101).says("mismatched").never_says("Stale");
    project.write("src/lib.rs", "");
    verb(&project, "run").ok().says("theirs: compiled").says("1001");
}

#[test]
fn whoever_needs_the_real_output_gets_it() {
    let read = r#"let out = std::env::var("OUT_DIR").unwrap();
        let has = std::fs::read_to_string(format!("{out}/k.ptx")).unwrap().contains(".entry");"#;
    let writes = r#"std::fs::write(format!("{out}/k.rs"), if has { "pub fn k() {}" } else { "" }).unwrap()"#;
    let includes = r#"include!(concat!(env!("OUT_DIR"), "/k.rs"));"#;
    let project = user("dependencies", &format!("{EMBEDS_PTX}; {read} {writes}"), includes, "");
    project.write("src/main.rs", "fn main() { theirs::k() }");
    verb(&project, "check").ok().says("needed after all");
    verb(&project, "check").ok().never_says("Stale").never_says("Compiling");

    let links = r#"nvcc("-c k.cu -o OUT/k.o"); assert!(std::fs::metadata(std::env::var("OUT_DIR").unwrap() + "/k.o").unwrap().len() > 3000)"#;
    verb(&user("dependencies", links, "", ""), "check").ok().says("needed after all");
    let asserts = format!("{LIBRARY} const _: () = assert!(PTX.len() > 200);");
    verb(&user("dependencies", EMBEDS_PTX, &asserts, ""), "check").ok().says("needed after all");
    let in_script = r#"assert!(theirs::PTX.contains("1001"))"#;
    verb(&user("build-dependencies", EMBEDS_PTX, LIBRARY, in_script), "check").ok().never_says("Stale");
}

#[test]
fn no_placeholder_is_left_outside_the_checks_folder() {
    let script = r#"let kept = std::env::var("KEPT").unwrap();
        if !std::path::Path::new(&format!("{kept}/libk.a")).exists() {
            nvcc("-c k.cu -o OUT/k.o");
            nvcc(&format!("--lib OUT/k.o -o {kept}/libk.a"));
        }
        println!("cargo:rustc-link-search={kept}\ncargo:rustc-link-lib=static=k")"#;
    let project = user("dependencies", script, "", "");
    project.write("../kept/.keep", "");
    verb(&project, "check").env("KEPT", project.outside("kept")).ok();
    assert!(project.cuda.kernels(&project.outside("kept/libk.a")).contains("k"));
}
