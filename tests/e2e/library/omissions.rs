//! What a build could leave out without a word: each gets the right result, or a message with the cause.

use std::fs;

use cuda_build::manifest::BuildRecord;
use cuda_tests::{FileOption, Headers, Project, Run, Script, Spec};

use super::{ONE, kernel, read};

fn define(name: &str, value: &str) -> [FileOption; 1] {
    [FileOption::Define(name.into(), Some(value.into()))]
}

fn kernel_names(build: &BuildRecord) -> Vec<&str> {
    build.kernels.iter().map(|kernel| &*kernel.name).collect()
}

#[test]
fn an_extension_in_capitals_is_compiled_and_a_glob_gives_options() {
    let spec = Spec::new().dir("cuda").define("NAME", "plain").file_with("cuda/**/sum_*.cu", define("NAME", "globbed"));
    let script = Script::new([spec.compile_fatbin("k")]).with_headers(Headers::None);
    script.write("cuda/K2.CU", kernel("capitals", "1")).write("cuda/other.cu", kernel("NAME", "1"));
    let build = script.write("cuda/deep/sum_a.cu", kernel("NAME", "1")).build(&ONE);
    assert_eq!(kernel_names(&build), ["capitals", "globbed", "plain"]);
    assert!(build.kernels[1].source.as_ref().unwrap().ends_with("sum_a.cu"));
    assert!(!build.report.concat().contains("matches"), "{:?}", build.report);
}

#[test]
fn one_file_with_two_sets_of_macros_gives_two_modules() {
    let spec = Spec::new().file_with("k.cu", define("NAME", "one")).file_with("k.cu", define("NAME", "two"));
    let script = Script::new([spec.compile_ptx("ptx")]).with_headers(Headers::None);
    let build = script.write("k.cu", kernel("NAME", "1")).build(&ONE);
    assert!(read(&build.files[0]).contains(".entry one(") && read(&build.files[1]).contains(".entry two("));
    let module = read(&script.out_dir.join("ptx.rs"));
    assert!(module.contains("const K: ") && module.contains("const K_2: "), "{module}");
}

/// The variants differ only in a template argument and in private names, from which nvcc names their modules.
#[test]
fn one_file_with_two_sets_of_macros_gives_two_objects_that_link() {
    let source = "template <int N> __global__ void k(int* p) { *p = N; }\n\
                  template <int N> int get(bool launch) { if (launch) k<N><<<1, 1>>>(0); return N; }\n\
                  template int get<VALUE>(bool);\n";
    let main = "extern \"C\" { fn _Z3getILi1EEib(launch: bool) -> i32; fn _Z3getILi2EEib(launch: bool) -> i32; }\n\
                fn main() { unsafe { print!(\"{} {}\", _Z3getILi1EEib(false), _Z3getILi2EEib(false)) } }";
    let spec = Spec::new().file_with("cuda/k.cu", define("VALUE", "1")).file_with("cuda/k.cu", define("VALUE", "2"));
    for rdc in [false, true] {
        let project = Project::new("").with_headers(Headers::Few).with_prebuilt_script(&[spec.rdc(rdc).compile("k")]);
        let build = project.write("cuda/k.cu", source).write("src/main.rs", main).build(&ONE);
        assert_eq!(kernel_names(&build), ["k<1>", "k<2>"]);
        assert_eq!(project.command(project.binary("demo")).ok().stdout, "1 2");
    }
}

#[test]
fn a_pattern_or_folder_that_matches_nothing_is_a_warning() {
    let good = Spec::new().dir("cuda").exclude("old.cu").include("cuda").file_with("cuda/k*.cu", define("A", "1"));
    let bad = good.exclude("*_tset.cu").include("inclde").file_with("cuda/gem*.cu", define("A", "1"));
    let script = Script::new([good.compile_ptx("good"), bad.compile_ptx("bad")]).with_headers(Headers::None);
    let ran = script.write("cuda/k.cu", kernel("k", "1")).write("cuda/old.cu", "broken").invoke().envs(ONE).ok();
    ran.says("cargo:warning=exclude(\"*_tset.cu\") matches nothing");
    ran.says("cargo:warning=include(\"inclde\") matches nothing");
    ran.says("cargo:warning=file_with(\"cuda/gem*.cu\") matches no source");
    assert_eq!(ran.stdout.matches(") matches no").count(), 3, "{}", ran.stdout);
}

