//! Runs each kind of kernel, and checks its result against the CPU's.
//!
//! All values are small whole numbers, so floating-point results are exact and can be compared for equality.

use std::error::Error;
use std::process::ExitCode;

type Check = Result<bool, Box<dyn Error>>;
type Multiply = fn(&[f32], &[f32], u16) -> Result<Vec<f32>, kernels::Status>;

fn numbers(count: usize, period: usize) -> Vec<f32> {
    (0..count).map(|i| (i % period) as f32 - 3.0).collect()
}

fn matmul(multiply: Multiply) -> Check {
    // Large enough to fill a GPU, and no multiple of the tile.
    const N: usize = 750;
    let (a, b) = (numbers(N * N, 7), numbers(N * N, 11));
    let product = multiply(&a, &b, N as u16)?;

    // Freivalds' check: (AB)v = A(Bv). It covers every element, and spares the CPU a multiply of its own.
    let times = |matrix: &[f32], vector: &[f64]| -> Vec<f64> {
        matrix.chunks(N).map(|row| row.iter().zip(vector).map(|(&x, y)| f64::from(x) * y).sum()).collect()
    };
    let weights: Vec<f64> = (1..=N).map(|i| (i * i % 10_007) as f64).collect();
    Ok(times(&product, &weights) == times(&a, &times(&b, &weights)))
}

fn sum() -> Check {
    let values: Vec<i32> = (-1000..3_000_000).collect();
    Ok(kernels::sum(&values)? == values.iter().copied().map(i64::from).sum())
}

fn collatz() -> Check {
    let next = |&n: &u64| (n > 1).then_some(if n % 2 == 1 { 3 * n + 1 } else { n / 2 });
    let steps = |n| std::iter::successors(Some(n), next).count() as u32 - 1;
    Ok(linked::collatz_steps(1000)?.into_iter().eq((1..=1000).map(steps)))
}

fn saxpy() -> Check {
    let (x, y) = (numbers(100_000, 5), numbers(100_000, 13));
    Ok(embedded::saxpy(2.0, &x, &y)?.into_iter().eq(x.iter().zip(&y).map(|(x, y)| 2.0 * x + y)))
}

#[cfg(feature = "vendor-libs")]
fn vendor_libs() -> Check {
    let (x, y) = (numbers(10_000, 5), numbers(10_000, 13));
    let dot: f32 = x.iter().zip(&y).map(|(x, y)| x * y).sum();
    Ok(vendor_libs::dot(&x, &y)? == dot && vendor_libs::evaluate(c"__popc(255) * 5")? == 40)
}

fn main() -> ExitCode {
    if let Err(status) = kernels::find_gpu() {
        eprintln!("There is no GPU to run on: {status}.\nThe kernels were built, but none was run or checked.");
        return ExitCode::from(3);
    }
    let checks = [
        ("naive matrix multiply", matmul(|a, b, n| kernels::matmul(a, b, n, false))),
        ("tiled matrix multiply", matmul(|a, b, n| kernels::matmul(a, b, n, true))),
        #[cfg(feature = "vendor-libs")]
        ("cuBLAS matrix multiply", matmul(vendor_libs::matmul)),
        ("reduction", sum()),
        ("a call between files", collatz()),
        ("embedded fatbin", saxpy()),
        #[cfg(feature = "vendor-libs")]
        ("cuBLAS and NVRTC", vendor_libs()),
    ];
    for (name, check) in &checks {
        match check {
            Ok(true) => println!("ok      {name}"),
            Ok(false) => println!("WRONG   {name}: the GPU and the CPU disagree"),
            Err(error) => println!("FAILED  {name}: {error}"),
        }
    }
    ExitCode::from(u8::from(!checks.iter().all(|(_, check)| matches!(check, Ok(true)))))
}
