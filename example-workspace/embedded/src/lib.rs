//! A kernel that is embedded as a fatbin, and loaded with `cudarc`.

use cudarc::driver::{CudaContext, DriverError, LaunchConfig};
use cudarc::nvrtc::Ptx;

mod cuda {
    include!(concat!(env!("OUT_DIR"), "/fatbins.rs"));
    use_cudarc!();
}

/// `a * x + y`, element by element.
pub fn saxpy(a: f32, x: &[f32], y: &[f32]) -> Result<Vec<f32>, DriverError> {
    assert_eq!(x.len(), y.len());
    let count = u32::try_from(x.len()).expect("fewer than 2³² elements");
    let context = CudaContext::new(0)?;
    let module = context.load_module(Ptx::from_binary(cuda::saxpy::IMAGE.to_vec()))?;
    let (stream, config) = (context.default_stream(), LaunchConfig::for_num_elems(count));
    let (x, mut y) = (stream.clone_htod(x)?, stream.clone_htod(y)?);
    // SAFETY: both arrays hold `count` elements.
    unsafe {
        cuda::launch(&stream, &module, config, |on| cuda::saxpy::Args { a, x: on.read(&x), y: on.write(&mut y), count })
    }?;
    stream.clone_dtoh(&y)
}

#[cfg(test)]
mod tests {
    use cudarc::driver::{PushKernelArg, sys};

    use super::*;

    fn has_gpu() -> bool {
        // SAFETY: this only tries to open the driver's library.
        let found = unsafe { sys::is_culib_present() } && CudaContext::new(0).is_ok();
        if !found {
            eprintln!("skipped, since there is no GPU");
        }
        found
    }

    #[test]
    fn saxpy_reaches_the_last_element_of_a_block_that_is_not_full() {
        if has_gpu() {
            assert_eq!(saxpy(2.0, &[3.0; 1025], &[1.0; 1025]), Ok(vec![7.0; 1025]));
        }
    }

    #[test]
    fn cudarcs_builder_takes_the_same_arguments() -> Result<(), DriverError> {
        if !has_gpu() {
            return Ok(());
        }
        let context = CudaContext::new(0)?;
        let module = context.load_module(Ptx::from_binary(cuda::saxpy::IMAGE.to_vec()))?;
        let (kernel, stream) = (module.load_function(cuda::saxpy::SYMBOL)?, context.new_stream()?);
        let (x, mut y) = (stream.clone_htod(&[1.0, 2.0, 3.0])?, stream.clone_htod(&[10.0; 3])?);
        let mut on = cuda::Slices::new(&stream);
        let args = cuda::saxpy::Args { a: 2.0, x: on.read(&x), y: on.write(&mut y), count: 2 };
        // SAFETY: both arrays hold more than `count` elements.
        unsafe { stream.launch_builder(&kernel).arg(&args).launch(LaunchConfig::for_num_elems(2)) }?;
        drop(on);
        assert_eq!(stream.clone_dtoh(&y)?, [12.0, 14.0, 10.0]);
        Ok(())
    }
}
