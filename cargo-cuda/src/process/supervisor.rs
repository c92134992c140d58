//! The one loop that waits for a child, and stops it on an interrupt or a timeout.
//!
//! A stop always has three steps: ask, wait for a grace period, kill. Tools differ in how they must be asked
//! and in what they leave behind, so each caller gives those parts as a [`StopPolicy`].

use std::path::{Path, PathBuf};
use std::process::{Child, ChildStderr, ChildStdout, Command, ExitStatus};
use std::time::{Duration, Instant};

use super::interrupt::interrupted;
use super::tree::{self, Signal};
use crate::failure::{At, Failure, Result};

/// How long a killed child is waited for. One that is stuck in the GPU driver may never be collected.
const REAP_TIMEOUT: Duration = Duration::from_secs(1);

/// Why the wait for a child ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ended {
    Exited(ExitStatus),
    TimedOut,
    Interrupted,
}

/// How one kind of child is stopped.
pub trait StopPolicy {
    /// Whether the child leads a new process group. It then gets none of the terminal's signals, and must not read it.
    const OWN_GROUP: bool;

    fn is_cancelled(&self) -> bool {
        interrupted()
    }

    /// Asks the child to stop, and returns the grace period.
    fn request_stop(&mut self, child: &mut Child) -> Duration;

    /// Called repeatedly during the grace period.
    fn while_stopping(&mut self, _child: &Child) {}

    /// Whether the wait goes on although the child has exited.
    fn awaits_descendants(&self, _child: &Child) -> bool {
        false
    }

    /// Called after a stop, before the child itself is killed, for the processes that killing it would miss.
    fn kill_descendants(&mut self, _child: &Child, _has_exited: bool) {}
}

/// Sends SIGINT to the group that `leader` leads, or kills it where there are no signals.
pub fn interrupt_group(leader: &mut Child) {
    if cfg!(unix) { tree::signal_group(leader.id(), Signal::Interrupt) } else { _ = leader.kill() }
}

/// A running child. Dropping this kills it, with its group.
pub struct Supervisor<P: StopPolicy> {
    child: Child,
    policy: P,
    program: PathBuf,
    started: Instant,
    status: Option<ExitStatus>,
}

impl<P: StopPolicy> Supervisor<P> {
    pub fn spawn(command: &mut Command, policy: P) -> Result<Self> {
        // This installs the signal handlers, without which an interrupt would end us and leave the child.
        interrupted();
        let program = Path::new(command.get_program()).to_owned();
        #[cfg(unix)]
        if P::OWN_GROUP {
            std::os::unix::process::CommandExt::process_group(command, 0);
        }
        let failure = |cause| Failure::unavailable(format!("could not run {}: {cause}", program.display()));
        let child = command.spawn().map_err(failure)?;
        Ok(Self { child, policy, program, started: Instant::now(), status: None })
    }

    pub fn take_pipes(&mut self) -> (Option<ChildStdout>, Option<ChildStderr>) {
        (self.child.stdout.take(), self.child.stderr.take())
    }

    /// Waits until the child has exited, or has been stopped.
    pub fn wait(&mut self, timeout: Option<Duration>) -> Result<Ended> {
        let ended = loop {
            if let Some(status) = self.poll()? {
                return Ok(Ended::Exited(status));
            } else if self.policy.is_cancelled() {
                break Ended::Interrupted;
            } else if timeout.is_some_and(|timeout| self.started.elapsed() > timeout) {
                break Ended::TimedOut;
            }
            pause(self.started);
        };
        let grace = self.policy.request_stop(&mut self.child);
        let asked = Instant::now();
        while self.poll()?.is_none() && asked.elapsed() < grace {
            self.policy.while_stopping(&self.child);
            pause(asked);
        }
        self.policy.kill_descendants(&self.child, self.status.is_some());
        self.kill();
        Ok(ended)
    }

    /// After [`Self::wait`], the status of a child that exited by itself or within the grace period.
    pub fn status(&self) -> Option<ExitStatus> {
        self.status
    }

