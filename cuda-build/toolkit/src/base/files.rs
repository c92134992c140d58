//! File operations whose errors name the file, and whose results are whole or absent.

use std::fs;
use std::io::{self, Write};
use std::path::{Component, Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::SystemTime;

use cuda_build_formats::{Error, Result};

/// The content of a file.
pub fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).map_err(|cause| Error::io("read", path, &cause))
}

/// Makes a folder and those above it.
pub fn create_dir(path: &Path) -> Result<()> {
    fs::create_dir_all(path).map_err(|cause| Error::io("create", path, &cause))
}

/// Makes `path` an empty folder.
pub fn reset_dir(path: &Path) -> Result<()> {
    match fs::remove_dir_all(path) {
        Err(cause) if cause.kind() != std::io::ErrorKind::NotFound => Err(Error::io("remove", path, &cause)),
        _ => create_dir(path),
    }
}

/// Moves a finished file into place.
pub fn rename(from: &Path, to: &Path) -> Result<()> {
    to.parent().map(create_dir).transpose()?;
    fs::rename(from, to).map_err(|cause| Error::io("write", to, &cause))
}

/// Makes `at` lead to `target`: a symbolic link, or a copy where links need privileges.
pub fn link(target: &Path, at: &Path) -> Result<()> {
    at.parent().map(create_dir).transpose()?;
    let _ = fs::remove_file(at);
    #[cfg(unix)]
    let linked = std::os::unix::fs::symlink(target, at);
    #[cfg(not(unix))]
    let linked = fs::copy(target, at).map(drop);
    linked.map_err(|cause| Error::io("write", at, &cause))
}

/// Writes atomically, and leaves the file alone if it already has this content.
pub fn write(path: &Path, content: &[u8]) -> Result<()> {
    let same_size = fs::metadata(path).is_ok_and(|old| old.len() == content.len() as u64);
    if same_size && fs::read(path).is_ok_and(|old| old == content) {
        return Ok(());
    }
    replace(path, &mut |file| file.write_all(content)).map_err(|cause| Error::io("write", path, &cause))
}

/// Puts a file that `fill` writes at `path`, whole or not at all, and makes its folder.
///
/// Meanwhile it is beside `path`, under a new name that starts as its own and ends in `.partial`.
pub fn replace(path: &Path, fill: &mut dyn FnMut(&mut fs::File) -> io::Result<()>) -> io::Result<()> {
    static WRITES: AtomicU64 = AtomicU64::new(0);
    // Process numbers repeat between containers that share a folder, so the time is part of the name.
    let nanos = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().subsec_nanos();
    let (name, serial) =
        (path.file_name().unwrap_or_default().to_string_lossy(), WRITES.fetch_add(1, Ordering::Relaxed));
    let start = name.get(..200).unwrap_or(&name);
    let partial = path.with_file_name(format!("{start}.{}-{nanos}-{serial}.partial", std::process::id()));
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    let filled = fill(&mut fs::File::create_new(&partial)?);
    filled.and_then(|()| fs::rename(&partial, path)).inspect_err(|_| drop(fs::remove_file(&partial)))
}

/// [`write()`], for a value as JSON.
pub fn write_json(path: &Path, value: &impl serde::Serialize) -> Result<()> {
    write(path, &serde_json::to_vec(value).map_err(|cause| Error::io("write", path, &cause.into()))?)
}

/// `path` with `suffix` added to its file name.
pub fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

/// Drops `.`, and each `..` that does not follow a symbolic link, so that one file has one name.
pub fn tidy(path: &Path) -> PathBuf {
    let mut tidy = PathBuf::new();
    for part in path.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir if tidy.file_name().is_some() && !tidy.is_symlink() => drop(tidy.pop()),
            part => tidy.push(part),
        }
    }
    tidy
}

/// A path of Windows with forward slashes, and without the `\\?\` that compilers do not take.
pub fn with_slashes(path: &str) -> String {
    let plain = path.strip_prefix(r"\\?\UNC").map(|share| format!("/{share}"));
    plain.as_deref().unwrap_or(path.trim_start_matches(r"\\?\")).replace('\\', "/")
}

/// The sorted entries of a folder; none if it cannot be read.
pub fn children(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    paths.sort_by(|one, other| one.as_os_str().cmp(other.as_os_str()));
    paths
}

/// Removes each file of `folder` that `is_ours` and is not in `keep`.
pub fn remove_others(folder: &Path, keep: &[PathBuf], is_ours: impl Fn(&Path) -> bool) {
    children(folder)
        .iter()
        .filter(|path| is_ours(path) && !keep.iter().any(|kept| kept.as_os_str() == path.as_os_str()))
        .for_each(|path| _ = fs::remove_file(path));
}

/// A folder that is emptied when made and removed when dropped.
pub struct WorkDir(PathBuf);

impl WorkDir {
    /// Makes the folder, empty.
    pub fn new(path: PathBuf) -> Result<Self> {
        reset_dir(&path).map(|()| Self(path))
    }

    /// Takes over a folder that the caller has just made.
    pub fn existing(path: PathBuf) -> Self {
        Self(path)
    }

    /// The folder.
    pub fn path(&self) -> &Path {
        &self.0
    }
}

impl Drop for WorkDir {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}

/// What the file system says of a file. Any write, replacement or retargeted link changes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp {
    size: u64,
    inode: u64,
    /// Unlike the modification time, this cannot be set back.
    pub changed: SystemTime,
}

impl Stamp {
    /// Follows links. `None` if nothing is there.
    pub fn of(path: &Path) -> Option<Self> {
        Self::from_metadata(path, &fs::metadata(path).ok()?)
    }

    /// Of the file at `path`, which `data` describes.
    #[cfg_attr(unix, allow(unused_variables))]
    pub fn from_metadata(path: &Path, data: &fs::Metadata) -> Option<Self> {
        #[cfg(unix)]
        let (inode, changed) = {
            use std::os::unix::fs::MetadataExt;
            (data.ino(), std::time::Duration::new(data.ctime().max(0) as u64, data.ctime_nsec() as u32))
        };
        #[cfg(windows)]
        let (inode, changed) = (0, super::windows::change_time(path, data)?);
        Some(Self { size: data.len(), inode, changed: SystemTime::UNIX_EPOCH + changed })
    }
}

/// Whether the disk that holds `folder` has next to no room. NVIDIA's tools often fail on one without saying so.
#[cfg(unix)]
pub fn is_nearly_full(folder: &Path) -> bool {
    let Ok(folder) = std::ffi::CString::new(folder.as_os_str().as_encoded_bytes()) else { return false };
    // SAFETY: `statvfs` fills a zeroed structure from a valid C string.
    unsafe {
        let mut disk: libc::statvfs = std::mem::zeroed();
        libc::statvfs(folder.as_ptr(), &mut disk) == 0
            && disk.f_blocks > 0
            && u128::from(disk.f_bavail) * u128::from(disk.f_frsize) < 32 << 20
    }
}

/// It is not known on this platform.
#[cfg(not(unix))]
pub fn is_nearly_full(_: &Path) -> bool {
    false
}
