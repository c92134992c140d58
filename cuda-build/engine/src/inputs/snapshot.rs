//! Answering questions about the machine, each once for a whole batch, and checking later that the answers hold.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use cuda_build_toolkit::digest::{Digest, Key};
use cuda_build_toolkit::files::{self, Stamp};
use cuda_build_toolkit::{Env, gpu};

use super::saved::SavedInputs;
use super::scan::Scan;
use super::{Answer, Dependencies, FileState, Inputs, Query, SEPARATOR, UNSURE};
use crate::store::{Kind, Store};

/// The hash of a file this large, such as a compiler, is kept in the store under the file's stamp.
const LARGE: u64 = 1 << 20;
/// Linux gives up after this many.
const MOST_LINKS: usize = 40;
/// It starts the question of a state that sums up a whole walk, for the cache. [`Inputs`] have the steps instead.
pub(super) const LOOKUP: char = 'l';

/// The states that were met on the way to something.
#[derive(Debug, Default)]
pub(crate) struct ResolvedPath {
    pub(crate) states: Vec<usize>,
    /// The files or folders that it reached.
    pub(crate) found: Vec<usize>,
    /// Of a walk that reached a folder, that folder's path without links. It is empty for the working folder.
    folder: Option<String>,
}

pub(crate) struct Snapshot {
    pub(crate) folder: PathBuf,
    pub(crate) env: Arc<Env>,
    store: Arc<Store>,
    states: Vec<Arc<FileState>>,
    state_by_query: HashMap<String, usize>,
    resolved: Vec<Arc<ResolvedPath>>,
    resolved_by_key: HashMap<String, usize>,
    /// By the index of the state.
    pub(super) scans: Vec<Option<Arc<Scan>>>,
}

pub(crate) fn join(folder: &str, name: &str) -> String {
    match folder {
        _ if Path::new(name).is_absolute() => name.to_owned(),
        "" => name.to_owned(),
        "/" => format!("/{name}"),
        _ => format!("{folder}/{name}"),
    }
}

pub(crate) fn parent(path: &str) -> &str {
    match path.rsplit_once('/') {
        Some(("", _)) => "/",
        Some((folder, _)) => folder,
        None => "",
    }
}

/// Whether a file may have changed at `time` or later. File times lag the clock by a tick of the kernel's, and some
/// file systems keep whole seconds only, FAT every other one.
fn is_after(stamp: &Stamp, time: SystemTime) -> bool {
    let is_coarse = stamp.changed.duration_since(SystemTime::UNIX_EPOCH).is_ok_and(|age| age.subsec_nanos() == 0);
    stamp.changed + Duration::from_millis(if is_coarse { 2000 } else { 20 }) >= time
}

impl Snapshot {
    pub(crate) fn new(folder: PathBuf, env: Arc<Env>, store: Arc<Store>) -> Self {
        let (state_by_query, resolved_by_key) = (HashMap::new(), HashMap::new());
        Self {
            folder,
            env,
            store,
            states: Vec::new(),
            state_by_query,
            resolved: Vec::new(),
            resolved_by_key,
            scans: Vec::new(),
        }
    }

    pub(crate) fn state(&self, index: usize) -> Arc<FileState> {
        Arc::clone(&self.states[index])
    }

    pub(crate) fn ask(&mut self, query: &Query) -> usize {
        self.ask_encoded(&query.encode())
    }

    fn ask_encoded(&mut self, encoded: &str) -> usize {
        if let Some(&index) = self.state_by_query.get(encoded) {
            return index;
        }
        let (query, now) = (Query::decode(encoded), SystemTime::now());
        let (answer, stamp) = self.answer(&query);
        let is_racy = stamp.is_some_and(|stamp| is_after(&stamp, now));
        self.state_by_query.insert(encoded.to_owned(), self.states.len());
        let encoded = (encoded.to_owned(), answer.encode());
        self.states.push(Arc::new(FileState { query, answer, encoded, stamp, is_racy }));
        self.states.len() - 1
    }

    fn answer(&self, query: &Query) -> (Answer, Option<Stamp>) {
        let text = match query {
            Query::Path(path) => return self.examine(&self.folder.join(path)),
            Query::Exists(path) => self.folder.join(path).exists().then(String::new),
            Query::Entries(path) => return entries(path.as_ref()),
            Query::Gpus(nvcc) => return (Answer::of_gpus(&gpu::local_gpus(Some(nvcc.as_ref()))), None),
            // A value may be a secret, and the answers are written to disk.
            Query::Variable(name) | Query::Setting(name) => {
                self.env.all().get(name).map(|value| Digest::of(value.as_encoded_bytes()).to_string())
            }
            Query::Program(name) => {
                let folders = std::env::split_paths(self.env.unwatched("PATH").unwrap_or_default());
                folders.map(|it| join(&it.to_string_lossy(), name)).find(|path| self.folder.join(path).is_file())
            }
            Query::Processor => {
                let text = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
                let first = text.split("\n\n").next().unwrap_or_default();
                let varies = |line: &&str| line.contains("MHz") || line.to_lowercase().starts_with("bogomips");
                Some(Digest::of(first.lines().filter(|line| !varies(line)).collect::<String>().as_bytes()).to_string())
            }
            Query::WorkingFolder => Some(self.folder.to_string_lossy().into_owned()),
        };
        (text.map_or(Answer::Absent, Answer::Text), None)
    }

