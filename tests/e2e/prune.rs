//! `cargo cuda prune`. cuobjdump says what is left.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use cuda_tests::{Cuda, Headers, Project, Run, cargo_cuda, clean_command, conda_package, passes_on_gpu, require_gpu};
use tempfile::tempdir;

use crate::device_code::{MIXED, answer, compiled, fixture, listed, nvcc, on_file, zoo};

/// Every file that Cargo hands to the user, and when it was written.
fn artifacts(project: &Project) -> BTreeMap<PathBuf, SystemTime> {
    let ran = project.cargo("build --message-format=json").ok();
    let messages = ran.messages("compiler-artifact");
    let paths = messages.iter().flat_map(|message| message["filenames"].as_array().unwrap());
    let stamp = |path: &Path| (path.to_owned(), path.metadata().unwrap().modified().unwrap());
    paths.map(|path| stamp(path.as_str().unwrap().as_ref())).collect()
}

fn size(path: &Path) -> u64 {
    path.metadata().unwrap().len()
}

/// A library and a program with a static library, rdc, two embedded fatbins, and an archive from plain nvcc.
/// The program prints the size of each embedded fatbin, as its own code reads it.
fn everything(more_manifest: &str) -> Project {
    let script = r#"
        let mut build = Build::new();
        build.archs("80,90").include("cuda");
        build.clone().file("cuda/plain.cu").compile("plain");
        build.clone().rdc(true).files(["cuda/split.cu", "cuda/twice.cu"]).compile("split");
        build.clone().files(["cuda/first.cu", "cuda/second.cu", "cuda/unused.cu"]).compile_fatbin("embedded");
        println!("cargo:rustc-link-search={}", env!("CARGO_MANIFEST_DIR"));
        println!("cargo:rustc-link-lib=static:-bundle=foreign")"#;
    let project = Project::named("an é, b", script).with_headers(Headers::Few);
    let manifest = format!("[lib]\ncrate-type = [\"rlib\", \"cdylib\"]\n[workspace]\n{more_manifest}");
    project.package("", "demo", &manifest, script);
    let launcher = |name: &str, head: &str, value: &str| {
        format!(
            "{head}\n__global__ void k_{name}(int *p) {{ *p = {value}; }}\nextern \"C\" void {name}() {{ k_{name}<<<1, 1>>>(0); }}\n"
        )
    };
    project.write("cuda/plain.cu", launcher("plain", "", "1")).write("foreign.cu", launcher("foreign", "", "2"));
    project.write("cuda/split.cu", launcher("split", "__device__ int twice(int);", "twice(*p)"));
    project.write("cuda/twice.cu", fs::read(fixture("twice.cu")).unwrap());
    for name in ["first", "second", "unused"] {
        project.write(format!("cuda/{name}.cu"), format!("extern \"C\" __global__ void {name}(int *p) {{ *p = 3; }}"));
    }
    nvcc(&project.cuda, "sm_75 sm_80 sm_90a", "-lib -Xcompiler=-fPIC foreign.cu -o libforeign.a")
        .current_dir(&project.root)
        .ok();
    project.write("src/main.rs", "fn main() { demo::run(std::env::args().count() > 1) }").write(
        "src/lib.rs",
        r#"mod embedded { include!(concat!(env!("OUT_DIR"), "/embedded.rs")); }
           extern "C" { fn plain(); fn split(); fn foreign(); }
           #[no_mangle] pub extern "C" fn run(launch: bool) {
               if launch { unsafe { plain(); split(); foreign() } }
               for fatbin in [embedded::FIRST.bytes(), embedded::SECOND.bytes()] {
                   assert_eq!(fatbin[..4], [0x50, 0xed, 0x55, 0xba]);
                   println!("{}", fatbin.len());
               }
           }"#,
    );
    project
}

/// Checks that the program's own code sees each embedded fatbin at the size that it now has.
fn check_embedded_sizes(program: &Path) {
    let images = on_file("objdump -k first -k second --message-format json", program).ok().messages("image");
    let seen = clean_command(program).ok().stdout;
    assert_eq!((images.len(), seen.lines().count()), (2, 2));
    for len in seen.lines().map(|line| line.parse::<u64>().unwrap()) {
        let fits = |image: &serde_json::Value| (80..200).contains(&len.wrapping_sub(image["bytes"].as_u64().unwrap()));
        assert!(images.iter().any(fits), "{len} in {images:?}");
    }
}

