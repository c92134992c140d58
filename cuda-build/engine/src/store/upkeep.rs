//! Measuring, trimming and clearing the cache.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;
use std::time::{Duration, SystemTime};

use cuda_build_toolkit::{Error, Result, files};

use super::{Kind, Store};

/// A half-written entry this old belongs to a build that was killed.
const ABANDONED: Duration = Duration::from_secs(600);

/// How many entries one trim looks at, at least.
const LOOKED_AT: usize = 1500;
const LOOKED_AT_PER_WRITE: usize = 20;

/// A number of entries and their size.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    /// How many entries.
    pub entries: u64,
    /// Their total size.
    pub bytes: u64,
}

impl Usage {
    fn add(&mut self, item: &Item) {
        self.entries += 1;
        self.bytes += item.bytes;
    }
}

/// What the cache holds.
#[derive(Clone, Debug, Default)]
pub struct Stats {
    /// All of it.
    pub total: Usage,
    /// By kind of entry.
    pub kinds: BTreeMap<Kind, Usage>,
}

struct Item {
    path: PathBuf,
    /// `None` while it is being written.
    kind: Option<Kind>,
    bytes: u64,
    used: SystemTime,
}

impl Item {
    /// Only a plain file with one of our names is ours.
    fn at(path: PathBuf) -> Option<Self> {
        let (key, extension) = path.file_name()?.to_str()?.split_once('.')?;
        key.parse::<cuda_build_toolkit::digest::Digest>().ok()?;
        let kind = if extension.ends_with(".partial") { None } else { Some(extension.parse().ok()?) };
        let data = fs::symlink_metadata(&path).ok().filter(fs::Metadata::is_file)?;
        Some(Self { kind, bytes: data.len(), used: data.modified().ok()?, path })
    }
}

impl Store {
    fn shards(&self) -> impl Iterator<Item = PathBuf> {
        let ours = |path: &PathBuf| path.file_name().is_some_and(|name| name.len() == 2) && !path.is_symlink();
        self.root.as_deref().map(files::children).unwrap_or_default().into_iter().filter(ours)
    }

    fn items(&self) -> Vec<Item> {
        self.shards().fold(Vec::new(), |mut items, shard| {
            items.append(&mut items_in(&shard));
            items
        })
    }

    /// Counts what is stored.
    // Inlined, so that it is compiled into cargo-cuda and not before every user's first build.
    #[inline]
    pub fn stats(&self) -> Stats {
        let mut stats = Stats::default();
        for item in self.items() {
            if let Some(kind) = item.kind {
                stats.total.add(&item);
                stats.kinds.entry(kind).or_default().add(&item);
            }
        }
        stats
    }

    /// Deletes every entry, and nothing else. Returns what was deleted.
    pub fn clear(&self) -> Result<Usage> {
        let mut removed = Usage::default();
        for item in self.items() {
            match fs::remove_file(&item.path) {
                Ok(()) => removed.add(&item),
                Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => {}
                Err(cause) => return Err(Error::io("remove", &item.path, &cause)),
            }
        }
        // This fails for a folder that still holds something, as it should.
        self.shards().chain(self.root.clone()).for_each(|folder| drop(fs::remove_dir(folder)));
        Ok(removed)
    }

    /// If anything was written since the last time, evicts the least recently used entries until the cache fits.
    ///
    /// Keys spread evenly over the folders. So of a large cache only some folders are looked at, from a random one
    /// on, and held to their share of the limit. The more was written, the more are looked at.
    pub(crate) fn trim(&self) {
        let writes = self.writes.swap(0, Ordering::Relaxed);
        if writes == 0 {
            return;
        }
        let shards: Vec<PathBuf> = self.shards().collect();
        let first = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().subsec_micros() as usize;
        let (mut items, mut seen, mut total) = (Vec::new(), 0, 0);
        while seen < shards.len() && items.len() < LOOKED_AT + LOOKED_AT_PER_WRITE * writes {
            for item in items_in(&shards[(first + seen) % shards.len()]) {
                if item.kind.is_some() {
                    total += item.bytes;
                    items.push(item);
                } else if item.used.elapsed().is_ok_and(|age| age > ABANDONED) {
                    let _ = fs::remove_file(&item.path);
                }
            }
            seen += 1;
        }
        let share = (u128::from(self.limit) * seen as u128 / shards.len().max(1) as u128) as u64;
        if total > share {
            items.sort_by_key(|item| std::cmp::Reverse(item.used));
        }
        while let Some(oldest) = items.pop().filter(|_| total > share) {
            let _ = fs::remove_file(&oldest.path);
            total -= oldest.bytes;
        }
    }
}

fn items_in(shard: &Path) -> Vec<Item> {
    let mut items = Vec::new();
    for entry in fs::read_dir(shard).into_iter().flatten().flatten() {
        items.extend(Item::at(entry.path()));
    }
    items
}
