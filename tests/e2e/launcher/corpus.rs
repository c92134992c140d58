//! Published crates, unedited, each used by a small program on a machine with no CUDA, driver or GPU.

use cuda_tests::third_party::user_of;
use cuda_tests::{Run, toolkits_home};

/// A crate, the rest of its line in `Cargo.toml`, and the program's `main`.
const CORPUS: [(&str, &str, &str); 12] = [
    ("cust_raw", r#""=0.11.3""#, "unsafe { cust_raw::cuInit(0) };"),
    ("cust", r#""=0.3.2""#, "let _ = cust::quick_init();"),
    ("cuda-sys", r#""=0.2.0""#, "unsafe { cuda_sys::cuda::cuInit(0) };"),
    ("cuda-driver-sys", r#""=0.3.0""#, "unsafe { cuda_driver_sys::cuInit(0) };"),
    ("cuda-runtime-sys", r#""=0.3.0-alpha.1""#, "unsafe { cuda_runtime_sys::cudaDeviceSynchronize() };"),
    ("rustacuda", r#""=0.1.3""#, "let _ = rustacuda::quick_init();"),
    (
        "cudarc",
        r#"{ version = "=0.19.10", default-features = false, features = ["std", "driver", "nvrtc", "cublas", "dynamic-linking", "cuda-version-from-build-system"] }"#,
        "let _ = cudarc::driver::CudaContext::new(0);",
    ),
    ("rcublas-sys", r#""=0.5.0""#, "unsafe { rcublas_sys::cublasCreate_v2(std::ptr::null_mut()) };"),
    ("cublas-sys", r#""=0.1.0""#, "use cublas_sys as _;"),
    ("cuda-oxide", r#""=0.4.0""#, "let _ = cuda_oxide::Cuda::init();"),
    ("era_cudart_sys", r#""=0.156.2""#, "unsafe { era_cudart_sys::cudaDeviceSynchronize() };"),
    ("pasta-msm", r#""=0.1.5""#, "use pasta_msm as _;"),
];

#[test]
#[ignore = "slow: installs a toolkit with its libraries, and compiles every crate"]
fn each_builds_with_one_command() {
    let fails = |(name, rest, main): &&(&str, &str, &str)| {
        let project = user_of("corpus", &format!("{name} = {rest}"));
        project.write("src/main.rs", format!("fn main() {{ {main} }}"));
        std::fs::remove_file(project.path("build.rs")).unwrap();
        let mut build = project.cargo_cuda("build --setup --archs 80");
        let ran = build.env_remove("CUDA_PATH").env("CARGO_CUDA_HOME", toolkits_home().join("corpus")).run();
        println!("{name}: {}", if ran.code == Some(0) { "builds" } else { &ran.stderr });
        ran.code != Some(0)
    };
    assert_eq!(Vec::from_iter(CORPUS.iter().filter(fails).map(|(name, ..)| *name)), [""; 0]);
}
