//! Something changes, or the disk fills, while the compilers run.

use std::fs;

use cuda_tests::{Headers, Run, Script, Spec, shell_script};

use super::super::{ONE, kernel, read};
use super::Case;

/// Gives `case` a host compiler that runs `../before` and `../after`, once, around a call whose arguments fit `call`.
fn with_hooks(case: Case, call: &str) -> Case {
    let root = &case.project.root;
    let hook = |name| format!("(cd {root:?}; mv ../{name} ../hook 2>/dev/null && sh ../hook)");
    let body = format!(
        "case \"$*\" in {call}) {}; g++ \"$@\" || exit; {}; true;; *) exec g++ \"$@\";; esac",
        hook("before"),
        hook("after")
    );
    let compiler = shell_script(&case.project.outside("bin/g++"), &body);
    case.set("CXX", compiler)
}

/// Each takes `N` from 1001 to the value, and has its undoing.
const CHANGES: [(&str, u32, &str); 3] = [
    ("echo -Itrees/two > options/flags.txt", 1002, "echo -Itrees/one > options/flags.txt"),
    (SWAP, 1002, SWAP),
    ("mv optional/found.h ..", 1003, "mv ../found.h optional"),
];
const SWAP: &str = "cd trees; mv one old; mv two one; mv old two";

#[test]
fn a_change_while_it_compiles_is_never_stored() {
    for (steps, moment) in [("on", "../after"), ("off", "../after"), ("on", "../before")] {
        let case = Case::new(Spec::new().flag("--options-file=options/flags.txt").include("optional"));
        let case = with_hooks(case, "*k.cu*").set("CUDA_BUILD_STEPS", steps);
        case.header("trees/one/n.h", 1001).header("trees/two/n.h", 1002);
        case.project.write("options/flags.txt", "-Itrees/one\n").write("optional/found.h", "");
        for (round, (change, value, undo)) in CHANGES.into_iter().enumerate() {
            case.source(&format!(
                "#if __has_include(<found.h>)\n#include <n.h>\n#else\n#define N 1003\n#endif // {round}"
            ));
            case.project.write(moment, change);
            case.build();
            assert!(!case.project.path(moment).exists());
            case.gives(value);
            case.project.command("sh").args(["-c", undo]).ok();
            case.clean().gives(1001);
        }
    }
}

#[test]
fn a_header_that_comes_and_goes_during_a_whole_call_is_not_kept() {
    // Only the engine's own runs of the preprocessor end with `-dI`.
    let case = with_hooks(Case::new(Spec::new().include("include")), "*k.cu*.ii").set("CUDA_BUILD_STEPS", "off");
    case.project.write("../before", "echo '#define N 1002' > cuda/n.h").write("../after", "rm cuda/n.h");
    assert!(read(&case.header("include/n.h", 1001).build().files[0]).contains(", 1002;"));
    case.gives_from_clean_too(1001);
}

#[test]
fn a_header_that_goes_while_another_source_compiles_is_noticed() {
    let case = with_hooks(Case::new(Spec::new().file("cuda/later.cu").includes(["first", "second"])), "*later.cu*");
    case.project.write("cuda/later.cu", kernel("later", "1"));
    let gives = |value: &str| {
        let files = case.build().files;
        assert!(read(files.iter().find(|file| file.ends_with("k.ptx")).unwrap()).contains(value));
    };
    case.header("first/n.h", 1001).header("second/n.h", 1002);
    gives(", 1001;");
    case.project.write("cuda/later.cu", kernel("later", "2")).write("../after", "rm first/n.h");
    case.build();
    gives(", 1002;");
}

/// Builds a kernel that stores `value`, after the shell command `limit`. Whatever is shipped, then or from the cache
/// afterwards, must be whole. Returns the error, if there was one.
fn build_with_limit(script: &Script, steps: &str, limit: &str, value: u32) -> Option<String> {
    // The table makes the cubin the largest file.
    script.write("k.cu", format!("__device__ int table[4096] = {{1}};\n{}", kernel("k", &value.to_string())));
    let (shell, variables) = (format!("{limit}; exec \"$@\""), [ONE[0], ("CUDA_BUILD_STEPS", steps)]);
    let launcher = ["unshare", "--map-root-user", "--mount", "sh", "-ec", &shell, "sh"];
    let (ran, fatbin) =
        (script.clean().invoke_under(&launcher).envs(variables).run(), script.out_dir.join("k/k.fatbin"));
    let is_whole = || script.cuda.code_words(&fatbin).contains(&format!("{value:#010x}"));
    assert!(if fatbin.exists() { is_whole() } else { ran.code == Some(1) }, "{limit}: {}", ran.all());
    if ran.code == Some(0) || ran.stderr.contains("wrote only part of") {
        script.clean().build(&variables);
        assert!(is_whole(), "{limit}");
    }
    (ran.code != Some(0)).then_some(ran.stderr)
}

/// ptxas overlooks only the failure of its last write, so there must be room for nearly all of the cubin.
#[test]
fn a_cut_cubin_is_neither_shipped_nor_stored() {
    let script = Script::new([Spec::new().file("k.cu").compress(true).compile_fatbin("k")]).with_headers(Headers::None);
    let (scratch, mut values) = (script.out_dir.join("cuda-build/k-fatbin"), 1001..);
    let is_cut = |error: &str| error.contains("wrote only part of") && error.contains(".cubin");
    for steps in ["on", "off"] {
        let mut build = |limit: String| build_with_limit(&script, steps, &limit, values.next().unwrap());
        let disk = |pages: u32| format!("mkdir -p {scratch:?}; mount -t tmpfs -o nr_blocks={pages} none {scratch:?}");
        let errors: Vec<String> = (7..40).map_while(|pages| build(disk(pages))).collect();
        assert!(errors.iter().all(|error| error.contains("the disk is full")), "{errors:#?}");
        assert!(errors.iter().any(|error| is_cut(error)), "{steps} {errors:#?}");

        // A limit on the size of a file cuts it too, and leaves room for the later steps.
        let mut nvcc = script.nvcc();
        nvcc.args(["-cubin", "-arch=sm_80", "-lineinfo", "k.cu", "-o", "../k.cubin"]).current_dir(&script.root).ok();
        let blocks = fs::metadata(script.outside("k.cubin")).unwrap().len() / 512 - 1;
        let mut errors = (blocks..blocks + 9).map_while(|blocks| build(format!("trap '' XFSZ; ulimit -f {blocks}")));
        assert!(errors.any(|error| is_cut(&error)), "{steps}");
    }
}
