//! Limits on what kernels may use.

/// Limits that fail the build when a kernel passes them on any architecture.
///
/// ```no_run
/// use cuda_build::{Budget, Build};
///
/// Build::new()
///     .dir("cuda")
///     .budget(Budget::new().spill_bytes(0))
///     .budget(Budget::new().kernel("gemm*").registers(128))
///     .compile("kernels");
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Budget {
    pub(crate) kernel: Option<String>,
    pub(crate) registers: Option<u32>,
    pub(crate) shared_bytes: Option<u32>,
    pub(crate) spill_bytes: Option<u32>,
    pub(crate) stack_bytes: Option<u32>,
}

impl Budget {
    /// No limits, for every kernel.
    pub fn new() -> Self {
        Self::default()
    }

    /// Narrows the budget to kernels whose name or symbol fits `glob`, with `*` and `?` as wildcards.
    pub fn kernel(self, glob: impl AsRef<str>) -> Self {
        Self { kernel: Some(glob.as_ref().to_owned()), ..self }
    }

    /// The most registers per thread.
    pub fn registers(self, limit: u32) -> Self {
        Self { registers: Some(limit), ..self }
    }

    /// The most static shared memory per block.
    pub fn shared_bytes(self, limit: u32) -> Self {
        Self { shared_bytes: Some(limit), ..self }
    }

    /// The most bytes of spill stores, and of spill loads.
    pub fn spill_bytes(self, limit: u32) -> Self {
        Self { spill_bytes: Some(limit), ..self }
    }

    /// The most stack per thread.
    pub fn stack_bytes(self, limit: u32) -> Self {
        Self { stack_bytes: Some(limit), ..self }
    }
}