#[test]
fn a_kernel_that_the_ptx_lacks_is_named() {
    let script = Script::new([Spec::new().file("k.cu").archs("75,80").compile_ptx("k")]).with_headers(Headers::None);
    let guarded = |text: &str| format!("#if __CUDA_ARCH__ >= 800\n{text}\n#endif\n");
    script.write("k.cu", kernel("always", "1") + "#include \"new.h\"").write("new.h", guarded(&kernel("ampere", "1")));
    // The second run finds everything fresh, and must still say so.
    for _ in 0..2 {
        let ran = script.invoke().ok();
        ran.says("k.cu: the PTX is for sm_75 and lacks ampere, which the source has for sm_80");
        ran.says("compile_fatbin(\"k\") with virtual architectures");
    }
    script.write("new.h", format!("namespace {{ __global__ void hidden(int* p) {{\n{}}} }}", guarded("*p = 1;")));
    script.invoke().ok().never_says("lacks").never_says("compile_fatbin").never_says("not looked for");
}

#[test]
fn skipped_crates_link_together_and_a_missing_symbol_shows_the_cause() {
    let project = Project::new("").with_prebuilt_script(&[Spec::new().file("k.cu").compile("k")]);
    let manifest = read(&project.path("Cargo.toml"));
    project.write("inner/Cargo.toml", manifest.replace("demo", "inner").replace("[workspace]", ""));
    project.write("inner/build.rs", read(&project.path("build.rs"))).write("k.cu", "").write("inner/k.cu", "");
    project.write("inner/src/lib.rs", "extern \"C\" { pub fn launch(); }");
    project.write("Cargo.toml", manifest + "[dependencies]\ninner.path = \"inner\"\n");
    let skipped = |verb| {
        let mut cargo = project.cargo(verb);
        cargo.env("CUDA_BUILD_SKIP", "1");
        cargo
    };
    project.write("src/main.rs", "use inner as _;\nfn main() {}");
    let ran = skipped("run --quiet").ok();
    ran.says("demo has no device code").says("inner has no device code");

    // Cargo hides a registry dependency's warnings, so the linker's own error has to give the cause.
    project.write("src/main.rs", "fn main() { unsafe { inner::launch() } }");
    for own_script in [true, false] {
        if !own_script {
            fs::remove_file(project.path("build.rs")).unwrap();
        }
        let ran = skipped("build").exits(101);
        ran.says("launch").says("no_device_code_because_CUDA_BUILD_SKIP_was_set");
    }
    let ran = project.cargo_cuda("build").env("CUDA_BUILD_SKIP", "1").exits(101);
    ran.says("the build failed, and inner holds placeholders");
}

#[test]
fn the_generated_modules_are_safe() {
    let spec = Spec::new().file("k.cu");
    let script = Script::new([spec.compile_ptx("ptx"), spec.compile_fatbin("fatbin")]).with_headers(Headers::None);
    let builds = script.write("k.cu", kernel("k", "1")).builds(&ONE);
    let run = |source: String| {
        let mut rustc = script.write("main.rs", source).command("rustc");
        rustc.args(["--edition=2021", "-Dwarnings", "main.rs"]).env("OUT_DIR", &script.out_dir).ok();
        script.command(script.path("main")).ok().stdout
    };
    let module = |name| format!("mod m {{ include!(concat!(env!(\"OUT_DIR\"), \"/{name}.rs\")); }}");
    let ptx = run(format!("#![forbid(unsafe_code)]\n{}\nfn main() {{ print!(\"{{}}\", m::K) }}", module("ptx")));
    assert!(ptx.contains(".entry k("));

    let mut fatbin = fs::read(&builds[1].files[0]).unwrap();
    for (size, expected) in [(u64::MAX, fatbin.len()), (1 << 20, fatbin.len()), (8, 24)] {
        fatbin[8..16].copy_from_slice(&size.to_le_bytes());
        fs::write(&builds[1].files[0], &fatbin).unwrap();
        let length = run(format!("{}\nfn main() {{ print!(\"{{}}\", m::K.len()) }}", module("fatbin")));
        assert_eq!(length, expected.to_string());
    }
}

#[test]
fn asking_the_host_compiler_for_dependency_files_leaves_none_in_the_package() {
    let script = Script::new([Spec::new().file("k.cu").compile_ptx("k")]).with_headers(Headers::None);
    script.write("k.cu", "__global__ void k() {}").build(&[("CUDA_ARCHS", "80"), ("CXXFLAGS", "-MMD -MP")]);
    assert_eq!(cuda_build_toolkit::files::children(&script.root), [script.path("k.cu")]);
}
