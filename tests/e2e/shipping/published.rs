//! A bundle and a wheel of programs that use published crates.

use cuda_tests::third_party::{candle_user, user_of};
use cuda_tests::{Cuda, Run, local_gpu};

use super::on_a_bare_machine;

const CANDLE: &str = r#"use candle_core::{Device, Tensor};
    fn main() -> candle_core::Result<()> {
        let device = Device::new_cuda(0).unwrap_or(Device::Cpu);
        let square = Tensor::new(&[[1f32, 2.], [3., 4.]], &device)?.affine(2., 1.)?;
        let noise = Tensor::randn(0f32, 1., 8, &device)?.abs()?.sum_all()?.to_scalar::<f32>()?;
        Ok(print!("gpu={} {:?} {}", device.is_cuda(), square.matmul(&square)?.to_vec2::<f32>()?, noise > 0.))
    }"#;

#[test]
#[ignore = "slow: compiles all of candle's kernels"]
fn a_bundle_of_candle_computes_with_a_gpu_and_without() {
    let (project, gpu) = (candle_user(), local_gpu());
    let list = gpu.map_or(90, |arch| arch.number());
    let ran = project.write("src/main.rs", CANDLE).cargo_cuda(&format!("bundle --archs {list} --out-dir ../dist")).ok();
    ran.says("lib/libcublasLt.so").says("licenses/cublas.txt").never_says("libcuda.so");
    let answer = |has_gpu: bool| format!("gpu={has_gpu} [[44.0, 60.0], [84.0, 116.0]] true");
    assert_eq!(on_a_bare_machine(&project.outside("dist"), "demo").ok().stdout, answer(false));
    assert_eq!(project.command(project.outside("dist/bin/demo")).env_clear().ok().stdout, answer(gpu.is_some()));
    if let Some(folder) = std::env::var_os("CUDA_TESTS_EXPORT") {
        project.command("cp").arg("-a").arg(project.outside("dist")).arg(folder).ok();
    }
}

const MODULE: &str = r#"use cudarc::driver::{CudaContext, LaunchConfig, PushKernelArg};
    use cudarc::nvrtc::{CompileOptions, compile_ptx_with_opts};

    fn on_gpu(ptx: cudarc::nvrtc::Ptx) -> Result<i32, cudarc::driver::DriverError> {
        let context = CudaContext::new(0)?;
        let (stream, kernel) = (context.default_stream(), context.load_module(ptx)?.load_function("k")?);
        let mut out = stream.alloc_zeros::<i32>(1)?;
        unsafe { stream.launch_builder(&kernel).arg(&mut out).launch(LaunchConfig::for_num_elems(1)) }?;
        Ok(stream.clone_dtoh(&out)?[0])
    }

    #[pyo3::pymodule]
    mod demo {
        #[pyo3::pyfunction]
        fn answer() -> String {
            let source = "extern \"C\" __global__ void k(int* out) { *out = 42; }";
            let ptx = super::compile_ptx_with_opts(source, super::CompileOptions::default());
            format!("nvrtc={} gpu={:?}", ptx.is_ok(), ptx.ok().and_then(|ptx| super::on_gpu(ptx).ok()))
        }
    }"#;

#[test]
#[ignore = "slow: installs maturin and compiles PyO3"]
fn a_wheel_passes_auditwheel_and_uses_nvidias_wheels_where_they_are() {
    let dependencies = r#"pyo3 = { version = "0.26", features = ["extension-module", "abi3-py39"] }
        cudarc = { version = "0.19", default-features = false, features = ["std", "driver", "nvrtc", "dynamic-linking", "cuda-13000"] }
        [lib]
        crate-type = ["cdylib"]"#;
    let mut project = user_of("wheel", dependencies);
    project.cuda = Cuda::wheels("13.2", &[]);
    std::fs::remove_file(project.path("src/main.rs")).unwrap();
    let pip = |folder: &str, packages: &str| {
        let install = format!("python3 -m pip install --quiet --no-cache-dir --target {folder} {packages}");
        project.command("sh").args(["-c", &install]).ok()
    };
    pip("../tools", "maturin auditwheel patchelf");
    let mut build =
        project.write("src/lib.rs", MODULE).cargo_cuda("exec -- ../tools/bin/maturin build --strip --out ../wheels");
    build
        .env("CUDA_BUILD_LOAD", "late")
        .env("PATH", format!("{}:{}", project.outside("tools/bin").display(), project.search_path))
        .ok();
    let shell =
        |line: &str, path: &str| project.command("sh").args(["-c", line]).env("PYTHONPATH", project.outside(path)).ok();
    shell("python3 -m auditwheel show ../wheels/*.whl", "tools").says("manylinux").never_says("libcuda");
    shell("python3 -m zipfile -l ../wheels/*.whl", "tools")
        .says("demo.abi3.so")
        .never_says("libcuda")
        .never_says("libnvrtc");

    pip("../site-packages", "../wheels/*.whl");
    let answer = || shell("python3 -c 'import demo; print(demo.answer())'", "site-packages");
    answer().says(if cfg!(system_toolkit) { "nvrtc=" } else { "nvrtc=false gpu=None" });
    // Drivers read no PTX from a later release than their own.
    pip("../site-packages", "'nvidia-cuda-nvrtc==13.0.*'");
    answer().says(if cfg!(gpu) { "nvrtc=true gpu=Some(42)" } else { "nvrtc=true gpu=None" });
    if let Some(folder) = std::env::var_os("CUDA_TESTS_EXPORT") {
        project.command("cp").arg("-a").arg(project.outside("site-packages")).arg(folder).ok();
    }
}
