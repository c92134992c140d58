//! What cuda-build makes.

use std::path::Path;

use cuda_build::Report;

use crate::KERNELS;
use crate::package::Package;
use crate::run::Run;
use crate::spec::{Limit, Spec};

pub const LAUNCH: &str = "__device__ int twice(int x);\n__global__ void k(int* p) { *p = twice(*p); }\n\
                          extern \"C\" int launch() { k<<<1, 1>>>(0); return cudaGetLastError() != cudaSuccess; }\n";
pub const TWICE: &str = "__device__ int twice(int x) { return 2 * x; }\n";
pub const MAIN: &str =
    "extern \"C\" { fn launch() -> i32; }\nfn main() { println!(\"ended {}\", unsafe { launch() } < 2) }";

pub fn one() -> Spec {
    Spec::new().dir("cuda").archs("80")
}

fn images(package: &Package, file: &Path) -> Vec<String> {
    let listed = package.cuobjdump("--list-elf", file);
    listed.lines().filter_map(|line| Some(line.rsplit('.').nth(1)?.to_owned())).collect()
}

#[test]
fn ptx_has_the_kernels() {
    let package = Package::new(&[one().compile_ptx("k")]);
    let (ptx, _) = package.write("cuda/k.cu", KERNELS).ptx();
    assert!(ptx.contains(".target sm_80") && ptx.contains(".entry total(") && ptx.contains(".entry _Z5scalePffi("));
}

#[test]
fn a_fatbin_has_each_architecture() {
    let package = Package::new(&[one().archs("80,90a").compile_fatbin("k")]);
    assert_eq!(images(&package, &package.write("cuda/k.cu", KERNELS).build().files[0]), ["sm_80", "sm_90a"]);
}

#[test]
fn wine_machine_code_is_that_of_linux() {
    let package = Package::new(&[one().compile("k")]);
    let instructions = |file: &Path| {
        let sass = package.cuobjdump("--dump-sass", file);
        Vec::from_iter(sass.lines().filter(|line| line.contains("/* 0x")).map(str::to_owned))
    };
    let ours = instructions(&package.write("cuda/k.cu", KERNELS).object());
    assert!(ours.len() > 50);
    assert_eq!(ours, instructions(std::env::var("CUDA_TESTS_LINUX_CUBIN").unwrap().as_ref()));
}

#[test]
fn a_library_links_into_a_program_that_starts() {
    let package = Package::new(&[one().file("cuda/host.cpp").compile("k")]);
    package.write("cuda/k.cu", [LAUNCH, TWICE].concat()).write("cuda/host.cpp", "int host() { return 1; }\n");
    package.write("src/main.rs", MAIN).command("cargo").arg("run").ok().says("ended true");
    assert!(
        package
            .command("cargo")
            .arg("build")
            .ok()
            .stderr
            .lines()
            .all(|line| !line.ends_with(".cu") && !line.ends_with(".cpp"))
    );
}

#[test]
fn relocatable_code_is_linked_on_the_device_and_into_a_program() {
    let package = Package::new(&[one().rdc(true).compile("k")]);
    package.write("cuda/k.cu", LAUNCH).write("cuda/twice.cu", TWICE).write("src/main.rs", MAIN);
    package.command("cargo").arg("run").ok().says("ended true");
    let sass = package.cuobjdump("--dump-sass", &package.root.join(r"target\debug\demo.exe"));
    assert!(sass.contains("Function : _Z1kPi") && sass.contains("Function : _Z5twicei"), "{sass}");
}

#[test]
fn a_device_function_that_nothing_defines_fails_the_link() {
    let package = Package::new(&[one().rdc(true).compile("k")]);
    package.write("cuda/k.cu", LAUNCH).script().exits(1).says("twice");
}

#[test]
fn resources_are_reported_and_held_to_a_budget() {
    let package = Package::new(&[one().report(Report::Kernels).budget("total", Limit::SharedBytes(511)).compile("k")]);
    package.write("cuda/k.cu", KERNELS).script().exits(1).says("total").says("512").says("511").says("registers");
}

#[test]
fn an_error_names_its_file_and_line() {
    let package = Package::new(&[one().compile_ptx("k")]);
    package
        .write("cuda/k.cu", "\n__global__ void k() { missing(); }\n")
        .script()
        .exits(1)
        .says("k.cu:2: error")
        .says("missing");
}

