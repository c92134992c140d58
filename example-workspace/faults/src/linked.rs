//! The kernels as a linked library, called through the CUDA runtime.

use std::ffi::CStr;

use crate::{Buffer, Gpu, Result, Shape};

mod cuda {
    include!(concat!(env!("OUT_DIR"), "/faults_linked.rs"));
}

fn check(status: cuda::cudaError) -> Result {
    if status == cuda::cudaError::cudaSuccess {
        return Ok(());
    }
    // SAFETY: the runtime returns a static string for every status.
    let text = unsafe { CStr::from_ptr(cuda::faults_error_text(status)) };
    Err(text.to_string_lossy().into())
}

/// The GPU, reached through the CUDA runtime.
pub struct Linked(());

impl Linked {
    /// Fails where there is no GPU.
    pub fn new() -> Result<Self> {
        // SAFETY: it takes nothing.
        check(unsafe { cuda::faults_find_gpu() })?;
        Ok(Self(()))
    }
}

impl Gpu for Linked {
    fn alloc(&self, len: usize) -> Result<Buffer> {
        let mut address = std::ptr::null_mut();
        // SAFETY: the pointer is valid for the call.
        check(unsafe { cuda::faults_alloc(&mut address, len) })?;
        Ok(Buffer { address: address as u64, len })
    }

    fn upload(&self, values: &[i32]) -> Result<Buffer> {
        let buffer = self.alloc(values.len())?;
        // SAFETY: both sides hold `values.len()` elements.
        check(unsafe { cuda::faults_copy(buffer.address as *mut i32, values.as_ptr(), values.len()) })?;
        Ok(buffer)
    }

    fn launch(&self, kernel: &CStr, shape: Shape, out: Buffer, input: Buffer) -> Result {
        let Shape { blocks, threads, shared_bytes } = shape;
        let (name, n) = (kernel.as_ptr(), out.len.try_into()?);
        let (out, input) = (out.address as *mut i32, input.address as *const i32);
        // SAFETY: the kernels touch device memory only, which Rust never borrows.
        check(unsafe { cuda::faults_launch(name, blocks, threads, shared_bytes, out, input, n) })
    }

    fn download(&self, buffer: Buffer) -> Result<Vec<i32>> {
        let mut values = vec![0; buffer.len];
        // SAFETY: both sides hold `buffer.len` elements.
        check(unsafe { cuda::faults_copy(values.as_mut_ptr(), buffer.address as *const i32, buffer.len) })?;
        Ok(values)
    }

    fn free(&self, buffer: Buffer) -> Result {
        // SAFETY: the runtime refuses an address that it does not know.
        check(unsafe { cuda::faults_free(buffer.address as *mut i32) })
    }
}
