//! `cargo cuda bundle`, and `matrix --bundle`.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Stdio;

use cuda_build::Cudart;
use cuda_tests::{FileOption, GpuStep, Project, Run, Spec, export_for_gpu, passes_on_gpu, signal, wait_until};
use serde_json::{Value, json};

use super::late::asking_program;
use super::{linking, on_a_bare_machine};

/// A fallback beside a file for Hopper alone, with the shared runtime.
fn with_kernels() -> Project {
    let spec = Spec::new().files(["any.cu", "hopper.cu"]).file_with("hopper.cu", [FileOption::Archs("90a".into())]);
    let project = Project::prebuilt(&[spec.cudart(Cudart::Shared).rpath(true).compile("k")]);
    for name in ["any", "hopper"] {
        let source = r#"__global__ void NAME_kernel(int* out) { *out = 42; }
            extern "C" int NAME() {
                int* out;
                if (cudaMallocManaged(&out, 4)) return 0;
                NAME_kernel<<<1, 1>>>(out);
                return cudaGetLastError() || cudaDeviceSynchronize() ? -1 : *out;
            }"#;
        project.write(format!("{name}.cu"), source.replace("NAME", name));
    }
    let main = r#"use demo as _; extern "C" { fn any() -> i32; fn hopper() -> i32; fn cudaGetErrorName(code: i32) -> *const std::ffi::c_char; }
        fn main() { unsafe {
            println!("{:?}", std::ffi::CStr::from_ptr(cudaGetErrorName(0)));
            let answers = [hopper(), any()];
            println!("{answers:?}");
            std::process::exit((answers[1] != 42 && std::path::Path::new("/dev/nvidiactl").exists()).into())
        } }"#;
    project.write("src/main.rs", main);
    project
}

fn index(folder: &Path) -> Value {
    serde_json::from_slice(&fs::read(folder.join("bundle.json")).unwrap()).unwrap()
}

fn paths(index: &Value) -> Vec<&str> {
    index["files"].as_array().unwrap().iter().map(|file| file["path"].as_str().unwrap()).collect()
}

#[test]
fn a_bundle_starts_on_a_bare_machine_and_names_nothing_of_this_one() {
    let project = with_kernels();
    let (dist, program) = (project.outside("dist"), project.outside("dist/bin/demo"));
    project.cargo_cuda("bundle").exits(2).says("needs a list of architectures");
    let ran = project.cargo_cuda("bundle --archs 80-real --out-dir ../dist --message-format json").ok();
    let (told, index) = (ran.messages("bundle").remove(0), index(&dist));
    assert_eq!(paths(&index), ["bin/demo", "lib/libcudart.so.13", "licenses/cudart.txt"]);
    assert_eq!((&told["files"], &index["gpus"]), (&index["files"], &json!(["8.0"])));
    assert_eq!(index["least_driver"], json!({ "cuda": "13.0", "branch": 580 }));
    assert!(told["least_glibc"].as_str().unwrap().starts_with("2."));
    assert!(fs::read_to_string(dist.join("licenses/cudart.txt")).unwrap().contains("libcudart"));
    on_a_bare_machine(&dist, "demo").ok().says("cudaSuccess").says("[0, 0]");

    assert_eq!(project.cuda.images(&program), ["sm_80"]);
    project.cargo_cuda("objdump --runs-on 80 --file").arg(&program).ok();
    project.cargo_cuda("objdump --archs 80-real --runs-on 80").ok();
    project.command("readelf").arg("--dynamic").arg(&program).ok().says("[$ORIGIN/../lib]");
    project.cuda.tool("cuobjdump").args(["-xelf", "all"]).arg(&program).current_dir(&project.root).ok();
    let strings = project.command("sh").args(["-c", "strings *.cubin"]).ok();
    strings.says("any.cu").never_says(project.root.to_str().unwrap()).never_says(project.cuda.root.to_str().unwrap());
}

