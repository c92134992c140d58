//! `cargo cuda build --verify`

use std::fs::{self, File};
use std::time::{Duration, SystemTime};

use cuda_build::manifest::Manifest;
use cuda_tests::{Call, Cuda, Headers, Project, Ran, Run, Spec};
use serde_json::json;

fn project(headers: Headers, calls: &[Call]) -> Project {
    Project::new("").with_headers(headers).with_prebuilt_script(calls)
}

/// Each difference, as "build kind name".
fn differences(ran: &Ran) -> Vec<String> {
    let mut all = Vec::new();
    for message in ran.messages("verify") {
        for difference in message["differences"].as_array().unwrap() {
            let words = [&message["build"], &difference["kind"], &difference["name"]];
            all.push(words.map(|word| word.as_str().unwrap()).join(" "));
        }
    }
    all
}

/// Leaves the script as an earlier cuda-build would, with no records by which the build could be found stale.
fn drop_records(project: &Project) {
    let out_dir =
        project.builds(&[])[0].files[0].ancestors().find(|folder| folder.ends_with("out")).unwrap().to_owned();
    fs::remove_file(cuda_build::calls::folder(&out_dir).join("started")).unwrap();
}

fn drop_first_call(out_dir: &std::path::Path) {
    let path = Manifest::path(out_dir);
    let mut manifest: serde_json::Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
    manifest["builds"][0]["sources"][0].as_object_mut().unwrap().remove("call").unwrap();
    fs::write(path, manifest.to_string()).unwrap();
}

/// Replaces the only place in `data` that holds `from`.
fn patched(data: &[u8], from: &[u8], to: &[u8]) -> Vec<u8> {
    let places: Vec<_> = (0..data.len()).filter(|&at| data[at..].starts_with(from)).collect();
    assert_eq!(places.len(), 1);
    [&data[..places[0]], to, &data[places[0] + from.len()..]].concat()
}

#[test]
fn headers_that_were_swapped_for_older_ones_are_found_out() {
    let spec = Spec::new().file("cuda/k.cu").include("include").archs("80");
    let project = project(Headers::None, &[spec.compile_ptx("ptx"), spec.compile_fatbin("fatbin")]);
    project.write("include/n.h", "#define N 1\n").write("other/n.h", "#define N 2\n").write(
        "cuda/k.cu",
        "#include <n.h>\n__global__ void uses(int* p) { *p = N; }\n__global__ void ignores(int* p) { *p = 7; }\n",
    );
    project.cargo_cuda("build --verify").ok().says("2 files the same as from plain nvcc, 0 different");

    drop_records(&project);
    fs::rename(project.path("include"), project.path("first")).unwrap();
    fs::rename(project.path("other"), project.path("include")).unwrap();
    // Line tables hold the source's time, which must not count as a difference.
    for path in ["include/n.h", "include", "cuda/k.cu"] {
        File::open(project.path(path)).unwrap().set_modified(SystemTime::now() - Duration::from_secs(86_400)).unwrap();
    }
    let ran = project.cargo_cuda("build --verify --message-format json -j1").exits(1);
    assert!(ran.messages("build").iter().all(|build| build["has_run"] == false));
    assert_eq!(differences(&ran), ["ptx kernel uses", "fatbin kernel uses"]);
    assert_eq!(ran.messages("verify")[1]["differences"][0]["images"], json!(["sm_80", "compute_80"]));
    ran.says("cargo clean -p demo");
}

#[test]
fn an_assertion_in_a_header_of_the_toolkit_is_no_difference() {
    let project = project(Headers::All, &[Spec::new().file("k.cu").archs("80").compile_ptx("k")]);
    let kernel = "__global__ void k(char* p) { *p = __nv_cvt_float_to_e8m0(*p, __NV_NOSAT, cudaRoundMode(p[1])); }";
    project.write("k.cu", format!("#include <cuda_fp8.h>\n{kernel}\n"));
    project.cargo_cuda("build --verify").ok().says("1 file the same");
}

