//! The folder for a script's symbolic links.
//!
//! They dangle, or lead into the toolkit, and tools that copy a target folder would fail on the first kind and follow
//! the second. So the folder is beside the installed toolkits.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::Duration;

use cuda_build_toolkit::digest::Key;
use cuda_build_toolkit::files::{self, Stamp};
use cuda_build_toolkit::{Env, Managed};

/// Holds the path of the `OUT_DIR` that a folder serves.
const OWNER: &str = "out-dir";
/// How long a folder outlives its `OUT_DIR`, which may yet be restored from a cache.
const GRACE: Duration = Duration::from_secs(7 * 86_400);

/// It is empty when this run of the script first asks. Only a user who can write nowhere else gets one in `out_dir`.
pub(crate) fn get(out_dir: &Path) -> &'static Path {
    static FOLDER: OnceLock<PathBuf> = OnceLock::new();
    FOLDER.get_or_init(|| beside_toolkits(out_dir).unwrap_or_else(|| crate::calls::folder(out_dir).join("links")))
}

fn beside_toolkits(out_dir: &Path) -> Option<PathBuf> {
    let all = Managed::from_env(&Env::current()).filter(|_| cfg!(unix))?.links();
    for folder in files::children(&all) {
        let is_old = Stamp::of(&folder).is_some_and(|stamp| stamp.changed.elapsed().is_ok_and(|age| age > GRACE));
        if is_old && !std::fs::read_to_string(folder.join(OWNER)).is_ok_and(|owner| Path::new(&owner).exists()) {
            let _ = std::fs::remove_dir_all(&folder);
        }
    }
    let folder = all.join(Key::lasting("links").path(out_dir).finish().short());
    files::reset_dir(&folder).ok()?;
    files::write(&folder.join(OWNER), out_dir.as_os_str().as_encoded_bytes()).ok()?;
    Some(folder)
}

/// Sets the time of a file, a folder or a link itself to a month ago, so that Cargo takes it for unchanged.
#[cfg(unix)]
pub(crate) fn backdate(path: &Path) -> io::Result<()> {
    let path = std::ffi::CString::new(path.as_os_str().as_encoded_bytes())?;
    // SAFETY: `time` accepts null, the structures are plain numbers, and `utimensat` reads two of them and a C string.
    let result = unsafe {
        let mut times: [libc::timespec; 2] = std::mem::zeroed();
        times.iter_mut().for_each(|time| time.tv_sec = libc::time(std::ptr::null_mut()) - 30 * 86_400);
        libc::utimensat(libc::AT_FDCWD, path.as_ptr(), times.as_ptr(), libc::AT_SYMLINK_NOFOLLOW)
    };
    if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

#[cfg(not(unix))]
pub(crate) fn backdate(_: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
