//! Temporary folders, and outputs that appear whole or not at all.

pub mod stored;

use std::fs::Permissions;
use std::io::Write;
use std::path::Path;

use tempfile::TempDir;

use crate::failure::{At, Failure, Result};
use crate::process;

const PREFIX: &str = ".cargo-cuda-";

/// A folder that goes when it is dropped, after an interrupt too.
pub fn scratch() -> Result<TempDir> {
    scratch_in(&std::env::temp_dir())
}

pub fn scratch_in(parent: &Path) -> Result<TempDir> {
    stop_if_interrupted()?;
    TempDir::with_prefix_in(PREFIX, parent).at("make a folder in", parent)
}

/// From its first call on, an interrupt unwinds through the callers, which lets them tidy up.
pub fn stop_if_interrupted() -> Result<()> {
    if process::interrupted() { Err(Failure::interrupted()) } else { Ok(()) }
}

/// Replaces the file at `path` in one step, and makes its folder if need be. A link there is replaced, not followed.
pub fn write(path: &Path, data: &[u8], permissions: Option<Permissions>) -> Result<()> {
    check_replaceable(path)?;
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    std::fs::create_dir_all(folder).at("make", folder)?;
    let staging = scratch_in(folder)?;
    let staged = staging.path().join("staged");
    let mut file = std::fs::File::create(&staged).at("write", path)?;
    file.write_all(data).at("write", path)?;
    if let Some(permissions) = permissions {
        file.set_permissions(permissions).at("write", path)?;
    }
    drop(file);
    std::fs::rename(&staged, path).at("write", path)
}

/// Refuses a folder or a device as an output.
pub fn check_replaceable(path: &Path) -> Result<()> {
    if path.metadata().is_ok_and(|existing| !existing.is_file()) {
        return Err(
            Failure::bad_input(format!("{} is not a regular file", path.display())).help("name a file to write")
        );
    }
    Ok(())
}

/// Refuses an output that would replace one of `inputs`.
pub fn check_distinct<P: AsRef<Path>>(output: &Path, inputs: impl IntoIterator<Item = P>) -> Result<()> {
    let Ok(real) = output.canonicalize() else { return Ok(()) };
    if inputs.into_iter().any(|input| input.as_ref().canonicalize().is_ok_and(|input| input == real)) {
        return Err(Failure::bad_input(format!("{} is an input, and inputs are never changed", output.display()))
            .help("give another path to write to"));
    }
    Ok(())
}
