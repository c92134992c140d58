//! The released example's build scripts, unchanged, under the real Cargo.

use cuda_tests::{Headers, Project, Run};

use super::fixture;

const IMPORTER: &str = "[dependencies]\nkernels.path = \"../kernels\"";

/// Each crate, the rest of its manifest, and its `lib.rs`, which uses what the released one did.
#[rustfmt::skip]
const CRATES: [(&str, &str, &str); 6] = [
    ("ailments", "", ""),
    ("embedded", "", r#"mod fatbins { include!(concat!(env!("OUT_DIR"), "/fatbins.rs")); }
        pub fn image() -> Vec<u8> { fatbins::SAXPY.to_vec() }"#),
    ("faults", "", r#"mod fatbins { include!(concat!(env!("OUT_DIR"), "/faults_embedded.rs")); }
        pub fn image() -> *const u8 { fatbins::KERNELS.as_ptr() }"#),
    ("kernels", "links = \"kernels\"", ""),
    ("linked", IMPORTER, "extern crate kernels;"),
    ("vendor-libs", "[features]\nenabled = []\n[dependencies]\nkernels.path = \"../kernels\"", ""),
];

/// Small sources at the paths that the scripts name. They need what the scripts ask for: the exported header, and rdc.
#[rustfmt::skip]
const SOURCES: [(&str, &str); 9] = [
    ("ailments/cuda/launch.cu", r#"__global__ void ailment() {} extern "C" int in_ailments() { return 1; }"#),
    ("embedded/cuda/saxpy.cu", "__global__ void saxpy() {}"),
    ("faults/cuda/kernels.cu", "__global__ void fault() {}"),
    ("faults/cuda/linked.cu", "#include \"kernels.cu\"\nextern \"C\" int in_faults() { return 20; }"),
    ("kernels/include/buffer.cuh", "#define UNIT 100"),
    ("kernels/cuda/reduce.cu", "#include \"buffer.cuh\"\n__global__ void reduce() {} extern \"C\" int in_kernels() { return 3 * UNIT; }"),
    ("linked/cuda/collatz.cu", "__device__ int steps() { return 1; }"),
    ("linked/cuda/launch.cu", "#include \"buffer.cuh\"\n__device__ int steps(); __global__ void count(int* out) { *out = steps(); }\n\
        extern \"C\" int in_linked() { return 40 * UNIT; }"),
    ("vendor-libs/cuda/vendor.cu", ""),
];

const MAIN: &str = r#"extern crate ailments; extern crate linked;
extern "C" { fn in_ailments() -> i32; fn in_faults() -> i32; fn in_kernels() -> i32; fn in_linked() -> i32; }
fn main() {
    assert_eq!((embedded::image()[0], unsafe { *faults::image() }), (0x50, 0x50), "the first byte of a fatbin");
    print!("sum={}", unsafe { in_ailments() + in_faults() + in_kernels() + in_linked() });
}"#;

#[test]
fn the_released_examples_build_scripts_work_unchanged() {
    let project = Project::new("").with_headers(Headers::Few);
    let dependencies: String = CRATES.iter().map(|(name, ..)| format!("{name}.path = \"{name}\"\n")).collect();
    project.package("", "demo", &format!("[workspace]\n[dependencies]\n{dependencies}"), "").write("src/main.rs", MAIN);
    for (name, manifest, library) in CRATES {
        let script = std::fs::read(fixture(&format!("example/{name}/build.rs"))).unwrap();
        project.package(name, name, manifest, "").write(format!("{name}/build.rs"), script);
        project.write(format!("{name}/src/lib.rs"), library);
    }
    SOURCES.iter().for_each(|(path, text)| _ = project.write(path, text));

    let builds = project.builds(&[("CUDA_ARCHS", "90-real")]);
    let kernels =
        builds.iter().flat_map(|build| build.kernels.iter().map(|kernel| format!("{}/{}", build.name, kernel.name)));
    let mut kernels: Vec<_> = kernels.collect();
    kernels.sort();
    let expected =
        "ailments/ailment fatbins/saxpy faults_embedded/fault faults_linked/fault kernels/reduce linked/count";
    assert_eq!(kernels.join(" "), expected);
    project.command(project.binary("demo")).ok().says("sum=4321");

    // cuBLAS is too large to install for this, so that script makes placeholders.
    let mut check = project.cargo("check -p vendor-libs --features enabled");
    check.env("CUDA_BUILD_SKIP", "1").ok().says("vendor_libs: not compiled");
}
