//! Telling Cargo when to run the build script again.
//!
//! Cargo compares modification times, walks a watched folder whole, and treats a missing path as always changed.

mod links;
#[cfg(all(test, unix))]
mod tests;

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use cuda_build_engine::{Answer, FileState, Inputs, Query, variables};
use cuda_build_toolkit::digest::Key;
use cuda_build_toolkit::{Env, Host, Toolkit, files};

use crate::directive::Directive;
use crate::{calls, link_folder};

/// These change with every package that is installed.
const SHARED_FOLDERS: [&str; 10] = [
    "/",
    "/bin",
    "/etc",
    "/usr",
    "/usr/bin",
    "/usr/local",
    "/usr/local/bin",
    "/usr/include",
    "/usr/lib",
    "/usr/local/include",
];

/// Where a distribution's toolkit has its libraries, with thousands of other files below.
const LIBRARY_FOLDERS: [&str; 3] = ["/usr/lib64", "/usr/lib/x86_64-linux-gnu", "/usr/lib/aarch64-linux-gnu"];

fn is_shared(folder: &Path) -> bool {
    SHARED_FOLDERS.iter().any(|shared| folder == Path::new(shared))
}

pub(crate) struct Watch {
    package_dir: PathBuf,
    out_dir: PathBuf,
    /// Folders too large and too busy to watch whole: the package's and `OUT_DIR` without links, and the user's.
    busy: Vec<PathBuf>,
    present: BTreeSet<PathBuf>,
    absent: BTreeSet<PathBuf>,
    /// Folders whose entries are watched for being replaced, but not their content.
    shallow: BTreeSet<PathBuf>,
    /// The facts that have been taken in, and their addresses. Sources share nearly all of theirs.
    states: (Vec<Arc<FileState>>, HashSet<usize>),
    always: bool,
}

impl Watch {
    pub(crate) fn new(env: &Env) -> Self {
        let folder = |name| PathBuf::from(env.unwatched(name).unwrap_or_default());
        let (package_dir, out_dir) = (folder("CARGO_MANIFEST_DIR"), folder("OUT_DIR"));
        let busy = [
            &package_dir,
            &out_dir,
            &folder(if cfg!(windows) { "USERPROFILE" } else { "HOME" }),
            &std::env::temp_dir(),
        ];
        Self {
            busy: busy
                .map(|folder| folder.canonicalize().ok().filter(|_| cfg!(unix)).unwrap_or_else(|| folder.clone()))
                .to_vec(),
            package_dir,
            out_dir,
            present: BTreeSet::new(),
            absent: BTreeSet::new(),
            shallow: BTreeSet::new(),
            states: Default::default(),
            always: false,
        }
    }

    /// Runs the script on the next build, whatever changes.
    pub(crate) fn always(&mut self) {
        self.always = true;
    }

    /// What the script writes itself is never watched.
    fn is_generated(&self, path: &Path) -> bool {
        path.starts_with(&self.out_dir) || path.starts_with(&self.busy[1])
    }

    /// Watches a file or folder for changes, or for its appearance.
    pub(crate) fn path(&mut self, path: &Path) {
        if !self.is_generated(path) {
            if path.exists() { &mut self.present } else { &mut self.absent }.insert(path.to_owned());
        }
    }

    /// Whether Cargo would find a change below `folder` after every build.
    pub(crate) fn holds_the_target_folder(&self, folder: &Path) -> bool {
        self.out_dir.starts_with(folder)
    }

    /// Watches for entries of `folder` that are added, removed or replaced.
    fn entries(&mut self, folder: &Path) {
        if !is_shared(folder) && !self.is_generated(folder) {
            self.shallow.insert(folder.to_owned());
        }
    }

    /// Watches all below `folder`, or only its entries if that would take in the target folder or the whole package.
    pub(crate) fn folder(&mut self, folder: &Path) {
        let is_vast = is_shared(folder) || LIBRARY_FOLDERS.iter().any(|known| folder == Path::new(known));
        // Links back to the package are looked for only near it: the system's folders take long to list.
        match self.is_busy(folder) || is_vast || (self.is_near(folder) && self.links_to_a_busy_folder(folder)) {
            true => self.entries(folder),
            false => self.path(folder),
        }
    }