#[test]
fn bindings_have_a_kernels_parameters() {
    let package = Package::new(&[one().bindings(true).compile_fatbin("k")]);
    package
        .write("cuda/k.cu", "struct P { long n; float by; };\nextern \"C\" __global__ void step(P params) {}\n")
        .build();
    let bindings = std::fs::read_to_string(package.out_dir.join("k.rs")).unwrap();
    assert!(bindings.contains("pub n: i32") && bindings.contains("pub params: "), "{bindings}");
}

#[test]
fn macros_arrive_as_they_were_given() {
    let package =
        Package::new(&[one().define("TEXT", r#""a, b & \"c\" <d> ^|\\""#).define("SUM", "(1 + 2)").compile_ptx("k")]);
    let source = r#"constexpr char given[] = TEXT, meant[] = "a, b & \"c\" <d> ^|\\";
        constexpr bool same(int at) { return given[at] == meant[at] && (!given[at] || same(at + 1)); }
        static_assert(same(0) && SUM == 3, "");
        __global__ void k() {}"#;
    assert!(package.write("cuda/k.cu", source).ptx().0.contains(".entry"));
}

/// The second build must find the first one's record, which shows that each path was understood.
fn builds_and_is_fresh(package: &Package, include: &str) {
    package.write("cuda/k.cu", format!("#include \"own.h\"\n{LAUNCH}")).write(Path::new(include).join("own.h"), TWICE);
    assert_eq!(images(package, &package.object())[0], "sm_80");
    let again = package.build().sources.remove(0);
    assert_eq!(again.outcome, cuda_build::manifest::Outcome::Fresh, "{:?}", again.reason);
}

#[test]
fn paths_may_have_spaces() {
    let calls = [one().include("my headers (x86)").rdc(true).compile("k")];
    builds_and_is_fresh(&Package::in_folder("my crate", &calls), "my headers (x86)");
}

#[test]
fn paths_may_have_accents() {
    builds_and_is_fresh(&Package::in_folder("José", &[one().include("en-têtes").rdc(true).compile("k")]), "en-têtes");
}

#[test]
fn paths_may_be_verbatim_and_on_another_drive() {
    // The tests' own folder is not on the drive of the temporary one.
    let headers = tempfile::tempdir_in(std::env::current_exe().unwrap().parent().unwrap()).unwrap();
    let verbatim = format!(r"\\?\{}", headers.path().display());
    let mut package = Package::new(&[one().include(&verbatim).compile("k")]);
    (package.root, package.out_dir) =
        (package.root.canonicalize().unwrap(), package.root.canonicalize().unwrap().join("out"));
    builds_and_is_fresh(&package, &verbatim);
}

#[test]
fn a_command_may_be_longer_than_windows_allows() {
    let folders = Vec::from_iter((0..150).map(|at| format!("a rather long name for folder number {at}")));
    let package = Package::new(&[one().includes(&folders).compile("k")]);
    folders.iter().for_each(|folder| _ = package.write(Path::new(folder).join("other.h"), ""));
    builds_and_is_fresh(&package, &folders[149]);
}

#[test]
fn names_that_differ_in_case_keep_their_own_outputs() {
    let package = Package::new(&[one().compile_ptx("k")]);
    package.write("cuda/a/Sum.cu", "#include \"../OWN.H\"\nextern \"C\" __global__ void upper() {}\n");
    package.write("cuda/b/sum.cu", "extern \"C\" __global__ void lower() {}\n").write("cuda/own.h", "");
    let texts = Vec::from_iter(package.build().files.iter().map(|path| std::fs::read_to_string(path).unwrap()));
    assert!(texts[0].contains("upper") && texts[1].contains("lower"));
    assert_eq!(package.build().sources[0].outcome, cuda_build::manifest::Outcome::Fresh);
}

#[test]
fn a_source_as_notepad_saves_it_gives_the_same_code() {
    let package = Package::new(&[one().compile_ptx("k")]);
    let (plain, _) = package.write("cuda/k.cu", KERNELS).ptx();
    assert_eq!(package.write("cuda/k.cu", format!("\u{feff}{}", KERNELS.replace('\n', "\r\n"))).ptx().0, plain);
}
