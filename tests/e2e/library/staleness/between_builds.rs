//! One change between two builds.

use std::fs;

use cuda_build::manifest::Outcome;
use cuda_tests::{Headers, Run, Script, Spec, german_locale, program, shell_script};

use super::super::{ONE, kernel, read};
use super::{Case, link, move_old_file, swap};

#[test]
fn a_link_is_pointed_elsewhere() {
    let ways = [(Spec::new().flag("-isystem").flag("now"), ""), (Spec::new().include("now/inc"), "/inc")];
    for (spec, below) in ways {
        let case = Case::new(spec);
        case.header(format!("one{below}/n.h"), 1001).header(format!("two{below}/n.h"), 1002);
        link(&case.project, "one", "now");
        case.gives(1001);
        link(&case.project, "two", "now");
        case.gives_from_clean_too(1002);
    }
}

#[test]
fn options_files_and_their_folders_count() {
    let case = Case::new(Spec::new().flag("--options-file=options/outer.txt"));
    case.project.write("options/outer.txt", "-optf nested/inner.txt").write("nested/inner.txt", "-Iearly -Ione");
    case.header("one/n.h", 1001).header("two/n.h", 1003).gives(1001);
    case.header("early/n.h", 1002).gives_from_clean_too(1002);
    case.project.write("nested/inner.txt", "-Itwo");
    case.gives_from_clean_too(1003);
}

#[test]
fn a_system_header_counts_though_the_depfile_leaves_it_out() {
    let case = Case::new(Spec::new().flag("-isystem=system")).set("CXXFLAGS", "-MMD");
    case.header("system/n.h", 1001).gives(1001);
    case.header("system/n.h", 1002).gives_from_clean_too(1002);
}

#[test]
fn a_variable_of_a_step_holds_only_while_it_is_set() {
    let mut case = Case::new(Spec::new()).set("NVVM_FLAGS", "-O0");
    case.source(
        "__device__ int sum() { int all = 0; for (int i = 0; i < 50; i++) all += i; return all; }\n#define N sum()",
    );
    let unoptimised = read(&case.build().files[0]);
    assert!(!unoptimised.contains(", 1225;"));
    case.variables.clear();
    case.gives_from_clean_too(1225);
}

#[test]
fn older_files_and_folders_are_moved_into_place() {
    let case = Case::new(Spec::new().includes([".", "trees/one"]));
    case.header("n.h", 1001).header("trees/one/n.h", 1003).header("trees/two/n.h", 1004).gives(1001);
    move_old_file(&case.project, "n.h", "#define N 1002");
    case.gives_from_clean_too(1002);
    fs::remove_file(case.project.path("n.h")).unwrap();
    case.gives(1003);
    swap(&case.project, "trees/one", "trees/two");
    case.gives_from_clean_too(1004);

    // Cargo cannot see this one, but the script does when it next runs.
    case.header("other/one/n.h", 1005).gives(1004);
    swap(&case.project, "trees", "other");
    case.project.write("cuda/unrelated.txt", "");
    case.gives(1005);
}

#[test]
fn older_folders_are_moved_into_place_beside_the_package() {
    let case = Case::new(Spec::new().includes(["cuda/sdk", "../vendor/one"]));
    link(&case.project, "../../installed/sdk", "cuda/sdk");
    case.header("../vendor/one/n.h", 1001).header("../vendor/two/n.h", 1002).header("../download/n.h", 1003);
    fs::create_dir(case.project.outside("installed")).unwrap();
    case.gives(1001);
    swap(&case.project, "../vendor/one", "../vendor/two");
    case.gives(1002);
    fs::rename(case.project.outside("download"), case.project.outside("installed/sdk")).unwrap();
    case.gives(1003);
}

#[test]
fn a_relative_folder_in_a_variable_starts_at_the_package() {
    // The last holds the target folder, which must not be watched.
    for (name, value, folder) in [("CXXFLAGS", "-Iinc", "inc"), ("CPATH", "inc", "inc"), ("CPATH", "..", "..")] {
        let case = Case::new(Spec::new()).set(name, value);
        case.header(format!("{folder}/n.h"), 1001).gives(1001);
        case.set("CUDA_BUILD_STEPS", "off").header(format!("{folder}/n.h"), 1002).gives(1002);
    }
}