    fn examine(&self, path: &Path) -> (Answer, Option<Stamp>) {
        let Ok(data) = fs::symlink_metadata(path) else { return (Answer::Absent, None) };
        let stamp = Stamp::from_metadata(path, &data);
        let answer = match data.file_type() {
            kind if kind.is_dir() => Some(Answer::Folder),
            kind if kind.is_symlink() => {
                fs::read_link(path).ok().and_then(|target| Some(Answer::Link(target.to_str()?.to_owned())))
            }
            kind if kind.is_file() => self.digest(path, stamp.filter(|_| data.len() >= LARGE)).map(Answer::File),
            _ => None,
        };
        (answer.unwrap_or(Answer::Unreadable), stamp)
    }

    /// The hash of a file as it is now, whatever was answered before.
    pub(crate) fn hash(&self, path: &Path) -> Option<Digest> {
        let data = fs::metadata(path).ok()?;
        self.digest(path, Stamp::from_metadata(path, &data).filter(|_| data.len() >= LARGE))
    }

    fn digest(&self, path: &Path, remember_under: Option<Stamp>) -> Option<Digest> {
        let Some(stamp) = remember_under else { return Digest::of_file(path).ok() };
        let (key, now) = (Key::new("large file").path(path).text(&format!("{stamp:?}")).finish(), SystemTime::now());
        if let Some([digest]) = self.store.get(Kind::Probe, key).as_deref() {
            return Digest::from_bytes(digest);
        }
        let digest = Digest::of_file(path).ok()?;
        if !is_after(&stamp, now) && Stamp::of(path) == Some(stamp) {
            self.store.put(Kind::Probe, key, &[digest.bytes()]);
        }
        Some(digest)
    }

    /// The trail that `make` gives, made once for each `key`.
    pub(crate) fn resolve_once(
        &mut self,
        key: &str,
        make: &mut dyn FnMut(&mut Self) -> ResolvedPath,
    ) -> Arc<ResolvedPath> {
        if let Some(&index) = self.resolved_by_key.get(key) {
            return Arc::clone(&self.resolved[index]);
        }
        let resolved = Arc::new(make(self));
        self.resolved_by_key.insert(key.to_owned(), self.resolved.len());
        self.resolved.push(Arc::clone(&resolved));
        resolved
    }

    /// Follows `path` as the kernel does, one component at a time. The first state is that of the whole lookup.
    pub(crate) fn walk(&mut self, path: &str) -> Arc<ResolvedPath> {
        self.resolve_once(&format!("\0{LOOKUP}{path}"), &mut |snapshot| {
            let walk = snapshot.walk_through(path, MOST_LINKS);
            // A program finds its parts by its real path.
            let end = match walk.found.first().map(|&index| &snapshot.states[index].encoded) {
                Some((query, answer)) => format!("{answer} {}", &query[1..]),
                None => walk.folder.as_ref().map_or(String::new(), |folder| format!("d {folder}")),
            };
            let (query, encoded) = (Query::Path(path.to_owned()), (format!("{LOOKUP}{path}"), end));
            let states = [&[snapshot.states.len()], &walk.states[..]].concat();
            snapshot.states.push(Arc::new(FileState {
                query,
                answer: Answer::Folder,
                encoded,
                stamp: None,
                is_racy: false,
            }));
            ResolvedPath { states, found: walk.found.clone(), folder: walk.folder.clone() }
        })
    }

    fn walk_through(&mut self, path: &str, links_left: usize) -> Arc<ResolvedPath> {
        let path = &self.as_opened(path)[..];
        self.resolve_once(path, &mut |snapshot| match path {
            _ if Path::new(path).parent().is_none() => {
                ResolvedPath { folder: Some(path.to_owned()), ..ResolvedPath::default() }
            }
            _ => {
                let above = snapshot.walk_through(parent(path), links_left);
                let (states, name) = (above.states.clone(), path.rsplit('/').next().unwrap_or(path));
                match (above.folder.as_deref(), name) {
                    (None, _) => ResolvedPath { states, ..ResolvedPath::default() },
                    (Some(folder), "" | ".") => {
                        ResolvedPath { states, found: above.found.clone(), folder: Some(folder.into()) }
                    }
                    (Some(folder), "..") => {
                        let is_named = !matches!(folder.rsplit('/').next(), Some("..")) && !folder.is_empty();
                        let folder = if is_named { parent(folder).to_owned() } else { join(folder, "..") };
                        ResolvedPath { states, found: Vec::new(), folder: Some(folder) }
                    }
                    (Some(folder), _) => snapshot.step(states, join(folder, name), links_left),
                }
            }
        })
    }

