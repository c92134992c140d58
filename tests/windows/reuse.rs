//! Work is reused, and nothing is stale.

use cuda_build::manifest::Outcome::{Cached, Compiled, Fresh};

use crate::library::one;
use crate::package::Package;
use crate::run::Run;

const SOURCE: &str = "#include \"outer.h\"\n__global__ void k(int* p) { *p = VALUE; }\n";
const PRINTS_PTX: &str = r#"fn main() { print!("{}", include_str!(concat!(env!("OUT_DIR"), "/k/k.ptx"))) }"#;

fn value(number: u32) -> String {
    format!("#define VALUE {number}\n")
}

/// Its kernel stores 1111, which comes from `second/value.h`.
fn package() -> Package {
    let package = Package::new(&[one().includes(["first", "second", "third"]).compile_ptx("k")]);
    package.write("cuda/k.cu", SOURCE).write("first/other.h", "").write("src/main.rs", PRINTS_PTX);
    package.write("third/outer.h", "#include \"value.h\"\n").write("second/value.h", value(1111));
    package
}

#[track_caller]
fn stores(package: &Package, number: u32) -> cuda_build::manifest::Outcome {
    let (ptx, outcome) = package.ptx();
    assert!(ptx.contains(&format!(", {number};")), "{ptx}");
    outcome
}

#[test]
fn an_output_is_kept_and_comes_back_from_the_cache() {
    let package = package();
    assert_eq!([stores(&package, 1111), stores(&package, 1111)], [Compiled, Fresh]);
    std::fs::remove_dir_all(&package.out_dir).unwrap();
    assert_eq!(stores(&package, 1111), Cached);
    assert_eq!(stores(package.write("second/value.h", value(2222)), 2222), Compiled);
    assert_eq!(stores(package.write("second/value.h", value(1111)), 1111), Cached);
}

#[test]
fn an_edit_that_keeps_a_large_files_time_and_size_is_seen() {
    let (package, large) = (package(), |number| value(number) + &"\n".repeat(2 << 20));
    stores(package.write("second/value.h", large(1111)), 1111);
    package.write_keeping_time("second/value.h", &large(2222));
    stores(&package, 2222);
}

#[test]
fn a_header_that_comes_to_hide_another_is_seen() {
    let package = package();
    stores(&package, 1111);
    // cl.exe looks beside the includer, then beside the files that led to that, and then on its path.
    for (number, path) in [(2222, "first/value.h"), (3333, "cuda/value.h"), (4444, "third/value.h")] {
        stores(package.write(path, value(number)), number);
    }
}

#[test]
fn a_header_that_is_only_asked_about_is_seen() {
    let package = package();
    let header = format!("#if __has_include(<new.h>)\n{}#else\n{}#endif\n", value(2222), value(1111));
    stores(package.write("second/value.h", header), 1111);
    stores(package.write("first/new.h", ""), 2222);
}

#[test]
fn a_header_that_an_option_forces_in_is_seen() {
    let package = Package::new(&[one().include("first").host_flag("/FIforced.h").compile_ptx("k")]);
    package.write("cuda/k.cu", SOURCE).write("cuda/outer.h", "").write("first/forced.h", value(1111));
    assert_eq!([stores(&package, 1111), stores(&package, 1111)], [Compiled, Fresh]);
    stores(package.write("first/forced.h", value(2222)), 2222);
}

#[test]
fn what_cannot_be_followed_is_compiled_every_time() {
    let package = package();
    package.write("third/outer.h", "#define NAME \"value.h\"\n#include NAME\n");
    assert_eq!([stores(&package, 1111), stores(&package, 1111)], [Compiled, Compiled]);
    assert!(package.record().sources[0].reason.as_ref().unwrap().contains("#include through a macro"));
}

#[test]
fn the_compilers_variable_is_an_input() {
    let package = package();
    package.write("second/value.h", "#ifndef VALUE\n#define VALUE 1111\n#endif\n");
    stores(&package, 1111);
    package.script().env("CL", "/DVALUE#2222").ok();
    assert!(std::fs::read_to_string(&package.record().files[0]).unwrap().contains(", 2222;"));
}

#[test]
fn cargo_runs_the_script_for_a_new_header_and_not_otherwise() {
    let package = package();
    package.command("cargo").arg("run").ok().says(", 1111;");
    package.command("cargo").arg("run").ok().never_says("Compiling");
    package.write("first/value.h", value(2222)).command("cargo").arg("run").ok().says(", 2222;");
}

#[test]
fn a_verb_sees_an_edit_that_cargo_does_not() {
    let package = package();
    package.cargo_cuda("run").ok().says(", 1111;");
    package.cargo_cuda("run").ok().never_says("Compiling").never_says("Stale");
    let path = package.root.join("second/value.h");
    let time = path.metadata().unwrap().modified().unwrap();
    std::fs::write(&path, value(2222)).unwrap();
    std::fs::File::options().write(true).open(path).unwrap().set_modified(time).unwrap();
    package.cargo_cuda("run").ok().says("Stale").says(", 2222;");
}
