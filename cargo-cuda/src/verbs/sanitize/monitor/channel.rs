//! The folder through which `cargo cuda sanitize` and its wrapper process talk.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tempfile::TempDir;

use crate::failure::{At, Result};
use crate::process::termination::Termination;

/// The program and its arguments.
pub(super) const COMMAND: &str = "command";
/// How the program ended.
pub(super) const RESULT: &str = "result";
/// Locked by us for as long as the program may run. The system releases the lock even if we are killed.
pub(super) const RUN_LOCK: &str = "run.lock";
/// Locked by the wrapper until it exits.
pub(super) const WRAPPER_LOCK: &str = "wrapper.lock";

/// Our side of one run.
pub(super) struct Channel {
    folder: TempDir,
    run_lock: File,
}

impl Channel {
    pub(super) fn open(command: &[OsString]) -> Result<Self> {
        let temporary = std::env::temp_dir();
        let open = || {
            let folder = TempDir::with_prefix_in("cargo-cuda-", std::path::absolute(&temporary)?)?;
            write(&folder.path().join(COMMAND), &command)?;
            write(&folder.path().join(RESULT), &Termination::NotStarted)?;
            let run_lock = File::create(folder.path().join(RUN_LOCK))?;
            run_lock.lock()?;
            Ok(Self { folder, run_lock })
        };
        open().at("write to", &temporary)
    }

    pub(super) fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub(super) fn request_stop(&self) {
        let _ = self.run_lock.unlock();
    }

    /// What the wrapper had recorded when the sanitizer exited. A wrapper that is still running is stopped.
    pub(super) fn close(self) -> Termination {
        let recorded = read(&self.folder().join(RESULT)).unwrap_or(Termination::Lost);
        self.request_stop();
        let _ = File::open(self.folder().join(WRAPPER_LOCK)).and_then(|file| file.lock());
        recorded
    }
}

pub(super) fn write(path: &Path, value: &impl Serialize) -> io::Result<()> {
    fs::write(path, serde_json::to_vec(value)?)
}

pub(super) fn read<T: DeserializeOwned>(path: &Path) -> io::Result<T> {
    Ok(serde_json::from_slice(&fs::read(path)?)?)
}