#[test]
fn a_program_and_a_cdylib_shrink_and_cargos_build_stays_as_it_was() {
    let project = everything("");
    let (before, foreign) = (artifacts(&project), fs::read(project.path("libforeign.a")).unwrap());
    let (cuda, out) = (&project.cuda, project.outside("out/pruned"));
    let prune = |arguments: &str| {
        let mut command = project.cargo_cuda(&format!("prune {arguments} -o"));
        command.arg(&out);
        command
    };

    // The library that has the module uses two of its three fatbins.
    let kernels = |name: &str| cuda.kernels(&project.binary(name));
    on_file("objdump --kernel unused", &project.binary("libdemo.rlib")).ok();
    for name in ["demo", "libdemo.so"] {
        assert!(kernels(name).contains("second") && !kernels(name).contains("unused"), "{name}");
    }

    prune("--bin demo --archs 90").ok().says("sm_75").says("whole file").never_says("Kernels").never_says("stays");
    assert_eq!(cuda.images(&out), ["sm_90", "sm_90a"]);
    assert!(size(&out) < size(&project.binary("demo")));
    check_embedded_sizes(&out);
    let lines = || on_file("objdump", &out).ok().stdout;
    assert!(lines().contains("first.cu") && lines().contains("plain.cu"));
    prune("--bin demo --archs 90 --strip-lines").ok().never_says("stays");
    assert!(!lines().contains(".cu") && !lines().contains(" yes"), "{}", lines());
    check_embedded_sizes(&out);
    let sizes = project.cargo_cuda("objdump --bin demo --sizes").ok();
    sizes.says("Crate").says("first.cu in demo").says("plain.cu in demo").says("(device link) in demo");
    prune("--archs 80").arg("--file").arg(project.binary("libdemo.rlib")).ok().never_says("stays");
    assert!(listed(&out).iter().all(|image| image == "sm_80") && cuda.images(&out) == ["sm_80"]);

    fs::remove_file(&out).unwrap();
    prune("--archs 90").exits(2).says("--bin demo").says("-p demo --lib");
    prune("--bin demo --archs 90,70").exits(1).says("a 7.0 GPU could run nothing");
    assert!(!out.exists());
    project.cargo_cuda("prune --bin demo --archs 90 -o").arg(project.binary("demo")).exits(2).says("never changed");

    project.cargo("build").ok().never_says("Compiling").never_says("-o flag");
    assert_eq!(artifacts(&project), before);
    assert!(fs::read(project.path("libforeign.a")).unwrap() == foreign);
    assert!(project.binary("demo.d").exists());

    // Cargo builds a shared library again, so its time changes but its device code must not.
    let (shared, images) = (project.binary("libdemo.so"), cuda.images(&project.binary("libdemo.so")));
    prune("--lib --archs 86 --keep-ptx").ok().says("1 module had no PTX");
    assert_eq!(cuda.images(&out), ["compute_90", "sm_80"]);
    on_file("objdump --runs-on 8.6", &out).ok();
    assert_eq!(cuda.images(&shared), images);
    project.cargo("build --lib").ok().never_says("Compiling").never_says("-o flag");
    assert!(fs::read(project.path("libforeign.a")).unwrap() == foreign);
    let mut left = fs::read_dir(&project.target).unwrap().map(|entry| entry.unwrap().file_name());
    assert!(!left.any(|name| name.to_string_lossy().contains("cargo-cuda")));
}

#[test]
#[ignore = "slow: compiles everything again for fat LTO"]
fn the_users_linker_lto_and_strip_settings_hold() {
    use std::os::unix::fs::PermissionsExt;
    let project = everything("[profile.dev]\nlto = \"fat\"\n[profile.dev.package.demo]\nopt-level = 3\nstrip = true\n");
    let manifest = fs::read_to_string(project.path("Cargo.toml")).unwrap();
    project.write("Cargo.toml", manifest.replace(", \"cdylib\"", ""));
    let linker = project.outside("my-linker");
    fs::write(&linker, "#!/bin/sh\nexec cc \"$@\" -fuse-ld=bfd -Wl,-rpath,/from-my-linker\n").unwrap();
    fs::set_permissions(&linker, fs::Permissions::from_mode(0o755)).unwrap();

    let mut prune = project.cargo_cuda("prune --archs 80 -o pruned --config");
    // With `--target`, the flags do not reach the build script's dependencies, which then need no new build.
    prune.arg(format!("build.rustflags=['-Clinker={}']", linker.display())).args(["--target", "host-tuple"]);
    prune.ok().never_says("stays");
    let pruned = project.path("pruned");
    assert_eq!(project.cuda.images(&pruned), ["sm_80"]);
    check_embedded_sizes(&pruned);
    clean_command("readelf").arg("-Sd").arg(&pruned).ok().says("/from-my-linker").never_says(".symtab");
}

