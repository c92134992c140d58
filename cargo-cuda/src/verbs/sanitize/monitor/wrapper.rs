//! The process between the sanitizer and the program.

use std::ffi::OsString;
use std::fs::File;
use std::path::Path;
use std::process::{Child, Command};
use std::time::Duration;

use super::channel::{COMMAND, RESULT, RUN_LOCK, WRAPPER_LOCK, lock, read, write};
use crate::failure::{At, Exit, Failure, Result};
use crate::process::supervisor::{StopPolicy, Supervisor};
use crate::process::termination::Termination;
use crate::process::{self, tree};

/// The hidden verb under which the sanitizer starts the wrapper.
pub const VERB: &str = "__wrapper";
/// How long a program may take to exit after Ctrl-C.
const GRACE: Duration = Duration::from_secs(1);

/// Runs the program that `folder` names, and records there how it ended.
pub fn run(folder: &Path) -> Result<Exit> {
    let command: Vec<OsString> = read(folder, COMMAND)?;
    let policy = WholeTree { run_lock: File::open(folder.join(RUN_LOCK)).at("read", folder)? };
    let _lock = lock(folder, WRAPPER_LOCK)?;
    let Some((program, args)) = command.split_first() else { return Err(Failure::bad_input("no program")) };

    let mut termination = Termination::Interrupted;
    // The check also installs signal handlers, so the program does not inherit the sanitizer's ignored signals.
    if !policy.is_cancelled() {
        tree::adopt_orphans();
        let mut supervisor = Supervisor::spawn(Command::new(program).args(args), policy)?;
        write(folder, RESULT, &Termination::Lost)?;
        supervisor.wait(None)?;
        termination = supervisor.status().map_or(termination, Into::into);
    }
    write(folder, RESULT, &termination)?;
    // The sanitizer notes a failed exit in its log, which is how `--from` learns of it.
    Ok(if termination == Termination::Exited(0) { Exit::Clean } else { Exit::ProgramFailed })
}

/// Waits for the program and everything that it starts, and kills all of that on a stop.
struct WholeTree {
    run_lock: File,
}

impl StopPolicy for WholeTree {
    const OWN_GROUP: bool = false;

    fn is_cancelled(&self) -> bool {
        process::interrupted() || self.run_lock.try_lock_shared().is_ok()
    }

    /// The program is in the terminal's group, so Ctrl-C has reached it already.
    fn request_stop(&mut self, _program: &mut Child) -> Duration {
        if process::interrupted() { GRACE } else { Duration::ZERO }
    }

    /// A process that the program left behind may be the one that uses the GPU.
    fn awaits_descendants(&self, _program: &Child) -> bool {
        !tree::reap_orphans()
    }

    fn kill_descendants(&mut self, _program: &Child, _has_exited: bool) {
        tree::kill_descendants(std::process::id());
    }
}
