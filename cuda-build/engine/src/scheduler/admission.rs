//! Whether there is room for one more program: a job token, and its memory.
//!
//! A build script owns one of Cargo's tokens, and takes the others from the jobserver. Behind the launcher each of its
//! calls is a process, so what they share is kept in locked files. A lock ends with its process, however that ends.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use cuda_build_toolkit::{Env, Result, files};
use jobserver::{Acquired, Client, HelperThread};

/// What a step reserves to have nothing large beside it.
pub(super) const ALL_MEMORY: u64 = 1 << 60;

/// How many programs may run at once.
pub struct Limits {
    /// At most this many, with those of the other processes that have the same `folder`.
    pub jobs: usize,
    /// With one, each program needs a token.
    pub jobserver: Option<Client>,
    /// Whether the caller took a token for this process, as make does. If not, it shares the script's own.
    pub has_token: bool,
    /// Where the processes of one script meet.
    pub folder: Option<PathBuf>,
}

impl Limits {
    /// For a process that stands alone.
    pub fn jobs(jobs: usize) -> Self {
        Self { jobs, jobserver: None, has_token: true, folder: None }
    }

    /// For a process of a build script: Cargo's limit, or `CUDA_BUILD_JOBS` if that is lower.
    pub fn of_script(env: &Env, jobserver: Option<Client>, folder: PathBuf) -> Result<Self> {
        let jobs = env.jobs("NUM_JOBS")?.unwrap_or(1).min(env.jobs("CUDA_BUILD_JOBS")?.unwrap_or(usize::MAX));
        Ok(Self { jobs, jobserver, has_token: false, folder: Some(folder) })
    }
}

/// Leave to run one program.
#[derive(Default)]
struct Token {
    _slot: Option<File>,
    _of_script: Option<File>,
    acquired: Option<Acquired>,
}

pub(super) struct Admission {
    limits: Limits,
    free_memory: fn() -> Option<u64>,
    /// Waits for the jobserver.
    pub(super) helper: Option<HelperThread>,
    /// Any that is not the jobserver's comes first.
    tokens: Vec<Token>,
    arrived: Vec<Acquired>,
    requested: usize,
    /// What the running steps are expected to take, and the memory that was free when none of the script's ran.
    reserved: u64,
    budget: u64,
    /// Has those two for the other processes.
    notice: Option<File>,
    name: String,
}

impl Admission {
    /// `receive` must pass each token of the jobserver on to [`Self::receive`].
    pub(super) fn new(
        limits: Limits,
        free_memory: fn() -> Option<u64>,
        receive: impl Fn(Acquired) + Send + 'static,
    ) -> Self {
        // After an error the request stays counted, so that it is not made again and again.
        let on_token = move |token: std::io::Result<Acquired>| _ = token.map(&receive);
        let helper = limits.jobserver.clone().and_then(|client| client.into_helper_thread(on_token).ok());
        let (tokens, arrived, requested, reserved, budget, notice) = Default::default();
        let name = format!("memory-{}-{}", std::process::id(), UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos());
        Self { limits, free_memory, helper, tokens, arrived, requested, reserved, budget, notice, name }
    }

    pub(super) fn receive(&mut self, token: Acquired) {
        self.requested -= 1;
        self.arrived.push(token);
    }

    pub(super) fn tokens(&self) -> usize {
        self.tokens.len()
    }

