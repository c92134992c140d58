//! Never stale, never more work than needed, and never more compilers than Cargo allows.

use std::fs;
use std::process::Stdio;

use cuda_build::manifest::Outcome;
use cuda_tests::{Headers, Project, Run, processes_of, shell_script, with_outcome};

use super::{ONE, kernel, read};

/// Builds after a change, checks which files that compiled, and that the next build runs nothing.
#[track_caller]
fn recompiles(project: &Project, variables: &[(&str, &str)], expected: &[&str]) -> Vec<String> {
    let variables = [&ONE[..], &[("CUDA_BUILD_CACHE", "off")], variables].concat();
    let build = project.build(&variables);
    assert_eq!(with_outcome(&build, Outcome::Compiled), expected);
    project.cargo("build -v").envs(variables).ok().says("Fresh demo");
    build.files.iter().map(|file| String::from_utf8_lossy(&fs::read(file).unwrap()).into_owned()).collect()
}

#[test]
fn every_change_recompiles_just_what_it_affects() {
    let project =
        Project::new(r#"Build::new().dir("cuda").includes(["first", "second", "../outside"]).compile_ptx("k")"#)
            .with_headers(Headers::None);
    let optional = "#if __has_include(<extra.h>)\n#define B 7001\n#else\n#define B 7000\n#endif\n";
    project.write("cuda/a.cu", format!("#include \"outer.h\"\n{}", kernel("a", "A")));
    project.write("cuda/b.cu", format!("{optional}{}", kernel("b", "B")));
    project.write("second/outer.h", "#include <deep/inner.h>").write("../outside/deep/inner.h", "#define A 1001");
    let has = |outputs: Vec<String>, at: usize, value: u32| {
        assert!(outputs[at].contains(&format!(", {value};")), "{}", outputs[at])
    };
    has(recompiles(&project, &[], &["a.cu", "b.cu"]), 0, 1001);

    project.write("../outside/deep/inner.h", "#define A 1002");
    has(recompiles(&project, &[], &["a.cu"]), 0, 1002);
    // Shadowed from a folder that did not exist, then from beside the source, and uncovered again.
    project.write("first/deep/inner.h", "#define A 1003");
    has(recompiles(&project, &[], &["a.cu"]), 0, 1003);
    project.write("cuda/outer.h", "#define A 1004");
    has(recompiles(&project, &[], &["a.cu"]), 0, 1004);
    fs::remove_file(project.path("cuda/outer.h")).unwrap();
    has(recompiles(&project, &[], &["a.cu"]), 0, 1003);
    project.write("second/extra.h", "");
    has(recompiles(&project, &[], &["b.cu"]), 1, 7001);

    // Replaced by a file with an old time.
    project.write("../old.h", "#define A 1005");
    project.command("touch").args(["-d", "2020-01-01", "../old.h"]).ok();
    fs::rename(project.path("../old.h"), project.path("first/deep/inner.h")).unwrap();
    has(recompiles(&project, &[], &["a.cu"]), 0, 1005);

    project.write("cuda/more/c.cu", kernel("c", "1"));
    assert_eq!(recompiles(&project, &[], &["c.cu"]).len(), 3);
    fs::remove_dir_all(project.path("cuda/more")).unwrap();
    assert_eq!(recompiles(&project, &[], &[]).len(), 2);
    let output = project.build(&ONE).files.remove(0);
    assert!(
        !output.with_file_name("c.ptx").exists()
            && !read(&output.parent().unwrap().with_extension("rs")).contains("const C:")
    );

    for variable in
        [("NVCC_APPEND_FLAGS", "-DUNUSED"), ("CUDA_BUILD_DEBUG", "none"), ("CXXFLAGS", "-DUNUSED"), ("CPATH", "/opt")]
    {
        recompiles(&project, &[variable], &["a.cu", "b.cu"]);
    }
}

#[test]
fn a_host_only_header_an_options_file_and_the_host_compiler_count() {
    let project = Project::new(r#"Build::new().file("k.cu").flag("--options-file=flags.txt").compile("k")"#)
        .with_headers(Headers::Few);
    project.write(
        "k.cu",
        "#ifndef __CUDA_ARCH__\n#include \"host.h\"\nextern \"C\" int value() { return HOST + FLAG + SHIM; }\n#endif",
    );
    project
        .write("src/main.rs", "extern \"C\" { fn value() -> i32; } fn main() { print!(\"{}\", unsafe { value() }) }");
    project.write("host.h", "#define HOST 1").write("flags.txt", "-DFLAG=10");
    let shim = |value: u32| shell_script(&project.outside("bin/g++"), &format!("exec g++ -DSHIM={value} \"$@\""));
    let compiler = shim(100);
    let gives = |expected: &str| {
        recompiles(&project, &[("CXX", compiler.to_str().unwrap())], &["k.cu"]);
        assert_eq!(project.command(project.binary("demo")).ok().stdout, expected);
    };
    gives("111");
    project.write("host.h", "#define HOST 2");
    gives("112");
    project.write("flags.txt", "-DFLAG=20");
    gives("122");
    shim(200);
    gives("222");
}

#[test]
fn sources_beside_the_target_folder_are_watched_without_it() {
    let project =
        Project::new(r#"Build::new().file("k.cu").include("include").compile_ptx("k")"#).with_headers(Headers::None);
    project
        .write("k.cu", format!("#include \"value.h\"\n{}", kernel("k", "VALUE")))
        .write("include/value.h", "#define VALUE 1001");
    recompiles(&project, &[], &["k.cu"]);
    project.write("src/notes.txt", "no header").cargo("build -v").envs(ONE).ok().says("Fresh demo");
    project.write("value.h", "#define VALUE 1002");
    assert!(recompiles(&project, &[], &["k.cu"])[0].contains(", 1002;"));

    // Only the time of the package's own folder shows this.
    project.write("../old.h", "#define VALUE 1003").command("touch").args(["-d", "2020-01-01", "../old.h"]).ok();
    fs::rename(project.path("../old.h"), project.path("value.h")).unwrap();
    assert!(recompiles(&project, &[], &["k.cu"])[0].contains(", 1003;"));
}

#[test]
fn unusual_scripts_and_sources_do_not_rerun_for_ever() {
    let project = Project::new(
        r#"Build::new().require_toolkit(">=99").dir("cuda").try_compile("optional").unwrap_err();
        Build::new().dir("cuda").compile_ptx("k")"#,
    )
    .with_headers(Headers::None);
    let [asked, first, second] = ["asked.h", "first", "second"].map(|name| project.outside(name));
    let head = format!(
        "#include <value.h>\n#if __has_include({asked:?})\n#include {asked:?}\n#endif\n#line 1 \"/gone/k.template\"\n"
    );
    project.write("cuda/k.cu", head + &kernel("k", "VALUE")).write(second.join("value.h"), "#define VALUE 1001");
    let search = format!("{}:{}", first.display(), second.display());
    let gives = |value: &str| {
        assert!(recompiles(&project, &[("CUDA_BUILD_STEPS", "off"), ("CPATH", &search)], &["k.cu"])[0].contains(value));
    };
    gives(", 1001;");
    project.write(first.join("value.h"), "#define VALUE 1002");
    gives(", 1002;");
    project.write(&asked, "#undef VALUE\n#define VALUE 1003");
    gives(", 1003;");
}

#[test]
fn compilers_stay_within_the_job_limit_across_crates() {
    let project = Project::new("").with_headers(Headers::Few);
    let script =
        r#"Build::new().dir("../cuda").define("CRATE", env!("CARGO_PKG_NAME")).archs("75,80,90").compile_fatbin("k")"#;
    project.package("", "demo", "[workspace]\n[dependencies]\none.path = \"one\"\ntwo.path = \"two\"", "");
    for name in ["one", "two"] {
        project.package(name, name, "", script).write(format!("{name}/src/lib.rs"), "");
    }
    project.write("cuda/a.cu", kernel("a", "1")).write("cuda/b.cu", kernel("b", "1"));
    for (arguments, variable, limit) in [
        ("build -j3", ("CUDA_BUILD_STEPS", "on"), 3),
        ("build -j3", ("CUDA_BUILD_STEPS", "off"), 3),
        ("build -j8 -p one", ("CUDA_BUILD_JOBS", "2"), 2),
    ] {
        project.cargo("clean -p one -p two").ok();
        let mut cargo = project
            .cargo(arguments)
            .envs([variable, ("CUDA_BUILD_CACHE", "off")])
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let mut most = 0;
        while cargo.try_wait().unwrap().is_none() {
            let is_compiler = |(_, name): &(_, String)| ["cc1plus", "cicc", "ptxas"].contains(&name.as_str());
            most = most.max(processes_of(&project).into_iter().filter(is_compiler).count());
            std::thread::sleep(std::time::Duration::from_millis(10));
        }
        assert!(cargo.wait().unwrap().success());
        assert_eq!(most, limit, "{arguments} {variable:?}");
    }
}
