//! Kernels that are chosen at run time, by type, by tile and by GPU. It checks their results against the CPU's.

use std::error::Error;
use std::sync::Arc;

use cudarc::driver::{CudaContext, CudaStream, DeviceRepr, LaunchConfig, ValidAsZeroBits};
use half::f16;

mod k {
    include!(concat!(env!("OUT_DIR"), "/k.rs"));
    use_cudarc!();
}

type Result<T> = std::result::Result<T, Box<dyn Error>>;

struct Gpu {
    kernels: k::Kernels,
    stream: Arc<CudaStream>,
}

impl Gpu {
    fn smooth<T: DeviceRepr + ValidAsZeroBits + 'static>(&self, signal: &[T], tile: u32) -> Result<Vec<T>> {
        let kernel = k::smooth::select::<T>(tile).ok_or("no kernel was built for this type and tile")?;
        let (count, options) = (u32::try_from(signal.len())?, k::Options::default());
        let (input, mut output) = (self.stream.clone_htod(signal)?, self.stream.alloc_zeros(signal.len())?);
        // SAFETY: both arrays hold `count` elements.
        unsafe {
            self.kernels.launch(kernel, &self.stream, config(count.div_ceil(tile), tile), |on| k::smooth::Args {
                input: on.read(&input),
                output: on.write(&mut output),
                count,
                options,
            })
        }?;
        Ok(self.stream.clone_dtoh(&output)?)
    }

    /// Also gives the name of the kernel that it took.
    fn sum(&self, values: &[u32]) -> Result<(u32, &'static str)> {
        let (count, config) = (u32::try_from(values.len())?, config(k::sums::BLOCKS, k::sums::THREADS));
        let (values, mut total) = (self.stream.clone_htod(values)?, self.stream.alloc_zeros(1)?);
        #[cfg(cuda_kernel = "sums::clustered")]
        if self.kernels.has(k::sums::clustered::KERNEL) {
            // SAFETY: there are `count` values.
            unsafe {
                self.kernels.sums_clustered(&self.stream, config, |on| k::sums::clustered::Args {
                    values: on.read(&values),
                    count,
                    total: on.write(&mut total),
                })
            }?;
            return Ok((self.stream.clone_dtoh(&total)?[0], k::sums::clustered::KERNEL.name));
        }
        // SAFETY: there are `count` values.
        unsafe {
            self.kernels.sums_plain(&self.stream, config, |on| k::sums::plain::Args {
                values: on.read(&values),
                count,
                total: on.write(&mut total),
            })
        }?;
        Ok((self.stream.clone_dtoh(&total)?[0], k::sums::plain::KERNEL.name))
    }
}

fn config(blocks: u32, threads: u32) -> LaunchConfig {
    LaunchConfig { grid_dim: (blocks, 1, 1), block_dim: (threads, 1, 1), shared_mem_bytes: 0 }
}

fn main() -> Result<()> {
    let context = CudaContext::new(0)?;
    let gpu = Gpu { kernels: k::Kernels::load(&context)?, stream: context.default_stream() };
    let weights: [u8; k::TAPS] = std::array::from_fn(|tap| tap as u8 + 1);
    gpu.kernels.set_weights(&gpu.stream, &weights.map(f32::from))?;

    // Small whole numbers are exact in every type.
    let signal: Vec<u8> = (0..1000).map(|at| (at % 7) as u8).collect();
    let smoothed: Vec<u8> =
        (0..signal.len()).map(|at| signal[at..].iter().zip(weights).map(|(x, w)| x * w).sum()).collect();
    fn all<T: From<u8>>(numbers: &[u8]) -> Vec<T> {
        numbers.iter().map(|&number| number.into()).collect()
    }
    for &tile in k::smooth::VALUES {
        assert_eq!(gpu.smooth::<f16>(&all(&signal), tile)?, all::<f16>(&smoothed));
        assert_eq!(gpu.smooth::<f32>(&all(&signal), tile)?, all::<f32>(&smoothed));
        assert_eq!(gpu.smooth::<f64>(&all(&signal), tile)?, all::<f64>(&smoothed));
        println!("tiles of {tile} are right");
    }
    let (total, kernel) = gpu.sum(&all(&signal))?;
    assert_eq!(total, all::<u32>(&signal).iter().sum());
    println!("{kernel} is right");
    Ok(())
}
