//! The seven cases. Each takes the GPU, and whether to run its fault or the fixed twin.

use crate::{Buffer, Gpu, Result, Shape};

/// Which of a case's two versions to run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Twin {
    Planted,
    Fixed,
}

/// One case.
pub type Case = fn(&dyn Gpu, Twin) -> Result;

/// Every case, by the name that the `faults` program takes.
pub const ALL: [(&str, Case); 7] = [
    ("global-out-of-bounds", global_out_of_bounds),
    ("shared-out-of-bounds", shared_out_of_bounds),
    ("misaligned", misaligned),
    ("leak", leak),
    ("race", race),
    ("uninitialised", uninitialised),
    ("barrier", barrier),
];

const N: i32 = 256;
const BLOCK: Shape = Shape { blocks: 1, threads: N as u32, shared_bytes: 0 };
const BLOCK_WITH_TILE: Shape = Shape { shared_bytes: N as u32 * 4, ..BLOCK };

/// Far more threads than elements, and no `if (i < n)`.
pub fn global_out_of_bounds(gpu: &dyn Gpu, twin: Twin) -> Result {
    let kernel = twin.pick(c"doubled_unguarded", c"doubled");
    let (out, input) = buffers(gpu)?;
    gpu.launch(kernel, Shape { blocks: 9, ..BLOCK }, out, input)?;
    finish(gpu, out, input, |i| 2 * i)
}

/// Dynamic shared memory is given in elements, where CUDA wants bytes.
pub fn shared_out_of_bounds(gpu: &dyn Gpu, twin: Twin) -> Result {
    let shape = twin.pick(Shape { shared_bytes: N as u32, ..BLOCK }, BLOCK_WITH_TILE);
    let (out, input) = buffers(gpu)?;
    gpu.launch(c"reverse", shape, out, input)?;
    finish(gpu, out, input, |i| N - 1 - i)
}

/// Two `int`s are loaded as one `long long` from an odd index.
pub fn misaligned(gpu: &dyn Gpu, twin: Twin) -> Result {
    let kernel = twin.pick(c"pair_sums_misaligned", c"pair_sums");
    let (out, input) = buffers(gpu)?;
    gpu.launch(kernel, BLOCK, out, input)?;
    finish(gpu, out, input, |i| if i + 1 < N { 2 * i + 1 } else { i })
}

/// A scratch buffer is never freed.
pub fn leak(gpu: &dyn Gpu, twin: Twin) -> Result {
    let scratch = gpu.alloc(1000)?; // planted: leak
    if twin == Twin::Fixed {
        gpu.free(scratch)?;
    }
    Ok(())
}

/// Threads read each other's shared memory with no `__syncthreads()` between.
pub fn race(gpu: &dyn Gpu, twin: Twin) -> Result {
    let kernel = twin.pick(c"reverse_unsynchronised", c"reverse");
    let (out, input) = buffers(gpu)?;
    gpu.launch(kernel, BLOCK_WITH_TILE, out, input)?;
    finish(gpu, out, input, |i| N - 1 - i)
}

/// A sum is added to memory that was never zeroed.
pub fn uninitialised(gpu: &dyn Gpu, twin: Twin) -> Result {
    let (out, input) = buffers(gpu)?;
    if twin == Twin::Fixed {
        gpu.launch(c"doubled", BLOCK, out, input)?;
    }
    gpu.launch(c"accumulate", BLOCK, out, input)?;
    finish(gpu, out, input, |i| twin.pick(i, 3 * i))
}

/// A thread calls `__syncwarp` with a mask that leaves it out.
pub fn barrier(gpu: &dyn Gpu, twin: Twin) -> Result {
    let kernel = twin.pick(c"half_warp_bad_mask", c"half_warp");
    let (out, input) = buffers(gpu)?;
    gpu.launch(kernel, BLOCK, out, input)?;
    finish(gpu, out, input, |i| i + i32::from(i < 16))
}

impl Twin {
    fn pick<T>(self, planted: T, fixed: T) -> T {
        match self {
            Twin::Planted => planted,
            Twin::Fixed => fixed,
        }
    }
}

/// An uninitialised output, and an input that holds `0..N`.
fn buffers(gpu: &dyn Gpu) -> Result<(Buffer, Buffer)> {
    let input = gpu.upload(&Vec::from_iter(0..N))?;
    Ok((gpu.alloc(N as usize)?, input))
}

/// Frees both buffers, and checks each element of the output.
fn finish(gpu: &dyn Gpu, out: Buffer, input: Buffer, expected: impl Fn(i32) -> i32) -> Result {
    let values = gpu.download(out);
    let freed = gpu.free(out).and(gpu.free(input));
    match (0..N).zip(values?).find(|&(i, value)| value != expected(i)) {
        Some((i, value)) => Err(format!("element {i} is {value}, not {}", expected(i)).into()),
        None => freed,
    }
}
