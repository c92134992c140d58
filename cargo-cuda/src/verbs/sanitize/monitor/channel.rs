//! The folder through which `cargo cuda sanitize` and its wrapper process talk.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tempfile::TempDir;

use crate::failure::{At, Result};
use crate::files;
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
        let folder = files::temp_dir()?;
        write(folder.path(), COMMAND, &command)?;
        write(folder.path(), RESULT, &Termination::NotStarted)?;
        Ok(Self { run_lock: lock(folder.path(), RUN_LOCK)?, folder })
    }

    pub(super) fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub(super) fn request_stop(&self) {
        let _ = self.run_lock.unlock();
    }

    /// What the wrapper had recorded when the sanitizer exited. A wrapper that is still running is stopped.
    pub(super) fn close(self) -> Termination {
        let recorded = read(self.folder(), RESULT).unwrap_or(Termination::Lost);
        self.request_stop();
        let _ = File::open(self.folder().join(WRAPPER_LOCK)).and_then(|file| file.lock());
        recorded
    }
}

/// Holds the lock of this name until the file is dropped.
pub(super) fn lock(folder: &Path, name: &str) -> Result<File> {
    File::create(folder.join(name)).and_then(|file| file.lock().map(|()| file)).at("write to", folder)
}

pub(super) fn write(folder: &Path, name: &str, value: &impl Serialize) -> Result<()> {
    let json = serde_json::to_vec(value).map_err(io::Error::from);
    json.and_then(|json| fs::write(folder.join(name), json)).at("write to", folder)
}

pub(super) fn read<T: DeserializeOwned>(folder: &Path, name: &str) -> Result<T> {
    fs::read(folder.join(name)).and_then(|json| Ok(serde_json::from_slice(&json)?)).at("read", folder)
}
