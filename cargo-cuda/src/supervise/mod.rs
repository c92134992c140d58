//! Running a program under compute-sanitizer, with a witness in between.
//!
//! The tool hides the exit code of a program that makes no CUDA call, says the same of one that it
//! failed to start, and loses its report if it is killed. So it is given this program to start, as
//! a witness, which starts the real one. The witness writes down how that ended, and when asked it
//! ends the program and all its descendants, which leaves the tool alive to finish its report.

pub mod tree;
pub mod witness;

use std::ffi::OsString;
use std::fmt;
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::failure::{At, Failure, Result};
use crate::process;
use witness::Case;

/// How long the tool may take over its report once the program has been stopped.
const GRACE: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_millis(10);

/// How a program ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ending {
    Exited(i32),
    Signalled(i32),
    /// All that a saved log tells.
    Failed,
    TimedOut(Duration),
    Interrupted,
    NotStarted,
    /// It started, and then the tool or the witness died.
    Lost,
}

impl From<ExitStatus> for Ending {
    fn from(status: ExitStatus) -> Self {
        status.code().map_or_else(|| Self::Signalled(tree::signal_of(status)), Self::Exited)
    }
}

impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Exited(101) => f.write_str("exited with code 101, as after a panic"),
            Self::Exited(code) => write!(f, "exited with code {code}"),
            Self::Signalled(signal) => match signal_hook::low_level::signal_name(signal) {
                Some(name) => write!(f, "was killed by {name}"),
                None => write!(f, "was killed by signal {signal}"),
            },
            Self::TimedOut(limit) => write!(f, "timed out after {} s", limit.as_secs_f64()),
            Self::Failed => f.write_str("failed"),
            Self::Interrupted => f.write_str("was interrupted"),
            Self::NotStarted => f.write_str("did not start"),
            Self::Lost => f.write_str("was lost"),
        }
    }
}

/// Runs `program` under `tool`, whose own arguments are complete.
///
/// The tool stays in our process group, so that the program can read the terminal.
pub fn run(mut tool: Command, program: &[OsString], timeout: Option<Duration>) -> Result<Ending> {
    let case = Case::open(program)?;
    let ourselves = std::env::current_exe().at("find", Path::new("cargo-cuda"))?;
    tool.arg(ourselves).arg(witness::VERB).arg(case.folder());
    tree::shield_from_interrupts(&mut tool);
    let mut child = tool
        .spawn()
        .map_err(|cause| Failure::unavailable(format!("could not run {}: {cause}", tool.get_program().display())))?;

    let started = Instant::now();
    let mut stopped = None;
    let status = loop {
        let is_late = timeout.filter(|&limit| started.elapsed() > limit);
        let reason = process::interrupted().then_some(Ending::Interrupted).or(is_late.map(Ending::TimedOut));
        if let (None, Some(reason)) = (stopped, reason) {
            case.ask_to_stop();
            stopped = Some((reason, Instant::now()));
        }
        match child.try_wait() {
            Ok(Some(status)) => break Some(status),
            Ok(None) if stopped.is_none_or(|(_, since)| since.elapsed() < GRACE) => std::thread::sleep(POLL),
            _ => {
                tree::kill_descendants(child.id());
                let _ = child.kill();
                let _ = child.wait();
                break None;
            }
        }
    };
    let seen = case.close();
    Ok(match (stopped, status.and_then(|status| status.code())) {
        _ if process::interrupted() => Ending::Interrupted,
        (Some((reason, _)), code) if seen == Ending::Interrupted || code.is_none() => reason,
        (_, None) => Ending::Lost,
        _ => seen,
    })
}

/// Reads `--timeout`.
pub fn parse_timeout(text: &str) -> std::result::Result<Duration, String> {
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    seconds.filter(|time| !time.is_zero()).ok_or_else(|| "give a number of seconds above 0, such as 90".to_owned())
}
