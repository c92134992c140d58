//! A library to link in place of the driver, for the wheels, which have none.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use cuda_build_formats::{Error, Result};

use crate::base::{files, process};

/// Has the C `compiler` make `output`, and leaves its source beside it. A stub needs only the names of the functions,
/// which cuda.h has. `output` must not be named `libcuda.so.1`, or the loader might take it for the driver.
pub fn make_driver_stub(compiler: &mut Command, include_dirs: &[PathBuf], output: &Path) -> Result<()> {
    let header = include_dirs.iter().find_map(|folder| std::fs::read_to_string(folder.join("cuda.h")).ok());
    let header = header.ok_or_else(|| {
        Error::toolchain("the toolkit has no driver stub and no cuda.h").help("run `cargo cuda setup`")
    })?;
    let is_function =
        |word: &&str| word.strip_prefix("cu").is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_uppercase()));
    let words = header.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    let define = |name| ["", "_ptds", "_ptsz"].map(|suffix| format!("int {name}{suffix}(void) {{ return 34; }}\n"));
    let definitions = Vec::from_iter(BTreeSet::from_iter(words.filter(is_function).flat_map(define)));
    files::write(&output.with_file_name("stub.c"), definitions.concat().as_bytes())?;
    compiler.current_dir(output.parent().unwrap_or(output));
    compiler.args(["-xc", "-shared", "-nostdlib", "-Wl,-soname,libcuda.so.1", "stub.c", "-o"]).arg(output);
    process::checked(compiler).map(drop)
}
