//! What the record cannot cover is built again every time, from the steps whose text is the same.

use std::fs;

use cuda_build::manifest::{BuildRecord, Outcome};
use cuda_build_formats::bytes::find;
use cuda_tests::{Headers, Run, Script, Spec, ran};

use super::super::ONE;
use super::Case;

/// Builds twice. Cargo must run the script again, and that must compile no device code.
#[track_caller]
fn builds_again(case: &Case, reason: &str) -> BuildRecord {
    let first = case.build();
    assert!(first.sources[0].not_cached.as_ref().is_some_and(|why| why.contains(reason)), "{:?}", first.sources[0]);
    let second = case.build();
    let source = &second.sources[0];
    assert_eq!((source.outcome, &source.reason), (Outcome::Compiled, &first.sources[0].not_cached));
    assert_eq!((ran(&second, "cicc"), ran(&second, "ptxas")), (vec![], vec![]));
    second
}

#[track_caller]
fn assert_holds(build: &BuildRecord, text: &str) {
    assert!(find(&fs::read(&build.files[0]).unwrap(), text.as_bytes()).is_some(), "no {text}");
}

fn fatbin(spec: Spec, head: &str) -> Case {
    Case::with(spec.file("cuda/k.cu").compile_fatbin("k"), Headers::None, head)
}

#[test]
fn the_time_and_a_hidden_question_about_a_header() {
    let case = fatbin(Spec::new(), "#define N __TIME__[7]").set("SOURCE_DATE_EPOCH", "1");
    builds_again(&case, "uses __TIME__");

    let choice = "\n#define N 1002\n#else\n#define N 1001\n#endif";
    case.source(&format!("#define HAS(name) __has_include(<name.h>)\n#if HAS(extra){choice}"));
    let case = case.set("CPATH", "../outside");
    builds_again(&case, "__has_include through a macro");
    case.project.write("../outside/extra.h", "");
    assert!(case.project.cuda.code_words(&case.build().files[0]).contains(&format!("{:#010x}", 1002)));

    case.source(&format!("#if HAS(<extra.h>){choice}"));
    builds_again(&case.set("NVCC_APPEND_FLAGS", "-DHAS=__has_include"), "a flag uses __has_include");
}

#[test]
fn a_file_that_the_assembler_reads() {
    let head = "#define N 1\nasm(\".pushsection .rodata; .incbin \\\"data/text\\\"; .popsection\");";
    let case = Case::with(Spec::new().file("cuda/k.cu").compile("k"), Headers::Few, head);
    case.project.write("data/text", "the first text");
    assert_holds(&case.build(), "the first text");
    case.project.write("data/text", "the second text");
    let build = case.build();
    assert_holds(&build, "the second text");
    assert_eq!((ran(&build, "cicc"), ran(&build, "ptxas")), (vec![], vec![]));
}

#[test]
fn a_precompiled_header() {
    for (compiler, made) in [("g++", "n.h.gch"), ("clang++", "n.h.pch")] {
        let spec = Spec::new().file("host.cpp").opt_level(0).debug_info(cuda_build::DebugInfo::None);
        let mut case =
            Case::with(spec.flag("-include=include/n.h").compile("k"), Headers::All, "").set("CXX", compiler);
        case.project.search_path = cuda_tests::path_with(&[compiler]);
        case.project.write("host.cpp", "const char* text = TEXT;").write("include/n.h", "#define TEXT \"plain text\"");
        assert_holds(&case.build(), "plain text");
        for (name, text) in [("../first.h", "first text"), ("../second.h", "second text")] {
            let mut command = case.project.write(name, format!("#define TEXT {text:?}")).command(compiler);
            command.args(
                (compiler == "clang++").then(|| format!("--target={}-unknown-linux-gnu", std::env::consts::ARCH)),
            );
            command.args(["-fPIC", "-x", "c++-header", name, "-o", &format!("include/{made}")]).ok();
            assert_holds(&case.build(), text);
        }
        builds_again(&case, "the precompiled header");
    }
}

#[test]
fn a_plugin() {
    let case = fatbin(Spec::new().host_flag("-fplugin=../plugin.so"), "#define N 1");
    case.project.write("../plugin.c", "int plugin_is_GPL_compatible; int plugin_init() { return 0; }");
    case.project.command("gcc").args(["-shared", "-fPIC", "-o", "../plugin.so", "../plugin.c"]).ok();
    builds_again(&case, "-fplugin");
}

#[test]
fn the_usual_libraries_leave_no_gap() {
    let headers = "cuda_fp16.h cuda_bf16.h mma.h cooperative_groups.h cuda/std/tuple cuda/atomic cub/cub.cuh \
                   thrust/device_vector.h nvtx3/nvToolsExt.h iostream vector memory algorithm";
    let text: String = headers.split_whitespace().map(|name| format!("#include <{name}>\n")).collect();
    // `-imacros` reads them all and drops their text, which spares compiling them.
    let script = Script::new([Spec::new().file("k.cu").host_flag("-imacros").host_flag("all.h").compile_ptx("k")]);
    script.write("all.h", format!("#include <cuda_runtime.h>\n{text}")).write("k.cu", "");
    assert_eq!(script.build(&ONE).sources[0].not_cached, None);
}
