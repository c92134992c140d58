//! Published crates, unedited, each used by a small program on a machine with no CUDA, driver or GPU.

use std::time::Instant;

use cuda_tests::third_party::user_of;
use cuda_tests::{Run, conda_package, lasting_dir, lock, repository, toolkits_home};

struct Crate {
    name: &'static str,
    version: &'static str,
    /// Further keys of its line in `Cargo.toml`.
    features: &'static str,
    /// What its script does, for the manual.
    script: &'static str,
    /// The program's `main`.
    main: &'static str,
}

const fn plain(name: &'static str, version: &'static str, script: &'static str, main: &'static str) -> Crate {
    Crate { name, version, features: "", script, main }
}

const FIXED: &str = "looks in fixed folders";
const NAMES: &str = "only names a library";
const SEARCHES: &str = "reads `CUDA_LIBRARY_PATH`";
const CUDA: &str = r#", features = ["cuda"]"#;
const LINKING: &str = r#", default-features = false, features = ["std", "driver", "cublas", "dynamic-linking", "cuda-version-from-build-system"]"#;

#[rustfmt::skip]
const SMALL: &[Crate] = &[
    plain("cust_raw", "0.11.3", SEARCHES, "unsafe { cust_raw::cuInit(0) };"),
    plain("cust", "0.3.2", SEARCHES, "let _ = cust::quick_init();"),
    plain("cuda-sys", "0.2.0", SEARCHES, "unsafe { cuda_sys::cuda::cuInit(0) };"),
    plain("cuda-driver-sys", "0.3.0", SEARCHES, "unsafe { cuda_driver_sys::cuInit(0) };"),
    plain("cuda-runtime-sys", "0.3.0-alpha.1", SEARCHES, "unsafe { cuda_runtime_sys::cudaDeviceSynchronize() };"),
    plain("rustacuda", "0.1.3", SEARCHES, "let _ = rustacuda::quick_init();"),
    plain("fil-rustacuda", "0.1.4", SEARCHES, "let _ = fil_rustacuda::quick_init();"),
    plain("cuda-oxide", "0.4.0", NAMES, "let _ = cuda_oxide::Cuda::init();"),
    plain("cublas-sys", "0.1.0", NAMES, ""),
    plain("rcublas-sys", "0.5.0", NAMES, "unsafe { rcublas_sys::cublasCreate_v2(std::ptr::null_mut()) };"),
    plain("rcudnn-sys", "0.5.0", NAMES, "unsafe { rcudnn_sys::cudnnGetVersion() };"),
    plain("cufft_rust", "0.6.0", FIXED, ""),
    plain("era_cudart_sys", "0.156.2", "reads `CUDA_PATH`", "unsafe { era_cudart_sys::cudaDeviceSynchronize() };"),
    Crate { features: LINKING, ..plain("cudarc", "0.19.10", "asks nvcc for its release", "let _ = cudarc::driver::CudaContext::new(0);") },
    Crate { features: LINKING, ..plain("cudarc", "0.17.8", "knows no release after 13.0", "let _ = cudarc::driver::CudaContext::new(0);") },
    plain("autd3-backend-cuda", "35.0.0", "uses `cc`", ""),
    plain("pasta-msm", "0.1.5", "uses `cc`, if it finds nvcc", ""),
    Crate { features: CUDA, ..plain("dfdx", "0.13.0", "asks `nvidia-smi`, and calls nvcc", "") },
    Crate { features: CUDA, ..plain("bellperson", "0.27.0", "calls nvcc through ec-gpu-gen", "") },
    plain("tfhe-cuda-common", "0.1.1", "uses CMake, and runs a program that asks for the GPU", ""),
];

#[rustfmt::skip]
const LARGE: &[Crate] = &[
    plain("candle-kernels", "0.9.1", "uses bindgen_cuda", ""),
    Crate { features: CUDA, ..plain("candle-core", "0.11.1", "uses cudaforge", "let _ = candle_core::Device::new_cuda(0);") },
    Crate { features: CUDA, ..plain("risc0-sys", "5.0.0-rc.1", "uses `cc`, and `-arch=native`", "") },
    Crate { features: CUDA, ..plain("whisper-rs-sys", "0.15.0", "uses CMake's `native`", "unsafe { whisper_rs_sys::whisper_print_system_info() };") },
    Crate { features: CUDA, ..plain("llama-cpp-sys-2", "0.1.161", "uses CMake", "unsafe { llama_cpp_sys_2::llama_backend_init() };") },
];

impl Crate {
    /// With the toolkit from `source`, which is installed by the first build.
    fn builds(&self, source: &str) -> bool {
        let Self { name, version, features, main, .. } = self;
        let dependency = format!("{name} = {{ version = \"={version}\"{features} }}");
        let project = user_of(&format!("corpus-{source}"), &dependency).with_programs(&["cmake", "make"]);
        project.write("src/main.rs", format!("use {} as _;\nfn main() {{ {main} }}", name.replace('-', "_")));
        // For bindgen, whose older releases fail with a newer clang.
        let clang = conda_package("clang-15", &["clang-15", "libclang13=15"]);
        let verb = |line: &str| {
            let mut command = project.cargo_cuda(line);
            command.env("CLANG_PATH", clang.join("bin/clang-15")).env("LIBCLANG_PATH", clang.join("lib"));
            command.env_remove("CUDA_PATH").env("CARGO_CUDA_HOME", toolkits_home().join(format!("corpus-{source}")));
            command
        };
        if source == "wheels" {
            verb("setup --from wheels").ok();
        }
        let started = Instant::now();
        let ran = verb("build --setup --archs 80").run();
        let result = if ran.code == Some(0) { "builds" } else { &ran.stderr };
        println!("{name} {version}, {source}, {:.0?}: {result}", started.elapsed());
        ran.code == Some(0)
    }
}

/// `CUDA_TESTS_CORPUS` narrows it to some names.
fn all_build(crates: &[Crate], source: &str) {
    // The tests of one source share a toolkit that grows, and one program's path.
    let _turn = lock(&lasting_dir("corpus").join(source));
    let only = std::env::var("CUDA_TESTS_CORPUS").ok();
    let chosen =
        crates.iter().filter(|it| only.as_ref().is_none_or(|only| only.split(',').any(|name| name == it.name)));
    assert_eq!(Vec::from_iter(chosen.filter(|it| !it.builds(source)).map(|it| it.name)), [""; 0]);
}

#[test]
#[ignore = "slow: installs a toolkit with its libraries, and compiles every crate"]
fn small_crates_build_with_one_command() {
    all_build(SMALL, "conda");
}

#[test]
#[ignore = "slow: installs a toolkit with its libraries, and compiles every crate"]
fn small_crates_build_with_the_wheels() {
    all_build(SMALL, "wheels");
}

#[test]
#[ignore = "slow: hours of one core's time"]
fn large_crates_build_with_one_command() {
    all_build(LARGE, "conda");
}

#[test]
fn the_manual_lists_the_corpus() {
    let page = std::fs::read_to_string(repository().join("docs/use.md")).unwrap();
    let rows = page.lines().skip_while(|line| !line.starts_with("| Crates |")).skip(2);
    let rows = rows.filter_map(|row| row.strip_prefix("| ")?.strip_suffix(" |")?.split_once(" | "));
    let listed = rows.flat_map(|(crates, script)| crates.split(", ").map(move |it| (it.to_owned(), script)));
    let all = SMALL.iter().chain(LARGE).map(|it| (format!("{} {}", it.name, it.version), it.script));
    assert_eq!(Vec::from_iter(listed), Vec::from_iter(all));
}