#[test]
fn files_keep_what_the_driver_would_pick_with_no_nvidia_tool() {
    let (cuda, folder) = (Cuda::standard(), tempdir().unwrap());
    let out = folder.path().join("out");
    let kept = |file: &Path, arguments: &str| {
        let mut prune = cargo_cuda();
        prune.env("PATH", "").arg("prune").args(arguments.split(' ')).arg("-o").arg(&out).arg("--file").arg(file).ok();
        cuda.images(&out).join(" ")
    };
    assert_eq!(kept(&zoo(&cuda), "--archs 86"), "sm_80");
    assert_eq!(kept(&zoo(&cuda), "--archs 9.0 --keep-ptx"), "compute_80 sm_90a");
    assert_eq!(kept(&zoo(&cuda), "--archs 80,120"), "compute_80 sm_80");

    // What was pruned must still link, on the host and on the device.
    let object = compiled(&cuda, &["answer.cu"], MIXED, "-dc -DSPLIT");
    assert_eq!(kept(&object, "--archs 90"), "sm_90a");
    fs::rename(&out, folder.path().join("answer.o")).unwrap();
    assert_eq!(
        kept(&compiled(&cuda, &["zoo.cu", "twice.cu"], "sm_80 sm_90a", "-lib -rdc=true"), "--archs 90"),
        "sm_90a"
    );
    fs::rename(&out, folder.path().join("libparts.a")).unwrap();
    nvcc(&cuda, "sm_90a", "answer.o libparts.a -o program").current_dir(&folder).ok();
    on_file("objdump --runs-on 9.0", &folder.path().join("program")).ok().says("machine code (sm_90a)");
}

#[test]
fn stripping_leaves_the_same_machine_code_and_no_path() {
    let (cuda, folder) = (Cuda::standard(), tempdir().unwrap());
    let at = |name: &str| folder.path().join(name);
    let sass = |file: &Path| {
        let text = cuda.tool("cuobjdump").arg("-sass").arg(file).ok().stdout;
        Vec::from_iter(text.lines().filter(|line| line.contains("/*")).map(str::to_owned))
    };
    let strip = |file: &Path, to: &str| {
        on_file(&format!("prune --strip-lines -o {to}"), file).current_dir(&folder).ok().never_says("stays");
        assert!(size(&at(to)) < size(file) && listed(&at(to)) == listed(file));
        on_file(&format!("objdump --extract {to}.images"), &at(to)).current_dir(&folder).ok();
        for path in fs::read_dir(at(&format!("{to}.images"))).unwrap().map(|entry| entry.unwrap().path()) {
            assert!(!String::from_utf8_lossy(&fs::read(&path).unwrap()).contains("fixtures/device"), "{path:?}");
        }
        let images = on_file("objdump --message-format json", &at(to)).ok().messages("image");
        assert!(images.iter().all(|image| image["line_info"] == false && image["source"].is_null()), "{images:?}");
    };
    strip(&zoo(&cuda), "zoo");
    assert!(sass(&at("zoo")) == sass(&zoo(&cuda)) && !sass(&at("zoo")).is_empty());
    // The PTX is assembled for 12.0.
    let usage = |file: &Path| on_file("report --arch 80,90,120", file).ok().stdout;
    let (stripped, whole) = (usage(&at("zoo")), usage(&zoo(&cuda)));
    let table = stripped.strip_suffix(", on lines that its cubin does not give\n").unwrap();
    assert!(whole.strip_prefix(table).is_some_and(|lines| lines.contains("zoo.cu:")), "{stripped}{whole}");

    // Stripped parts still link, also for the architectures that nvlink compiles again.
    for mode in ["--compress-mode=size", "--compress-mode=speed -Xfatbin=-compress-all"] {
        let parts = compiled(&cuda, &["twice.cu"], "sm_80 compute_80 sm_120", &format!("-dc -lineinfo {mode}"));
        strip(&parts, "twice.o");
        assert!(sass(&at("twice.o")) == sass(&parts));
        nvcc(&cuda, "sm_80 sm_120", "-dlink twice.o -o linked.o").current_dir(&folder).ok();
    }
}

#[test]
fn an_image_is_taken_out_of_a_concatenated_group() {
    let cuda = Cuda::wheels("13.5", &[]);
    let folder = tempdir().unwrap();
    let file = compiled(&cuda, &["answer.cu"], MIXED, "-fatbin --concat");
    on_file("prune --archs 90 -o out", &file).current_dir(&folder).ok();
    assert_eq!(listed(&folder.path().join("out")), ["sm_90a"]);
    cuda.tool("cuobjdump").arg("-sass").arg(folder.path().join("out")).ok().says("_Z6answerPi");
}

