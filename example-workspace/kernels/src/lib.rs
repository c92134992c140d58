//! Matrix multiplication and a reduction, on the GPU.

use std::ffi::CStr;
use std::fmt;

mod cuda {
    include!(concat!(env!("OUT_DIR"), "/kernels.rs"));
}

/// A `cudaError_t`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Status(pub u32);

impl Status {
    /// `Ok` for `cudaSuccess`.
    pub fn check(self) -> Result<(), Self> {
        if self.0 == cuda::cudaError::cudaSuccess.0 { Ok(()) } else { Err(self) }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // SAFETY: the runtime returns a static string for every value.
        let text = unsafe { CStr::from_ptr(cuda::kernels_error_text(cuda::cudaError(self.0))) };
        write!(f, "{} (CUDA error {})", text.to_string_lossy(), self.0)
    }
}

impl std::error::Error for Status {}

/// Fails if there is no driver or no GPU.
pub fn find_gpu() -> Result<(), Status> {
    // SAFETY: it takes nothing.
    Status(unsafe { cuda::kernels_find_gpu() }.0).check()
}

/// For a test that needs a GPU: whether there is one. If not, it says so.
pub fn has_gpu() -> bool {
    find_gpu().inspect_err(|why| eprintln!("skipped, since there is no GPU: {why}")).is_ok()
}

/// The product of two `n` × `n` matrices, through shared-memory tiles or without them.
pub fn matmul(a: &[f32], b: &[f32], n: u16, tiled: bool) -> Result<Vec<f32>, Status> {
    let mut c = vec![0.0; usize::from(n).pow(2)];
    assert!(a.len() == c.len() && b.len() == c.len());
    // SAFETY: all three hold n × n elements.
    Status(unsafe { cuda::kernels_matmul(a.as_ptr(), b.as_ptr(), c.as_mut_ptr(), n.into(), tiled) }.0).check()?;
    Ok(c)
}

/// The sum of `values`.
pub fn sum(values: &[i32]) -> Result<i64, Status> {
    let mut total = 0;
    // SAFETY: the length is the slice's own.
    Status(unsafe { cuda::kernels_sum(values.as_ptr(), values.len(), &mut total) }.0).check()?;
    // The GPU adds without a sign, which gives the same bits.
    Ok(total as i64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_multiplies_agree_with_the_cpu_around_the_size_of_a_tile() {
        if !has_gpu() {
            return;
        }
        for n in [1, 15, 16, 17, 33] {
            let numbers = |period| Vec::from_iter((0..n * n).map(|i| (i % period) as f32));
            let (a, b) = (numbers(7), numbers(11));
            let element = |i: usize| (0..n).map(|k| a[i / n * n + k] * b[k * n + i % n]).sum();
            let expected: Vec<f32> = (0..n * n).map(element).collect();
            for tiled in [false, true] {
                assert_eq!(matmul(&a, &b, n as u16, tiled).as_ref(), Ok(&expected), "n = {n}, tiled = {tiled}");
            }
        }
    }

    #[test]
    fn a_sum_may_be_negative_or_too_large_for_its_elements() {
        if has_gpu() {
            assert_eq!(sum(&[-5, 2]), Ok(-3));
            assert_eq!(sum(&vec![i32::MAX; 300_000]), Ok(300_000 * i64::from(i32::MAX)));
        }
    }

    #[test]
    fn a_status_has_cudas_own_text() {
        assert_eq!(Status(2).check().unwrap_err().to_string(), "out of memory (CUDA error 2)");
    }
}
