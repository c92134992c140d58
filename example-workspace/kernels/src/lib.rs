//! Matrix multiplication and a reduction, on the GPU.

use std::ffi::{CStr, c_char, c_int};
use std::fmt;

unsafe extern "C" {
    fn kernels_matmul(a: *const f32, b: *const f32, c: *mut f32, n: c_int, tiled: bool) -> Status;
    fn kernels_sum(values: *const i32, count: usize, total: *mut i64) -> Status;
    fn cudaGetDeviceCount(count: *mut c_int) -> Status;
    safe fn cudaGetErrorString(status: Status) -> *const c_char;
}

/// A `cudaError_t`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Status(pub c_int);

impl Status {
    /// `Ok` for `cudaSuccess`.
    pub fn check(self) -> Result<(), Self> {
        if self.0 == 0 { Ok(()) } else { Err(self) }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // SAFETY: the runtime returns a static string for every value.
        let text = unsafe { CStr::from_ptr(cudaGetErrorString(*self)) };
        write!(f, "{} (CUDA error {})", text.to_string_lossy(), self.0)
    }
}

impl std::error::Error for Status {}

/// Fails if there is no driver or no GPU.
pub fn find_gpu() -> Result<(), Status> {
    // SAFETY: the pointer is to a live integer.
    unsafe { cudaGetDeviceCount(&mut 0) }.check()
}

/// The product of two `n` × `n` matrices, through shared-memory tiles or without them.
pub fn matmul(a: &[f32], b: &[f32], n: u16, tiled: bool) -> Result<Vec<f32>, Status> {
    let mut c = vec![0.0; usize::from(n).pow(2)];
    assert!(a.len() == c.len() && b.len() == c.len());
    // SAFETY: all three hold n × n elements.
    unsafe { kernels_matmul(a.as_ptr(), b.as_ptr(), c.as_mut_ptr(), n.into(), tiled) }.check()?;
    Ok(c)
}

/// The sum of `values`.
pub fn sum(values: &[i32]) -> Result<i64, Status> {
    let mut total = 0;
    // SAFETY: the length is the slice's own.
    unsafe { kernels_sum(values.as_ptr(), values.len(), &mut total) }.check()?;
    Ok(total)
}