#[test]
fn a_link_back_to_the_package_does_not_rerun_the_script_for_ever() {
    let case = Case::new(Spec::new().include("include"));
    link(&case.project, "../..", "include/workspace");
    case.header("include/n.h", 1001).gives(1001);
    move_old_file(&case.project, "include/n.h", "#define N 1002");
    case.gives(1002);
}

#[test]
fn a_directive_in_a_raw_string_reaches_the_output() {
    let text = "\n#include <a.h>\n#include \"b.h\"\n";
    let script = Script::new([Spec::new().file("k.cu").compile_ptx("k")]).with_headers(Headers::None);
    script.write("k.cu", format!("__device__ char text[] = R\"({text})\";\n{}", kernel("k", "text[*out]")));
    let bytes: Vec<String> = text.bytes().map(|byte| byte.to_string()).collect();
    for outcome in [Outcome::Compiled, Outcome::Cached] {
        let build = script.clean().build(&ONE);
        assert!(build.sources[0].outcome == outcome && read(&build.files[0]).contains(&bytes.join(", ")));
    }
}

#[test]
fn clang_follows_a_newer_gcc() {
    let case =
        Case::new(Spec::new().host_flag("--gcc-toolchain=../gcc")).set("CXX", program("clang++").to_str().unwrap());
    for (major, value) in [(12, 1001), (13, 1002)] {
        case.project.write(format!("../gcc/lib/gcc/{}-linux-gnu/{major}/crtbegin.o", std::env::consts::ARCH), "");
        case.header(format!("../gcc/include/c++/{major}/n.h"), value).gives(value);
    }
}

#[test]
fn a_gcc_that_speaks_another_language_is_understood() {
    let script = Script::new([Spec::new().file("k.cu").compile_ptx("k")]).with_headers(Headers::None);
    german_locale(&script.write("k.cu", kernel("k", "1")).outside(""));
    // A catalogue of one message, in gettext's format. Distributions differ in whether its name has gcc's version.
    let (english, german) = ("End of search list.\n", "Ende der Suchliste.\n");
    let table = [0x9504_12de, 0, 1, 28, 36, 0, 0, english.len(), 44, german.len(), 45 + english.len()];
    let mut catalogue: Vec<u8> = table.iter().flat_map(|&number| (number as u32).to_ne_bytes()).collect();
    catalogue.extend(format!("{english}\0{german}\0").bytes());
    let version = script.command("g++").arg("-dumpversion").ok().stdout;
    for name in ["cpplib".to_owned(), "gcc".to_owned(), format!("gcc-{}", version.trim())] {
        script.write(format!("../messages/de/LC_MESSAGES/{name}.mo"), &catalogue);
    }
    // The `cc` crate sets `LC_ALL=C`, which the engine's other callers do not, so the compiler sets it back.
    let compiler = shell_script(&script.outside("bin/g++"), "LC_ALL=de_DE exec g++ \"$@\"");
    let shell = r#"mount --bind ../messages /usr/share/locale && "$CXX" -E -v -x c++ /dev/null && exec "$@""#;
    let mut command = script.invoke_under(&["unshare", "--map-root-user", "--mount", "sh", "-c", shell, "sh"]);
    command.envs(ONE).env("LOCPATH", script.outside("")).env("CXX", compiler).env("LANGUAGE", "de").ok().says(german);
    assert_eq!(script.records()[0].sources[0].not_cached, None);
}

#[test]
fn a_link_in_usr_local_is_watched() {
    let case = Case::new(Spec::new().include("/usr/local/library"));
    case.header("../local/one/n.h", 1001).header("../local/two/n.h", 1002);
    for (target, value) in [("one", 1001), ("two", 1002)] {
        link(&case.project, target, "../local/library");
        // Rust itself may be installed in the real folder, so its entries stay within reach.
        let shell = r#"set -e; mkdir -p ../real; mount --rbind /usr/local ../real; mount --bind ../local /usr/local
                       for path in "$PWD"/../real/*; do [ -e "../local/${path##*/}" ] || ln -s "$path" ../local; done
                       "$0" build; cat "$CARGO_TARGET_DIR"/debug/build/*/out/k/k.ptx"#;
        let mut command = case.project.command("unshare");
        command.args(["--map-root-user", "--mount", "sh", "-c", shell, env!("CARGO")]).envs(ONE);
        command.ok().says(&format!(", {value};"));
    }
}
