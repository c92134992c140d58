//! Holding a call back until Cargo's job limit has room for it.
//!
//! A build script owns one job token. One of its calls at a time may use that; each other takes a token from the
//! jobserver, unless its caller has done so. A pool of lock files keeps the script's calls under the limit even where
//! the jobserver cannot be reached.

use std::fs::{File, TryLockError};
use std::path::Path;
use std::sync::mpsc::channel;
use std::time::Duration;

use cuda_build_toolkit::{Env, files};
use jobserver::{Acquired, Client};

use super::call::Call;
use super::caller::Caller;
use crate::failure::{At, Result};
use crate::launcher::record;
use crate::process::parallel;

/// A lock and a token cannot be waited for together, so the locks are tried this often.
const POLL: Duration = Duration::from_millis(15);

pub struct Jobs(Option<Client>);

/// Leave to run, until it is dropped.
pub struct Slot {
    /// How many programs the call may run at once. Each but the first needs a token of the jobserver, if there is one.
    pub limit: usize,
    pub jobserver: Option<Client>,
    _locks: Vec<File>,
    _token: Option<Acquired>,
}

impl Jobs {
    pub fn inherit() -> Self {
        // SAFETY: this process has opened no file yet, so the descriptors are inherited, and they are checked to be pipes.
        Self(unsafe { Client::from_env_ext(true) }.client.ok())
    }

    pub fn admit(self, env: &Env, caller: &Caller, call: &Call) -> Result<Slot> {
        let (cargos, cap) = (env.jobs("NUM_JOBS")?, env.jobs("CUDA_BUILD_JOBS")?);
        let mut slot = Slot { limit: 1, jobserver: self.0, _locks: Vec::new(), _token: None };
        let (Some((_, out_dir)), Some(cargos)) = (&caller.script, cargos) else {
            // Outside Cargo the caller decides, as it does with nvcc.
            let threads = call.value("--threads").map_or(1, |text| text.parse().unwrap_or(1));
            slot.limit = if threads == 0 { parallel::cores() } else { threads }.min(cap.unwrap_or(usize::MAX));
            return Ok(slot);
        };
        let (folder, jobs) = (record::folder(out_dir).join("jobs"), cargos.min(cap.unwrap_or(usize::MAX)));
        files::create_dir(&folder)?;
        // The jobserver knows nothing of a lower cap, so under one each call runs one program at a time.
        slot.limit = if slot.jobserver.is_some() && jobs == cargos { jobs } else { 1 };

        while slot._locks.is_empty() {
            let mut tries = (0..jobs).map(|number| try_lock(&folder.join(number.to_string())));
            match tries.find_map(Result::transpose).transpose()? {
                Some(lock) => slot._locks.push(lock),
                None => std::thread::sleep(POLL),
            }
        }
        // Make and `cc` take a token before they start a call. Waiting for a second would halve the parallelism.
        let has_token = call.is_from_cc() || env.os("MAKELEVEL").is_some();
        let Some(jobserver) = slot.jobserver.clone().filter(|_| !has_token) else { return Ok(slot) };
        let (own, (sender, tokens)) = (folder.join("own"), channel());
        if let Some(lock) = try_lock(&own)? {
            slot._locks.push(lock);
            return Ok(slot);
        }
        let helper = jobserver.into_helper_thread(move |token| drop(sender.send(token))).at("wait for", &own)?;
        helper.request_token();
        loop {
            if let Ok(Ok(token)) = tokens.recv_timeout(POLL) {
                slot._token = Some(token);
                return Ok(slot);
            }
            if let Some(lock) = try_lock(&own)? {
                slot._locks.push(lock);
                return Ok(slot);
            }
        }
    }
}

/// `None` if another call has it. Like Cargo, this goes on without a lock on a file system that has none.
fn try_lock(path: &Path) -> Result<Option<File>> {
    let file = File::options().append(true).create(true).open(path).at("write", path)?;
    Ok((!matches!(file.try_lock(), Err(TryLockError::WouldBlock))).then_some(file))
}
