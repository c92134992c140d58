//! Starting a program, collecting its output, and measuring what it used.

pub mod tree;

use std::io;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Output, Stdio};
use std::time::{Duration, Instant, SystemTime};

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

/// What one run of a program took.
#[derive(Clone, Copy, Debug)]
pub struct Run {
    /// When it started.
    pub started: SystemTime,
    /// How long it ran.
    pub time: Duration,
    /// The processor time of all its threads and children, where that is known.
    pub cpu_time: Option<Duration>,
    /// The most memory that it or one of its children held, where that is known.
    pub peak_bytes: Option<u64>,
}

/// A program that has been started.
pub struct Running {
    child: Child,
    program: PathBuf,
    started: SystemTime,
    clock: Instant,
}

impl Running {
    /// Its process number.
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Reads its output until it ends.
    pub fn wait(self) -> Result<(Finished, Run)> {
        let (output, usage) = wait(self.child).map_err(|cause| Error::io("run", &self.program, &cause))?;
        let (cpu_time, peak_bytes) = usage.unzip();
        let run = Run { started: self.started, time: self.clock.elapsed(), cpu_time, peak_bytes };
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Ok((Finished { status: output.status, stdout: text(&output.stdout), stderr: text(&output.stderr) }, run))
    }
}

/// Runs `command` to its end.
pub fn run(command: &mut Command) -> Result<Finished> {
    Ok(start(command)?.wait()?.0)
}

/// Starts `command`. Its output is captured, so it can never be read as a Cargo directive.
pub fn start(command: &mut Command) -> Result<Running> {
    // Messages are parsed, so they must not be translated.
    command.env("LC_ALL", "C").env("VSLANG", "1033");
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    #[cfg(target_os = "linux")]
    die_with_us(command);
    let (program, started, clock) = (PathBuf::from(command.get_program()), SystemTime::now(), Instant::now());
    let child = command.spawn().map_err(|cause| Error::io("run", &program, &cause))?;
    Ok(Running { child, program, started, clock })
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

/// The output, with the processor time and the peak of memory. The standard library's wait does not give those.
#[cfg(target_os = "linux")]
fn wait(mut child: Child) -> io::Result<(Output, Option<(Duration, u64)>)> {
    fn read(pipe: Option<impl io::Read>) -> Vec<u8> {
        let mut bytes = Vec::new();
        pipe.map(|mut pipe| pipe.read_to_end(&mut bytes));
        bytes
    }
    let stdout = child.stdout.take();
    let stdout = std::thread::Builder::new().spawn(move || read(stdout))?;
    let (stderr, stdout) = (read(child.stderr.take()), stdout.join().unwrap_or_default());
    // SAFETY: `rusage` is plain numbers, and `wait4` only writes to the two places that it is given.
    let (mut status, mut usage): (libc::c_int, libc::rusage) = (0, unsafe { std::mem::zeroed() });
    while unsafe { libc::wait4(child.id() as libc::pid_t, &mut status, 0, &mut usage) } < 0 {
        let cause = io::Error::last_os_error();
        if cause.kind() != io::ErrorKind::Interrupted {
            return Err(cause);
        }
    }
    let time = |time: libc::timeval| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000);
    let usage = (time(usage.ru_utime) + time(usage.ru_stime), usage.ru_maxrss as u64 * 1024);
    Ok((Output { status: std::os::unix::process::ExitStatusExt::from_raw(status), stdout, stderr }, Some(usage)))
}

#[cfg(not(target_os = "linux"))]
fn wait(child: Child) -> io::Result<(Output, Option<(Duration, u64)>)> {
    Ok((child.wait_with_output()?, None))
}
