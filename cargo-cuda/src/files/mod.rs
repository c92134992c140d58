//! Temporary folders, and outputs that appear whole or not at all.

pub mod binary;
mod collisions;
pub mod package;
pub mod placeholder;
pub mod stored;

use std::fs::{self, File, Permissions, TryLockError};
use std::io::{BufRead, BufReader};
use std::io::{Read, Write};
use std::path::Path;
use std::time::Duration;

use tempfile::TempDir;

use crate::failure::{At, Failure, Result};
use crate::process;

use collisions::is_special;
pub use collisions::{Output, check_outputs, is_same_file};

const PREFIX: &str = ".cargo-cuda-";

/// A folder that goes when it is dropped, after an interrupt too.
pub fn scratch() -> Result<TempDir> {
    scratch_in(&std::env::temp_dir())
}

pub fn scratch_in(parent: &Path) -> Result<TempDir> {
    process::stop_if_interrupted()?;
    TempDir::with_prefix_in(PREFIX, parent).at("make a folder in", parent)
}

/// Like [`scratch`], but also made after an interrupt, since a partial report is still read then. Its path is absolute.
pub fn temp_dir() -> Result<TempDir> {
    TempDir::with_prefix("cargo-cuda-").at("write to", &std::env::temp_dir())
}

/// Opens a text file, without its byte order mark. UTF-16, which PowerShell's `>` writes, is read as UTF-8,
/// and a gzipped file as its content.
pub fn open_text(path: &Path) -> Result<impl Read + use<>> {
    let mut file = BufReader::new(File::open(path).at("read", path)?);
    let is_gzip = file.fill_buf().at("read", path)?.starts_with(&[0x1f, 0x8b]);
    let file: Box<dyn Read> =
        if is_gzip { Box::new(flate2::bufread::MultiGzDecoder::new(file)) } else { Box::new(file) };
    Ok(encoding_rs_io::DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file))
}

/// The first bytes of a file, by which its kind is known.
pub fn head(path: &Path, length: u64) -> Result<String> {
    let mut bytes = Vec::new();
    File::open(path).and_then(|file| file.take(length).read_to_end(&mut bytes)).at("read", path)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// Replaces the file at `path` in one step, and makes its folder if need be. A link there is replaced, not followed.
pub fn replace(path: &Path, data: &[u8], permissions: Option<Permissions>) -> Result<()> {
    process::stop_if_interrupted()?;
    check_replaceable(path)?;
    let mut fill = |file: &mut File| {
        permissions.clone().map(|permissions| file.set_permissions(permissions)).transpose()?;
        file.write_all(data)
    };
    cuda_build_toolkit::files::replace(path, &mut fill).at("write", path)
}

/// Writes a report, after an interrupt too. A link is followed, and a device or pipe is written to, not replaced.
pub fn write(path: &Path, data: &[u8]) -> Result<()> {
    write_with(path, &mut |file| file.write_all(data))
}

/// Like [`write()`], for a report that is too large to hold in memory.
pub fn write_with(path: &Path, fill: &mut dyn FnMut(&mut File) -> std::io::Result<()>) -> Result<()> {
    if is_special(path) {
        return File::create(path).and_then(|mut file| fill(&mut file)).at("write", path);
    }
    let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    cuda_build_toolkit::files::replace(&path, fill).at("write", &path)
}

/// Fails now if [`write()`] would fail later, so that a long run is not wasted.
pub fn check_writable(path: &Path) -> Result<()> {
    if path.is_dir() {
        return Err(Failure::bad_input(format!("{} is a folder", path.display())).help("give the name of a file"));
    }
    if is_special(path) {
        return Ok(());
    }
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    fs::create_dir_all(folder).at("create", folder)?;
    TempDir::with_prefix_in(PREFIX, folder).at("write", path).map(drop)
}

/// Refuses a folder or a device as an output.
pub fn check_replaceable(path: &Path) -> Result<()> {
    if is_special(path) {
        return Err(
            Failure::bad_input(format!("{} is not a regular file", path.display())).help("name a file to write")
        );
    }
    Ok(())
}

/// Locks the file at `path` until the result is dropped, or this process ends. If another process has it,
/// this calls `on_wait` once and waits. The inner error is that of a file system which cannot lock.
pub fn lock(path: &Path, on_wait: impl FnOnce()) -> Result<std::io::Result<File>> {
    let file = File::create(path).at("create", path)?;
    let mut on_wait = Some(on_wait);
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(Ok(file)),
            Err(TryLockError::Error(cause)) => return Ok(Err(cause)),
            Err(TryLockError::WouldBlock) => process::stop_if_interrupted()?,
        }
        on_wait.take().into_iter().for_each(|notify| notify());
        std::thread::sleep(Duration::from_millis(50));
    }
}

#[cfg(all(test, unix))]
mod tests {
    use std::os::unix::fs::{PermissionsExt, symlink};

    use super::*;

    #[test]
    fn a_report_follows_a_link_and_an_artifact_replaces_it() {
        let folder = temp_dir().unwrap();
        let (link, target) = (folder.path().join("link"), folder.path().join("link.partial"));
        fs::write(&target, "old").unwrap();
        symlink(&target, &link).unwrap();

        write(&link, b"report").unwrap();
        assert!(link.is_symlink());
        replace(&link, b"artifact", Some(Permissions::from_mode(0o750))).unwrap();
        assert_eq!([&target, &link].map(|path| fs::read_to_string(path).unwrap()), ["report", "artifact"]);
        assert_eq!(link.symlink_metadata().unwrap().permissions().mode() & 0o777, 0o750);
        assert_eq!(folder.path().read_dir().unwrap().count(), 2);
    }
}
