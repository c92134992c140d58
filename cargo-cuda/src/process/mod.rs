//! Child processes that end when we are interrupted or their time is up, with all their descendants.

mod capture;
mod interrupt;
pub mod supervisor;
pub mod termination;
pub mod tree;

use std::process::Command;
use std::time::Duration;

use crate::failure::{Failure, Result};

pub use capture::{lines, output, stdout_of, with_readers};
pub use interrupt::{interrupted, stop_if_interrupted};

/// Becomes `command`, and returns only if that fails. Windows cannot, so there this waits and exits as it did.
pub fn exec(command: &mut Command) -> Failure {
    #[cfg(unix)]
    let cause = std::os::unix::process::CommandExt::exec(command);
    #[cfg(not(unix))]
    let cause = match command.status() {
        Ok(status) => std::process::exit(status.code().unwrap_or(1)),
        Err(cause) => cause,
    };
    Failure::io("run", command.get_program().as_ref(), &cause)
}

pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// A pool for work that the user has limited to this many jobs at once.
pub fn thread_pool(jobs: usize) -> Result<rayon::ThreadPool> {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(jobs.max(1)).build();
    pool.map_err(|cause| Failure::unavailable(format!("could not start {jobs} threads: {cause}")))
}

/// Reads `--timeout`.
pub fn parse_timeout(text: &str) -> std::result::Result<Duration, String> {
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    seconds.filter(|time| !time.is_zero()).ok_or_else(|| "give a number of seconds above 0, such as 90".to_owned())
}
