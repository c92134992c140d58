//! Kernels with known ailments, and healthy ones beside them: `cargo cuda profile -p ailments --top 10`.

use std::ffi::{CStr, c_int};
use std::process::ExitCode;

mod cuda {
    include!(concat!(env!("OUT_DIR"), "/ailments.rs"));
}

const USAGE: &str = "usage: ailments [pipelined | flood LAUNCHES]";

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    // SAFETY: these functions take only numbers, and any will do.
    let outcome = match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [] => check(unsafe { cuda::ailments_kernels(5) })
            .and_then(|()| check(unsafe { cuda::ailments_launches(2000, true) }))
            .and_then(|()| check(unsafe { cuda::ailments_serial_copies() })),
        ["pipelined"] => check(unsafe { cuda::ailments_pipelined_copies() }),
        ["flood", launches] => launches
            .parse()
            .map_err(|_| USAGE.to_owned())
            .and_then(|count| check(unsafe { cuda::ailments_launches(count, false) })),
        _ => Err(USAGE.to_owned()),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(message) => {
            eprintln!("{message}");
            ExitCode::FAILURE
        }
    }
}

fn check(status: c_int) -> Result<(), String> {
    if status == 0 {
        return Ok(());
    }
    // SAFETY: CUDA returns a static string for every status.
    let cause = unsafe { CStr::from_ptr(cuda::ailments_error(status)) };
    Err(format!("this program needs an NVIDIA GPU and its driver, and CUDA says: {}", cause.to_string_lossy()))
}
