//! The content-addressed cache that all profiles, target folders and crates share.
//!
//! It is only ever an aid: an entry that is damaged is a miss, and one that cannot be written is dropped.

pub(crate) mod entry;
pub mod remote;
mod upkeep;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use remote::{Operation, Remote};
pub use upkeep::{Stats, Usage};

use cuda_build_toolkit::Env;
use cuda_build_toolkit::digest::{Digest, Key};
use cuda_build_toolkit::{Error, Result, files};

/// Everything is kept below this folder, so the cache may be pointed at a folder that holds other things.
const FORMAT: &str = "cuda-build-v1";
/// Part of every entry's name. Raising it retires the entries from before a fault that stored wrong results, and
/// leaves them to be evicted like any others.
const EPOCH: &str = "6";
const DEFAULT_LIMIT: u64 = 5 << 30;

keywords! {
    /// What an entry holds. It is also the extension of the entry's file.
    pub enum Kind {
        /// What a toolkit or host compiler said of itself, or the hash of one of its programs.
        Probe = "probe",
        /// What a compilation read or looked for.
        Inputs = "inputs",
        /// A finished object, PTX file, fatbin or device link.
        Output = "output",
        /// The parts of such an output, from which it can be made for other paths.
        Portable = "portable",
        /// The result of cudafe++.
        Cudafe = "cudafe",
        /// The result of cicc.
        Cicc = "cicc",
        /// The result of ptxas.
        Ptxas = "ptxas",
        /// The result of fatbinary.
        Fatbinary = "fatbinary",
        /// The object that the host compiler made of the other steps' results.
        Host = "host-compiler",
        /// The result of any other program.
        Step = "step",
        /// The time and memory that a source's steps took.
        History = "history",
    }
}

/// A handle on the cache, which may be switched off.
#[derive(Debug)]
pub struct Store {
    root: Option<PathBuf>,
    limit: u64,
    /// Since the last trim.
    writes: AtomicUsize,
    /// Why the first write that failed did so.
    trouble: OnceLock<String>,
    remote: Option<Arc<Remote>>,
}

impl Store {
    /// Reads `CUDA_BUILD_CACHE`, `CUDA_BUILD_CACHE_SIZE` and the variables of the [`remote`] store.
    pub fn from_env(env: &Env) -> Result<Self> {
        let folder = match env.unwatched("CUDA_BUILD_CACHE") {
            Some(value) if value.eq_ignore_ascii_case("off") => None,
            Some(value) if Path::new(value).is_absolute() => Some(PathBuf::from(value)),
            Some(value) => {
                return Err(Error::setting(format!("CUDA_BUILD_CACHE={} is a relative path", value.to_string_lossy()))
                    .note("each build script runs in its own package, and would get a cache of its own")
                    .help("give an absolute path, or `off`"));
            }
            None => env.cache_home().map(|home| home.join("cuda-build")),
        };
        let limit =
            env.unwatched("CUDA_BUILD_CACHE_SIZE").map(|text| parse_size(&text.to_string_lossy())).transpose()?;
        Ok(Self {
            root: folder.map(|folder| folder.join(FORMAT)),
            limit: limit.unwrap_or(DEFAULT_LIMIT),
            writes: AtomicUsize::new(0),
            trouble: OnceLock::new(),
            remote: Remote::from_env(env)?.map(Arc::new),
        })
    }

    /// The folder that `CUDA_BUILD_CACHE` names, or the default; `None` when off.
    pub fn folder(&self) -> Option<&Path> {
        self.root.as_deref()?.parent()
    }

    /// The size that eviction keeps the cache under, in bytes.
    pub fn limit(&self) -> u64 {
        self.limit
    }

    /// The warning to give if an entry could not be written, or the remote store has failed.
    pub fn trouble(&self) -> Option<String> {
        if let Some(remote) = self.remote.as_ref().and_then(|it| it.warning.get()) {
            return Some(remote.clone());
        }
        let (folder, cause) = (self.folder()?.display(), self.trouble.get()?);
        Some(format!("going on without the cache in {folder}: {cause}; set CUDA_BUILD_CACHE to move it or turn it off"))
    }