    fn kill(&mut self) {
        if P::OWN_GROUP {
            tree::signal_group(self.child.id(), Signal::Kill);
        }
        let _ = self.child.kill();
    }

    fn poll(&mut self) -> Result<Option<ExitStatus>> {
        let status = self.child.try_wait().at("wait for", &self.program)?;
        self.status = status.filter(|_| !self.policy.awaits_descendants(&self.child));
        Ok(self.status)
    }
}

impl<P: StopPolicy> Drop for Supervisor<P> {
    fn drop(&mut self) {
        // A child that exited by itself may have left a server, such as sccache's, that is meant to stay.
        let dropped = Instant::now();
        while matches!(self.child.try_wait(), Ok(None)) && dropped.elapsed() < REAP_TIMEOUT {
            self.kill();
            pause(dropped);
        }
    }
}

/// Short waits are polled often, so that a quick tool is not slowed down, and long ones rarely.
fn pause(since: Instant) {
    std::thread::sleep((since.elapsed() / 20).clamp(Duration::from_millis(1), Duration::from_millis(20)));
}

/// The usual policy: the child's group gets SIGINT, and the whole group has the grace period to exit.
pub struct InterruptGroup {
    grace: Duration,
    was_interrupted: bool,
    is_stopping: bool,
}

impl InterruptGroup {
    pub fn with_grace(grace: Duration) -> Self {
        Self { grace, was_interrupted: interrupted(), is_stopping: false }
    }
}

impl StopPolicy for InterruptGroup {
    const OWN_GROUP: bool = true;

    /// A child that is started after an interrupt makes the partial report, so it may finish.
    fn is_cancelled(&self) -> bool {
        interrupted() && !self.was_interrupted
    }

    fn request_stop(&mut self, child: &mut Child) -> Duration {
        interrupt_group(child);
        self.is_stopping = true;
        self.grace
    }

    /// Cargo exits at once on SIGINT, while its build scripts are still removing their files.
    fn awaits_descendants(&self, child: &Child) -> bool {
        self.is_stopping && tree::group_lives(child.id())
    }
}

#[cfg(all(test, unix))]
mod tests {
    use std::io::{BufRead, BufReader, Read};
    use std::process::Stdio;

    use super::*;

    /// Runs `script` until it has printed a line. Its output ends once it and all its descendants have exited.
    fn start(script: &str, grace: Duration) -> (Supervisor<InterruptGroup>, impl Read) {
        let mut command = Command::new("sh");
        command.args(["-c", script]).stdout(Stdio::piped());
        let mut supervisor = Supervisor::spawn(&mut command, InterruptGroup::with_grace(grace)).unwrap();
        let mut output = BufReader::new(supervisor.take_pipes().0.unwrap());
        output.read_line(&mut String::new()).unwrap();
        (supervisor, output)
    }

    #[test]
    fn a_group_that_ignores_the_request_is_killed() {
        let (mut supervisor, output) = start("trap '' INT; (echo; sleep 20; echo survived) & wait", Duration::ZERO);
        assert_eq!(supervisor.wait(Some(Duration::ZERO)).unwrap(), Ended::TimedOut);
        assert_eq!((supervisor.status(), std::io::read_to_string(output).unwrap()), (None, String::new()));
    }

    #[test]
    fn dropping_kills_the_group_of_a_running_child() {
        let (supervisor, output) = start("(echo; sleep 20; echo survived) & wait", Duration::ZERO);
        drop(supervisor);
        assert_eq!(std::io::read_to_string(output).unwrap(), "");
    }

    #[test]
    fn a_child_that_exits_may_leave_a_server() {
        let (mut supervisor, output) = start("(echo; sleep 0.3; echo survived) & exit 7", Duration::ZERO);
        assert!(matches!(supervisor.wait(None).unwrap(), Ended::Exited(status) if status.code() == Some(7)));
        drop(supervisor);
        assert_eq!(std::io::read_to_string(output).unwrap(), "survived\n");
    }
}
