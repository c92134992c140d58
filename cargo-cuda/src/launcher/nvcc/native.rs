//! Answering CMake's `native`, which it resolves by running a program that asks the CUDA runtime for the GPUs.

use std::path::Path;

use cuda_build::Archs;
use cuda_build_toolkit::files;

use super::call::Call;
use crate::failure::Result;

const PROBE: &str = "CMakeCUDACompilerABI.cu";
const HEADER: &str = "cargo-cuda-gpus.h";

/// The arguments with which that program names the GPUs of `list`; none for any other call. `folder` is CMake's scratch folder.
pub fn arguments(call: &Call, list: &Archs, folder: &Path) -> Result<Vec<String>> {
    if !call.sources().iter().any(|source| Path::new(source).ends_with(PROBE)) {
        return Ok(Vec::new());
    }
    let mut numbers = Vec::from_iter(list.iter().map(|arch| arch.number().to_string()));
    numbers.dedup();
    let text = format!(
        "static const int listed_gpus[] = {{{}}};\n\
         #undef cudaGetDeviceProperties\n\
         #define cudaGetDeviceCount(count) (*(count) = {}, cudaSuccess)\n\
         #define cudaGetDeviceProperties(gpu, at) \
         ((gpu)->major = listed_gpus[at] / 10, (gpu)->minor = listed_gpus[at] % 10, cudaSuccess)\n",
        numbers.join(", "),
        numbers.len()
    );
    files::write(&folder.join(HEADER), text.as_bytes())?;
    Ok(vec![format!("--pre-include=./{HEADER}")])
}
