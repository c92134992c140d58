//! How kernels are assumed to be launched.

use cuda_build_formats::bytes::parse_size;

use super::kernel_names;
use super::occupancy::MAX_BLOCK_THREADS;

#[derive(Debug, Clone, Default, clap::Args)]
pub struct Launch {
    /// Threads per block, such as 256 or 16x16; after `GLOB=`, for those kernels [default: the launch bounds, or else the best]
    #[arg(long, value_name = "[GLOB=]N", value_parser = |text: &str| Figure::parse(text, threads))]
    pub block_size: Vec<Figure<u32>>,
    /// Dynamic shared memory per block, such as 96K; after `GLOB=`, for those kernels
    #[arg(long, value_name = "[GLOB=]BYTES", value_parser = |text: &str| Figure::parse(text, bytes))]
    pub dynamic_shared: Vec<Figure<u64>>,
}

/// A value for some kernels, or for all.
#[derive(Debug, Clone)]
pub struct Figure<T> {
    pub(super) kernels: Option<String>,
    pub(super) value: T,
}

impl<T: Copy> Figure<T> {
    fn parse(text: &str, value: fn(&str) -> Result<T, String>) -> Result<Self, String> {
        let (kernels, text) =
            text.rsplit_once('=').map_or((None, text), |(kernels, text)| (Some(kernels.into()), text));
        Ok(Self { kernels, value: value(text)? })
    }

    /// The last for this kernel, or else the last for all.
    pub fn of(figures: &[Self], symbol: &str) -> Option<T> {
        let own =
            figures.iter().rfind(|it| it.kernels.as_ref().is_some_and(|glob| kernel_names::matches(glob, symbol)));
        own.or_else(|| figures.iter().rfind(|it| it.kernels.is_none())).map(|it| it.value)
    }
}

impl Launch {
    pub fn globs(&self) -> Vec<String> {
        let of_blocks = self.block_size.iter().map(|it| &it.kernels);
        of_blocks.chain(self.dynamic_shared.iter().map(|it| &it.kernels)).flatten().cloned().collect()
    }
}

fn threads(text: &str) -> Result<u32, String> {
    let mut sizes = text.split(['x', 'X', '×', ',', '*']).map(|size| size.trim().parse::<u32>().ok());
    let product = sizes.try_fold(1u32, |product, size| product.checked_mul(size?));
    let help = || format!("give from 1 to {MAX_BLOCK_THREADS} threads, such as 256 or 16x16");
    product.filter(|count| (1..=MAX_BLOCK_THREADS).contains(count)).ok_or_else(help)
}

fn bytes(text: &str) -> Result<u64, String> {
    parse_size(text).ok_or_else(|| "give a size, such as 4096 or 96K".to_owned())
}
