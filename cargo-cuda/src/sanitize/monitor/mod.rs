//! Running a program under compute-sanitizer, with a witness in between.
//!
//! The tool hides the exit code of a program that makes no CUDA call, says the same of one that it
//! failed to start, and loses its report if it is killed. So it is given this program to start, as
//! a witness, which starts the real one. The witness writes down how that ended, and when asked it
//! ends the program and all its descendants, which leaves the tool alive to finish its report.

pub mod wrapper;

use std::ffi::OsString;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use self::wrapper::Case;
use crate::failure::{At, Failure, Result};
use crate::process::termination::Ending;
use crate::process::{self, tree};

/// How long the tool may take over its report once the program has been stopped.
const GRACE: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_millis(10);

/// Runs `program` under `tool`, whose own arguments are complete.
///
/// The tool stays in our process group, so that the program can read the terminal.
pub fn run(mut tool: Command, program: &[OsString], timeout: Option<Duration>) -> Result<Ending> {
    let case = Case::open(program)?;
    let ourselves = std::env::current_exe().at("find", Path::new("cargo-cuda"))?;
    tool.arg(ourselves).arg(wrapper::VERB).arg(case.folder());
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