    fn is_busy(&self, folder: &Path) -> bool {
        self.busy.iter().chain([&self.package_dir, &self.out_dir]).any(|busy| busy.starts_with(folder))
    }

    /// Whether `folder` is in the package, or in a folder around it that is less than the user's home or the system's.
    fn is_near(&self, folder: &Path) -> bool {
        let around = self.busy[0].ancestors().skip(1);
        let is_own = |above: &&Path| !is_shared(above) && !self.busy[2..].iter().any(|busy| busy.starts_with(above));
        folder.starts_with(around.take_while(is_own).last().unwrap_or(&self.busy[0]))
    }

    /// Cargo follows a link such as `include/demo -> ..`, and would find the target folder changed after every build.
    fn links_to_a_busy_folder(&self, folder: &Path) -> bool {
        folder.read_dir().into_iter().flatten().flatten().any(|entry| match entry.file_type() {
            Ok(kind) if kind.is_symlink() => entry.path().canonicalize().is_ok_and(|target| self.is_busy(&target)),
            Ok(kind) => kind.is_dir() && self.links_to_a_busy_folder(&entry.path()),
            Err(_) => false,
        })
    }

    /// A file that is moved into place keeps its old time, as do the files of a package, so the folder is watched too.
    fn file(&mut self, path: &Path) {
        let folder = path.parent().unwrap_or(path);
        if !self.present.contains(folder) {
            self.path(path);
            if path.exists() {
                self.folder(folder);
            }
        }
    }

    /// Watches all that an output depends on. A variable is watched by being read from `env`.
    pub(crate) fn inputs(&mut self, inputs: &Inputs, env: &Env) {
        self.always |= inputs.uncacheable.is_some();
        variables::all().iter().for_each(|name| _ = env.os(name));
        for state in &inputs.states {
            if !self.states.1.insert(Arc::as_ptr(state) as usize) {
                continue;
            }
            self.states.0.push(Arc::clone(state));
            match &state.query {
                Query::Path(path) => self.state(&self.busy[0].join(path), &state.answer),
                Query::Exists(path) => {
                    let path = self.busy[0].join(path);
                    let first_missing = path.ancestors().take_while(|part| !part.exists()).last();
                    self.state(first_missing.unwrap_or(&path), &Answer::Absent);
                }
                Query::Variable(name) => _ = env.os(name),
                Query::Program(name) => {
                    let places =
                        std::env::split_paths(env.os("PATH").unwrap_or_default()).map(|folder| folder.join(name));
                    places
                        .take_while(|place| !place.exists())
                        .for_each(|place| self.path(&self.package_dir.join(place)));
                }
                Query::Entries(_) | Query::Setting(_) | Query::Gpus(_) | Query::Processor | Query::WorkingFolder => {}
            }
        }
    }

    fn state(&mut self, path: &Path, answer: &Answer) {
        // With `..` in its name, a folder that holds the package would not be known for one.
        let path = &files::tidy(path);
        let folder = path.parent().unwrap_or(path);
        match answer {
            Answer::Absent if !self.present.contains(folder) && !self.is_generated(path) => {
                self.absent.insert(path.to_owned());
            }
            // It was removed while other sources compiled.
            Answer::File(_) if !path.exists() => self.always = true,
            Answer::File(_) | Answer::Unreadable => self.file(path),
            // Users choose between versions with such links, and these folders change less than the other shared ones.
            Answer::Link(_) if is_shared(folder) && folder.starts_with("/usr/local") && path.is_dir() => {
                self.shallow.insert(folder.to_owned());
            }
            // Behind a link on the way to the package, the whole package changes.
            Answer::Link(_) if !self.package_dir.starts_with(path) && !self.out_dir.starts_with(path) => {
                self.entries(folder)
            }
            // The package's own folder and those above it are left out, or every file saved there would run the script.
            Answer::Folder if self.is_near(folder) && !self.is_busy(folder) => self.entries(folder),
            _ => {}
        }
    }

