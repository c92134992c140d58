//! Two of the toolkit's shared libraries: cuBLAS, and NVRTC (from CUDA 12.8 on).
#![cfg(feature = "enabled")]

use std::ffi::{CStr, c_char, c_int};

use kernels::Status;

unsafe extern "C" {
    fn vendor_dot(x: *const f32, y: *const f32, count: c_int, result: *mut f32) -> Status;
    fn vendor_evaluate(expression: *const c_char, result: *mut c_int) -> Status;
}

/// The dot product, by cuBLAS.
pub fn dot(x: &[f32], y: &[f32]) -> Result<f32, Status> {
    assert_eq!(x.len(), y.len());
    let (count, mut result) = (c_int::try_from(x.len()).expect("fewer than 2³¹ elements"), 0.0);
    // SAFETY: both arrays hold `count` elements.
    unsafe { vendor_dot(x.as_ptr(), y.as_ptr(), count, &mut result) }.check()?;
    Ok(result)
}

/// The value of an integer expression, which NVRTC compiles into a kernel.
pub fn evaluate(expression: &CStr) -> Result<i32, Status> {
    let mut result = 0;
    // SAFETY: the text ends with a NUL.
    unsafe { vendor_evaluate(expression.as_ptr(), &mut result) }.check()?;
    Ok(result)
}
