//! This program under the name `cargo`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use cuda_build_toolkit::digest::Key;
use cuda_build_toolkit::{Env, Managed, files};

use crate::cargo::OUTER_ARCHS;
use crate::failure::{At, Failure, Result};
use crate::launcher::Change;
use crate::process;
use crate::project::executable;

/// The hidden verb that takes a command line of Cargo's.
pub const VERB: &str = "__front";
const REAL_CARGO: &str = "CARGO_CUDA_REAL_CARGO";

fn ourselves() -> Result<PathBuf> {
    std::env::current_exe().at("find", Path::new("cargo-cuda"))
}

fn is_front(program: &Path) -> bool {
    program.ends_with("cargo") && ourselves().is_ok_and(|own| same_file::is_same_file(own, program).unwrap_or(false))
}

/// Has `command` find this program where it looks for Cargo: in `CARGO` and on `PATH`.
pub fn put_before(command: &mut Command, archs: Option<&str>, env: &Env) -> Result<()> {
    let managed = Managed::from_env(env).ok_or_else(|| {
        Failure::unavailable("there is no data folder for the launcher").help("set CARGO_CUDA_HOME or HOME")
    })?;
    let ourselves = ourselves()?;
    let name = format!("cargo-{}", Key::new("front").path(&ourselves).finish().short());
    let folder = managed.folder().with_file_name("launchers").join(name);
    let front = folder.join("cargo");
    if !is_front(&front) {
        // Another verb may make it at the same time.
        files::link(&ourselves, &front).or_else(|error| if is_front(&front) { Ok(()) } else { Err(error) })?;
    }
    let real = PathBuf::from(executable::command()?.get_program());
    command.envs((!is_front(&real)).then_some((REAL_CARGO, real))).env("CARGO", front);
    command.env("PATH", Change::Prepend(vec![folder]).value("PATH", env)).envs(archs.map(|it| (OUTER_ARCHS, it)));
    Ok(())
}

/// If the front is in the environment, which scripts may watch, starts this process again without it.
pub fn leave() -> Result<()> {
    let (Some(real), mut arguments) = (std::env::var_os(REAL_CARGO), std::env::args_os()) else { return Ok(()) };
    let verb = arguments.next().filter(|called| Path::new(called).ends_with("cargo")).map(|_| VERB);
    let path = std::env::var_os("PATH").unwrap_or_default();
    let others = std::env::split_paths(&path).filter(|folder| !is_front(&folder.join("cargo")));
    let path: OsString = std::env::join_paths(others).unwrap_or_default();
    let mut command = Command::new(ourselves()?);
    Err(process::exec(command.args(verb).args(arguments).env("CARGO", real).env("PATH", path).env_remove(REAL_CARGO)))
}
