//! A folder of links that makes Cargo watch what `rerun-if-changed` cannot name.
//!
//! Cargo walks a watched folder, follows its links, passes over whatever it cannot reach, and takes the newest time.

use std::io;
use std::path::{Path, PathBuf};

#[cfg(unix)]
use crate::link_folder::backdate;

/// Fills `folder`, so that watching it notices when one of `absent` appears, and when an entry of one of `shallow`
/// is added, removed or replaced.
#[cfg(unix)]
pub(super) fn make(folder: &Path, absent: &[&PathBuf], shallow: &[&PathBuf]) -> io::Result<()> {
    // A dangling link is passed over until it leads somewhere. Then its own time counts, so that must be after the
    // start of this run, even on a coarse clock.
    std::thread::sleep(std::time::Duration::from_millis(10));
    for (number, target) in absent.iter().enumerate() {
        std::os::unix::fs::symlink(target, folder.join(number.to_string()))?;
    }
    if !shallow.is_empty() {
        watch_without_descending(folder, shallow)?;
    }
    backdate(folder)
}

#[cfg(not(unix))]
pub(super) fn make(_: &Path, _: &[&PathBuf], _: &[&PathBuf]) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

/// A folder's own time is the only sign that a file in it was replaced by an older one. To watch that time and not all
/// below it, such as the target folder, Cargo is led there by a path so long that no entry's path is valid.
/// The path is made of links, so that no real one is too long for the tools that copy or remove the target folder.
#[cfg(unix)]
fn watch_without_descending(folder: &Path, targets: &[&PathBuf]) -> io::Result<()> {
    const LAST_NAME: usize = 8;
    let link = |target: &Path, at: PathBuf| std::os::unix::fs::symlink(target, &at).and_then(|()| backdate(&at));
    let hops = cuda_build_toolkit::files::with_suffix(folder, "-hops");
    let _ = std::fs::remove_dir_all(&hops);
    let mut left = (libc::PATH_MAX as usize - 1).saturating_sub(folder.as_os_str().len() + 1 + LAST_NAME);
    let mut folders = vec![folder.to_owned()];
    while left > 1 {
        let length = left / left.div_ceil(250);
        let next = hops.join(folders.len().to_string());
        std::fs::create_dir_all(&next)?;
        link(&next, folders[folders.len() - 1].join("_".repeat(length - 1)))?;
        folders.push(next);
        left -= length;
    }
    for (number, target) in targets.iter().enumerate() {
        link(target, folders[folders.len() - 1].join(format!("{number:0LAST_NAME$}")))?;
    }
    folders.iter().try_for_each(|folder| backdate(folder))
}
