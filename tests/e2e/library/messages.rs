//! Compiler messages, and text that must stay text.

use cuda_build::Report;
use cuda_tests::{Answer, Cuda, Headers, Project, Run, Script, Spec, conda_package, shell_script};

use super::{ONE, kernel};

const BOTH_WAYS: [(&str, &str); 2] = [("CUDA_BUILD_STEPS", "on"), ("CUDA_BUILD_STEPS", "off")];

#[test]
fn each_message_appears_once_with_its_place() {
    let project = Project::new(r#"Build::new().dir("cuda").archs("75,80,90").compile("k")"#).with_headers(Headers::Few);
    let place = |line| format!("{}:{line}: ", project.path("cuda/k.cu").display());
    for (way, marker) in BOTH_WAYS.into_iter().zip(["one", "two"]) {
        project.write("cuda/k.cu", format!("#warning {marker}\n__global__ void k() {{ int idle; }}\n"));
        let warned = project.cargo("build").envs([way]).ok();
        assert_eq!(
            warned.says(&(place(2) + "warning")).stderr.matches("\"idle\" was declared").count(),
            1,
            "{}",
            warned.stderr
        );
        assert_eq!(warned.stderr.matches(&format!("warning: #warning {marker}")).count(), 1, "{}", warned.stderr);

        project.write("cuda/k.cu", format!("\n\n{}", kernel("k", "missing")));
        let failed = project.cargo("build").envs([way]).exits(101);
        assert_eq!(failed.says(&(place(3) + "error")).stderr.matches("\"missing\" is undefined").count(), 1);
        failed.says("exit status: 1").never_says("panicked").never_says("rerun-if-changed");

        project.write("cuda/k.cu", "__global__ void k() {\n asm volatile(\"wgmma.fence.sync.aligned;\");\n}");
        project.cargo("build").envs([way]).exits(101).says(&(place(2) + "error")).says("f.archs(\"90a\")");
    }
}

#[test]
fn code_that_needs_linking_suggests_rdc() {
    let mut script = Script::new([Spec::new().dir("cuda").compile("k")]);
    let call = format!("__device__ int elsewhere();\n{}", kernel("k", "elsewhere()"));
    for source in ["__global__ void child() {}\n__global__ void parent() { child<<<1, 1>>>(); }", &call] {
        script.write("cuda/k.cu", source).invoke().envs(ONE).exits(1).says("add `.rdc(true)`");
    }
    script.calls = vec![Spec::new().dir("cuda").rdc(true).compile("k")];
    script.invoke().envs(ONE).exits(1).says("the device link failed").says("Undefined reference to 'elsewhere'");
}

#[test]
fn a_host_compiler_that_is_too_new_comes_with_help() {
    let (cuda, gcc) = (Cuda::conda("12.9", &[]), conda_package("gcc-15", &["gxx_impl_linux-64=15"]));
    let mut script = Script::new([Spec::new().dir("cuda").compile("k")]);
    script.cuda = cuda;
    script.write("cuda/k.cu", kernel("k", "1"));
    let compiler = ("NVCC_CCBIN", gcc.join("bin/x86_64-conda-linux-gnu-g++"));
    let help = "gcc 15 is too new for CUDA 12.9, which accepts up to 14: install g++-14 and set NVCC_CCBIN=g++-14";
    script.invoke().envs(ONE).envs([compiler.clone()]).exits(1).says(help);
    script.cargo_cuda("doctor").envs([compiler]).exits(3).says(help);
    script.invoke().env("NVCC_CCBIN", "g++-99").exits(1).says("`g++-99`, named by NVCC_CCBIN or -ccbin, was not found");
}

#[test]
fn compiler_output_is_never_a_directive() {
    let project = Project::new(r#"Build::new().dir("cuda").compile("k")"#).with_headers(Headers::Few);
    let compiler = shell_script(
        &project.outside("bin/g++"),
        "case \"$*\" in *k.cu*) echo cargo:rustc-cfg=hijacked;; esac\nexec g++ \"$@\"",
    );
    project.write("cuda/k.cu", "#pragma message(\"\\ncargo:rustc-cfg=hijacked\\ncargo::error=hijacked\")\n");
    project.write("src/main.rs", "#![allow(unexpected_cfgs)]\n#[cfg(not(hijacked))]\nfn main() {}");
    project
        .cargo("build")
        .envs(ONE)
        .env("NVCC_CCBIN", compiler)
        .ok()
        .says("warning: demo@0.1.0: cargo:rustc-cfg=hijacked");
}

#[test]
fn awkward_values_and_paths_arrive_intact() {
    let text = r#"a b,c 'd' \"e\" $HOME `touch ran` \\ é;(x)*#"#;
    let project = Project::named(
        "my prøject, it's (1) #2",
        &format!(
            r#"let text = {:?};
            Build::new().dir("cuda src").include("in, clude's é").define("BY_DEFINE", text).define("PAIR", "1, 2").define("BARE", None)
                .host_flag(format!("-DBY_HOST_FLAG={{text}}")).rdc(true).compile("k")"#,
            format!("\"{text}\"")
        ),
    ).with_headers(Headers::Few);
    let source = "#include \"h e#$.h\"\nint pair[] = {PAIR, BARE};\nextern \"C\" void show() { printf(\"%s\\n%s\\n%d\\n\", BY_DEFINE, BY_HOST_FLAG, pair[1]); }";
    project.write("cuda src/k é.cu", kernel("k", "1") + source).write("in, clude's é/h e#$.h", "#include <cstdio>");
    project.write("src/main.rs", "extern \"C\" { fn show(); } fn main() { unsafe { show() } }");
    let expected = text.replace("\\\"", "\"").replace("\\\\", "\\");
    for way in BOTH_WAYS {
        project.cargo("clean -p demo").ok();
        let variables = [way, ONE[0], ("CUDA_BUILD_CACHE", "off")];
        assert_eq!(project.build(&variables).sources[0].whole_call.is_some(), way.1 == "off");
        assert_eq!(project.command(project.binary("demo")).ok().stdout, format!("{expected}\n{expected}\n2\n"));
        project.cargo("build -v").envs(variables).ok().says("Fresh demo");
    }
}

#[test]
fn what_nvcc_cannot_pass_on_is_named() {
    let script = Script::new([Spec::new().dir("cuda").compile_ptx("k")]);
    for (path, character) in [("a$b/k.cu", '$'), ("a`b`.cu", '`'), ("a\"b.cu", '"'), ("a,b.cu", ',')] {
        script.write(format!("cuda/{path}"), kernel("k", "1"));
        script.invoke().envs(ONE).exits(1).says(&format!("holds the character '{character}'"));
        std::fs::remove_dir_all(script.path("cuda")).unwrap();
    }
}

#[test]
fn mistakes_in_the_script_come_with_help() {
    let (empty, good) = (Spec::new().report(Report::Off), Spec::new().report(Report::Off).file("k.cu"));
    let mistakes = [
        empty.try_compile("k"),
        empty.dir("nowhere").try_compile("k"),
        empty.file("k.h").try_compile("k"),
        good.try_compile("../k"),
        good.archs("volta2").try_compile("k"),
        good.define("A=B", None).try_compile("k"),
        good.define("A", "x\ny").try_compile("k"),
        good.opt_level(9).try_compile("k"),
        good.require_toolkit("new").try_compile("k"),
        good.import("absent").try_compile("k"),
        good.export_include(".").try_compile("k"),
        good.flag("-rdc=true").try_compile("k"),
        good.std("17 $x").try_compile("k"),
    ];
    let script = Script::new(mistakes);
    let answers = script.write("k.cu", "").write("k.h", "").invoke().ok().answers();
    assert_eq!(answers.len(), script.calls.len());
    for (call, answer) in script.calls.iter().zip(answers) {
        let is_refused =
            matches!(&answer, Answer::Failed { kind, message } if kind == "Setting" && message.contains("\n  help: "));
        assert!(is_refused, "{call:?}: {answer:?}");
    }
}

#[test]
fn many_warnings_fold_to_twenty_lines_that_lead_to_the_rest() {
    let spec = Spec::new().dir("cuda").archs("80-real,90-real").report(Report::Off);
    let script = Script::new([spec.compile_fatbin("k")]).with_headers(Headers::None);
    let idle = |number| format!("inline __device__ void f{number}() {{ int idle{number}; }}\n");
    for name in ["a", "b"] {
        script.write(format!("cuda/{name}.cu"), format!("#include \"all.h\"\n{}", kernel(name, "1")));
    }
    let ran = script.write("cuda/all.h", (0..50).map(idle).collect::<String>()).invoke().ok();
    let lines: Vec<_> = ran.stdout.lines().filter(|line| line.starts_with("cargo:warning=")).collect();
    assert_eq!((lines.len(), ran.stdout.matches("\"idle0\"").count()), (20, 1), "{}", ran.stdout);
    let (_, path) = lines[19].split_once("and 31 more warnings; the compilers' full text is in ").unwrap();
    assert_eq!(super::read(path.as_ref()).matches("\"idle49\" was declared").count(), 1);
}

#[test]
fn a_utf16_source_or_header_gets_one_line() {
    let script = Script::new([Spec::new().file("k.cu").compile_ptx("k")]).with_headers(Headers::None);
    let (source, header) = (format!("#include \"n.h\"\r\n{}", kernel("k", "N")), "#define N 1\r\n");
    let orders: [fn(u16) -> [u8; 2]; 2] = [u16::to_le_bytes, u16::to_be_bytes];
    for (name, text) in [("k.cu", &*source), ("n.h", header)] {
        for (order, mark) in orders.into_iter().flat_map(|order| [(order, "\u{feff}"), (order, "")]) {
            script.write("k.cu", &source).write("n.h", header);
            script.write(name, format!("{mark}{text}").encode_utf16().flat_map(order).collect::<Vec<_>>());
            let ran = script.invoke().envs(ONE).run();
            let said: Vec<_> = ran.stdout.lines().filter(|line| line.starts_with("cargo:warning=")).collect();
            let lines = [said, ran.stderr.lines().collect()].concat();
            let is_named = lines.len() == 1 && lines[0].contains(&format!("{name} is UTF-16"));
            assert!(is_named && ran.code == Some(1), "{name} {mark:?} {:?}: {lines:#?}", order(1));
        }
    }
    script.write("k.cu", format!("\u{feff}{source}")).write("n.h", format!("\u{feff}{header}")).invoke().envs(ONE).ok();
}
