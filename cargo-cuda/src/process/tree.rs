//! A process's descendants, including those that left its group or lost their parent.
//!
//! Only Linux can list them; elsewhere these functions reach no further than the direct child.

pub use os::*;

#[cfg(target_os = "linux")]
mod os {

    use std::os::unix::process::{CommandExt, ExitStatusExt};
    use std::process::{Command, ExitStatus};
    use std::time::{Duration, Instant};

    /// A process that is stuck in the driver may take this long to die.
    const PATIENCE: Duration = Duration::from_secs(5);

    /// From now on, a descendant whose parent dies becomes our child.
    pub fn adopt_orphans() {
        // SAFETY: this option takes no pointers.
        unsafe { libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1) };
    }

    /// Collects children that have ended, and says whether none is left.
    pub fn reap_orphans() -> bool {
        // SAFETY: a null pointer is allowed, and asks for no status.
        let reap = || unsafe { libc::waitpid(-1, std::ptr::null_mut(), libc::WNOHANG) };
        std::iter::repeat_with(reap).find(|&pid| pid <= 0) == Some(-1)
    }

    /// Lets `command` live through the signals that a terminal or a test runner sends to our group.
    pub fn shield_from_interrupts(command: &mut Command) {
        // SAFETY: `signal` may be called between fork and exec.
        unsafe {
            command.pre_exec(|| {
                for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP] {
                    libc::signal(signal, libc::SIG_IGN);
                }
                Ok(())
            })
        };
    }

    /// Kills everything below `root`, until nothing is left that could start more.
    pub fn kill_descendants(root: u32) {
        let started = Instant::now();
        while let living @ [_, ..] = &crate::process::descendants(root)[..]
            && started.elapsed() < PATIENCE
        {
            for &(pid, _) in living {
                // SAFETY: `kill` takes no pointers.
                unsafe { libc::kill(pid as libc::pid_t, libc::SIGKILL) };
            }
            std::thread::sleep(Duration::from_millis(5));
        }
    }

    pub fn signal_of(status: ExitStatus) -> i32 {
        status.signal().unwrap_or(0)
    }
}

#[cfg(not(target_os = "linux"))]
mod os {
    pub fn adopt_orphans() {}

    pub fn reap_orphans() -> bool {
        true
    }

    pub fn shield_from_interrupts(_: &mut std::process::Command) {}

    pub fn kill_descendants(_: u32) {}

    pub fn signal_of(_: std::process::ExitStatus) -> i32 {
        0
    }
}
