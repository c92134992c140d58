//! The kernels as a fatbin inside the program, loaded through `cudarc` and the driver API.

use std::ffi::CStr;
use std::sync::Arc;

use cudarc::driver::{CudaContext, result, sys};

use crate::{Buffer, Gpu, Result, Shape};

mod fatbins {
    include!(concat!(env!("OUT_DIR"), "/faults_embedded.rs"));
}

/// The GPU, reached through the driver API.
pub struct Embedded {
    module: sys::CUmodule,
    _context: Arc<CudaContext>,
}

impl Embedded {
    /// Fails where there is no GPU.
    pub fn new() -> Result<Self> {
        // SAFETY: this only tries to open the driver's library.
        if !unsafe { sys::is_culib_present() } {
            return Err("no CUDA driver is installed".into());
        }
        let context = CudaContext::new(0)?;
        // SAFETY: the bytes are a whole fatbin, and live as long as the program.
        let module = unsafe { result::module::load_data(fatbins::KERNELS.as_ptr().cast()) }?;
        Ok(Self { module, _context: context })
    }
}

impl Gpu for Embedded {
    fn alloc(&self, len: usize) -> Result<Buffer> {
        // SAFETY: the memory is only ever read by copying it.
        let address = unsafe { result::malloc_sync(len * size_of::<i32>()) }?;
        Ok(Buffer { address, len })
    }

    fn upload(&self, values: &[i32]) -> Result<Buffer> {
        let buffer = self.alloc(values.len())?;
        // SAFETY: both sides hold `values.len()` elements.
        unsafe { result::memcpy_htod_sync(buffer.address, values) }?;
        Ok(buffer)
    }

    fn launch(&self, kernel: &CStr, shape: Shape, out: Buffer, input: Buffer) -> Result {
        let (n, r#in) = (out.len.try_into()?, fatbins::DevicePtr::new(input.address));
        let args = fatbins::doubled::Args { out: fatbins::DeviceMutPtr::new(out.address), r#in, n };
        let (grid, block) = ((shape.blocks, 1, 1), (shape.threads, 1, 1));
        let (shared, stream) = (shape.shared_bytes, result::stream::null());
        // SAFETY: the module is loaded, and every kernel in it takes the arguments of `doubled`.
        unsafe {
            let function = result::module::get_function(self.module, kernel.to_owned())?;
            result::launch_kernel(function, grid, block, shared, stream, &mut args.pointers())?;
        }
        Ok(())
    }

    fn download(&self, buffer: Buffer) -> Result<Vec<i32>> {
        let mut values = vec![0; buffer.len];
        // SAFETY: both sides hold `buffer.len` elements.
        unsafe { result::memcpy_dtoh_sync(&mut values, buffer.address) }?;
        Ok(values)
    }

    fn free(&self, buffer: Buffer) -> Result {
        // SAFETY: the driver refuses an address that it does not know.
        Ok(unsafe { result::free_sync(buffer.address) }?)
    }
}
