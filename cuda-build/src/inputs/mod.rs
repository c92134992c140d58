//! What a compilation read, and whether it would read the same again.
//!
//! That takes more than the content of the files it included: a header that has appeared earlier on the
//! search path would now be read in place of one of them. So for each way that an input could have been
//! named in an `#include`, a fingerprint also covers which folders have a file of that name.

pub(crate) mod depfile;
mod scan;
pub(crate) mod watch;

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use cuda_build_toolkit::digest::{Digest, Key};
use cuda_build_toolkit::files::{self, Stamp};
use cuda_build_toolkit::sync::Once;

/// File times may lag the clock by a tick of the kernel's.
const TICK: Duration = Duration::from_millis(20);

/// The files of one build, each read once.
pub(crate) struct Snapshot {
    since: SystemTime,
    out_dir: PathBuf,
    /// The toolkit's and the host compiler's folders of headers.
    system_dirs: Vec<String>,
    files: Once<Option<Arc<File>>>,
    listings: Once<Arc<Vec<String>>>,
    searches: Once<Arc<Search>>,
}

pub(crate) struct File {
    pub(crate) path: PathBuf,
    digest: Digest,
    pub(crate) short_digest: String,
    stamp: Stamp,
    /// The folder where its own `#include "…"` looks first; `None` for a system header.
    own_dir: Option<String>,
    scan: scan::Scan,
}

/// The folders that one compilation searches.
struct Search {
    path: Vec<String>,
    /// The search path, and the folder of each of the project's own inputs.
    dirs: Vec<String>,
    /// For each name in any of `dirs`, which of them have it.
    holders: HashMap<String, Vec<usize>>,
    rivals: Once<Arc<Rivals>>,
}

/// The names that could have led to one input or that it asks about, and the files that have those names.
struct Rivals {
    names: Vec<String>,
    present: Vec<(String, Stamp)>,
    digest: Digest,
}

/// The inputs of one compilation, as they are now.
pub(crate) struct Inputs {
    pub(crate) fingerprint: Digest,
    pub(crate) files: Vec<Arc<File>>,
    rivals: Vec<Arc<Rivals>>,
    search: Arc<Search>,
}

fn text(path: &Path) -> String {
    let text = path.to_string_lossy();
    if cfg!(windows) { text.replace('\\', "/") } else { text.into_owned() }
}

fn below<'a>(path: &'a str, dir: &str) -> Option<&'a str> {
    path.strip_prefix(dir)?.strip_prefix('/')
}

/// The first part of an include's name, as the folder listings have it.
fn first_part(name: &str) -> String {
    name.split('/').next().unwrap_or(name).to_lowercase()
}

impl Snapshot {
    pub(crate) fn new(system_dirs: &[PathBuf], out_dir: PathBuf) -> Self {
        let system_dirs = system_dirs.iter().map(|dir| text(dir)).collect();
        Self {
            since: SystemTime::now(),
            out_dir,
            system_dirs,
            files: Once::default(),
            listings: Once::default(),
            searches: Once::default(),
        }
    }

    /// Returns once any later edit is sure to get a time after this snapshot's start.
    pub(crate) fn wait_for_the_clock(&self) {
        std::thread::sleep(TICK.saturating_sub(self.since.elapsed().unwrap_or_default()));
    }

    /// `name` is the path as a compiler wrote it.
    pub(crate) fn file(&self, name: &str) -> Option<Arc<File>> {
        self.files.get(name, || {
            let path = files::tidy(Path::new(name));
            let (stamp, content) = (Stamp::of(&path)?, std::fs::read(&path).ok()?);
            let is_system = self.system_dirs.iter().any(|dir| below(&text(&path), dir).is_some());
            let own_dir = path.parent().filter(|_| !is_system).map(text);
            let digest = Digest::of(&content);
            Some(Arc::new(File {
                digest,
                short_digest: digest.short(),
                scan: scan::scan(&content),
                stamp,
                own_dir,
                path,
            }))
        })
    }

    /// `None` if one of the files cannot be read.
    pub(crate) fn inputs(&self, names: &[&str], search_dirs: &[PathBuf]) -> Option<Inputs> {
        let files = names.iter().map(|name| self.file(name)).collect::<Option<Vec<_>>>()?;
        let own_dirs: BTreeSet<&String> = files.iter().filter_map(|file| file.own_dir.as_ref()).collect();
        let search = self
            .searches
            .get(&format!("{search_dirs:?}{own_dirs:?}"), || Arc::new(self.search(search_dirs, &own_dirs)));
        let rivals =
            |(name, file): (&&str, &Arc<File>)| search.rivals.get(name, || Arc::new(search.rivals_of(name, file)));
        let rivals: Vec<_> = names.iter().zip(&files).map(rivals).collect();
        let digests: Vec<[u8; 32]> = rivals.iter().map(|rivals| *rivals.digest.bytes()).collect();
        Some(Inputs { fingerprint: Digest::of(digests.as_flattened()), files, rivals, search })
    }