    /// Watches the toolkit that was found, if any, and the places where another would be preferred.
    pub(crate) fn toolkit(&mut self, env: &Env, toolkit: Option<&Toolkit>) {
        if !toolkit.is_some_and(Toolkit::is_explicit) {
            Toolkit::shadowing_candidates(env, toolkit).iter().for_each(|path| self.path(path));
        }
        let Some(toolkit) = toolkit else { return };
        toolkit.parts().for_each(|part| self.file(part));
        toolkit.include_dirs().iter().for_each(|folder| self.folder(folder));
        // This goes missing when a link such as /usr/local/cuda is pointed at another version.
        toolkit.versioned_file().iter().filter(|path| path.exists()).for_each(|path| self.path(path));
    }

    pub(crate) fn host(&mut self, host: &Host) {
        host.parts.iter().for_each(|part| self.file(part));
    }

    /// Those of `paths` that are not below a folder that is watched whole.
    fn uncovered<'a>(&self, paths: &'a BTreeSet<PathBuf>, skip: usize) -> Vec<&'a PathBuf> {
        paths.iter().filter(|path| !path.ancestors().skip(skip).any(|folder| self.present.contains(folder))).collect()
    }

    /// Windows gives links only to some users, so there the folder in which a file would appear is watched whole, or
    /// the script `always` runs. The folders of installed programs are left to `cargo cuda`: Cargo would take seconds.
    fn without_links<'a>(&self, env: &Env, absent: &[&'a PathBuf], always: &'a Path) -> BTreeSet<&'a Path> {
        let lists = ["PATH", "ProgramFiles", "ProgramFiles(x86)", "CONDA_PREFIX", "VIRTUAL_ENV"];
        let installed =
            Vec::from_iter(lists.iter().filter_map(|name| env.unwatched(name)).flat_map(std::env::split_paths));
        let is_installed = |path: &Path| {
            !path.starts_with(&self.package_dir) && installed.iter().any(|it| it.is_absolute() && path.starts_with(it))
        };
        let folders =
            absent.iter().filter(|path| !is_installed(path)).filter_map(|path| path.ancestors().find(|it| it.exists()));
        let watched = |folder: &'a Path| match self.is_busy(folder) {
            true if !folder.starts_with(&self.package_dir) => None,
            true if self.holds_the_target_folder(folder) => Some(always),
            _ => Some(folder),
        };
        folders.filter_map(watched).collect()
    }

    pub(crate) fn directives(self, env: &Env) -> Vec<Directive> {
        static WATCHES: AtomicUsize = AtomicUsize::new(0);
        let (absent, shallow) = (self.uncovered(&self.absent, 1), self.uncovered(&self.shallow, 0));
        // A target folder that is restored must not take the links of a later run for its own.
        let content = Key::new("watch").text(&format!("{absent:?} {shallow:?}")).finish().short();
        let name = format!("watch-{}-{content}", WATCHES.fetch_add(1, Ordering::Relaxed));
        let (links, always) = (link_folder::get(&self.out_dir).join(name), calls::folder(&self.out_dir).join("always"));
        let mut paths: Vec<&Path> = self.uncovered(&self.present, 1).into_iter().map(PathBuf::as_path).collect();
        // Checkouts that share a target folder share this list too. Cargo finds it changed where a path that was in
        // the package no longer is.
        let manifest = self.package_dir.join("Cargo.toml");
        paths.extend(manifest.exists().then_some(manifest.as_path()));
        if !absent.is_empty() || !shallow.is_empty() {
            match files::reset_dir(&links).is_ok() && links::make(&links, &absent, &shallow).is_ok() {
                true => paths.push(&links),
                false if cfg!(windows) => paths.extend(self.without_links(env, &absent, &always)),
                false => paths.push(&always),
            }
        }
        paths.extend(self.always.then_some(always.as_path()));
        let variables = env.names_read().into_iter().map(Directive::WatchVariable);
        variables.chain(paths.into_iter().map(|path| Directive::WatchPath(path.to_owned()))).collect()
    }
}
