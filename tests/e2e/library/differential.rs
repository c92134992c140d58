//! Running nvcc's steps ourselves must give what nvcc gives.

use std::path::{Path, PathBuf};
use std::process::Command;

use cuda_build::internal::{BuildRecord, Product};
use cuda_tests::{Cuda, Headers, Project, Run, Script, Spec, ran, repository, third_party};

fn corpus(name: &str) -> PathBuf {
    repository().join("tests/corpus").join(name)
}

/// The device code of a fatbin or an object, and the host symbols that register it.
fn device_bytes(file: &Path) -> (Vec<u8>, String) {
    if file.extension().unwrap() == "fatbin" {
        return (std::fs::read(file).unwrap(), String::new());
    }
    let sections = Command::new("readelf").args(["-x", ".nv_fatbin", "-x", "__nv_relfatbin"]).arg(file).ok().stdout;
    (sections.into(), Command::new("nm").arg("--just-symbols").arg(file).ok().stdout)
}

/// Compiles the build's only source with one nvcc call that is written out here, and compares.
fn assert_same_as_plain_nvcc(project: &Project, build: &BuildRecord, flags: &[&str]) {
    let (cuda, source) = (&project.cuda, &build.sources[0]);
    assert_eq!(source.whole_call, None, "the steps were not taken");
    let is_library = build.product == Product::Library;
    let objects = build.compile_commands.as_ref().unwrap().with_file_name("objects");
    let find = |extension: &str| {
        let paths = std::fs::read_dir(&objects).unwrap().map(|entry| entry.unwrap().path());
        paths
            .filter(|path| !path.to_string_lossy().contains("device-link"))
            .find(|path| path.extension().unwrap() == extension)
    };
    // Private symbols are named after a seed, which is the one thing taken from the build.
    let record = super::read(&find("json").unwrap());
    let seed = record.split('"').find(|word| word.starts_with("--frandom-seed=")).unwrap();

    let plain = project.outside(if is_library { "plain.o" } else { "plain.fatbin" });
    let mut nvcc = project.nvcc();
    nvcc.args(if is_library { &["-c", "-O3", "-Xcompiler=-fPIC"][..] } else { &["-fatbin"] }).args([
        "-lineinfo",
        "-Xptxas=-v",
        "-t2",
        seed,
    ]);
    for target in build.archs.targets() {
        let arch = target.arch.short_name();
        nvcc.arg(format!("-gencode=arch=compute_{arch},code=sm_{arch}"));
        nvcc.args(target.ptx.then(|| format!("-gencode=arch=compute_{arch},code=compute_{arch}")));
    }
    nvcc.args((build.toolkit.as_ref().unwrap().version.as_str() >= "13").then_some("--compress-mode=size"));
    nvcc.args(build.rdc.then_some("-rdc=true")).args(flags).arg(&source.path).arg("-o").arg(&plain).ok();

    let ours = if is_library { find("o").unwrap() } else { build.files[0].clone() };
    let (our_bytes, plain_bytes) = (device_bytes(&ours), device_bytes(&plain));
    assert!(our_bytes.0.len() > 1000 && !build.kernels.is_empty());
    assert_eq!(our_bytes.1, plain_bytes.1);
    // Equal bytes are equal SASS, PTX and line tables. The slow dumps only serve to show a difference.
    let difference = |flag| {
        let (ours, plain) = (cuda.dump(flag, &ours), cuda.dump(flag, &plain));
        ours.lines().zip(plain.lines()).find(|(ours, plain)| ours != plain).map(|pair| format!("{pair:?}"))
    };
    assert!(
        our_bytes == plain_bytes,
        "{} of {}: {:?}",
        build.name,
        cuda.root.display(),
        ["-ptx", "-sass", "-elf"].map(difference)
    );
}

/// Every architecture that may share a run of cicc, each with its PTX.
const SHARING: &str = "80+PTX,86+PTX,89+PTX,100+PTX,103+PTX,120+PTX,121+PTX";

fn compare_on(cuda: Cuda) {
    let [zoo, cub, private] = ["zoo.cu", "cub.cu", "private.cu"].map(|name| Spec::new().file(corpus(name)));
    let mut script = Script::new([
        zoo.archs(SHARING).compile_fatbin("shared"),
        zoo.archs("86,90a").compile("library"),
        cub.archs("80,86").compile("cub"),
    ]);
    script.cuda = cuda.clone();
    let builds = script.builds(&[]);
    assert_eq!(ran(&builds[0], "cicc").len(), 3, "one run of cicc for each group");
    builds.iter().for_each(|build| assert_same_as_plain_nvcc(&script, build, &[]));

    let private = private.archs("80,86");
    let mut script =
        Script::new([private.compile_fatbin("private"), private.rdc(true).compile("rdc")]).with_headers(Headers::Few);
    script.cuda = cuda;
    script.builds(&[]).iter().for_each(|build| assert_same_as_plain_nvcc(&script, build, &[]));
}

#[test]
fn steps_equal_nvcc_12_9() {
    compare_on(Cuda::conda("12.9", &[]));
}

#[test]
fn steps_equal_nvcc_13_2() {
    compare_on(Cuda::standard());
}

#[test]
fn steps_equal_nvcc_13_5() {
    compare_on(Cuda::wheels("13.5", &[]));
}

#[test]
#[ignore = "slow: one more release on which cicc is shared"]
fn steps_equal_nvcc_13_0() {
    compare_on(Cuda::wheels("13.0", &[]));
}

#[test]
#[ignore = "slow: fast maths and candle's kernels"]
fn shared_runs_equal_nvcc_on_real_kernels() {
    let (zoo, candle) = (corpus("zoo.cu"), third_party::candle().join("src"));
    let flags = ["-std=c++17", "--expt-relaxed-constexpr"];
    let of_candle =
        |name| Spec::new().file(candle.join(format!("{name}.cu"))).flag(flags[0]).flag(flags[1]).compile_fatbin(name);
    let mut script = Script::new([
        Spec::new().file(zoo).fast_math(true).compile_fatbin("fast"),
        of_candle("ternary"),
        of_candle("conv"),
    ]);
    for cuda in Cuda::generations() {
        script.cuda = cuda;
        for build in script.builds(&[("CUDA_ARCHS", SHARING)]) {
            assert!(ran(&build, "cicc").len() <= 4);
            assert_same_as_plain_nvcc(
                &script,
                &build,
                if build.name == "fast" { &["--use_fast_math"] } else { &flags },
            );
        }
    }
}
