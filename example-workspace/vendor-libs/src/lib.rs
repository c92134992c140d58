//! Two of the toolkit's shared libraries: cuBLAS, and NVRTC (from CUDA 12.8 on).
#![cfg(feature = "enabled")]

use std::ffi::{CStr, c_int};

use kernels::Status;

mod cuda {
    include!(concat!(env!("OUT_DIR"), "/vendor_libs.rs"));
}

/// The dot product, by cuBLAS.
pub fn dot(x: &[f32], y: &[f32]) -> Result<f32, Status> {
    assert_eq!(x.len(), y.len());
    let (count, mut result) = (c_int::try_from(x.len()).expect("fewer than 2³¹ elements"), 0.0);
    // SAFETY: both arrays hold `count` elements.
    Status(unsafe { cuda::vendor_dot(x.as_ptr(), y.as_ptr(), count, &mut result) }.0).check()?;
    Ok(result)
}

/// The product of two `n` × `n` matrices, by cuBLAS.
pub fn matmul(a: &[f32], b: &[f32], n: u16) -> Result<Vec<f32>, Status> {
    let mut c = vec![0.0; usize::from(n).pow(2)];
    assert!(a.len() == c.len() && b.len() == c.len());
    // SAFETY: all three hold n × n elements.
    Status(unsafe { cuda::vendor_matmul(a.as_ptr(), b.as_ptr(), c.as_mut_ptr(), n.into()) }.0).check()?;
    Ok(c)
}

/// The value of an integer expression, which NVRTC compiles into a kernel.
pub fn evaluate(expression: &CStr) -> Result<i32, Status> {
    let mut result = 0;
    // SAFETY: the text ends with a NUL.
    Status(unsafe { cuda::vendor_evaluate(expression.as_ptr(), &mut result) }.0).check()?;
    Ok(result)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cublas_gives_the_dot_product() {
        if kernels::has_gpu() {
            assert_eq!(dot(&[1.0, 2.0, 3.0], &[4.0, 5.0, 6.0]), Ok(32.0));
        }
    }

    #[test]
    fn nvrtc_compiles_an_expression_and_refuses_a_broken_one() {
        if kernels::has_gpu() {
            assert_eq!(evaluate(c"6 * 7"), Ok(42));
            assert!(evaluate(c"6 *").is_err());
        }
    }
}
