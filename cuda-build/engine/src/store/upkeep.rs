//! Measuring, trimming and clearing the cache.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::sync::atomic::Ordering;
use std::time::{Duration, SystemTime};

use super::{Kind, Store};
use cuda_build_toolkit::files;
use cuda_build_toolkit::{Error, Result, order};

/// A half-written entry this old belongs to a build that was killed.
const ABANDONED: Duration = Duration::from_secs(600);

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
        self.shards().flat_map(|shard| files::children(&shard)).filter_map(Item::at).collect()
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

    /// If anything was written since the last time, evicts the least recently used entries until the cache fits its limit.
    pub(crate) fn trim(&self) {
        if !self.has_grown.swap(false, Ordering::Relaxed) {
            return;
        }
        let (mut items, partial): (Vec<_>, Vec<_>) = self.items().into_iter().partition(|item| item.kind.is_some());
        for item in partial.iter().filter(|item| item.used.elapsed().is_ok_and(|age| age > ABANDONED)) {
            let _ = fs::remove_file(&item.path);
        }
        let mut total: u64 = items.iter().map(|item| item.bytes).sum();
        order::sort_by(&mut items, &|one, other| other.used.cmp(&one.used));
        while let Some(oldest) = items.pop().filter(|_| total > self.limit) {
            let _ = fs::remove_file(&oldest.path);
            total -= oldest.bytes;
        }
    }
}
