//! The real compilers' errors and warnings, for people and as JSON.

use cuda_tests::{Headers, Project, Ran, Run};

use super::{BAD, GOOD, diagnostics, places, printing_ptx};

fn fatbins(settings: &str) -> Project {
    let script = format!(r#"Build::new().dir("cuda").archs("80,86"){settings}.compile_fatbin("k")"#);
    Project::new(&script).with_headers(Headers::None)
}

#[test]
fn an_error_reads_like_rustcs_and_comes_once() {
    let project = fatbins("");
    let ran = project.write("cuda/k.cu", BAD).check("").exits(101);
    let expected = "error: identifier \"missing\" is undefined\n --> cuda/k.cu:2:12\n  |\n2 |     *out = missing;\n  |            ^^^^^^^\n";
    ran.says(expected).says("could not compile `demo` (build script) due to 1 previous error").never_says("rerun-if");
    let times = ["is undefined", "could not compile"].map(|text| ran.stderr.matches(text).count());
    assert_eq!((times, &ran.stdout[..]), ([1, 1], ""));
    project.check("--message-format=short").exits(101).says("cuda/k.cu:2:12: error: identifier").never_says("^^^");

    for mut command in [project.check("--message-format=json"), project.cargo_cuda("build --message-format=json")] {
        let ran = command.exits(101);
        let [message] = &ran.messages("compiler-message")[..] else { panic!("{}", ran.all()) };
        assert!(message["package_id"].as_str().unwrap().ends_with("demo#0.1.0"), "{message}");
        assert_eq!(message["target"]["kind"][0], "custom-build");
        let diagnostic = diagnostics(&ran).remove(0);
        assert!(diagnostic.rendered.unwrap().starts_with(expected));
        assert_eq!(&BAD[diagnostic.spans[0].byte_start as usize..diagnostic.spans[0].byte_end as usize], "missing");
        assert_eq!(ran.stdout.lines().last(), Some(r#"{"reason":"build-finished","success":false}"#));
    }
    let ran = project.check("--message-format=json-diagnostic-rendered-ansi").exits(101);
    assert!(diagnostics(&ran)[0].rendered.as_ref().unwrap().starts_with('\u{1b}'));
}

#[test]
fn the_column_is_that_of_the_file_as_it_was_saved() {
    let project = fatbins("");
    let source = "\u{feff}__global__ void k(int* a) { /* é */\t*a = *a + zz; }\r\n\
                  template <class T> __device__ int f(T x) { return x.member; }\r\n\
                  __global__ void g(int* a) { *a = f(1); }\r\n";
    let ran = project.write("cuda/noyau (é).cu", source).check("--message-format=json").exits(101);
    let expected = [
        "Error cuda/noyau (é).cu:1:47-49 identifier \"zz\" is undefined",
        "Error cuda/noyau (é).cu:2:51-52 expression must have class type but it has type \"int\"",
    ];
    assert_eq!(places(&ran), expected);
    let cause = &diagnostics(&ran)[1].children[0];
    assert_eq!((&cause.message[..24], cause.spans[0].line_start), ("during instantiation of ", 3));
}

#[test]
fn warnings_are_whole_and_repeated_like_rustcs() {
    let project = fatbins("");
    let variables: String = (0..30).map(|number| format!("    int idle{number};\n")).collect();
    project.write("cuda/k.cu", format!("__global__ void k() {{\n{variables}}}\n"));
    project.write("src/main.rs", "fn main() { let rusty = 1; }");
    for _ in 0..2 {
        let ran = project.cargo_cuda("build --message-format=json").ok();
        assert_eq!(diagnostics(&ran).len(), 31);
        assert_eq!(ran.stderr.matches("never referenced").count(), 30);
        assert!(ran.stderr.contains("unused variable: `rusty`") && !ran.stderr.contains("full text"), "{}", ran.stderr);
        assert!(ran.messages("compiler-artifact").iter().any(|artifact| artifact["executable"].is_string()));
        assert_eq!(ran.messages("build").len(), 1);
    }
    project.cargo_cuda("build").ok().says("warning[177-D]: variable \"idle29\"").says("--> cuda/k.cu:31:9");
}

#[test]
fn the_host_compilers_messages_are_placed() {
    let script = r#"Build::new().dir("cuda").file("cuda/host.cpp").archs("80").host_flag("-Wall").compile("k")"#;
    let project = Project::new(script).with_headers(Headers::Few);
    project.write("cuda/host.cpp", "").write("cuda/k.cu", "bool less(int a, unsigned b) {\n    return a < b;\n}\n");
    let ran = project.check("--message-format=json").ok();
    assert!(places(&ran)[0].starts_with("Warning cuda/k.cu:2:5-18 comparison of integer"), "{}", ran.all());

    let ran = project
        .write("cuda/host.cpp", "int f() {\n\treturn 1 + nothing;\n}\n")
        .check("--message-format=json")
        .exits(101);
    assert!(places(&ran)[0].starts_with("Error cuda/host.cpp:2:13-20 "), "{}", ran.all());
    project.write("cuda/host.cpp", "").write("cuda/k.cu", "#include \"gone.h\"\n");
    let ran = project.check("--message-format=json").exits(101);
    assert_eq!(places(&ran), ["Error cuda/k.cu:1:1-18 gone.h: No such file or directory"]);
}

#[test]
fn ptxass_errors_are_placed_at_the_line_or_the_kernel() {
    let project = fatbins("");
    let build = || project.cargo_cuda("build --message-format=json").exits(101);
    project.write("cuda/k.cu", "__global__ void k() {\n    asm volatile(\"fence.sc.cluster;\");\n}\n");
    let ran = build();
    assert!(places(&ran).iter().all(|place| place.starts_with("Error cuda/k.cu:2:5-39 ")), "{}", ran.all());
    assert_eq!(ran.stderr.matches("'.cluster scope'").count(), 1, "{}", ran.stderr);
    assert!(diagnostics(&ran).last().unwrap().rendered.as_ref().unwrap().contains("= help: "));

    let shared = "__attribute__((shared)) volatile int tile[1 << 14];";
    project.write(
        "cuda/k.cu",
        format!("namespace n {{\n__global__ void\nlarge(int* a) {{ {shared} *a = tile[*a]; }}\n}}\n"),
    );
    let [place] = &places(&build())[..] else { panic!("{}", build().all()) };
    assert!(place.starts_with("Error cuda/k.cu:3:1-6 Entry function 'n::large' uses too much shared data"), "{place}");
}

#[test]
fn a_failure_with_no_place_is_an_error_at_the_build_script() {
    let project = printing_ptx();
    project.script(r#"Build::new().file("absent.cu").compile_ptx("k")"#).write("cuda/k.cu", GOOD);
    let ran = project.check("--message-format=json").exits(101);
    let [place] = &places(&ran)[..] else { panic!("{}", ran.all()) };
    assert!(place.starts_with("Error build.rs:1:") && place.contains("absent.cu"), "{place}");
}

#[test]
fn an_error_of_cuda_builds_own_comes_without_cargos_account() {
    let project = printing_ptx();
    let build = |arguments| project.cargo_cuda(arguments).env("CUDA_PATH", project.outside("none")).exits(101);
    let ran = build("build");
    let first = ran.stderr.lines().find(|line| line.contains("error")).unwrap();
    assert!(first.starts_with("error: CUDA_PATH=") && first.contains("has no bin/nvcc"), "{}", ran.stderr);
    ran.says("could not compile `demo` (build script)").never_says("--- stdout");
    build("build -v").says("--- stdout");
}

#[test]
fn test_shows_each_message_once_though_cargo_runs_twice() {
    let project = printing_ptx();
    project.write("cuda/k.cu", "__global__ void k(int* p) { int idle; *p = 1; }");
    project.write("src/main.rs", "fn main() { let unused = 1; }");
    let (of_nvcc, of_rustc) = ("\"idle\" was declared", "unused variable: `unused`");
    let comes_once = |ran: Ran, texts: &[&str]| {
        texts.iter().for_each(|text| assert_eq!(ran.stderr.matches(text).count(), 1, "{text} in {}", ran.stderr));
        ran
    };
    for arguments in ["test", "test", "test --no-run -v"] {
        comes_once(project.cargo_cuda(arguments).ok(), &[of_nvcc, of_rustc, "for 80-virtual"]);
    }

    project.write("src/main.rs", "fn main() { let unused = 1; } #[test] fn t() { let a = 1; a = 2; }");
    let (error, count) = ("cannot assign twice to immutable variable `a`", "error: could not compile `demo`");
    let ran = comes_once(project.cargo_cuda("test").exits(101), &[of_nvcc, of_rustc, error, count]);
    assert!(ran.stderr.find(error) < ran.stderr.find(count), "{}", ran.stderr);
}

#[test]
fn outside_a_project_the_verbs_say_so() {
    let project = printing_ptx();
    for verb in ["build", "check", "run", "test"] {
        project.cargo_cuda(verb).current_dir("/").exits(2).says("run this in a Cargo project");
    }
}