#[test]
fn the_members_of_a_library_and_its_device_link_are_compared() {
    let spec = Spec::new().files(["k.cu", "host.c"]).archs("80-real").rdc(true).compress(false);
    let project = project(Headers::Few, &[spec.compile("k")]);
    project.write("k.cu", "__device__ int table = 0x51525354;\n__global__ void k(int* p) { *p = table; }\n");
    project.write(
        "host.c",
        "int limit = 0x41424344;\nint answer(void) { return 0x31323334; }\nint other(void) { return 1; }",
    );
    let ran = project.cargo_cuda("build --verify --message-format json").ok();
    assert_eq!(Vec::from_iter(ran.messages("verify").iter().map(|it| it["status"].clone())), ["same"; 3]);

    // Only the library changes, so its objects are still right.
    let build = project.build(&[]);
    let library = fs::read(&build.files[0]).unwrap();
    let link = fs::read(&build.sources[2].call.as_ref().unwrap().output).unwrap();
    let mut tampered = patched(&library, &link, &patched(&link, b"TSRQ", b"TSRR"));
    tampered = patched(&tampered, b"DCBA", b"DCBB");
    if cfg!(target_arch = "x86_64") {
        tampered = patched(&tampered, b"\xb84321", b"\xb84322");
    }
    fs::write(&build.files[0], tampered).unwrap();
    project.write("../extra.o", "").command("ar").arg("q").arg(&build.files[0]).arg("../extra.o").ok();
    let ran = project.cargo_cuda("build --verify").exits(1);
    ran.says("differs: demo/k: host.c").says("data limit (host)").says("data table (sm_80)").says("it holds extra.o");
    ran.says("1 file the same").never_says("function other");
    assert_eq!(ran.stdout.contains("function answer (host)"), cfg!(target_arch = "x86_64"));
}

#[test]
fn what_cannot_be_compared_is_no_pass() {
    let project = project(Headers::None, &[Spec::new().file("k.cu").archs("80").compile_ptx("k")]);
    let build = project.write("k.cu", "extern \"C\" __global__ void k(int* p) { *p = 1234; }\n").build(&[]);
    let damage = || fs::write(&build.files[0], patched(&fs::read(&build.files[0]).unwrap(), b"1234", b"1235")).unwrap();
    damage();
    project.cargo_cuda("build --verify").ok().says("k.ptx is missing or changed");
    damage();
    drop_records(&project);
    project.cargo_cuda("build --verify").exits(1).says("kernel k (compute_80)");

    drop_first_call(build.files[0].ancestors().nth(2).unwrap());
    project.cargo_cuda("build --verify").exits(3).says("no recorded call made it").says("nothing could be verified");
    project.write("build.rs", "fn main() {}").cargo_cuda("build --verify").exits(3).says("nothing was verified");
}

#[test]
fn a_library_with_a_source_that_has_no_call_is_no_pass() {
    let project = project(Headers::None, &[Spec::new().file("a.c").file("b.c").archs("80").compile("k")]);
    let build = project.write("a.c", "int a = 1;").write("b.c", "int b = 2;").build(&[]);
    drop_first_call(build.files[0].parent().unwrap());
    project.cargo_cuda("build --verify").exits(3).says("no recorded call made it").says("0 different, 1 not verified");
}

#[test]
fn lto_ir_is_checked_through_its_link() {
    let mut project = project(Headers::Few, &[Spec::new().file("cuda/k.cu").archs("80-real").lto(true).compile("k")]);
    project.cuda = Cuda::conda("13.2", &[]);
    let source = "__global__ void k(int* p) { *p = 1; }\n";
    project.write("cuda/k.cu", source).cargo_cuda("build --verify").ok().says("2 files the same");
    drop_records(&project);
    project.write("cuda/k.cu", source.replace('1', "2"));
    File::open(project.path("cuda/k.cu"))
        .unwrap()
        .set_modified(SystemTime::now() - Duration::from_secs(86_400))
        .unwrap();
    project.cargo_cuda("build --verify").exits(1).says("kernel k (sm_80)");
}

#[test]
fn split_kernels_are_neither_an_alarm_nor_an_all_clear() {
    let spec = Spec::new().file("k.cu").archs("80-real").split_kernels(true);
    let project = project(Headers::None, &[spec.compile_fatbin("k")]);
    let kernels: String = (0..8).map(|at| format!("__global__ void k{at}(int* p) {{ *p = ++count; }}\n")).collect();
    project.write("k.cu", format!("__device__ int count;\n__global__ void other() {{}}\n{kernels}"));
    project.cargo_cuda("build --verify").exits(3).says("CUDA_BUILD_SPLIT=off");
    project.cargo_cuda("build --verify").env("CUDA_BUILD_SPLIT", "off").ok().says("0 different");
}