    /// Windows takes `.` and `..` out of a path before it looks at any file. A drive is spelled `C:`.
    pub(super) fn as_opened<'a>(&self, path: &'a str) -> Cow<'a, str> {
        if !cfg!(windows) || path.ends_with(':') {
            return path.into();
        }
        let joined = files::with_slashes(&self.folder.join(path).to_string_lossy());
        let whole = std::path::absolute(&joined).map_or(joined, |path| files::with_slashes(&path.to_string_lossy()));
        whole.trim_end_matches('/').to_owned().into()
    }

    /// The last step of a walk. `states` led to the folder of `path`.
    fn step(&mut self, mut states: Vec<usize>, path: String, links_left: usize) -> ResolvedPath {
        let index = self.ask(&Query::Path(path.clone()));
        states.push(index);
        match &self.state(index).answer {
            Answer::Link(target) if links_left > 0 => {
                let rest = self.walk_through(&join(parent(&path), target), links_left - 1);
                states.extend_from_slice(&rest.states);
                ResolvedPath { states, found: rest.found.clone(), folder: rest.folder.clone() }
            }
            Answer::Absent | Answer::Link(_) => ResolvedPath { states, ..ResolvedPath::default() },
            answer => ResolvedPath { states, found: vec![index], folder: (*answer == Answer::Folder).then_some(path) },
        }
    }

    /// Adds the way to `path` to `deps`. Returns the state of the file that is there, if one is.
    pub(crate) fn file(&mut self, deps: &mut Dependencies, path: &str) -> Option<usize> {
        let resolved = self.walk(path);
        deps.add(&resolved.states);
        resolved.found.first().copied().filter(|&index| self.states[index].answer != Answer::Folder)
    }

    /// The content of a file that a state is about. If it has changed meanwhile, the last check finds that out.
    pub(crate) fn read(&self, index: usize) -> Vec<u8> {
        match (&self.states[index].query, &self.states[index].answer) {
            (Query::Path(path), Answer::File(_)) => fs::read(self.folder.join(path)).unwrap_or_default(),
            _ => Vec::new(),
        }
    }

    /// The text of a program, if it is a script.
    pub(crate) fn script(&self, index: usize) -> Option<String> {
        let Query::Path(path) = &self.states[index].query else { return None };
        let mut start = [0; 2];
        fs::File::open(self.folder.join(path)).ok()?.read_exact(&mut start).ok()?;
        (start == *b"#!").then(|| String::from_utf8_lossy(&self.read(index)).into_owned())
    }

    /// Whether two states are about one file, by any paths.
    pub(crate) fn is_same_file(&self, one: usize, other: usize) -> bool {
        self.states[one].stamp == self.states[other].stamp
    }

    pub(crate) fn inputs(&self, deps: &Dependencies) -> Inputs {
        let mut inputs = Inputs { states: Vec::new(), uncacheable: deps.uncacheable.clone() };
        for (state, &is_in) in self.states.iter().zip(&deps.has) {
            if let (true, Query::Path(path), Answer::Unreadable) = (is_in, &state.query, &state.answer) {
                inputs.uncacheable.get_or_insert_with(|| format!("{path} cannot be read again"));
            }
            if is_in && !state.encoded.0.starts_with(LOOKUP) {
                inputs.states.push(Arc::clone(state));
            }
        }
        inputs.states.sort_by(|one, other| one.encoded.0.cmp(&other.encoded.0));
        inputs
    }

    /// Today's answers to stored questions.
    pub(crate) fn ask_again(&mut self, queries: &str) -> Inputs {
        let mut inputs = Inputs::default();
        for query in queries.split_terminator(SEPARATOR) {
            let index = self.ask_encoded(query);
            inputs.states.push(self.state(index));
        }
        inputs
    }

    pub(crate) fn is_answer(&mut self, query: &Query, encoded: &str) -> bool {
        let index = self.ask(query);
        self.states[index].encoded.1 == encoded
    }

    /// In words, the first question of `saved` that gets another answer now.
    pub(crate) fn difference(&mut self, saved: &SavedInputs) -> Option<String> {
        saved.pairs().find_map(|(query, old)| {
            let index = self.ask_encoded(query);
            (self.states[index].encoded.1 != old).then(|| self.states[index].change(old, &self.folder))
        })
    }

    /// See [`Machine::save`](crate::Machine::save).
    pub(crate) fn save(&mut self, queries: &[Query], started: Option<SystemTime>) -> SavedInputs {
        let (mut saved, mut seen) = (SavedInputs::default(), HashSet::new());
        for query in queries {
            let states = match query {
                Query::Path(path) => self.walk_through(path, MOST_LINKS).states.clone(),
                query => vec![self.ask(query)],
            };
            for state in states.into_iter().filter(|&index| seen.insert(index)).map(|index| &self.states[index]) {
                let is_new = started.zip(state.stamp).is_some_and(|(started, stamp)| stamp.changed >= started);
                saved.push(
                    &state.encoded.0,
                    if is_new && state.answer != Answer::Folder { UNSURE } else { &state.encoded.1 },
                );
            }
        }
        saved
    }
}