#[test]
fn libraries_come_with_those_that_they_open_and_nothing_else_is_touched() {
    let project = linking("cuda cudart nvrtc", &asking_program());
    let (dist, mut bundle) = (project.outside("dist"), project.cargo_cuda("bundle --archs 80 --out-dir ../dist"));
    project.write("../dist/lib/mine.txt", "mine").write("../dist/bin/demo", "mine");
    bundle.exits(2).says("is not as an earlier bundle wrote it");
    assert_eq!(fs::read(dist.join("bin/demo")).unwrap(), b"mine");
    fs::remove_file(dist.join("bin/demo")).unwrap();
    bundle.ok();
    let first = index(&dist);
    assert!(paths(&first).contains(&"lib/libnvrtc-builtins.so.13.2") && !first.to_string().contains("libcuda."));
    on_a_bare_machine(&dist, "demo").ok().says("driver 100 with 0, runtime 0 is 13, nvrtc 0 is 13");

    project.write("src/main.rs", asking_program().replace("driver {", "DRIVER {"));
    for name in ["INT", "KILL"] {
        let mut child = bundle.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        let _ = fs::remove_dir_all(dist.join(".cargo-cuda-partial"));
        wait_until("the first file is staged", || dist.join(".cargo-cuda-partial/bin").exists());
        assert!(signal(name, child.id()));
        assert!(!child.wait().unwrap().success());
        assert_eq!(index(&dist), first);
        on_a_bare_machine(&dist, "demo").ok().says("driver 100");
    }

    // As cudarc's `dynamic-loading` does, it names a function and no library.
    project.write("src/main.rs", r#"fn main() { print!("cublasCreate_v2") }"#);
    bundle.stdout(Stdio::piped()).stderr(Stdio::piped());
    if !project.cuda.root.join("lib/libcublas.so").exists() {
        bundle.exits(3).says("setup --with cublas");
    }
    project
        .write("src/main.rs", r#"extern "C" { fn cudaFree(at: usize) -> i32; } fn main() { unsafe { cudaFree(0) }; }"#);
    bundle.ok();
    let left = project.command("sh").args(["-c", "find . ! -type d | LC_ALL=C sort"]).current_dir(&dist).ok().stdout;
    assert_eq!(left, "./bin/demo\n./bundle.json\n./lib/libcudart.so.13\n./lib/mine.txt\n./licenses/cudart.txt\n");
}

#[test]
fn a_program_that_opens_a_library_itself_finds_it_in_the_bundle() {
    let main = r#"extern "C" { fn dlopen(name: *const i8, flags: i32) -> usize; fn dlsym(library: usize, name: *const i8) -> usize; }
        fn main() { unsafe { assert_ne!(dlsym(dlopen(c"libnvrtc.so".as_ptr(), 1), c"nvrtcCreateProgram".as_ptr()), 0) } }"#;
    let mut project = linking("", &main.replace("i8", "std::ffi::c_char"));
    project.cuda = cuda_tests::Cuda::wheels("13.2", &[]);
    fs::remove_file(project.path("build.rs")).unwrap();
    project.cargo_cuda("build").ok().says("libnvrtc.so.13").says("libnvrtc-builtins.so.13.2");
    project.cargo_cuda("bundle --archs 80 --out-dir ../dist").ok().says("licenses/nvrtc.txt");
    on_a_bare_machine(&project.outside("dist"), "demo").ok();
}

#[test]
fn version_1_of_the_index_opens_whole() {
    let project = with_kernels();
    let stored = fs::read_to_string(crate::released::fixture("formats/bundle-1.json")).unwrap();
    project.write("../dist/bundle.json", stored.replace("\"version\": 1", "\"version\": 2"));
    let mut bundle = project.cargo_cuda("bundle --archs 80-real --out-dir ../dist");
    bundle.exits(2).says("update cargo-cuda");
    project.write("../dist/bundle.json", &stored);
    bundle.ok();
    let (now, stored) = (index(&project.outside("dist")), serde_json::from_str::<Value>(&stored).unwrap());
    let keys = |value: &Value| Vec::from_iter(value.as_object().unwrap().keys().cloned());
    assert_eq!((keys(&now), keys(&now["files"][0])), (keys(&stored), keys(&stored["files"][0])));
}

fn matrix_of_bundles(step: GpuStep) {
    let project = with_kernels();
    let entries = |folder: &str| -> Value {
        serde_json::from_slice(&fs::read(project.outside(folder).join("index.json")).unwrap()).unwrap()
    };
    project.cargo_cuda("matrix --archs 80-real --out-dir ../plain").ok();
    assert_eq!(entries("plain")["entries"][0]["needs"], json!(["libcudart.so.13"]));

    for _ in 0..2 {
        project.cargo_cuda("matrix --bundle --archs 80-real --archs 90-real --out-dir ../dist").ok();
        let file = |entry: &str| project.outside(format!("dist/{entry}/lib/libcudart.so.13")).metadata().unwrap();
        assert_eq!((file("sm80-real").ino(), file("sm80-real").nlink()), (file("sm90-real").ino(), 2));
    }
    project
        .command("sha256sum")
        .args(["--check", "SHA256SUMS"])
        .current_dir(project.outside("dist"))
        .ok()
        .says("bundle.json: OK");
    assert_eq!(project.cuda.images(&project.outside("dist/sm90-real/bin/demo")), ["sm_90", "sm_90a"]);
    on_a_bare_machine(&project.outside("dist/sm90-real"), "demo").ok().says("cudaSuccess");

    // The module that was emptied must not keep the others from loading.
    let spec = Spec::new().files(["any.cu", "hopper.cu"]).file_with("hopper.cu", [FileOption::Archs("75-real".into())]);
    let project = project.with_prebuilt_script(&[spec.compile("k")]);
    let gpu = cuda_tests::local_gpu().map_or(90, |arch| arch.number());
    project.cargo_cuda(&format!("bundle --archs {gpu}-real --out-dir ../own")).ok();
    step("emptied", &project.outside("own/bin/demo"));
}

#[test]
fn a_matrix_of_bundles_has_one_copy_of_each_library() {
    matrix_of_bundles(export_for_gpu);
}

#[test]
#[cfg_attr(not(gpu), ignore = "needs a GPU")]
fn on_a_gpu_a_program_with_an_emptied_module_runs() {
    matrix_of_bundles(passes_on_gpu);
}