    /// Takes or asks for tokens until it has `wanted`, and gives back any more.
    pub(super) fn hold(&mut self, wanted: usize) {
        while self.tokens.len() < wanted {
            let Some(_slot) = (0..self.limits.jobs).find_map(|number| self.try_lock(&format!("job-{number}"))) else {
                break;
            };
            let has_first = self.tokens.first().is_some_and(|first| first.acquired.is_none());
            let first = match (&self.helper, has_first, self.limits.has_token) {
                (None, ..) | (_, false, true) => Some(None),
                (_, false, false) => self.try_lock("script"),
                (_, true, _) => None,
            };
            if let Some(_of_script) = first {
                self.tokens.insert(0, Token { _slot, _of_script, acquired: None });
            } else if let Some(acquired) = self.arrived.pop() {
                self.tokens.push(Token { _slot, acquired: Some(acquired), ..Token::default() });
            } else {
                let missing = (wanted - self.tokens.len()).saturating_sub(self.requested);
                (0..missing).for_each(|_| self.helper.iter().for_each(HelperThread::request_token));
                self.requested += missing;
                break;
            }
        }
        self.tokens.truncate(wanted);
        self.arrived.clear();
    }

    /// Sets `bytes` aside, if they fit or nothing else of the script has any.
    pub(super) fn reserve(&mut self, bytes: u64) -> bool {
        if bytes == 0 {
            return true;
        }
        let Some(_turn) = self.try_lock("turn") else { return false };
        let (mut reserved, mut budget) = (self.reserved, self.budget);
        for (theirs, their_budget) in self.notices().into_iter().filter(|&(bytes, _)| bytes > 0) {
            (reserved, budget) = (reserved.saturating_add(theirs), their_budget);
        }
        // A step takes its memory bit by bit, so what is free now counts only other builds for sure.
        let free = (self.free_memory)().unwrap_or(ALL_MEMORY - 1);
        let fits = reserved == 0 || (bytes <= free && reserved + bytes <= budget);
        if fits {
            (self.reserved, self.budget) = (self.reserved + bytes, if reserved == 0 { free } else { budget });
            self.publish();
        }
        fits
    }

    pub(super) fn release(&mut self, bytes: u64) {
        if bytes > 0 {
            self.reserved -= bytes;
            self.publish();
        }
    }

    /// The notices of the other processes that live.
    fn notices(&self) -> Vec<(u64, u64)> {
        let paths = self.limits.folder.iter().flat_map(|folder| files::children(folder));
        let read = |path: PathBuf| {
            let name = path.file_name()?.to_str().filter(|name| name.starts_with("memory-") && *name != self.name)?;
            if self.try_lock(name).is_some() {
                return fs::remove_file(path).ok().and(None);
            }
            let (bytes, budget) =
                fs::read(path).ok()?.split_first_chunk().map(|(bytes, rest)| (*bytes, rest.to_vec()))?;
            Some((u64::from_le_bytes(bytes), u64::from_le_bytes(budget.try_into().ok()?)))
        };
        paths.filter_map(read).collect()
    }

    fn publish(&mut self) {
        self.notice = self.notice.take().or_else(|| self.try_lock(&self.name)?);
        if let Some(file) = &mut self.notice {
            let numbers = [self.reserved.to_le_bytes(), self.budget.to_le_bytes()].concat();
            let _ = std::io::Seek::rewind(file).and_then(|()| file.write_all(&numbers));
        }
    }

    /// `None` if somebody has it. Like Cargo, this goes on without a lock where there can be none.
    fn try_lock(&self, name: &str) -> Option<Option<File>> {
        let open = |folder: &Path| {
            fs::create_dir_all(folder)?;
            File::options().write(true).create(true).truncate(false).open(folder.join(name))
        };
        let file = self.limits.folder.as_deref().and_then(|folder| open(folder).ok());
        (!file.as_ref().is_some_and(is_locked)).then_some(file)
    }
}

/// Takes the lock if it is free.
#[cfg(unix)]
fn is_locked(file: &File) -> bool {
    // SAFETY: `flock` takes no pointers, and the descriptor is open.
    let failed = unsafe { libc::flock(std::os::fd::AsRawFd::as_raw_fd(file), libc::LOCK_EX | libc::LOCK_NB) } != 0;
    failed && std::io::Error::last_os_error().kind() == std::io::ErrorKind::WouldBlock
}

#[cfg(not(unix))]
fn is_locked(_: &File) -> bool {
    false
}
