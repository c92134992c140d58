//! Running a program under compute-sanitizer, with a wrapper process in between.
//!
//! The sanitizer hides the exit code of a program that makes no CUDA call, prints the same message for one that
//! it failed to start, and loses its report if it is killed. So it is given `cargo-cuda` itself to start, as a
//! wrapper, which starts the real program. The wrapper records how that ended. On request it kills the program
//! and all its descendants, which leaves the sanitizer alive to finish its report.

mod channel;
pub mod wrapper;

use std::ffi::OsString;
use std::path::Path;
use std::process::{Child, Command};
use std::time::Duration;

use self::channel::Channel;
use crate::failure::{At, Result};
use crate::process::supervisor::{Ended, StopPolicy, Supervisor};
use crate::process::termination::Termination;
use crate::process::{self, tree};

/// How long the sanitizer may take over its report once the program has been stopped.
const GRACE: Duration = Duration::from_secs(10);

/// Runs `program` under `sanitizer`, whose own arguments are complete.
pub fn run(mut sanitizer: Command, program: &[OsString], timeout: Option<Duration>) -> Result<Termination> {
    let channel = Channel::open(program)?;
    let ourselves = std::env::current_exe().at("find", Path::new("cargo-cuda"))?;
    sanitizer.arg(ourselves).arg(wrapper::VERB).arg(channel.folder());
    #[cfg(target_os = "linux")]
    tree::shield_from_interrupts(&mut sanitizer);

    let mut supervisor = Supervisor::spawn(&mut sanitizer, StopWrapper(&channel))?;
    let timed_out = supervisor.wait(timeout)? == Ended::TimedOut;
    let has_exit_code = supervisor.status().is_some_and(|status| status.code().is_some());
    drop(supervisor);

    let recorded = channel.close();
    Ok(match timeout.filter(|_| timed_out) {
        _ if process::interrupted() => Termination::Interrupted,
        Some(limit) if recorded == Termination::Interrupted || !has_exit_code => Termination::TimedOut(limit),
        _ if !has_exit_code => Termination::Lost,
        _ => recorded,
    })
}

/// Has the wrapper end the program, and sends the sanitizer no signal.
struct StopWrapper<'a>(&'a Channel);

impl StopPolicy for StopWrapper<'_> {
    /// The sanitizer stays in our group, so that the program can read the terminal.
    const OWN_GROUP: bool = false;

    fn request_stop(&mut self, _sanitizer: &mut Child) -> Duration {
        self.0.request_stop();
        GRACE
    }

    fn kill_descendants(&mut self, sanitizer: &Child, has_exited: bool) {
        if !has_exited {
            tree::kill_descendants(sanitizer.id());
        }
    }
}