fn entries(folder: &Path) -> (Answer, Option<Stamp>) {
    let mut key = Key::lasting("entries");
    for path in files::children(folder) {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        if !name.starts_with(['.', '#']) && !name.ends_with('~') && !name.ends_with(".rs") {
            key.text(&name);
        }
    }
    (Answer::Text(key.finish().to_string()), Stamp::of(folder))
}

fn stamp_at(path: &Path) -> Option<Stamp> {
    Stamp::from_metadata(path, &fs::symlink_metadata(path).ok()?)
}

impl Inputs {
    /// Says which path is no longer as its state has it, if any. `folder` is the request's.
    pub fn changed(&self, folder: &Path) -> Option<String> {
        for state in &self.states {
            let (Query::Path(name) | Query::Exists(name)) = &state.query else { continue };
            let path = folder.join(name);
            let holds = match &state.answer {
                answer if matches!(state.query, Query::Exists(_)) => *answer == Answer::Absent && !path.exists(),
                Answer::Folder => fs::symlink_metadata(&path).is_ok_and(|data| data.is_dir()),
                Answer::File(digest) if state.is_racy => {
                    stamp_at(&path) == state.stamp && Digest::of_file(&path).ok() == Some(*digest)
                }
                _ => stamp_at(&path) == state.stamp,
            };
            if !holds {
                return Some(format!("{name} changed during the last build"));
            }
        }
        None
    }

    /// Whether a path may have been otherwise at `time`. The questions are known only after a program has asked
    /// them, so this stands in for their answers before it.
    pub(crate) fn may_have_changed_since(&self, time: SystemTime, folder: &Path) -> bool {
        let is_new = |path: &str| stamp_at(&folder.join(path)).is_none_or(|stamp| is_after(&stamp, time));
        self.states.iter().any(|state| match (&state.query, &state.answer) {
            (Query::Path(path), Answer::Absent) => is_new(parent(path)),
            // A folder that is moved gets a new time, and so does the folder that it is moved into.
            (Query::Path(path), Answer::Folder) => is_new(path) && is_new(parent(path)),
            (Query::Path(path), _) => is_new(path),
            (Query::Exists(path), _) => {
                folder.join(path).ancestors().find_map(Stamp::of).is_none_or(|stamp| is_after(&stamp, time))
            }
            _ => false,
        })
    }
}

#[cfg(all(test, unix))]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn a_walk_records_every_link_and_the_first_thing_missing() {
        let folder = tempfile::tempdir().unwrap();
        let at = |name: &str| folder.path().join(name);
        fs::create_dir_all(at("deep/one")).unwrap();
        fs::write(at("deep/n.h"), "").unwrap();
        for (target, name) in [("deep/one", "now"), ("now", "alias"), ("loop", "loop")] {
            symlink(target, at(name)).unwrap();
        }
        let env: Arc<Env> = Arc::new([("CUDA_BUILD_CACHE", "off")].into_iter().collect());
        let store = Arc::new(Store::from_env(&env).unwrap());
        let mut snapshot = Snapshot::new(folder.path().to_owned(), env, store);
        let mut walk = |path: &str| {
            let mut deps = Dependencies::default();
            (snapshot.file(&mut deps, path).is_some(), snapshot.inputs(&deps))
        };
        for (path, is_file, queries) in [
            ("./alias//../n.h", true, "palias pdeep pdeep/n.h pdeep/one pnow "),
            ("now/sub/n.h", false, "pdeep pdeep/one pdeep/one/sub pnow "),
            ("deep/n.h/x", false, "pdeep pdeep/n.h "),
            ("loop/x", false, "ploop "),
        ] {
            let (found, inputs) = walk(path);
            assert_eq!((found, inputs.queries().replace(SEPARATOR, " ")), (is_file, queries.to_owned()), "{path}");
        }

        let (_, inputs) = walk("now/../n.h");
        assert_eq!(inputs.changed(folder.path()), None);
        fs::write(at("deep/n.h"), "1").unwrap();
        assert_eq!(inputs.changed(folder.path()).unwrap(), "deep/n.h changed during the last build");
    }
}
