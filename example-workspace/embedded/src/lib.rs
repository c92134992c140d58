//! A kernel that is embedded as a fatbin, and loaded with `cudarc`.

use cudarc::driver::{CudaContext, DriverError, LaunchConfig, PushKernelArg};
use cudarc::nvrtc::Ptx;

mod fatbins {
    include!(concat!(env!("OUT_DIR"), "/fatbins.rs"));
}

/// `a * x + y`, element by element.
pub fn saxpy(a: f32, x: &[f32], y: &[f32]) -> Result<Vec<f32>, DriverError> {
    assert_eq!(x.len(), y.len());
    let count = u32::try_from(x.len()).expect("fewer than 2³² elements");
    let context = CudaContext::new(0)?;
    let kernel = context.load_module(Ptx::from_binary(fatbins::SAXPY.to_vec()))?.load_function("saxpy")?;
    let stream = context.default_stream();
    let (x, mut y) = (stream.clone_htod(x)?, stream.clone_htod(y)?);
    let mut launch = stream.launch_builder(&kernel);
    launch.arg(&a).arg(&x).arg(&mut y).arg(&count);
    // SAFETY: the arguments are those of the kernel, and both arrays hold `count` elements.
    unsafe { launch.launch(LaunchConfig::for_num_elems(count)) }?;
    stream.clone_dtoh(&y)
}
