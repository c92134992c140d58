//! Answering the small programs with which CMake and some scripts ask the CUDA runtime for the GPUs.

use std::path::Path;

use cuda_build::Archs;
use cuda_build_toolkit::files;

use super::call::Call;
use crate::failure::Result;
use crate::launcher::record;

/// The program may be kept, so it answers so only while a build script runs.
const ANSWERS: &str = r#"
#include <stdlib.h>
static inline bool is_in_build_script() { return getenv("OUT_DIR") && getenv("NUM_JOBS"); }
static inline cudaError_t count_listed_gpus(int* count) {
    if (!is_in_build_script()) return cudaGetDeviceCount(count);
    *count = sizeof listed_gpus / sizeof *listed_gpus;
    return cudaSuccess;
}
static inline cudaError_t describe_listed_gpu(cudaDeviceProp* gpu, unsigned at) {
    cudaError_t real = cudaGetDeviceProperties(gpu, at);
    if (!is_in_build_script() || at >= sizeof listed_gpus / sizeof *listed_gpus) return real;
    if (real != cudaSuccess) *gpu = cudaDeviceProp();
    gpu->major = listed_gpus[at] / 10;
    gpu->minor = listed_gpus[at] % 10;
    return cudaSuccess;
}
#undef cudaGetDeviceProperties
#define cudaGetDeviceProperties describe_listed_gpu
#define cudaGetDeviceCount count_listed_gpus
"#;

/// The arguments with which such a program names the GPUs of `list`; none for any other call.
pub fn arguments(call: &Call, list: &Archs, folder: &Path, out_dir: &Path) -> Result<Vec<String>> {
    let is_cmakes = call.sources().iter().any(|source| Path::new(source).ends_with("CMakeCUDACompilerABI.cu"));
    if !is_cmakes && !call.makes_a_gpu_probe(folder) {
        return Ok(Vec::new());
    }
    let mut numbers = Vec::from_iter(list.iter().map(|arch| arch.number().to_string()));
    numbers.dedup();
    let header = record::folder(out_dir).join("listed-gpus.h");
    files::write(&header, format!("static const int listed_gpus[] = {{{}}};{ANSWERS}", numbers.join(", ")).as_bytes())?;
    // nvcc splits a value at commas. And a program that names the driver for nothing must start without one.
    Ok(vec![format!("--pre-include=\"{}\"", header.display()), "--linker-options=--as-needed".to_owned()])
}
