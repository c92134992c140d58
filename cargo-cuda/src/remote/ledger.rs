//! What the remote store has done for each recent build, and for all. Each request is a process, so this is a file.

use std::collections::BTreeMap;
use std::fmt;
use std::io::{Read, Seek, Write};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use cuda_build_engine::Store;
use cuda_build_toolkit::{Env, Managed, files};
use serde::{Deserialize, Serialize};

use crate::ui;

/// A verb gives its build a name in this.
pub(super) const BUILD_VARIABLE: &str = "CARGO_CUDA_BUILD";
const MOST_BUILDS: usize = 64;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    pub hits: u64,
    pub misses: u64,
    pub fetched_bytes: u64,
    pub sent_bytes: u64,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Build {
    pub counts: Counts,
    /// The most time that the store cost requests which ran one after another.
    pub lost: Duration,
    pub is_down: bool,
    /// Whether it takes no more entries.
    pub is_full: bool,
    pub warning: Option<String>,
    last: Option<SystemTime>,
}

#[derive(Default, Serialize, Deserialize)]
struct Content {
    builds: BTreeMap<String, Build>,
    /// Those that were dropped.
    earlier: Counts,
}

pub struct Ledger {
    /// The first that can be written counts.
    paths: Vec<PathBuf>,
    build: String,
}

impl Counts {
    pub(super) fn add_entry(&mut self, is_result: bool, bytes: u64) {
        (self.hits, self.fetched_bytes) = (self.hits + u64::from(is_result), self.fetched_bytes + bytes);
    }

    pub(super) fn take_back_hit(&mut self) {
        (self.hits, self.misses) = (self.hits.saturating_sub(1), self.misses + 1);
    }

    fn plus(self, other: Self) -> Self {
        Self {
            hits: self.hits + other.hits,
            misses: self.misses + other.misses,
            fetched_bytes: self.fetched_bytes + other.fetched_bytes,
            sent_bytes: self.sent_bytes + other.sent_bytes,
        }
    }
}

impl Build {
    /// Notes what a request lost that started in the state `before`. Requests side by side lose the same time.
    pub fn lose(&mut self, before: &Self, lost: Duration) {
        self.lost = self.lost.max(before.lost + lost);
    }
}

impl fmt::Display for Counts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (fetched, sent) = (ui::bytes(self.fetched_bytes), ui::bytes(self.sent_bytes));
        let (hits, misses) =
            (if self.hits == 1 { "hit" } else { "hits" }, if self.misses == 1 { "miss" } else { "misses" });
        write!(f, "{} {hits}, {} {misses}, {fetched} fetched, {sent} sent", self.hits, self.misses)
    }
}

/// The outermost Cargo above this process, or else its parent, by its number and its time of birth.
fn running_build() -> Option<String> {
    let process = |id: &str| {
        let text = std::fs::read_to_string(format!("/proc/{id}/stat")).ok()?;
        let (name, rest) = text.rsplit_once(") ")?;
        let fields = Vec::from_iter(rest.split(' '));
        Some((name.ends_with("(cargo"), format!("{id}-{}", fields.get(19)?), (*fields.get(1)?).to_owned()))
    };
    let above = Vec::from_iter(std::iter::successors(process("self"), |(_, _, parent)| process(parent)).skip(1));
    above.iter().rfind(|(is_cargo, ..)| *is_cargo).or(above.first()).map(|(_, name, _)| name.clone())
}

impl Ledger {
    /// For the named build, or the one that this process serves.
    pub fn new(env: &Env, build: Option<String>) -> Self {
        let cache = Store::from_env(env).ok().and_then(|store| Some(store.folder()?.to_owned()));
        let folders =
            cache.into_iter().chain(Managed::from_env(env).and_then(|it| Some(it.folder().parent()?.to_owned())));
        let named = || Some(env.unwatched(BUILD_VARIABLE)?.to_string_lossy().into_owned());
        let build = build.or_else(named).or_else(running_build).unwrap_or(std::process::id().to_string());
        Self { paths: folders.map(|folder| folder.join("cuda-build-remote.json")).collect(), build }
    }

    pub(super) fn update<T>(&self, change: impl FnOnce(&mut Build) -> T) -> T {
        let open = |path: &PathBuf| {
            files::create_dir(path.parent()?).ok()?;
            std::fs::File::options().read(true).write(true).create(true).truncate(false).open(path).ok()
        };
        let (mut file, mut text) = (self.paths.iter().find_map(open), String::new());
        _ = file.as_mut().map(|file| (file.lock(), file.read_to_string(&mut text)));
        let mut content: Content = serde_json::from_str(&text).unwrap_or_default();
        let build = content.builds.entry(self.build.clone()).or_default();
        build.last = Some(SystemTime::now());
        let result = change(build);
        let oldest = content.builds.iter().min_by_key(|(_, build)| build.last).map(|(name, _)| name.clone());
        if let Some(old) =
            oldest.filter(|_| content.builds.len() > MOST_BUILDS).and_then(|name| content.builds.remove(&name))
        {
            content.earlier = content.earlier.plus(old.counts);
        }
        let text = serde_json::to_vec(&content).unwrap_or_default();
        _ = file.map(|mut file| (file.rewind(), file.write_all(&text), file.set_len(text.len() as u64)));
        result
    }

    /// Of all builds since the cache was cleared, if any used a store.
    pub fn total(&self) -> Option<Counts> {
        let content: Content = serde_json::from_slice(&std::fs::read(self.paths.first()?).ok()?).ok()?;
        Some(content.builds.values().fold(content.earlier, |sum, build| sum.plus(build.counts)))
    }

    pub fn clear(&self) {
        _ = self.paths.first().map(std::fs::remove_file);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn time_lost_side_by_side_counts_once_and_in_turn_adds_up() {
        let mut build = Build::default();
        for expected in [900, 1800] {
            let before = build.clone();
            [700, 900, 0, 800].into_iter().for_each(|lost| build.lose(&before, Duration::from_millis(lost)));
            assert_eq!(build.lost, Duration::from_millis(expected));
        }
    }
}
