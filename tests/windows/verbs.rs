//! `cargo cuda`, from a prompt that has no compiler on `PATH`.

use std::process::Stdio;
use std::time::{Duration, Instant};

use crate::KERNELS;
use crate::library::{LAUNCH, MAIN, TWICE, one};
use crate::package::Package;
use crate::run::Run;

/// It calls the `nvcc` on `PATH`, takes its architecture as cudaforge does, and skips what it has built.
const FOREIGN_SCRIPT: &str = r#"fn main() {
    println!("cargo:rerun-if-changed=build.rs");
    let (ptx, arch) = (std::env::var("OUT_DIR").unwrap() + "/k.ptx", std::env::var("CUDA_COMPUTE_CAP").unwrap());
    let arguments = ["-ptx", &format!("-arch=sm_{arch}"), "k.cu", "-o", &ptx];
    assert!(std::path::Path::new(&ptx).exists() || std::process::Command::new("nvcc").args(arguments).status().unwrap().success());
}"#;

fn foreign() -> Package {
    let package = Package::new(&[]);
    package.write("build.rs", FOREIGN_SCRIPT).write("k.cu", "__global__ void k(int* p) { *p = 1111; }\n");
    package.write("src/main.rs", r#"fn main() { print!("{}", include_str!(concat!(env!("OUT_DIR"), "/k.ptx"))) }"#);
    package
}

#[test]
fn a_foreign_crate_builds_and_follows_the_list_and_its_sources() {
    let package = foreign();
    package.cargo_cuda("run --archs 80").ok().says(".target sm_80").says(", 1111;");
    package.cargo_cuda("run --archs 80").ok().never_says("Compiling");
    package.cargo_cuda("run --archs 90").ok().says(".target sm_90");
    package.write_keeping_time("k.cu", "__global__ void k(int* p) { *p = 2222; }\n");
    package.cargo_cuda("run --archs 90").ok().says("Stale").says(", 2222;");
}

#[test]
fn a_crate_on_cc_gets_the_compiler_that_nvcc_gets() {
    let package = Package::new(&[]);
    let manifest =
        std::fs::read_to_string(package.root.join("Cargo.toml")).unwrap() + "[build-dependencies]\ncc = '1'\n";
    package.write("Cargo.toml", manifest).write("k.cu", [LAUNCH, TWICE].concat()).write("src/main.rs", MAIN);
    package.write(
        "build.rs",
        r#"fn main() { cc::Build::new().cuda(true).flag("-arch=sm_80").file("k.cu").compile("k") }"#,
    );
    package.cargo_cuda("run --archs 80").ok().says("ended true");
}

#[test]
fn a_foreign_crate_that_ignores_the_list_is_a_finding() {
    let package = foreign();
    package.write("build.rs", FOREIGN_SCRIPT.replace("sm_{arch}", "sm_90{arch:.0}"));
    package.cargo_cuda("build --archs 80").exits(1).says("does not cover");
}

#[test]
fn wine_a_toolset_that_the_toolkit_accepts_is_chosen() {
    let package = foreign();
    package.cargo_cuda("doctor --no-build").ok().says("msvc 1944").says("msvc 1960 does not suit CUDA 13.2");
    let variables = package.cargo_cuda("env --archs 80,90").ok();
    variables.says("$env:VCToolsVersion = '14.44.35207'").says("$env:CUDAARCHS = '80-real;90'").never_says("14.60.1");
    variables.says(r"14.44.35207\include").says("$env:CUDAHOSTCXX = ").says("$env:CMAKE_GENERATOR = 'NMake Makefiles'");
}

#[test]
fn wine_without_visual_studio_the_error_names_the_workload() {
    let package = foreign();
    for verb in ["doctor", "build --archs 80"] {
        let mut command = package.cargo_cuda(verb);
        command.env("VCToolsVersion", "14.1").exits(3).says("Desktop development with C++");
    }
}

#[test]
fn doctor_compiles_a_kernel() {
    Package::new(&[]).cargo_cuda("doctor").ok().says("CUDA 13.2").says("it compiles");
}

#[test]
fn objdump_and_report_read_programs_libraries_and_objects() {
    let package = Package::new(&[one().archs("80,90-real").rdc(true).compile("k")]);
    package.write("cuda/k.cu", [LAUNCH, KERNELS].concat()).write("cuda/twice.cu", TWICE).write("src/main.rs", MAIN);
    let resources = package.cargo_cuda("report --message-format json").ok().messages("kernel");
    let totals =
        Vec::from_iter(resources.iter().filter(|kernel| kernel["name"] == "total").map(|it| &it["shared_bytes"]));
    assert_eq!(totals, [512, 512]);
    package.cargo_cuda("objdump").ok().says("demo.exe").says("sm_80").says("sm_90");
    package.cargo_cuda("objdump --sass --kernel total").ok().says("BAR.SYNC");

    let record = package.build();
    package.cargo_cuda("objdump --file").arg(package.object()).ok().says("rdc part");
    package.cargo_cuda("objdump --file").arg(&record.files[0]).ok().says("rdc part").says("device link");
}

#[test]
fn a_matrix_has_a_program_for_each_entry() {
    let package = Package::new(&[one().compile("k")]);
    package.write("cuda/k.cu", [LAUNCH, TWICE].concat()).write("src/main.rs", MAIN);
    package.cargo_cuda("matrix --archs 80 --archs 90 --out-dir dist").ok();
    for arch in ["80", "90"] {
        let listed = package.cuobjdump("--list-elf", &package.root.join(format!("dist/sm{arch}/demo.exe")));
        assert!(listed.contains(arch) && listed.lines().all(|line| line.contains(arch)), "{listed}");
    }
}

#[test]
fn setup_installs_a_toolkit_that_builds() {
    let package = Package::new(&[one().compile_ptx("k")]);
    package.cargo_cuda("setup --from wheels").env_remove("CUDA_PATH").ok().says("is ready in");
    package.write("cuda/k.cu", KERNELS).script().env_remove("CUDA_PATH").ok();
    assert!(package.record().toolkit.unwrap().nvcc.starts_with(package.outside("home")));
}

#[test]
fn what_needs_linux_says_so() {
    for verb in ["sanitize", "profile", "debug", "tune", "prune --archs 80 -o k.lib", "bundle", "exec -- cargo"] {
        Package::new(&[]).cargo_cuda(verb).exits(3).says("works only on Linux");
    }
}

#[test]
fn stopping_a_verb_stops_its_children() {
    let package = Package::new(&[]);
    let beat = r#"for n in 0..1000 { std::fs::write("beat", n.to_string()).unwrap(); std::thread::sleep(std::time::Duration::from_millis(50)) }"#;
    package.write("build.rs", format!("fn main() {{ {beat} }}"));
    let mut verb = package.cargo_cuda("build").stderr(Stdio::null()).spawn().unwrap();
    let (beat, started) = (|| std::fs::read(package.root.join("beat")).ok(), Instant::now());
    while beat().is_none() {
        assert!(started.elapsed() < Duration::from_secs(120) && verb.try_wait().unwrap().is_none());
        std::thread::sleep(Duration::from_millis(50));
    }
    verb.kill().and_then(|()| verb.wait()).unwrap();
    let [earlier, later] = [(); 2].map(|()| {
        std::thread::sleep(Duration::from_secs(1));
        beat()
    });
    assert_eq!(earlier, later);
}
