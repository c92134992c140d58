//! Child processes that end when we are interrupted or their time is up, with all their descendants.

pub mod parallel;
pub mod termination;
pub mod tree;

use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Output, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use crate::failure::{Failure, Result};

static INTERRUPTED: OnceLock<Arc<AtomicBool>> = OnceLock::new();

/// From the first call on, Ctrl-C and SIGTERM only set a flag, so that we can end children, report and tidy up.
fn interrupt_flag() -> &'static AtomicBool {
    INTERRUPTED.get_or_init(|| {
        let flag = Arc::new(AtomicBool::new(false));
        #[cfg(unix)]
        let hang_up = Some(signal_hook::consts::SIGHUP);
        #[cfg(not(unix))]
        let hang_up = None;
        for signal in [signal_hook::consts::SIGINT, signal_hook::consts::SIGTERM].into_iter().chain(hang_up) {
            let _ = signal_hook::flag::register(signal, Arc::clone(&flag));
        }
        flag
    })
}

/// Whether the user has asked us to stop. Long loops check this.
pub fn interrupted() -> bool {
    interrupt_flag().load(Ordering::Relaxed)
}

/// How a child ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ended {
    Exited(ExitStatus),
    TimedOut,
    Interrupted,
}

/// A child in a process group of its own. Dropping it kills whatever is left of the group.
///
/// The group is not the terminal's, so the child must not read from the terminal.
pub struct Running {
    pub child: Child,
    /// How long it may take to finish after being asked to stop.
    pub grace: Duration,
    started: Instant,
    interrupted_before: bool,
}

impl Running {
    pub fn spawn(command: &mut Command) -> Result<Self> {
        // A child that is started after an interrupt is there to make the report, and may finish.
        let interrupted_before = interrupted();
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(command, 0);
        let child = command.spawn().map_err(|cause| {
            Failure::unavailable(format!("could not run {}: {cause}", Path::new(command.get_program()).display()))
        })?;
        Ok(Self { child, grace: Duration::from_secs(3), started: Instant::now(), interrupted_before })
    }

    /// Waits for the child. On an interrupt or a timeout its group gets SIGINT, then the grace period, then SIGKILL.
    pub fn wait(&mut self, timeout: Option<Duration>) -> Ended {
        let mut stopping = None;
        let ended = loop {
            match (self.child.try_wait(), stopping) {
                (Ok(Some(status)), None) => break Ended::Exited(status),
                (Ok(None), None) => {
                    let late = timeout.is_some_and(|timeout| self.started.elapsed() > timeout);
                    if late || (interrupted() && !self.interrupted_before) {
                        self.signal(false);
                        stopping = Some((if late { Ended::TimedOut } else { Ended::Interrupted }, Instant::now()));
                    }
                }
                (Ok(None), Some((_, since))) if since.elapsed() < self.grace => {}
                // Cargo ends at once, while its build scripts are still removing their files.
                (Ok(Some(_)), Some((_, since))) if since.elapsed() < self.grace && group_lives(self.child.id()) => {}
                (_, Some((ended, _))) => break ended,
                (Err(_), None) => break Ended::Interrupted,
            }
            std::thread::sleep(
                (self.started.elapsed() / 20).clamp(Duration::from_millis(1), Duration::from_millis(20)),
            );
        };
        if !matches!(ended, Ended::Exited(_)) {
            self.signal(true);
        }
        ended
    }

    #[cfg(unix)]
    fn signal(&mut self, kill: bool) {
        signal_group(self.child.id(), kill);
    }

    #[cfg(not(unix))]
    fn signal(&mut self, _kill: bool) {
        let _ = self.child.kill();
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        // A child that ended by itself may have left a server, such as sccache's, that is meant to stay.
        if matches!(self.child.try_wait(), Ok(None)) {
            self.signal(true);
            let _ = self.child.wait();
        }
    }
}

#[cfg_attr(not(unix), allow(unused_variables))]
fn group_lives(group: u32) -> bool {
    // SAFETY: signal 0 only asks whether the group exists.
    #[cfg(unix)]
    return unsafe { libc::killpg(group as libc::pid_t, 0) } == 0;
    #[cfg(not(unix))]
    false
}

