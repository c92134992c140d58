//! The kernels as a linked library, called through the CUDA runtime.

use std::ffi::{CStr, c_char, c_int, c_void};

use crate::{Buffer, Gpu, Result, Shape};

const HOST_TO_DEVICE: c_int = 1;
const DEVICE_TO_HOST: c_int = 2;

unsafe extern "C" {
    safe fn cudaGetErrorString(status: c_int) -> *const c_char;
    fn cudaGetDeviceCount(count: *mut c_int) -> c_int;
    fn cudaMalloc(address: *mut u64, bytes: usize) -> c_int;
    fn cudaMemcpy(to: *mut c_void, from: *const c_void, bytes: usize, kind: c_int) -> c_int;
    fn cudaFree(address: u64) -> c_int;
    fn faults_launch(
        name: *const c_char,
        blocks: u32,
        threads: u32,
        shared_bytes: u32,
        out: u64,
        input: u64,
        n: c_int,
    ) -> c_int;
}

fn check(status: c_int) -> Result {
    if status == 0 {
        return Ok(());
    }
    // SAFETY: the runtime returns a static string for every status.
    let text = unsafe { CStr::from_ptr(cudaGetErrorString(status)) };
    Err(text.to_string_lossy().into())
}

/// The GPU, reached through the CUDA runtime.
pub struct Linked(());

impl Linked {
    /// Fails where there is no GPU.
    pub fn new() -> Result<Self> {
        // SAFETY: the pointer is valid for the call.
        check(unsafe { cudaGetDeviceCount(&mut 0) })?;
        Ok(Self(()))
    }
}

impl Gpu for Linked {
    fn alloc(&self, len: usize) -> Result<Buffer> {
        let mut address = 0;
        // SAFETY: the pointer is valid for the call.
        check(unsafe { cudaMalloc(&mut address, len * size_of::<i32>()) })?;
        Ok(Buffer { address, len })
    }

    fn upload(&self, values: &[i32]) -> Result<Buffer> {
        let buffer = self.alloc(values.len())?;
        let (to, from) = (buffer.address as *mut c_void, values.as_ptr().cast());
        // SAFETY: both sides hold `values.len()` elements.
        check(unsafe { cudaMemcpy(to, from, size_of_val(values), HOST_TO_DEVICE) })?;
        Ok(buffer)
    }

    fn launch(&self, kernel: &CStr, shape: Shape, out: Buffer, input: Buffer) -> Result {
        let Shape { blocks, threads, shared_bytes } = shape;
        let (name, n) = (kernel.as_ptr(), out.len.try_into()?);
        let (out, input) = (out.address, input.address);
        // SAFETY: the kernels touch device memory only, which Rust never borrows.
        check(unsafe { faults_launch(name, blocks, threads, shared_bytes, out, input, n) })
    }

    fn download(&self, buffer: Buffer) -> Result<Vec<i32>> {
        let mut values = vec![0; buffer.len];
        let bytes = size_of_val(values.as_slice());
        let (to, from) = (values.as_mut_ptr().cast(), buffer.address as *const c_void);
        // SAFETY: both sides hold `buffer.len` elements.
        check(unsafe { cudaMemcpy(to, from, bytes, DEVICE_TO_HOST) })?;
        Ok(values)
    }

    fn free(&self, buffer: Buffer) -> Result {
        // SAFETY: the runtime refuses an address that it does not know.
        check(unsafe { cudaFree(buffer.address) })
    }
}