    fn path(&self, kind: Kind, key: Digest) -> Option<PathBuf> {
        let name = name(key).to_string();
        Some(self.root.as_ref()?.join(&name[..2]).join(format!("{name}.{kind}")))
    }

    pub(crate) fn has(&self, kind: Kind, key: Digest) -> bool {
        self.path(kind, key).is_some_and(|path| path.exists())
    }

    pub(crate) fn get(&self, kind: Kind, key: Digest) -> Option<Vec<Vec<u8>>> {
        let file = fs::File::open(self.path(kind, key)?).ok()?;
        let parts = entry::read_file(&file, key)?;
        // Eviction takes the least recently used first. A read-only cache still serves.
        let _ = file.set_modified(SystemTime::now());
        Some(parts)
    }

    pub(crate) fn put(&self, kind: Kind, key: Digest, parts: &[&[u8]]) {
        // An entry above the limit would only drive out all others.
        let fits = parts.iter().map(|part| part.len() as u64).sum::<u64>() <= self.limit;
        let Some(path) = self.path(kind, key).filter(|_| fits) else { return };
        self.writes.fetch_add(1, Ordering::Relaxed);
        if let Err(cause) = files::replace(&path, &mut |file| entry::write(file, key, parts)) {
            self.trouble.get_or_init(|| cause.to_string());
        }
    }

    /// Whether what is fetched now will be at hand later.
    pub(crate) fn can_prefetch(&self) -> bool {
        self.root.is_some() && self.remote.is_some()
    }

    /// Whether builds send what they use to the remote store.
    pub fn shares(&self) -> bool {
        self.remote.as_ref().is_some_and(|remote| remote.writes)
    }

    /// From the remote store alone.
    pub(crate) fn download(&self, operation: Operation, key: Digest) -> Option<Vec<Vec<u8>>> {
        let remote = self.remote.as_ref()?;
        let data = remote.get(operation, name(key))?;
        entry::read(&mut &data[..], data.len() as u64, key).or_else(|| {
            remote.reject(name(key));
            None
        })
    }

    /// From the remote store, and then kept here.
    pub(crate) fn fetch(&self, kind: Kind, key: Digest) -> Option<Vec<Vec<u8>>> {
        let parts = self.download(Operation::Get, key)?;
        self.put(kind, key, &Vec::from_iter(parts.iter().map(Vec::as_slice)));
        Some(parts)
    }

    pub(crate) fn upload(&self, operation: Operation, key: Digest, parts: &[&[u8]]) {
        if let Some(remote) = self.remote.as_ref().filter(|remote| remote.writes) {
            remote.send(operation, name(key), entry::to_bytes(key, parts));
        }
    }

    pub(crate) fn finish_uploads(&self) {
        self.remote.iter().for_each(|remote| remote.wait_for_uploads(0));
    }

    /// Sends an entry that is here, unless the remote store has it.
    pub(crate) fn offer(&self, kind: Kind, key: Digest) {
        let is_wanted = self.remote.as_ref().is_some_and(|remote| remote.lacks(name(key)));
        if let Some(parts) = is_wanted.then(|| self.get(kind, key)).flatten() {
            self.upload(Operation::Offer, key, &Vec::from_iter(parts.iter().map(Vec::as_slice)));
        }
    }
}

fn name(key: Digest) -> Digest {
    Key::new("name").text(EPOCH).digest(key).finish()
}

impl cuda_build_toolkit::Memo for Store {
    fn recall(&self, key: Digest) -> Option<Vec<Vec<u8>>> {
        self.get(Kind::Probe, key)
    }

    fn remember(&self, key: Digest, parts: &[&[u8]]) {
        self.put(Kind::Probe, key, parts);
        self.trim();
    }
}

fn parse_size(text: &str) -> Result<u64> {
    let wrong = || Error::setting(format!("CUDA_BUILD_CACHE_SIZE={text} is not a size")).help("write it as 500M or 5G");
    cuda_build_formats::bytes::parse_size(text).ok_or_else(wrong)
}

#[cfg(test)]
mod tests;