/// Sends SIGINT, or SIGKILL, to a process group.
#[cfg_attr(not(unix), allow(unused_variables))]
pub fn signal_group(group: u32, kill: bool) {
    // SAFETY: `killpg` takes no pointers.
    #[cfg(unix)]
    unsafe {
        libc::killpg(group as libc::pid_t, if kill { libc::SIGKILL } else { libc::SIGINT })
    };
}

/// The process groups that descendants of `leader` have started. Empty without Linux's /proc.
pub fn groups_below(leader: u32) -> Vec<u32> {
    descendants(leader).into_iter().filter_map(|(id, group)| (id == group).then_some(group)).collect()
}

/// The living processes below `root`, each with its process group. Empty without Linux's /proc.
pub fn descendants(root: u32) -> Vec<(u32, u32)> {
    let read = |entry: std::fs::DirEntry| {
        let id: u32 = entry.file_name().to_str()?.parse().ok()?;
        let stat = String::from_utf8_lossy(&std::fs::read(entry.path().join("stat")).ok()?).into_owned();
        // After the program's name come its state, its parent and its group.
        let mut fields = stat.rsplit_once(')')?.1.split_whitespace();
        fields.next().filter(|&state| state != "Z")?;
        Some((id, fields.next()?.parse::<u32>().ok()?, fields.next()?.parse().ok()?))
    };
    let all: Vec<_> = std::fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(read).collect();
    let (mut parents, mut found) = (vec![root], Vec::new());
    while let Some(parent) = parents.pop() {
        for &(id, _, group) in all.iter().filter(|process| process.1 == parent) {
            parents.push(id);
            found.push((id, group));
        }
    }
    found
}

/// Runs `command` with both outputs read by the given functions. An interrupt is an error.
pub fn with_readers<A: Send, B: Send>(
    command: &mut Command,
    stdout: impl FnOnce(&mut dyn BufRead) -> A + Send,
    stderr: impl FnOnce(&mut dyn BufRead) -> B + Send,
) -> Result<(ExitStatus, A, B)> {
    fn read<T>(pipe: Option<impl Read>, reader: impl FnOnce(&mut dyn BufRead) -> T) -> T {
        match pipe {
            Some(pipe) => reader(&mut BufReader::new(pipe)),
            None => reader(&mut std::io::empty()),
        }
    }
    let mut running = Running::spawn(command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()))?;
    let pipes = (running.child.stdout.take(), running.child.stderr.take());
    std::thread::scope(|scope| {
        let readers = (scope.spawn(|| read(pipes.0, stdout)), scope.spawn(|| read(pipes.1, stderr)));
        match (running.wait(None), readers.0.join(), readers.1.join()) {
            (_, Err(panic), _) | (_, _, Err(panic)) => std::panic::resume_unwind(panic),
            (Ended::Exited(status), Ok(out), Ok(err)) => Ok((status, out, err)),
            _ => Err(Failure::interrupted()),
        }
    })
}

/// Each line of `reader` without its ending. Bytes that are not UTF-8 are replaced.
pub fn lines(reader: &mut dyn BufRead) -> impl Iterator<Item = String> + '_ {
    reader
        .split(b'\n')
        .map_while(|line| line.ok())
        .map(|line| String::from_utf8_lossy(&line).trim_end_matches('\r').to_owned())
}

/// Like `Command::output`.
pub fn output(command: &mut Command) -> Result<Output> {
    let all = |reader: &mut dyn BufRead| {
        let mut bytes = Vec::new();
        let _ = reader.read_to_end(&mut bytes);
        bytes
    };
    with_readers(command, all, all).map(|(status, stdout, stderr)| Output { status, stdout, stderr })
}

/// The standard output of a tool that is expected to succeed.
pub fn stdout_of(command: &mut Command) -> Result<String> {
    let output = output(command)?;
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    if output.status.success() {
        return Ok(text(&output.stdout));
    }
    let said = text(if output.stderr.is_empty() { &output.stdout } else { &output.stderr });
    let program = Path::new(command.get_program()).display();
    Err(Failure::unavailable(format!("{program} failed ({})", output.status)).note(crate::ui::plain(said.trim())))
}

/// Reads `--timeout`.
pub fn parse_timeout(text: &str) -> std::result::Result<Duration, String> {
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    seconds.filter(|time| !time.is_zero()).ok_or_else(|| "give a number of seconds above 0, such as 90".to_owned())
}
