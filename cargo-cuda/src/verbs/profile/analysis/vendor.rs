//! The kernels of NVIDIA's libraries, whose code a user cannot change.

use cuda_build_formats::names::demangle;

/// Whether a kernel is from one of NVIDIA's closed libraries, as far as its name tells.
pub fn has_vendors_name(symbol: &str) -> bool {
    const WORDS: [&str; 13] = [
        "cublas",
        "cudnn",
        "cusparse",
        "cusolver",
        "cufft",
        "cutensor",
        "nccl",
        "nvjet_",
        "_xmma_",
        "cutlass_80_",
        "cutlass_75_",
        "cutlass3x_",
        "splitKreduce_kernel",
    ];
    const STARTS: [&str; 9] =
        ["volta_", "turing_", "ampere_", "hopper_", "magma_", "gemv2", "gemmSN_", "vector_fft", "regular_fft"];
    let name = demangle(symbol);
    WORDS.iter().any(|word| symbol.contains(word)) || STARTS.iter().any(|start| name.starts_with(start))
}
