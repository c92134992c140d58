//! Kernels with known ailments, and healthy ones beside them: `cargo cuda profile -p ailments --top 10`.

use std::ffi::{CStr, c_char, c_int};
use std::process::ExitCode;

unsafe extern "C" {
    safe fn ailments_kernels(repeats: c_int) -> c_int;
    safe fn ailments_launches(launches: c_int, synchronise: bool) -> c_int;
    safe fn ailments_serial_copies() -> c_int;
    safe fn ailments_pipelined_copies() -> c_int;
    safe fn ailments_error(status: c_int) -> *const c_char;
}

const USAGE: &str = "usage: ailments [pipelined | flood LAUNCHES]";

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let outcome = match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [] => check(ailments_kernels(5))
            .and_then(|()| check(ailments_launches(2000, true)))
            .and_then(|()| check(ailments_serial_copies())),
        ["pipelined"] => check(ailments_pipelined_copies()),
        ["flood", launches] => {
            launches.parse().map_err(|_| USAGE.to_owned()).and_then(|count| check(ailments_launches(count, false)))
        }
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
    let cause = unsafe { CStr::from_ptr(ailments_error(status)) };
    Err(format!("this program needs an NVIDIA GPU and its driver, and CUDA says: {}", cause.to_string_lossy()))
}