#[test]
fn what_cannot_be_pruned_is_refused_with_its_cure() {
    let (cuda, folder) = (Cuda::standard(), tempdir().unwrap());
    let prune = |archs: &str, file: &Path, code| {
        on_file(&format!("prune --archs {archs} -o out"), file).current_dir(&folder).exits(code)
    };
    prune("80", &answer(&cuda, "sm_80", false), 2).says("--bin NAME");
    prune("80", &compiled(&cuda, &["zoo.cu"], "compute_80", "-ptx"), 2).says("single image");
    prune("75,80", &zoo(&cuda), 1).says("a 7.5 GPU could run nothing").says("zoo.cu");
    prune("75", &compiled(&cuda, &["twice.cu"], MIXED, "-lib -rdc=true"), 1);
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
    fs::copy(zoo(&cuda), folder.path().join("out")).unwrap();
    prune("80", &folder.path().join("out"), 2).says("never changed");
}

/// A program that links static cuRAND, with its copy `pruned` for `gpu`; and the path of that library.
fn pruned_curand(gpu: &str) -> (Project, PathBuf) {
    let prefix = conda_package("curand", &["cuda-version=12.8", "libcurand-static"]);
    let cuda = Cuda::conda("12.9", &[]);
    let library = prefix.join(format!("targets/{}-linux/lib/libcurand_static.a", std::env::consts::ARCH));
    let mut project = Project::new(&format!(
        r#"println!("cargo:rustc-link-search={}");
           for folder in Toolkit::find().unwrap().lib_dirs() {{ println!("cargo:rustc-link-search={{}}", folder.display()) }}
           for name in ["static:-bundle=curand_static", "static:-bundle=culibos", "static:-bundle=cudart_static", "stdc++"] {{ println!("cargo:rustc-link-lib={{name}}") }}"#,
        library.parent().unwrap().display()
    ));
    project.cuda = cuda;
    project.write("src/main.rs", fs::read(fixture("random.rs")).unwrap());
    project.cargo_cuda(&format!("prune --archs {gpu} -o pruned")).ok();
    (project, library)
}

#[test]
fn static_curand_keeps_no_more_than_nvprune_leaves() {
    let (project, library) = pruned_curand("sm_90");
    let cuda = &project.cuda;
    cuda.tool("nvprune").args(["-arch", "sm_90"]).arg(&library).arg("-o").arg(project.path("oracle.a")).ok();

    let device_bytes = |file: &Path| {
        let sections = clean_command("size").arg("-A").arg(file).ok().stdout;
        let sizes = sections.lines().filter_map(|line| line.strip_prefix(".nv_fatbin")?.split_whitespace().next());
        sizes.map(|size| size.parse::<u64>().unwrap()).sum::<u64>()
    };
    let (pruned, oracle) = (project.path("pruned"), project.path("oracle.a"));
    assert!((1..=device_bytes(&oracle)).contains(&device_bytes(&pruned)));
    assert_eq!(cuda.images(&pruned), cuda.images(&oracle));
}

#[test]
#[cfg_attr(not(gpu), ignore = "needs a GPU")]
fn on_a_gpu_pruned_curand_gives_the_same_numbers() {
    let (project, _) = pruned_curand(&require_gpu().to_string());
    assert_eq!(clean_command(project.path("pruned")).ok().stdout, clean_command(project.binary("demo")).ok().stdout);
}

#[test]
#[cfg_attr(not(gpu), ignore = "needs a GPU")]
fn on_a_gpu_the_pruned_example_computes_the_right_answers() {
    let project = Project::example();
    project
        .cargo_cuda("prune --bin app --archs native -o")
        .arg(project.outside("app"))
        .env("CUDA_ARCHS", "75,native")
        .ok();
    passes_on_gpu("app", &project.outside("app"));
}

#[test]
fn a_gpu_that_is_left_with_only_ptx_gets_a_warning() {
    let script = cuda_tests::Script::new([cuda_tests::Spec::new().file("k.cu").archs("75").compile_fatbin("k")]);
    let fatbin = script.write("k.cu", "__global__ void k() {}").build(&[]).files.remove(0);
    let prune = |gpu| script.cargo_cuda(&format!("prune -o small.fatbin --archs {gpu} --file")).arg(&fatbin).ok();
    prune("80").says("a 8.0 GPU gets no machine code");
    prune("75").never_says("warning");
}
