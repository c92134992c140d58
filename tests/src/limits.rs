//! Bounds on what the tests take of a machine, however many cores it has and however often they run.

use std::cell::OnceCell;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::Duration;

use tempfile::TempDir;

use crate::profile_dir;

const GB: u64 = 1_000_000_000;
/// The largest package takes 3 GB while it is both downloaded and installed.
pub(crate) const SPACE_TO_INSTALL: u64 = 4 * GB;
const SPACE_TO_BUILD: u64 = 2 * GB;
/// A whole run leaves about half of this. The rest comes with new dependencies and new releases of Rust.
const LASTING_SIZE: u64 = 4 * GB;
/// Each test that builds holds a target folder and some compilers.
const BUILDING_TESTS: usize = 6;

/// Fails unless the disk of `folder` has `bytes` free.
#[track_caller]
pub fn require_space(folder: &Path, bytes: u64) {
    let disk = rustix::fs::statvfs(folder).unwrap();
    let free = disk.f_bavail.saturating_mul(disk.f_frsize);
    assert!(
        free >= bytes,
        "the disk is nearly full, so this test does not start: {} has {:.1} GB free, and needs {} GB\n\
         help: free some space; CONTRIBUTING.md lists the tests' folders, which can all be removed",
        folder.display(),
        free as f64 / GB as f64,
        bytes / GB
    );
}

/// Waits until this test may build. It keeps its turn until its thread ends.
pub(crate) fn wait_for_turn() {
    thread_local!(static TURN: OnceCell<File> = const { OnceCell::new() });
    let try_turn = |number| {
        let file = File::create(lasting_root().join(format!("turn-{number}"))).unwrap();
        file.try_lock().is_ok().then_some(file)
    };
    let wait = || loop {
        match (0..BUILDING_TESTS).find_map(try_turn) {
            Some(turn) => break turn,
            None => std::thread::sleep(Duration::from_millis(50)),
        }
    };
    // A thread without a name was started by a test, which may be waiting for it.
    if std::thread::current().name().is_some() {
        TURN.with(|turn| _ = turn.get_or_init(wait));
    }
    require_space(lasting_root(), SPACE_TO_BUILD);
    require_space(&std::env::temp_dir(), SPACE_TO_BUILD);
}

/// A temporary folder that a later run removes if this one is killed.
pub(crate) fn scratch_dir() -> TempDir {
    TempDir::with_prefix(scratch_prefix(lasting_root())).unwrap()
}

/// Each checkout has its own, since it knows only whether its own tests are running.
fn scratch_prefix(root: &Path) -> String {
    let mut hasher = DefaultHasher::new();
    root.hash(&mut hasher);
    format!("cuda-test-{:08x}-", hasher.finish() as u32)
}

/// The folder that holds the lasting folders. A process that finds no other one using it tidies up first.
pub(crate) fn lasting_root() -> &'static Path {
    static ROOT: OnceLock<(PathBuf, File)> = OnceLock::new();
    let open = || {
        let root = profile_dir().join("e2e");
        let users = File::create(root.with_extension("lock")).unwrap();
        if users.try_lock().is_ok() {
            tidy(&root);
        }
        users.lock_shared().unwrap();
        fs::create_dir_all(&root).unwrap();
        (root, users)
    };
    &ROOT.get_or_init(open).0
}

fn tidy(root: &Path) {
    let prefix = scratch_prefix(root);
    remove_entries(&std::env::temp_dir(), |entry| entry.file_name().unwrap().to_string_lossy().starts_with(&prefix));

    // nextest starts a process for each test, and measuring takes a second.
    let stamp = root.join("measured");
    let age = fs::metadata(&stamp).ok().and_then(|stamp| stamp.modified().ok()?.elapsed().ok());
    if age.is_none_or(|age| age > Duration::from_secs(900)) {
        remove_link_folders(root, |out_dir| !out_dir.exists());
        let sizes = walkdir::WalkDir::new(root).into_iter().filter_map(|entry| entry.ok()?.metadata().ok());
        if sizes.map(|file| file.blocks() * 512 / file.nlink().max(1)).sum::<u64>() > LASTING_SIZE {
            remove_entries(root, |_| true);
        }
        let _ = fs::write(stamp, "");
    }
}

/// Removes the folders of links that cuda-build made for some `OUT_DIR`s. It would keep them for a week itself.
pub(crate) fn remove_link_folders(root: &Path, is_gone: impl Fn(&Path) -> bool) {
    remove_entries(&root.join("no-toolkits/links"), |folder| {
        fs::read_to_string(folder.join("out-dir")).is_ok_and(|out_dir| is_gone(out_dir.as_ref()))
    });
}

pub(crate) fn remove_entries(folder: &Path, is_unwanted: impl Fn(&Path) -> bool) {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    for entry in entries.filter(|entry| is_unwanted(entry)) {
        let _ = fs::remove_dir_all(&entry).or_else(|_| fs::remove_file(&entry));
    }
}
