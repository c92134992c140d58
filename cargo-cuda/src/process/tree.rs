//! A process's descendants, including those that left its group or lost their parent.
//!
//! Only Linux can list them; elsewhere these functions reach no further than the direct child.

pub use os::*;

/// Whether a process group still has a member.
#[cfg_attr(not(unix), allow(unused_variables))]
pub fn group_lives(group: u32) -> bool {
    // SAFETY: signal 0 only asks whether the group exists.
    #[cfg(unix)]
    return unsafe { libc::killpg(group as libc::pid_t, 0) } == 0;
    #[cfg(not(unix))]
    false
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Signal {
    Interrupt,
    Kill,
}

#[cfg_attr(not(unix), allow(unused_variables))]
pub fn signal_group(group: u32, signal: Signal) {
    // SAFETY: `killpg` takes no pointers.
    #[cfg(unix)]
    unsafe {
        libc::killpg(group as libc::pid_t, if signal == Signal::Kill { libc::SIGKILL } else { libc::SIGINT })
    };
}

/// The process groups that descendants of `leader` have started. Empty without Linux's /proc.
pub fn groups_below(leader: u32) -> Vec<u32> {
    descendants(leader).into_iter().filter_map(|(id, group)| (id == group).then_some(group)).collect()
}

/// The living processes below `root`, each with its process group. Empty without Linux's /proc.
fn descendants(root: u32) -> Vec<(u32, u32)> {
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

#[cfg(target_os = "linux")]
mod os {

    use std::os::unix::process::{CommandExt, ExitStatusExt};
    use std::process::{Command, ExitStatus};
    use std::time::{Duration, Instant};

    /// A process that is stuck in the driver may take this long to die.
    const KILL_TIMEOUT: Duration = Duration::from_secs(5);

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
        while let living @ [_, ..] = &crate::process::tree::descendants(root)[..]
            && started.elapsed() < KILL_TIMEOUT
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
