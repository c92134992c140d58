//! The copy that a crate keeps for builds without a toolkit.

use cuda_tests::{Run, Script};

use super::{ONE, check, read, small, spec};

const SOURCE: &str = "enum Mode { A }; extern \"C\" __global__ void k(int n, Mode mode) {}\n\
                      #if __CUDA_ARCH__ >= 900\n__global__ void late() {}\n#endif\n";
const CALL: &str = "let _ = (k::k::Args { n: 1, mode: k::Mode::A }, k::late::Args {}, k::k::IMAGE);";
const BOTH: (&str, &str) = ("CUDA_ARCHS", "80-virtual,90-virtual");
const UPDATE: (&str, &str) = ("CUDA_BUILD_BINDINGS", "update");

fn with_copy() -> Script {
    let mut script = small(SOURCE);
    script.calls = vec![spec().bindings_copy("k.json").compile_fatbin("k")];
    script
}

#[test]
fn a_real_build_verifies_the_copy_that_a_skipped_one_uses() {
    let script = with_copy();
    script.invoke().envs([BOTH]).exits(1).says("k.json").says("CUDA_BUILD_BINDINGS=update");
    assert!(!script.path("k.json").exists());
    script.build(&[BOTH, UPDATE]);
    let copy = read(&script.path("k.json"));
    for variable in ["DOCS_RS", "CUDA_BUILD_SKIP"] {
        let ran = script.clean().invoke().env(variable, "1").env("CUDA_PATH", "/nowhere").ok();
        assert!(ran.directives("rerun-if-changed").iter().any(|path| path.ends_with("k.json")));
        check(&script, CALL).ok();
    }
    // A build for fewer architectures has fewer kernels, and is no sign that the copy is old.
    script.build(&ONE);

    script.write("cuda/k.cu", SOURCE.replace("int n", "long n").replace("late", "later").replace("{ A }", "{ B, A }"));
    let ran = script.invoke().envs([BOTH]).exits(1);
    ran.says("are out of date").says("the kernel `k` has changed").says("the type `Mode` has changed");
    ran.says("the kernel `later` is new").says("the kernel `late` is gone");
    // The user of a published crate gets the real bindings, whatever its copy says.
    script.write("Cargo.toml.orig", "").build(&[BOTH, UPDATE]);
    check(&script, "let _ = k::later::Args {};").ok();
    assert_eq!(read(&script.path("k.json")), copy);
    std::fs::remove_file(script.path("Cargo.toml.orig")).unwrap();

    script.write("cuda/k.cu", SOURCE).write("k.json", format!("\u{feff}{}", copy.replace('\n', "\r\n"))).build(&[BOTH]);
    let skipped = |copy: &[u8]| script.write("k.json", copy).invoke().env("DOCS_RS", "1").exits(1);
    skipped(&copy.as_bytes()[..copy.len() / 2]).says("is not a copy of bindings");
    skipped(copy.replace("n: i32 @ 0", "n i32").as_bytes()).says("`n i32` is not understood");
    skipped(copy.replace("\"version\": 2", "\"version\": 3").as_bytes()).says("update cuda-build");
    skipped(b"\xff\xfe{\0}\0").says("UTF-16");

    script.write("k.json", "the user's own").invoke().envs([BOTH, UPDATE]).exits(1).says("was left as it is");
    assert_eq!(read(&script.path("k.json")), "the user's own");
    script.invoke().envs([BOTH]).env(UPDATE.0, "yes").exits(1).says("use one of: verify, update");
}

#[test]
fn without_a_copy_a_skipped_build_says_how_to_get_one() {
    let script = small(SOURCE);
    script.invoke().env("DOCS_RS", "1").ok().says("its bindings are empty").says("bindings_copy(");
    check(&script, "assert!(k::IS_PLACEHOLDER);").ok();
}

#[test]
fn the_released_copy_opens_whole_and_is_not_out_of_date() {
    let fixtures = cuda_tests::repository().join("tests/fixtures");
    let script = Script::new([spec().define("HOST", None).bindings_copy("k.json").compile("k")]);
    let copy = read(&fixtures.join("released/formats/bindings-copy-1.json"));
    script.write("cuda/zoo.cu", read(&fixtures.join("bindings/zoo.cu"))).write("k.json", &copy);
    script.invoke().env("DOCS_RS", "1").ok();
    let (module, saved) =
        (read(&script.out_dir.join("k.rs")), serde_json::from_str::<serde_json::Value>(&copy).unwrap());
    for (list, key, before) in [("items", "symbol", "\""), ("types", "name", "")] {
        let names = saved["bindings"][list].as_array().unwrap().iter().map(|it| it[key].as_str().unwrap());
        names.for_each(|name| assert!(module.contains(&format!("{before}{name}")), "{name}"));
    }
    check(&script, "let _ = (k::step::Args { params: k::Params::default(), count: 1 }, k::val, k::step::ARCHS[0]);")
        .ok();
    script.build(&[("CUDA_ARCHS", "90-real")]);
    assert_eq!(read(&script.path("k.json")), copy);
}
