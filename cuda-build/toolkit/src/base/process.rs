//! Running one program and collecting what it said.

use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Output, Stdio};

use cuda_build_formats::{Error, Result};

/// A program that has ended.
pub struct Finished {
    /// How it ended.
    pub status: ExitStatus,
    /// Its standard output.
    pub stdout: String,
    /// Its standard error.
    pub stderr: String,
}

impl Finished {
    /// Both outputs.
    pub fn log(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }
}

impl From<Output> for Finished {
    fn from(output: Output) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self { status: output.status, stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }
}

/// Runs `command` to its end. Its output is captured, so it can never be read as a Cargo directive.
pub fn run(command: &mut Command) -> Result<Finished> {
    let output = start(command)?.wait_with_output();
    Ok(output.map_err(|cause| Error::io("run", Path::new(command.get_program()), &cause))?.into())
}

/// Starts `command` as [`run`] does, for a caller that waits in its own way.
pub fn start(command: &mut Command) -> Result<Child> {
    // Messages are parsed, so they must not be translated.
    command.env("LC_ALL", "C").env("VSLANG", "1033");
    die_with_us(command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()));
    command.spawn().map_err(|cause| Error::io("run", Path::new(command.get_program()), &cause))
}

/// The program of this name or path, as a shell would find it.
pub fn find(program: &Path) -> Option<PathBuf> {
    which::which(program.as_os_str()).ok()
}

/// Runs a tool that is expected to succeed.
pub fn checked(command: &mut Command) -> Result<Finished> {
    let finished = run(command)?;
    if finished.status.success() {
        return Ok(finished);
    }
    let program = Path::new(command.get_program()).display();
    Err(Error::toolchain(format!("{program} failed ({})", finished.status)).note(finished.log()))
}

/// A compiler must not outlive a build script that was killed.
#[cfg(target_os = "linux")]
fn die_with_us(command: &mut Command) {
    use std::os::unix::process::CommandExt;
    // SAFETY: `prctl` is async-signal-safe and touches no memory of this process.
    unsafe {
        command.pre_exec(|| {
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGTERM);
            Ok(())
        });
    }
}

#[cfg(not(target_os = "linux"))]
fn die_with_us(_: &mut Command) {}
