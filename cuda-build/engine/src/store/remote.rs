//! The cache's second level. Only `cargo cuda` can reach it, and is run for each request.

use std::collections::{HashSet, VecDeque};
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread::JoinHandle;

use cuda_build_toolkit::digest::Digest;
use cuda_build_toolkit::sync::lock;
use cuda_build_toolkit::{Env, Error, Result, process};

use super::entry::text;

/// Says where the store is.
pub const VARIABLE: &str = "CUDA_BUILD_REMOTE";
/// The verbs name their own program in it.
pub const PROGRAM_VARIABLE: &str = "CARGO_CUDA_PROGRAM";
/// That program's hidden verb, which takes an [`Operation`] and an entry's name.
pub const VERB: &str = "__remote";
/// Its exit code for an entry that is not there. After any other but 0, nothing more is asked.
/// Its standard error may have a warning.
pub const ABSENT: u8 = 1;
const MOST_UPLOADS: usize = 8;

keywords! {
    /// What is asked of the store.
    pub enum Operation {
        /// Print a result.
        Get = "get",
        /// Print the list that leads to a call's results.
        GetList = "get-list",
        /// The same, to add to it. That is neither a hit nor a miss.
        Peek = "peek",
        /// Store the standard input.
        Put = "put",
        /// The same, unless the entry is there.
        Offer = "offer",
        /// Note that the entry which was printed is damaged.
        Damaged = "damaged",
    }
}

#[derive(Debug)]
pub(super) struct Remote {
    env: Env,
    pub(super) writes: bool,
    /// The entries that this process need not ask for again, and those that it need not send.
    absent: Mutex<HashSet<Digest>>,
    present: Mutex<HashSet<Digest>>,
    is_down: AtomicBool,
    pub(super) warning: OnceLock<String>,
    /// The uploads that no step waits for.
    under_way: Mutex<VecDeque<JoinHandle<()>>>,
}

impl Remote {
    pub(super) fn from_env(env: &Env) -> Result<Option<Self>> {
        let mode = env.unwatched("CUDA_BUILD_REMOTE_MODE").map(|it| it.to_string_lossy().trim().to_lowercase());
        let writes = match mode.as_deref() {
            None | Some("read") => false,
            Some("write") => true,
            Some(other) => {
                return Err(Error::setting(format!("CUDA_BUILD_REMOTE_MODE={other} is not known"))
                    .help("give `read` or `write`"));
            }
        };
        let (absent, present, is_down, warning, under_way) = Default::default();
        Ok(env.unwatched(VARIABLE).map(|_| Self {
            env: env.all().clone().into_iter().collect(),
            writes,
            absent,
            present,
            is_down,
            warning,
            under_way,
        }))
    }

    pub(super) fn get(&self, operation: Operation, name: Digest) -> Option<Vec<u8>> {
        let is_known = operation != Operation::Peek && lock(&self.absent).contains(&name);
        let entry = (!is_known).then(|| self.run(operation, name, &[])).flatten();
        lock(if entry.is_some() { &self.present } else { &self.absent }).insert(name);
        entry
    }

    pub(super) fn lacks(&self, name: Digest) -> bool {
        self.writes && !self.is_down.load(Ordering::Relaxed) && !lock(&self.present).contains(&name)
    }

    /// Starts an upload.
    pub(super) fn send(self: &Arc<Self>, operation: Operation, name: Digest, entry: Vec<u8>) {
        lock(&self.present).insert(name);
        self.wait_for_uploads(MOST_UPLOADS - 1);
        let remote = Arc::clone(self);
        let upload = std::thread::Builder::new().spawn(move || drop(remote.run(operation, name, &entry)));
        lock(&self.under_way).extend(upload);
    }

    pub(super) fn wait_for_uploads(&self, left: usize) {
        // Under the lock, so that no other thread takes an upload for ended.
        let mut under_way = lock(&self.under_way);
        under_way.retain(|upload| !upload.is_finished());
        let ended = under_way.len().saturating_sub(left);
        under_way.drain(..ended).for_each(|upload| drop(upload.join()));
    }

    pub(super) fn reject(&self, name: Digest) {
        lock(&self.present).remove(&name);
        self.run(Operation::Damaged, name, &[]);
    }

    fn run(&self, operation: Operation, name: Digest, input: &[u8]) -> Option<Vec<u8>> {
        (!self.is_down.load(Ordering::Relaxed)).then_some(())?;
        let program = self.env.unwatched(PROGRAM_VARIABLE).map(PathBuf::from).filter(|path| path.exists());
        let mut command = Command::new(program.or_else(|| process::find("cargo-cuda".as_ref())).unwrap_or_default());
        command.args([VERB.to_owned(), operation.to_string(), name.to_string()]).env_clear().envs(self.env.all());
        let ran = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().and_then(
            |mut child| {
                // It may end before it has read all.
                let _ = child.stdin.take().map(|mut stdin| stdin.write_all(input));
                child.wait_with_output()
            },
        );
        let (code, said, printed) = match ran {
            Ok(output) => (output.status.code(), text(&output.stderr), output.stdout),
            Err(_) => (
                None,
                format!("going on without {VARIABLE}, which needs `cargo cuda`; install that, or unset it"),
                Vec::new(),
            ),
        };
        said.lines().next().map(|line| self.warning.set(line.to_owned()));
        self.is_down.fetch_or(code != Some(0) && code != Some(ABSENT.into()), Ordering::Relaxed);
        (code == Some(0)).then_some(printed)
    }
}
