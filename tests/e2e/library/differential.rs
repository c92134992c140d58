//! Running nvcc's steps ourselves must give what nvcc gives.

use std::path::{Path, PathBuf};
use std::process::Command;

use cuda_build::manifest::{BuildRecord, Product};
use cuda_tests::{Cuda, Headers, Project, Run, Script, Spec, ran, repository, third_party};

pub fn corpus(name: &str) -> PathBuf {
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
pub fn assert_same_as_plain_nvcc(project: &Project, build: &BuildRecord, flags: &[&str]) {
    let (cuda, source) = (&project.cuda, &build.sources[0]);
    assert_eq!(source.whole_call, None, "the steps were not taken");
    let is_library = build.product == Product::Library;
    let call = source.call.as_ref().unwrap();
    // Private symbols are named after a seed and a stand-in for the path. Only those are taken from the build.
    let module = call.arguments.iter().find(|word| word.starts_with("-Xcudafe=--orig_src_path_name="));
    let seed = call.arguments.iter().find(|word| word.starts_with("--frandom-seed=")).unwrap();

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
    nvcc.args(module).args(build.rdc.then_some("-rdc=true")).args(flags).arg(&source.path).arg("-o").arg(&plain).ok();

    let ours = if is_library { call.output.clone() } else { build.files[0].clone() };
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

/// Several images of each kind, for a fatbin that is joined from its parts.
const SEVERAL: &str = "86+PTX,120+PTX";

fn compare_on(cuda: Cuda) {
    let [zoo, cub, private] = ["zoo.cu", "cub.cu", "private.cu"].map(|name| Spec::new().file(corpus(name)));
    let mut script = Script::new([
        zoo.archs(SEVERAL).compile_fatbin("joined"),
        zoo.archs("90a").compile("library"),
        cub.archs("80,86").compile("cub"),
    ]);
    script.cuda = cuda.clone();
    let builds = script.builds(&[]);
    assert_eq!(ran(&builds[0], "cicc"), [86, 120]);
    builds.iter().for_each(|build| assert_same_as_plain_nvcc(&script, build, &[]));

    let private = private.archs("80,86");
    let mut script =
        Script::new([private.compile_fatbin("private"), private.rdc(true).compile("rdc")]).with_headers(Headers::Few);
    script.cuda = cuda;
    script.builds(&[]).iter().for_each(|build| assert_same_as_plain_nvcc(&script, build, &[]));
}

/// These preprocess to the same text, but cicc knows that sm_86 cannot hold 24 blocks and sm_80 can.
#[test]
fn an_architectures_code_does_not_depend_on_the_rest_of_the_list() {
    let kernel = |count: u32| {
        format!(
            "extern \"C\" __global__ void __launch_bounds__(32, 24) k{count}(float* p, const float* q, int n, int s) {{
                float a[{count}] = {{}};
                for (int r = 0; r < n; r++)
                    for (int i = 0; i < {count}; i++) a[i] += q[(threadIdx.x + i) * s + r] * p[r * i + blockIdx.x * s];
                for (int i = 0; i < {count}; i++) p[threadIdx.x + s * i] = a[i];
            }}\n"
        )
    };
    let script = Script::new([Spec::new().file("k.cu").archs("80,86,89").compile_fatbin("k")]);
    script.write("k.cu", [8, 12, 16].map(kernel).concat());
    assert_same_as_plain_nvcc(&script, &script.build(&[("CUDA_BUILD_PATHS", "absolute")]), &[]);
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
#[ignore = "slow: one more release on which fatbins are joined"]
fn steps_equal_nvcc_13_0() {
    compare_on(Cuda::wheels("13.0", &[]));
}

#[test]
#[ignore = "slow: fast maths and candle's kernels"]
fn steps_equal_nvcc_on_real_kernels() {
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
        for build in script.builds(&[("CUDA_ARCHS", SEVERAL)]) {
            assert_eq!(ran(&build, "cicc"), [86, 120]);
            assert_same_as_plain_nvcc(
                &script,
                &build,
                if build.name == "fast" { &["--use_fast_math"] } else { &flags },
            );
        }
    }
}
