//! The programs that the engine starts, and ending them.

pub mod interrupt;

use std::io;
use std::process::{Child, Command};
use std::sync::Mutex;
use std::time::{Duration, Instant, SystemTime};

use cuda_build_toolkit::Error;
use cuda_build_toolkit::process::{self, Finished};
use cuda_build_toolkit::sync::lock;

use crate::event::{Run, Stop};

/// The running children, by process number; `None` once no more may start.
pub(crate) struct Children(Mutex<Option<Vec<u32>>>);

impl Children {
    pub(crate) fn new() -> Self {
        Self(Mutex::new(Some(Vec::new())))
    }

    pub(crate) fn run(&self, command: &mut Command) -> Result<Finished, Stop> {
        Ok(self.measure(command)?.0)
    }

    pub(crate) fn measure(&self, command: &mut Command) -> Result<(Finished, Run), Stop> {
        let (started, clock) = (SystemTime::now(), Instant::now());
        let child = match lock(&self.0).as_mut().filter(|_| !interrupt::requested()) {
            Some(running) => process::start(command).inspect(|child| running.push(child.id()))?,
            None => return Err(Stop::Cancelled),
        };
        let id = child.id();
        let mut run = Run { started, time: Duration::ZERO, cpu_time: None, peak_bytes: None };
        let finished = wait(child, &mut run).map_err(|cause| Error::io("run", command.get_program().as_ref(), &cause));
        run.time = clock.elapsed();
        match lock(&self.0).as_mut() {
            Some(running) => running.retain(|&other| other != id),
            None => return Err(Stop::Cancelled),
        }
        Ok((finished?, run))
    }

    /// Kills every child with all that it started, and lets no other start.
    pub(crate) fn kill_all(&self) {
        lock(&self.0).take().unwrap_or_default().into_iter().for_each(kill_tree);
    }
}

/// The standard library's way to wait does not say what a child used.
#[cfg(target_os = "linux")]
fn wait(mut child: Child, run: &mut Run) -> io::Result<Finished> {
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
    (run.cpu_time, run.peak_bytes) =
        (Some(time(usage.ru_utime) + time(usage.ru_stime)), Some(usage.ru_maxrss as u64 * 1024));
    Ok(std::process::Output { status: std::os::unix::process::ExitStatusExt::from_raw(status), stdout, stderr }.into())
}

#[cfg(not(target_os = "linux"))]
fn wait(child: Child, _: &mut Run) -> io::Result<Finished> {
    child.wait_with_output().map(Finished::from)
}

/// The children stay in our process group so that Ctrl-C reaches them, and so have no group of their own to kill.
#[cfg(unix)]
fn kill_tree(id: u32) {
    // SAFETY: `kill` touches no memory. A stopped process can start no child while its children are listed.
    unsafe { libc::kill(id as libc::pid_t, libc::SIGSTOP) };
    for process in cuda_build_toolkit::files::children("/proc".as_ref()) {
        // The line is "number (name) state parent …".
        let status = std::fs::read_to_string(process.join("stat")).unwrap_or_default();
        let number = |field: Option<&str>| field?.parse::<u32>().ok();
        if number(status.rsplit_once(") ").and_then(|(_, rest)| rest.split(' ').nth(1))) == Some(id) {
            number(status.split(' ').next()).into_iter().for_each(kill_tree);
        }
    }
    // SAFETY: as above.
    unsafe { libc::kill(id as libc::pid_t, libc::SIGKILL) };
}

#[cfg(not(unix))]
fn kill_tree(id: u32) {
    let _ = process::run(Command::new("taskkill").args(["/F", "/T", "/PID", &id.to_string()]));
}
