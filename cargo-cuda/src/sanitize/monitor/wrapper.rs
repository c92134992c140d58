//! The witness, and the folder through which it hears from us and answers.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use serde::Serialize;
use serde::de::DeserializeOwned;
use tempfile::TempDir;

use crate::failure::{At, Exit, Failure, Result};
use crate::process::termination::Ending;
use crate::process::{self, tree};

/// The hidden verb under which the tool starts the witness.
pub const VERB: &str = "__witness";
/// How long a program may take to wind down after Ctrl-C.
const WIND_DOWN: Duration = Duration::from_secs(1);

const POLL: Duration = Duration::from_millis(10);
const COMMAND: &str = "command";
const ENDING: &str = "ending";
/// We hold a lock on this file for as long as the program may run. It is let go even if we are killed.
const LEASH: &str = "leash";
/// The witness holds a lock on this file while it lives.
const ALIVE: &str = "alive";

/// Our side of one run.
pub(super) struct Case {
    folder: TempDir,
    leash: File,
}

impl Case {
    pub(super) fn open(command: &[OsString]) -> Result<Self> {
        let temporary = std::env::temp_dir();
        let open = || {
            let folder = TempDir::with_prefix_in("cargo-cuda-", std::path::absolute(&temporary)?)?;
            write(&folder.path().join(COMMAND), &command)?;
            write(&folder.path().join(ENDING), &Ending::NotStarted)?;
            let leash = File::create(folder.path().join(LEASH))?;
            leash.lock()?;
            Ok(Self { folder, leash })
        };
        open().at("write to", &temporary)
    }

    pub(super) fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub(super) fn ask_to_stop(&self) {
        let _ = self.leash.unlock();
    }

    /// What the witness saw, once the tool has ended. If the witness outlived the tool, it first ends the program.
    pub(super) fn close(self) -> Ending {
        let seen = read(&self.folder().join(ENDING)).unwrap_or(Ending::Lost);
        self.ask_to_stop();
        let _ = File::open(self.folder().join(ALIVE)).and_then(|alive| alive.lock());
        seen
    }
}

/// The witness's side.
pub fn run(folder: &Path) -> Result<Exit> {
    let command: Vec<OsString> = read(&folder.join(COMMAND)).at("read", folder)?;
    let leash = File::open(folder.join(LEASH)).at("read", folder)?;
    let _alive = File::create(folder.join(ALIVE)).and_then(|file| file.lock().map(|()| file)).at("write to", folder)?;
    let Some((program, args)) = command.split_first() else { return Err(Failure::bad_input("no program")) };

    // This also installs handlers, so that the program does not inherit the tool's deafness to signals.
    let must_stop = || process::interrupted() || leash.try_lock_shared().is_ok();
    let mut ending = Ending::Interrupted;
    if !must_stop() {
        tree::adopt_orphans();

        let mut child = Command::new(program).args(args).spawn().at("run", program.as_ref())?;
        write(&folder.join(ENDING), &Ending::Lost).at("write to", folder)?;
        let mut deadline = None;
        while deadline.is_none_or(|deadline| Instant::now() < deadline) {
            if deadline.is_none() && must_stop() {
                deadline = Some(Instant::now() + if process::interrupted() { WIND_DOWN } else { Duration::ZERO });
            }
            // A process that the program left behind may be the one that uses the GPU.
            if let Some(status) = child.try_wait().at("wait for", program.as_ref())?
                && tree::reap_orphans()
            {
                ending = status.into();
                break;
            }
            std::thread::sleep(POLL);
        }
        tree::kill_descendants(std::process::id());
        let _ = child.kill();
    }
    write(&folder.join(ENDING), &ending).at("write to", folder)?;
    // The tool notes a failure in its log, for whoever reads that later.
    Ok(if ending == Ending::Exited(0) { Exit::Clean } else { Exit::ProgramFailed })
}

fn write(path: &Path, value: &impl Serialize) -> io::Result<()> {
    fs::write(path, serde_json::to_vec(value)?)
}

fn read<T: DeserializeOwned>(path: &Path) -> io::Result<T> {
    Ok(serde_json::from_slice(&fs::read(path)?)?)
}
