//! Dynamic parallelism. It is a program of its own, because of the sanitizer's tools only memcheck can check one that has it.

use std::process::ExitCode;

use kernels::Status;

mod cuda {
    include!(concat!(env!("OUT_DIR"), "/nested.rs"));
}

const COUNT: u32 = 2000;

fn main() -> ExitCode {
    let mut squares = vec![0; COUNT as usize];
    // SAFETY: `squares` holds `COUNT` elements.
    let status = Status(unsafe { cuda::nested_squares(squares.as_mut_ptr(), COUNT) }.0);
    match status.check() {
        Ok(()) if squares.into_iter().eq((0..COUNT).map(|i| i * i)) => {
            println!("ok      dynamic parallelism");
            return ExitCode::SUCCESS;
        }
        Ok(()) => println!("WRONG   dynamic parallelism: the GPU and the CPU disagree"),
        Err(status) => println!("FAILED  dynamic parallelism: {status}"),
    }
    ExitCode::FAILURE
}
