//! Telling Cargo when to run the build script again.
//!
//! Cargo compares modification times, walks a watched folder whole, and treats a missing path as always
//! changed. To watch for a file to *appear*, we make a dangling link to it in a watched folder of our own:
//! Cargo passes over the link until it leads somewhere, and then finds that it is newer than the last run.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::{Inputs, first_part};
use crate::directive::Directive;
use cuda_build_toolkit::Env;
use cuda_build_toolkit::files;
use cuda_build_toolkit::{Host, Toolkit};

/// These change with every package that is installed.
const SHARED_FOLDERS: [&str; 6] =
    ["/bin", "/usr/bin", "/usr/local/bin", "/usr/include", "/usr/lib", "/usr/local/include"];

pub(crate) struct Watch {
    package_dir: PathBuf,
    out_dir: PathBuf,
    present: BTreeSet<PathBuf>,
    absent: BTreeSet<PathBuf>,
    /// The inputs that have been taken in, by address. Sources share nearly all of theirs.
    seen: HashSet<usize>,
    always: bool,
}

impl Watch {
    pub(crate) fn new(env: &Env) -> Self {
        let folder = |name| PathBuf::from(env.unwatched(name).unwrap_or_default());
        let (package_dir, out_dir) = (folder("CARGO_MANIFEST_DIR"), folder("OUT_DIR"));
        Self {
            package_dir,
            out_dir,
            present: BTreeSet::new(),
            absent: BTreeSet::new(),
            seen: HashSet::new(),
            always: false,
        }
    }

    /// Runs the script on the next build, whatever changes.
    pub(crate) fn always(&mut self) {
        self.always = true;
    }

    /// Watches a file or folder for changes, or for its appearance. What the script writes itself is left out.
    pub(crate) fn path(&mut self, path: &Path) {
        if !path.starts_with(&self.out_dir) {
            if path.exists() { &mut self.present } else { &mut self.absent }.insert(path.to_owned());
        }
    }

    /// Whether Cargo would find a change below `folder` after every build.
    pub(crate) fn holds_the_target_folder(&self, folder: &Path) -> bool {
        self.out_dir.starts_with(folder)
    }

    /// Watches all below `folder`, unless that takes in the target folder or the whole package.
    fn folder(&mut self, folder: &Path) -> bool {
        let is_shared = SHARED_FOLDERS.iter().any(|shared| folder == Path::new(shared));
        let can = !self.holds_the_target_folder(folder) && !self.package_dir.starts_with(folder) && !is_shared;
        if can {
            self.path(folder);
        }
        can
    }

    /// `inputs` must stay alive as long as this watch takes in others.
    pub(crate) fn inputs(&mut self, inputs: &Inputs, system_dirs: &[PathBuf]) {
        let new: Vec<_> = inputs
            .files
            .iter()
            .zip(&inputs.rivals)
            .filter(|(_, rivals)| self.seen.insert(Arc::as_ptr(rivals) as usize))
            .collect();
        if new.is_empty() {
            return;
        }
        for (file, _) in &new {
            if file.own_dir.is_some() { self.path(&file.path) } else { self.installed(&file.path) }
        }
        for (at, dir) in inputs.search.dirs.iter().map(Path::new).enumerate() {
            let is_system = system_dirs.iter().any(|system| system == dir);
            if (!is_system && self.folder(dir)) || self.present.contains(dir) {
                continue;
            }
            // The system's headers do not shadow each other unasked, but they may come to shadow the project's.
            let concerned = new.iter().filter(|(file, _)| !is_system || file.own_dir.is_some());
            for name in concerned.flat_map(|(_, rivals)| &rivals.names) {
                if name.starts_with('/') {
                    self.path(Path::new(name));
                    continue;
                }
                let has_first =
                    inputs.search.holders.get(&first_part(name)).is_some_and(|holders| holders.contains(&at));
                let place = dir.join(if has_first { name } else { name.split('/').next().unwrap_or(name) });
                if !place.exists() {
                    self.absent.insert(place);
                }
            }
        }
    }

    /// Watches the toolkit that was found, if any, and the places where another would be preferred.
    pub(crate) fn toolkit(&mut self, env: &Env, toolkit: Option<&Toolkit>) {
        if !toolkit.is_some_and(Toolkit::is_explicit) {
            Toolkit::shadowing_candidates(env, toolkit).iter().for_each(|path| self.path(path));
        }
        let Some(toolkit) = toolkit else { return };
        toolkit.parts().for_each(|part| self.installed(part));
        toolkit.include_dirs().iter().for_each(|folder| _ = self.folder(folder));
        // This goes missing when a link such as /usr/local/cuda is pointed at another version.
        toolkit.versioned_file().iter().filter(|path| path.exists()).for_each(|path| self.path(path));
    }

    pub(crate) fn host(&mut self, host: &Host) {
        host.parts.iter().for_each(|part| self.installed(part));
    }

    /// Packages keep their files' old times, so an upgrade shows only in the time of the folder.
    fn installed(&mut self, path: &Path) {
        self.path(path);
        if let Some(folder) = path.parent().filter(|_| path.exists()) {
            self.folder(folder);
        }
    }

    pub(crate) fn directives(mut self, env: &Env) -> Vec<Directive> {
        static WATCHES: AtomicUsize = AtomicUsize::new(0);
        let links = self.out_dir.join("cuda-build").join(format!("watch-{}", WATCHES.fetch_add(1, Ordering::Relaxed)));
        let is_covered = |path: &PathBuf| path.ancestors().skip(1).any(|folder| self.present.contains(folder));
        self.absent.retain(|path| !is_covered(path) && !path.starts_with(&self.out_dir));
        let mut paths: Vec<PathBuf> = self.present.iter().filter(|path| !is_covered(path)).cloned().collect();
        if !self.absent.is_empty() && files::reset_dir(&links).is_ok() {
            // Where links cannot be had, as on Windows, only `cargo cuda setup` is noticed.
            if dangle(&self.absent, &links).is_ok() {
                paths.push(links.clone());
            } else {
                let parents = self.absent.iter().filter_map(|path| path.parent());
                paths.extend(
                    parents.filter(|parent| parent.ends_with("toolkits") && parent.exists()).map(Path::to_owned),
                );
            }
        }
        paths.extend(self.always.then(|| links.with_file_name("always")));
        let variables = env.names_read().into_iter().map(Directive::WatchVariable);
        variables.chain(paths.into_iter().map(Directive::WatchPath)).collect()
    }
}

#[cfg(unix)]
fn dangle(targets: &BTreeSet<PathBuf>, folder: &Path) -> std::io::Result<()> {
    // The links must be newer than the start of this run even on a coarse clock, and their folder older.
    std::thread::sleep(super::TICK / 2);
    for (number, target) in targets.iter().enumerate() {
        std::os::unix::fs::symlink(target, folder.join(number.to_string()))?;
    }
    std::fs::File::open(folder)?
        .set_modified(std::time::SystemTime::now() - std::time::Duration::from_secs(30 * 86_400))
}

#[cfg(not(unix))]
fn dangle(_: &BTreeSet<PathBuf>, _: &Path) -> std::io::Result<()> {
    Err(std::io::ErrorKind::Unsupported.into())
}
