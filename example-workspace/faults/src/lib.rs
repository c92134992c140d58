//! GPU bugs planted on purpose, each with a fixed twin, for `cargo cuda sanitize` and
//! `cargo cuda debug` to find.
//!
//! Every case runs in two ways: through [`Linked`] kernels and the CUDA runtime, or through an
//! [`Embedded`] fatbin and the driver API.

pub mod cases;
mod embedded;
mod linked;

use std::ffi::CStr;

pub use embedded::Embedded;
pub use linked::Linked;

/// What a case returns: CUDA's error, or a wrong answer.
pub type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

/// An array of `i32` on the GPU. It is freed only by [`Gpu::free`], so that one can be leaked.
#[derive(Clone, Copy, Debug)]
pub struct Buffer {
    address: u64,
    len: usize,
}

/// The shape of a launch.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub blocks: u32,
    pub threads: u32,
    pub shared_bytes: u32,
}

/// The few CUDA calls that the cases need.
pub trait Gpu {
    /// Allocates `len` elements and leaves them uninitialised.
    fn alloc(&self, len: usize) -> Result<Buffer>;
    /// Allocates a copy of `values`.
    fn upload(&self, values: &[i32]) -> Result<Buffer>;
    /// Starts `kernel(out, input, out.len)`.
    fn launch(&self, kernel: &CStr, shape: Shape, out: Buffer, input: Buffer) -> Result;
    /// Waits for the GPU and copies `buffer` back.
    fn download(&self, buffer: Buffer) -> Result<Vec<i32>>;
    /// Frees `buffer`.
    fn free(&self, buffer: Buffer) -> Result;
}