    fn search(&self, search_dirs: &[PathBuf], own_dirs: &BTreeSet<&String>) -> Search {
        let path: Vec<String> =
            search_dirs.iter().map(|dir| text(dir)).chain(self.system_dirs.iter().cloned()).collect();
        let dirs: Vec<String> =
            path.iter().chain(own_dirs.iter().copied()).collect::<BTreeSet<_>>().into_iter().cloned().collect();
        let mut holders: HashMap<String, Vec<usize>> = HashMap::new();
        for (at, dir) in dirs.iter().enumerate() {
            let listing = self.listings.get(dir, || {
                let entries = std::fs::read_dir(dir).into_iter().flatten().flatten();
                let names = entries.map(|entry| entry.file_name().to_string_lossy().to_lowercase());
                Arc::new(names.chain([".", ".."].map(String::from)).collect())
            });
            listing.iter().for_each(|name| holders.entry(name.clone()).or_default().push(at));
        }
        Search { path, dirs, holders, rivals: Once::default() }
    }

    /// A file that changed after this snapshot began. The compiler may have seen either version of it.
    pub(crate) fn changed_meanwhile(&self, inputs: &Inputs) -> Option<PathBuf> {
        let is_late = |path: &Path, stamp: &Stamp| {
            // Some file systems keep whole seconds only, and FAT every other one. The script's own files are finished.
            let is_coarse =
                stamp.changed.duration_since(SystemTime::UNIX_EPOCH).is_ok_and(|time| time.subsec_nanos() == 0);
            stamp.changed + Duration::from_secs(if is_coarse && !path.starts_with(&self.out_dir) { 2 } else { 0 })
                > self.since
        };
        let is_edited = |file: &&Arc<File>| {
            let links = file.path.ancestors().filter(|_| file.own_dir.is_some()).filter_map(Stamp::of_link);
            Stamp::of(&file.path) != Some(file.stamp)
                || links.chain([file.stamp]).any(|stamp| is_late(&file.path, &stamp))
        };
        let edited = inputs.files.iter().find(is_edited);
        let added = || {
            inputs
                .rivals
                .iter()
                .flat_map(|rivals| &rivals.present)
                .find(|(path, stamp)| is_late(Path::new(path), stamp))
        };
        edited.map(|file| file.path.clone()).or_else(|| added().map(|(path, _)| path.into()))
    }
}

impl Search {
    fn rivals_of(&self, written: &str, file: &File) -> Rivals {
        // As written, a path keeps the `..` of `#include "../a.h"`.
        let spellings = [text(&file.path), text(Path::new(written))];
        let through_path = self.path.iter().flat_map(|dir| spellings.iter().filter_map(|path| below(path, dir)));
        let names: BTreeSet<&str> = through_path.chain(file.scan.asks_for.iter().map(String::as_str)).collect();
        let places = names.iter().flat_map(|&name| {
            let holders = self.holders.get(&first_part(name)).into_iter().flatten();
            holders
                .map(move |&at| format!("{}/{name}", self.dirs[at]))
                .chain(name.starts_with('/').then(|| name.to_owned()))
        });
        let is_header = |place: &String| Path::new(place).is_file();
        let present: Vec<_> = places
            .filter(is_header)
            .filter_map(|place| Stamp::of(Path::new(&place)).map(|stamp| (place, stamp)))
            .collect();
        let mut key = Key::new("input");
        present.iter().fold(key.text(written).digest(file.digest), |key, (place, _)| key.text(place));
        Rivals { names: names.into_iter().map(String::from).collect(), present, digest: key.finish() }
    }
}

impl Inputs {
    /// Why an output made from these files and `arguments` may not be used again.
    pub(crate) fn volatile(&self, arguments: &[String]) -> Option<String> {
        let in_file = |file: &Arc<File>| {
            let blind = (file.scan.asks_blindly && file.own_dir.is_some()).then_some("__has_include with a macro");
            Some(format!("{} uses {}", file.path.display(), file.scan.volatile.or(blind)?))
        };
        let in_flag = |flag: &String| Some(format!("a flag uses {}", scan::volatile(flag.as_bytes())?));
        self.files.iter().find_map(in_file).or_else(|| arguments.iter().find_map(in_flag))
    }
}
