//! Leaving out headers that a test's kernels do not use.

/// How much of `cuda_runtime.h` the compilers read. nvcc includes it in every source, and for a small kernel it takes
/// most of the time. The rest is left out by defining its include guards, so every real tool still runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Headers {
    /// What a user gets. For tests that compare with nvcc, or that are about a toolkit's own files.
    All,
    /// No maths, C library or device runtime, which takes less than half the time. Kernels can still be launched.
    Few,
    /// Only `__global__` and `__device__`, which takes a sixth of the time. For PTX and fatbins.
    None,
}

impl Headers {
    /// The variable that has this effect on nvcc and on a build script.
    pub fn variable(self) -> Option<(&'static str, &'static str)> {
        let flags = match self {
            Self::All => return None,
            // Through `-Xcompiler`, since nvcc gives no `-D` to the compilation of its host stub.
            Self::Few => "-Xcompiler=-D__COMMON_FUNCTIONS_H__ -D__DEVICE_FUNCTIONS_HPP__",
            Self::None => {
                "-D__CUDA_RUNTIME_H__ -D__global__=__attribute__((global)) -D__device__=__attribute__((device))"
            }
        };
        Some(("NVCC_PREPEND_FLAGS", flags))
    }
}
